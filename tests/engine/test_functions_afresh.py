"""The function as it now is decides: in one process, offline, and after a kill."""

import importlib
import os
import signal
import sys
from pathlib import Path

import pytest
import yaml

from pytest_selfrec.cli import main
from pytest_selfrec.engine.engine import Engine
from pytest_selfrec.engine.store import Store
from tests.support import direct
from tests.support.audits import answers, write_csv

JUDGE = """
import os, pathlib
from concurrent.futures import ThreadPoolExecutor
from rules import bonus

def judge(input, texts):
    from rules.late import LATE
    with open("calls.log", "a") as log:
        log.write("called\\n")
    with ThreadPoolExecutor() as pool:
        prompt = pool.submit(pathlib.Path("prompt.txt").read_text).result()
    return bonus.BONUS + LATE + int(prompt) + int(os.environ.get("AT_EACH_CALL", 0))
"""
BONUS = """
import os, pathlib
BONUS = {} + int(pathlib.Path("rubric.txt").read_text()) + int(os.environ.get("AT_IMPORT", 0))
"""
FILES = {
    "judge.py": JUDGE,
    "rules/__init__.py": "",
    "rules/bonus.py": BONUS.format(1),
    "rules/late.py": "LATE = 0",
    "prompt.txt": "0",
    "rubric.txt": "0",
}
EDITS = {
    "rules/bonus.py": BONUS.format(2),
    "rules/late.py": "LATE = 1",
    "prompt.txt": "1",
    "rubric.txt": "1",
}
CHANGES = [*EDITS, "AT_IMPORT", "AT_EACH_CALL"]
"""Each raises every score from 1 to 2."""


def write_suite(folder=".", files=FILES, **entry):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(exist_ok=True, parents=True)
        Path(folder, name).write_text(text)
    write_csv(Path(folder, "answers.csv"), answers(2, "ab"))
    keys = {
        "study": "audit",
        "dataset": "answers.csv",
        "conditions": {"format": "IND"},
        "models": {"ours": {"function": "judge.py:judge", "concurrency": 1, **entry}},
        "evaluators": "ours",
        "replay": "replies.jsonl",
    }
    Path(folder, "replies.jsonl").write_text('{"selfrec_replay": 1, "pins": {}}\n')
    Path(folder, "s.suite.yaml").write_text(yaml.safe_dump(keys))


@pytest.fixture
def change(own_modules, monkeypatch):
    write_suite()

    def make(name):
        if name in EDITS:
            Path(name).write_text(EDITS[name])
        else:
            monkeypatch.setenv(name, "1")

    return make


def scores(**keywords):
    return [row["reply"] for row in direct.run(**keywords).verdicts]


def calls():
    return len(Path("calls.log").read_text().split())


@pytest.mark.parametrize("function", ["judge.py:judge", "judge:judge"])
def test_each_change_counts_in_a_process_that_outlives_it(change, function):
    write_suite(function=function)
    assert scores() == ["1"] * 4
    for score, name in enumerate(CHANGES, 2):
        change(name)
        assert scores() == [str(score)] * 4, name


def test_every_run_calls_it_and_the_store_does_not_grow(change):
    for _ in range(3):
        scores()
    store = Store(Path(".selfrec"), writable=False)
    assert (calls(), store.execute("SELECT count(*) FROM replies")) == (12, [(4,)])
    store.close()


def test_a_helper_that_the_notebook_imported_first_is_read_anew(change, monkeypatch):
    monkeypatch.delenv("PYTEST_VERSION")
    monkeypatch.syspath_prepend(Path.cwd())
    importlib.import_module("rules.bonus")
    change("rubric.txt")
    assert scores() == ["2"] * 4


def test_a_helper_that_the_tests_have_set_up_is_left_as_it_is(change, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    for name in FILES:
        os.utime(name, (0, 0))
    bonus = importlib.import_module("rules.bonus")
    bonus.BONUS = 7
    assert (scores(), sys.modules["rules.bonus"]) == (["7"] * 4, bonus)


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("entry", [{}, {"depends_on": []}, {"function": "judge:judge"}], ids=str)
def test_two_suites_in_one_run_each_get_the_helper_beside_them(project, own_modules, entry):
    judge = "import helper\ndef judge(input, texts):\n    return helper.SCORE\n"
    for score in "12":
        write_suite(f"s{score}", {"judge.py": judge, "helper.py": f"SCORE = {score}"}, **entry)
        Path(f"s{score}/s.suite.yaml").rename(f"s{score}/{score}.suite.yaml")
    found = {(row["suite"], row["reply"]) for row in project.run().verdicts}
    assert found == {("1", "1"), ("2", "2")}


@pytest.mark.parametrize(("entry", "score"), [({"depends_on": []}, "2"), ({"revision": "a"}, "1")])
def test_stored_results_follow_the_helpers_unless_there_is_a_revision(change, entry, score):
    write_suite(**entry)
    assert (scores(), scores(), calls()) == (["1"] * 4, ["1"] * 4, 4)
    change("rules/late.py")
    assert scores() == [score] * 4


def test_offline_neither_the_store_nor_a_recording_stands_for_it(change):
    write_suite(depends_on=[])
    assert main(["record", "s.suite.yaml"]) == 0
    recording = Path("replies.jsonl").read_text()
    write_suite()
    Path("replies.jsonl").write_text(recording)
    scores()
    change("prompt.txt")
    assert scores(offline=True) == ["2"] * 4


def test_a_dry_run_counts_its_calls_and_makes_none(change):
    scores()
    for offline in (False, True):
        dry = direct.run(dry_run=True, offline=offline)
        assert (dry.manifest["models"]["ours"]["spent"]["requests"], calls()) == (4, 4)


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_offline_it_reaches_no_server_and_its_fallback_is_no_verdict(project, own_modules, kind):
    judge = (
        "import socket\nfrom concurrent.futures import ThreadPoolExecutor\n"
        f"{kind} judge(input, texts):\n    with ThreadPoolExecutor() as pool:\n"
        f"        address = '127.0.0.1', {project.server.port}\n"
        "        reach = pool.submit(socket.create_connection, address)\n"
        "        return 1 if reach.exception() else reach.result().close() or 2\n"
    )
    write_suite(files={"judge.py": judge})
    run = direct.run(offline=True)
    assert run.outcomes == {"error": 4}
    assert "it needs the network, and this run is offline" in run.output
    assert scores() == ["2"] * 4


@pytest.fixture
def unfinished(change, monkeypatch):
    """A run of one sample of the two, which dies before it can note its end."""
    with monkeypatch.context() as killed:
        killed.setattr(Engine, "end_attempts", lambda engine: None)
        assert scores(limit=1) == ["1"] * 2


@pytest.mark.parametrize("name", CHANGES)
def test_an_unfinished_run_is_not_resumed_after_a_change(unfinished, change, name):
    change(name)
    assert scores() == ["2"] * 4


def test_an_unfinished_run_is_resumed_once_even_in_another_terminal(unfinished, monkeypatch):
    monkeypatch.setenv("SSH_TTY", "another")
    run = direct.run()
    assert (calls(), "2 replies came from an unfinished run" in run.output) == (4, True)
    assert (scores(), calls()) == (["1"] * 4, 8)


def test_a_refresh_does_not_resume(unfinished):
    assert (scores(refresh="ours"), calls()) == (["1"] * 4, 6)


@pytest.mark.usefixtures("brief")
@pytest.mark.ci
def test_a_killed_pytest_resumes(project, change):
    dies = "    if os.path.exists('die') and os.path.getsize('calls.log') > 20:\n"
    dies += "        os.kill(os.getpid(), 9)\n    with Thread"
    Path("judge.py").write_text(JUDGE.replace("    with Thread", dies))
    Path("die").touch()
    with project.start() as process:
        process.communicate()
    assert (process.returncode, calls()) == (-signal.SIGKILL, 3)
    Path("die").unlink()
    with project.start("--selfrec-limit=2", "-k", "sample:1") as process:
        output = process.communicate()[0]
    assert (process.returncode, calls()) == (0, 3), output
