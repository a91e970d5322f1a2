"""Batches through pytest, in processes that are really killed."""

import os
import signal
import time
from collections import Counter

import pytest

from pytest_selfrec.core.seeds import seeded
from tests.support import direct
from tests.support.hosted import BATCHING, KEY, KEY_VARIABLES
from tests.support.project import is_generation
from tests.support.server import Answer, Fault

pytestmark = pytest.mark.usefixtures("brief")

PRICE = {"input": 1, "output": 2}


@pytest.fixture
def server(project, monkeypatch):
    for name in KEY_VARIABLES.values():
        monkeypatch.setenv(name, KEY)
    return project.server


def judge(call):
    first = seeded(call.model, call.messages).random()
    return Answer("1" if first > 0.5 else "2", top={"1": first, "2": 1 - first})


def write_suite(project, providers):
    models = {name: {"provider": name, "price": PRICE} for name in providers}
    project.suite(models={**models, "live": {}}, evaluators=[*models, "live"])
    project.judge = judge


def until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


@pytest.mark.ci
def test_killed_sweeps_submit_no_row_twice_and_give_a_live_runs_verdicts(project, server):
    """Each wave is killed while it is pending; the second before its last id is recorded."""
    write_suite(project, BATCHING)
    batches, polled = server.batches, set()
    batches.hold = True
    batches.before = lambda request: polled.add(request.match_info.get("id"))
    process = project.start("--selfrec-batch")
    until(lambda: {"b1", "b2", "b3", "b4"} <= polled, process)
    kill(process)

    batches.hold = False

    def on_create(batch):
        batches.hold = True
        return Fault("stall") if len(batches.made) == 8 else None

    batches.on_create = on_create
    process = project.start("--selfrec-batch")
    until(lambda: len(batches.made) == 8, process)
    kill(process)

    batches.hold = False
    batched = direct.run(batch=True)

    assert batched.passed, batched.output
    assert Counter(batch.provider for batch in batches.made) == dict.fromkeys(BATCHING, 2)
    assert len(batches.row_ids) == len(set(batches.row_ids)) == 4 * (2 + 16)
    assert all((call.model == "live") == (call.batch is None) for call in server.calls)
    live = direct.run(store="other")
    assert len(live.verdicts) == 80
    assert batched.verdicts == live.verdicts


@pytest.mark.slow
def test_xdist_workers_wait_for_the_controllers_batches(project, server):
    write_suite(project, ["anthropic"])
    batched = project.run("--selfrec-batch", "-n", "2")
    assert batched.status == 0, batched.output
    assert len(server.batches.made) == 2
    assert len(server.batches.row_ids) == len(set(server.batches.row_ids)) == 6
    assert batched.verdicts == direct.run(store="other").verdicts


@pytest.mark.ci
def test_ctrl_c_leaves_the_batch_running_and_two_runs_share_it(project, server):
    write_suite(project, ["openai"])
    server.batches.hold = True
    process = project.start("--selfrec-batch")
    until(lambda: server.batches.made, process)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert "1 batch" in output
    assert "selfrec batches" in output
    assert server.batches.made[0].state == "pending"

    runs = [project.start("--selfrec-batch"), project.start("--selfrec-batch")]
    server.batches.hold = False
    for run in runs:
        output = run.communicate(timeout=120)[0]
        assert run.returncode == 0, output
    assert len(server.batches.row_ids) == len(set(server.batches.row_ids)) == 6
    assert sum(map(is_generation, server.calls)) == 4
