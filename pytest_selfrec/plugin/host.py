"""The process that owns the engine: its thread, its progress line and its last words."""

from __future__ import annotations

import asyncio
import json
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import pytest

from pytest_selfrec.core.errors import BudgetReached, MissingKey, SelfrecError, Unusable
from pytest_selfrec.core.text import visible
from pytest_selfrec.plugin.channel import STOPPED, Answer, selections_from, unpack_properties
from pytest_selfrec.plugin.flags import run_options
from pytest_selfrec.plugin.garbage import hasten_exit
from pytest_selfrec.plugin.terminal import Terminal
from pytest_selfrec.runner.plans import Plan
from pytest_selfrec.runner.service import Ending, Service

_METHODS = ("results", "verdict", "generations", "ask", "gate")
_SECONDS_TO_STOP = 1.2


class Host:
    """Runs the ``Service`` in a background event loop, for tests here or in xdist's workers."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._options = run_options(config)
        self._terminal = Terminal(config)
        self._service: Service | None = None
        self._starting: asyncio.Future[None] | None = None
        self._channels: set[Any] = set()
        self._interrupted = False
        self._closed = False
        self._ending = Ending()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="selfrec", daemon=True).start()
        config.pluginmanager.register(self)

    def start(self, selections: Mapping[Plan, Sequence[int]]) -> Future[Answer]:
        return self._submit(lambda: self._start(lambda: dict(selections)))

    def call(self, method: str, *args: Any) -> Future[Answer]:
        assert method in _METHODS
        return self._submit(lambda: getattr(self._open(), method)(*args))

    def serve(self, channel: Any, message: str) -> None:
        """Answer a worker. This runs in execnet's receiving thread, so it must not block."""
        number, method, args = json.loads(message)

        def selections() -> dict[Plan, Sequence[int]]:
            return selections_from(args[0], self._config, self._options.overrides)

        def send(answer: Future[Answer]) -> None:
            try:
                text = json.dumps([number, *answer.result()])
            except Exception as error:  # A fault of ours or of a plugin. The worker must hear.
                text = json.dumps([number, "failed", "".join(traceback.format_exception(error))])
            with suppress(OSError):
                channel.send(text)

        self._channels.add(channel)
        if method == "start":
            self._submit(lambda: self._start(selections)).add_done_callback(send)
        else:
            self.call(method, *args).add_done_callback(send)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_from_serializable(self, data: dict[str, Any]) -> None:
        unpack_properties(data)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interrupted = excinfo.type is KeyboardInterrupt
        if self._interrupted:
            hasten_exit()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._close()
        if self._service and session.exitstatus != pytest.ExitCode.USAGE_ERROR:
            try:
                self._ending = self._service.end(interrupted=self._interrupted)
            except KeyboardInterrupt:
                self._ending = self._service.end(interrupted=True)
                session.exitstatus = pytest.ExitCode.INTERRUPTED
        if self._ending.failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        prefix.append(self._ending.matrix_html)

    @contextmanager
    def summarising(self) -> Iterator[None]:
        with self._terminal.equal_failures_folded():
            yield
        self._terminal.section(self._ending.lines)

    def _open(self) -> Service:
        if self._service is None:
            self._service = Service(self._options, self._terminal.say)
        return self._service

    async def _start(self, selections: Callable[[], dict[Plan, Sequence[int]]]) -> None:
        async def start() -> None:
            chosen = selections()
            await self._open().start(chosen)
            self._terminal.progress.follow(self._open().sweep)

        self._starting = self._starting or asyncio.ensure_future(start())
        await self._starting

    def _submit(self, work: Callable[[], Awaitable[Any]]) -> Future[Answer]:
        async def answer() -> Answer:
            try:
                return STOPPED if self._closed else ("ok", await work())
            except asyncio.CancelledError:
                return STOPPED
            except (MissingKey, BudgetReached, Unusable) as error:
                return "skipped", visible(str(error))
            except SelfrecError as error:
                return "failed", visible(str(error))

        return asyncio.run_coroutine_threadsafe(answer(), self._loop)

    def _close(self) -> None:
        async def close() -> None:
            if self._service:
                await self._service.close()

        self._closed = True
        self._terminal.progress.stop()
        for channel in list(self._channels):
            with suppress(OSError):
                channel.close()
        with suppress(TimeoutError):
            closing = asyncio.run_coroutine_threadsafe(close(), self._loop)
            closing.result(_SECONDS_TO_STOP if self._interrupted else 30)
        self._loop.call_soon_threadsafe(self._loop.stop)
