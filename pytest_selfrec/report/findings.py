"""Findings: the record of one, the order in which they are told, and the words for their figures.

The terminal, Markdown and the page all show what ``ranked`` returns.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pytest_selfrec.analysis.labels import aside, interval, listing
from pytest_selfrec.analysis.observations import is_widened
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Filters, together
from pytest_selfrec.stats.estimates import SIGNIFICANT, benjamini_hochberg
from pytest_selfrec.stats.frames import records

Row = dict[Any, Any]
NO_LENGTHS = "The texts' lengths are unknown, so a taste for long or short texts may be the cause."
"""What is said of a bias that could not be adjusted for length, instead of calling it clear."""
ADD_LENGTHS = "Add the texts, or their lengths."
_NAMED = 4
_MOST_LISTED = 8
_MOST_REMARKS = 8


class Matters(IntEnum):
    """How much a finding matters, the most first."""

    CHOICE = auto()
    """Which judge to use."""
    FIX = auto()
    """What a candidate did to the faults that it was to mend."""
    OVERRATING = auto()
    """A judge's figure for an author clearly differs from the labels'."""
    AB_REVERSED = auto()
    """The labels clearly put the other of two authors ahead."""
    FAVOURITISM = auto()
    """A judge clearly favours its own or its relatives' texts."""
    FAULT = auto()
    """Any other clear fault of a judge's."""
    AB_RESULT = auto()
    """Any other answer on whether the lead of one of two authors stands."""
    SUSPICION = auto()
    """A judge may favour its own or its relatives' texts."""
    NO_FAVOURITISM = auto()
    UNTESTED = auto()
    """Why favouritism could not be measured."""
    CHECK = auto()
    """What bears out the test for favouritism: its placebo, and the labels."""
    RANKING = auto()
    RESULT = auto()
    """Any other clear result."""
    HINT = auto()
    """Something else that may explain a result."""
    DOUBT = auto()
    """A result that may be luck, or due to lost verdicts."""
    BACKGROUND = auto()
    """Where a background finding stands among other suites' findings."""
    REMARK = auto()
    """A null or a remark. Only these may be left out."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One of the statements with which a report opens."""

    text: str
    """What was found, with its figures and their intervals in words."""
    matters: Matters = Matters.REMARK
    is_clear: bool = False
    """Whether it stands after every doubt. Of findings that matter alike, these come first."""
    weight: float = 1
    """Orders the rest. It is above 1 for a study's main question."""
    lead: float = 0
    """How far its interval lies from its reference, such as chance. It adds to the weight."""
    who: str = ""
    """The judge whose figure it opens with."""
    what: str = ""
    """That figure's metric."""
    value: float | None = None
    interval: tuple[float, float] | None = None
    """The ends of that figure's 95% interval."""
    verdicts: Filters | None = None
    """The filters that list the verdicts behind it."""
    parts: Sequence[Finding] = ()
    """Each of its figures told alone, where the text only counts some. The page lists them."""
    remedy: str = ""
    """A sentence on what the reader can do about it."""
    null: str = ""
    """Where nothing was found: what was looked for, and how large it could be, as a phrase."""
    is_background: bool = False
    """Whether it answers its own study's question, but follows other suites' clear results."""

    @classmethod
    def on(cls, row: Row, text: str, matters: Matters, **more: Any) -> Finding:
        """A finding on one figure. With ``leads`` in its row, it leads to the verdicts."""
        known: dict[str, Any] = {"who": row["name"], "what": row.get("metric", "")}
        if pd.notna(row.get("value")):
            known["value"] = float(row["value"])
        if pd.notna(row.get("low")) and pd.notna(row.get("high")):
            known["interval"] = (float(row["low"]), float(row["high"]))
        if isinstance(row.get("leads"), dict):
            known["verdicts"] = row["leads"]
        if matters in (Matters.FAVOURITISM, Matters.FAULT, Matters.SUSPICION, Matters.RESULT):
            known |= {"lead": row["lead"], "is_clear": bool(row["clear"])}
        return cls(text=text, matters=matters, **(known | more))

    def __str__(self) -> str:
        return f"{self.text} {self.remedy}" if self.remedy else self.text

    def among_others(self, title: str) -> Finding:
        """The finding in a report on several suites, where its part has this title."""
        titled = replace(self, text=f"{title}: {self.text}")
        if self.is_background and self.matters < Matters.BACKGROUND:
            return replace(titled, matters=Matters.BACKGROUND, is_clear=False, weight=1, lead=0)
        return titled


def as_findings(said: Iterable[Finding | str]) -> list[Finding]:
    """A section's findings. Plain text is a remark."""
    return [Finding(text=it) if isinstance(it, str) else it for it in said]


def ranked(sections: Iterable[Iterable[Finding | str]]) -> list[Finding]:
    """Some sections' findings: those that matter most first, and then each one's first remarks."""
    results, remarks = list[Finding](), list[Finding]()
    for found in map(as_findings, sections):
        results += [it for it in found if it.matters != Matters.REMARK]
        remarks += few([it for it in found if it.matters == Matters.REMARK], _MOST_REMARKS)
    return sorted(results, key=_rank) + remarks


def _rank(finding: Finding) -> tuple[Matters, bool, float]:
    return finding.matters, not finding.is_clear, -finding.weight * (1 + 4 * finding.lead)


def ranked_together(
    studies: Iterable[tuple[str, Sequence[Sequence[Finding | str]]]],
    others: Iterable[Iterable[Finding | str]],
) -> list[Finding]:
    """The findings of several studies, each with its title and sections, and some ``others``.

    Each study's main result comes first, even a null, so that no study buries another's answer.
    """
    main_results, rest = [], []
    for title, sections in studies:
        found = [as_findings(section) for section in sections]
        if not (in_order := ranked(found)):
            continue
        main = next((it for it in in_order if it.matters < Matters.RESULT or it.weight > 1), None)
        main = main or in_order[0]
        main_results.append(main.among_others(title))
        rest += [[it.among_others(title) for it in part if it is not main] for part in found]
    return sorted(main_results, key=_rank) + ranked([*rest, *others])


def null_phrase(what: str, rows: pd.DataFrame, reach: Any, unit: str = "") -> str:
    """A finding's ``null``. ``reach`` is how far from fair each row's interval goes."""
    if pd.isna(reach).any():
        return ""
    names = list(dict.fromkeys(rows["name"]))
    who = listing(names) if len(names) < _NAMED else plural(len(names), "judge")
    return f"{what} by {who} (at most {rounded_up(max(reach))}{unit and f' in {unit}'})"


def nulls_together(nulls: Sequence[Finding]) -> Finding:
    """One sentence for findings that each have a ``null``. The page lists them whole."""
    phrases = [it.null for it in nulls[:_MOST_LISTED]]
    if rest := len(nulls) - len(phrases):
        phrases.append(f"{rest:,} more")
    text = f"These were looked for, and none is clear: {'; '.join(phrases)}."
    return Finding(text=text, matters=Matters.CHECK, weight=0, parts=nulls, is_background=True)


def few(said: Sequence[Finding | str], most: int) -> list[Finding]:
    """The first of some statements, and a count of the rest."""
    kept = list(said[:most])
    if len(said) > most:
        kept.append(f"{len(said) - most:,} more like these are left out.")
    return as_findings(kept)


def assessed(rows: pd.DataFrame, reference: Any) -> pd.DataFrame:
    """The rows that have a value, each set against its reference, such as chance.

    ``lead`` is how far the interval lies from the reference, ``side`` is 1 above it and -1 below,
    and a row is ``clear`` if it has a lead that Benjamini-Hochberg over all the rows leaves.
    """
    rows = rows.assign(reference=reference)[rows["value"].notna().to_numpy()]
    value, low, high, level = (
        rows[name].to_numpy(dtype=float) for name in ("value", "low", "high", "reference")
    )
    gap = value - level
    lead = np.where(level - high > low - level, level - high, low - level)
    if "q" not in rows:
        z = 1.96 * np.abs(gap) / np.maximum(np.abs(gap) - lead, 1e-12)
        rows = rows.assign(q=benjamini_hochberg(2 * special.ndtr(-z)))
    lead = np.where(lead > 1e-9, lead, 0)
    return rows.assign(lead=lead, side=np.sign(gap), clear=(lead > 0) & (rows["q"] < SIGNIFICANT))


def _digits(row: Row, scale: float, fewest: int) -> int:
    """As many decimals as show that the interval excludes the reference, where it does."""
    excludes, ends = row.get("lead", 0) > 0, (row["low"], row["high"])
    for digits in range(fewest, fewest + 3):
        if 0 < row["high"] - row["low"] < 10**-digits / scale:
            continue
        if not excludes or all(
            round(scale * end, digits) != round(scale * row["reference"], digits) for end in ends
        ):
            break
    return digits


def _number(value: float, digits: int) -> str:
    return f"{round(value, digits) + 0:.{digits}f}"


def with_interval(value: str, low: str, high: str) -> str:
    """``0.78 (95% interval 0.64 to 0.88)``: how every sentence and tip words an interval."""
    return f"{value} (95% interval {low} to {high})"


def _worded(row: Row, scale: float, digits: int, unit: str) -> str:
    value, low, high = (_number(scale * row[end], digits) for end in ("value", "low", "high"))
    if math.isnan(row["low"]):
        return f"{value}{unit}"
    return with_interval(f"{value}{unit}", low, high)


def percent(row: Row, unit: str = "") -> str:
    """``96% of pairs (95% interval 95 to 97)``, where ``unit`` is `` of pairs``."""
    return _worded(row, 100, _digits(row, 100, 0), f"%{unit}")


def points(row: Row) -> str:
    """``12 percentage points (95% interval 3 to 21)``, for a difference between shares."""
    return _worded(row, 100, _digits(row, 100, 0), " percentage points")


def decimal(row: Row, unit: str = "") -> str:
    """``0.78 (95% interval 0.64 to 0.88)``."""
    return _worded(row, 1, _digits(row, 1, 2), unit)


def change(row: Row) -> str:
    """``+0.08 (95% interval 0.03 to 0.12)``."""
    return f"+{decimal(row)}" if row["value"] > 0 else decimal(row)


def rounded_up(bound: float) -> str:
    """A bound to two decimals, never made to look smaller than it is."""
    return f"{max(math.ceil(100 * bound - 1e-9), 1) / 100:.2f}"


def share(value: float) -> str:
    """A percentage that is 0% or 100% only if it is exactly that."""
    if 0 < value < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= value < 1 else f"{value:.0%}"


def allowance(row: Row) -> str:
    """A sentence to follow a figure whose interval was widened for lost verdicts; else nothing."""
    if row.get("widened") is not True:
        return ""
    return (
        f" That may be due to lost verdicts: {share(row['lost'])} of its cases have none, and the "
        "interval allows for any answer on those."
    )


def scores(rows: pd.DataFrame) -> str:
    """``0.612 [0.550, 0.670] for a and ...``, in the order of the rows."""
    return listing(
        f"{interval(row['value'], row['low'], row['high'])} for {row['evaluator']}"
        for row in records(rows)
    )


def places(rows: pd.DataFrame, words: Mapping[int, str], note: str = "") -> str:
    """``a (preference: 35%; also in 2 other settings) and ...``, each judge once.

    ``note`` formats the columns of a judge's first row, whose setting is named if there are others.
    """
    named = []
    settings = rows.groupby("evaluator", observed=True)["setting"].nunique()
    for row in records(rows.drop_duplicates("evaluator")):
        where = words[row["setting"]] if len(words) > 1 else ""
        detail = ": ".join(filter(None, [where, note.format(**row)]))
        if others := int(settings[row["evaluator"]]) - 1:
            detail += f"; also in {plural(others, 'other setting')}"
        named.append(row["evaluator"] + aside(detail))
    return listing(named)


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
    matters: Matters = Matters.RESULT
    """How much a clear result matters."""
    caveat: str = ""
    """A sentence that ends each clear finding."""
    looked_for: str = ""
    """The fault as a noun, if its nulls may share a sentence with others'."""

    def findings(self, rows: pd.DataFrame, *, has_others: bool = False) -> Iterator[Finding]:
        """Sentences on all the rows. The metric ``has_others`` if some were told elsewhere."""
        if not len(rows):
            return
        yield from self.clear(rows)
        if len(doubtful := rows[~rows["clear"] & (rows["lead"] > 0)]):
            first, *rest = records(doubtful.sort_values("lead", ascending=False))
            text = f"{self.say(first)}. Among so many figures that may be luck."
            text += self._likewise(first, rest)
            yield self._on([first, *rest], text, Matters.DOUBT)
        unsure = is_widened(rows)
        if unsure.any():
            first, *rest = records(rows[unsure].sort_values("lost", ascending=False))
            text = f"{self.say(first)}.{allowance(first)}"
            text += self._likewise(first, rest)
            yield self._on([first, *rest], text, Matters.DOUBT)
        if len(nulls := rows[(rows["lead"] == 0) & ~unsure]):
            text = self._nulls(nulls, has_others or len(nulls) < len(rows))
            verdicts, null = together(nulls.get("leads", ())), ""
            if self.looked_for:
                ends = nulls[["low", "high"]].sub(nulls["reference"], axis=0)
                null = null_phrase(self.looked_for, nulls, ends.abs().max(axis=1))
            yield Finding(text=text, weight=self.weight, verdicts=verdicts, null=null)

    def clear(self, rows: pd.DataFrame) -> Iterator[Finding]:
        if not rows["clear"].any():
            return
        for _, alike in rows[rows["clear"]].groupby(["group", "side"], observed=True):
            first, *rest = records(alike.sort_values("lead", ascending=False))
            rest.sort(key=lambda it: -it["side"] * it["value"])
            text = f"{self.say(first)}."
            if rest:
                text += f" Clear too: {self._figures(rest)}."
            text = f"{text} {self.caveat}".strip()
            yield self._on([first, *rest], text, self.matters, parts=self._parts([first, *rest]))

    def _on(self, rows: list[Row], text: str, matters: Matters, **more: Any) -> Finding:
        """A finding that opens with the first row's figure, and leads to every row's verdicts."""
        verdicts = together(row.get("leads") for row in rows)
        return Finding.on(rows[0], text, matters, weight=self.weight, verdicts=verdicts, **more)

    def _parts(self, rows: list[Row]) -> list[Finding]:
        """A finding on each row, if a sentence cannot name them all."""
        if len(rows) - 1 <= _MOST_LISTED:
            return []
        return [Finding.on(row, f"{self.say(row)}.", Matters.RESULT) for row in rows]

    def _figures(self, rows: list[Row]) -> str:
        return listing((f"{it['name']} at {self._plain(it['value'])}" for it in rows), _MOST_LISTED)

    def _likewise(self, first: Row, rest: list[Row]) -> str:
        """A sentence on the other figures in the same doubt. Other groups' are only counted."""
        if not rest:
            return ""
        if all(it["group"] == first["group"] for it in rest):
            return f" The same doubt holds for {self._figures(rest)}."
        names = listing(dict.fromkeys(it["name"] for it in rest))
        return f" The same doubt holds for {plural(len(rest), 'other figure')}, of {names}."

    def _nulls(self, rows: pd.DataFrame, are_the_rest: bool) -> str:
        each = records(rows)
        if len(each) == 1:
            return f"{self.say(each[0])}. That cannot be told from {self.reference}."
        other = "other " if are_the_rest else ""
        none = f"none of the {other}{len(rows):,} results"
        if len(rows) == 2:
            none = f"neither {other}result"
        text = f"{self.subject}, {none} can be told from {self.reference}"
        if len(rows) <= _NAMED and rows["group"].nunique() == 1:
            figure = percent if self.is_share else decimal
            figures = listing(f"{figure(it)} for {it['name']}" for it in each)
            return f"{text}: {figures}."
        ends = rows[["low", "high"]].sub(rows["reference"], axis=0)
        if ends.isna().any(axis=None):
            return f"{text}, but some rest on too few samples to rule anything out."
        most = max(1, math.ceil(100 * float(ends.abs().to_numpy().max()) - 1e-9))
        bound = plural(most, "percentage point") if self.is_share else f"{most / 100:.2f}"
        return f"{text}: by their 95% intervals, each is at most {bound} from it."

    def _plain(self, value: float) -> str:
        return f"{value:.0%}" if self.is_share else _number(value, 2)
