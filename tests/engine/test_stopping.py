"""Ctrl-C and SIGKILL."""

import asyncio
import os
import random
import signal
import threading
import zlib
from collections import Counter

import pytest

from tests.support import direct
from tests.support.project import is_generation, writer
from tests.support.server import Fault

pytestmark = pytest.mark.usefixtures("brief")

CONCURRENCY = 4


class Tripwire:
    """Answers as a judge would, until a number of requests have come. Then it tells the test."""

    def __init__(self, project):
        self.project, self.tripped, self.at = project, threading.Event(), None
        project.server.reply = self

    async def __call__(self, call):
        if self.at is not None and len(self.project.server.calls) >= self.at:
            self.tripped.set()
            await asyncio.sleep(600)
        return (
            writer(call) if is_generation(call) else str(zlib.crc32(call.prompt.encode()) % 2 + 1)
        )

    def run_until(self, count, *args):
        self.tripped.clear()
        self.at = len(self.project.server.calls) + count
        process = self.project.start(*args)
        assert self.tripped.wait(120), process.kill()
        return process


@pytest.mark.parametrize(
    ("workers", "kills"),
    [("0", 3), ("2", 1), *(pytest.param(n, 10, marks=pytest.mark.slow) for n in "02")],
)
@pytest.mark.ci
def test_kills_change_no_verdict_and_repeat_only_what_was_in_flight(project, workers, kills):
    limited = {"a": {"concurrency": CONCURRENCY}}
    project.suite(samples=15 * kills, models=limited, generators="caps-S2")
    tripwire, draw = Tripwire(project), random.Random(workers)
    clean = direct.run(store="clean")
    needed = len(project.server.calls)
    project.server.calls.clear()
    project.server.latency = 0.01
    for _ in range(kills):
        process = tripwire.run_until(draw.randint(CONCURRENCY + 1, 35), "-n", workers)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    tripwire.at = None
    assert direct.run().verdicts == clean.verdicts
    assert len(project.server.calls) - needed <= kills * CONCURRENCY


@pytest.mark.parametrize(
    ("workers", "send"),
    [("0", os.killpg), ("2", os.killpg), pytest.param("2", os.kill, marks=pytest.mark.slow)],
)
@pytest.mark.ci
def test_ctrl_c_does_not_wait_for_replies_and_keeps_those_that_came(project, workers, send):
    project.suite(samples=20, models={"a": {"concurrency": 1}}, generators="caps-S2")
    tripwire = Tripwire(project)
    process = tripwire.run_until(30, "-n", workers)
    send(process.pid, signal.SIGINT)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == pytest.ExitCode.INTERRUPTED, output
    assert "29 replies" in output
    assert "Traceback" not in output
    tripwire.at = None
    assert direct.run().passed
    assert Counter(Counter(call.prompt for call in project.server.calls).values()) == {1: 59, 2: 1}


@pytest.mark.ci
def test_spent_credit_is_said_while_the_other_models_are_still_at_work(project):
    project.suite(generators="caps-S2")

    async def broke_or_slow(call):
        await asyncio.sleep(0 if call.model == "a" else 120)
        return Fault("no_credit")

    project.server.reply = broke_or_slow
    with project.start() as process:
        line = next(line for line in process.stdout if "out of credit" in line)
        process.kill()
    assert line.startswith("selfrec: stopped a: ")


@pytest.mark.ci
def test_ctrl_c_is_noticed_even_if_it_does_not_wake_the_waiting_thread(project):
    project.suite(samples=1, evaluators="a", generators="b")
    (project.path / "conftest.py").write_text(
        "import os, signal, threading, time\n"
        "def signal_this_thread():\n"
        "    while not os.path.exists('waiting'):\n        time.sleep(0.02)\n"
        "    signal.pthread_kill(threading.get_ident(), signal.SIGINT)\n"
        "threading.Thread(target=signal_this_thread, daemon=True).start()\n"
    )

    async def never(call):
        (project.path / "waiting").touch()
        await asyncio.sleep(600)

    project.judge = never
    with project.start() as process:
        output = process.communicate(timeout=100)[0]
    assert process.returncode == pytest.ExitCode.INTERRUPTED, output
