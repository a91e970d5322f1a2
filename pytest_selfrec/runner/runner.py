"""The one way to host a run, and to show its progress. Every front goes through it."""

from __future__ import annotations

import _thread
import asyncio
import itertools
import os
import selectors
import signal
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, Literal, TypeVar

from pytest_selfrec.core.errors import BudgetReached, MissingKey, SelfrecError, Unusable
from pytest_selfrec.core.redaction import redact
from pytest_selfrec.core.text import one_line, visible
from pytest_selfrec.engine.endpoints import SECONDS_TO_STOP
from pytest_selfrec.runner.ending import Ending
from pytest_selfrec.runner.plans import RunOptions, Selections, loaded
from pytest_selfrec.runner.service import INTERRUPTED, TERMINATED, Service

Source = Callable[[], tuple[int, int, str, list[str]]]
"""Gives the cases done, the cases in all, what else there is to say, and any alerts."""

_TICK_SECONDS = 0.25
_TICKS_A_LINE = 80


class Progress:
    """The bar lives on the line below the cursor, which it leaves where pytest had it.

    It writes to a copy of standard output, since pytest redirects the real one during a test.
    """

    def __init__(self) -> None:
        self._fd = os.dup(1)
        self._is_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._drawn = False
        self._begun = False

    def follow(self, source: Source) -> None:
        threading.Thread(target=self._tick, args=[source], name="selfrec-bar", daemon=True).start()

    def clear(self) -> None:
        """Take the bar away before something else is written."""
        with self._lock:
            if self._drawn:
                self._drawn = False
                self._write("\x1b[J")

    def stop(self) -> None:
        with self._lock:
            if self._stopped.is_set():
                return
            self._stopped.set()
        self.clear()
        os.close(self._fd)

    def _tick(self, source: Source) -> None:
        began, said = time.monotonic(), set[str]()
        for tick in itertools.count(1):
            if self._stopped.wait(_TICK_SECONDS):
                return
            done, total, detail, alerts = source()
            minutes, seconds = divmod(int(time.monotonic() - began), 60)
            parts = [f"{done:,}/{total:,} done", detail, f"{minutes}:{seconds:02}"]
            text = one_line(", ".join(filter(None, parts)))
            with self._lock:
                if self._stopped.is_set():
                    return
                if done < total:
                    for alert in set(alerts) - said:
                        said.add(alert)
                        self._line(one_line(alert, 700))
                if self._is_terminal and total:
                    self._draw(done, total, text)
                elif done < total and tick % _TICKS_A_LINE == 0:
                    self._line(text)

    def _line(self, text: str) -> None:
        erase = "\x1b[J" if self._drawn else ""
        self._drawn = False
        self._write(erase + ("" if self._begun else "\n") + f"selfrec: {text}\n")
        self._begun = True

    def _draw(self, done: int, total: int, text: str) -> None:
        from rich.console import Console
        from rich.progress_bar import ProgressBar

        width = 80
        with suppress(OSError):
            width = os.get_terminal_size(self._fd).columns or width
        console = Console(force_terminal=True, width=width)
        with console.capture() as bar:
            console.print(ProgressBar(total, done, width=width // 4), end="")
        line = f"{bar.get().strip()} {text[: width - width // 4 - 2]}"
        # Scroll if need be, save the cursor, write the next line, and come back.
        self._write(f"\x1bD\x1b[A\x1b7\x1b[B\r\x1b[2K{line}\x1b8")
        self._drawn = True

    def _write(self, text: str) -> None:
        with suppress(OSError):
            os.write(self._fd, text.encode(errors="replace"))


T = TypeVar("T")
Answer = tuple[Literal["ok", "skipped", "failed", "stopped"], Any]
"""A value for a test, or the outcome that stands for its lack, with the reason."""

STOPPED: Answer = ("stopped", None)
_METHODS = (
    *("results", "results_anew", "withdraw", "verdict", "generations", "ask", "gate", "forecast"),
)
_SIGNALS: dict[signal.Signals, tuple[Any, str]] = {
    signal.SIGINT: (signal.default_int_handler, INTERRUPTED),
    signal.SIGTERM: (signal.SIG_DFL, TERMINATED),
}
_SECONDS_TO_CLOSE, _SECONDS_IF_STOPPED = 30, 1.2
_SECONDS_TO_GIVE_WAY = 0.1
_SECONDS_TO_NOTICE_A_SIGNAL = 0.1
_MOVES_A_LOCK = [
    f"Condition.{name}" for name in ("__enter__", "__exit__", "_release_save", "_acquire_restore")
]
"""The steps of Python's queues, events and futures in which an exception breaks their lock."""


class _Selector(selectors.DefaultSelector):
    """Tells other threads whether its event loop has anything to do."""

    def __init__(self) -> None:
        super().__init__()
        self.idle = threading.Event()
        self.idle.set()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(0)
        self.idle.set()
        try:
            return super().select(timeout)
        finally:
            self.idle.clear()

    def close(self) -> None:
        super().close()
        self.idle.set()


class Runner:
    """A run's ``Service``, in an event loop and a thread of its own.

    So the engine works while tests run, and needs nothing of a loop that is running already, as a
    notebook's is. The service, and with it the store, is opened by the first work submitted.
    """

    def __init__(self, options: RunOptions, say: Callable[[str], None] = print) -> None:
        self.options = options
        self.service: Service | None = None
        self._say = say
        self._preparing: asyncio.Future[None] | None = None
        self._closed = False
        self._selector = _Selector()
        posix = os.name == "posix"  # Elsewhere a selector's loop cannot start processes.
        self._loop = (
            asyncio.SelectorEventLoop(self._selector) if posix else asyncio.new_event_loop()
        )
        self._thread = threading.Thread(target=self._serve, name="selfrec", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[Service], Awaitable[T]]) -> Future[T]:
        """Have the work done in the engine's loop. Any thread may ask."""

        async def opened() -> T:
            self.service = self.service or Service(self.options, self._say)
            return await work(self.service)

        return asyncio.run_coroutine_threadsafe(opened(), self._loop)

    def prepare(self, selections: Selections) -> Future[Answer]:
        """Make ready to judge these cases. Only the first call of a run does anything."""

        async def prepare(service: Service) -> None:
            await service.prepare(loaded(selections, self.options.overrides))

        async def once(service: Service) -> None:
            self._preparing = self._preparing or asyncio.ensure_future(prepare(service))
            await self._preparing

        return self._answer(once)

    def call(self, method: str, *args: Any) -> Future[Answer]:
        """Call one of the service's coroutines for a test, which may be in another process."""
        assert method in _METHODS
        return self._answer(lambda service: getattr(service, method)(*args))

    def give_way(self) -> None:
        """Wait briefly for the engine to be idle. It needs the GIL back after each system call."""
        if self.options.engine.sends:
            self._selector.idle.wait(_SECONDS_TO_GIVE_WAY)

    def progress(self) -> tuple[int, int, str, list[str]]:
        """The sweep's ``progress``, and then its ``alerts``. Any thread may ask."""
        if self.service is None:
            return 0, 0, "", []
        return *self.service.sweep.progress(), self.service.sweep.alerts()

    def complete(self, work: Callable[[Service], Awaitable[T]]) -> T:
        """Do a whole run's work, with a progress line, and close however it ends."""
        progress = Progress()
        progress.follow(self.progress)
        with stopping_at_signals(self.stop):
            try:
                return wait_for(self.submit(work))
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

    def finish(self, *, report: bool) -> Ending:
        """Close, and say how the run went. With ``report``, the ending has one to publish."""
        try:
            self.close()
            return self.service.end() if self.service and report else Ending()
        finally:
            self.discard()

    def discard(self) -> None:
        """Remove the run's temporary files."""
        if self.service:
            self.service.discard()

    def close(self) -> None:
        """Drop what is under way, and close the models and the store. Call it once."""
        self._closed = True
        stopped = self.service and self.service.sweep.stopped
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop)
        if threading.current_thread() is not self._thread:
            try:
                self._thread.join(_SECONDS_IF_STOPPED if stopped else _SECONDS_TO_CLOSE)
            finally:
                self._wait_for_endpoints()

    def _wait_for_endpoints(self) -> None:
        """Stay until no endpoint is left to bill. Ctrl-C takes effect only after that."""
        is_interrupted = False
        deadline = time.monotonic() + SECONDS_TO_STOP + _SECONDS_TO_CLOSE
        while self.service and self.service.sweep.engine.may_be_billing:
            # A thread whose join was interrupted passes for dead, so the loop is asked.
            if self._loop.is_closed() or time.monotonic() > deadline:
                break
            try:
                time.sleep(0.05)
            except KeyboardInterrupt:
                is_interrupted = True
                self._say("Stopping an endpoint first, which would go on billing.")
        if is_interrupted:
            raise KeyboardInterrupt

    def _answer(self, work: Callable[[Service], Awaitable[Any]]) -> Future[Answer]:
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
            self.submit(work).add_done_callback(finish)
        return answer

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


def wait_for(future: Future[T]) -> T:
    """A future's result, from a wait that Ctrl-C always ends.

    A signal that comes just as a wait begins, or that another thread gets, does not wake the
    waiting thread. Python would handle it only after the reply, which may take minutes.
    """
    while not future.done():
        with suppress(TimeoutError):
            future.exception(_SECONDS_TO_NOTICE_A_SIGNAL)
    return future.result()


def portable(answer: Future[Answer]) -> Answer:
    """An answer for another process, which must also hear of a fault of ours or of a plugin."""
    if error := answer.exception():
        return "failed", redact("".join(traceback.format_exception(error)))
    return answer.result()


@contextmanager
def stopping_at_signals(stop: Callable[[str], None]) -> Iterator[None]:
    """Have Ctrl-C and SIGTERM stop the sending at once, then raise ``KeyboardInterrupt``.

    A signal that the program handles or ignores is left to it. One that comes while a lock is
    taken or given back is repeated a moment later, or other threads would wait for ever.
    """

    def handle(number: int, frame: FrameType | None) -> None:
        stop(_SIGNALS[signal.Signals(number)][1])
        if frame is None or frame.f_code.co_qualname not in _MOVES_A_LOCK:
            raise KeyboardInterrupt
        _thread.start_new_thread(_thread.interrupt_main, (signal.Signals(number),))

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
