"""The differences between two sets of verdicts, paired on the samples that they share."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from pytest_selfrec.analysis.studies import by_study
from pytest_selfrec.analysis.summary import observations
from pytest_selfrec.analysis.verdicts import settings, stack
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.stats.estimates import CELL, benjamini_hochberg, difference
from pytest_selfrec.stats.frames import groups

_CONTEST = [*CELL, "sample"]


class Comparison(NamedTuple):
    differences: pd.DataFrame
    """``CELL``, ``metric``, the columns of ``estimates.difference`` (B less A), and ``q``."""
    settings: pd.DataFrame
    """What the two sides have in common, for each ``setting``."""
    contrast: dict[str, tuple[str, str]]
    """The columns that hold one level in all of A and another in all of B."""
    left_out: tuple[int, int]
    """The verdicts of each side that have no counterpart in the other."""


def compare(a: pd.DataFrame, b: pd.DataFrame) -> Comparison:
    """Match two tables by study, dataset and conditions, then by judge, rival and sample."""
    sides = [table[table["replied"] & ~table["bystander"]] for table in (a, b)]
    if not all(len(side) for side in sides):
        raise InputError("One side has no verdict with a reply. Check the runs and the levels.")
    common, numbers, contrast = _match(settings(sides[0]), settings(sides[1]))
    sides = [
        side.assign(setting=side["setting"].map(number), second=second)
        for side, number, second in zip(sides, numbers, (False, True), strict=True)
    ]
    both = stack(sides).reset_index(drop=True)
    shared = both["second"].groupby(groups(both, _CONTEST)[0]).transform("nunique") == 2
    if not shared.any():
        raise InputError(
            "The two sides share no case. They need the same dataset, conditions, judge, rival "
            "and sample id, but for conditions that each side holds at a single level."
        )
    parts = [part for _, rows in by_study(both[shared]) for part in _differences(rows)]
    found = pd.concat(parts, ignore_index=True).sort_values([*CELL, "metric"], ignore_index=True)
    families = [found["metric"], found["generator"] == ALL]
    found["q"] = found.groupby(families)["p"].transform(benjamini_hochberg)
    alone = both.loc[~shared, "second"]
    return Comparison(found, common, contrast, (int((~alone).sum()), int(alone.sum())))


def _match(
    a: pd.DataFrame, b: pd.DataFrame
) -> tuple[pd.DataFrame, list[pd.Series[int]], dict[str, tuple[str, str]]]:
    contrast = {
        name: (a[name].iloc[0], b[name].iloc[0])
        for name in a.columns.intersection(b.columns).drop(["suite", "study", "dataset"])
        if a[name].nunique() == b[name].nunique() == 1 and a[name].iloc[0] != b[name].iloc[0]
    }
    if "options" in contrast or "format" in contrast:
        raise InputError(
            "The two sides differ in format or options, so their cases cannot be paired. "
            "Put both in one `selfrec report`, which plots them on one scale."
        )
    names = list(dict.fromkeys([*a.columns, *b.columns]))
    keys = [name for name in names if name in a and name in b and name not in ("suite", *contrast)]
    if (a["dataset"] == "").all() or (b["dataset"] == "").all():
        keys.remove("dataset")
    if a.duplicated(keys).any() or b.duplicated(keys).any():
        # What tells one side's settings apart has to match too, or they would be pooled.
        keys = [name for name in names if name not in contrast]
    both = pd.concat([a, b], keys=[0, 1]).fillna("")
    both[[name for name in names if name not in keys]] = ""
    number, first = groups(both, keys)
    numbers = [pd.Series(number[: len(a)], a.index), pd.Series(number[len(a) :], b.index)]
    return both.iloc[first].reset_index(drop=True), numbers, contrast


def _differences(rows: pd.DataFrame) -> list[pd.DataFrame]:
    observed: dict[tuple[str, bool], list[pd.DataFrame]] = {}
    for second, side in rows.groupby("second"):
        for measure in observations(side):
            marked = measure.rows.assign(second=second)
            observed.setdefault((measure.metric, measure.is_rate), []).append(marked)
    defaults = {"stratum": 0, "needed": 1, "copied": False}
    return [
        difference(
            pd.concat([part.assign(**(defaults | dict(part))) for part in parts]),
            CELL,
            is_rate=is_rate,
        ).assign(metric=metric)
        for (metric, is_rate), parts in observed.items()
    ]
