"""The part of a predictor's accuracy that base rates do not explain."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.stats.frames import Floats, Ints, number_groups


def skill(stratum: Ints, truth: pd.Series[Any], guess: pd.Series[Any]) -> Floats:
    """Each row's share of: accuracy, less that of the same guesses shuffled within their stratum.

    This is the numerator of Cohen's kappa. The rows are its influence values, so their mean is the
    figure and their spread gives its interval. Constant guesses or truths score 0 in every row.
    """
    count = len(stratum)
    if not count:
        return np.zeros(0)
    both = np.concatenate([truth.to_numpy(dtype=object), guess.to_numpy(dtype=object)])
    value, first = number_groups(np.tile(stratum, 2), pd.factorize(both)[0].astype(np.int64))
    true, guessed = value[:count], value[count:]
    size = np.bincount(stratum)[stratum]
    true_count = np.bincount(true, minlength=len(first))
    guessed_count = np.bincount(guessed, minlength=len(first))
    lucky = np.bincount(stratum, true_count[guessed])[stratum]
    # Whole numbers until the last step, so that nothing is left over from rounding.
    excess = size * (size * (true == guessed) - true_count[guessed] - guessed_count[true]) + lucky
    return np.asarray(excess / size**2, dtype=float)


def is_mode(stratum: Ints, values: pd.Series[Any]) -> Any:
    """Whether each row has its stratum's commonest value. Of equals, the first in sorted order."""
    if not len(stratum):
        return np.zeros(0, dtype=bool)
    codes = pd.factorize(values.to_numpy(dtype=object), sort=True)[0].astype(np.int64)
    value, first = number_groups(stratum, codes)
    ranked = np.lexsort((-np.bincount(value), stratum[first]))
    leaders = ranked[np.unique(stratum[first][ranked], return_index=True)[1]]
    return np.isin(value, leaders)
