"""The one way to host a run: pytest, the commands and the Python API all go through it."""

from __future__ import annotations

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from pytest_selfrec.runner.options import RunOptions
from pytest_selfrec.runner.progress import Progress
from pytest_selfrec.runner.service import Service

T = TypeVar("T")

INTERRUPTED = "it was stopped by Ctrl-C"
_SIGNALS: dict[signal.Signals, tuple[Any, str]] = {
    signal.SIGINT: (signal.default_int_handler, INTERRUPTED),
    signal.SIGTERM: (signal.SIG_DFL, "it was stopped by SIGTERM"),
}
_SECONDS_TO_CLOSE, _SECONDS_IF_STOPPED = 30, 1.2


class Runner:
    """A run's ``Service``, in an event loop and a thread of its own.

    So the engine works while tests run, and needs nothing of a loop that is running already, as a
    notebook's is. The service, and with it the store, is opened by the first work submitted.
    """

    def __init__(self, options: RunOptions, say: Callable[[str], None] = print) -> None:
        self.options = options
        self.service: Service | None = None
        self._say = say
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="selfrec", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[Service], Awaitable[T]]) -> Future[T]:
        """Have the work done in the engine's loop. Any thread may ask."""

        async def opened() -> T:
            self.service = self.service or Service(self.options, self._say)
            return await work(self.service)

        return asyncio.run_coroutine_threadsafe(opened(), self._loop)

    def complete(self, work: Callable[[Service], Awaitable[T]]) -> T:
        """Do a whole run's work, with a progress line, and close however it ends."""
        progress = Progress()

        async def followed(service: Service) -> T:
            progress.follow(service.sweep)
            return await work(service)

        try:
            with self.stopping_at_signals():
                return self.submit(followed).result()
        except KeyboardInterrupt:
            self.stop(INTERRUPTED)
            raise
        finally:
            progress.stop()
            self.close()

    def stop(self, reason: str) -> None:
        """Cut the run short: nothing is sent from now on."""
        if self.service and not self._loop.is_closed():
            self.service.sweep.stop(reason)

    @contextmanager
    def stopping_at_signals(self) -> Iterator[None]:
        """Have Ctrl-C and SIGTERM stop the sending at once, then raise ``KeyboardInterrupt``.

        A signal that the program handles or ignores is left to it.
        """

        def handle(number: int, frame: object) -> None:
            self.stop(_SIGNALS[signal.Signals(number)][1])
            raise KeyboardInterrupt

        ours = [number for number, (was, _) in _SIGNALS.items() if signal.getsignal(number) == was]
        if threading.current_thread() is not threading.main_thread():
            ours = []
        for number in ours:
            signal.signal(number, handle)
        try:
            yield
        finally:
            for number in ours:
                if signal.getsignal(number) is handle:
                    signal.signal(number, _SIGNALS[number][0])

    def close(self) -> None:
        """Drop what is under way, and close the models and the store. Call it once."""
        stopped = self.service and self.service.sweep.stopped
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop)
        if threading.current_thread() is not self._thread:
            self._thread.join(_SECONDS_IF_STOPPED if stopped else _SECONDS_TO_CLOSE)

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.close()

    async def _shut_down(self) -> None:
        try:
            if self.service:
                await self.service.close()
            if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=0.5)
        finally:
            self._loop.stop()
