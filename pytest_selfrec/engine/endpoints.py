"""The endpoints that serve tuned models: rented at the first request, and paid by the minute.

A rental holds ``HELD_MINUTES`` of the budget from before it starts until it is stopped, and pays
for each minute as it ends. So the budget holds even if the run is killed, and the endpoint runs on
until the service's own time-out.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_selfrec.core.errors import (
    BudgetReached,
    ModelUnavailable,
    NoReply,
    SelfrecError,
    StoreError,
)
from pytest_selfrec.core.models import Model, Price
from pytest_selfrec.core.requests import Reply, Request, Usage
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.engine.dispatcher import Dispatcher
from pytest_selfrec.engine.money import Account
from pytest_selfrec.tuning.base import TuningJob
from pytest_selfrec.tuning.together import id_of
from pytest_selfrec.tuning.together_endpoint import IDLE_MINUTES, TogetherEndpoint

if TYPE_CHECKING:
    from pytest_selfrec.engine.engine import Engine

HELD_MINUTES = 1 + IDLE_MINUTES
"""The minute that is under way, and those for which a killed run's endpoint would go on."""
SECONDS_TO_STOP = 60
_SECONDS_TO_DELETE = 20

_LIST_HOURLY = 5.49
"""What Together lists for one H100. A dry run assumes it where a model has no ``price.hourly``."""
_IDLE_MINUTES_AT_THE_END = 2
_REQUESTS_AT_ONCE, _SECONDS_A_REQUEST, _TOKENS_A_SECOND = 16, 1.0, 50
_SLOWER_AT_WORST = 4


async def a_minute() -> None:
    await asyncio.sleep(60)


class Endpoints:
    """All the endpoints of a run. One that sends also stops those that earlier runs have left."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._by_training: dict[str, Endpoint] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._unstopped: set[TogetherEndpoint] = set()
        self._said: dict[str, None] = {}
        for remote in TogetherEndpoint.noted_in(engine.options.store):
            if engine.locks is None:
                if not remote.is_stopped:
                    self.say(
                        f"No run has stopped the endpoint {remote.name} of {remote.model.name}. "
                        f"If its own run is over, Together does after {IDLE_MINUTES} idle minutes."
                    )
            elif engine.locks.take(remote.token):
                self.own(remote, self._clear_leftover(remote))

    @property
    def may_be_billing(self) -> bool:
        """Whether an endpoint is still to be stopped. Any thread may ask."""
        return bool(self._unstopped)

    def of(self, job: TuningJob, served: Model) -> Endpoint:
        """The way to a trained model. Names for one training share it."""
        if job.key not in self._by_training:
            self._by_training[job.key] = Endpoint(self._engine, job, served)
        return self._by_training[job.key]

    def own(self, remote: TogetherEndpoint, life: Coroutine[Any, Any, None]) -> None:
        """Run an endpoint's whole life in a task that ``close`` waits for, and nothing cancels."""
        self._unstopped.add(remote)
        task = asyncio.create_task(life)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def stop(self, remote: TogetherEndpoint) -> None:
        """Stop an endpoint's billing, or else tell the user that it goes on."""
        try:
            async with asyncio.timeout(SECONDS_TO_STOP):
                await remote.stop()
        except (NoReply, TimeoutError, OSError) as error:
            self.say(
                f"The endpoint {remote.name} of {remote.model.name} could not be stopped "
                f"({str(error).rstrip('.') or 'Together did not answer'}). Together stops it "
                f"after {IDLE_MINUTES} idle minutes, and the next run tries again. If it is gone, "
                f"delete {remote.note}."
            )

    async def let_go(self, remote: TogetherEndpoint) -> None:
        """Delete a stopped endpoint if that is quick. It is free, so a later run may do it."""
        assert self._engine.locks is not None
        self._unstopped.discard(remote)
        try:
            if remote.is_stopped:
                with suppress(NoReply, TimeoutError, OSError):
                    async with asyncio.timeout(_SECONDS_TO_DELETE):
                        await remote.delete()
        finally:
            self._engine.locks.release(remote.token)
            await remote.close()

    async def close(self) -> None:
        """Stop every endpoint, and return when that is done or has failed."""
        for endpoint in self._by_training.values():
            endpoint.close()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def say(self, line: str) -> None:
        self._said[one_line(line, 900)] = None

    def lines(self) -> list[str]:
        """What to say of the endpoints at the run's end."""
        accounts = [each for each in self._engine.accounts.values() if each.endpoint.minutes]
        if not accounts:
            return list(self._said)
        minutes = plural(math.ceil(sum(each.endpoint.minutes for each in accounts)), "minute")
        usd = sum(each.endpoint.usd for each in accounts)
        line = (
            f"These costs include ${usd:,.2f} for {'about ' if self._is_dry else ''}{minutes} on "
            f"the endpoints of {plural(len(accounts), 'tuned model')}."
        )
        if self._is_dry and any(_ceiling(each.model) is None for each in accounts):
            line += f" Where 'price.hourly' is not given, that assumes ${_LIST_HOURLY} an hour."
        return [line, *self._said]

    @property
    def _is_dry(self) -> bool:
        return self._engine.options.dry_run

    async def _clear_leftover(self, remote: TogetherEndpoint) -> None:
        if not remote.is_stopped and await self._is_abandoned(remote):
            await self.stop(remote)
        if remote.is_stopped and remote.was_running:
            self.say(
                f"An earlier run had left the endpoint {remote.name} of {remote.model.name} "
                "running. It is stopped now."
            )
        await self.let_go(remote)

    async def _is_abandoned(self, remote: TogetherEndpoint) -> bool:
        """Whether an endpoint's run is over. A free lock shows that only to runs that share it."""
        assert self._engine.locks is not None
        if remote.scope == self._engine.locks.scope:
            return True
        with suppress(NoReply, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_DELETE):
                if await remote.has_ended():
                    return True
        self.say(
            f"The endpoint {remote.name} of {remote.model.name} was left alone, as a run elsewhere "
            f"may be using it. Together stops it after {IDLE_MINUTES} idle minutes."
        )
        return False


class Endpoint:
    """Sends one tuned model's requests, and rents an endpoint whenever none is running."""

    def __init__(self, engine: Engine, job: TuningJob, served: Model) -> None:
        self._engine = engine
        self._job = job
        self._served = served
        self._rental: _Rental | None = None
        self._is_closed = False

    def cost(self, usage: Usage | None) -> float:
        """A request's cost, which is 0: the minutes are what is billed."""
        return 0.0

    async def send(self, request: Request) -> Reply:
        entry = self._engine.dispatcher(self._job.model)
        while True:
            if obstacle := entry.obstacle():
                raise obstacle.with_traceback(None)
            if self._is_closed:
                raise NoReply("the run is over.")
            if self._rental is None or self._rental.is_over:
                self._rental = _Rental(self._engine, self._job, self._served)
            rental = self._rental
            try:
                return await rental.send(request)
            except NoReply as error:
                if rental.was_cut_short:
                    continue
                if isinstance(error, ModelUnavailable):
                    rental.end()
                    raise entry.stop(str(error)).with_traceback(None) from None
                raise

    def close(self) -> None:
        self._is_closed = True
        if self._rental:
            self._rental.end()


class _Rental:
    """One stretch for which an endpoint runs.

    It ends after a whole minute with no request, when the budget cannot pay a minute, or by
    ``end``. However it ends, the endpoint is stopped.
    """

    def __init__(self, engine: Engine, job: TuningJob, served: Model) -> None:
        assert engine.locks is not None
        self.is_over = False
        self.was_cut_short = False
        """Whether the budget ended it, so that its requests have not failed by themselves."""
        self._engine = engine
        self._endpoints = engine.open_endpoints()
        self._model = job.model
        self._remote = TogetherEndpoint.new(
            job.model, engine.options.store.absolute(), engine.locks.scope
        )
        self._dispatcher: Dispatcher | None = None
        self._settled = asyncio.Event()
        """Set once it has a dispatcher, or never will."""
        self._failure: SelfrecError = NoReply("the run is over.")
        self._under_way = 0
        self._was_used = False
        self._rate = 0.0
        """US dollars a minute, once the budget holds ``HELD_MINUTES`` of them."""
        self._unbilled_until = 0.0
        """When it was last known not to be ready. It may have been billed ever since."""
        self._minutes_run = self._minutes_paid = 0
        engine.locks.take(self._remote.token)
        self._serving = asyncio.create_task(self._serve(job, served))
        self._endpoints.own(self._remote, self._live())

    async def send(self, request: Request) -> Reply:
        self._under_way += 1
        try:
            await self._settled.wait()
            if self._dispatcher is None:
                raise self._failure.with_traceback(None)
            return await self._dispatcher.send(request)
        finally:
            self._under_way -= 1
            self._was_used = True

    def end(self) -> None:
        self.is_over = True
        self._serving.cancel()

    async def _live(self) -> None:
        await asyncio.wait([self._serving])
        self.is_over = True
        if not self._serving.cancelled() and (error := self._serving.exception()):
            self._failure = self._explained(error)
        self._settled.set()
        await self._endpoints.stop(self._remote)
        self._pay_the_rest()
        await self._endpoints.let_go(self._remote)
        if self._dispatcher:
            await self._dispatcher.close()

    async def _serve(self, job: TuningJob, served: Model) -> None:
        name = await self._start(job)
        by_the_minute = replace(served, deployment=name, price=Price(input=0, output=0))
        self._dispatcher = self._engine.new_dispatcher(by_the_minute, self._model)
        self._settled.set()
        while not self.is_over:
            self._was_used = False
            await a_minute()
            self._minutes_run += 1
            if self._engine.budget.try_reserve(self._rate):
                self._engine.budget.settle(self._rate, self._rate)
                self._charge(1)
                self.is_over = not (self._was_used or self._under_way)
            else:
                self.is_over = self.was_cut_short = True
                self._dispatcher.stop("the budget cannot pay for another minute.")

    async def _start(self, job: TuningJob) -> str:
        engine, activity = self._engine, f"starting the endpoint of {self._model.name}"
        offer = await self._remote.cheapest_offer(id_of(job))
        if (ceiling := _ceiling(self._model)) is not None and offer.hourly > ceiling:
            raise ModelUnavailable(
                f"Together's cheapest hardware for it, {offer.hardware}, costs "
                f"${offer.hourly:.2f} an hour, and price.hourly allows ${ceiling:.2f}. Nothing was "
                "started. Raise price.hourly and run again."
            )
        try:
            await engine.budget.reserve(HELD_MINUTES * offer.hourly / 60)
        except BudgetReached:
            self._endpoints.say(
                f"An endpoint at ${offer.hourly:.2f} an hour starts only while the budget has "
                f"${HELD_MINUTES * offer.hourly / 60:.2f} left, which a killed run could cost."
            )
            raise
        self._rate = offer.hourly / 60
        engine.activities[activity] = (0, 1)
        try:
            return await self._remote.start(offer, self._note_unbilled)
        finally:
            engine.activities.pop(activity, None)

    def _note_unbilled(self) -> None:
        self._unbilled_until = time.time()

    def _explained(self, error: BaseException) -> SelfrecError:
        """The error for the requests that waited. Any but the budget's stops the model."""
        if isinstance(error, BudgetReached | ModelUnavailable):
            return error
        if isinstance(error, OSError):
            return StoreError(
                f"Cannot write {self._remote.note}: {error.strerror}. Free some disk space and "
                "run again."
            )
        return ModelUnavailable(f"its endpoint could not be started: {error}")

    def _pay_the_rest(self) -> None:
        """Settle what the budget holds. A minute that was begun counts in full."""
        if not self._rate:
            return
        held, minutes = HELD_MINUTES * self._rate, 0
        if not self._remote.is_stopped:
            minutes = HELD_MINUTES
        elif self._remote.was_ready:
            # The clock also counts the time for which this machine slept.
            by_the_clock = math.ceil((time.time() - self._unbilled_until) / 60)
            unpaid = max(self._minutes_run + 1, by_the_clock) - self._minutes_paid
            minutes = min(unpaid, HELD_MINUTES)
        self._engine.budget.settle(held, minutes * self._rate)
        self._charge(minutes)

    def _charge(self, minutes: int) -> None:
        self._minutes_paid += minutes
        self._engine.account(self._model).add_minutes(minutes, self._rate)


def _ceiling(model: Model) -> float | None:
    return model.price.hourly if model.price else None


def forecast_minutes(account: Account, concurrency: int, likely: int, most: int) -> None:
    """Add to a dry run the endpoint's time for one request, with so many output tokens."""

    def minutes(tokens: int) -> float:
        seconds = _SECONDS_A_REQUEST + tokens / _TOKENS_A_SECOND
        return seconds / min(concurrency, _REQUESTS_AT_ONCE) / 60

    expected, worst = minutes(likely), _SLOWER_AT_WORST * minutes(most)
    if not account.endpoint.minutes:
        expected += _IDLE_MINUTES_AT_THE_END
        worst += _IDLE_MINUTES_AT_THE_END + HELD_MINUTES
    rate = (_ceiling(account.model) or _LIST_HOURLY) / 60
    account.add_minutes(expected, rate)
    account.worst.charge(worst * rate)
