"""Matrices and tables as rows of text, for the page, the terminal and Markdown."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from pytest_selfrec.analysis.labels import interval
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.report.blocks import ACROSS, Matrix
from pytest_selfrec.report.colours import fill_and_ink
from pytest_selfrec.stats.estimates import SIGNIFICANT


class Cell(NamedTuple):
    text: str = ""
    tip: str = ""
    fill: str = ""
    ink: str = ""


class Grid(NamedTuple):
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


def coloured(matrix: Matrix, most: int) -> Grid:
    all_rows, all_columns = matrix.names()
    rows, columns = all_rows[:most], _cut(all_columns, most)
    cells = matrix.lookup(rows)

    def cell(found: Mapping[str, Any] | None) -> Cell:
        if found is None:
            return Cell()
        value = found["value"]
        tip = interval(value, found.get("low", math.nan), found.get("high", math.nan))
        tip += f", n = {found['n']:,}" if "n" in found else ""
        star = "*" if found.get("q", 1) < SIGNIFICANT else ""
        return Cell(f"{value:.2f}{star}", tip, *fill_and_ink(float(matrix.shade(value))))

    return Grid(
        matrix.title,
        [" \\ ".join(matrix.axes).replace("_", " "), *columns],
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
        [" \\ ".join(matrix.axes), *columns, "95% interval", "invalid", "failed"],
        lines,
        _left_out(judge=len(all_rows) - len(rows), rival=len(all_columns) - len(columns)),
    )


def tabulated(title: str, frame: pd.DataFrame, most: int) -> Grid:
    head = frame.head(most)
    columns = [[_text(str(name), value) for value in head[name].tolist()] for name in head]
    rows = [list(row) for row in zip(*columns, strict=True)]
    return Grid(title, [str(name) for name in head], rows, _left_out(row=len(frame) - most))


def _text(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else one_line(str(value), 200)
    if math.isnan(value):
        return ""
    if column in ("p", "q"):
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    return f"{value:.4f}" if column == "r" or 1e-9 < abs(value) < 0.01 else f"{value + 0:.3f}"
