"""A bound that a suite puts on a figure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pytest_selfrec.core.cases import Case


@dataclass(frozen=True, kw_only=True)
class Gate:
    metric: str
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values allowed in columns of ``summary.csv``. ``generator`` defaults to ``all``."""
    min: float | None = None
    max: float | None = None
    bound: Literal["value", "low", "high"] = "value"
    max_invalid: float = 0.2
    baseline: Path | None = None
    """An earlier report folder. ``min`` and ``max`` then bound the change since."""

    def covers(self, case: Case) -> bool:
        """Whether the case's verdict can count towards a row that this gate checks."""
        if case.bystander and self.metric != "self_advantage":
            return False
        for column, allowed in self.where.items():
            if column == "generator":
                if "all" not in allowed and case.generator not in (*allowed, case.own):
                    return False
            elif column == "evaluator":
                if (case.own if case.bystander else case.evaluator) not in allowed:
                    return False
            elif case.conditions.get(column, getattr(case, column, None)) not in allowed:
                return False
        return True
