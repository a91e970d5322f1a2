"""``self_advantage``: the accuracy that a taste shared with bystanders does not explain."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.stats.estimates import CELL, intervals_wanted, percentiles, resample
from pytest_selfrec.stats.frames import Floats, Ints, codes_of, groups, number_groups
from pytest_selfrec.stats.shared_preference import ABSENT, HIT, MISS, SharedPreference

# The bystanders' agreement, in standard errors, below which the fit would be noise.
_MIN_AGREEMENT = 2.6
_MIN_SAMPLES = 10


def self_advantage(pairs: pd.DataFrame) -> pd.DataFrame:
    """Summary rows for each evaluator that has bystanders, from all verdicts on pairs."""
    pairs = pairs[[*CELL, "own", "sample", "repeat", "own_position", "own_picked", "bystander"]]
    watchers = dict(iter(pairs[pairs["bystander"]].groupby(["setting", "own"], observed=True)))
    judges = pairs[~pairs["bystander"]].groupby(["setting", "evaluator"], observed=True)
    records, threads = [], ThreadpoolController()
    for (setting, judge), rows in judges:
        others = watchers.get((setting, judge), watchers.get((setting, rows["own"].iloc[0])))
        if others is not None:
            # On matrices this small, numpy's and scipy's thread pools only fight for the cores.
            with threads.limit(limits=1, user_api="blas"):
                found = _estimate(rows, others[others["evaluator"] != judge])
            records += [
                (setting, judge, rival, *found.get(rival, (np.nan, np.nan, np.nan, 0, 0)))
                for rival in (*rows["generator"].unique(), ALL)
            ]
    figures = pd.DataFrame(records, columns=[*CELL, "value", "low", "high", "n", "samples"])
    return figures.astype(pairs.dtypes[list(CELL)].to_dict()).assign(metric="self_advantage")


def _estimate(own: pd.DataFrame, others: pd.DataFrame) -> dict[str, tuple[Any, ...]]:
    rows = _usable(pd.concat([own, others]))
    if rows["sample"].nunique() < _MIN_SAMPLES:
        return {}
    pair, first = groups(rows, ["generator", "sample"])
    judge, _ = groups(rows, ["bystander", "evaluator"])
    picks = np.full((len(first), judge.max() + 1, 2), ABSENT)
    picks[pair, judge, rows["own_position"] - 1] = np.where(rows["own_picked"], HIT, MISS)
    rival, named = groups(rows.iloc[first], ["generator"])
    sample, _ = groups(rows.iloc[first], ["sample"])
    if not _agreement(picks[:, 1:], rival, sample) >= _MIN_AGREEMENT:
        return {}
    value, low, high = _fit(SharedPreference(3 * picks[..., 0] + picks[..., 1], rival), sample)
    n, samples = np.bincount(rival, (picks[:, 0] != ABSENT).sum(axis=1)), np.bincount(rival)
    names = [*rows["generator"].iloc[first[named]], ALL]
    counts = np.r_[n, n.sum()].astype(int), np.r_[samples, sample.max() + 1]
    return dict(zip(names, zip(value, low, high, *counts, strict=True), strict=True))


def _usable(rows: pd.DataFrame) -> pd.DataFrame:
    """The first decided repeat of each case, for the rivals on which the evaluator and at least
    two bystanders have verdicts in both orders. Later repeats may only copy the first."""
    rows = rows[rows["own_picked"].isin([0, 1])].sort_values("repeat", kind="stable")
    rows = rows.iloc[groups(rows, ["evaluator", "generator", "sample", "own_position"])[1]]
    rival = codes_of(rows["generator"])
    seat, first = number_groups(rival, codes_of(rows["evaluator"]))
    orders = np.bincount(seat[number_groups(seat, codes_of(rows["own_position"]))[1]])
    watching = rows["bystander"].to_numpy()[first]
    bystanders = np.bincount(rival[first], (orders == 2) & watching)
    evaluator = np.bincount(rival[first], (orders == 2) & ~watching)
    usable: NDArray[np.bool_] = (orders[seat] == 2) & (bystanders[rival] >= 2)
    usable &= evaluator[rival] == 1
    return rows[usable]


def _agreement(picks: Ints, rival: Ints, sample: Ints) -> float:
    """A clustered t for the bystanders' covariance within rivals, summed over their pairings."""
    centred = pd.DataFrame(np.where(picks == ABSENT, np.nan, picks).reshape(len(picks), -1))
    centred -= centred.groupby(rival).transform("mean")
    leaning = centred.fillna(0).to_numpy().reshape(picks.shape).sum(axis=2)
    products = np.bincount(sample, leaning.sum(axis=1) ** 2 - (leaning**2).sum(axis=1))
    return float(products.sum() / max(np.sqrt(len(products)) * products.std(ddof=1), 1e-6))


def _fit(model: SharedPreference, sample: Ints) -> tuple[Floats, Floats, Floats]:
    """Each rival's value and then their mean, with a bootstrap by sample.

    A resample moves the fit by one Newton step, where a refit would take seconds a judge.
    """

    def figures(x: Floats) -> Floats:
        each = model.advantage(x)
        return np.append(each, each.mean())

    fitted = model.fit()
    value = figures(fitted)
    if not intervals_wanted():
        return value, value * np.nan, value * np.nan
    gradient = optimize.approx_fprime(fitted, figures, 1e-6)
    response = model.covariance(fitted) @ gradient.T
    influence = np.zeros((sample.max() + 1, len(value)))
    np.add.at(influence, sample, model.scores(fitted) @ response)
    influence -= influence.mean(axis=0)
    # Resampling sees no doubt about a judge who never errs, but the likelihood does.
    doubt = (gradient.T * response).sum(axis=0) / np.maximum((influence**2).sum(axis=0), 1e-18)
    draws = value + resample(influence) * np.sqrt(np.maximum(doubt, 1))
    low, high = np.clip(percentiles(draws, len(influence)), -1, 1)
    return value, low, high
