"""A run's settings, checked once."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from pytest_selfrec.engine.engine import EngineOptions
from pytest_selfrec.suite.loading import Overrides


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    engine: EngineOptions
    project: Path
    """The folder in which the store and the reports lie by default."""
    overrides: Overrides = field(default_factory=Overrides)
    report: Path | None = None
    shard: tuple[int, int] | None = None
