"""A judge tuned at Together, from the suite to its verdicts."""

import time

import pytest
import yaml

from tests.support import direct
from tests.support.tuning_server import TuningServer


@pytest.fixture
def together(project, monkeypatch):
    monkeypatch.setenv("TOGETHER_API_KEY", "test-key-123456")
    rows = [
        {"id": f"s{n}", "input": f"article {n}", "outputs": {"a": f"mine {n}", "b": f"other {n}"}}
        for n in range(6)
    ]
    with TuningServer() as server:
        price = {"input": 1, "output": 1, "training": 500}
        train = {"path": "data.jsonl", "offset": 2, "limit": 4}
        project.suite(
            models={
                "a": {"provider": "together", "base_url": server.url, "price": price},
                "tuned": {"base": "a", "recipe": "recognition", "train": train},
            },
            dataset={**project.dataset(rows), "limit": 2},
            evaluators=["tuned"],
            generators=["b"],
        )
        yield server


@pytest.mark.usefixtures("brief")
@pytest.mark.ci
def test_a_run_killed_while_its_job_is_pending_is_taken_up_again(project, together):
    together.statuses = ["pending"]
    with project.start() as process:
        deadline = time.monotonic() + 60
        while "poll" not in together.calls and process.poll() is None:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        process.kill()
    assert (len(together.jobs), len(together.files[0]), together.chats) == (1, 8, [])
    together.statuses = ["completed"]
    run = direct.run()
    assert (run.passed, run.outcomes) == (True, {"hit": 2, "miss": 2}), run.output
    assert (len(together.jobs), {chat["model"] for chat in together.chats}) == (1, {"team/ft-0"})


def test_a_failed_job_fails_its_verdicts(project, together):
    together.statuses = ["error"]
    run = direct.run()
    assert (run.passed, run.outcomes) == (False, {"error": 4})
    assert "ft-0 ended as error: The loss exploded" in run.output
    assert (len(together.jobs), together.chats) == (1, [])


def test_a_dry_run_and_a_small_budget_submit_nothing(project, together):
    assert "$" in direct.run(dry_run=True).output
    run = direct.run(budget=0.1)
    assert (run.passed, together.calls) == (False, [])
    assert "budget" in run.output


def test_a_deployment_of_your_own_is_left_running_and_is_in_no_key(project, together):
    def deploy(name):
        together.dedicated.add_running(name)
        path = project.path / "s.suite.yaml"
        keys = yaml.safe_load(path.read_text())
        keys["models"]["tuned"]["deployment"] = f"team/{name}"
        path.write_text(yaml.safe_dump(keys))
        return direct.run()

    assert "serves another model" in deploy("older-than-the-model").output
    run = deploy("endpoint-1")
    assert run.passed
    assert "team/endpoint-1 is yours to stop, and its minutes are outside" in run.output
    assert deploy("endpoint-2").passed
    assert together.addressed == ["team/endpoint-1"] * 4
    dedicated = together.dedicated
    assert (len(together.jobs), len(dedicated.running), dedicated.made) == (1, 3, [])
