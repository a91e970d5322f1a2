"""What a report is made of. Sections describe it, and the page, terminal and files show it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.summary import WORKING
from pytest_selfrec.core.cases import ALL

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pytest_selfrec.report.decision import Decision
    from pytest_selfrec.report.findings import Finding

ACROSS = "all datasets"
"""Like ``all``, a matrix column that sums up the others."""

Filters = dict[str, Sequence[Any]]
"""Which verdicts are behind a figure or a finding, as lists under these names:

    setting     numbers
    evaluator
    author      any of the authors shown
    mark        names from ``Section.marks``
    outcome, reason, role, order, choice
    either      further ``Filters``

A verdict must have all the marks, and fit one entry of each other list. An empty or absent list
allows any. Only verdicts that count in the figures are meant, unless an outcome or role is given.
"""
NO_REASON = "the table holds no verdict, and does not say why"
"""What the page shows, and filters by, where a lost verdict's ``reason`` is blank."""
_WORKING = ("effective_n", "mark", "leads", *WORKING)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Checked verdicts and their figures: all that a built-in section is made from."""

    rows: pd.DataFrame
    figures: pd.DataFrame
    settings: pd.DataFrame
    labels: Mapping[int, str]
    """Each setting's name in codes, for tables and the names of files."""
    words: Mapping[int, str]
    """Each setting's name in words, for sentences and titles."""
    models: Mapping[str, Mapping[str, Any]]
    """The manifest's facts on each model, where there are any."""
    suites: Sequence[Mapping[str, Any]] = ()
    """Its record of each suite that was run."""
    fits: Sequence[object] = ()
    """The ``Fitted.fit`` of the figures that have one."""

    @property
    def has_tuned_models(self) -> bool:
        return any(facts.get("recipe") or facts.get("tuning") for facts in self.models.values())

    def metric(self, name: str) -> pd.DataFrame:
        return self.figures[self.figures["metric"] == name]

    def overall(self, name: str) -> pd.DataFrame:
        """A metric's ``all`` rows."""
        rows = self.metric(name)
        return rows[rows["generator"] == ALL]

    def named(self, frame: pd.DataFrame, *dropped: str) -> pd.DataFrame:
        """A frame for a ``Table``: settings by name, and no working columns."""
        shown = frame.drop(columns=[*_WORKING, *dropped], errors="ignore")
        return shown.assign(setting=frame["setting"].map(self.labels))

    def titled(self, setting: int, what: str) -> str:
        """``Preference, single texts: WHAT``."""
        words = self.words[setting]
        return f"{words[:1].upper()}{words[1:]}: {what}"

    def with_words(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A frame with each row's setting in words, as ``series``."""
        return frame.assign(series=frame["setting"].map(self.words))


@dataclass(frozen=True, kw_only=True)
class Table:
    """Shown in the page, and saved whole as ``tables/NAME.csv``."""

    name: str
    title: str
    frame: pd.DataFrame
    columns: Mapping[str, str] = field(default_factory=dict)
    """What its columns mean, where they are neither metrics nor in ``labels.COLUMNS``."""
    leads: Sequence[Filters | None] = ()
    """The verdicts behind each row, if it has any."""


@dataclass(frozen=True, kw_only=True)
class Dots:
    """Figures with their intervals, against a line such as chance."""

    points: pd.DataFrame
    """``evaluator``, ``series``, ``value``, ``low``, ``high``; perhaps ``n``, and ``leads``."""
    axis: str
    reference: float
    reference_name: str = ""


@dataclass(frozen=True, kw_only=True)
class Plot:
    """Shown in the page, and saved in ``figures/``. It is drawn only if there is room for it."""

    kind: str
    """Plots take turns by kind for the room there is. Dots without one are only in the page."""
    label: str = ""
    title: str
    draw: Callable[[], Figure]
    dots: Dots | None = None
    """If it is such a plot, the page draws it itself, to fit any screen."""


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """A coloured grid. With a ``kind``, it is also saved as a heatmap."""

    title: str
    cells: pd.DataFrame
    """``value`` and the two ``axes``; optionally ``low``, ``high``, ``n`` and ``leads``."""
    axes: tuple[str, str] = ("evaluator", "generator")
    scale: tuple[float, float, float] = (0, 0.5, 1)
    """The values of the two strongest colours, with the neutral one between them."""
    ordered: bool = False
    """Whether to keep the columns in the order of the cells, instead of sorting them."""
    setting: int | None = None
    """For a headline, whose invalid and failed verdicts to count beside it."""
    lost: Mapping[str, tuple[int, int]] | None = None
    """Those two counts by row, for a headline that spans settings."""
    kind: str = ""
    label: str = ""

    def names(self) -> tuple[list[str], list[str]]:
        """The rows' names and the columns'."""
        rows, columns = ([str(name) for name in self.cells[axis].unique()] for axis in self.axes)
        if not self.ordered:
            columns.sort(key=lambda name: (name in (ALL, ACROSS), name))
        return rows, columns

    def lookup(self, rows: Sequence[str]) -> dict[tuple[str, str], dict[Any, Any]]:
        """The cells of some rows that have a value, by row and column."""
        down, across = self.axes
        cells, wanted = self.cells, set(rows)
        if "leads" not in cells and self.axes == ("evaluator", "generator"):
            cells = with_leads(cells) if is_summary(cells) else cells
        kept = [name for name in ("value", "low", "high", "n", "leads") if name in cells]
        return {
            (str(row), str(column)): dict(zip(kept, values, strict=True))
            for row, column, *values in zip(
                *(cells[name].tolist() for name in (down, across, *kept)), strict=True
            )
            if str(row) in wanted and pd.notna(values[0])
        }

    @property
    def neutral(self) -> float | None:
        """The value that means nothing is going on, if the scale has one."""
        return self.scale[1] if self.scale[0] < self.scale[1] else None

    def star(self, cell: Mapping[str, Any]) -> str:
        """A star, if the cell's interval excludes the neutral value."""
        if self.neutral is None or "low" not in cell:
            return ""
        lead = max(cell["low"] - self.neutral, self.neutral - cell["high"])
        return "*" if lead > 1e-9 else ""

    def shade(self, value: Any) -> Any:
        """From -1 to 1, with 0 at the neutral value."""
        low, centre, high = self.scale
        return np.interp(value, [min(low, centre - 1e-9), centre, high], [-1, 0, 1])


def by_setting(frame: pd.DataFrame) -> Iterator[tuple[int, pd.DataFrame]]:
    return cast("Iterator[tuple[int, pd.DataFrame]]", iter(frame.groupby("setting")))


def is_summary(cells: pd.DataFrame) -> bool:
    return {"setting", "evaluator"} <= set(cells) and cells["setting"].dtype.kind == "i"


def with_leads(cells: pd.DataFrame, *marks: str, **further: Any) -> pd.DataFrame:
    """Add ``leads``: the ``Filters`` of each figure, whose verdicts all have these ``marks``.

    Without any, a column ``mark`` may give each figure's. ``further`` has columns of lists that
    replace those made from ``setting``, ``evaluator`` and ``generator``, or add to them.
    """

    def column(name: str, otherwise: object) -> list[Any]:
        return cells[name].tolist() if name in cells else [otherwise] * len(cells)

    filters = {
        "setting": [[number] for number in cells.get("setting", ())],
        "evaluator": [[] if name == ALL else [name] for name in cells["evaluator"]],
        "author": [[] if name == ALL else [name] for name in column("generator", ALL)],
        "mark": [list(marks or own) for own in column("mark", ())],
        "outcome": [["invalid"] if it == "invalid_rate" else [] for it in column("metric", "")],
    } | further
    leads = [dict(zip(filters, it, strict=True)) for it in zip(*filters.values(), strict=True)]
    return cells.assign(leads=pd.Series(leads, cells.index, dtype=object))


def with_marks(figures: pd.DataFrame, marks: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Add ``mark``, for ``with_leads``: the marks of the verdicts behind each figure's metric."""
    each = [marks.get(metric, ()) for metric in figures["metric"].tolist()]
    return figures.assign(mark=pd.Series(each, figures.index, dtype=object))


def leads_of(cells: pd.DataFrame, *marks: str, **further: Any) -> list[Filters]:
    """The ``leads`` that ``with_leads`` would add."""
    return with_leads(cells, *marks, **further)["leads"].tolist()


def as_column(leads: Iterable[Filters | None], rows: pd.DataFrame) -> pd.Series[Any]:
    """One set of filters for each row, as the column ``leads``."""
    return pd.Series(list(leads), rows.index, dtype=object)


def together(leads: Iterable[Filters | None]) -> Filters | None:
    """The filters for the verdicts behind any of several figures, if each has some."""
    judges: dict[str, list[Any]] = {}
    rests = {}
    for filters in leads:
        if not isinstance(filters, dict):
            return None
        # Figures that differ only in their judge share an entry, which keeps the address short.
        rest = repr({**filters, "evaluator": bool(filters.get("evaluator"))})
        rests[rest] = filters
        judges.setdefault(rest, []).extend(filters.get("evaluator", ()))
    each = [{**it, "evaluator": list(dict.fromkeys(judges[rest]))} for rest, it in rests.items()]
    if len(each) > 1:
        return {"either": each}
    return each[0] if each else None


Block = Table | Plot | Matrix


@dataclass(frozen=True, kw_only=True)
class Section:
    """A part of the report's page: a title, a text, and perhaps a table and a figure."""

    title: str = ""
    text: str = ""
    table: pd.DataFrame | None = None
    figure: Figure | None = None
    """A matplotlib figure."""
    blocks: Sequence[Block] = ()
    """This and the rest are for the built-in studies. Their sections show only if they have
    blocks, but their sentences open the report all the same."""
    findings: Sequence[Finding | str] = ()
    warnings: Sequence[Finding | str] = ()
    alerts: Sequence[Finding | str] = ()
    """Warnings that spoil the findings, and so stand above them."""
    notes: Sequence[str] = ()
    """How the input was read. None is ever dropped."""
    headline: Sequence[Matrix] = ()
    """An evaluator by generator matrix for each setting, for the terminal and ``summary.md``."""
    marks: Mapping[str, pd.Index[int]] = field(default_factory=dict)
    """Kinds of verdict that its figures rest on, such as ``flipped``, each with the index of its
    rows in ``Evidence.rows``. The page filters by them. Sections may add to each other's."""
    labels: Sequence[pd.Series[str]] = ()
    """What the labels say of the verdicts' items, in words, by the same index."""
    decision: Decision | None = None
    """What to do about the results. It opens the report."""
    shown_alone: bool = False
    """Whether it is shown even without blocks."""


@dataclass(frozen=True, kw_only=True)
class Part:
    """The sections on one study in one suite, which open with its question and its answer."""

    title: str = ""
    question: str = ""
    sections: Sequence[Section]
