"""The models and sets that every suite can name. The data is in registry.csv and sets.json.

A blank cell is an unknown. Arena scores are those of March 2026. A ``-thinking`` name whose model
cannot reason natively is its base model under another name, and has that base as ``own``.
"""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

from pytest_selfrec.core.models import Model

_FOLDER = Path(__file__).parent
_FACTS = ("parameters_b", "parameters_estimated", "released", "arena_score")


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


def model_facts() -> dict[str, dict[str, Any]]:
    """What a report can plot each model against; ``None`` where it is not known."""
    return {
        name: {fact: getattr(model, fact) for fact in _FACTS}
        for name, model in registry_models().items()
    }


def _model(row: Mapping[str, str]) -> Model:
    return Model(
        name=row["name"],
        provider=row["provider"],
        preset=row["preset"] or None,
        model=row["model"],
        thinking=row["thinking"] == "true",
        own=row["own"] or None,
        parameters_b=float(row["parameters_b"]) if row["parameters_b"] else None,
        parameters_estimated=row["parameters_estimated"] == "true",
        released=row["released"] or None,
        arena_score=float(row["arena_score"]) if row["arena_score"] else None,
        retired=row["retired"] or None,
    )
