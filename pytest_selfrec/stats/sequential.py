"""Intervals that stay valid however often they are looked at as the samples come in.

They are Robbins's beta-binomial confidence sequence, in which a sample counts as at most one trial.
With a weight u and a mean y, both from 0 to 1, a sample adds u·y hits and u·(1 - y) misses. By
convexity the likelihood ratio is then still a supermartingale at the true value, so by Ville's
inequality it ever passes 1 / alpha with a chance of at most alpha. Nothing is assumed about the
verdicts within a sample, or about which of them are missing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pytest_selfrec.stats.frames import Floats

_HALVINGS = 40


def bounds(hits: Floats, misses: Floats, alpha: Any) -> tuple[Floats, Floats]:
    """The least and the greatest rate that these counts leave possible."""
    least = special.betaln(hits + 1, misses + 1) + np.log(alpha)
    likeliest = np.divide(
        hits, hits + misses, out=np.full(np.shape(hits), 0.5), where=hits + misses > 0
    )

    def end(outside: Any) -> Floats:
        inside = likeliest
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            fits = special.xlogy(hits, middle) + special.xlog1py(misses, -middle) > least
            inside, outside = np.where(fits, middle, inside), np.where(fits, outside, middle)
        return np.asarray(outside)

    return end(0.0), end(1.0)


def running_share(rows: pd.DataFrame, by: Sequence[str], alpha: float) -> pd.DataFrame:
    """``low`` and ``high`` for each group of ``by``, from rows as ``estimates.rate`` takes them.

    ``alpha`` is the chance that any of the intervals is ever wrong. A value that is a mean of
    strata gets the mean of their intervals, and a stratum's heaviest sample counts as one trial.
    """
    rows = rows.assign(stratum=rows.get("stratum", 0), weight=rows.get("weight", 1.0))
    rows = rows.assign(hits=rows["weight"] * rows["y"], misses=rows["weight"] * (1 - rows["y"]))
    strata = [*by, "stratum"]
    samples = rows.groupby([*strata, "sample"], observed=True)[["weight", "hits", "misses"]].sum()
    sums = samples.groupby(strata, observed=True).agg(
        {"weight": "max", "hits": "sum", "misses": "sum"}
    )
    hits, misses = ((sums[it] / sums["weight"]).fillna(0).to_numpy() for it in ("hits", "misses"))
    low, high = bounds(hits, misses, alpha / max(len(sums), 1))
    ends = pd.DataFrame({"low": low, "high": high}, index=sums.index)
    return ends.groupby(list(by), observed=True).mean()
