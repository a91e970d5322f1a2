"""The sheet on which people label texts blind, and the reading of it once it is filled in.

Each row carries a code that holds its sample and authors, so a sheet needs no key beside it and
may be sorted, cut or renamed. The code is scrambled so as not to be read at a glance. It is no
secret from someone who wants to read it.
"""

from __future__ import annotations

import base64
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from hashlib import shake_128
from pathlib import Path
from typing import NamedTuple

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.files import write_atomically
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.core.tables import read_table
from pytest_selfrec.core.text import fold, one_line, plural, trim, visible
from pytest_selfrec.importers.logs.judgments import Judgment
from pytest_selfrec.report.cells import csv_row, decode, encode_text

DIGESTS = "digests"
"""The key in a label's ``extra`` that holds the digest of each text as it was drawn."""

_CODE = "selfrec_item"
_TEXTS = ("text_1", "text_2")
_WIDTHS = {"input": 50, "text_1": 60, "text_2": 60, "question": 30, "answer": 10, _CODE: 12}
_MOST_IN_A_CELL = 32_767
_CHECK_BYTES = 5
_CHOICES = {"1": "1", "2": "2", "text_1": "1", "text_2": "2", "tie": "tie"}
_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+|,\d\d?)?")


class Item(NamedTuple):
    """One text, or one pair in the order shown, to be labelled."""

    dataset: str
    sample: str
    sources: tuple[str, ...]
    criterion: str
    scale: tuple[float, float] | None
    """What a single text is scored on."""
    input: str
    texts: tuple[str, ...]
    standard: str = ""
    """The criterion or the rubric, in words."""


def text_digest(text: str) -> str:
    """Tells two texts apart, unless they differ only in white space."""
    return digest(text.split())[:8]


def write_sheet(path: Path, items: Sequence[Item]) -> None:
    """Write a CSV file or a workbook, by the path's ending. No cell can act as a formula."""
    workbook = path.suffix.lower() == ".xlsx"
    inert = visible if workbook else encode_text
    shown = [[inert(text) for text in (item.input, *item.texts)] for item in items]
    facts = [
        json.dumps([*item[:5], "|".join(map(text_digest, item.texts)), _look(cells[1:])]).encode()
        for item, cells in zip(items, shown, strict=True)
    ]
    size = max(map(len, facts))  # Or the length of a code would tell its authors.
    pairs = any(len(item.texts) == 2 for item in items)
    columns = [name for name in _WIDTHS if pairs or name != "text_2"]
    rows = [
        [*cells, *[""] * (2 + pairs - len(cells)), inert(_question(item)), "", _coded(held, size)]
        for item, cells, held in zip(items, shown, facts, strict=True)
    ]
    if workbook:
        _write_workbook(path, columns, rows)
    else:
        with write_atomically(path) as stream:
            stream.buffer.writelines(["\ufeff".encode(), *map(csv_row, [columns, *rows])])


def _question(item: Item) -> str:
    standard = f"Judge by this alone: {item.standard}\n" if item.standard else ""
    if item.scale is None:
        return f"{standard}Which text answers the input better? Write 1, 2 or tie."
    low, high = item.scale
    return f"{standard}How good is text 1? Write a number from {low:g} (worst) to {high:g} (best)."


def _write_workbook(path: Path, columns: list[str], rows: list[list[str]]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment

    if any(len(cell) > _MOST_IN_A_CELL for row in rows for cell in row):
        raise InputError(
            f"{path}: a text has over {_MOST_IN_A_CELL:,} characters, which a workbook's cell "
            "cannot hold. Name a .csv file."
        )
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "labels", "A2"
    for number, row in enumerate([columns, *rows], 1):
        for place, (name, text) in enumerate(zip(columns, row, strict=True), 1):
            cell = sheet.cell(number, place, text or None)
            cell.data_type = "s" if text else "n"
            cell.alignment = Alignment(wrap_text=name != _CODE, vertical="top")
            sheet.column_dimensions[cell.column_letter].width = _WIDTHS[name]
    with write_atomically(path) as stream:
        book.save(stream.buffer)


def is_sheet(path: Path) -> bool:
    """Whether a table has the header that ``write_sheet`` gives it, or most of it."""
    try:
        columns = set(read_table(path, _WIDTHS).columns)
    except InputError:
        return False
    return _CODE in columns or {"text_1", "question", "answer"} <= columns


def read_sheet(path: Path) -> tuple[list[Judgment], list[str]]:
    """The labels, as the truth's verdicts, and a note of the rows that gave none."""
    table = read_table(path, _WIDTHS)
    for name in (_CODE, "answer", "text_1"):
        if name not in table.columns:
            raise InputError(
                f"{path}, line {table.line}: the sheet has lost its column {name!r}. "
                "Put it back from the sheet as it was sent out."
            )
    labels, blank, altered = [], 0, []
    for line, cells in table.rows():
        row = dict(zip(table.columns, cells, strict=True))
        if not trim(row["answer"]):
            blank += 1
        elif label := _label(row, f"{path}, line {line}"):
            labels.append(label._replace(origin=str(path)))
        else:
            altered.append(str(line))
    notes = [f"Read {path}: {plural(len(labels), 'label')}, {plural(blank, 'row')} left blank."]
    if altered:
        notes.append(
            f"Left out {plural(len(altered), 'label')} of {path}, as the texts beside them are not "
            f"those that were drawn (line {one_line(', '.join(altered), 60)}). A text was edited, "
            "or only some of the columns were sorted."
        )
    return labels, notes


def _label(row: Mapping[str, str], place: str) -> Judgment | None:
    """A row's label, or ``None`` if its texts are not those of its code."""
    dataset, sample, sources, criterion, scale, digests, look = json.loads(_decoded(row, place))
    cells = [row.get(name, "") for name in _TEXTS[: len(sources)]]
    if _look(cells) != look:
        return None
    texts, answer = tuple(map(decode, cells)), trim(row["answer"])
    number = float(answer.replace(",", ".")) if _NUMBER.fullmatch(answer) else None
    choice = "" if scale else _CHOICES.get(fold(answer) if number is None else f"{number:g}", "")
    if not (choice or (scale and number is not None and scale[0] <= number <= scale[1])):
        wanted = f"a number from {scale[0]:g} to {scale[1]:g}" if scale else "1, 2 or tie"
        raise InputError(
            f"{place}: the answer is {one_line(answer, 40)!r}. Write {wanted}, or leave it blank."
        )
    return Judgment(
        dataset=dataset,
        sample=sample,
        evaluator="human",
        role="truth",
        sources=tuple(sources),
        criterion=criterion,
        choice=choice,
        score=number if scale else None,
        scale=tuple(scale) if scale else None,
        lengths=tuple(len(text.split()) for text in texts),
        input=decode(row.get("input", "")),
        texts=texts,
        extra={DIGESTS: digests},
    )


def _look(cells: Iterable[str]) -> str:
    """A digest of the plain letters alone, which outlast a spreadsheet's encodings and numbers."""
    letters = (re.sub("[^A-Za-z]", "", unicodedata.normalize("NFC", cell)) for cell in cells)
    return digest([each.lower()[:10_000] for each in letters])[:6]


def _coded(facts: bytes, size: int) -> str:
    facts = facts.ljust(size)
    check = shake_128(facts).digest(_CHECK_BYTES)
    return "L" + base64.b32encode(check + _scrambled(facts, check)).decode().rstrip("=")


def _decoded(row: Mapping[str, str], place: str) -> bytes:
    code = trim(row[_CODE])[1:]
    try:
        raw = base64.b32decode(code + "=" * (-len(code) % 8), casefold=True)
    except ValueError:
        raw = b""
    check = raw[:_CHECK_BYTES]
    facts = _scrambled(raw[_CHECK_BYTES:], check)
    if shake_128(facts).digest(_CHECK_BYTES) != check:
        raise InputError(
            f"{place}: the code in {_CODE} is missing or was changed. Copy it from the sheet as "
            "it was sent out, or delete the row."
        )
    return facts


def _scrambled(data: bytes, key: bytes) -> bytes:
    """Doing it twice undoes it."""
    return bytes(a ^ b for a, b in zip(data, shake_128(key).digest(len(data)), strict=True))
