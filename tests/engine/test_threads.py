"""Runs in threads of one process, which share a store."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import pytest_selfrec
from pytest_selfrec.engine.limits import KeyLocks
from tests.support.audits import audit
from tests.support.hosted import KEY

KEY_OF_A_REPLY = "ab" * 32
PROBE = (
    "import fcntl, sys; file = open(sys.argv[1], 'r+');"
    f"fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 0x{KEY_OF_A_REPLY[:15]})"
)


def in_two_threads(first, second, ready=None):
    with ThreadPoolExecutor() as pool:
        one = pool.submit(pytest_selfrec.run, "s.suite.yaml", **first)
        assert ready is None or ready.wait(30)
        other = pool.submit(pytest_selfrec.run, "s.suite.yaml", **second)
        return one.result().passed, other.result().passed


def test_two_threads_buy_each_reply_once(project):
    audit(project)
    project.server.latency = 0.3
    assert in_two_threads({}, {}) == (True, True)
    assert len(project.server.calls) == 12


@pytest.mark.parametrize("batches", [(True, True), (True, False), (False, True)], ids=str)
def test_neither_a_batch_nor_a_live_run_repeats_the_others_requests(project, monkeypatch, batches):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    audit(project, judges={"j": {"provider": "openai", "model": "gpt-4.1"}})
    under_way = threading.Event()

    async def slowly(call):
        under_way.set()
        await asyncio.sleep(0.02 if batches[0] else 0.5)
        return "1"

    project.judge = slowly
    first, second = ({"batch": batch} for batch in batches)
    assert in_two_threads(first, second, under_way) == (True, True)
    assert len(project.server.calls) == 12


def test_a_run_that_ends_leaves_the_other_threads_locks_held(tmp_path):
    def is_free_elsewhere():
        probe = [sys.executable, "-I", "-S", "-c", PROBE, tmp_path / "claims.lock"]
        return subprocess.run(probe, capture_output=True, check=False).returncode == 0

    with closing(KeyLocks(tmp_path)) as staying:
        with closing(KeyLocks(tmp_path)) as holder, closing(KeyLocks(tmp_path)) as other:
            assert (holder.take(KEY_OF_A_REPLY), other.take(KEY_OF_A_REPLY)) == (True, False)
            other.release(KEY_OF_A_REPLY)
            other.close()
            assert not is_free_elsewhere()
        assert is_free_elsewhere()
        assert staying.take(KEY_OF_A_REPLY)
