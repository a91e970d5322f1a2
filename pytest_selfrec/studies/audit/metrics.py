"""An audit's figures. The plain ones are here, and the rest in the modules that it calls."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pytest_selfrec.analysis import observations
from pytest_selfrec.analysis.observations import invalid, observe, pooled
from pytest_selfrec.stats.estimates import CELL, Measure, Part, only_frames_wanted
from pytest_selfrec.stats.frames import categorical, codes_of, groups
from pytest_selfrec.studies.audit.arrays import each_setting
from pytest_selfrec.studies.audit.blanks import fitted_with_blanks, judged, scored, with_blanks
from pytest_selfrec.studies.audit.fits import Fits
from pytest_selfrec.studies.audit.probe_effects import probe_measures
from pytest_selfrec.studies.audit.table import unprobed
from pytest_selfrec.studies.audit.truth import truth_figures

_PLAIN = [
    *(*CELL, "sample", "repeat", "role", "sources", "first_author", "second_author", "paired"),
    *("ordered", "replied", "valid", "y", "y_expected", "y_weight", "y_low", "y_high"),
]
"""The columns behind the plain figures. Selecting rows takes the longer, the more there are."""


def measure(rows: pd.DataFrame) -> Iterator[Part]:
    """Every figure of every setting."""
    if rows["probed"].any() and not only_frames_wanted():
        yield from probe_measures(rows)
    if not len(rows := unprobed(rows)):
        return
    settings = list(each_setting(rows))
    if figures := [figure for setting in settings for figure in truth_figures(setting)]:
        yield with_blanks(pd.DataFrame(figures), rows)
    if only_frames_wanted():
        return
    yield from (part for part in plain_measures(rows) if len(part.rows))
    picks: list[pd.DataFrame] = []
    for fits in map(Fits, settings):
        for part in fits.lengths():
            yield fitted_with_blanks(part, rows)
        yield from fits.biases()
        yield from fits.harmful_excess()
        yield from fits.errors()
        picks += fits.harm.picks()
    if picks:
        yield Measure("harmful_rate", pd.concat(picks, ignore_index=True))


def plain_measures(rows: pd.DataFrame) -> Iterator[Measure]:
    """The figures that are means of one judge's verdicts."""
    asked, rows = judged(rows)[_PLAIN], scored(rows)[_PLAIN]
    yield Measure("invalid_rate", _overall(observe(asked, invalid(asked))))
    yield from _scores("score", rows[~rows["paired"]], "y")
    expected = rows[~rows["paired"] & rows["valid"] & rows["y_expected"].notna()]
    yield from _scores("expected_score", expected, "y_expected")
    if len(pairs := rows[rows["paired"]]):
        yield Measure("win_rate", _wins(pairs))
    if len(pairs := asked[asked["paired"]]):
        yield from _habits(pairs)


def _habits(pairs: pd.DataFrame) -> Iterator[Measure]:
    first = pairs["y"].where(pairs["valid"])
    yield Measure("tie_rate", _overall(observations.ties(pairs, first)))
    ordered = pairs["ordered"]
    yield Measure("first_rate", _overall(observations.first_picks(pairs[ordered], first[ordered])))
    if len(voted := pairs[ordered & pairs["valid"] & (pairs["role"] != "truth")]):
        yield Measure("flip_rate", _overall(_flips(voted).dropna(subset="y")))


def _overall(observed: pd.DataFrame) -> pd.DataFrame:
    return pooled(observed) if len(observed) else observed


def _scores(metric: str, rows: pd.DataFrame, column: str) -> Iterator[Measure]:
    """Scores from 0 to 1 get a rate's interval, which stays open when every text passes."""
    within = rows[column].fillna(0).between(0, 1) & (rows["y_high"].fillna(1) == 1)
    within &= rows["y_low"].fillna(0) == 0
    is_rate = within.groupby([rows["setting"], rows["evaluator"]], observed=True).transform("all")
    for kind, part in rows.groupby(is_rate):
        yield Measure(metric, observe(part, part[column], weight=part["y_weight"]), bool(kind))


def _wins(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each verdict twice, once for each author. Rivals weigh alike, and so do the two orders."""
    pairs = pairs[pairs["first_author"].to_numpy() != pairs["second_author"]]
    first, second = pairs["first_author"], pairs["second_author"]
    names = [*first.cat.categories, *second.cat.categories]
    sides = codes_of(first), len(first.cat.categories) + codes_of(second)
    match = groups(pairs, ["setting", "evaluator", "sources"])[0]
    mass = np.bincount(match, pairs["y_weight"] * pairs["valid"])[match]
    both = pairs[["setting", "evaluator", "sample"]].iloc[np.tile(np.arange(len(pairs)), 2)]
    observed: pd.DataFrame = both.reset_index(drop=True)
    return observed.assign(
        generator=categorical(names, np.concatenate(sides)),
        stratum=categorical(names, np.concatenate(sides[::-1])),
        y=np.r_[pairs["y"], 1 - pairs["y"]],
        weight=np.tile(pairs["y_weight"] / np.where(mass > 0, mass, 1), 2),
    )


def _flips(pairs: pd.DataFrame) -> pd.DataFrame:
    """For each pair judged in both orders, whether win, tie or loss changed with the order."""
    first, second = (pairs[side].astype(str) for side in ("first_author", "second_author"))
    swapped = (first > second).to_numpy()
    keys = pairs.assign(low=first.where(~swapped, second), high=second.where(~swapped, first))
    pair, _ = groups(keys, ["setting", "evaluator", "sample", "repeat", "low", "high"])
    return observations.flips(pairs, pairs["y"], pair, swapped.astype(np.int64), with_ties=True)
