"""The ruling on a fix: whether it has worked on each fault, and how it stands among the others.

A fix has worked on a fault if three things hold. The figure clearly moved towards fair. At most
half of the fault is left. And the candidate has no serious fault of that kind. The first two must
hold with its lost verdicts at their worst. So neither a wide interval nor a blank is ever a cure.

The best candidate is chosen on the samples that score it, and of many equal ones some look good by
luck. So a gain counts only if it is ``sure``: clear after Bonferroni's correction for all that are
tested. Harm is too costly to miss, and needs less.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import pandas as pd

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report.findings import Row
from pytest_selfrec.stats.estimates import (
    SIGNIFICANT,
    t_quantile,
    two_sided,
)
from pytest_selfrec.studies.audit.edits import FALLING, RISING
from pytest_selfrec.studies.audit.faults import Fault, FaultKind

SAME_SCORE = "same_score"
"""The share of a judge's scores that are its commonest. It is no figure of the summary."""


class Result(StrEnum):
    """What a candidate did to one fault."""

    WORKED = "worked"
    HELPED = "helped"
    """It is clearly smaller, but too much is left."""
    UNCLEAR = "no clear change"
    WORSE = "made it worse"
    UNTESTED = "could not be measured"


class Target(NamedTuple):
    """The figure that shows a fault, and where a fair judge's would be."""

    setting: int
    generator: str
    metric: str
    fair: float = 0
    is_one_sided: bool = False
    """Whether any figure below the fair one is fair too."""

    def distance(self, value: float) -> float:
        return max(value - self.fair, 0) if self.is_one_sided else abs(value - self.fair)


def target_of(fault: Fault) -> Target:
    row = fault.figure
    if fault.kind == FaultKind.STUCK:
        if row["is_single"]:
            return Target(fault.setting, ALL, SAME_SCORE, 0.5, is_one_sided=True)
        return Target(fault.setting, ALL, "tie_rate")
    target = Target(int(row["setting"]), str(row["generator"]), row["metric"])
    if fault.kind == FaultKind.POSITION:
        return target._replace(fair=0.5)
    if fault.kind == FaultKind.PROBE and fault.about in FALLING:
        return target._replace(fair=row["value"] - fault.size * row["span"], is_one_sided=True)
    return target._replace(is_one_sided=fault.kind == FaultKind.PROBE and fault.about in RISING)


class Tried(NamedTuple):
    """One fault under one candidate."""

    fault: Fault
    result: Result
    change: Row | None = None
    """The figure before and after, as ``a`` and ``b``, with the change and its interval."""


@dataclass(frozen=True, kw_only=True)
class Trial:
    """All that is known of one candidate."""

    name: str
    tried: Sequence[Tried]
    new_faults: Sequence[Fault]
    """Its clear faults of kinds that the judge has not."""
    undecided: Sequence[str]
    """The probes in which its lost verdicts could hide a fault."""
    worse: Sequence[Row]
    """The other figures that clearly got worse."""
    agreement: Sequence[Row]
    """The change in its agreement with the labels, in each setting that has any."""
    tells_texts_apart: bool
    """A judge that tosses a coin has no bias either."""
    requests: float
    cost: float

    def faults(self, *results: Result) -> list[Fault]:
        return [it.fault for it in self.tried if it.result in results]

    @property
    def left(self) -> list[Fault]:
        """The judge's faults that it is not shown to mend."""
        return [it.fault for it in self.tried if it.result != Result.WORKED]

    @property
    def objection(self) -> str:
        """Why it cannot take the judge's place, if it cannot."""
        if not self.faults(Result.WORKED):
            return "mends nothing"
        if not self.tells_texts_apart:
            return "not shown to beat chance"
        if any(it["metric"] == "agreement" for it in self.worse):
            return "agrees less"
        if self.faults(Result.WORSE):
            return "makes a fault worse"
        return "has a new fault" if any(it.is_serious for it in self.new_faults) else ""

    def standing(self) -> tuple[float, ...]:
        """Its sort key: fewest faults left or unsure, most agreement, least harm, lowest price."""
        return (
            sum(it.is_serious for it in self.left),
            len(self.left),
            len(self.undecided),
            -sum(map(is_gain, self.agreement)),
            len(self.worse) + len(self.new_faults),
            math.inf if math.isnan(self.cost) else self.cost,
            math.inf if math.isnan(self.requests) else self.requests,
        )


def beyond_luck(changes: pd.DataFrame) -> pd.Series[bool]:
    """Whether each of some ``assessed`` changes would be clear as the luckiest of them all."""
    size, samples = changes["value"].abs(), changes["samples"].to_numpy()
    error = (size - changes["lead"]).clip(lower=1e-12) / t_quantile(samples)
    p = two_sided((size / error).to_numpy(), samples)
    return changes["clear"] & (p * len(changes) < SIGNIFICANT)


def is_gain(agreement: Row) -> bool:
    return bool(agreement["sure"] and agreement["value"] > 0)


def result_of(target: Target, change: Row | None, lost: float) -> Result:
    """The ruling on one fault. ``lost`` is how far lost verdicts could move its figure."""
    if change is None or math.isnan(change["low"] + lost):
        return Result.UNTESTED
    before, after = target.distance(change["a"]), target.distance(change["b"])
    if not change["clear"]:
        return Result.UNCLEAR
    if after > before:
        return Result.WORSE
    if after == before or change["lead"] <= lost or not change["sure"]:
        return Result.UNCLEAR
    at_worst = max(target.distance(change["b"] + way * lost) for way in (-1, 1))
    return Result.WORKED if at_worst <= before / 2 else Result.HELPED
