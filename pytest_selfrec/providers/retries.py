"""The one retry policy, for live requests, batches and tuning jobs."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pytest_selfrec.core.errors import NoReply, TransientError
from pytest_selfrec.core.models import Model

T = TypeVar("T")
FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0


class Retries:
    """The attempts at one thing, within the model's ``retries`` and ``max_wait``."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._waited = 0.0
        self.failures = 0

    def pause_after(self, error: TransientError) -> float | None:
        """The seconds to wait before another attempt, or ``None`` if there is to be none."""
        backoff = min(_LONGEST_PAUSE, FIRST_PAUSE * 2 ** min(self.failures, 16))
        pause = max(backoff * random.uniform(0.5, 1), error.retry_after or 0)
        self.failures += 1
        self._waited += pause
        within = self.failures <= self._model.retries and self._waited <= self._model.max_wait
        return pause if within else None


async def retried(model: Model, attempt: Callable[[], Awaitable[T]], advice: str = "") -> T:
    """Make attempts until one works. The error of giving up ends with ``advice``."""
    retries = Retries(model)
    while True:
        try:
            return await attempt()
        except TransientError as error:
            if (pause := retries.pause_after(error)) is None:
                raise NoReply(f"{error} {advice}".rstrip()) from None
        await asyncio.sleep(pause)
