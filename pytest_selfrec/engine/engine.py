"""The engine: one a run, in one event loop."""

from __future__ import annotations

import asyncio
import math
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_selfrec.core.errors import InputError, NoReply, SelfrecError, StoreError
from pytest_selfrec.core.models import CLOUDS, Model
from pytest_selfrec.core.requests import Reply, Request, Usage
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.engine.attempts import Attempt
from pytest_selfrec.engine.dispatcher import Dispatcher, is_another, is_same
from pytest_selfrec.engine.endpoints import Endpoint, Endpoints
from pytest_selfrec.engine.limits import Allowance, KeyLocks, Shared, Turnstile
from pytest_selfrec.engine.money import Account, Budget
from pytest_selfrec.engine.replay import Replay
from pytest_selfrec.engine.store import Store, Stored
from pytest_selfrec.tuning.together_endpoint import ENDPOINTS_FOLDER


@dataclass(frozen=True, kw_only=True)
class EngineOptions:
    """Where replies are kept, and how those that are missing are had."""

    store: Path
    budget: float = 10.0
    """US dollars; infinite for no cap."""
    offline: bool = False
    dry_run: bool = False
    batch: bool = False
    refresh: tuple[str, ...] = ()
    """The models whose stored replies are passed over."""

    @property
    def sends(self) -> bool:
        return not (self.offline or self.dry_run)


class Engine:
    """What all suites of a run share. Studies reach it through an ``Asker``."""

    def __init__(self, options: EngineOptions) -> None:
        self.options = options
        self.store = Store(options.store, writable=options.sends)
        self.locks = KeyLocks(options.store) if options.sends else None
        self.budget = Budget(options.budget)
        self.calls = Shared(keep_values=False)
        """The requests in flight, and those that failed, by key."""
        self.trainings = Shared(keep_values=True)
        self.accounts: dict[Model, Account] = {}
        self.activities: dict[str, tuple[int, int]] = {}
        """Long work besides requests, with its steps done and in all, for the progress line."""
        self.refreshing: dict[str, float] = {}
        """For each identity being refreshed, the time before which its replies are stale."""
        self.attempts: dict[str, Attempt] = {}
        """Those of the functions that are called afresh, by the identity of their results."""
        self.recording: Replay | None = None
        self.halted: SelfrecError | None = None
        """Once this is set, nothing more is sent. Any thread may set it."""
        self.dispatchers: dict[Model, Dispatcher] = {}
        self._allowances: dict[object, Allowance] = {}
        self._counted: set[int] = set()
        self._faults: dict[str, float] = {}
        """For each request whose stored reply is a fault, when that was stored."""
        self._offline_results: dict[str, Stored] = {}
        """What functions have returned in a run that may not write to the store."""
        self._began = time.time()
        self._turnstile = Turnstile()
        self.endpoints: Endpoints | None = None
        """There once the run rents one, or if any run on this store ever has."""
        if (options.store / ENDPOINTS_FOLDER).is_dir():
            self.open_endpoints()

    def open_endpoints(self) -> Endpoints:
        """The run's endpoints. The first call also sees to those that earlier runs have left."""
        if self.endpoints is None:
            self.endpoints = Endpoints(self)
        return self.endpoints

    @property
    def may_be_billing(self) -> bool:
        """Whether an endpoint is still to be stopped. Any thread may ask."""
        return self.endpoints is not None and self.endpoints.may_be_billing

    def dispatcher(self, model: Model) -> Dispatcher:
        if model not in self.dispatchers:
            if self.options.batch and model.provider in CLOUDS and not self.options.offline:
                raise InputError(
                    f"--selfrec-batch: {model.name} is on {model.provider}, where batches are not "
                    "supported. Drop the flag, or run that model's cases apart."
                )
            dispatcher = self.dispatchers[model] = self.new_dispatcher(model, model)
            # With replies in the store, it is stopped only when one turns out to be missing.
            if self.options.sends and model.is_retired and not self.has_replies_of(model):
                dispatcher.stop_as_retired()
        return self.dispatchers[model]

    def new_dispatcher(self, model: Model, payer: Model) -> Dispatcher:
        """A dispatcher that its caller must close. Replies that it cannot use go to ``payer``."""
        return Dispatcher(
            model,
            self.budget,
            self._allowances,
            lambda: self.halted,
            lambda usage, cost: self._charge(payer, usage, cost),
            lambda: any(each.writing for each in self.dispatchers.values()),
        )

    def has_replies_of(self, model: Model) -> bool:
        return self.store.has_replies_of(Path(model.model).name)

    def account(self, model: Model) -> Account:
        if model not in self.accounts:
            self.accounts[model] = Account(model)
        return self.accounts[model]

    def is_new(self, key: str) -> bool:
        """Whether this run has yet to count the request. Asking counts it."""
        short = int(key[:16], 16)
        new = short not in self._counted
        self._counted.add(short)
        return new

    def lookup(self, key: str, identity: str) -> Stored | None:
        """The stored reply, unless it is being refreshed or has been found to be a fault."""
        if key in self._offline_results:
            return self._offline_results[key]
        since = self.refreshing.get(identity, 0.0)
        if key in self._faults:
            since = max(since, math.nextafter(self._faults[key], math.inf))
        try:
            return self.store.get(key, since)
        except StoreError as error:
            self.halted = self.halted or error
            raise error from None

    def is_to_be_asked_again(self, request: Request, key: str, stored: Stored) -> bool:
        """Whether a stored reply is a fault, such as an empty 200, that this run can replace."""
        model = request.model
        if self.options.offline or model.is_retired:
            return False
        provider = self.dispatcher(model).provider
        if (fault := provider.fault(request, provider.review(request, stored.reply))) is None:
            return False
        if stored.created >= self._began:  # A batch's row, which came without its request.
            raise NoReply(one_line(f"{model.name}: {fault} The next run asks again.", 600))
        self._faults[key] = stored.created
        return True

    def reviewed(self, request: Request, key: str, reply: Reply) -> Reply:
        """A reply as its study is to see it. What is doubtful about it is counted."""
        model = request.model
        provider = self.dispatcher(model).provider
        reply = provider.review(request, reply)
        doubts = provider.doubts(request, reply)
        if is_another(model, reply.served):
            doubts = [*doubts, self._substitute(model, reply.served)]
        for phrase in doubts:
            self.account(model).doubts.setdefault(phrase, set()).add(key)
        return reply

    def warnings(self) -> list[str]:
        """What to say at the run's end of each model: doubtful replies, and what is in its way."""
        return [
            f"{account.model.name}: {sentence}"
            for account in sorted(self.accounts.values(), key=lambda account: account.model.name)
            for sentence in (*account.warnings(), *self._obstacles(account))
        ]

    def endpoint_lines(self) -> list[str]:
        """What endpoints cost, or in a dry run should, and which of them may still be running."""
        if self.endpoints or any(account.endpoint.minutes for account in self.accounts.values()):
            return self.open_endpoints().lines()
        return []

    def caching_lines(self) -> list[str]:
        """What the providers' prompt caches did for each model, or in a dry run should do."""
        lines = []
        for model, account in sorted(self.accounts.items(), key=lambda each: each[0].name):
            if account.cache.written_tokens or account.cache.read_tokens:
                sentence = account.cache.sentence(foreseen=self.options.dry_run)
                if self.dispatcher(model).cache.gave_up:
                    sentence += " Its writes were not being read, so marking was stopped."
                lines.append(one_line(f"{model.name}: {sentence}"))
        return lines

    def reuse(self, model: Model, key: str, stored: Stored) -> Reply:
        """Count a reply that was there already."""
        account, usage = self._note(model, key, stored), stored.reply.usage
        if self.is_new(key):
            account.saved.add(usage, self.dispatcher(model).cost(usage))
            if model.afresh and stored.created < self._began:
                phrase = (
                    "came from an unfinished run, as no file that the function read and no "
                    f"environment variable has changed. --selfrec-refresh {model.name} starts anew"
                )
                account.doubts.setdefault(phrase, set()).add(key)
        return stored.reply

    def keep(
        self, model: Model, key: str, identity: str, reply: Reply, cost: float | None
    ) -> Reply:
        """Store and count a reply that was just paid for. If that fails, nothing more is sent."""
        self.is_new(key)
        self._charge(model, reply.usage, cost)
        try:
            if attempt := self.attempts.get(identity):
                attempt.note_reads()
            # An attempt's results are filed under its identity, to be deleted together.
            label = identity if attempt else Path(model.model).name
            self._note(model, key, self.store.put(key, label, reply))
        except StoreError as error:
            self.halted = self.halted or error
        return reply

    async def fetch(
        self, dispatcher: Dispatcher | Endpoint, request: Request, key: str, identity: str
    ) -> Reply:
        """Send a request, unless a run that shares the store is about to have its reply."""
        assert self.locks is not None
        await self.locks.wait_for(key)
        try:
            if stored := self.lookup(key, identity):
                return self.reuse(request.model, key, stored)
            reply = await dispatcher.send(request)
            self.keep(request.model, key, identity, reply, dispatcher.cost(reply.usage))
        finally:
            self.locks.release(key)
        if request.options:
            # Replies come in bursts. Their slots are filled again before their verdicts are read.
            await self._turnstile.wait()
        return reply

    async def call_offline(self, request: Request, key: str) -> Reply:
        """Call a function that no stored result stands for, and keep the result for this run."""
        reply = await self.dispatcher(request.model).send(request)
        self.is_new(key)
        self._charge(request.model, reply.usage, 0.0)
        stored = self._offline_results[key] = Stored(reply, time.time())
        self._note(request.model, key, stored)
        return reply

    def forget_requests(self) -> None:
        """Drop what is kept for each request, and give whatever has failed another chance.

        An engine that serves for months would otherwise grow, and never outlast an outage.
        """
        self._counted.clear()
        self._faults.clear()
        self.halted = None
        for account in self.accounts.values():
            account.forget_replies()
        for dispatcher in self.dispatchers.values():
            dispatcher.resume()

    def end_attempts(self) -> None:
        """Note that the run has reached its end, so that the next calls its functions afresh."""
        try:
            for attempt in self.attempts.values():
                attempt.end()
        except StoreError as error:
            self.halted = self.halted or error

    def end_refresh(self) -> None:
        """Mark the refresh as complete, so that the next one starts anew."""
        if self.options.sends and not self.halted:
            for identity in self.refreshing:
                self.store.end_refresh(identity)

    async def close(self) -> None:
        if self.endpoints:
            await self.endpoints.close()
        await asyncio.gather(*(dispatcher.close() for dispatcher in self.dispatchers.values()))
        if self.locks:
            self.locks.close()
        self.store.close()

    def _charge(self, model: Model, usage: Usage | None, cost: float | None) -> None:
        account = self.account(model)
        account.spent.add(usage, cost)
        if usage and (usage.cached or usage.cache_write):
            # The cost is the batch's or the live one, so the saving is taken at the same rates.
            dispatcher = self.dispatcher(model)
            batch = cost != dispatcher.cost(usage)
            account.cache.add(usage, dispatcher.cache_saving(usage, batch=batch))

    def _obstacles(self, account: Account) -> list[str]:
        """What would keep a live run from sending the requests that a dry run has counted."""
        if not (self.options.dry_run and account.spent.requests):
            return []
        needed = plural(account.spent.requests, "request")
        if account.model.is_retired:
            return [f"a live run cannot send its {needed}, as it is retired."]
        if account.worst.usd is None and self.budget.limit < math.inf:
            return [f"a live run cannot send its {needed} without a price."]
        return []

    def _substitute(self, model: Model, served: str) -> str:
        rivals = (m.name for m in self.dispatchers if not m.tuning and is_same(m.model, served))
        rival = ""
        if name := next(rivals, None):
            rival = f", which is this run's model {name}"
        return f"came from {one_line(served, 100)}{rival}, though {model.model} was asked"

    def _note(self, model: Model, key: str, stored: Stored) -> Account:
        if self.recording is not None and not model.afresh:
            self.recording.replies[key] = stored
        account = self.account(model)
        account.note(key, stored)
        return account
