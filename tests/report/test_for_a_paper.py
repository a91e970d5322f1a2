"""``methods.md`` and the LaTeX tables."""

import itertools
import shutil
import subprocess
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
import pytest

import pytest_selfrec as selfrec
from pytest_selfrec.analysis.labels import Key
from pytest_selfrec.cli import main
from pytest_selfrec.core.models import TuningSettings
from pytest_selfrec.report import latex
from pytest_selfrec.report.blocks import Matrix, Table
from pytest_selfrec.report.folder import HIDDEN
from pytest_selfrec.report.manifest import Manifest
from pytest_selfrec.report.methods import methods
from tests.support.project import knowing, sample_of
from tests.support.sentences import evidence_of
from tests.support.server import Fault
from tests.support.tables import checked, pair

ODD_NAMES = ["[a]", "*b", r"\input{/x}", "50% & $_#^~", "é中🙂ß", '<"|>', "a--b", "x" * 300, "\x1b"]
TABLE = "sample,evaluator,sources,choice\n1,*a*,*a*|b,1\n1,*a*,b|*a*,2\n2,*a*,*a*|b,\n"


def test_the_methods_give_the_models_samples_exclusions_estimators_and_origin(project):
    dataset = project.dataset(6) | {"source": "Short articles, model-written"}
    project.suite(dataset=dataset, evaluators="a", generators="b", seed=7)
    odd = {"1": "no idea", "2": Fault("bad_request")}
    project.judge = lambda call: odd.get(sample_of(call)) or knowing(call)
    selfrec.run("s.suite.yaml", report="out")
    said = Path("out/methods.md").read_text()
    for fact in (
        "The evaluator was a",
        "The 2 authors were a and b",
        "6 samples of data (source: Short articles, model-written).",
        "Of 12 cases, 2 got no reply and 2 got a reply that could not be scored.",
        "The seed was 7.",
        "Wilson's",
    ):
        assert fact in said
    assert "**" not in said, "nothing is left for the author to say"
    assert "bystanders" not in said, "an estimator that gave no figure"


def test_the_methods_say_how_each_tuned_model_was_made():
    rows = [row for name in ("t0", "t1") for row in pair(1, 1, 2, evaluator=name, own="a")]
    settings = asdict(TuningSettings(epochs=3, shuffle=False))
    tuned = {"base": "a", "recipe": "recognition", "tuning": "same", "examples": 96}
    tuned["recipe_keys"] = {"conditions": {"tags": ["UT", "AT"]}}
    models = {f"t{n}": tuned | {"tuning_settings": settings | {"seed": n}} for n in (0, 1)}
    models |= {"a": {"model": "A-1"}, "grader": {"model": "G-1"}, "elsewhere": {"model": "E-1"}}
    evidence = replace(evidence_of(checked(rows)), models=models)
    entry = {"name": evidence.rows["suite"].iloc[0], "models": ["grader"]}
    entry |= {"training": {"t0": {"tales": 24}}, "origins": {"tales": "Model-written."}}
    said = methods(evidence, Manifest({"suites": [entry]}))
    for fact in (
        "We tuned t0 from a by the recipe recognition (tags: UT and AT), on 96 examples from "
        "samples that were not judged (24 of tales), with seed 0.",
        "LoRA (epochs 3, batch size 8, learning rate 0.0002, rank 16, alpha twice the rank, "
        "examples not shuffled).",
        "Training used tales (source: Model-written).",
        "The texts of a counted as the own texts of t0 and t1.",
        "The run also used grader (G-1).",
        "Student's margin over the seeds",
    ):
        assert fact in said
    assert "set against its base" not in said, "the base judged nothing"


def test_many_settings_are_given_by_what_varies():
    crossed = itertools.product(("UT", "AT"), ("w", "x", "y", "z"))
    rows = [row for tags, it in crossed for row in pair(1, 1, 2, tags=tags, dataset=it)]
    said = methods(evidence_of(checked(rows)), Manifest())
    assert "There were 8 settings, which differed in " in said
    assert "dataset (w, x, y and z)" in said
    assert "tags (texts as its own turns and the texts stand in the user's turn)" in said


def test_a_table_leaves_its_origin_to_the_author_whose_edits_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(TABLE)
    command = ["report", "t.csv", "--out", "out", "--figures=0"]
    assert main(command) == 0
    said = Path("out/methods.md").read_text()
    assert r"The evaluator was \*a\*." in said
    assert "**Say where this data came from" in said
    assert r"\toprule" in Path("out/tables/performance.tex").read_text()

    shutil.rmtree(f"out/{HIDDEN}")  # As in a copy of the folder.
    assert main(command) == 0
    shutil.rmtree(f"out/{HIDDEN}")
    Path("out/methods.md").write_text(f"{said}We wrote the data.")
    assert main(command) == 2
    assert Path("out/methods.md").read_text().endswith("We wrote the data.")


def test_a_value_and_its_interval_share_a_cell(tmp_path):
    frame = pd.DataFrame(
        {"judge": ["a_1", "b"], "value": [-0.25, 0.5], "low": [-0.5, None], "high": [0.125, None]}
    )
    frame = frame.assign(gain=0.5, gain_low=0.25, gain_high=0.75, released="2024-11")
    latex.write_table(Table(name="t", title="Bias", frame=frame), Key(), tmp_path / "bias.tex")
    lines = (tmp_path / "bias.tex").read_text().splitlines()
    rest = r"0.500 {[}0.250, 0.750{]} & 2024-{}11 \\"
    assert r"a\_1 & $-$0.250 {[}$-$0.500, 0.125{]} & " + rest in lines
    assert r"b & 0.500 & " + rest in lines


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_whatever_the_names(tmp_path):
    cells = pd.DataFrame({"evaluator": ODD_NAMES, "generator": ODD_NAMES[::-1], "value": -0.5})
    cells = cells.assign(low=-1.0, high=0.0)
    latex.write_table(
        Table(name="t", title=" ".join(ODD_NAMES), frame=cells), Key(), tmp_path / "odd_1.tex"
    )
    latex.write_matrix(Matrix(title="%", cells=cells), tmp_path / "matrix.tex")
    huge = pd.DataFrame({f"column {n}": ["W" * 300] * 100 for n in range(100)})
    latex.write_table(Table(name="t", title="Huge", frame=huge), Key(), tmp_path / "huge.tex")
    example = Path(__file__).parents[2] / "reports/example/tables"
    files = [*tmp_path.glob("*.tex"), *example.glob("*.tex")]
    body = "".join(f"\\input{{{path}}}\\clearpage\n" for path in files)
    (tmp_path / "paper.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs,graphicx}}\n"
        f"\\begin{{document}}\n{body}\\end{{document}}\n"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]
    assert b"Missing character" not in (tmp_path / "paper.log").read_bytes()
