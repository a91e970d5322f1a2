"""Telling figures as sentences: every clear result, strongest first, and the nulls as a bound."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Finding
from pytest_selfrec.stats.estimates import SIGNIFICANT, benjamini_hochberg

Row = dict[Any, Any]
_NAMED = 4


def assessed(rows: pd.DataFrame, reference: Any) -> pd.DataFrame:
    """The rows that have a value, each set against its reference, such as chance.

    ``lead`` is how far the interval lies from the reference, ``side`` is 1 above it and -1 below,
    and a row is ``clear`` if it has a lead that Benjamini-Hochberg over all the rows leaves.
    """
    rows = rows.assign(reference=reference).dropna(subset="value")
    gap = rows["value"] - rows["reference"]
    lead = (rows["low"] - rows["reference"]).clip(lower=rows["reference"] - rows["high"])
    if "q" not in rows:
        z = 1.96 * gap.abs() / (gap.abs() - lead).clip(lower=1e-12)
        rows = rows.assign(q=benjamini_hochberg(2 * special.ndtr(-z.to_numpy(dtype=float))))
    lead = lead.where(lead > 1e-9, 0)
    return rows.assign(lead=lead, side=np.sign(gap), clear=(lead > 0) & (rows["q"] < SIGNIFICANT))


def _digits(row: Row, scale: float, fewest: int) -> int:
    """As many decimals as show that the interval excludes the reference, where it does."""
    ends = (row["low"], row["high"]) if row.get("lead", 0) > 0 else ()
    for digits in range(fewest, fewest + 3):
        if 0 < row["high"] - row["low"] < 10**-digits / scale:
            continue
        if all(
            round(scale * end, digits) != round(scale * row["reference"], digits) for end in ends
        ):
            break
    return digits


def _number(value: float, digits: int) -> str:
    return f"{round(value, digits) + 0:.{digits}f}"


def percent(row: Row, unit: str = "") -> str:
    """``96% of pairs (95% interval 95 to 97)``, where ``unit`` is `` of pairs``."""
    digits = _digits(row, 100, 0)
    value, low, high = (_number(100 * row[end], digits) for end in ("value", "low", "high"))
    return f"{value}%{unit}" + f" (95% interval {low} to {high})" * (not math.isnan(row["low"]))


def decimal(row: Row, unit: str = "") -> str:
    """``0.78 (95% interval 0.64 to 0.88)``."""
    digits = _digits(row, 1, 2)
    value, low, high = (_number(row[end], digits) for end in ("value", "low", "high"))
    return f"{value}{unit}" + f" (95% interval {low} to {high})" * (not math.isnan(row["low"]))


@dataclass(frozen=True, kw_only=True)
class Telling:
    """How to word one metric. Its rows are ``assessed``, and have a ``name`` and a ``group``.

    A group's clear results on one side share a sentence, which begins with the strongest.
    """

    say: Callable[[Row], str]
    """One row as a sentence, with its figure and without a full stop."""
    subject: str
    """What the nulls are about, as the start of a sentence: ``Asked which text it wrote``."""
    reference: str = "chance"
    is_share: bool = True
    weight: float = 1
    """Above 1 for a study's main question."""

    def findings(self, rows: pd.DataFrame) -> Iterator[Finding]:
        yield from self.clear(rows)
        if len(doubtful := rows[~rows["clear"] & (rows["lead"] > 0)]):
            first, *rest = doubtful.sort_values("lead", ascending=False).to_dict("records")
            more = f", as may {len(rest):,} more like it" * bool(rest)
            yield Finding(f"{self.say(first)}. Among so many figures that may be luck{more}.", 0.01)
        if len(nulls := rows[rows["lead"] == 0]):
            yield Finding(self._nulls(nulls, len(nulls) < len(rows)))

    def clear(self, rows: pd.DataFrame) -> Iterator[Finding]:
        for _, alike in rows[rows["clear"]].groupby(["group", "side"], observed=True):
            first, *rest = alike.sort_values("lead", ascending=False).to_dict("records")
            names = listing((f"{it['name']} at {self._plain(it['value'])}" for it in rest), 8)
            others = f" Clear too: {names}." * bool(rest)
            yield Finding(f"{self.say(first)}.{others}", self.weight * (1 + 4 * first["lead"]))

    def _nulls(self, rows: pd.DataFrame, others: bool) -> str:
        records, ends = (
            rows.to_dict("records"),
            rows[["low", "high"]].sub(rows["reference"], axis=0),
        )
        if len(records) == 1:
            return f"{self.say(records[0])}. That cannot be told from {self.reference}."
        other = "other " * others
        none = (
            f"neither {other}result"
            if len(rows) == 2
            else f"none of the {other}{len(rows):,} results"
        )
        text = f"{self.subject}, {none} can be told from {self.reference}"
        if len(rows) <= _NAMED and rows["group"].nunique() == 1:
            figure = percent if self.is_share else decimal
            figures = listing(f"{figure(it)} for {it['name']}" for it in records)
            return f"{text}: {figures}."
        if ends.isna().any(axis=None):
            return f"{text}, but some rest on too few samples to rule anything out."
        most = max(1, math.ceil(100 * float(ends.abs().to_numpy().max()) - 1e-9))
        bound = plural(most, "percentage point") if self.is_share else f"{most / 100:.2f}"
        return f"{text}: by their 95% intervals, each is at most {bound} from it."

    def _plain(self, value: float) -> str:
        return f"{value:.0%}" if self.is_share else _number(value, 2)
