"""The engine's side of the plugin: this process, or the controller under xdist."""

from __future__ import annotations

import asyncio
import json
import threading
import traceback
from collections.abc import Awaitable, Callable, Generator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, suppress
from typing import Any

import pytest

from pytest_selfrec.core.errors import BudgetReached, MissingKey, SelfrecError, Unusable
from pytest_selfrec.core.text import visible
from pytest_selfrec.plugin import garbage
from pytest_selfrec.plugin.channel import STOPPED, Answer, selections_from, unpack_properties
from pytest_selfrec.plugin.flags import run_options
from pytest_selfrec.plugin.terminal import Terminal
from pytest_selfrec.runner.plans import Plan
from pytest_selfrec.runner.runner import INTERRUPTED, Runner
from pytest_selfrec.runner.service import Ending, Selected, Service

_METHODS = (
    "results",
    "results_anew",
    "withdraw",
    "verdict",
    "generations",
    "ask",
    "gate",
    "forecast",
)
_HOST: pytest.StashKey[Host] = pytest.StashKey()
_lock = threading.Lock()


def host_of(config: pytest.Config) -> Host:
    """The session's host, made at its first use. Under xdist, several threads ask for it."""
    with _lock:
        if _HOST not in config.stash:
            config.stash[_HOST] = Host(config)
    return config.stash[_HOST]


class Host:
    """Ties a ``Runner`` to the session: it answers the tests, and stops and ends with pytest."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._terminal = Terminal(config)
        self._runner = Runner(run_options(config), self._terminal.say)
        self._preparing: asyncio.Future[None] | None = None
        self._channels: set[Any] = set()
        self._signals: ExitStack | None = None
        self._failures = 0
        self._closed = False
        self._ending = Ending()
        config.pluginmanager.register(self)

    def prepare(self, selections: Mapping[Plan, Selected]) -> Future[Answer]:
        return self._prepare(lambda: selections)

    def call(self, method: str, *args: Any) -> Future[Answer]:
        assert method in _METHODS
        return self._submit(lambda service: getattr(service, method)(*args))

    def serve(self, channel: Any, message: str) -> None:
        """Answer a worker. This runs in execnet's receiving thread, so it must not block."""
        number, method, args = json.loads(message)

        def selections() -> Mapping[Plan, Selected]:
            return selections_from(args[0], self._config, self._runner.options.overrides)

        def send(answer: Future[Answer]) -> None:
            try:
                text = json.dumps([number, *answer.result()])
            except Exception as error:  # A fault of ours or of a plugin. The worker must hear.
                text = json.dumps([number, "failed", "".join(traceback.format_exception(error))])
            with suppress(OSError):
                channel.send(text)

        self._channels.add(channel)
        answer = self._prepare(selections) if method == "prepare" else self.call(method, *args)
        answer.add_done_callback(send)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_from_serializable(self, data: dict[str, Any]) -> None:
        unpack_properties(data)

    def pytest_runtest_logstart(self) -> None:
        """Take the signals, which only the main thread can: under xdist another made this host."""
        if self._signals is None:
            self._signals = ExitStack()
            self._signals.enter_context(self._runner.stopping_at_signals())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Stop at once under ``-x``. xdist would wait for each worker's test, a gate's too."""
        if report.failed and not hasattr(report, "wasxfail"):
            self._failures += 1
            if self._failures == self._config.option.maxfail:
                self._runner.stop("pytest stopped at a failure, under -x or --maxfail")

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:
            self._runner.stop(INTERRUPTED)
            garbage.spare_all(self._config)
        else:
            self._runner.stop(f"pytest was stopped ({visible(str(excinfo.value))})")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        service = self._runner.service
        try:
            self._close()
            if service and session.exitstatus != pytest.ExitCode.USAGE_ERROR:
                self._ending = service.end()
        except KeyboardInterrupt:
            self._ending = Ending(["Stopped before the report was written. Replies are stored."])
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        finally:
            if service:
                service.discard()
            if self._signals:
                self._signals.close()
        if self._ending.failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self) -> Generator[None, Any, Any]:
        with self._terminal.equal_failures_folded():
            result = yield
        self._terminal.section(self._ending.lines)
        return result

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        prefix.append(self._ending.matrix_html)

    def _prepare(self, selections: Callable[[], Mapping[Plan, Selected]]) -> Future[Answer]:
        async def prepare(service: Service) -> None:
            await service.prepare(selections())
            self._terminal.progress.follow(service.sweep)

        async def once(service: Service) -> None:
            self._preparing = self._preparing or asyncio.ensure_future(prepare(service))
            await self._preparing

        return self._submit(once)

    def _submit(self, work: Callable[[Service], Awaitable[Any]]) -> Future[Answer]:
        answer: Future[Answer] = Future()
        answer.set_running_or_notify_cancel()

        def finish(done: Future[Any]) -> None:
            try:
                answer.set_result(("ok", done.result()))
            except CancelledError:
                answer.set_result(STOPPED)
            except (MissingKey, BudgetReached, Unusable) as error:
                answer.set_result(("skipped", visible(str(error))))
            except SelfrecError as error:
                answer.set_result(("failed", visible(str(error))))
            except Exception as error:
                answer.set_exception(error)

        if self._closed:
            answer.set_result(STOPPED)
        else:
            self._runner.submit(work).add_done_callback(finish)
        return answer

    def _close(self) -> None:
        self._closed = True
        self._terminal.progress.stop()
        for channel in list(self._channels):
            with suppress(OSError):
                channel.close()
        self._runner.close()
