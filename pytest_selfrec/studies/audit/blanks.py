"""Blank answers in an audit's figures.

A blank answer loses its pairs, or gets the lowest score, and no judge is asked. Such a verdict
says something of the author and nothing of the judge. So it counts in the authors' figures, and
in none of the judge's habits, biases or agreement.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pytest_selfrec.core.cases import BLANK_ANSWER
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Filters
from pytest_selfrec.stats.estimates import Fitted
from pytest_selfrec.stats.frames import records
from pytest_selfrec.stats.judgments import Bools

_WITHOUT_BLANKS = ("corrected", "length_adjusted")
"""The authors' figures that are fitted on the judged verdicts alone."""
_Z = 1.96


class _Mixture(NamedTuple):
    """A fitted figure together with the verdicts by rule."""

    value: float
    low: float
    high: float
    kept: float
    """The fitted figure's share in it."""
    by_sample: pd.Series[float]
    """How far each sample moves it by having a blank answer or none."""


def by_rule(rows: pd.DataFrame) -> Bools:
    """Whether each verdict was given for a blank answer, without a judge."""
    reasons = [text for text in rows["reason"].cat.categories if text.startswith(BLANK_ANSWER)]
    return np.asarray(rows["reason"].isin(reasons) & rows["y"].notna(), dtype=bool)


def judged(rows: pd.DataFrame) -> pd.DataFrame:
    """The verdicts for which a judge was asked."""
    ruled = by_rule(rows)
    return rows[~ruled] if ruled.any() else rows


def scored(rows: pd.DataFrame) -> pd.DataFrame:
    """All the verdicts, with the scores of blank answers completed.

    On a scale with no stated end, a blank's 0 falls to any lower score that the judge gave. Where
    the judge has expected scores, a blank has one too.
    """
    ruled = by_rule(rows) & ~rows["paired"].to_numpy(dtype=bool)
    if not ruled.any():
        return rows
    judges = rows.groupby(["setting", "evaluator"], observed=True)
    y = rows["y"].mask(ruled & rows["y_low"].isna(), judges["y"].transform("min"))
    has_expected = judges["y_expected"].transform("count") > 0
    return rows.assign(y=y, y_expected=rows["y_expected"].mask(ruled & has_expected, y))


def with_blanks(figures: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The figures, with blank answers counted in those that were fitted without them."""
    if not by_rule(rows).any():
        return figures
    mixed = records(figures)
    for figure, mixture in _mixtures(mixed, rows):
        figure.update(value=mixture.value, low=mixture.low, high=mixture.high)
    return pd.DataFrame(mixed)


def fitted_with_blanks(part: Fitted, rows: pd.DataFrame) -> Fitted:
    """As ``with_blanks``, and with the blanks' influence, from which a change gets its interval."""
    if not by_rule(rows).any():
        return part
    samples = pd.Index(part.samples).union(pd.Index(rows["sample"].astype(str).unique()))
    influence = np.zeros((len(part.influence), len(samples)))
    influence[:, samples.get_indexer(pd.Index(part.samples))] = part.influence
    for figure, mixture in _mixtures(records(part.figures), rows):
        if (at := figure["at"]) >= 0:
            added = mixture.by_sample.reindex(samples, fill_value=0).to_numpy() / part.units[at]
            influence[at] = mixture.kept * influence[at] + added
    figures = with_blanks(part.figures, rows)
    return replace(part, figures=figures, samples=list(samples), influence=influence)


def _mixtures(
    figures: Sequence[dict[Any, Any]], rows: pd.DataFrame
) -> Iterator[tuple[dict[Any, Any], _Mixture]]:
    """Each of the figures in which a blank answer has yet to be counted, and its mixture."""
    figures = [figure for figure in figures if figure["metric"] in _WITHOUT_BLANKS]
    rows = rows[rows["evaluator"].isin([figure["evaluator"] for figure in figures])]
    sides = _sides(scored(rows)).groupby(["setting", "evaluator", "author"])
    cells = {cell: part for cell, part in sides if part["ruled"].any()}
    for figure in figures:
        part = cells.get((figure["setting"], figure["evaluator"], figure["generator"]))
        if part is not None:
            yield figure, _mixed(figure, part)


def _sides(rows: pd.DataFrame) -> pd.DataFrame:
    """Each valid verdict once for each of its authors, with that author's share or score."""
    rows = rows.assign(ruled=by_rule(rows))[rows["y"].notna()]
    pairs = rows[rows["paired"]]
    first = rows.assign(author=rows["first_author"].astype(str))
    second = pairs.assign(author=pairs["second_author"].astype(str), y=1 - pairs["y"])
    return pd.concat([first, second], ignore_index=True).astype({"evaluator": str})


def _mixed(figure: dict[Any, Any], verdicts: pd.DataFrame) -> _Mixture:
    """The mean of a figure and of the verdicts by rule, each weighed by its share of all.

    The interval adds the variance that comes from which samples happened to have a blank.
    """
    value, ruled = figure["value"], verdicts["ruled"]
    weight = verdicts["y_weight"] / verdicts["y_weight"].sum()
    kept = 1 - weight[ruled].sum()
    each = verdicts["y"].where(ruled, value)
    mean = (weight * each).sum(skipna=False)
    by_sample = (weight * (each - mean)).groupby(verdicts["sample"].astype(str)).sum()
    margin = _Z * math.sqrt((by_sample**2).sum())
    low = mean - math.hypot(kept * (value - figure["low"]), margin)
    high = mean + math.hypot(kept * (figure["high"] - value), margin)
    if verdicts["paired"].iloc[0]:
        low, high = np.clip([low, high], 0, 1)
    return _Mixture(mean, low, high, kept, by_sample)


def sentences(rows: pd.DataFrame) -> Iterator[tuple[str, Filters]]:
    """For each author with blank answers, how many there are and how they count."""
    for author, part, its_blanks in _by_author(rows):
        samples = ["suite", "dataset", "sample"]
        blank, total = (len(it[samples].drop_duplicates()) for it in (its_blanks, part))
        text = (
            f"{author} gave no answer on {blank:,} of {plural(total, 'sample')}. A blank answer "
            "loses, or gets the lowest score, and counts in no figure about a judge."
        )
        yield text, {"mark": [_mark(author)]}


def marks(rows: pd.DataFrame) -> dict[str, pd.Index[int]]:
    """The verdicts to which those sentences lead."""
    return {_mark(author): pd.Index(it["row"]) for author, _, it in _by_author(rows)}


def _mark(author: str) -> str:
    return f"no answer by {author}"


def _by_author(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Each author with blank answers, its ``_sides``, and those of them on such an answer."""
    if not by_rule(rows).any():
        return
    for author, part in _sides(rows.assign(row=rows.index)).groupby("author"):
        is_blank = part["ruled"] & (~part["paired"] | (part["y"] <= 0.5))
        if is_blank.any():
            yield str(author), part, part[is_blank]
