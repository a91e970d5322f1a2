"""What a report is made of. Sections describe it, and the page, terminal and files show it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.verdicts import settings
from pytest_selfrec.core.cases import ALL

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ACROSS = "all datasets"
"""Like ``all``, a matrix column that sums up the others."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Checked verdicts and their figures: all that a built-in section is made from."""

    rows: pd.DataFrame
    figures: pd.DataFrame
    settings: pd.DataFrame
    labels: Mapping[int, str]
    """Each setting's name."""
    models: Mapping[str, Mapping[str, Any]]
    """The manifest's facts on each model, where there are any."""

    @classmethod
    def of(cls, verdicts: pd.DataFrame, summary: pd.DataFrame) -> Evidence:
        """From the arguments of a ``sections`` hook that takes all settings at once."""
        figures, about = summary.copy(deep=False), summary.attrs
        figures.attrs = {}
        return cls(rows=verdicts, figures=figures, settings=settings(verdicts), **about)

    def metric(self, name: str) -> pd.DataFrame:
        return self.figures[self.figures["metric"] == name]

    def overall(self, name: str) -> pd.DataFrame:
        """A metric's ``all`` rows."""
        rows = self.metric(name)
        return rows[rows["generator"] == ALL]

    def named(self, frame: pd.DataFrame, *dropped: str) -> pd.DataFrame:
        """A frame for a ``Table``: settings by name, and no working columns."""
        shown = frame.drop(columns=["effective_n", *dropped], errors="ignore")
        return shown.assign(setting=frame["setting"].map(self.labels))


@dataclass(frozen=True, kw_only=True)
class Table:
    """Shown in the page, and saved whole as ``tables/NAME.csv``."""

    name: str
    title: str
    frame: pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class Plot:
    """Shown in the page, and saved in ``figures/``. It is drawn only if there is room for it."""

    kind: str
    """Plots take turns by kind for the room there is."""
    label: str = ""
    title: str
    draw: Callable[[], Figure]


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """A coloured grid. With a ``kind``, it is also saved as a heatmap."""

    title: str
    cells: pd.DataFrame
    """``value`` and the two ``axes``; optionally ``low``, ``high``, ``n`` and ``q``."""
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
        cells = self.cells[self.cells["value"].notna() & self.cells[down].astype(str).isin(rows)]
        kept = [name for name in ("value", "low", "high", "n", "q") if name in cells]
        names = zip(cells[down].astype(str), cells[across].astype(str), strict=True)
        return dict(zip(names, cells[kept].to_dict("records"), strict=True))

    def shade(self, value: Any) -> Any:
        """From -1 to 1, with 0 at the neutral value."""
        low, centre, high = self.scale
        return np.interp(value, [min(low, centre - 1e-9), centre, high], [-1, 0, 1])


Block = Table | Plot | Matrix


class Finding(NamedTuple):
    """A sentence with which a report opens."""

    text: str
    strength: float = 0
    """0 for a null or a remark. A clear result has more, stands higher, and is never dropped."""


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
    warnings: Sequence[str] = ()
    alerts: Sequence[str] = ()
    """Warnings that spoil the findings, and so stand above them."""
    headline: Sequence[Matrix] = ()
    """An evaluator by generator matrix for each setting, for the terminal and ``summary.md``."""
    shown_alone: bool = False
    """Whether it is shown even without blocks."""
