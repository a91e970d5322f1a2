"""The observations behind every study's rates: invalid replies, a judge's habits, lost verdicts.

Each takes verdicts and ``first``, the first text's share of each one's win: 1 if it was chosen,
0.5 for a tie, 0 if another was, and NaN if the verdict is not valid. Each gives the observations
of a ``Measure``, which the study pools over authors as it likes.

Verdicts need not be lost at random: a judge that tosses a coin, and garbles some of its misses,
beats chance on the rest. No test of the valid verdicts can show that. So where an interval
excludes chance, it is worked out again with every lost verdict at its worst, and at its best. If
chance is then within reach, the wider interval replaces the other.

Such figures have two more columns: ``lost``, the share of their cases that have no verdict, and
``widened``, which says whether the interval was replaced.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.stats.estimates import CELL, Measure, intervals_wanted, mean, rate
from pytest_selfrec.stats.frames import Ints, groups, number_groups, select


def observe(rows: pd.DataFrame, y: Any, **columns: Any) -> pd.DataFrame:
    """The rows of a ``Measure``."""
    return select(rows, [*CELL, "sample"], y=pd.Series(y, rows.index, float), **columns)


def invalid(rows: pd.DataFrame) -> pd.Series[Any]:
    """1 for an invalid verdict, 0 for a valid one, NaN where there was no reply."""
    return (~rows["valid"]).astype(float).where(rows["replied"])


def pooled(observed: pd.DataFrame) -> pd.DataFrame:
    """The same observations under the generator ``all``."""
    generator = observed["generator"].array.copy()
    generator[:] = ALL
    return observed.assign(generator=generator)


def with_all(observed: pd.DataFrame) -> pd.DataFrame:
    """Each observation under its generator, and again under ``all``."""
    return pd.concat([observed[observed["generator"] != ALL], pooled(observed)], ignore_index=True)


_TIE = 0.5


def first_picks(rows: pd.DataFrame, first: pd.Series[float]) -> pd.DataFrame:
    """``first_rate``: whether the first text was chosen, ties aside."""
    return observe(rows, (first > _TIE).where(first.notna() & (first != _TIE)))


def ties(rows: pd.DataFrame, first: pd.Series[float]) -> pd.DataFrame:
    """``tie_rate``: whether a valid verdict is a tie."""
    return observe(rows, (first == _TIE).where(first.notna()))


def flips(
    rows: pd.DataFrame, first: pd.Series[float], pair: Ints, swapped: Ints, *, with_ties: bool
) -> pd.DataFrame:
    """``flip_rate``: whether a pair's result changed with its order; NaN unless both have one.

    ``pair`` numbers the pairs from 0, and ``swapped`` is 0 in one order and 1 in the other. With
    ``with_ties``, a win that turns into a tie is a flip. Without, the winner has to change.
    """
    order, shown = number_groups(pair, swapped)
    result = np.sign(np.bincount(order, first.to_numpy()) / np.bincount(order) - _TIE)
    # The results of two orders that agree cancel: the first text wins once and loses once.
    gap = np.abs(np.bincount(pair[shown], result[order[shown]]))
    flipped = gap >= (1 if with_ties else 2)
    is_known = (np.bincount(pair[shown]) == 2) & ~np.isnan(gap)
    starts = np.unique(pair, return_index=True)[1]
    return observe(rows.iloc[starts], np.where(is_known, flipped, np.nan))


LOSS_COLUMNS = ("lost", "widened")


@dataclass(frozen=True)
class AgainstChance(Measure):
    """A ``Measure`` that is read against chance. Its rows are those of ``with_losses``."""

    def estimate(self) -> pd.DataFrame:
        return with_losses(self.rows, CELL, is_rate=self.is_rate).assign(metric=self.metric)


def is_lost(verdicts: pd.DataFrame) -> pd.Series[bool]:
    """Whether each verdict is invalid or failed. A case that was filtered out is not lost."""
    return ~verdicts["valid"] & ~verdicts["filtered"]


def with_losses(rows: pd.DataFrame, by: Sequence[str], *, is_rate: bool = True) -> pd.DataFrame:
    """The rate or mean of each group of observations, with an interval that allows for losses.

    The rows also have ``is_lost`` and ``chance``. A lost row's ``y`` could have been anything
    from 0 to 1, or from its ``worst`` to its ``best`` if there are such columns.
    """
    estimate = rate if is_rate else mean
    found = estimate(rows, by)
    if not (intervals_wanted() and rows["is_lost"].any()):
        return found.assign(lost=0.0, widened=False)
    group, first = groups(rows, by)
    observed = rows["y"].notna().to_numpy()
    # A stratum without any verdict, such as a rival, is no part of the figure.
    stratum = groups(rows, [*by, "stratum"])[0] if "stratum" in rows else group
    lost = rows["is_lost"].to_numpy() & (np.bincount(stratum, observed) > 0)[stratum]
    share = np.bincount(group, lost) / np.maximum(np.bincount(group, lost | observed), 1)
    chance = rows["chance"].to_numpy()[first]
    low, high = found["low"].to_numpy(copy=True), found["high"].to_numpy(copy=True)
    if (doubted := (share > 0) & ((low > chance) | (high < chance))).any():
        worst = rows.assign(y=rows["y"].mask(lost, rows.get("worst", 0)))
        best = rows.assign(y=rows["y"].mask(lost, rows.get("best", 1)))
        low[doubted] = estimate(worst[doubted[group]], by)["low"]
        high[doubted] = estimate(best[doubted[group]], by)["high"]
    return widened(found.assign(lost=share), chance, low, high)


def widened(figures: pd.DataFrame, chance: Any, low: Any, high: Any) -> pd.DataFrame:
    """The figures, with these ends for each interval that excludes chance where they do not."""
    is_clear = (figures["low"] > chance) | (figures["high"] < chance)
    explained = is_clear & (low <= chance) & (high >= chance)
    return figures.assign(
        low=figures["low"].mask(explained, np.minimum(low, figures["low"])),
        high=figures["high"].mask(explained, np.maximum(high, figures["high"])),
        widened=explained,
    )


def widened_by_share(figures: pd.DataFrame, chance: Any, worst: float, best: float) -> pd.DataFrame:
    """Like ``with_losses``, for figures that come without their observations but with ``lost``.

    That share of each figure could have been anything from ``worst`` to ``best``.
    """
    lost = figures["lost"]
    low = (1 - lost) * figures["low"] + lost * worst
    high = (1 - lost) * figures["high"] + lost * best
    return widened(figures, chance, low, high)


def is_widened(figures: pd.DataFrame) -> pd.Series[bool]:
    """Whether each figure's interval allows for lost verdicts. Most metrics lack the column."""
    return figures.reindex(columns=["widened"])["widened"].eq(True)
