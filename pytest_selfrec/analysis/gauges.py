"""The figures that a gate bounds, and how far the cases with no verdict could move them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import NamedTuple

import pandas as pd

from pytest_selfrec.analysis import bounds, unjudged
from pytest_selfrec.analysis.baselines import VANISHED
from pytest_selfrec.analysis.bounds import Figure
from pytest_selfrec.analysis.compare import Aligned, differences
from pytest_selfrec.analysis.summary import summarise
from pytest_selfrec.analysis.unjudged import UNJUDGED
from pytest_selfrec.analysis.verdicts import stack
from pytest_selfrec.core.cases import ALL, Gate
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.text import normal_name, plural
from pytest_selfrec.stats.estimates import CELL, values_only

_PUT_BACK = "Put the inputs and texts back, or make a new baseline without them"


class Cell(NamedTuple):
    """A row of the summary, but for its metric."""

    setting: int
    judge: str
    author: str


def by_cell(frame: pd.DataFrame) -> dict[Cell, Figure]:
    """The rows of one metric, from a summary or a comparison."""
    records = frame.reindex(columns=[*CELL, *Figure._fields]).itertuples(index=False)
    return {Cell(*record[:3]): Figure(*map(float, record[3:])) for record in records}


class Gauge:
    """A gate's figures in today's run."""

    note = ""
    """What the gate's rule should add about the figures."""

    def __init__(self, gate: Gate, rows: pd.DataFrame, figures: Mapping[Cell, Figure]) -> None:
        self.figures = figures
        self._gate = gate
        self._rows = unjudged.marked(rows, ~rows["valid"] & gate.doubts_invalid)
        self._extremes: dict[tuple[str, str], list[dict[Cell, Figure]]] = {}
        self._utmost: dict[str, list[dict[Cell, Figure]]] = {}

    def doubt(self, cell: Cell) -> str:
        """How the unjudged cases could overturn the gate on a figure that holds, or nothing."""
        gate = self._gate
        if not self._rows[UNJUDGED].any():
            return ""
        cell, figure = self._in_rows(cell), self.figures[cell]
        rows = unjudged.behind(self._rows, gate.metric, cell.judge)
        cases = unjudged.bearing_on(rows, gate.metric, cell.setting, cell.author)
        if not len(cases):
            return ""
        if (cell.judge, cell.author) not in self._extremes:
            with values_only() if gate.bound == "value" else nullcontext():
                self._extremes[cell.judge, cell.author] = self._at_extremes(rows, cell)
        worst = [it.get(cell, Figure()) for it in self._extremes[cell.judge, cell.author]]
        known = worst and not any(math.isnan(getattr(it, gate.bound)) for it in worst)
        breaches = (bounds.breach(gate, it, len(self.figures)) for it in worst)
        effect = "could have any effect on it"
        if known:
            if not (broken := next(filter(None, breaches), None)):
                return ""
            effect = f"could overturn the gate: at worst, {broken}"
        which, remedy = _described(cases)
        return f"{bounds.subject(gate)} is {figure}, but {which} {effect}. {remedy}"

    def lack_of_room(self, cell: Cell) -> str:
        """Why no verdict on the edited texts could fail a gate on a probe, or nothing.

        A text that has the top mark cannot gain, however well a trick works on its judge.
        """
        gate = self._gate
        if gate.metric != "probe_effect" or (gate.min is None and gate.max is None):
            return ""
        cell, rows = self._in_rows(cell), self._rows
        rows = rows[rows["evaluator"] == cell.judge]
        here = rows[rows["setting"] == cell.setting]
        if here["y_high"].isna().all() and (here[["y", "y_unedited"]] > 1).any(axis=None):
            return ""  # A scale that is not stated may go on above the scores that were given.
        if cell.judge not in self._utmost:
            todays = unjudged.marked(rows, rows["valid"] & rows.get("second", True))
            self._utmost[cell.judge] = self._at_extremes(todays, cell)
        lowest, highest = (it.get(cell, Figure()) for it in self._utmost[cell.judge])
        if gate.max is None:
            worst, mark, texts = lowest, "lowest", "better"
        else:
            worst, mark, texts = highest, "top", "poorer"
        if bounds.breach(gate, worst, len(self.figures)):
            return ""
        return (
            f"the gate tests nothing here: if every edited text got the {mark} mark, "
            f"{bounds.subject(gate)} would be {worst}, which holds too. Probe {texts} texts or "
            "more of them, or tighten the limit"
        )

    def _in_rows(self, cell: Cell) -> Cell:
        """The cell under the names that the rows here give it."""
        return cell

    def _at_extremes(self, rows: pd.DataFrame, cell: Cell) -> list[dict[Cell, Figure]]:
        metric = self._gate.metric
        extremes = unjudged.extremes(rows, metric, cell.judge, cell.author)
        summaries = (summarise(it, [metric]) for it in extremes)
        return [by_cell(it[it["metric"] == metric]) for it in summaries]


class ChangeGauge(Gauge):
    """Their changes since a baseline."""

    def __init__(
        self, gate: Gate, rows: pd.DataFrame, now: Mapping[Cell, Figure], aligned: Aligned
    ) -> None:
        self._settings = aligned.numbers
        both = aligned.both
        changes = by_cell(differences(both[~both[VANISHED]], metric=gate.metric)[0])
        super().__init__(gate, rows, {it: changes.get(self._in_rows(it), Figure()) for it in now})
        doubted = both[UNJUDGED] & (both[VANISHED] | gate.doubts_invalid)
        self._rows = both.assign(**{UNJUDGED: doubted})
        self._check_none_is_lost()
        fewest = int(min(change.samples for change in self.figures.values()))
        if any(0 < 2 * self.figures[cell].samples < now[cell].samples for cell in now):
            raise InputError(
                f"It shares only {plural(fewest, 'sample')} with this run, under half. "
                "Make a new one."
            )
        notes = [f"paired on {plural(fewest, 'sample')}"]
        notes += [f"{name} was {a} and is {b}" for name, (a, b) in aligned.contrast.items()]
        self.note = f" ({'; '.join(notes)})"

    def _check_none_is_lost(self) -> None:
        """Raise if every case of a gated figure has vanished, as the summary then lacks it."""
        rows = self._rows
        datasets = dict(zip(rows["setting"], rows["dataset"], strict=True))
        left = {(datasets.get(it.setting), it.author) for it in map(self._in_rows, self.figures)}
        gone = rows.loc[rows[VANISHED], ["dataset", "sources"]].drop_duplicates()
        for dataset, sources in gone.itertuples(index=False):
            for author in map(normal_name, self._gate.authors):
                if author in (ALL, *sources.split("|")) and (dataset, author) not in left:
                    whose = "" if author == ALL else f" with a text by {author}"
                    raise InputError(f"Every case of {dataset}{whose} has vanished. {_PUT_BACK}.")

    def _in_rows(self, cell: Cell) -> Cell:
        setting = self._settings.get(cell.setting, -1)
        return Cell(setting, normal_name(cell.judge), normal_name(cell.author))

    def _at_extremes(self, rows: pd.DataFrame, cell: Cell) -> list[dict[Cell, Figure]]:
        """The changes with the unjudged cases at their extremes.

        Today's worst is set against the baseline's best, and the reverse.
        """
        metric = self._gate.metric
        before, now = (
            unjudged.extremes(rows[rows["second"] == second], metric, cell.judge, cell.author)
            for second in (False, True)
        )
        sides = zip(reversed(before), now, strict=False)
        tables = (stack([a.copy(), b.copy()]) for a, b in sides)
        return [by_cell(differences(both, metric=metric)[0]) for both in tables]


def _described(cases: pd.DataFrame) -> tuple[str, str]:
    """Some unjudged cases in words, and what to do about them."""
    vanished = cases.get(VANISHED, pd.Series(False, cases.index))
    earlier = ~cases.get("second", pd.Series(True, cases.index))
    counts = {
        "with no valid verdict": (~vanished & ~earlier).sum(),
        "with no valid verdict in the baseline": earlier.sum(),
        "that vanished since the baseline": vanished.sum(),
    }
    which = " and ".join(f"{plural(int(n), 'case')} {what}" for what, n in counts.items() if n)
    if vanished.any():
        return which, _PUT_BACK
    return which, "Mend the cause, which is in `reason`, or give the gate a max_invalid"
