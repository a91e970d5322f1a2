"""``run``, ``load`` and ``Results``."""

import asyncio
import gc
import signal
import tempfile
import threading
from pathlib import Path

import pandas as pd
import pytest
import yaml

import pytest_selfrec as selfrec
from pytest_selfrec.cli import main
from pytest_selfrec.plugin import SWITCHES, VALUES
from tests.support import manual
from tests.support.project import knowing, read_csv, sample_of
from tests.support.server import Fault

GATE = {"metric": "accuracy", "where": {"evaluator": "a"}, "min": 0.9}
PRICED = {name: {"price": {"input": 1, "output": 2}} for name in "ab"}


def assert_same_figures(results, folder):
    written = pd.DataFrame(read_csv(folder / "summary.csv"))
    assert list(results.summary) == list(written)
    for name, column in results.summary.items():
        if column.dtype.kind in "if":
            figures = [float(cell or "nan") for cell in written[name]]
            assert column.tolist() == pytest.approx(figures, abs=1e-5, nan_ok=True)
        else:
            assert column.tolist() == written[name].tolist()


def test_run_and_load_give_the_figures_of_pytest_with_no_request(project):
    suite = project.suite(samples=3, models=PRICED, gates=[GATE])
    project.judge = lambda call: "=1+1" if sample_of(call) == "1" else knowing(call)
    first, sent = project.run(), len(project.server.calls)

    async def in_a_notebook():
        return selfrec.run(suite)

    results = asyncio.run(in_a_notebook())
    assert (len(project.server.calls), results.cost, results.passed) == (sent, 0, False)
    assert results.gates == first.manifest["gates"]
    assert list(results.verdicts) == list(first.verdicts[0])
    assert results.verdicts.loc[0, ["sample", "order", "reply"]].tolist() == ["1", 1, "=1+1"]
    assert not (project.path / "reports").exists()

    frame, table = results.verdicts, first.report / "verdicts.csv"
    sources = [first.report, table, frame, pd.read_csv(table), [frame[:5], frame[5:]]]
    for loaded in (results, *map(selfrec.load, sources)):
        assert_same_figures(loaded, first.report)
    assert selfrec.load(frame).verdicts["reply"].tolist() == frame["reply"].tolist()
    assert (selfrec.load(first.report).cost > 0, selfrec.load(frame).cost) == (True, None)
    assert not selfrec.load([first.report, frame]).passed


def test_a_dict_is_a_suite_and_a_report_is_written_if_asked(project, monkeypatch):
    keys = yaml.safe_load(project.suite(models=PRICED, gates=[GATE]).read_text())
    (temporary := project.path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    project.judge = knowing
    dry = selfrec.run(keys, dry_run=True, report="mine")
    assert (dry.cost > 0, dry.passed, len(dry.verdicts), len(dry.summary)) == (True, False, 0, 0)
    assert (project.server.calls, Path("mine").exists()) == ([], False)

    results = selfrec.run(keys, limit=1, evaluators=["a"], generators="b", report="mine")
    assert (results.passed, len(results.verdicts), len(project.judged)) == (True, 2, 2)
    assert_same_figures(results, Path("mine"))
    assert all("holds" in text for text in (repr(results), results._repr_html_()))
    del dry, results
    gc.collect()
    assert list(temporary.iterdir()) == []


def test_what_goes_wrong_in_a_run_is_data(project, capsys):
    suite = project.suite(models=PRICED)
    assert not selfrec.run(suite, budget=0).passed
    assert "Stopped at the budget" in capsys.readouterr().out
    assert (selfrec.run(suite).passed, selfrec.run(suite, strict=True).passed) == (True, False)
    project.judge = lambda call: Fault("bad_request") if sample_of(call) == "1" else "1"
    broken = selfrec.run(suite, store="another")
    assert (broken.passed, (broken.verdicts["outcome"] == "error").sum()) == (False, 4)


def test_ctrl_c_leaves_a_report_that_says_so(project):
    suite = project.suite(samples=20)
    was = signal.signal(signal.SIGINT, signal.default_int_handler)
    main_thread = threading.main_thread().ident

    async def judge(call):
        if len(project.judged) == 1:
            signal.pthread_kill(main_thread, signal.SIGINT)
        await asyncio.sleep(600)

    project.judge = judge
    try:
        with pytest.raises(KeyboardInterrupt):
            selfrec.run(suite, report="mine")
    finally:
        signal.signal(signal.SIGINT, was)
    assert "stopped by Ctrl-C" in Path("mine/summary.md").read_text()


def test_each_flag_is_a_keyword():
    names = {name.replace("-", "_") for name in (*VALUES, *SWITCHES)}
    assert set(selfrec.run.__kwdefaults__) == names


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: selfrec.run("s.suite.yaml", limit=0), "limit: '0' is not a count"),
        (lambda: selfrec.run("s.suite.yaml", budget=float("nan")), "budget: 'nan' is no budget"),
        (lambda: selfrec.run("s.suite.yaml", shard=(3, 2)), "shard: '3/2' is no shard"),
        (lambda: selfrec.run("s.suite.yaml", refresh="z"), "unknown model 'z'"),
        (lambda: selfrec.run("s.suite.yaml", report="data.jsonl"), "cannot be written"),
        (lambda: selfrec.run("t.suite.yaml"), "no such file"),
        (lambda: selfrec.run({"datset": "x"}), "the suite's keys: datset: unknown key"),
        (lambda: selfrec.run({"dataset": object()}), "not plain"),
        (lambda: selfrec.load([]), "empty"),
        (lambda: selfrec.load(3), "Give a path or a DataFrame"),
        (lambda: selfrec.load("x.csv", study="audti"), "Did you mean 'audit'"),
        (lambda: selfrec.load("x.csv", truth="me", study="recognition"), "Add study='audit'"),
        (lambda: selfrec.load(pd.DataFrame({"sample": [1]})), "^DataFrame 1"),
    ],
)
def test_bad_input_raises_before_any_request(project, call, said):
    project.suite()
    with pytest.raises(selfrec.SelfrecError, match=said):
        call()
    assert project.server.calls == []


@pytest.mark.slow
def test_load_audits_as_the_command_does(project):
    frame = pd.DataFrame(
        {
            "sample": [1, 1, 2, 2],
            "evaluator": "<i>j</i>",
            "sources": [("a", "b"), ("b", "a")] * 2,
            "choice": [1, 2, "tie", None],
        }
    ).set_index("sample")
    results = selfrec.load(frame, study="audit", own={"<i>j</i>": "a"})
    assert set(results.verdicts["own"]) == {"a"}
    shown = results._repr_html_()
    assert ("<i>" in shown, "Read DataFrame 1: 4 verdicts" in shown) == (False, True)

    frame.assign(sources=frame["sources"].map("|".join)).to_csv("verdicts.csv")
    assert (
        main(["audit", "verdicts.csv", "--out", "out", "--own", "<i>j</i>=a", "--figures=0"]) == 0
    )
    assert_same_figures(results, Path("out"))
    with pytest.raises(selfrec.SelfrecError, match="would write over"):
        results.save(".")


def test_a_log_implies_an_audit(reference):
    results = selfrec.load(reference / "logs" / "mtbench")
    assert set(results.verdicts["study"]) == {"audit"}
    assert "win_rate" in set(results.summary["metric"])


def test_the_manuals_example_runs(project, capsys):
    assert main(["init", "."]) == 0
    for page in ("python.md", "judges.md"):
        for example in manual.blocks(manual.ROOT / "docs" / page, "python"):
            exec(example, {})
    assert "Empty DataFrame" not in capsys.readouterr().out
    assert Path("reports/readable/report.html").is_file()


def test_a_table_in_excels_encoding_is_read(project):
    table = "sample,evaluator,sources,choice\n1,café,café|thé,1\n1,café,thé|café,2\n"
    Path("table.csv").write_bytes(table.encode("cp1252"))
    results = selfrec.load("table.csv")
    assert set(results.verdicts["sources"]) == {"café|thé", "thé|café"}
    assert "1252" in repr(results)
