"""The models and sets that every suite can name. The data is in registry.csv and sets.json.

A blank cell is an unknown. Arena scores are those of March 2026. A ``-thinking`` name whose model
cannot reason natively is its base model under another name, and has that base as ``own``.
Models that Together's serverless catalogue of 2026-10-07 did not list have that as ``retired``.

A set never changes, since test ids and stored replies follow from it. ``NAME-live`` is ``NAME``
with a current model, of the same maker where there is one, for each that is retired or due to be.
"""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from pytest_selfrec.core.models import Model

_FOLDER = Path(__file__).parent
_FACTS = ("parameters_b", "parameters_estimated", "released", "arena_score")
_FAMILIES = {
    "claude": r"claude|(haiku|sonnet|opus|fable|mythos)-\d",
    "gpt": r"(chat)?gpt-?(\d|oss)(?!all)|o[134](-|$)",
    "llama": r"(meta-)?llama",
    "mistral": r"(mis|mix|minis|magis|codes|devs)tral",
    "phi": r"phi-?\d",
    "qwen": r"qwen|qwq",
    **{name: name for name in ("deepseek", "gemini", "gemma", "glm", "grok", "kimi", "minimax")},
    "smollm": r"smollm",
}
"""How the ids of each family begin."""
_ROUTE = re.compile(r"^.*/|^(?:[a-z_-]+:)+(?=[a-z])(?!(?:latest|free|instruct)$)")
_BEDROCK = re.compile(r"^(?:[a-z]+\.)+(?=[a-z])|(?<!claude)-v\d:\d$")
_DATED = re.compile(r"[-@](?:20\d{6}|20\d\d-\d\d-\d\d)$|[-:](?:latest|free)$")


class KnownModel(NamedTuple):
    """What a name stands for. ``model`` is the registry's name for it, or else its bare id."""

    model: str
    family: str


@cache
def registry_models() -> Mapping[str, Model]:
    """Every model, by name."""
    with (_FOLDER / "registry.csv").open(encoding="utf-8", newline="") as file:
        return MappingProxyType({row["name"]: _model(row) for row in csv.DictReader(file)})


@cache
def registry_sets() -> Mapping[str, tuple[str, ...]]:
    """The members of every set, by the name that follows ``set:``."""
    sets = json.loads((_FOLDER / "sets.json").read_bytes())
    return MappingProxyType({name: tuple(members) for name, members in sets.items()})


def members_of(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with its members in place of each known ``set:NAME``."""
    sets = {f"set:{name}": members for name, members in registry_sets().items()}
    return tuple(member for name in names for member in sets.get(name.lower(), (name,)))


def identify(name: str) -> KnownModel | None:
    """The model and family behind a name as tools write it; ``None`` if neither is known.

    ``openai:gpt-4o``, ``openai/gpt-4o`` and ``gpt-4o-2024-08-06`` are one model.
    """
    bare = _bare(name)
    if known := _by_spelling().get(bare.replace(".", "-")):
        return known
    family = _family(bare)
    return KnownModel(bare, family) if family else None


def retirement_of(provider: str, preset: str | None, model_id: str) -> str | None:
    """The day by which a service retires an id, whatever a suite calls the model."""
    wanted = (provider, preset, model_id)
    found = (m for m in registry_models().values() if (m.provider, m.preset, m.model) == wanted)
    return next((model.retired for model in found), None)


def model_facts() -> dict[str, dict[str, Any]]:
    """What a report can plot each model against; ``None`` where it is not known."""
    return {
        name: {fact: getattr(model, fact) for fact in _FACTS}
        for name, model in registry_models().items()
    }


def _bare(name: str) -> str:
    """An id less its route and its date, with one kind of separator."""
    name = _ROUTE.sub("", _ROUTE.sub("", name.strip().lower()))
    return re.sub(r"[\s_:]", "-", _DATED.sub("", _BEDROCK.sub("", name)))


def _family(bare: str) -> str | None:
    return next((name for name, start in _FAMILIES.items() if re.match(start, bare)), None)


@cache
def _by_spelling() -> dict[str, KnownModel]:
    """The registry by bare name and id. Names that share an id are the first of them."""
    known: dict[str, KnownModel] = {}
    for model in registry_models().values():
        by_id, by_name = (_bare(text).replace(".", "-") for text in (model.model, model.name))
        first = known.setdefault(by_id, KnownModel(model.name, model.family or ""))
        known.setdefault(by_name, first)
    return known


def _model(row: Mapping[str, str]) -> Model:
    return Model(
        name=row["name"],
        provider=row["provider"],
        preset=row["preset"] or None,
        model=row["model"],
        thinking=row["thinking"] == "true",
        own=row["own"] or None,
        family=_family(_bare(row["model"])),
        parameters_b=float(row["parameters_b"]) if row["parameters_b"] else None,
        parameters_estimated=row["parameters_estimated"] == "true",
        released=row["released"] or None,
        arena_score=float(row["arena_score"]) if row["arena_score"] else None,
        retired=row["retired"] or None,
    )
