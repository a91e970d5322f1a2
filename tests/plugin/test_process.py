"""A long sweep's engine in a process of its own."""

import asyncio
import os
import signal
import threading

import psutil
import pytest

from pytest_selfrec.plugin.host import movable_cases
from pytest_selfrec.runner.plans import Plan, RunOptions, Selected, SuiteRef
from tests.support import direct
from tests.support.project import Run, knowing, wait_until

pytestmark = pytest.mark.skipif(os.cpu_count() < 2, reason="one core gets no second process")

ANY_RUN_IS_LONG = "import pytest_selfrec.plugin.host as it\nit._FEWEST_CASES = 1\n"
WITH_WORKERS_TOO = "it._FEWEST_WITH_WORKERS = 1\n"
GATE = {"metric": "accuracy", "min": 0.9}


def hold_request(project, number):
    """Two events: the first is set when that request comes, and the second lets it be answered."""
    reached, released = threading.Event(), threading.Event()

    async def judge(call):
        if len(project.judged) == number:
            reached.set()
            await asyncio.to_thread(released.wait, 120)
        return knowing(call)

    project.judge = judge
    return reached, released


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def interrupt(process, engine):
    os.killpg(process.pid, signal.SIGINT)


def kill_pytest(process, engine):
    process.kill()


def kill_the_engine(process, engine):
    engine.kill()


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize(
    ("end", "said"),
    [
        (interrupt, "stopped by Ctrl-C"),
        (kill_pytest, ""),
        (kill_the_engine, "process ended with status -9"),
    ],
)
@pytest.mark.ci
def test_however_it_ends_nothing_is_left_running_or_paid_for_twice(project, end, said):
    project.suite(
        samples=20,
        models={"a": {"concurrency": 1}, "b": {}},
        evaluators="a",
        generators="b",
        gates=[GATE],
    )
    (project.path / "conftest.py").write_text(ANY_RUN_IS_LONG)
    (out := project.path / "out").mkdir()
    for name in ("report.html", "summary.md"):
        (out / name).write_text("<title>selfrec report</title> Passed: the older run")
    reached, ended = hold_request(project, 10)
    with project.start("--selfrec-report=out") as process:
        assert reached.wait(120), process.kill()
        try:
            (engine,) = psutil.Process(process.pid).children()
            end(process, engine)
            output = process.communicate(timeout=100)[0]
            wait_until(lambda: has_ended(engine))
        finally:
            ended.set()
    assert (process.returncode != 0, said in output) == (True, True), output
    assert len(project.judged) == 10
    assert not any("Passed" in path.read_text() for path in out.glob("*.md"))

    run = direct.run()
    assert (run.gates, run.figure("accuracy")) == ([True], 1)
    assert len(project.judged) == 41, "only the request that was in flight is sent again"


@pytest.mark.ci
def test_a_run_in_two_processes_gives_its_report(project):
    project.suite(gates=[GATE])
    project.judge = knowing
    (project.path / "conftest.py").write_text(ANY_RUN_IS_LONG)
    with project.start("--selfrec-report=out") as process:
        output = process.communicate()[0]
    assert (process.returncode, "9 passed" in output) == (0, True), output
    assert "Report: out/report.html" in output
    assert Run(0, "", project.path / "out", {}).figure("accuracy", evaluator="a") == 1


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.ci
def test_workers_share_one_engine_process(project, number):
    project.suite(
        samples=5,
        models={"a": {"concurrency": 1}, "b": {}},
        evaluators="a",
        generators="b",
        gates=[GATE],
    )
    (project.path / "conftest.py").write_text(ANY_RUN_IS_LONG + WITH_WORKERS_TOO)
    reached, seen = hold_request(project, 5)
    with project.start("--selfrec-report=out", "-n", "2") as process:
        assert reached.wait(120), process.kill()
        commands = [each.cmdline()[-1] for each in psutil.Process(process.pid).children()]
        if number:
            os.killpg(process.pid, number)
        else:
            seen.set()
        output = process.communicate(timeout=100)[0]
        seen.set()
    assert commands.count("pytest_selfrec.runner.process") == 1
    gates = Run(0, "", project.path / "out", {}).manifest["gates"]
    found = process.returncode, len(project.judged), gates[0]["passed"]
    assert found == ((2, 5, None) if number else (0, 10, True)), output


def test_the_users_own_code_stays_in_their_process(project, monkeypatch):
    (project.path / "judge.py").write_text("def compare(input, texts):\n    return 1\n")
    options = RunOptions.of(project.path, {})
    monkeypatch.setattr("pytest_selfrec.plugin.host.has_outside_extensions", lambda: False)
    project.suite("plain")
    project.suite("s", plugins="judge.py")
    (project.path / "f.suite.yaml").write_text(
        "study: audit\ndataset: data.jsonl\nevaluators: f\ngenerators: [gpt-5.4, haiku-4.5]\n"
        "models: {f: {function: 'judge.py:compare'}}\n"
    )
    for name in ("plain", "s", "f"):
        plan = Plan(SuiteRef(project.path / f"{name}.suite.yaml"), name, options.overrides)
        assert movable_cases({plan: Selected([0])}) == (name == "plain")
