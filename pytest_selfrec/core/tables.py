"""CSV and TSV files, as programs and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.files import open_text
from pytest_selfrec.core.limits import MAX_TEXT_CHARACTERS
from pytest_selfrec.core.text import fold as fold
from pytest_selfrec.core.text import trim as trim

_DELIMITERS = ",\t;|"
_HEADER_WITHIN = 50
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*$', re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table's header. Its rows stay in the file until they are asked for."""

    path: Path
    columns: tuple[str, ...]
    """Trimmed, and spelt as in ``expect`` where known. Other names may be blank or repeat."""
    delimiter: str
    line: int
    """The header's line, from 1."""
    spaced: bool = False
    """Whether a space follows each delimiter."""
    quoted: bool = True
    """Whether quotes enclose cells, or are plain text as in many TSV files."""

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line and its cells, untrimmed and as many as there are columns.

        Blank rows are left out, and so is the header where joining files has repeated it.
        """
        width = len(self.columns)
        records = self._records()
        _, header = next(records)
        last = header[-1]
        for line, cells in records:
            if not cells or (not cells[0].strip() and not "".join(cells).strip()):
                continue
            if cells[-1] == last and width > 1 and [trim(cells[0]), *cells[1:]] == header:
                continue
            yield line, cells if len(cells) == width else self._fitted(line, cells)

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.columns)
        if "".join(cells[width:]).strip() or (len(cells) < width and not self.quoted):
            raise InputError(
                f"{self.path}, line {line}: the row has {len(cells)} cells, and the header on "
                f"line {self.line} has {width}. Put double quotes around each cell that holds "
                f"{self.delimiter!r}, a quote or a line break."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        line = self.line
        with open_text(self.path) as stream:
            reader = csv.reader(
                islice(stream, self.line - 1, None),
                delimiter=self.delimiter,
                skipinitialspace=self.spaced,
                quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
                strict=True,
            )
            try:
                for cells in reader:
                    yield line, cells
                    line = self.line + reader.line_num
            except csv.Error as error:
                raise _QuoteError(f"{self.path}, line {line}: {_explain(error)}") from None


class _QuoteError(InputError):
    """The text cannot be split into cells."""


class _Candidate(NamedTuple):
    """One line, split as if it were the header."""

    known: int
    filled: int
    line: int
    delimiter: str
    spaced: bool


def read_table(path: Path, expect: Collection[str]) -> Table:
    """Find a table's header and delimiter by the column names in ``expect``.

    The names need not all be there: the caller says which of them it cannot do without.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    known = {fold(name): name for name in expect}
    header = _find_header(path, known)
    table = Table(
        path=path, columns=(), delimiter=header.delimiter, line=header.line, spaced=header.spaced
    )
    if table.delimiter == "\t" and not _follows_quoting_rules(table):
        table = replace(table, quoted=False)
    _, cells = next(table._records())
    columns = [known.get(fold(cell), trim(cell)) for cell in cells]
    while columns and not columns[-1]:
        columns.pop()
    for name in known.values():
        if columns.count(name) > 1:
            raise InputError(
                f"{path}, line {table.line}: there are {columns.count(name)} columns named "
                f"{name!r}. Keep one, and rename or delete the rest."
            )
    return replace(table, columns=tuple(columns))


def _find_header(path: Path, known: Mapping[str, str]) -> _Candidate:
    """The first line with two known names; else with one; else the first that is not a title."""
    delimiters = "\t" + _DELIMITERS if ".tsv" in path.name.lower() else _DELIMITERS
    seen: list[_Candidate] = []
    with open_text(path) as stream:
        lines = ((number, text) for number, text in enumerate(stream, 1) if text.strip(",;\t\n "))
        for number, text in islice(lines, _HEADER_WITHIN):
            if not seen and (declared := _DECLARED.match(text.strip("\n "))):
                delimiters = declared[1]
                continue
            splits = [_split(text[:100_000], number, mark, known) for mark in delimiters]
            best = max(splits, key=lambda split: (split.known, split.filled))
            if best.known > 1:
                return best
            if text.count('"') % 2 and any(earlier.known for earlier in seen):
                break  # The lines that follow are inside a cell.
            seen.append(best)
    if not seen:
        raise InputError(f"{path}: the file is empty. It needs a header, then a row for each item.")
    widest = 0
    for candidate in seen:
        if candidate.known and (candidate.filled > widest or widest == 1):
            return candidate
        widest = max(widest, candidate.filled)
    return next((candidate for candidate in seen if candidate.filled > 1), seen[0])


def _split(text: str, line: int, delimiter: str, known: Mapping[str, str]) -> _Candidate:
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    names = [fold(cell) for cell in cells if cell.strip()]
    spaced = 0 < text.count(delimiter) == text.count(delimiter + " ")
    return _Candidate(len(known.keys() & names), len(names), line, delimiter, spaced)


def _follows_quoting_rules(table: Table) -> bool:
    try:
        for _ in table._records():
            pass
    except _QuoteError:
        return False
    return True


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return (
            f"a cell is over the limit of {MAX_TEXT_CHARACTERS:,} characters. "
            "Shorten it, or close its quote."
        )
    if "end of data" in str(error):
        return "a quote opens in this row and never closes. Close it; the file may be cut short."
    return (
        "text follows a cell's closing quote. Put the whole cell in quotes, and write each "
        'quote inside it twice: "She said ""no"" to it".'
    )
