"""How requests take turns, within a run and among the runs on one store.

``Shared`` and ``KeyLocks`` see that equal work is done once. ``Slots``, ``Pace`` and ``Allowance``
see that a model is asked only so fast.
"""

from __future__ import annotations

import asyncio
import errno
import inspect
import os
import platform
import sys
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pytest_selfrec.core.errors import Deferred, InputError, NoReply
from pytest_selfrec.core.seeds import digest

if sys.platform != "win32":
    import fcntl

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class _Work:
    key: Hashable
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    awaits: set[_Work] = field(default_factory=set)
    value: Any = None
    error: BaseException | None = None


_current: ContextVar[_Work | None] = ContextVar("selfrec_work", default=None)


class Shared:
    """Runs each piece of work once, by key.

    The first to ask for a key does the work, and the others get its value or its error.
    Errors are remembered, so that a thousand cases do not each try a failed request again.
    """

    def __init__(self, *, keep_values: bool) -> None:
        self._keep_values = keep_values
        self._work: dict[Hashable, _Work] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._work

    async def run(self, key: Hashable, fn: Callable[[], Awaitable[T]]) -> T:
        work = self._work.get(key)
        if work is None or not work.ended.is_set():
            work = await self._join(key, work, fn)
        if work.error is not None:
            raise work.error.with_traceback(None)
        value: T = work.value
        return value

    def forget_deferred(self) -> None:
        """Let the work that was waiting for a batch be tried again."""
        self._work = {k: w for k, w in self._work.items() if not isinstance(w.error, Deferred)}

    def forget_failures(self) -> None:
        """Let the work that failed be tried again."""
        self._work = {k: w for k, w in self._work.items() if w.error is None}

    async def _join(
        self, key: Hashable, running: _Work | None, fn: Callable[[], Awaitable[Any]]
    ) -> _Work:
        work, waiter = running or _Work(key), _current.get()
        if waiter is not None:
            if running and _leads_to(work, waiter):
                raise InputError(f"{key!r} is needed for its own making. Break the cycle.")
            waiter.awaits.add(work)
        try:
            await (work.ended.wait() if running else self._do(work, fn))
        finally:
            if waiter is not None:
                waiter.awaits.discard(work)
        return work

    async def _do(self, work: _Work, fn: Callable[[], Awaitable[Any]]) -> None:
        self._work[work.key] = work
        token = _current.set(work)
        try:
            work.value = await fn()
            if not self._keep_values:
                del self._work[work.key]
        except BaseException as error:
            work.error = error
            raise
        finally:
            _current.reset(token)
            work.ended.set()


def _leads_to(start: _Work, goal: _Work) -> bool:
    seen, frontier = {start}, [start]
    while frontier and goal not in seen:
        new = frontier.pop().awaits - seen
        seen |= new
        frontier += new
    return goal in seen


async def gather(work: Iterable[Awaitable[T]]) -> list[T]:
    """Await everything to its end, and only then raise the first error; ``Deferred`` last."""
    pieces = list(work)
    try:
        results = await asyncio.gather(*map(_without_exit, pieces), return_exceptions=True)
    except asyncio.CancelledError:
        for piece in filter(inspect.iscoroutine, pieces):
            piece.close()  # Python would warn of one that was cancelled before it began.
        raise
    errors = [result for result in results if isinstance(result, BaseException)]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, Deferred))
    return [result for result in results if not isinstance(result, BaseException)]


async def _without_exit(work: Awaitable[T]) -> T:
    """A task that ends in ``sys.exit()``, as a plugin's may, would end the engine's loop."""
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as error:
        raise NoReply(f"a plugin raised {error!r}") from None


def ends_this_task(error: BaseException) -> bool:
    """Whether the task is being ended from outside, and the error is not just a plugin's.

    A plugin may raise anything, even ``CancelledError``, and its case still needs a result.
    """
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return isinstance(error, GeneratorExit)


_WAITING_FOR_ONE_MORE = 16


class Slots:
    """A concurrency limit that falls under throttling, and climbs back with each success."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._limit = float(most)
        self.busy = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._ahead: deque[asyncio.Future[None]] = deque()
        self._fell_at = 0.0

    def cap(self, most: int) -> None:
        self.most = min(self.most, most)
        self._limit = min(self._limit, most)

    async def __aenter__(self) -> None:
        await self.take()

    async def __aexit__(self, *_: object) -> None:
        self.release()

    async def take(self, *, ahead: bool = False) -> None:
        """Wait for a slot. ``ahead`` is for one that has queued once, and gave its slot back."""
        if self.busy < int(self._limit) and not (self._waiting or self._ahead):
            self.busy += 1
            return
        turn = asyncio.get_running_loop().create_future()
        (self._ahead if ahead else self._waiting).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self.busy -= 1
        while (self._ahead or self._waiting) and self.busy < int(self._limit):
            turn = (self._ahead or self._waiting).popleft()
            if not turn.done():
                self.busy += 1
                turn.set_result(None)

    def succeeded(self) -> None:
        self._limit = min(self.most, self._limit + max(0.1, 1 / self._limit))

    def throttled(self, sent_at: float) -> None:
        """Fall once for each round of requests, not once for each request in it."""
        if sent_at >= self._fell_at:
            self._fell_at = time.monotonic()
            self._limit = max(1.0, self._limit * 0.7)


class Turnstile:
    """Lets tasks go on a few at each pass of the event loop, so that other work gets in between."""

    def __init__(self) -> None:
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._let_through)
        self._waiting.append(turn := loop.create_future())
        await turn

    def _let_through(self) -> None:
        for _ in range(1 + len(self._waiting) // _WAITING_FOR_ONE_MORE):
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._let_through)


class Pace:
    """Spreads requests, or tokens, evenly over each minute."""

    def __init__(self, per_minute: float) -> None:
        self._seconds_each = 60 / per_minute
        self._free_at = 0.0

    def cap(self, per_minute: float) -> None:
        self._seconds_each = max(self._seconds_each, 60 / per_minute)

    async def take(self, amount: float) -> None:
        now = time.monotonic()
        start = max(now, self._free_at)
        self._free_at = start + amount * self._seconds_each
        if start > now:
            await asyncio.sleep(start - now)

    def give_back(self, amount: float) -> None:
        self._free_at -= amount * self._seconds_each


@dataclass
class Allowance:
    """The limits of one served model: the strictest of all the names that it goes by."""

    slots: Slots
    requests: Pace | None = None
    tokens: Pace | None = None

    def cap(self, concurrency: int, requests: float | None, tokens: float | None) -> None:
        self.slots.cap(concurrency)
        if requests:
            self.requests = self.requests or Pace(requests)
            self.requests.cap(requests)
        if tokens:
            self.tokens = self.tokens or Pace(tokens)
            self.tokens.cap(tokens)


@dataclass
class _LockFile:
    """A store's lock file, as all the runs of this process share it.

    The system's locks belong to a process: it grants them to each of its threads, and drops them
    all when any of its descriptors of the file is closed. So there is one descriptor, and
    ``holders`` keeps this process's runs apart.
    """

    fd: int | None
    users: int = 0
    holders: dict[int, KeyLocks] = field(default_factory=dict)


_files: dict[tuple[int, int, int], _LockFile] = {}
"""By process, device and folder. A forked process inherits none of the locks."""
_guard = threading.Lock()


class KeyLocks:
    """One run's locks, by key. Each is on one byte of a file, so it ends with its process.

    Where the system has no such locks, only the runs of one process are kept apart.
    """

    def __init__(self, folder: Path) -> None:
        found = folder.stat()
        self._place = (os.getpid(), found.st_dev, found.st_ino)
        self._closed = False
        with _guard:
            if self._place not in _files:
                _files[self._place] = _LockFile(_open(folder / "claims.lock"))
            self._file = _files[self._place]
            self._file.users += 1

    @property
    def scope(self) -> str:
        """A name for the runs that see these locks. A copy of the store has another."""
        process, *folder = self._place
        if self._file.fd is None:
            return digest(platform.node(), folder, process)
        return digest(platform.node(), folder)

    def take(self, key: str) -> bool:
        """Lock a hex key, unless it is locked."""
        byte = _byte(key)
        with _guard:
            if self._closed or byte in self._file.holders:
                return False
            if sys.platform != "win32" and self._file.fd is not None:
                try:
                    fcntl.lockf(self._file.fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
                except OSError as error:
                    if error.errno in (errno.EACCES, errno.EAGAIN):
                        return False
            self._file.holders[byte] = self
            return True

    async def wait_for(self, key: str) -> None:
        while not self.take(key):
            await asyncio.sleep(0.1)

    def release(self, key: str) -> None:
        """Unlock a key, if this run holds it."""
        with _guard:
            self._release(_byte(key))

    def close(self) -> None:
        with _guard:
            if self._closed:
                return
            self._closed = True
            for byte in list(self._file.holders):
                self._release(byte)
            self._file.users -= 1
            if not self._file.users:
                del _files[self._place]
                if self._file.fd is not None:
                    os.close(self._file.fd)

    def _release(self, byte: int) -> None:
        if self._file.holders.get(byte) is self:
            del self._file.holders[byte]
            if sys.platform != "win32" and self._file.fd is not None:
                with suppress(OSError):
                    fcntl.lockf(self._file.fd, fcntl.LOCK_UN, 1, byte)


def _byte(key: str) -> int:
    return int(key[:15], 16)


def _open(path: Path) -> int | None:
    if sys.platform != "win32":
        with suppress(OSError):
            return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    return None
