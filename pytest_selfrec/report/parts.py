"""Pieces that several sections use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, cast

import pandas as pd

from pytest_selfrec.analysis.labels import interval, listing
from pytest_selfrec.report import plots
from pytest_selfrec.report.blocks import Plot

_SERIES_A_PLOT = 6


def by_setting(frame: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame]]:
    return cast("Iterator[tuple[int, pd.DataFrame]]", iter(frame.groupby("setting")))


def records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.to_dict("records")


def scores(rows: pd.DataFrame) -> str:
    """``0.612 [0.550, 0.670] for a and ...``, in the order of the rows."""
    return listing(
        f"{interval(row['value'], row['low'], row['high'])} for {row['evaluator']}"
        for row in records(rows)
    )


def places(rows: pd.DataFrame, labels: Mapping[int, str], note: str = "") -> str:
    """``a (UT PW Rec, 35%) and ...``, each judge once. ``note`` formats the row's columns."""
    several = len(labels) > 1
    named = []
    counts = rows["evaluator"].value_counts()
    for row in records(rows.drop_duplicates("evaluator")):
        more = counts[row["evaluator"]] - 1
        parts = [
            labels[row["setting"]] * several,
            note.format(**row),
            f"and {more:,} more" * bool(more),
        ]
        detail = ", ".join(filter(None, parts))
        named.append(f"{row['evaluator']} ({detail})" if detail else row["evaluator"])
    return listing(named)


def dot_plots(
    kind: str, rows: pd.DataFrame, labels: Mapping[int, str], axis: str, reference: float
) -> list[Plot]:
    """Each judge's value and interval, with a few settings to a plot."""
    rows = rows.assign(series=rows["setting"].map(labels)).dropna(subset="value")
    numbers = sorted(set(rows["setting"]))
    title = f"{kind.replace('-', ' ').capitalize()} by judge, with 95% intervals"
    found = []
    for start in range(0, len(numbers), _SERIES_A_PLOT):
        part = rows[rows["setting"].isin(numbers[start : start + _SERIES_A_PLOT])]
        draw = partial(plots.dots, part.sort_values("setting"), title, axis, reference)
        found.append(Plot(kind=kind, title=title, draw=draw))
    return found
