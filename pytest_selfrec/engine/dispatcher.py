"""The way to one model: its replicas, its limits and the one retry policy."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_selfrec.core.errors import (
    InputError,
    MissingKey,
    ModelUnavailable,
    NoReply,
    SelfrecError,
    TransientError,
    Unreachable,
)
from pytest_selfrec.core.extensions import extensions
from pytest_selfrec.core.models import CLOUDS, Model, Price, parse_name
from pytest_selfrec.core.redaction import redact
from pytest_selfrec.core.requests import Reply, Request, Usage
from pytest_selfrec.core.text import one_line
from pytest_selfrec.engine.limits import Allowance, Slots, ends_this_task
from pytest_selfrec.engine.money import Budget, likely_input_tokens, most_input_tokens
from pytest_selfrec.engine.prefixes import Foresight, Prefix, PromptCache, Turn, prefixes_of
from pytest_selfrec.providers.base import Caching, Provider, Retries, keep_trying
from pytest_selfrec.providers.presets import PRESETS
from pytest_selfrec.providers.prices import Tariff, price_of

_SERVICES = ("openai", "anthropic", "google", "together")


def is_another(model: Model, served: str) -> bool:
    """Whether the name in a reply is neither the model's nor that of a snapshot of it."""
    if not served or model.tuning:
        return False
    return not any(is_same(name, served) for name in (model.model, model.deployment) if name)


def must_match(model: Model) -> bool:
    """Whether another name proves a substitute. Gateways and your own servers rename freely."""
    preset = PRESETS.get(model.preset or "")
    service = model.provider in _SERVICES or bool(preset and preset.key_variable)
    is_an_alias = not model.family or model.model.endswith("latest")
    if is_an_alias:
        return False
    return model.provider in CLOUDS or (service and not model.deployment)


def is_same(asked: str, served: str) -> bool:
    """Whether two ids name one model, with at most one of them dated."""
    return parse_name(asked).may_be(parse_name(served))


_REPLICA_REST = 5.0
_ATTEMPTS_TO_FIND_A_SERVER = 4
_FAILURES_TO_STOP = 25


@dataclass(eq=False)
class _Replica:
    provider: Provider
    busy: int = 0
    resting_until: float = 0.0


def provider_class(model: Model) -> Callable[[Model], Provider]:
    """The model's provider: that of its suite's plugins, or else the installed one."""
    found: Callable[[Model], Provider] = (
        model.provider_class or extensions("provider")[model.provider]
    )
    return found


def provider_for(model: Model) -> Provider:
    """A new provider object for the model."""
    return provider_class(model)(model)


class Dispatcher:
    """Sends one model's requests, within its limits and the budget.

    A request holds a slot and a reservation only while it is on the wire.
    ``halted`` returns the error that has stopped the whole run, if there is one. ``charge`` is
    told of each reply that was billed and could not be used. ``texts_are_coming`` is whether any
    dispatcher of the run is ``writing``.
    """

    def __init__(
        self,
        model: Model,
        budget: Budget,
        allowances: dict[object, Allowance],
        halted: Callable[[], SelfrecError | None],
        charge: Callable[[Usage | None, float | None], None],
        texts_are_coming: Callable[[], bool],
    ) -> None:
        self.model = model
        self.stopped: ModelUnavailable | None = None
        self._budget = budget
        self._halted = halted
        self._charge = charge
        urls: list[tuple[str, ...]] = [(url,) for url in model.base_urls] or [()]
        self._replicas = [_Replica(provider_for(replace(model, base_urls=url))) for url in urls]
        self.provider = self._replicas[0].provider
        self.concurrency = model.concurrency or self.provider.default_concurrency
        address = model.endpoint or self.provider.url()
        served = (model.provider, address, model.deployment or model.model, model.adapter)
        self._allowance = allowances.setdefault(served, Allowance(Slots(self.concurrency)))
        self._allowance.cap(self.concurrency, model.requests_per_minute, model.tokens_per_minute)
        self._caching = self.provider.caching() if model.prompt_cache else None
        self._texts_are_coming = texts_are_coming
        self.writing = 0
        """Its requests under way that are no direct verdict, so that others may follow them."""
        self._has_answered = False
        self._failures_in_a_row = 0

    @cached_property
    def cache(self) -> PromptCache:
        """The order in which prompts go that are long enough to be cached."""
        rule = self._caching or Caching()
        return PromptCache(rule, self._allowance.slots, self._texts_are_coming)

    @cached_property
    def foresight(self) -> Foresight:
        """What a dry run expects of that cache."""
        return Foresight(self._caching or Caching())

    @cached_property
    def missing_key(self) -> MissingKey | None:
        names = self.provider.unset_variables()
        return MissingKey(f"{names} is not set") if names else None

    @cached_property
    def tariff(self) -> Tariff | None:
        """The price of its tokens. ``None`` is unknown."""
        if self.model.rents_endpoint or (self.model.price is None and self.provider.is_free()):
            return price_of(replace(self.model, price=Price(input=0, output=0)))
        return price_of(self.model, self.provider.surcharge())

    @property
    def takes_batches(self) -> bool:
        """A rented endpoint takes none: it would be paid for while they wait."""
        return not self.model.rents_endpoint and self.provider.batches() is not None

    @cached_property
    def is_free(self) -> bool:
        if self.model.rents_endpoint:
            return False
        return self.tariff is not None and self.tariff.worst(1, 1) == 0

    def cost(self, usage: Usage | None, *, batch: bool = False) -> float | None:
        if self.is_free:
            return 0.0
        return self.tariff.cost(usage, batch=batch) if self.tariff and usage else None

    def cache_saving(self, usage: Usage, *, batch: bool = False) -> float | None:
        return self.tariff.cache_saving(usage, batch=batch) if self.tariff else None

    def prefixes_of(self, request: Request) -> list[Prefix]:
        """The starts of a prompt that could be cached; none if one read would not pay a write."""
        if self._caching is None or request.echo:
            return []
        if most_input_tokens(request) < 4 * self._caching.least:
            return []
        if self._caching.marks and (self.cache_saving(Usage(2, 0, 0, 1, 1)) or 0) < 0:
            return []
        return prefixes_of(request, self._caching.least)

    def worst(self, request: Request, *, batch: bool = False) -> float | None:
        if self.tariff is None:
            return None
        cap = self.provider.output_cap(request)
        return self.tariff.worst(most_input_tokens(request), cap, batch=batch)

    @property
    def lacks_price(self) -> bool:
        """Whether a budget cannot be kept on it. A retired model is sent nothing."""
        return self._budget.limit < math.inf and self.tariff is None and not self.model.is_retired

    def require_price(self) -> None:
        if not self.missing_key and self.lacks_price:
            raise self.price_error()

    def price_error(self) -> InputError:
        return InputError(
            f"the price of {self.model.name} is unknown, so no budget can hold. Give the model "
            "'price: {input: USD, output: USD}' for a million tokens, or pass "
            "--selfrec-budget unlimited."
        )

    def obstacle(self) -> SelfrecError | None:
        """Why nothing can be sent to this model, if that is so."""
        if self._budget.reached and not self.is_free:
            return self._budget.error()
        return self._halted() or self.stopped or self.missing_key

    def stop(self, reason: str) -> ModelUnavailable:
        """Send it nothing more in this run. Returns the error that its requests then get."""
        self.stopped = self.stopped or ModelUnavailable(self._about(reason))
        return self.stopped

    def resume(self) -> None:
        """Undo ``stop``."""
        self.stopped, self._failures_in_a_row = None, 0

    def stop_as_retired(self) -> ModelUnavailable:
        return self.stop(
            f"its provider retired it by {self.model.retired}, so it is sent nothing. Its stored "
            "replies still count. Choose a live model or set from 'selfrec models'."
        )

    def substitution(self, reply: Reply) -> ModelUnavailable | None:
        """The error for a new reply that a service had another model write."""
        if not (is_another(self.model, reply.served) and must_match(self.model)):
            return None
        advice = (
            "Ask for that model by its own id. If they are one model, add "
            f"'deployment: {self.model.model}' to the entry."
        )
        if self.model.provider in CLOUDS:
            advice = "Rules and prices go by 'model', so give it the id that the deployment serves."
        error = ModelUnavailable(
            f"{reply.served} answered in place of {self.model.model}, so the reply is not kept. "
            + advice
        )
        error.usage = reply.usage
        return error

    async def send(self, request: Request) -> Reply:
        retries = Retries(self.model)
        is_a_text = not request.options
        if is_a_text:
            self.writing += 1
        try:
            reply = await keep_trying(
                lambda: self._attempt(request), lambda error: self._pause(error, retries)
            )
        finally:
            if is_a_text:
                self.writing -= 1
        self._has_answered, self._failures_in_a_row = True, 0
        return reply

    async def close(self) -> None:
        await asyncio.gather(*(r.provider.close() for r in self._replicas), return_exceptions=True)

    def _pause(self, error: TransientError, retries: Retries) -> float:
        """How long to wait before another attempt. Raises if there is to be none."""
        if isinstance(error, Unreachable) and self._another_is_up():
            return 0.0
        if (error.retry_after or 0) > self.model.max_wait:
            raise self.stop(f"{error} It asks for a wait beyond max_wait. Run again later.")
        pause = retries.pause_after(error)
        never_found = isinstance(error, Unreachable) and not self._has_answered
        is_not_there = never_found and retries.failures >= _ATTEMPTS_TO_FIND_A_SERVER
        if pause is not None and not is_not_there:
            return pause
        self._failures_in_a_row += 1
        if isinstance(error, Unreachable):
            raise self.stop(f"{error} Check base_url, and that the server is up.")
        if self._failures_in_a_row >= _FAILURES_TO_STOP:
            raise self.stop(f"{error} {_FAILURES_TO_STOP} requests in a row failed for good.")
        raise NoReply(self._about(f"{error} Gave up; the next run asks again."))

    async def _attempt(self, request: Request) -> Reply:
        if not (prefixes := self.prefixes_of(request)):
            async with self._allowance.slots:
                return await self._paced(request, Turn())
        async with self.cache.turn(request, prefixes) as turn:
            turn.reply = await self._paced(replace(request, cache_marks=turn.marks), turn)
            return turn.reply

    async def _paced(self, request: Request, turn: Turn) -> Reply:
        self._check()
        allowance, tokens = self._allowance, 0
        if allowance.requests:
            await allowance.requests.take(1)
        if allowance.tokens:
            tokens = likely_input_tokens(request) + self.provider.output_cap(request)
            await allowance.tokens.take(tokens)
        if self.is_free:
            reply = await self._call(request, turn)
        else:
            reply = await self._pay_for(request, turn)
        allowance.slots.succeeded()
        if allowance.tokens and reply.usage:
            allowance.tokens.give_back(tokens - reply.usage.input - reply.usage.output)
        return reply

    async def _pay_for(self, request: Request, turn: Turn) -> Reply:
        self.require_price()
        worst = self.worst(request) or 0.0
        await self._budget.reserve(worst)
        cost: float | None = None
        try:
            reply = await self._call(request, turn)
            cost = self.cost(reply.usage)
            if cost is None and reply.finish == "too_long":
                cost = 0.0
            return reply
        except SelfrecError as error:
            if isinstance(error, NoReply) and error.usage:
                cost = self.cost(error.usage)
                self._charge(error.usage, cost)
            elif not isinstance(error, TransientError) or error.unbilled:
                cost = 0.0
            raise
        finally:
            self._budget.settle(worst, cost)

    async def _call(self, request: Request, turn: Turn) -> Reply:
        self._check()
        now = time.monotonic()
        replica = self._replicas[turn.replica or 0]
        if turn.replica is None or replica.resting_until > now:
            replica = min(self._replicas, key=lambda r: (max(r.resting_until, now), r.busy))
            turn.replica = self._replicas.index(replica)
        replica.busy += 1
        try:
            return await self._complete(replica.provider, request)
        except TransientError as error:
            if error.throttled:
                self._allowance.slots.throttled(now)
            else:
                replica.resting_until = time.monotonic() + _REPLICA_REST
            raise
        finally:
            replica.busy -= 1

    async def _complete(self, provider: Provider, request: Request) -> Reply:
        """One attempt, whose errors are all of our kinds, and hold no key."""
        seconds = provider.timeout(request)
        try:
            async with asyncio.timeout(seconds):
                reply = await provider.complete(request)
            if substitution := self.substitution(reply):
                raise substitution
            return reply
        except TimeoutError:
            raise TransientError(f"No reply within {seconds or self.model.timeout:g} s.") from None
        except TransientError:
            raise
        except NoReply as error:
            failure = NoReply(self._about(str(error)))
            if isinstance(error, ModelUnavailable):
                failure = ModelUnavailable(str(self.stop(str(error))))
            failure.usage = error.usage
            raise failure from None
        except BaseException as error:
            if ends_this_task(error):
                raise
            raise NoReply(self._about(f"{type(error).__name__}: {error}")) from None

    def _check(self) -> None:
        if error := self.obstacle():
            raise error.with_traceback(None)

    def _another_is_up(self) -> bool:
        now = time.monotonic()
        return self._has_answered and any(r.resting_until <= now for r in self._replicas)

    def _about(self, problem: str) -> str:
        problem = problem.removeprefix(f"{self.model.name}: ")
        return one_line(redact(f"{self.model.name}: {problem}"), 600)
