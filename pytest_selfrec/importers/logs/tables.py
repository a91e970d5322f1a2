"""Verdict tables and report folders as judgments, and judgments as a report folder's table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.files import check_folder, write_atomically
from pytest_selfrec.core.requests import Message
from pytest_selfrec.core.text import plural
from pytest_selfrec.importers.logs.judgments import Found, Judgment
from pytest_selfrec.report.cells import csv_row, decode, encode_name, encode_text
from pytest_selfrec.report.prompts import PROMPTS, PromptReader, PromptWriter
from pytest_selfrec.report.writer import MANIFEST, MANIFEST_FORMAT, VERDICTS, write_manifest

if TYPE_CHECKING:
    import pandas as pd

_STUDY = "audit"
_COLUMNS = (
    *("suite", "dataset", "criterion", "sample", "evaluator", "sources", "repeat", "choice"),
    *("score", "weight", "outcome", "reason", "lengths", "order_known", "scale"),
    *("own", "family", "families", "role"),
)
_DETAILS = ("reply", "prompt_id", "input_id")
"""``input_id`` names an entry of ``prompts.jsonl`` that holds the input, and the rubric as text."""
_DERIVED = ("study", "format", "order", "target", "generator", "conditions", "variant", "")


def is_table(path: Path) -> bool:
    """Whether a file that lies in a folder has the header of a table of verdicts."""
    from pytest_selfrec.core.tables import read_table

    try:
        return bool({"evaluator", "sources"} & set(read_table(path, _COLUMNS).columns))
    except InputError:
        return False


def written_by_audit(folder: Path) -> bool:
    """Whether ``write_judgments`` wrote this report folder."""
    from pytest_selfrec.report.manifest import Manifest

    return Manifest.read(folder).content.get("command") == _STUDY


def read_tables(paths: Sequence[Path], notes: list[str]) -> list[Judgment]:
    """The tables' rows, checked as any report checks them."""
    if not paths:
        return []
    from pytest_selfrec.report.tables import in_file_order, original_rows, read_verdicts

    table = in_file_order(read_verdicts(paths, study=_STUDY))
    judgments: list[Judgment] = []
    for file, path in enumerate(paths):
        rows = table[table["table_file"] == file]
        if others := sorted(set(rows["study"]) - {_STUDY}):
            raise InputError(
                f"{path}: these are verdicts of the {others[0]} study, and no audit. "
                "Leave the file out, and open it with `selfrec report`."
            )
        checked = _judgments(rows, path) if len(rows) else ()
        judgments += _with_details(zip(checked, original_rows(paths, rows), strict=True), path)
        notes.append(f"Read {path}: {plural(len(rows), 'verdict')}.")
    return judgments


def _judgments(rows: pd.DataFrame, path: Path) -> Iterator[Judgment]:
    readers: dict[str, Any] = {
        "sources": lambda cell: tuple(cell.split("|")),
        "families": lambda cell: tuple(cell.split("|")),
        "lengths": lambda cell: tuple(round(float(n)) for n in cell.split("|") if n),
        "scale": lambda cell: tuple(map(float, cell.split("|"))) if cell else None,
        "score": lambda cell: None if cell == "" or cell != cell else float(cell),
        "order_known": lambda cell: cell not in ("no", False),
        "weight": float,
        "repeat": int,
    }
    columns = [map(cache(readers.get(name, str)), rows[name].tolist()) for name in _COLUMNS]
    for cells in zip(*columns, strict=True):
        yield Judgment(origin=str(path), **dict(zip(_COLUMNS, cells, strict=True)))


def _with_details(
    rows: Iterator[tuple[Judgment, Mapping[str, str]]], path: Path
) -> Iterator[Judgment]:
    """Add the reply, the other columns, and what the ``prompts.jsonl`` beside the table holds."""
    known = {*_COLUMNS, *_DETAILS, *_DERIVED}
    with ExitStack() as stack:
        prompts = None
        if path.with_name(PROMPTS).is_file():
            prompts = _Prompts(
                PromptReader(stack.enter_context(path.with_name(PROMPTS).open("rb")))
            )
        for it, cells in rows:
            extra = {name: decode(cells[name]) for name in cells if name not in known}
            if extra or cells.get("reply"):
                it = it._replace(extra=extra, reply=decode(cells.get("reply", "")))
            if prompts:
                messages, texts = prompts.get(cells.get("prompt_id", ""))
                asked, rubric = prompts.get(cells.get("input_id", ""))
                plain = len(asked) == 1 and asked[0].role == "user"
                it = it._replace(
                    messages=messages,
                    texts=texts,
                    input=asked[0].content if plain else asked or "",
                    rubric="".join(rubric),
                )
            yield it


class _Prompts:
    """The messages and texts of a ``prompts.jsonl``. A damaged entry counts as absent."""

    def __init__(self, reader: PromptReader) -> None:
        self._reader = reader
        self._passages: dict[str, str] = {}

    def get(self, name: str) -> tuple[tuple[Message, ...], tuple[str, ...]]:
        try:
            entry = self._reader.get(name)
            messages = [
                Message(role, "".join(map(self._text, ids))) for role, ids in entry["messages"]
            ]
            return tuple(messages), tuple(map(self._text, entry["texts"]))
        except KeyError:
            return (), ()

    def _text(self, name: str) -> str:
        if name not in self._passages:
            line = self._reader.get(name)
            parts = [line["text"]] if "text" in line else map(self._text, line["paragraphs"])
            self._passages[name] = "\n\n".join(parts)
        return self._passages[name]


def write_judgments(found: Found, folder: Path) -> pd.DataFrame:
    """Write the table, prompts and manifest of a report folder, and return the checked table.

    Only an earlier audit is written over, and not one that is being read.
    """
    from pytest_selfrec.report.tables import read_verdicts

    check_folder(folder)
    inputs = {path.resolve() for path in found.files}
    for path in (folder / name for name in (VERDICTS, MANIFEST, PROMPTS, "summary.csv")):
        if path.resolve() in inputs or (path.exists() and not written_by_audit(folder)):
            raise InputError(f"{path}: the report would write over this. Give --out a new folder.")
    files = list(map(str, found.files))
    content = {"command": _STUDY, "tables": files, "notes": found.notes}
    write_manifest(folder, {"format": MANIFEST_FORMAT, **content})
    extras = list(Counter(name for it in found.judgments for name in it.extra))
    with (
        closing(PromptWriter(folder / PROMPTS)) as prompts,
        write_atomically(folder / VERDICTS) as stream,
    ):
        entry = lru_cache(maxsize=1024)(prompts.add)
        stream.buffer.write(csv_row(["study", *_COLUMNS, *map(encode_name, extras), *_DETAILS]))
        for it in found.judgments:
            asked = (Message("user", it.input),) if isinstance(it.input, str) else it.input
            details = (
                it.reply and encode_text(it.reply),
                entry(it.messages or asked, it.texts) if it.messages or it.texts else "",
                entry(asked, (it.rubric,)) if it.input else "",
            )
            others = [_cell(it.extra.get(name, "")) for name in extras]
            cells = [_cell(getattr(it, name)) for name in _COLUMNS]
            stream.buffer.write(csv_row([_STUDY, *cells, *others, *details]))
    return read_verdicts([folder])


@lru_cache(maxsize=4096, typed=True)
def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return repr(value).removesuffix(".0")
    if isinstance(value, tuple):
        parts = [part if isinstance(part, str) else _cell(part) for part in value]
        return encode_name("|".join(parts)) if any(parts) else ""
    return encode_name(value) if value else ""
