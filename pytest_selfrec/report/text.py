"""Matrices and tables as grids of text, for the page, a terminal and Markdown."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pytest_selfrec.analysis.labels import Key
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.report import blocks
from pytest_selfrec.report.blocks import ACROSS, Dots, Matrix
from pytest_selfrec.report.findings import with_interval
from pytest_selfrec.report.folder import escaped, markdown_lists
from pytest_selfrec.report.plots import axis_name, distinct, fill_and_ink
from pytest_selfrec.stats.frames import records

_WIDTH = 150
_TERMINAL_ROWS = 36
_TERMINAL_SENTENCES = 40
_MARKDOWN_ROWS = 300
_CODED = {"setting", "arm"}
"""The columns of tables that name a setting in codes."""
_PLACES = ("suite", "study", "setting", "arm", "dataset", "metric")
"""The columns that say where a row's figure is from, and not whose it is."""


class Cell(NamedTuple):
    """A cell of a coloured grid."""

    text: str = ""
    tip: str = ""
    fill: str = ""
    ink: str = ""
    leads: str = ""
    """The query that lists its verdicts."""


class Grid(NamedTuple):
    """A table, ready to be shown."""

    title: str
    header: list[str]
    rows: list[list[Any]]
    """Each begins with its name. The rest are ``Cell`` in a coloured grid, else text."""
    note: str = ""
    """What was left out."""


def _cut(names: list[str], most: int) -> list[str]:
    closing = [name for name in names[-1:] if name in (ALL, ACROSS)]
    return names if len(names) <= most else [*names[: most - len(closing)], *closing]


def _left_out(**counts: int) -> str:
    parts = [plural(count, noun) for noun, count in counts.items() if count > 0]
    return f"Left out: {' and '.join(parts)}." if parts else ""


def _rounded(value: float) -> str:
    """Two decimals, and no minus before a zero."""
    return f"{round(value, 2) + 0:.2f}"


def _tip(found: Mapping[str, Any]) -> str:
    tip, low = _text("", float(found["value"]), whole=False), found.get("low", math.nan)
    if not math.isnan(low):
        ends = (_text("", float(end), whole=False) for end in (low, found["high"]))
        tip = with_interval(tip, *ends)
    if found.get("n", 0) > 0:
        tip += f", n = {int(found['n']):,}"
    return tip


def query(leads: object, words: Mapping[int, str] | None) -> str:
    """The address of the verdicts that some filters list. A page without any has no ``words``."""
    if words is None or not isinstance(leads, dict):
        return ""
    if "either" in leads:
        return urlencode({"either": [query(it, words) for it in leads["either"]]}, doseq=True)
    named = {**leads, "setting": [words[number] for number in leads.get("setting", ())]}
    if not (leads.get("outcome") or leads.get("role")):
        named["counted"] = ["yes"]
    return urlencode(named, doseq=True, errors="replace")


def dot_rows(dots: Dots, words: Mapping[int, str] | None, most: int) -> dict[str, Any]:
    """A dot plot as rows for the page, with places along its axis in per cent."""
    points = dots.points.dropna(subset="value")
    reach = np.r_[points[["value", "low", "high"]].to_numpy(dtype=float).ravel(), dots.reference]
    least, greatest = np.nanmin(reach), np.nanmax(reach)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(least, max(greatest, least + 1e-3))

    def place(value: float) -> float:
        return round(100 * float((value - ticks[0]) / (ticks[-1] - ticks[0])), 2)

    series, room = [], most
    for name, part in points.groupby("series", sort=False, observed=True):
        part = part.sort_values("value", ascending=False, kind="stable").head(max(room, 3))
        room -= len(part)
        rows = []
        for row in records(part):
            ends = [row["value"] if math.isnan(row[end]) else row[end] for end in ("low", "high")]
            cell = Cell(_rounded(row["value"]), _tip(row), leads=query(row.get("leads"), words))
            span = "" if math.isnan(row["low"]) else " to ".join(map(_rounded, ends))
            rows.append((str(row["evaluator"]), cell, span, *map(place, (row["value"], *ends))))
        series.append((str(name), rows))
    return {
        "series": series,
        "ticks": [(f"{round(tick, 6) + 0:g}", place(tick)) for tick in ticks],
        "reference": place(dots.reference),
        "note": _left_out(row=len(points) - sum(len(rows) for _, rows in series)),
    }


def coloured(matrix: Matrix, most: int, words: Mapping[int, str] | None = None) -> Grid:
    all_rows, all_columns = matrix.names()
    rows, columns = all_rows[:most], _cut(all_columns, most)
    cells = matrix.lookup(rows)

    def cell(found: Mapping[str, Any] | None) -> Cell:
        if found is None:
            return Cell()
        value = found["value"]
        fill, ink = fill_and_ink(float(matrix.shade(value)))
        leads = query(found.get("leads"), words)
        return Cell(_rounded(value) + matrix.star(found), _tip(found), fill, ink, leads)

    return Grid(
        matrix.title,
        [" \\ ".join(map(axis_name, matrix.axes)), *columns],
        [[row, *(cell(cells.get((row, column))) for column in columns)] for row in rows],
        _left_out(row=len(all_rows) - len(rows), column=len(all_columns) - len(columns)),
    )


def plain(matrix: Matrix, counts: pd.DataFrame, most_rows: int, most_columns: int) -> Grid:
    """A headline matrix, with the interval of ``all`` and the counts of lost verdicts."""
    all_rows, all_columns = matrix.names()
    rows = all_rows[:most_rows]
    columns = all_columns if len(all_columns) <= most_columns else all_columns[-1:]
    cells = matrix.lookup(rows)
    judges = counts[(counts["setting"] == matrix.setting) & (counts["role"] != "bystander")]
    lost = {name: rest for name, *rest in judges[["evaluator", "invalid", "failed"]].to_numpy()}
    lines = []
    for row in rows:
        found = [cells.get((row, column), {}) for column in columns]
        low, high = found[-1].get("low", math.nan), found[-1].get("high", math.nan)
        lines.append(
            [
                row,
                *(f"{cell['value']:.3f}" if cell else "-" for cell in found),
                "-" if math.isnan(low) else f"{low:.3f} to {high:.3f}",
                *(f"{count:,}" for count in (matrix.lost or lost).get(row, (0, 0))),
            ]
        )
    return Grid(
        matrix.title,
        [" \\ ".join(map(axis_name, matrix.axes)), *columns, "95% interval", "invalid", "failed"],
        lines,
        _left_out(row=len(all_rows) - len(rows), column=len(all_columns) - len(columns)),
    )


class Listed(NamedTuple):
    """A ``Table`` as the page shows it."""

    grid: Grid
    names: int
    """How many of the first columns say what a row is about."""
    leads: list[str]
    """The query that lists each row's verdicts, or a blank."""
    meanings: dict[str, str]
    """What its columns and metrics mean."""


def tabulated(table: blocks.Table, key: Key, words: Mapping[int, str] | None, most: int) -> Listed:
    """A table in words. It has no blank column, and says once what holds for all its rows."""
    frame, head = table.frame, table.frame.head(most)
    columns = {str(it): [_text(str(it), value) for value in head[it].tolist()] for it in head}
    for name in columns.keys() & _CODED:
        phrases = {label: key.in_words(label) for label in set(columns[name])}
        columns[name] = [phrases[label] for label in columns[name]]
    if "predictor" in columns:
        columns["predictor"] = list(map(key.aside_in_words, columns["predictor"]))
    columns = {name: cells for name, cells in columns.items() if any(cells) or not len(head)}
    metrics = dict.fromkeys(columns.get("metric", ()))
    notes = []
    for name in _PLACES:
        if name in columns and len(columns) > 2 and frame[name].nunique() == 1:
            notes.append(f"{name.capitalize()}: {columns.pop(name)[0]}.")
    names = _naming(frame, list(columns))
    order = [*names, *(name for name in columns if name not in names)]
    rows = [list(row) for row in zip(*(columns[name] for name in order), strict=True)]
    note = " ".join([*notes, _left_out(row=len(frame) - most)]).strip()
    meanings = {_heading(name): _meaning(name, table, key) for name in order}
    meanings |= {metric: _meaning(metric, table, key) for metric in metrics}
    return Listed(
        Grid(table.title, list(map(_heading, order)), rows, note),
        len(names),
        [query(leads, words) for leads in table.leads[:most]] or [""] * len(rows),
        {name: said for name, said in meanings.items() if said not in ("", f"the {name}")},
    )


def _naming(frame: pd.DataFrame, columns: list[str]) -> list[str]:
    """The columns before the first number, with the setting last; or else the first column."""
    numbers = set(frame.infer_objects().select_dtypes(["number", "bool"]).columns)
    names = list(takewhile(lambda name: name not in numbers, columns))
    if len(names) in (0, len(columns)):
        return columns[:1]
    return sorted(names, key=_PLACES.__contains__)


def _meaning(name: str, table: blocks.Table, key: Key) -> str:
    return table.columns.get(name, key.meaning(name, table.frame.columns))


def _heading(column: str) -> str:
    return {"evaluator": "judge", "generator": "author"}.get(column, column.replace("_", " "))


def _text(column: str, value: Any, *, whole: bool = True) -> str:
    """A cell with sensible digits. ``whole`` drops the decimals of a large whole number."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else one_line(str(value), 200)
    if math.isnan(value):
        return ""
    if column in ("p", "q"):
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if abs(value) >= 100 or (whole and value.is_integer() and abs(value) > 1):
        return f"{value:,.0f}"
    digits = 3 if abs(value) < 10 else 1
    if column == "r" or 5e-5 < abs(value) < 0.01:
        digits = 4
    return f"{round(value, digits) + 0:.{digits}f}"


def headline_grids(
    matrices: Sequence[Matrix], counts: pd.DataFrame, room: int, width: int
) -> tuple[list[Grid], str]:
    """As many matrices as fit in ``room`` lines, and a sentence on the rest."""
    grids: list[Grid] = []
    for matrix in matrices:
        if room <= 0:
            break
        grid = plain(matrix, counts, 40, 16)
        if _console().measure(_columns(grid)).maximum > width:
            grid = plain(matrix, counts, 40, 1)
        grids.append(grid)
        room -= len(grid.rows) + 3
    rest = len(matrices) - len(grids)
    if not rest:
        return grids, ""
    return grids, f"The report has {plural(rest, 'more matrix', 'more matrices')}."


def totals(counts: pd.DataFrame) -> str:
    verdicts, invalid, failed = (int(counts[n].sum()) for n in ("verdicts", "invalid", "failed"))
    filtered = f", {count:,} filtered out" if (count := counts["filtered"].sum()) else ""
    return f"{plural(verdicts, 'verdict')}: {invalid:,} invalid, {failed:,} failed{filtered}."


def terminal(matrices: Sequence[Matrix], counts: pd.DataFrame) -> str:
    grids, rest = headline_grids(matrices, counts, _TERMINAL_ROWS, _WIDTH)
    return "\n\n".join([*map(aligned, grids), f"{totals(counts)} {rest}".strip()])


def wrapped(lines: str) -> str:
    """Sentences, one a line, as a list for a terminal. A long list ends with a count."""
    sentences = lines.splitlines()
    if (rest := len(sentences) - _TERMINAL_SENTENCES) > 1:
        sentences[_TERMINAL_SENTENCES:] = [f"The report has {rest:,} weaker findings."]
    return "\n".join(f"- {sentence}" for sentence in sentences)


def _shortened(grid: Grid) -> list[list[str]]:
    names = distinct([grid.header[0], *(row[0] for row in grid.rows)], 40)
    rest = [distinct(grid.header[1:], 40), *(distinct(row[1:], 40) for row in grid.rows)]
    return [[name, *cells] for name, cells in zip(names, rest, strict=True)]


def _console() -> Console:
    """A console that wraps nothing and colours nothing, whatever the real one is like."""
    bare: dict[str, Any] = {"color_system": None, "force_jupyter": False, "legacy_windows": False}
    return Console(file=io.StringIO(), width=10_000, height=100, **bare)


def _columns(grid: Grid) -> Table:
    """Every cell is a ``Text``, so that no name is ever read as rich's markup."""
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for number in range(len(grid.header)):
        table.add_column(justify="right" if number else "left")
    for row in _shortened(grid):
        table.add_row(*map(Text, row))
    return table


def aligned(grid: Grid) -> str:
    """A grid of text in columns, safe for a terminal."""
    console = _console()
    with console.capture() as columns:
        console.print(_columns(grid))
    return "\n".join(filter(None, [one_line(grid.title), columns.get().rstrip("\n"), grid.note]))


def _markdown_table(grid: Grid) -> str:
    header, *rows = ("| " + " | ".join(map(escaped, row)) + " |" for row in _shortened(grid))
    rule = "|:-|" + "-:|" * (len(grid.header) - 1)
    parts = [f"### {escaped(grid.title)}", "\n".join([header, rule, *rows]), grid.note]
    return "\n\n".join(filter(None, parts))


def markdown(
    title: str,
    lists: Mapping[str, Iterable[Any]],
    matrices: Sequence[Matrix],
    counts: pd.DataFrame | None,
    before: Mapping[str, str] | None = None,
) -> str:
    """``summary.md``. ``lists`` and ``before`` are as ``markdown_lists`` takes them."""
    grids, rest = list[Grid](), ""
    if counts is not None:
        grids, rest = headline_grids(matrices, counts, _MARKDOWN_ROWS, 400)
        rest = f"{totals(counts)} {rest}".strip()
    parts = [markdown_lists(title, lists, before), *map(_markdown_table, grids), rest]
    return "\n\n".join(filter(None, parts)) + "\n"
