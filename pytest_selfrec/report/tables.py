"""The table of verdicts: gathering it from any source, checking it, and joining several."""

from __future__ import annotations

import math
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.verdicts import (
    OPTIONAL,
    REQUIRED,
    Studies,
    by_study,
    condition_names,
    prepare,
)
from pytest_selfrec.core.cases import Cell
from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.extensions import DEFAULT_STUDY, extensions
from pytest_selfrec.core.files import write_atomically
from pytest_selfrec.core.tables import Table, held_table, read_table
from pytest_selfrec.core.text import normal_name, normal_names, trim
from pytest_selfrec.report.writer import (
    DETAILS,
    LEADING,
    PROMPTS,
    TRAILING,
    VERDICTS,
    VerdictWriter,
    csv_row,
    decode,
    encode_name,
    encode_text,
    join_prompts,
)
from pytest_selfrec.stats.frames import BadRows, categorical

_CHECKED = (
    *("suite", "study", "dataset", "sample", "evaluator", "own", "sources", "order", "repeat"),
    *("target", "choice", "outcome", "generator", "role", "conditions"),
)
_COMMON = (*REQUIRED, *OPTIONAL, *DETAILS)
"""The columns that mean the same in every study."""
_NAMES = ("suite", "dataset", "sample", "evaluator", "generator", "family", "criterion")
_LISTS_OF_NAMES = ("sources", "own", "families")
_CHUNK = 200
_SPACES = " \t\n\xa0"

Source = Path | Table
"""A table's file, a report folder, or a table that is open already."""
_Rows = Iterable[tuple[int, Sequence[Cell]]]


class VerdictTable:
    """Verdict rows, whether from files, a run or an importer. Each distinct cell is held once.

    Replies and usage are passed over. ``checked`` gives the frame that every analysis takes.
    """

    def __init__(self) -> None:
        self._labels: dict[str, list[str]] = {}
        self._codes: dict[str, array[int]] = {}
        self._files, self._lines = array("i"), array("q")
        self._places: list[Callable[[int], str]] = []

    def add_table(self, table: Table, rows: _Rows | None = None) -> None:
        """Add a table's cells as its writer left them. ``rows`` stand in for its own."""
        columns = list(map(decode, table.columns))
        clean = partial(_cleaned, ours=_is_ours(table))
        self._add(columns, table.rows() if rows is None else rows, clean)
        self._places.append(table.place)

    def add_rows(self, columns: Sequence[str], rows: _Rows) -> None:
        """Add numbered rows that were made here, with a value for each column."""
        self._add(columns, rows, lambda _, cells: ["" if it is None else str(it) for it in cells])
        self._places.append(lambda line: f"{VERDICTS}, line {line}")

    def checked(self, study: str = DEFAULT_STUDY, studies: Studies | None = None) -> pd.DataFrame:
        """The rows as ``analysis.verdicts`` describes. ``study`` is for those that name none.

        ``table_file`` counts the additions from 0, and ``table_line`` is the row's number.
        """
        cells: dict[str, Any] = {
            name: categorical(labels, np.asarray(self._codes[name]))
            for name, labels in self._labels.items()
        }
        cells |= {"table_file": np.array(self._files), "table_line": np.array(self._lines)}
        try:
            return prepare(pd.DataFrame(cells), study, studies)
        except BadRows as error:
            places = [self._places[self._files[row]](self._lines[row]) for row in error.rows]
            raise InputError(f"{' and '.join(places)}: {error}") from None

    def _add(
        self, columns: Sequence[str], rows: _Rows, clean: Callable[[str, Any], list[str]]
    ) -> None:
        places = {name: place for place, name in enumerate(columns) if name not in ("", *DETAILS)}
        seen: dict[str, dict[Cell, int]] = {}
        for name in places:
            self._codes.setdefault(name, array("i", [0]) * len(self._lines))
            seen[name] = defaultdict(count(len(self._labels.setdefault(name, [""]))).__next__)
        rows = iter(rows)
        while chunk := list(islice(rows, _CHUNK)):
            numbers, records = zip(*chunk, strict=True)
            cells = list(zip(*records, strict=True))
            self._lines.extend(numbers)
            for name, place in places.items():
                self._codes[name].extend(map(seen[name].__getitem__, cells[place]))
        self._files.extend([len(self._places)] * (len(self._lines) - len(self._files)))
        for name, codes in self._codes.items():
            self._labels[name] += clean(name, seen.pop(name, ()))
            codes.extend([0] * (len(self._lines) - len(codes)))


def table_path(path: Path) -> Path:
    """A table, or the one in a report folder."""
    return path / VERDICTS if path.is_dir() else path


def known_columns() -> list[str]:
    """The columns that mean something in a table of any study. This imports every study."""
    studies = extensions("study").values()
    further = (name for study in studies for name in study.table_columns)
    return [*_COMMON, *_answer_columns(), *further]


def _answer_columns() -> list[str]:
    return ["choice", *(name for it in extensions("study").values() for name in it.answer_columns)]


def own_table(folder: Path) -> Table:
    """A report folder's table, whose studies' columns are spelt as we wrote them."""
    return read_table(folder / VERDICTS, _COMMON)


def open_table(source: Source) -> Table:
    """Find a table's header, and see that it has the columns that every study needs."""
    table = source if isinstance(source, Table) else read_table(table_path(source), known_columns())
    missing = [name for name in REQUIRED if name not in table.columns]
    if "choice" not in table.columns and set(_answer_columns()).isdisjoint(table.columns):
        missing.append("choice")
    if missing:
        known = known_columns()
        others = [column for column in table.columns if column not in known]
        nearest = suggest(missing[0], others).partition("Choose from")[0]
        raise InputError(
            f"{table.place(table.line)}: there is no column {missing[0]!r}. {nearest}"
            f"A table of verdicts needs {', '.join(REQUIRED)}, and choice or score."
        )
    return table


def frame_name(number: int) -> Path:
    """What stands for a DataFrame's path in messages. ``number`` counts the sources from 1."""
    return Path(f"DataFrame {number}")


def flat_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame with its named index as columns."""
    return frame.reset_index([name for name in frame.index.names if name and name not in frame])


def frame_table(frame: pd.DataFrame, name: Path) -> Table:
    """A DataFrame as a table of text, so that it is checked as a file is."""
    frame = flat_frame(frame)
    rows = [list(map(_frame_cell, row)) for row in frame.astype(object).to_numpy()]
    table = held_table(name, list(map(str, frame.columns)), list(enumerate(rows, 1)))
    return table.expecting(known_columns())


def _frame_cell(value: Any) -> str:
    if isinstance(value, str):
        return encode_text(value)
    if pd.api.types.is_list_like(value):
        return "|".join(map(_frame_cell, value))
    return "" if pd.isna(value) else str(value).removesuffix(".0")


def read_verdicts(
    sources: Iterable[Source], study: str = DEFAULT_STUDY, studies: Studies | None = None
) -> pd.DataFrame:
    """Read tables or report folders as one ``VerdictTable``, and check it."""
    verdicts = VerdictTable()
    for table in list(map(open_table, sources)):
        verdicts.add_table(table)
    return verdicts.checked(study, studies)


def reading_notes(sources: Iterable[Source]) -> list[str]:
    """What was taken for granted in reading these tables, such as a sheet."""
    return [note for source in sources for note in open_table(source).notes]


def read_like(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Read an earlier run with the studies of ``table``, which plugins may have brought."""
    studies = {("", rows["study"].iloc[0]): study for study, rows in by_study(table)}
    return read_verdicts([path], studies=studies)


def _is_ours(table: Table) -> bool:
    return {"conditions", "variant"} <= set(table.columns)


def _cleaned(column: str, cells: Iterable[str], *, ours: bool) -> list[str]:
    if ours:
        return [decode(cell.strip(_SPACES)) for cell in cells]
    if column in ("conditions", "variant"):
        return ["" for _ in cells]
    if column in _LISTS_OF_NAMES:
        return [decode(normal_names(cell)) for cell in cells]
    if column in _NAMES:
        return [decode(normal_name(cell)) for cell in cells]
    return [decode(trim(unicodedata.normalize("NFC", cell))) for cell in cells]


def original_rows(
    sources: Sequence[Source], rows: pd.DataFrame, columns: Sequence[str]
) -> Iterator[list[str]]:
    """Go back to the files for some cells of ``rows``, which must be in the order of the files.

    A column that a file lacks is blank.
    """
    for file, source in enumerate(sources):
        wanted = set(rows.loc[rows["table_file"] == file, "table_line"].tolist())
        if wanted:
            table = open_table(source)
            known = {name: place for place, name in enumerate(table.columns)}
            places = [known.get(name) for name in columns]
            found = (cells for line, cells in table.rows() if line in wanted)
            for cells in islice(found, len(wanted)):
                yield ["" if place is None else cells[place] for place in places]


def in_file_order(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values(["table_file", "table_line"])


def join_reports(
    sources: Sequence[Source], out: Path, table: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Write the verdicts and prompts of report folders, or of tables, into the draft ``out``.

    Each verdict is kept once, with its defaults filled in and its other cells as they were.
    ``table`` is ``read_verdicts(sources)``, if the caller has it. Returns the same for ``out``.
    """
    tables = list(map(open_table, sources))
    table = read_verdicts(tables) if table is None else table
    rows = in_file_order(table)
    conditions = condition_names(table)
    given = {decode(name): name for each in tables for name in each.columns if name}
    extras = [name for name in given if name not in (*TRAILING, *DETAILS)]
    details = [name for name in DETAILS if name in given]
    header = list(dict.fromkeys([*LEADING, *conditions, *extras, *TRAILING, *details]))
    checked = {name: _values(rows[name]) for name in (*_CHECKED, *conditions)}
    passed = [name for name in header if name not in checked]
    in_order = itemgetter(*([*checked, *passed].index(name) for name in header))
    spaces = ["" if name in DETAILS else _SPACES for name in passed]
    originals = original_rows(tables, rows, [given.get(name, name) for name in passed])
    lines = array("q")
    with closing(VerdictWriter(out, header=header)) as writer:
        for known, cells in zip(zip(*checked.values(), strict=True), originals, strict=True):
            rest = map(decode, map(str.strip, cells, spaces))
            lines.append(writer.write(in_order((*known, *rest))))
    if "prompt_id" in given:
        beside = [each.path.with_name(PROMPTS) for each in tables if each.line]
        join_prompts([path for path in beside if path.is_file()], out / PROMPTS)
    return table.assign(table_file=0, table_line=pd.Series(np.array(lines), rows.index))


def _values(column: pd.Series[Any]) -> list[Any]:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.tolist()
    labels = [*map(str, column.cat.categories), ""]
    return list(np.array(labels, dtype=object)[column.cat.codes])  # A missing value's code is -1.


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    with write_atomically(path) as stream:
        stream.buffer.writelines(csv_lines(frame))


def csv_lines(frame: pd.DataFrame) -> Iterator[bytes]:
    """Figures to six significant digits. NaN is a blank, and text is inert."""
    frame = frame.infer_objects()  # Joining an empty frame to others turns numbers into objects.
    columns = [_csv_cells(column) for _, column in frame.items()]
    yield csv_row(encode_name(str(name)) for name in frame)
    yield from map(csv_row, zip(*columns, strict=True))


def _csv_cells(column: pd.Series[Any]) -> list[Any]:
    if column.dtype.kind == "f":
        # Rounding errors would print as 1e-17, but a p-value may be as small as that.
        numbers = column.to_numpy() if column.name in ("p", "q") else column.to_numpy().round(9)
        return ["" if math.isnan(it) else f"{it + 0.0:.6g}" for it in numbers.tolist()]
    if column.dtype.kind != "O":
        return column.tolist()
    codes, distinct = column.array.factorize()
    labels = [*(encode_name(str(label)) for label in distinct.tolist()), ""]
    return [labels[code] for code in codes.tolist()]  # A missing value's code is -1.
