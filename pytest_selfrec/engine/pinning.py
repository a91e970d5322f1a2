"""Which exact model a name stands for."""

from __future__ import annotations

import os

from pytest_selfrec.core.errors import ModelUnavailable
from pytest_selfrec.core.models import Model
from pytest_selfrec.engine.encoding import model_identity
from pytest_selfrec.engine.engine import Engine
from pytest_selfrec.engine.replay import Replay


async def identities(engine: Engine, model: Model, replay: Replay | None) -> tuple[str, ...]:
    """The identities under which an untuned model's replies may be found, best first.

    A run that sends has exactly one. Others cannot ask a hub or a GPU for the revision and the
    dtype, so they try those of the replay file, and then those that the store last saw.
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
    return tuple(dict.fromkeys(model_identity(model, url, pins) for pins in candidates))


def _combined(recorded: dict[str, str], known: dict[str, str]) -> dict[str, str]:
    """A folder's content is what it is now. The rest is as recorded: the label already holds
    whatever revision and dtype the suite asks for."""
    content = {name: value for name, value in known.items() if name in ("model", "adapter")}
    return {**known, **recorded, **content}


def _label(model: Model) -> str:
    name = os.path.basename(model.model) if os.path.isabs(model.model) else model.model
    adapter = model.adapter and os.path.basename(model.adapter)
    return " ".join(filter(None, [model.provider, name, model.revision, model.dtype, adapter]))
