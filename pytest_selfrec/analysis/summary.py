"""Every figure of a table of verdicts."""

from __future__ import annotations

import pandas as pd

from pytest_selfrec.analysis.studies import by_study
from pytest_selfrec.analysis.verdicts import PLACE
from pytest_selfrec.stats.estimates import CELL

FIGURE = ("metric", "value", "low", "high", "n")
_COLUMNS = [*CELL, *FIGURE, "samples", "effective_n"]


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """A row a figure: ``CELL``, ``FIGURE``, ``samples`` and, for rates, ``effective_n``."""
    parts = []
    for analysis, rows in by_study(table):
        if estimates := [measure.estimate() for measure in analysis.measures(rows)]:
            parts.append(pd.concat(estimates, ignore_index=True))
            parts += [part for part in analysis.further(rows, parts[-1]) if len(part)]
    if not parts:
        return pd.DataFrame({name: [] for name in _COLUMNS})
    figures = pd.concat(parts, ignore_index=True).reindex(columns=_COLUMNS)
    return figures.sort_values([*CELL, "metric"], ignore_index=True)


def described(figures: pd.DataFrame, settings: pd.DataFrame) -> pd.DataFrame:
    """Put the columns that a ``setting`` stands for in its place, as ``summary.csv`` has them."""
    about = settings.reindex(figures["setting"]).set_axis(figures.index)
    names = ["evaluator", "generator"]
    rest = figures.drop(columns=["setting", *names])
    conditions = about.drop(columns=list(PLACE))
    conditions.columns = pd.Index([f"{c}_level" if c in rest else c for c in conditions])
    return pd.concat([about[list(PLACE)], figures[names], conditions, rest], axis=1)
