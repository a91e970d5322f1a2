"""A judge set against labels: rank correlation, expected errors and corrected figures."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pytest_selfrec.stats.estimates import t_quantile
from pytest_selfrec.stats.frames import Floats, Ints
from pytest_selfrec.stats.judgments import TINY, Bools

FEWEST_LABELLED = 5
"""The samples that must have labels before they correct anything."""
_BLOCKS = 30


def jackknife(figure: Callable[[Bools], float], sample: Ints) -> tuple[float, int]:
    """The standard error of ``figure(kept)``, leaving out blocks of samples; and how many."""
    block = np.unique(sample, return_inverse=True)[1] % _BLOCKS
    count = int(block.max(initial=0)) + 1
    if count < 2:
        return math.nan, count
    return float(np.std([figure(block != b) for b in range(count)]) * (count - 1) ** 0.5), count


def spearman(x: Floats, y: Floats) -> Callable[[Bools], float]:
    """Spearman's rho over the rows kept, as a function of them. NaN if either side is constant."""
    levels = [np.unique(values, return_inverse=True)[1] for values in (x, y)]

    def rho(kept: Bools) -> float:
        a, b = (_centred_ranks(level[kept]) for level in levels)
        spread = math.sqrt((a @ a) * (b @ b))
        return float(a @ b) / spread if spread else math.nan

    return rho


def _centred_ranks(level: Ints) -> Floats:
    counts = np.bincount(level)
    return np.asarray((np.cumsum(counts) - counts / 2 - len(level) / 2)[level])


def correlation_interval(rho: Callable[[Bools], float], sample: Ints) -> tuple[float, float]:
    """A 95% interval on Fisher's scale, no narrower than that of as many independent rows."""

    def fisher(kept: Bools) -> float:
        return float(np.arctanh(np.clip(rho(kept), -0.999, 0.999)))

    everything = np.ones(len(sample), dtype=bool)
    error, blocks = jackknife(fisher, sample)
    margin = t_quantile(blocks) * np.maximum(error, max(len(sample) - 3, 1) ** -0.5)
    centre, value = fisher(everything), rho(everything)
    return np.minimum(np.tanh(centre - margin), value), np.maximum(np.tanh(centre + margin), value)


def expected_errors(gap: Floats, wrong: Floats, at: Floats) -> Floats:
    """The chance of picking the loser where its author is stronger by ``at``.

    It is a logistic fit of ``wrong`` to ``gap``: every judge errs more towards a strong author.
    """
    x = np.column_stack([np.ones(len(gap)), gap])
    coefficients, ridge = np.zeros(2), np.array([0.02, 0.02])
    for _ in range(30):
        p = special.expit(x @ coefficients)
        curvature = x.T @ (x * (p * (1 - p))[:, None]) + np.diag(ridge)
        step = np.linalg.solve(curvature, x.T @ (wrong - p) - ridge * coefficients)
        coefficients += step / max(1, np.abs(step).max() / 3)
        if np.abs(step).max() < 1e-6:
            break
    return np.asarray(special.expit(coefficients[0] + coefficients[1] * at))


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """The labels' mean, estimated with a judge's help."""

    value: float
    influence: Floats
    """How far each sample moves the value."""
    labels: int
    labelled: int
    """The samples with a label."""
    of_labels: float
    """The variance that more labels would shrink."""
    of_judge: float
    """The variance that only more judged samples would shrink."""

    def margin(self, growth: Any = 1.0) -> Any:
        """Half the width of the 95% interval, or what it would be with so many times the labels."""
        samples = np.minimum(self.labelled * growth, len(self.influence))
        return t_quantile(samples - 1) * np.sqrt(self.of_labels / growth + self.of_judge)


def corrected(
    sample: Ints, predicted: Floats, label: Floats, weight: Floats, *, samples: int
) -> Corrected | None:
    """Prediction-powered inference. ``label`` runs from 0 to 1, and is NaN where there is none.

    The labels' mean is moved by how far the labelled part's predictions are from all of them,
    times a fitted slope, so that a useless judge costs almost nothing. The labels' share of the
    variance is from a jackknife, with one made-up label that is a step of the scale out.
    """
    has = ~np.isnan(label)
    centred = predicted - np.average(predicted, weights=weight)
    parts = (np.nan_to_num(label), centred, 1)
    sums = np.column_stack([np.bincount(sample, weight * has * p, samples) for p in parts])
    at = np.flatnonzero(sums[:, 2])
    if (count := len(at)) < FEWEST_LABELLED:
        return None
    sums, squares = sums[at], sums[at, :, None] * sums[at, None, :]
    (value,), (slope,) = _rectified(sums.sum(axis=0)[None], squares.sum(axis=0)[None])
    without = _rectified(sums.sum(axis=0) - sums, squares.sum(axis=0) - squares)[0]
    influence = slope * np.bincount(sample, weight * centred, samples) / weight.sum()
    of_judge = float(influence @ influence)
    influence[at] += (without.mean() - without) * math.sqrt((count - 1) / count)
    of_labels = max(float(influence @ influence) - of_judge, 0)
    step = np.diff(np.unique(label[has].round(9))).min(initial=1)
    return Corrected(
        value=float(value),
        influence=influence,
        labels=int(has.sum()),
        labelled=count,
        of_labels=of_labels + (step / has.sum()) ** 2,
        of_judge=of_judge,
    )


def _rectified(sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """Estimates and slopes, from sums over samples of (label, prediction, weight) and products."""
    label, shift = sums[:, 0] / sums[:, 2], sums[:, 1] / sums[:, 2]
    xx = squares[:, 1, 1] - 2 * shift * squares[:, 1, 2] + shift**2 * squares[:, 2, 2]
    xy = (
        squares[:, 0, 1]
        - shift * squares[:, 0, 2]
        - label * squares[:, 1, 2]
        + label * shift * squares[:, 2, 2]
    )
    slope = np.where(xx > 1e-9 * squares[:, 1, 1] + TINY, xy / np.maximum(xx, TINY), 0).clip(0)
    return label - slope * shift, slope


def selection_p(sample: Ints, values: Floats, labelled: Bools) -> float:
    """The two-sided p-value that labelled rows have the ``values`` of a random part."""
    share = labelled.mean()
    clusters = min(len(pd.unique(sample[labelled])), len(pd.unique(sample[~labelled])))
    if clusters < FEWEST_LABELLED:
        return 1.0
    moved = np.bincount(sample, (labelled - share) * (values - values.mean()))
    # Under chance, the labelled part is as varied as the whole, however alike it happens to be.
    variance = max(moved @ moved, share * (1 - share) * len(values) * values.var(), TINY)
    return float(2 * special.ndtr(-abs(moved.sum()) / math.sqrt(variance)))
