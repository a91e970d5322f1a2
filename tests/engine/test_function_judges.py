"""Judges that are Python functions, asked by a study of a few lines."""

import sys

import pytest
import yaml

STUDY = """
import json
from pytest_selfrec import Case, Message, Request, Study, Verdict, register_study

@register_study("calls")
class Calls(Study):
    calls_functions = True

    def cases(self):
        for sample in self.suite.datasets[0].samples:
            for name in self.suite.evaluators:
                yield Case(
                    suite=self.suite.name, study="calls", dataset="data", sample=sample.id,
                    evaluator=name, own="x", generator="x", sources=self.suite.generators,
                    conditions=self.crossing({}),
                )

    async def judge(self, case, ask):
        turn = Message("user", json.dumps({"input": case.sample, "texts": ["one", "two"]}))
        reply = await ask(Request(model=self.suite.models[case.evaluator], messages=(turn,)))
        return Verdict(case=case, outcome="hit", reply=reply.text)
"""


@pytest.fixture
def judged(project, monkeypatch):
    """Write a suite whose judge is ``judge.py:judge``, and run it."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    (project.path / "study.py").write_text(STUDY)
    rows = [{"id": str(n), "input": f"in {n}", "outputs": {"x": "a", "y": "b"}} for n in (1, 2)]
    project.dataset(rows)

    def run(code=None, *flags, suite=(), **entry):
        if code:
            (project.path / "judge.py").write_text(code)
        keys = {
            "study": "calls",
            "plugins": "study.py",
            "dataset": "data.jsonl",
            "models": {"ours": {"function": "judge.py:judge", **entry}},
            "evaluators": "ours",
            "generators": "x",
        }
        (project.path / "s.suite.yaml").write_text(yaml.safe_dump(keys | dict(suite)))
        return project.run(*flags)

    return run


def replies(run):
    return [row["reply"] for row in run.verdicts]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_is_called_free_of_charge_and_its_result_is_stored(judged, kind):
    code = f"{kind} judge(input, texts):\n    return int(input) * len(texts)\n"
    run = judged(code, "--selfrec-budget=0")
    assert (run.status, replies(run)) == (0, ["2", "4"])
    assert replies(judged(None, "--selfrec-offline")) == ["2", "4"]


@pytest.mark.parametrize("function", ["judge.py:judge", "judge:judge"])
def test_an_edit_to_it_or_to_what_it_depends_on_changes_the_result(judged, project, function):
    code = (
        "import pathlib, rubric_rules\nBAR = int(pathlib.Path('rubric.txt').read_text())\n"
        "def judge(input, texts):\n    return BAR + rubric_rules.BONUS + {}\n"
    )
    for own, bar, bonus in [(1, 10, 100), (2, 10, 100), (2, 20, 100), (2, 20, 200)]:
        (project.path / "rubric.txt").write_text(str(bar))
        (project.path / "rubric_rules.py").write_text(f"BONUS = {bonus}")
        files = ["rubric.txt", "rubric_rules.py"]
        run = judged(code.format(own), function=function, depends_on=files)
        assert replies(run) == [str(own + bar + bonus)] * 2
    for name in ("judge", "rubric_rules"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("failure", ["raise TimeoutError('down')", "raise SystemExit('down')"])
def test_an_exception_is_one_verdicts_error_and_is_not_stored(judged, project, failure):
    code = (
        "import os\ndef judge(input, texts):\n"
        f"    if input == '1' and os.path.exists('down'):\n        {failure}\n    return 1\n"
    )
    (project.path / "down").touch()
    run = judged(code)
    assert [row["outcome"] for row in run.verdicts] == ["error", "hit"]
    assert "judge.py, line 4: " in run.verdicts[0]["reason"]
    (project.path / "down").unlink()
    assert replies(judged()) == ["1", "1"]


def test_a_sync_call_that_waits_does_not_stall_the_next(judged):
    code = (
        "import threading\nboth = threading.Barrier(2)\n"
        "def judge(input, texts):\n    both.wait(20)\n    return 'tie'\n"
    )
    assert replies(judged(code)) == ['"tie"'] * 2


FINE = "def judge(input, texts):\n    return 1\n"


@pytest.mark.parametrize(
    ("code", "keys", "message"),
    [
        (FINE, {"function": "judge.py"}, "file.py:name or module:name"),
        (FINE, {"function": "judge.py:jugde"}, "Did you mean 'judge'?"),
        (FINE, {"function": "no_such_judge:judge"}, "there is no module no_such_judge"),
        (FINE, {"depends_on": "rubric.txt"}, "rubric.txt"),
        (FINE, {"thinking": True}, "no use for this key"),
        (FINE, {"suite": {"generators": "ours"}}, "writes none"),
        (FINE, {"own": "x", "suite": {"study": "recognition", "generators": "y"}}, "sends prompts"),
        ("def judge(text):\n    return 1\n", {}, "two arguments"),
        ("import no_such_package\n", {}, "judge.py, line 1: ModuleNotFoundError"),
        ("from tests.support.manual import blocks as judge", {}, "Add that file to depends_on"),
    ],
    ids=range(10),
)
def test_what_cannot_work_is_refused(judged, code, keys, message):
    run = judged(code, **keys)
    assert run.status in (2, 4)
    assert message in run.output
    assert "Traceback" not in run.output
