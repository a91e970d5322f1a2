"""A suite's way into the engine, and which exact model each of its names stands for."""

from __future__ import annotations

import os
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from pytest_selfrec.core.errors import (
    InputError,
    MissingKey,
    ModelUnavailable,
    NoReply,
    SelfrecError,
    Unusable,
)
from pytest_selfrec.core.extensions import hash_of_files, provider_code, provider_helpers
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Ask, Example, Reply, Request, Usage
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.core.user_code import helpers_of
from pytest_selfrec.engine import training
from pytest_selfrec.engine.attempts import Attempt
from pytest_selfrec.engine.batches import Batches
from pytest_selfrec.engine.dispatcher import provider_class
from pytest_selfrec.engine.engine import Engine
from pytest_selfrec.engine.forecast import forecast, stand_in
from pytest_selfrec.engine.limits import Shared, gather
from pytest_selfrec.engine.replay import Replay
from pytest_selfrec.engine.store import Stored, model_identity, request_key
from pytest_selfrec.providers.function import Function
from pytest_selfrec.tuning.base import TuningJob


async def identities(engine: Engine, model: Model, replay: Replay | None) -> tuple[str, ...]:
    """The identities under which an untuned model's replies may be found, best first.

    New replies are stored under the first. A run that sends nothing cannot ask a hub or a GPU for
    the revision and the dtype, so it tries those of the replay file, and then the store's.
    """
    dispatcher, label, sends = engine.dispatcher(model), _label(model), engine.options.sends
    try:
        known = dict(await dispatcher.provider.pin(offline=not sends))
    except ModelUnavailable as error:
        raise dispatcher.stop(str(error)) from None
    if sends:
        candidates = [known]
        if known:
            engine.store.set_pins(label, known)
            if engine.recording is not None:
                engine.recording.pins[label] = known
    else:
        recorded = [replay.pins.get(label) if replay else None, engine.store.pins(label)]
        candidates = [_combined(pins, known) for pins in recorded if pins] or [known]
    engine.account(model).pins = candidates[0]
    url = dispatcher.provider.url()
    for part, code in (("code", _code(model)), ("helpers", _helpers(model))):
        if code is not None:
            adopted = [
                pins
                for pins in candidates
                if _adopts(engine, f"{part} of {model_identity(model, url, pins)}", code)
            ]
            candidates = [*({**pins, part: code} for pins in candidates), *adopted]
    return tuple(dict.fromkeys(model_identity(model, url, pins) for pins in candidates))


def identity_afresh(engine: Engine, model: Model, identity: str) -> str:
    """The identity of this run's results from a function that is called afresh.

    Only an unfinished run's are stored under it, and only if this run can resume that one.
    """
    dispatcher = engine.dispatcher(model)
    function = dispatcher.provider
    assert isinstance(function, Function)
    # Two copies of one file may have different files beside them.
    identity = digest(identity, model.source_file)
    if engine.options.dry_run:
        return identity
    function.watch.offline = engine.options.offline
    try:
        function.load()
    except InputError as error:
        raise dispatcher.stop(str(error)) from None
    if engine.options.offline:
        return identity
    attempt = next((it for it in engine.attempts.values() if it.function == identity), None)
    attempt = attempt or Attempt(engine.store, function, identity)
    engine.attempts[attempt.identity] = attempt
    return attempt.identity


def _code(model: Model) -> str | None:
    """A hash of an outside provider's files. A ``revision`` stands in for all but depends_on."""
    if (code := provider_code(provider_class(model))) is None:
        return None
    if model.revision:
        return hash_of_files(model.depends_on) if model.depends_on else None
    return digest(code, hash_of_files(model.depends_on))


def _helpers(model: Model) -> str | None:
    """A hash of the user's modules that a function or an outside provider imports, if any."""
    if model.revision or model.afresh:
        return None
    if model.source_file is None:
        return provider_helpers(provider_class(model))
    helpers = helpers_of(Path(model.source_file))
    return hash_of_files(helpers) if helpers else None


def _adopts(engine: Engine, label: str, code: str) -> bool:
    """Whether replies that were stored with no hash of this code count as this code's.

    They belong to the first code that meets them in a run that sends.
    """
    first = engine.store.pins(label)
    if first is None and engine.options.sends:
        engine.store.set_pins(label, {"code": code})
    return first is None or first["code"] == code


def _combined(recorded: dict[str, str], known: dict[str, str]) -> dict[str, str]:
    """A folder's content is what it is now. The rest is as recorded: the label already holds
    whatever revision and dtype the suite asks for."""
    content = {name: value for name, value in known.items() if name in ("model", "adapter")}
    return {**known, **recorded, **content}


def _label(model: Model) -> str:
    name = os.path.basename(model.model) if os.path.isabs(model.model) else model.model
    adapter = model.adapter and os.path.basename(model.adapter)
    return " ".join(filter(None, [model.provider, name, model.revision, model.dtype, adapter]))


T = TypeVar("T")
Recipes = Callable[[Model, Ask], Awaitable[Sequence[Example]]]
FindBatches = Callable[[], Batches | None]


@dataclass(frozen=True)
class _Resolved:
    identities: tuple[str, ...]
    remote: bool
    examples: Sequence[Example] = ()
    training_key: str = ""


class Asker:
    """Answers one suite's requests, as its ``Ask``.

    A reply comes from the first of: a call in flight, the replay file, the store, and then a
    stand-in, a batch or the model, as the run's mode has it.

    Where ``batches`` finds any, what can wait for a batch does. With ``refusal``, nothing is
    sent: a request that is not stored raises it.
    """

    def __init__(
        self,
        engine: Engine,
        recipes: Recipes,
        *,
        replay: Replay | None = None,
        batches: FindBatches = lambda: None,
        refusal: SelfrecError | None = None,
    ) -> None:
        self._engine = engine
        self._recipes = recipes
        self._replay = replay
        self._batches = batches
        self._refusal = refusal
        self._shared = Shared(keep_values=True)
        self._resolved: dict[Model, _Resolved] = {}

    async def __call__(self, request: Request) -> Reply:
        engine, model = self._engine, request.model
        resolved = self._resolved.get(model) or await self._resolve(model)
        if resolved.remote and request.opening:
            request = replace(request, opening="")
        if model.function and not self._takes_row(request, resolved):
            request = replace(request, messages=request.messages[-1:])
        identity = resolved.identities[0]
        key = request_key(identity, request)
        if key not in engine.calls and (stored := self._stored(request, key, resolved)):
            reply = engine.reuse(model, key, stored)
        elif request.optional and (obstacle := self._out_of_reach(model)):
            raise Unusable(obstacle)
        elif engine.options.dry_run and (model.afresh or not engine.options.offline):
            return self._forecast(request, key)
        else:
            reply = await self._obtain(request, key, identity)
            # The call may have been another alias's, and then only that one has noted it.
            engine.account(model).note(key, Stored(reply, time.time()))
        return engine.reviewed(request, key, reply)

    async def all(self, work: Iterable[Awaitable[T]]) -> list[T]:
        return await gather(work)

    async def once(self, key: Hashable, fn: Callable[[], Awaitable[T]]) -> T:
        return await self._shared.run(key, fn)

    def price(self, model: Model, usage: Usage | None) -> float | None:
        if model.rents_endpoint:  # Its minutes are billed, and no request has a price of its own.
            return None
        uncached = usage and usage._replace(cached=0, cache_write=0)
        return self._engine.dispatcher(model).cost(uncached)

    def next_wave(self) -> None:
        """Forget what was waiting for the batches that have now ended."""
        self._shared.forget_deferred()

    def forget_failures(self) -> None:
        """Have a case that is judged again ask again for what failed."""
        for shared in (self._shared, self._engine.calls, self._engine.trainings):
            shared.forget_failures()

    def _stored(self, request: Request, first_key: str, resolved: _Resolved) -> Stored | None:
        engine = self._engine
        for number, identity in enumerate(resolved.identities):
            key = first_key if number == 0 else request_key(identity, request)
            recorded = self._replay.replies.get(key) if self._replay else None
            stored = recorded or engine.lookup(key, identity)
            if stored and not engine.is_to_be_asked_again(request, key, stored):
                return stored
        return None

    def _takes_row(self, request: Request, resolved: _Resolved) -> bool:
        """Whether a function's result depends on the row, which its key then holds."""
        if self._engine.options.offline and not request.model.afresh:
            # Such a run never imports it, so what is stored must tell.
            key = request_key(resolved.identities[0], request)
            return self._stored(request, key, resolved) is not None
        provider = self._engine.dispatcher(request.model).provider
        return isinstance(provider, Function) and provider.takes_row

    def _out_of_reach(self, model: Model) -> str:
        """Why this run was never going to ask the model anything, if that is so."""
        if self._engine.options.offline:
            return "the run is offline"
        if model.is_retired:
            return "the model is retired"
        return "a key is missing" if isinstance(self._refusal, MissingKey) else ""

    async def _obtain(self, request: Request, key: str, identity: str) -> Reply:
        engine, model = self._engine, request.model
        if engine.options.offline and model.afresh:
            return await engine.calls.run(key, lambda: engine.call_offline(request, key))
        if engine.options.offline:
            raise NoReply(
                f"{model.name}: a reply is in neither the store nor the suite's replay file. "
                "Run without --selfrec-offline, or record it with 'selfrec record'."
            )
        if model.is_retired:
            raise engine.dispatcher(model).stop_as_retired().with_traceback(None)
        if self._refusal and key not in engine.calls:
            raise self._refusal.with_traceback(None)
        served = await self._served(model) if model.tuning else model
        if model.rents_endpoint:
            assert model.tuning is not None
            endpoint = engine.open_endpoints().of(self._job(model, model.tuning.base), served)
            return await engine.calls.run(
                key, lambda: engine.fetch(endpoint, request, key, identity)
            )
        dispatcher = engine.dispatcher(served)
        if batches := self._batches():
            await batches.intercept(dispatcher, request, key, identity)
        return await engine.calls.run(key, lambda: engine.fetch(dispatcher, request, key, identity))

    def _forecast(self, request: Request, key: str) -> Reply:
        engine, model = self._engine, request.model
        dispatcher = engine.dispatcher(model)
        if engine.is_new(key):
            batch = engine.options.batch and dispatcher.takes_batches
            forecast(dispatcher, request, engine.account(model), batch=batch)
            if engine.account(model).spent.requests == 1:
                self._forecast_trainings(model)
        return replace(stand_in(dispatcher, request, key), pending=True)

    def _forecast_trainings(self, model: Model) -> None:
        """Price what a model's first request would train: itself, and each tuned base."""
        while model.tuning:
            training.forecast_training(self._engine, self._job(model, model.tuning.base))
            model = model.tuning.base

    async def _resolve(self, model: Model) -> _Resolved:
        resolved = await self.once(f"the model {model.name}", lambda: self._identify(model))
        self._resolved[model] = resolved
        return resolved

    async def _identify(self, model: Model) -> _Resolved:
        engine = self._engine
        provider = engine.dispatcher(model).provider
        if model.tuning is None:
            resolved = _Resolved(await identities(engine, model, self._replay), provider.remote)
        else:
            base = await self._resolve(model.tuning.base)
            examples = await self._recipes(model, self)
            if not examples and not engine.options.dry_run:
                raise NoReply(f"{model.name}: the recipe gave no usable example. Add samples.")
            keys = [training.training_key(known, model, examples) for known in base.identities]
            tuned = tuple(model_identity(model, provider.url(), {"model": key}) for key in keys)
            resolved = _Resolved(tuned, provider.remote, examples, keys[0])
            engine.account(model).examples = len(examples)
            engine.account(model).pins = engine.account(model.tuning.base).pins
        engine.account(model).identity = resolved.identities[0]
        if model.afresh:
            own = identity_afresh(engine, model, resolved.identities[0])
            resolved = replace(resolved, identities=(own,))
        if model.name in engine.options.refresh:
            for identity in set(resolved.identities) - set(engine.refreshing):
                engine.refreshing[identity] = engine.store.begin_refresh(identity)
        return resolved

    async def _served(self, model: Model) -> Model:
        """The model that answers for a tuned one, once it is trained."""
        if model.tuning is None:
            return model
        engine, base = self._engine, model.tuning.base

        async def train() -> Model:
            return await training.train(engine, self._job(model, await self._served(base)))

        key = (self._resolved[model].training_key, model.deployment)
        return await engine.trainings.run(key, train)

    def _job(self, model: Model, base: Model) -> TuningJob:
        resolved = self._resolved[model]
        return training.job_for(self._engine, model, base, resolved.examples, resolved.training_key)
