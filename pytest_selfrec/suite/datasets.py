"""A dataset's file, wide or long, and the sidecar with its prompt: reading and writing them."""

from __future__ import annotations

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from pytest_selfrec.core.cases import HUMAN, Dataset, Row, Sample
from pytest_selfrec.core.chat import message_text, with_tool_calls
from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.files import write_atomically
from pytest_selfrec.core.requests import Message
from pytest_selfrec.core.text import fold, normal_name, one_line, plural, trim
from pytest_selfrec.suite.columns import Columns, as_text, as_turns, plain_cell
from pytest_selfrec.suite.records import Record, read_records, split_name, write_records
from pytest_selfrec.suite.yaml_file import dump_yaml, load_yaml

T = TypeVar("T")
_LIKE_AN_ID = re.compile(r"(.+_)?(id|uu?id|guid)|idx|identifier")


class _Line(NamedTuple):
    """One row of the file."""

    place: str
    cells: dict[str, Any]
    """Its filled cells, and its blank answers, under our names."""
    written: Mapping[str, Any]


def make_samples(
    origin: str, records: Iterable[Record], reader: Columns, *, conversations: bool = False
) -> tuple[Sample, ...]:
    """Turn rows into samples with unique ids. If no row has an id, they are numbered from 1.

    ``conversations`` reads an input that is text as turns, where it is their JSON.
    """
    lines = []
    for place, row in records:
        with _Place(origin, place):
            lines.append(_Line(place, reader.rename(row), row))
    with _Place(origin):
        if not lines:
            raise InputError("there are no rows. Add one with an id and an input.")
        reader.check_complete()
        if not (lines := [line for line in lines if _is_filled(line)]):
            raise InputError("every row is blank. Add one with an id and an input.")
        long = reader.long_form()
    sheet = _Sheet(origin, lines, reader, conversations)
    return tuple(sheet.long(*long) if long else sheet.wide())


def _is_filled(line: _Line) -> bool:
    return any(cell != "" for cell in line.cells.values())


class _Place:
    """A block whose ``InputError`` gains the file and the row. Cheap enough to enter for each."""

    def __init__(self, *parts: str) -> None:
        self._parts = parts

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if isinstance(error, InputError):
            raise InputError(f"{', '.join(self._parts)}: {error}") from None


class _Sheet:
    """All the rows of a file, to be read in one form or the other."""

    def __init__(
        self, origin: str, lines: Sequence[_Line], reader: Columns, conversations: bool
    ) -> None:
        self._origin = origin
        self._lines = lines
        self._reader = reader
        self._conversations = conversations
        self._numbered = not any("id" in line.cells for line in lines)
        shapes = dict.fromkeys((*line.written, *line.cells) for line in lines)
        self._blank_row = {name: "" for names in shapes for name in names if name}

    def wide(self) -> Iterator[Sample]:
        if self._numbered:
            self._check_no_other_id([[line] for line in self._lines])
        places: dict[str, str] = {}
        for number, line in enumerate(self._lines, 1):
            with _Place(self._origin, line.place):
                identifier = str(number) if self._numbered else _identifier(line.cells)
                if (key := normal_name(identifier)) in places:
                    raise InputError(
                        f"the id {one_line(identifier, 60)!r} is also that of "
                        f"{places[key]}. Give each row an id of its own or, if a row is "
                        "a text, name its columns: `columns: {author: NAME, output: NAME}`."
                    )
                places[key] = line.place
                yield self._sample(identifier, line.cells, self._row(line, {"id": identifier}))

    def long(self, author: str, output: str) -> Iterator[Sample]:
        groups = self._groups()
        if self._numbered:
            self._check_no_other_id(list(groups.values()))
        varying = _varying(groups.values())
        for number, lines in enumerate(groups.values(), 1):
            identifier = str(number) if self._numbered else _identifier(lines[0].cells)
            common = {"id": identifier, **self._common(identifier, lines)}
            cells = {name: cell for name, cell in lines[0].cells.items() if name not in varying}
            rows = {}
            for name, line in self._authors(identifier, lines, author, output).items():
                rows[name] = self._row(line, common)
                with _Place(self._origin, line.place):
                    text = answer_text(output, line.cells.get(output, ""))
                    cells[f"outputs.{name}"] = with_tool_calls(text, _tool_calls(line))
            first = self._row(lines[0], {})
            shared = Row({name: first[name] for name in first if name not in varying} | common)
            with _Place(self._origin, lines[0].place):
                yield replace(self._sample(identifier, cells | common, shared), rows=rows)

    def _groups(self) -> dict[str, list[_Line]]:
        """The rows of each id or, without ids, of each input."""
        groups: dict[str, list[_Line]] = {}
        for line in self._lines:
            with _Place(self._origin, line.place):
                if self._numbered:
                    key = _look(self._input(line.cells)["input"])
                else:
                    key = normal_name(_identifier(line.cells))
            groups.setdefault(key, []).append(line)
        return groups

    def _common(self, identifier: str, lines: Sequence[_Line]) -> dict[str, Any]:
        """A sample's input and reference, which its rows may leave blank but not contradict."""
        common: dict[str, Any] = {}
        for name in ("input", "reference"):
            given = [line for line in lines if name in line.cells]
            for line in given:
                if _look(common.setdefault(name, line.cells[name])) != _look(line.cells[name]):
                    remedy = (
                        "Give each sample an id of its own"
                        if name == "input" or self._numbered
                        else "Keep one"
                    )
                    raise InputError(
                        f"{self._origin}, {line.place}: the sample {one_line(identifier, 60)!r} "
                        f"has another {name} on {given[0].place}. {remedy}, or make them equal."
                    )
        return common

    def _authors(
        self, identifier: str, lines: Sequence[_Line], author: str, output: str
    ) -> dict[str, _Line]:
        authors: dict[str, _Line] = {}
        for line in lines:
            with _Place(self._origin, line.place):
                if author not in line.cells and output not in line.cells:
                    continue
                if author not in line.cells:
                    raise InputError("the text's author is blank. Fill it in, or delete the row.")
                name = self._reader.source(as_text(author, line.cells[author]))
                if authors.setdefault(name, line) is not line:
                    sample = "this input" if self._numbered else repr(one_line(identifier, 60))
                    raise InputError(
                        f"{name!r} already has a text for {sample}, on {authors[name].place}. "
                        "Keep one, or give the second another id or another author's name."
                    )
        return authors

    def _check_no_other_id(self, groups: Sequence[Sequence[_Line]]) -> None:
        """Refuse to number samples that a column already names, as other files will go by it."""
        for column in groups[0][0].cells:
            if _LIKE_AN_ID.fullmatch(fold(column)):
                ids = [{repr(line.cells.get(column)) for line in lines} for lines in groups]
                if sum(map(len, ids)) == len(groups) == len(set().union(*ids)):
                    raise InputError(
                        f"{self._origin}: there is no column 'id', but {column!r} looks like one. "
                        "Rename it, or name it in the suite's dataset: "
                        f"`columns: {{id: {column}}}`."
                    )

    def _row(self, line: _Line, common: dict[str, Any]) -> Row:
        """Every column of the file, with an empty text for a cell that this row lacks."""
        # NaN differs from itself.
        filled = {k: v for k, v in line.written.items() if k and v is not None and v == v}
        return Row({**self._blank_row, **filled, **line.cells, **common})

    def _input(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """A sample's ``input`` and ``turns``."""
        if "input" not in cells:
            raise InputError("the input is blank or missing. Fill it in, or delete the row.")
        return input_fields(cells["input"], conversations=self._conversations)

    def _sample(self, identifier: str, cells: Mapping[str, Any], row: Row) -> Sample:
        texts: dict[str, dict[str, str]] = {"outputs": {}, "traces": {}}
        extra, blanks = {}, []
        for name, value in cells.items():
            group, _, source = name.partition(".")
            if group == "outputs":
                if trim(text := answer_text(name, value)):
                    texts[group][source] = text
                else:
                    blanks.append(source)
            elif group == "traces":
                texts[group][source] = as_text(name, value)
            elif name not in ("id", "input", "reference"):
                extra[name] = value
        reference = as_text("reference", cells["reference"]) if "reference" in cells else None
        if reference is not None and texts["outputs"].get(HUMAN, reference) != reference:
            raise InputError(
                f"'reference' and the text by {HUMAN!r} are one source, and differ. Keep one."
            )
        return Sample(
            id=identifier,
            **self._input(cells),
            reference=reference,
            outputs=texts["outputs"],
            blanks=tuple(name for name in blanks if name != HUMAN or reference is None),
            traces=texts["traces"],
            extra=extra,
            row=row,
        )


def input_fields(cell: Any, *, conversations: bool) -> dict[str, Any]:
    """A sample's ``input`` and ``turns``, from a cell that holds a text or a conversation."""
    turns = as_turns(cell, in_text=conversations)
    if not turns:
        return {"input": as_text("input", cell)}
    if len(turns) == 1 and turns[0].role == "user":
        return {"input": turns[0].content, "turns": turns}
    return {"input": as_text("input", _written_out(turns)), "turns": turns}


def _written_out(turns: Iterable[Message]) -> str:
    return "\n\n".join(f"{role.capitalize()}: {content}" for role, content in turns)


def answer_text(name: str, cell: Any) -> str:
    """An author's text, from a cell that holds the text, a chat message or a whole transcript."""
    if isinstance(cell, list) and (turns := as_turns(cell, in_text=False, of=name)):
        is_one_reply = len(turns) == 1 and turns[0].role == "assistant"
        cell = turns[0].content if is_one_reply else _written_out(turns)
        if not any(role == "assistant" and trim(content) for role, content in turns):
            cell = ""
    elif isinstance(cell, list) and not cell:
        cell = ""
    if isinstance(cell, dict) and cell.keys() & {"content", "tool_calls"}:
        if (text := message_text(cell)) is not None:
            cell = text
        elif cell.get("content") is None:
            cell = ""
    return as_text(name, cell)


def _tool_calls(line: _Line) -> Any:
    """The calls in the column ``tool_calls`` of a text's row. A table holds them as JSON."""
    calls = next((cell for name, cell in line.cells.items() if fold(name) == "tool_calls"), None)
    if isinstance(calls, str) and calls.lstrip().startswith(("[", "{")):
        try:
            return json.loads(calls)
        except (ValueError, RecursionError):
            return calls
    return calls if isinstance(calls, list | dict) else None


def _look(cell: T) -> T | str:
    """A cell less what nobody can see: the space around it, and how its accents are encoded."""
    return unicodedata.normalize("NFC", cell).strip() if isinstance(cell, str) else cell


def _varying(groups: Iterable[Sequence[_Line]]) -> set[str]:
    """The columns that belong to a text, since they differ within some sample."""
    return {
        name
        for first, *others in groups
        for line in others
        for one, other in ((first.cells, line.cells), (first.written, line.written))
        for name in one.keys() | other.keys()
        if repr(one.get(name)) != repr(other.get(name))
    }


def _identifier(cells: Mapping[str, Any]) -> str:
    value = cells.get("id", "")
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # pandas makes floats of a column of integers that once had a gap.
    if identifier := trim(as_text("id", value)):
        return identifier
    raise InputError("the id is blank or missing. Give the row one, or delete it.")


_SIDECAR_KEYS = ("prompt", "system", "source")


def load_dataset(
    path: Path,
    *,
    frame: Any = None,
    name: str | None = None,
    columns: Mapping[str, str] = MappingProxyType({}),
    offset: int = 0,
    limit: int | None = None,
    prompt: str | None = None,
    system: str | None = None,
    sources: Collection[str] = (),
    conversations: bool = False,
    encoding: str | None = None,
) -> Dataset:
    """Read a dataset. ``columns`` maps our names to the file's.

    With a DataFrame as ``frame``, ``path`` is only what messages call it.
    ``prompt`` and ``system`` override the sidecar's. A source that differs from one of
    ``sources`` only in case or hyphens takes that spelling, since spreadsheet users retype headers.
    """
    try:
        reader = Columns(columns, sources)
    except InputError as error:
        raise InputError(f"{path}, in its `columns`: {error}") from None
    if frame is None:
        records, notes = read_records(path, reader.expected, encoding)
    elif encoding:
        raise InputError(f"{path}: only a text file has an `encoding`. Remove the key.")
    else:
        records, notes = _frame_records(frame, path), ()
    pool = make_samples(str(path), records, reader, conversations=conversations)
    if offset >= len(pool):
        raise InputError(
            f"{path}: offset {offset} skips all of its {plural(len(pool), 'row')}. Lower it."
        )
    own, own_notes = _read_sidecar(sidecar_path(path)) if frame is None else ({}, ())
    return Dataset(
        name=name or split_name(path)[0],
        samples=pool[offset : None if limit is None else offset + limit],
        pool=pool,
        prompt=(own.get("prompt") if prompt is None else prompt) or None,
        system=(own.get("system") if system is None else system) or None,
        credit=own.get("source"),
        notes=(*notes, *own_notes, *_surprises(path, pool)),
    )


def _frame_records(frame: Any, name: Path) -> Iterator[Record]:
    """A DataFrame's rows, with the values that a JSON file would give."""
    columns = list(map(str, frame.columns))
    if twice := [column for column, count in Counter(columns).items() if count > 1]:
        raise InputError(f"{name} has two columns called {twice[0]!r}. Keep one.")
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    for number, cells in enumerate(rows, 1):
        yield f"row {number}", dict(zip(columns, map(plain_cell, cells), strict=True))


def _surprises(path: Path, pool: Sequence[Sample]) -> Iterator[str]:
    """What was read in a way that the file's owner may not expect."""
    first = pool[0]
    if not first.turns and first.input.lstrip().startswith("[{") and '"role"' in first.input:
        yield (
            f"{path.name}: inputs that look like conversations are sent as the JSON text that "
            "they are. To read them as turns, give the dataset `conversations: true`."
        )
    authors = dict.fromkeys(name for sample in pool for name in sample.rows)
    spellings: dict[str, str] = {}
    for name in authors:
        if (other := spellings.setdefault(fold(name), name)) != name:
            yield f"{path.name}: {other!r} and {name!r} count as two authors. Respell one if not."
    if blank := sum(name in sample.rows for sample in pool for name in sample.blanks):
        yield f"{path.name}: the output is blank in {plural(blank, 'row')}."
    single = all(len(sample.rows) == 1 for sample in pool)
    if single and len({sample.input for sample in pool}) < len(pool):
        yield (
            f"{path.name}: inputs repeat under different ids, so each text is a sample of its "
            "own. To compare texts, give those on one input the same id."
        )


def sidecar_path(path: Path) -> Path:
    """Where a dataset's prompt, system turn and credit are kept."""
    return path.with_name(f"{split_name(path)[0]}.dataset.yaml")


def _read_sidecar(path: Path) -> tuple[Mapping[str, str | None], tuple[str, ...]]:
    """The keys of a dataset's sidecar, and notes on how it was read."""
    if not path.exists():
        return {}, ()
    document = load_yaml(path)
    keys = document.data or {}
    if not isinstance(keys, dict):
        raise InputError(f"{document.place([])}: write keys, such as `prompt: ...`, one a line.")
    for key, value in keys.items():
        if key not in _SIDECAR_KEYS:
            raise InputError(
                f"{document.place([key])}: unknown key {key!r}. {suggest(key, _SIDECAR_KEYS)}"
            )
        if not isinstance(value, str | None):
            raise InputError(f"{document.place([key])}: {key} must be text. Put it in quotes.")
    return keys, document.notes


def write_dataset(
    path: Path,
    samples: Iterable[Sample],
    *,
    prompt: str | None = None,
    system: str | None = None,
    source: str | None = None,
) -> None:
    """Write samples as JSONL or JSON, by the name, and the sidecar if it has content."""
    write_records(path, [_row(sample) for sample in samples])
    keys = dict(zip(_SIDECAR_KEYS, (prompt, system, source), strict=True))
    # One left from an earlier dataset of this name would lend its prompt to this one.
    if any(keys.values()) or sidecar_path(path).exists():
        with write_atomically(sidecar_path(path)) as stream:
            stream.write(dump_yaml({key: value for key, value in keys.items() if value}))


def _row(sample: Sample) -> dict[str, Any]:
    optional = {
        "input": [turn._asdict() for turn in sample.turns],
        "reference": sample.reference,
        "outputs": {**sample.outputs, **dict.fromkeys(sample.blanks, "")},
        "traces": dict(sample.traces),
    }
    given = {name: value for name, value in optional.items() if value}
    return {"id": sample.id, "input": sample.input, **given, **sample.extra}
