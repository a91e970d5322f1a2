"""A report's tables and matrices as LaTeX floats, to ``\\input`` in a paper.

They need only booktabs and graphicx, and compile with any engine.
"""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from pytest_selfrec.analysis.labels import Key
from pytest_selfrec.core.files import write_atomically
from pytest_selfrec.core.text import one_line
from pytest_selfrec.report.blocks import Matrix, Table
from pytest_selfrec.report.folder import stamped
from pytest_selfrec.report.text import Grid, coloured, tabulated

_MOST_ROWS = 40
"""As many as fit on a page."""
_MOST_NAMES = 30
_MOST_IN_A_CELL = 120
_MOST_IN_A_LINE = 1200
"""With more characters, a table could be wider than TeX can measure."""
_INTERVALS = "Brackets hold 95% intervals."

_COMMANDS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # Bare, these would be read as a rule's or a row's argument, or as a language's shorthand.
    **{sign: f"{{{sign}}}" for sign in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "-": "-{}",
    "\N{MINUS SIGN}": "$-$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    **{letter: letter for letter in "ßæÆœŒøØłŁ"},
}
_MINUS = re.compile(r"(?<!\d)-\{\}")
"""An escaped hyphen before a figure, as that in a date is not."""
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0306\u0307\u0308\u030a\u030c\u0327", "`'^~u.\"rvc", strict=True)
)


def escaped(text: str) -> str:
    """Text that stays text in LaTeX. What its default fonts lack is spelt as ``U+4E2D``."""
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    if character in _COMMANDS:
        return _COMMANDS[character]
    if character.isascii() and character.isprintable():
        return character
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"\\{_ACCENTS[mark]}{{{letter}}}"
    return f"(U+{ord(character):04X})"


def write_table(table: Table, key: Key, path: Path) -> None:
    """Write a table, with each figure and its interval in one cell."""
    grid = tabulated(table, key, None, _MOST_ROWS).grid
    header, rows = grid.header, [list(map(str, row)) for row in grid.rows]
    for figure in grid.header:
        ends = ("low", "high") if figure == "value" else (f"{figure} low", f"{figure} high")
        if not {figure, *ends} <= set(header):
            continue
        value, low, high = map(header.index, (figure, *ends))
        for row in rows:
            if row[low]:
                row[value] += f" [{row[low]}, {row[high]}]"
        header, *rows = (
            [cell for at, cell in enumerate(row) if at not in (low, high)]
            for row in (header, *rows)
        )
    note = f"{_INTERVALS} {grid.note}" if len(header) < len(grid.header) else grid.note
    _write(Grid(grid.title, header, rows, note.strip()), path)


def write_matrix(matrix: Matrix, path: Path) -> None:
    """Write a matrix, with the interval beside each value that has one."""
    grid = coloured(matrix, _MOST_NAMES)
    names = [row[0] for row in grid.rows]
    cells = matrix.lookup(names)

    def cell(row: str, column: str) -> str:
        if (found := cells.get((row, column))) is None:
            return ""
        if math.isnan(found.get("low", math.nan)):
            return f"{found['value']:.2f}"
        return "{value:.2f} [{low:.2f}, {high:.2f}]".format_map(found)

    columns = grid.header[1:]
    rows = [[name, *(cell(name, column) for column in columns)] for name in names]
    note = f"{_INTERVALS} {grid.note}" if "low" in matrix.cells else grid.note
    _write(Grid(matrix.title, grid.header, rows, note.strip()), path)


def _column(cells: Sequence[str]) -> tuple[str, list[str]]:
    """A column's alignment, and its header and cells in LaTeX. Figures stand to the right."""
    header, *texts = (escaped(one_line(cell, _MOST_IN_A_CELL)) for cell in cells)
    if set("".join(cells[1:])) <= set("0123456789.,+-<%[] "):
        return "r", [header, *(_MINUS.sub("$-$", text) for text in texts)]
    return "l", [header, *texts]


def _write(grid: Grid, path: Path) -> None:
    columns = [*map(_column, zip(grid.header, *grid.rows, strict=True))]
    widths = itertools.accumulate(2 + max(map(len, cells)) for _, cells in columns)
    kept = columns[: sum(width <= _MOST_IN_A_LINE for width in widths)]
    if not kept:
        return
    note = grid.note
    if len(kept) < len(columns):
        note += f" Columns left out: {len(columns) - len(kept):,}."
    header, *rows = (" & ".join(row) + r" \\" for row in zip(*(it for _, it in kept), strict=True))
    caption = escaped(one_line(f"{grid.title.rstrip('.')}. {note}", 500))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{path.stem}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(side for side, _ in kept)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    with write_atomically(path) as stream:
        stream.write(stamped("\n".join(lines) + "\n", "% {}"))
