"""The engine: one a run, in one event loop."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from pathlib import Path

from pytest_selfrec.core.errors import StoreError
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Reply, Request
from pytest_selfrec.engine.accounts import Account
from pytest_selfrec.engine.budget import Budget
from pytest_selfrec.engine.claims import Claims
from pytest_selfrec.engine.dispatcher import Allowance, Dispatcher
from pytest_selfrec.engine.encoding import Stored
from pytest_selfrec.engine.replay import Replay
from pytest_selfrec.engine.sharing import Shared
from pytest_selfrec.engine.store import Store


@dataclass(frozen=True, kw_only=True)
class EngineOptions:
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
        self.claims = Claims(options.store) if options.sends else None
        self.budget = Budget(options.budget)
        self.calls = Shared(keep_values=False)
        """The requests in flight, and those that failed, by key."""
        self.trainings = Shared(keep_values=True)
        self.accounts: dict[Model, Account] = {}
        self.activities: dict[str, tuple[int, int]] = {}
        """Long work besides requests, with its steps done and in all, for the progress line."""
        self.refreshing: dict[str, float] = {}
        """For each identity being refreshed, the time before which its replies are stale."""
        self.recording: Replay | None = None
        self.halted: StoreError | None = None
        self.dispatchers: dict[Model, Dispatcher] = {}
        self._allowances: dict[object, Allowance] = {}
        self._counted: set[int] = set()

    def dispatcher(self, model: Model) -> Dispatcher:
        if model not in self.dispatchers:
            self.dispatchers[model] = Dispatcher(
                model, self.budget, self._allowances, lambda: self.halted
            )
        return self.dispatchers[model]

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
        try:
            return self.store.get(key, self.refreshing.get(identity, 0.0))
        except StoreError as error:
            self.halted = self.halted or error
            raise self.halted from None

    def reuse(self, model: Model, key: str, stored: Stored) -> Reply:
        """Count a reply that was there already."""
        if self.is_new(key):
            account, usage = self._note(model, key, stored), stored.reply.usage
            account.saved.add(usage, self.dispatcher(model).cost(usage))
        return stored.reply

    def keep(self, model: Model, key: str, reply: Reply, cost: float | None) -> Reply:
        """Store and count a reply that was just paid for. If that fails, nothing more is sent."""
        self.is_new(key)
        self.account(model).spent.add(reply.usage, cost)
        try:
            self._note(model, key, self.store.put(key, Path(model.model).name, reply))
        except StoreError as error:
            self.halted = self.halted or error
        return reply

    async def fetch(
        self, dispatcher: Dispatcher, request: Request, key: str, identity: str
    ) -> Reply:
        """Send a request, unless a run that shares the store is about to have its reply."""
        assert self.claims is not None
        await self.claims.wait_for(key)
        try:
            if stored := self.lookup(key, identity):
                return self.reuse(request.model, key, stored)
            reply = await dispatcher.send(request)
            return self.keep(request.model, key, reply, dispatcher.cost(reply.usage))
        finally:
            self.claims.release(key)

    def end_refresh(self) -> None:
        """Mark the refresh as complete, so that the next one starts anew."""
        if self.options.sends and not self.halted:
            for identity in self.refreshing:
                self.store.end_refresh(identity)

    async def close(self) -> None:
        await asyncio.gather(*(dispatcher.close() for dispatcher in self.dispatchers.values()))
        if self.claims:
            self.claims.close()
        self.store.close()

    def _note(self, model: Model, key: str, stored: Stored) -> Account:
        if self.recording is not None:
            self.recording.replies[key] = stored
        account = self.account(model)
        account.note(stored)
        return account
