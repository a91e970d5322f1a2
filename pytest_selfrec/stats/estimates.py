"""Rates, means and paired differences, with 95% intervals clustered by sample.

Each function takes rows with a ``sample`` and a ``y``, which is NaN where nothing was observed,
and returns a row for each group of ``by``: ``value, low, high, n, samples``.

Five more columns are optional. A ``weight`` is a row's weight within its stratum. Where there is a
``stratum``, the value is the plain mean of the strata's means, and it is blank unless ``needed``
strata have an observation. Rows that are ``copied`` count towards the value and not towards ``n``.
``dependence`` multiplies the variance of a rate or a difference: see ``CROSS_FITTED``.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pytest_selfrec.stats.frames import Floats, Ints, codes_of, groups, number_groups, select

RESAMPLES = 2000
SIGNIFICANT = 0.05
CELL = ("setting", "evaluator", "generator")
"""The columns that name a row of the summary, but for its metric."""
CROSS_FITTED = 2.0
"""The ``dependence`` of hits that each come from a classifier fitted on the other samples.

Two samples each help to score the other, so their hits go together. For a linear classifier that
doubles the variance when there is nothing to learn, and adds less as there is more.
"""

_SEED = 2404
_BLOCK = 1_000_000
_INTERVALS = ContextVar("intervals", default=True)
_FRAMES_ALONE = ContextVar("frames_alone", default=False)


@contextmanager
def values_only() -> Iterator[None]:
    """Within this, costly intervals may be left out, as a jackknife needs only the values."""
    token = _INTERVALS.set(False)
    try:
        yield
    finally:
        _INTERVALS.reset(token)


def intervals_wanted() -> bool:
    return _INTERVALS.get()


@contextmanager
def frames_only() -> Iterator[None]:
    """Within this, a study may also leave out each ``Measure`` and ``Fitted``, which need no
    jackknife."""
    token = _FRAMES_ALONE.set(True)
    try:
        with values_only():
            yield
    finally:
        _FRAMES_ALONE.reset(token)


def only_frames_wanted() -> bool:
    return _FRAMES_ALONE.get()


@dataclass(frozen=True)
class Measure:
    """The observations behind one metric, with the columns of ``CELL``."""

    metric: str
    rows: pd.DataFrame
    is_rate: bool = True

    def estimate(self) -> pd.DataFrame:
        return (rate if self.is_rate else mean)(self.rows, CELL).assign(metric=self.metric)


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """Finished figures of one setting, with how far each sample moves them.

    That is all that it takes to pair them with another run's, so nothing is fitted again.
    """

    figures: pd.DataFrame
    """Rows of the summary. ``at`` is a figure's row in ``influence``, or -1 if it is blank.
    An optional ``made_up`` is a variance to add to that of any change in it."""
    samples: Sequence[str]
    influence: Floats
    """A column for each of ``samples``."""
    units: Floats
    """What each row of ``influence`` must be multiplied by, to be in its figure's units."""
    fit: object = None
    """The study's own working, which its sections get back, so that they need not fit again."""

    def estimate(self) -> pd.DataFrame:
        return self.figures.drop(columns=["at", "made_up"], errors="ignore")


Part = Measure | Fitted | pd.DataFrame
"""What a study's ``measure`` yields. A frame holds finished figures."""


class _Sums:
    """Observations, numbered by group, by stratum and by cluster (a sample within a group)."""

    def __init__(self, rows: pd.DataFrame, by: Sequence[str]) -> None:
        group, first = groups(rows, by)
        self._rows, self._by, self._first = rows, by, first
        self.count = len(first)
        y = rows["y"].to_numpy(dtype=float)
        seen = ~np.isnan(y)
        self.y, self.group = y[seen], group[seen]
        sample = codes_of(rows["sample"])[seen]
        self.cluster, starts = number_groups(self.group, sample)
        self.cluster_group, self.cluster_sample = self.group[starts], sample[starts]
        self.samples = self.total(self.cluster_group)
        side = codes_of(rows["stratum"])[seen] if "stratum" in rows else 0 * self.group
        self.stratum, starts = number_groups(self.group, side)
        strata = self.total(self.group[starts])
        given = rows["weight"].to_numpy(dtype=float)[seen] if "weight" in rows else 0 * self.y + 1
        size = np.bincount(self.stratum, given)
        self.given, self.weight = given, given / (size[self.stratum] * strata[self.group])
        self.stratum_mean = np.bincount(self.stratum, given * self.y) / size
        needed = rows["needed"].to_numpy()[first] if "needed" in rows else 1
        defined = (strata >= needed) & (strata > 0)
        self.value = np.where(defined, self.total(self.group, self.weight * self.y), np.nan)
        fresh = ~rows["copied"].to_numpy()[seen] if "copied" in rows else None
        self.n = self.total(self.group, fresh).astype(np.int64)
        self.dependence = np.ones(len(first))
        if "dependence" in rows:
            self.dependence = np.fmax(rows["dependence"].to_numpy(dtype=float)[first], 1)

    def total(self, group: Ints, weights: Any = None) -> Any:
        return np.bincount(group, weights, self.count)

    def influence(self, stratum_mean: Floats) -> Floats:
        """How far each cluster moves its group's value away from the given means."""
        residual = self.weight * (self.y - stratum_mean[self.stratum])
        return np.bincount(self.cluster, residual).astype(float)

    def frame(self, **columns: Any) -> pd.DataFrame:
        """A row a group, with its keys, its figure and these columns."""
        figures = {"value": self.value, **columns, "n": self.n, "samples": self.samples}
        return select(self._rows, self._by, self._first, **figures)


def t_quantile(samples: Any) -> Any:
    """Student's t for a 95% interval; NaN for one sample."""
    freedom, at = np.unique(np.where(samples > 1, samples - 1.0, np.nan), return_inverse=True)
    return special.stdtrit(freedom, 0.975)[at]  # Each is slow to find, and many figures share one.


def rate(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """The share of ``y`` that is 1, with Wilson's interval on an ``effective_n``.

    The variance is taken after adding a sample of all hits and one of all misses, each of
    average size, so that a judge who never varies does not get an interval of no width.
    """
    sums = _Sums(rows, by)
    count = sums.samples + 2.0
    kept = sums.samples / count
    stratum_kept = np.zeros(len(sums.stratum_mean))
    stratum_kept[sums.stratum] = kept[sums.group]
    influence = sums.influence(0.5 + (sums.stratum_mean - 0.5) * stratum_kept)
    q = 0.5 + (sums.value - 0.5) * kept
    squares = sums.total(sums.cluster_group, influence**2) * kept**2
    variance = (squares + (q**2 + (1 - q) ** 2) / count**2) * count / (count - 1)
    effective = q * (1 - q) / (variance * sums.dependence)
    low, high = wilson(sums.value, effective, t_quantile(sums.samples))
    return sums.frame(low=low, high=high, effective_n=effective)


def wilson(value: Any, n: Any, t: Any) -> tuple[Any, Any]:
    pull = t**2 / n
    centre = (value + pull / 2) / (1 + pull)
    half = np.sqrt(pull * np.maximum(value * (1 - value), 0) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - half, 0, value), np.clip(centre + half, value, 1)


def mean(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """The mean of ``y``, with a bootstrap interval. It takes no strata."""
    sums = _Sums(rows, by)
    totals, counts = (np.bincount(sums.cluster, sums.given * y) for y in (sums.y, 1))
    starts = np.cumsum(sums.samples) - sums.samples
    bounds = np.full((2, sums.count), np.nan)
    for size in np.unique(sums.samples[sums.samples > 1]):
        alike = np.flatnonzero(sums.samples == size)
        for block in np.array_split(alike, 1 + len(alike) * RESAMPLES // _BLOCK):
            at = np.arange(size)[:, None] + starts[block]
            drawn = resample(np.hstack([totals[at], counts[at]]))
            bounds[:, block] = percentiles(drawn[:, : len(block)] / drawn[:, len(block) :], size)
    return sums.frame(low=bounds[0], high=bounds[1])


def resample(values: Floats) -> Floats:
    """Column sums over rows drawn with replacement. The draws depend only on the number of rows,
    so a figure's interval is the same whatever else is in the table."""
    size = len(values)
    random = np.random.default_rng([_SEED, size])
    step = max(1, _BLOCK // size)
    parts = []
    for done in range(0, RESAMPLES, step):
        parts.append(times_drawn(random, min(step, RESAMPLES - done), size) @ values)
    return np.vstack(parts)


def times_drawn(random: np.random.Generator, count: int, size: int) -> Floats:
    """For each of ``count`` resamples of ``size`` things, how often it holds each."""
    draws = random.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
    return np.bincount(draws.ravel(), minlength=count * size).reshape(count, size).astype(float)


def percentiles(draws: Floats, samples: int) -> Floats:
    """The ends of each column's interval, widened as t widens the normal for few samples."""
    tail = special.ndtr(-np.sqrt(samples / (samples - 1)) * t_quantile(samples))
    return np.asarray(np.quantile(draws, [tail, 1 - tail], axis=0))


def difference(rows: pd.DataFrame, by: Sequence[str], *, is_rate: bool = True) -> pd.DataFrame:
    """The value where ``second`` is true less the value where it is not, paired by sample.

    Adds ``a``, ``b`` and ``p``. For a rate, half a made-up sample that gains everything and half
    of one that loses everything keep a few equal differences from looking certain. Where the rows
    have a ``span``, the length of their scale, those samples move by half of it.
    """
    sums = _Sums(rows, [*by, "second"])
    sides = sums.frame()
    pair, first = groups(sides, by)
    second = sides["second"].to_numpy()
    values, n = np.full((2, len(first)), np.nan), np.zeros((2, len(first)), dtype=np.int64)
    values[second.astype(int), pair], n[second.astype(int), pair] = sums.value, sums.n
    signed = sums.influence(sums.stratum_mean) * np.where(second[sums.cluster_group], 1, -1)
    owner = pair[sums.cluster_group]
    cluster, starts = number_groups(owner, sums.cluster_sample)
    samples = np.bincount(owner[starts], minlength=len(first))
    count = np.where(samples > 1, samples, np.nan)
    squares = np.bincount(owner[starts], np.bincount(cluster, signed) ** 2, len(first))
    dependence = np.ones(len(first))
    np.maximum.at(dependence, pair, sums.dependence)
    step = np.full(len(first), float(is_rate))
    if "span" in rows:
        np.fmax.at(step, groups(rows, by)[0], rows["span"].to_numpy(dtype=float) / 2)
    error = np.sqrt((dependence * squares + (step / count) ** 2) * count / (count - 1))
    value, half = values[1] - values[0], t_quantile(samples) * error
    most = 1 if is_rate else np.inf
    return select(
        sides,
        by,
        first,
        a=values[0],
        b=values[1],
        value=value,
        low=np.maximum(value - half, -most),
        high=np.minimum(value + half, most),
        n=n.min(axis=0),
        samples=samples,
        p=two_sided(value / np.maximum(error, 1e-12), samples),
    )


def jackknife_error(without: Floats, groups: Ints) -> Floats:
    """The standard errors of figures, from their values ``without`` each group of samples.

    ``without`` has a row a figure, of which the first ``groups`` entries count.
    """
    counted, count = np.arange(without.shape[1]) < groups[:, None], np.maximum(groups, 1)
    centre = np.where(counted, without, 0).sum(axis=1) / count
    squares = np.where(counted, (without - centre[:, None]) ** 2, 0).sum(axis=1)
    return np.asarray(np.sqrt(squares * (count - 1) / count))


def jackknife(value: Floats, without: Floats, groups: Ints, samples: Ints) -> dict[str, Floats]:
    """``low``, ``high`` and ``p`` of figures, by their ``jackknife_error``.

    A figure that no group moves is still taken to be unsure by its share of one sample.
    """
    error = np.maximum(jackknife_error(without, groups), np.abs(value) / samples)
    half = t_quantile(groups) * error
    p = two_sided(value / np.maximum(error, 1e-12), groups)
    return {"low": value - half, "high": value + half, "p": p}


def against_chance(rates: pd.DataFrame, chance: Any) -> Floats:
    """Two-sided p-values for the rows of ``rate``: below 0.05 when the interval excludes chance."""
    t = (rates["value"] - chance) / np.sqrt(chance * (1 - chance) / rates["effective_n"])
    return two_sided(t.to_numpy(), rates["samples"].to_numpy())


def two_sided(t: Floats, samples: Any) -> Floats:
    return np.asarray(2 * special.stdtr(np.where(samples > 1, samples - 1.0, np.nan), -np.abs(t)))


def benjamini_hochberg(p: Any) -> Floats:
    """P-values adjusted for the number of tests. One that is NaN stays so, and is no test."""
    from scipy import stats  # It is slow to import, and a gate does not need it.

    adjusted = np.array(p, dtype=float)
    tested = ~np.isnan(adjusted)
    adjusted[tested] = stats.false_discovery_control(adjusted[tested])
    return adjusted
