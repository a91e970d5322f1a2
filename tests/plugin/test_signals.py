"""Ctrl-C at the moments when a ``KeyboardInterrupt`` would do harm, or be lost."""

import signal
import threading
from functools import partial

import pytest

from pytest_selfrec.runner.runner import stopping_at_signals
from tests.support.project import wait_until

DROPPED_BY_THE_CONTROLLER = """
import os, signal

class Finalized:
    def __del__(self):
        os.killpg(0, signal.SIGINT)
        while True:
            pass

has_dropped = "PYTEST_XDIST_WORKER" in os.environ

def pytest_runtest_logreport():
    global has_dropped
    if not has_dropped:
        has_dropped = True
        Finalized()
"""


def test_ctrl_c_as_a_lock_is_taken_is_raised_only_once_it_can_be_given_back():
    reasons, releases = [], []

    class Lock:
        acquire = release = None
        __enter__ = staticmethod(partial(signal.raise_signal, signal.SIGINT))
        __exit__ = staticmethod(lambda *error: releases.append(error))

    was = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            pytest.raises(KeyboardInterrupt),
            stopping_at_signals(reasons.append),
            threading.Condition(Lock()),
        ):
            wait_until(lambda: False)
    finally:
        signal.signal(signal.SIGINT, was)
    assert (len(releases), set(reasons)) == (1, {"it was stopped by Ctrl-C"})


@pytest.mark.slow
@pytest.mark.ci
def test_a_ctrl_c_that_the_controller_drops_starts_no_new_workers(project, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # The controller would inherit it.
    project.suite(samples=20)
    project.server.latency = 600
    (project.path / "conftest.py").write_text(DROPPED_BY_THE_CONTROLLER)
    with project.start("-n", "2") as process:
        output = process.communicate()[0]
    assert process.returncode == pytest.ExitCode.INTERRUPTED, output
    assert "crashed" not in output
