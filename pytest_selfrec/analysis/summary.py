"""Every figure of a table of verdicts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis import peers
from pytest_selfrec.analysis.hooks import Estimate, Reporting, has_hook
from pytest_selfrec.analysis.observations import (
    LOSS_COLUMNS,
    invalid,
    observe,
    widened_by_share,
    with_all,
)
from pytest_selfrec.analysis.verdicts import PLACE, as_read, by_study, called
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.stats.estimates import CELL, Measure, Part
from pytest_selfrec.stats.frames import dtype_of, with_plain_names

FIGURE = ("metric", "value", "low", "high", "n")
WORKING = ("df", *LOSS_COLUMNS)
"""Columns that only some figures have, which serve gates and sentences and are never written."""
_COLUMNS = [*CELL, *FIGURE, "samples", "effective_n", *WORKING]


def summarise(table: pd.DataFrame, metrics: Collection[str] | None = None) -> pd.DataFrame:
    """A row a figure: ``CELL``, ``FIGURE``, ``samples`` and, for rates, ``effective_n``.

    Those that are read against chance also have the ``LOSS_COLUMNS``, and a bias has the
    ``df`` of its t interval. With ``metrics``, other rates and means are left out.
    """
    wanted = (
        part
        for part in measured(table)
        if metrics is None or not isinstance(part, Measure) or part.metric in metrics
    )
    return figures_of(wanted, table)


def figures_of(parts: Iterable[Part], table: pd.DataFrame) -> pd.DataFrame:
    """As ``summarise``, from what has been ``measured`` of the table."""
    frames = [part if isinstance(part, pd.DataFrame) else part.estimate() for part in parts]
    if not (frames := [frame for frame in frames if len(frame)]):
        return pd.DataFrame({name: [] for name in _COLUMNS})
    figures = with_plain_names(pd.concat(frames, ignore_index=True).reindex(columns=_COLUMNS))
    names = [*table["evaluator"].cat.categories, *figures["evaluator"], *figures["generator"]]
    named = dtype_of(sorted(set(names)))
    for column in ("evaluator", "generator"):
        figures[column] = figures[column].astype(named)
    return figures.sort_values([*CELL, "metric"], ignore_index=True)


def measured(table: pd.DataFrame) -> Iterator[Part]:
    """What the studies make of their rows: observations to average, and finished figures."""
    for study, rows in by_study(table):
        yield from called(study, study.measure_table, _part, rows)


def observations(table: pd.DataFrame) -> Iterator[Measure]:
    """The metrics that are rates or means, each with its observations."""
    return (part for part in measured(table) if isinstance(part, Measure))


def _part(found: Any) -> Part:
    if not isinstance(found, Part):
        raise TypeError(f"it gave a {type(found).__name__}, not a DataFrame")
    if isinstance(found, pd.DataFrame) and len(found):
        for name in (*CELL, "metric", "value", "n"):
            if name not in found:
                raise TypeError(f"its figures have no column {name!r}")
    part: Part = found
    return part


def measure_each_setting(study: type[Reporting], rows: pd.DataFrame) -> Iterator[Part]:
    """The figures of a study's ``measure``, and the generic ones that it does not replace."""
    own = _estimates(study, rows) if has_hook(study, "measure") else pd.DataFrame({"metric": []})
    rows = rows[~rows["bystander"]]
    hit = (rows["outcome"] == "hit").where(rows["outcome"].isin(["hit", "miss"]))
    for metric, y in (("accuracy", hit), ("invalid_rate", invalid(rows))):
        if len(rows) and metric not in set(own["metric"]):
            yield Measure(metric, with_all(observe(rows, y)))
    yield own


def _estimates(study: type[Reporting], rows: pd.DataFrame) -> pd.DataFrame:
    plain, records = as_read(rows), []
    for setting in np.unique(rows["setting"]):
        part = plain[rows["setting"].to_numpy() == setting].reset_index(drop=True)
        samples = part["sample"].nunique()
        estimates = called(study, study.measure, _cells, part)
        records += [(setting, *cells, samples) for cells in estimates]
    figures = pd.DataFrame(records, columns=[*CELL, *FIGURE, "samples"])
    if len(twice := figures[figures.duplicated([*CELL, "metric"])]):
        raise InputError(
            f"{study.__name__}.measure gives {twice['metric'].iloc[0]} twice for "
            f"{twice['evaluator'].iloc[0]}. Tell the two apart by generator or metric."
        )
    return figures


def _cells(found: Any) -> tuple[Any, ...]:
    if not isinstance(found, Estimate):
        raise TypeError(f"it gave a {type(found).__name__}, not an Estimate")
    names = (found.evaluator, found.generator, found.metric)
    return *map(str, names), *found.numbers(), int(found.n)


def described(figures: pd.DataFrame, settings: pd.DataFrame) -> pd.DataFrame:
    """Put the columns that a ``setting`` stands for in its place, as ``summary.csv`` has them."""
    about = settings.reindex(figures["setting"]).set_axis(figures.index)
    names = ["evaluator", "generator"]
    rest = figures.drop(columns=["setting", *names, *WORKING], errors="ignore")
    conditions = about.drop(columns=list(PLACE))
    conditions.columns = pd.Index([f"{c}_level" if c in rest else c for c in conditions])
    return pd.concat([about[list(PLACE)], figures[names], conditions, rest], axis=1)


def against_peers(table: pd.DataFrame, figures: pd.DataFrame) -> pd.DataFrame:
    """A row for each model, each predictor that is itself, and each peer, the chosen one first.

    An interval is ``widened`` if the ``lost`` share of its items could explain its lead. A study
    may give a row ``leads``: the filters that list its verdicts in the page.
    """
    found = [
        row
        for study, rows in by_study(table)
        for row in study.against_peers(rows, figures[figures["setting"].isin(rows["setting"])])
    ]
    leads = pd.DataFrame(found, columns=[*peers.COLUMNS, "leads"])
    if not found:
        return leads
    leads = leads.astype(dict.fromkeys(("low", "high", "lost"), float))
    return widened_by_share(leads, 0, -1, 1)
