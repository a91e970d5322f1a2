"""Intervals that stay valid under peeking, in seeded simulations."""

import numpy as np
import pandas as pd
import pytest

from pytest_selfrec.stats.estimates import rate
from pytest_selfrec.stats.sequential import bounds, running_share

LOOKS = np.unique(np.geomspace(1, 2000, 60).astype(int)) - 1


def ever_excluded(y, weight, truth):
    """The share of runs, one a row, in which any look's interval misses the truth."""
    hits, misses = ((weight * it).cumsum(axis=1)[:, LOOKS] for it in (y, 1 - y))
    low, high = bounds(hits, misses, 0.05)
    return ((low > truth) | (high < truth)).any(axis=1).mean()


@pytest.mark.parametrize("truth", [0.02, 0.6])
def test_a_judge_at_the_bound_is_seldom_decided(truth):
    y = np.random.default_rng(0).random((1000, 2000)) < truth
    assert 0 < ever_excluded(y, 1.0, truth) <= 0.05


def test_verdicts_may_be_missing_more_often_where_they_would_be_hits():
    y = np.random.default_rng(1).random((1000, 2000)) < 0.5
    assert ever_excluded(y, np.where(y, 0.25, 1), 0.2) <= 0.05


def test_strata_weigh_alike_and_a_sample_counts_once():
    rows = pd.DataFrame(
        [(sample, side, 1.0 if side else 0.0) for sample in range(400) for side in (0, 1, 1, 1)],
        columns=["sample", "stratum", "y"],
    ).assign(judge="j")
    rows.loc[(rows["stratum"] == 0) & (rows["sample"] % 2 == 0), "y"] = np.nan
    ((_, low, high),) = running_share(rows, ["judge"], 0.05).itertuples()
    assert 0.48 < low < rate(rows, ["judge"])["value"].item() < high < 0.53
    copied = running_share(pd.concat([rows] * 5), ["judge"], 0.05)
    assert copied.loc["j"].tolist() == pytest.approx([low, high])


def test_nothing_seen_rules_nothing_out():
    rows = pd.DataFrame({"judge": "j", "sample": range(50), "y": np.nan})
    assert running_share(rows, ["judge"], 0.05).loc["j"].tolist() == [0, 1]
