"""Calibration from repeated samples: is a value predicted as often as it is given?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.stats.estimates import intervals_wanted, percentiles, resample
from pytest_selfrec.stats.frames import Floats

BINS = 10
_TOP = 3


def points(truths: str, guesses: str) -> list[tuple[float, float]]:
    """For the commonest true values, the share of true draws and of guesses that have each.

    Draws are joined by ``|``, and a blank one was invalid.
    """
    given, guessed = (Counter(filter(None, draws.split("|"))) for draws in (truths, guesses))
    if not guessed:
        return []
    top = given.most_common(_TOP)
    return [(n / given.total(), guessed[value] / guessed.total()) for value, n in top]


def deviation(pairs: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """The MAD of each group's ``given`` and ``guessed`` shares, with a bootstrap by ``sample``."""
    figures = []
    for key, part in pairs.groupby(list(by), observed=True):
        levels, sums = _sums(part)
        value = float(_mad(levels, sums.sum(axis=0, keepdims=True))[0])
        low = high = np.nan
        if len(sums) > 1 and intervals_wanted():
            low, high = percentiles(_mad(levels, resample(sums)), len(sums))
        bounds = (np.minimum(low, value), np.maximum(high, value))
        figures.append((*key, value, *bounds, part["verdict"].nunique(), len(sums)))
    return pd.DataFrame(figures, columns=[*by, "value", "low", "high", "n", "samples"])


def curve(pairs: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each bin's mean ``given`` and ``guessed`` share."""
    levels, sums = _sums(pairs)
    given, guessed = _binned(levels, sums.sum(axis=0, keepdims=True))
    return given[0], guessed[0]


def _sums(pairs: pd.DataFrame) -> tuple[Floats, Floats]:
    """The distinct true shares, and a row a sample: its points at each, then their guesses' sum."""
    levels, level = np.unique(pairs["given"].to_numpy(), return_inverse=True)
    sample = pd.factorize(pairs["sample"], sort=True)[0]
    sums = np.zeros((sample.max() + 1, 2 * len(levels)))
    np.add.at(sums, (sample, level), 1)
    np.add.at(sums, (sample, level + len(levels)), pairs["guessed"].to_numpy())
    return levels, sums


def _binned(levels: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """Equal-count bins. Points that tie across an edge are shared, so their order cannot matter."""
    counts, guesses = np.hsplit(sums, 2)
    share = counts / counts.sum(axis=1, keepdims=True)
    below = np.cumsum(share, axis=1) - share
    edges = np.linspace(0, 1, BINS + 1)[:, None]
    weights = BINS * np.diff(np.clip(edges - below[:, None], 0, share[:, None]), axis=1)
    means = guesses / np.maximum(counts, 1)
    return weights @ levels, np.einsum("rbl,rl->rb", weights, means)


def _mad(levels: Floats, sums: Floats) -> Any:
    given, guessed = _binned(levels, sums)
    return np.abs(given - guessed).mean(axis=1)
