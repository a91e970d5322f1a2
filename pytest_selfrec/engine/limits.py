"""How fast one model may be asked."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from dataclasses import dataclass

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
