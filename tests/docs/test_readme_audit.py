"""The README's command, which audits the real verdicts that the project ships."""

import io
import re
import shutil
from contextlib import chdir, redirect_stdout
from types import SimpleNamespace

import pandas as pd
import pytest

from pytest_selfrec.cli import main
from tests.support.manual import ROOT, commands
from tests.support.panels import assert_known_figures
from tests.support.sentences import line_with


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    """What the command printed, and the folder that it wrote."""
    project = tmp_path_factory.mktemp("readme")
    shutil.copytree(ROOT / "data", project / "data")
    [(program, *words)] = commands(ROOT / "README.md")
    with chdir(project), redirect_stdout(io.StringIO()) as output:
        assert (program, main(words)) == ("selfrec", 0)
    return SimpleNamespace(output=output.getvalue(), folder=project / words[-1])


def test_it_gives_the_readmes_answer_and_the_example_report(audit):
    today = (audit.folder / "summary.md").read_text()
    assert today == (ROOT / "reports/example/summary.md").read_text()
    first_screen = (ROOT / "README.md").read_text().partition("```")[0]
    quoted = re.findall(r"^> (.*)", first_screen, re.MULTILINE)
    assert f"### Which judge to use\n\n{' '.join(quoted)}" in today
    table = re.findall(r"^\|.*", first_screen, re.MULTILINE)
    assert "\n\n{}\n\n".format("\n".join(table)) in today


def test_it_gives_every_known_figure(audit, reference):
    assert_known_figures(audit.folder, reference / "judges" / "vicuna80.expected.csv")


def test_it_opens_with_a_decision_and_bounds_each_bias(audit):
    decision, _, findings = audit.output.partition("\n- ")
    assert decision.startswith("Which judge to use\nUse gpt4 in both orders.")
    assert "That is no clear gain over gpt4 in one order" in decision
    assert re.search(r"bard +no: agrees less .* picks the first text 81%", decision)
    output = " ".join(findings.split())
    lines = output.split(" - ")
    nulls = line_with(lines, "No clear self-bias in")
    assert re.search(r"The mean self-bias of 5 judges .* cannot be told from zero", nulls)
    assert "a false alarm in 0 of 18 tries" in lines[lines.index(nulls) + 1]
    assert output.index("81% of its choices") < output.index(nulls)
    page = (audit.folder / "report.html").read_text()
    assert re.search(r"of 0.86 \(0.82 by the labels.* At most 0.\d+ of that 0.86 may be", page)
    assert "favours long texts" not in output
    assert "with several labels" in line_with(lines, "people")
    assert "bard favours whichever text comes first" in output
    assert not re.search(r"\b(PW|nan|\w+_(bias|rate|effect))\b", " ".join(lines[:20]))
    summary = pd.read_csv(audit.folder / "summary.csv").query("metric == 'self_bias'")
    for judge, high in summary[["evaluator", "high"]].to_numpy():
        assert high <= float(re.search(rf"{judge} \(at most (\S+)\)", nulls)[1]) < high + 0.01
    assert (audit.folder / "figures" / "self-bias-placebo.png").is_file()
    assert pd.read_csv(audit.folder / "tables" / "placebo.csv")["placebo"].sum() == 18 + 15
