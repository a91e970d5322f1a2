"""The one retry policy, for live requests, batches and tuning jobs."""

from __future__ import annotations

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from pytest_selfrec.core.errors import NoReply, TransientError
from pytest_selfrec.core.models import Model

T = TypeVar("T")
FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0


class Retries:
    """The attempts at one thing, within the model's ``retries`` and ``max_wait``.

    A ``patient`` one is bounded by ``max_wait`` alone.
    """

    def __init__(self, model: Model, *, patient: bool = False) -> None:
        self._most_failures = math.inf if patient else model.retries
        self._max_wait = model.max_wait
        self._waited = 0.0
        self.failures = 0

    def pause_after(self, error: TransientError) -> float | None:
        """The seconds to wait before another attempt, or ``None`` if there is to be none."""
        backoff = min(_LONGEST_PAUSE, FIRST_PAUSE * 2 ** min(self.failures, 16))
        pause = max(backoff * random.uniform(0.5, 1), error.retry_after or 0)
        self.failures += 1
        self._waited += pause
        within = self.failures <= self._most_failures and self._waited <= self._max_wait
        return pause if within else None


async def keep_trying(
    attempt: Callable[[], Awaitable[T]], pause_after: Callable[[TransientError], float]
) -> T:
    """Make attempts until one works. ``pause_after`` gives each wait, or raises to give up."""
    while True:
        try:
            return await attempt()
        except TransientError as error:
            pause = pause_after(error)
        await asyncio.sleep(pause)


async def retried(
    model: Model, attempt: Callable[[], Awaitable[T]], advice: str = "", *, patient: bool = False
) -> T:
    """Keep trying within the model's limits. The error of giving up ends with ``advice``."""
    retries = Retries(model, patient=patient)

    def pause_after(error: TransientError) -> float:
        if (pause := retries.pause_after(error)) is None:
            raise NoReply(f"{error} {advice}".rstrip()) from None
        return pause

    return await keep_trying(attempt, pause_after)


def polling_pauses(first: float, longest: float) -> Iterator[float]:
    """Growing waits between looks at a job: a refusal comes at once, and the work takes long."""
    while True:
        yield first
        first = min(first * 1.4, longest)
