"""A run that ends early says so, passes no gate, and leaves nothing misleading behind."""

import asyncio
import os
import signal
import tempfile
import threading

import pytest

from pytest_selfrec.cli import main
from pytest_selfrec.report.folder import write_brief
from tests.support import direct
from tests.support.project import Run, knowing, sample_of, wait_until
from tests.support.server import Fault

GATE = {"metric": "accuracy", "min": 0.9}
PRICED = {"price": {"input": 1000, "output": 0}, "concurrency": 1}
ONE_AT_ONCE = {"a": {"concurrency": 1}, "b": {"concurrency": 1}}


@pytest.fixture
def out(project, monkeypatch):
    """The report folder, which holds an earlier run's green report."""
    monkeypatch.setattr(tempfile, "tempdir", str(project.path))
    folder = project.path / "out"
    folder.mkdir()
    for name in ("report.html", "summary.md"):
        (folder / name).write_text("<title>selfrec report</title> Passed: the older run")
    project.judge = knowing
    return folder


def assert_cut_short(out, planned, reason):
    run = Run(0, "", out, {})
    cut = run.manifest["incomplete"]
    held = sum(row["outcome"] != "error" for row in run.verdicts)
    assert (cut["held"], cut["planned"]) == (held, planned)
    assert held < planned
    assert reason in cut["reason"]
    assert [gate["passed"] for gate in run.manifest["gates"]] == [None]
    for name in ("report.html", "summary.md"):
        text = (out / name).read_text()
        assert f"{held} of the {planned} planned verdicts" in text
        assert "undecided" in text.lower()
        assert "Passed" not in text
    assert not list(out.parent.glob("selfrec-*"))


@pytest.mark.parametrize("budget", [0, 1.5])
def test_the_budget(project, out, budget):
    project.suite(samples=10, models={"a": PRICED, "b": PRICED}, gates=[GATE])
    run = project.run(f"--selfrec-report={out}", f"--selfrec-budget={budget}")
    assert run.status == 1
    assert "UNDECIDED" in run.output
    assert_cut_short(out, 40, "budget")


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_failure_under_x(project, out, workers):
    async def judge(call):
        await asyncio.sleep(0 if sample_of(call) in ("1", "2") else 120)
        return Fault("bad_request") if sample_of(call) == "2" else knowing(call)

    project.judge = judge
    room_for_all = {"concurrency": 32}  # Requests that hang must not keep the others waiting.
    project.suite(samples=10, models={"a": room_for_all, "b": room_for_all}, gates=[GATE])
    assert project.run(f"--selfrec-report={out}", "-x", "-n", workers).status != 0
    assert_cut_short(out, 40, "-x")


def test_a_missing_key_leaves_no_older_report(project, out):
    keyed = {"api_key_env": "UNSET_API_KEY", **PRICED}
    project.suite(models={"a": keyed, "b": keyed}, gates=[GATE])
    assert project.run(f"--selfrec-report={out}").status == 1
    assert_cut_short(out, 8, "UNSET_API_KEY")


@pytest.mark.parametrize(
    ("number", "workers", "reason"),
    [(signal.SIGINT, "0", "Ctrl-C"), (signal.SIGTERM, "2", "SIGTERM")],
    ids=["ctrl-c", "sigterm-with-workers"],
)
@pytest.mark.ci
def test_a_signal_stops_the_sending_at_once(project, out, number, workers, reason):
    project.suite(samples=100, models=ONE_AT_ONCE, gates=[GATE])
    # A hook as slow as a long traceback is to format.
    (project.path / "conftest.py").write_text(
        "import os, pytest, time\n@pytest.hookimpl(wrapper=True)\n"
        "def pytest_keyboard_interrupt():\n"
        "    open(f'interrupted-{os.getpid()}', 'w').close()\n    time.sleep(0.5)\n"
        "    return (yield)\n"
    )
    reached, signalled = threading.Event(), threading.Event()

    async def judge(call):
        if len(project.judged) >= 20:
            reached.set()
            await asyncio.to_thread(signalled.wait, 120)
        return knowing(call)

    project.judge = judge
    with project.start(f"--selfrec-report={out}", "-n", workers) as process:
        assert reached.wait(120), process.kill()
        os.killpg(process.pid, number)
        wait_until((project.path / f"interrupted-{process.pid}").exists)
        signalled.set()
        output = process.communicate(timeout=120)[0]
    assert process.returncode == pytest.ExitCode.INTERRUPTED, output
    assert len(project.judged) <= 21, "each model had one request in flight"
    assert_cut_short(out, 400, reason)

    assert not (out / "summary.csv").exists()
    assert "For its figures so far: selfrec report out --out out" in output
    assert main(["report", "out", "--out", "out", "--figures=0"]) == 0
    assert Run(0, "", out, {}).figure("accuracy", evaluator="a") == 1
    assert_cut_short(out, 400, reason)


def test_the_page_of_a_stopped_run_keeps_text_as_text(out):
    gates = [{"passed": None, "message": "<img src=x>"}]
    write_brief(out, {"incomplete": None, "gates": gates}, "as it was stopped")
    for name in ("report.html", "summary.md"):
        assert "Undecided: &lt;img src=x&gt;" in (out / name).read_text()


def test_a_report_that_cannot_be_built_leaves_no_older_one(project, out, monkeypatch):
    def interrupted(*args, **keywords):
        raise KeyboardInterrupt

    project.suite()
    monkeypatch.setattr("pytest_selfrec.report.build.build_report", interrupted)
    assert project.run(f"--selfrec-report={out}").status == pytest.ExitCode.INTERRUPTED
    assert not any("Passed" in path.read_text() for path in out.glob("*.*") if path.is_file())


def test_a_shard_cut_short_leaves_the_merged_gates_undecided(project, out):
    project.suite(samples=10, models={"a": PRICED, "b": PRICED}, gates=[GATE])
    whole = direct.run(shard="1/2", budget="unlimited")
    short = direct.run(shard="2/2", budget=1)
    assert whole.manifest["incomplete"] is None
    shards = whole.keep("one"), short.keep("two")
    del whole, short  # Their temporary folders go with them.
    assert main(["merge", *shards, "--out", str(out)]) == 1
    assert_cut_short(out, 40, "budget")
