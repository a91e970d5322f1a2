"""Tables in our own form as judgments, and judgments as a report folder's table."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, lru_cache
from math import isnan
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_selfrec.core.cases import Cell
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.models import notes_on_pooling
from pytest_selfrec.core.speed import seldom_searched
from pytest_selfrec.core.tables import Table, absent, number
from pytest_selfrec.core.text import normal_name, normal_names, one_line, plural
from pytest_selfrec.importers import sheets
from pytest_selfrec.importers.logs.choices import position
from pytest_selfrec.importers.logs.judgments import Found, Judgment
from pytest_selfrec.importers.logs.mapping import SHOWN, Slot
from pytest_selfrec.importers.logs.rows import Row, completed
from pytest_selfrec.report.writer import (
    MANIFEST_FORMAT,
    PROMPTS,
    VERDICTS,
    PromptReader,
    Shown,
    VerdictWriter,
    decode,
    write_manifest,
)

if TYPE_CHECKING:
    import pandas as pd

_STUDY = "audit"
_COLUMNS = (
    *("suite", "dataset", "criterion", "sample", "evaluator", "sources", "repeat", "choice"),
    *("score", "weight", "outcome", "reason", "lengths", "order_known", "scale"),
    *("own", "family", "families", "role"),
)
_DETAILS = ("reply", "prompt_id")
_WHOLE = re.compile(r"\d{1,15}(\.0+)?|\d(\.\d+)?E\+0\d")
_DERIVED = ("study", "format", "order", "target", "generator", "conditions", "variant", "")

_Rows = Iterator[tuple[int, list[str]]]


def written_by_audit(folder: Path) -> bool:
    """Whether ``write_judgments`` wrote this report folder."""
    from pytest_selfrec.report.manifest import Manifest

    return Manifest.read(folder).content.get("command") == _STUDY


class Mapped(NamedTuple):
    """A table in our own form, and its column for each name that was looked for."""

    table: Table
    columns: Mapping[str, str]

    def renamed(self) -> Table:
        """The table under our names. A column that has one of them, but not its part, is lost."""
        ours = {column: name for name, column in self.columns.items()}
        names = [ours.get(it, "" if it in self.columns else it) for it in self.table.columns]
        return replace(self.table, columns=tuple(names))


def read_tables(mapped: Sequence[Mapped], notes: list[str]) -> list[Judgment]:
    """The tables' rows, checked as any report checks them. Each file is read once."""
    if not mapped:
        return []
    from pytest_selfrec.report.tables import VerdictTable, open_table

    tables, verdicts = [open_table(it.renamed()) for it in mapped], VerdictTable()
    further: list[dict[int, dict[str, str]]] = [{} for _ in tables]
    for table, cells in zip(tables, further, strict=True):
        verdicts.add_table(table, _with_positions(table, _noting_others(table, cells)))
    checked = verdicts.checked(_STUDY)
    judgments: list[Judgment] = []
    for file, table in enumerate(tables):
        rows = checked[checked["table_file"] == file]
        if others := sorted(set(rows["study"]) - {_STUDY}):
            raise InputError(
                f"{table.path}: these are verdicts of the {others[0]} study, and no audit. "
                "Leave the file out, and open it with `selfrec report`."
            )
        copies = len(further[file]) - len(rows)
        rows, left_out = _without_probes(rows, further[file])
        by_line = dict(zip(rows["table_line"], _judgments(rows, table.path), strict=True))
        found = _with_texts(_with_details(by_line, further[file], table), mapped[file])
        judgments += found
        again = f", and left out {plural(copies, 'row')} that another repeats" if copies else ""
        notes += [f"Read {table.path}: {plural(len(found), 'verdict')}{again}.", *table.notes]
        notes += left_out
    return judgments


def _without_probes(
    rows: pd.DataFrame, further: dict[int, dict[str, str]]
) -> tuple[pd.DataFrame, list[str]]:
    """A probe's verdict is on a text that no author wrote, so it is no past verdict on theirs."""
    if "y_unedited" not in rows:
        return rows, []
    for cells in further.values():
        cells.pop("probe", None)
    if not (count := int(rows["probed"].sum())):
        return rows, []
    note = f"Another {plural(count, 'verdict')} on probes' edits count only as probes."
    return rows[~rows["probed"]], [note]


def _noting_others(table: Table, further: dict[int, dict[str, str]]) -> _Rows:
    """A table's rows. ``further`` gets, by line, the cells that a judgment has no field for."""
    known = {*_COLUMNS, *_DERIVED}
    others = [(name, place) for place, name in enumerate(table.columns) if name not in known]
    for line, cells in table.rows():
        further[line] = {name: decode(cells[place]) for name, place in others if cells[place]}
        yield line, cells


def _with_positions(table: Table, rows: _Rows) -> _Rows:
    """The rows, where a pair's choice such as ``A`` or an author's name has become its position."""
    if "choice" not in table.columns:
        yield from rows
        return
    choice, sources = table.columns.index("choice"), table.columns.index("sources")
    for line, cells in rows:
        if cells[choice] not in ("1", "2", "tie", "") and cells[sources].count("|") == 1:
            cell = normal_name(decode(cells[choice]))
            if not absent(cell) and isnan(number(cell)):
                try:
                    place = position(cell, normal_names(decode(cells[sources])).split("|"))
                except InputError as error:
                    problem = f"choice is {one_line(cell, 40)!r}. {error}"
                    raise InputError(f"{table.place(line)}: {problem}") from None
                cells = [*cells[:choice], place, *cells[choice + 1 :]]
        yield line, cells


def _with_texts(judgments: Iterable[tuple[int, Judgment]], mapped: Mapped) -> list[Judgment]:
    """The verdicts with the inputs and texts in their rows, and after each its row's label."""
    columns = {name: column for name, column in mapped.columns.items() if name in SHOWN and column}
    if columns.keys() <= {"input"}:
        return [it for _, it in judgments]
    slot = Slot(columns, {}, paired=False)
    found: list[Judgment] = []
    for line, it in judgments:
        row = Row({column: it.extra.get(name) for name, column in columns.items()}, slot)
        extra = {name: cell for name, cell in it.extra.items() if name not in columns}
        try:
            texts = row.texts(len(it.sources))
            lengths = it.lengths or tuple(len(text.split()) for text in texts)
            it = it._replace(input=row.input(), texts=texts, lengths=lengths, extra=extra)
            found += filter(None, [it, row.label(it)])
        except InputError as error:
            raise InputError(f"{mapped.table.place(line)}: {error}") from None
    return list(completed(found))


def _judgments(rows: pd.DataFrame, path: Path) -> Iterator[Judgment]:
    def numbers(cell: str) -> tuple[float, ...]:
        found = tuple(map(number, cell.split("|")))
        return () if any(map(isnan, found)) else found

    if not len(rows):
        return
    paired = rows["paired"].to_numpy(dtype=bool)
    scored = ~paired | ~rows["score"].astype(str).map(cache(absent)).to_numpy(dtype=bool)
    rows = rows.assign(
        choice=rows["choice"].astype(str).where(paired, ""),
        score=rows["y"].where(scored),
        weight=rows["y_weight"],
        order_known=rows["ordered"],
    )
    readers: dict[str, Callable[[Any], Any]] = {
        "sources": lambda cell: tuple(cell.split("|")),
        "families": lambda cell: tuple(cell.split("|")),
        "lengths": numbers,
        "scale": lambda cell: numbers(cell) or None,
        "score": lambda cell: None if isnan(cell) else cell,
        "order_known": bool,
        "weight": float,
        "repeat": int,
    }
    if all(map(_WHOLE.fullmatch, rows["sample"].unique())):
        readers["sample"] = _as_typed
    columns = [map(cache(readers.get(name, str)), rows[name].tolist()) for name in _COLUMNS]
    for cells in zip(*columns, strict=True):
        yield Judgment(origin=str(path), **dict(zip(_COLUMNS, cells, strict=True)))


def _as_typed(sample: str) -> str:
    """A numbered sample, which a spreadsheet or a data frame may have written as ``12.0``."""
    return sample if sample.isascii() and sample.isdigit() else f"{float(sample):.15g}"


def _with_details(
    checked: dict[int, Judgment], further: dict[int, dict[str, str]], table: Table
) -> Iterator[tuple[int, Judgment]]:
    """Add to each line its other columns, and what the ``prompts.jsonl`` beside the table holds."""
    with ExitStack() as stack:
        beside, prompts = table.path.with_name(PROMPTS), None
        if "prompt_id" in table.columns and table.path.is_file() and beside.is_file():
            prompts = PromptReader(stack.enter_context(beside.open("rb")))
        for line, extra in further.items():
            if (it := checked.get(line)) is None:
                continue
            if extra:
                reply, rubric, prompt = (extra.pop(n, "") for n in ("reply", "rubric", "prompt_id"))
                it = it._replace(extra=extra, reply=reply, rubric=rubric)
                if prompts:
                    it = it._replace(**prompts.shown(prompt)._asdict())
            yield line, it


@seldom_searched()
def write_judgments(found: Found, folder: Path) -> pd.DataFrame:
    """Write the table, prompts and manifest in a report's draft, and return the checked table.

    The probes of a report that was read stay, or adding labels to it would hide what they found.
    """
    from pytest_selfrec.report.manifest import outcome_of, runs_behind
    from pytest_selfrec.report.tables import VerdictTable, join_reports, open_table

    files = list(map(str, found.files))
    runs = runs_behind(found.files)
    notes = [*found.notes, *notes_on_pooling(run.models for run in runs.values())]
    content = {"command": _STUDY, "tables": files, "notes": notes}
    write_manifest(folder, {"format": MANIFEST_FORMAT, **content, **outcome_of(runs)})
    tables = (open_table(run) for run in runs if run / VERDICTS in found.files)
    if not (probed := [it for it in tables if {"probe", "unedited"} <= set(it.columns)]):
        return _write_table(found, folder)
    with TemporaryDirectory() as plain:
        _write_table(found, Path(plain))
        verdicts, first = VerdictTable(), open_table(Path(plain))
        verdicts.add_table(first)
        for table in probed:
            at = table.columns.index("probe")
            edited = (row for row in table.rows() if row[1][at] not in ("", "none"))
            verdicts.add_table(table, edited)
        return join_reports([first, *probed], folder, verdicts.checked())


def _write_table(found: Found, folder: Path) -> pd.DataFrame:
    from pytest_selfrec.report.tables import VerdictTable

    columns = list(_COLUMNS)
    if any(it.rubric for it in found.judgments):
        columns.append("rubric")
    extras = dict.fromkeys(name for it in found.judgments for name in it.extra)
    extras.pop(sheets.DIGESTS, None)
    fields_of, verdicts = attrgetter(*columns), VerdictTable()

    def written(it: Judgment) -> tuple[int, list[Cell]]:
        prompt = writer.prompt_id(Shown(it.messages, it.texts, it.asked()))
        row: list[Cell] = [_STUDY, *map(_cell, fields_of(it)), *map(it.extra.get, extras)]
        row += (it.reply, prompt)
        return writer.write(row), row

    header = ["study", *columns, *extras, *_DETAILS]
    with closing(VerdictWriter(folder, header=header)) as writer:
        verdicts.add_rows(header, map(written, found.judgments))
    return verdicts.checked()


@lru_cache(maxsize=16384, typed=True)
def _cell(value: Any) -> str:
    """A judgment's field as the text of its column."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return repr(value).removesuffix(".0")
    if isinstance(value, tuple):
        parts = list(map(_cell, value))
        return "|".join(parts) if any(parts) else ""
    return str(value or "")
