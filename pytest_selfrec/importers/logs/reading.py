"""From the paths that a user names to one list of verdicts."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.files import TextFile, check_file, text_file
from pytest_selfrec.core.speed import seldom_searched
from pytest_selfrec.core.tables import Table, held_table, read_table
from pytest_selfrec.core.text import plural
from pytest_selfrec.importers import sheets
from pytest_selfrec.importers.logs import (
    alpacaeval,
    arena,
    arenahard,
    deepeval,
    inspect_ai,
    langfuse,
    langsmith,
    mlflow,
    mtbench,
    promptfoo,
    pydantic_evals,
    ragas,
    tables,
)
from pytest_selfrec.importers.logs.joining import joined, numbered_repeats, on_same_texts
from pytest_selfrec.importers.logs.judgments import Found, Judgment, Log, Naming
from pytest_selfrec.importers.logs.mapping import EXPECTED, SHOWN, ColumnMapping, Unclear
from pytest_selfrec.importers.logs.names import normal_naming, settle_names
from pytest_selfrec.importers.logs.rows import add_verdicts, header_of
from pytest_selfrec.report.writer import MANIFEST, VERDICTS
from pytest_selfrec.suite.records import json_values, read_records

if TYPE_CHECKING:
    import pandas as pd

_FORMATS: dict[str, ModuleType] = {
    "AlpacaEval": alpacaeval,
    "MT-Bench": mtbench,
    "Arena-Hard": arenahard,
    "promptfoo": promptfoo,
    "DeepEval": deepeval,
    "Inspect AI": inspect_ai,
}
_TABLE_FORMATS: dict[str, ModuleType] = {
    "Chatbot Arena": arena,
    "ragas": ragas,
    "MLflow": mlflow,
    "pydantic-evals": pydantic_evals,
    "Langfuse": langfuse,
    "LangSmith": langsmith,
}
"""The tools to whose results ``--column`` applies, and which may come as CSV or a DataFrame."""
_LOGS = (".json", ".jsonl", ".ndjson", ".eval")
_TABLES = (".csv", ".tsv", ".xlsx")
_NOT_SEARCHED = {".git", ".venv", "venv", "node_modules", "__pycache__", "__MACOSX", ".selfrec"}
_EXPECTED = f"a table of verdicts, or a log of {', '.join(_FORMATS | _TABLE_FORMATS)}"


def is_log(path: Path) -> bool:
    """Whether a file is named as the logs of other tools are."""
    return _suffix(path) in _LOGS


def read_judgments(sources: Iterable[Path | pd.DataFrame], naming: Naming | None = None) -> Found:
    """Read tables, DataFrames, reports, logs and folders of them, or raise ``InputError``."""
    naming, sources = normal_naming(naming or Naming()), list(sources)
    names = [it for it in sources if isinstance(it, Path)]
    notes: list[str] = []
    files = list(_files(names, notes))
    found = _Sources(naming, notes, alone=len(files) == len(sources) == 1)
    with seldom_searched():
        for path, named in files:
            found.add_file(path, named=named)
        for number, source in enumerate(sources, 1):
            if not isinstance(source, Path):
                names.append(found.add_frame(source, number))
        judgments = found.judgments()
        if not judgments:
            problem = f"{', '.join(map(str, names))}: found no verdict of a judge."
            raise InputError("\n".join([f"{problem} Give {_EXPECTED}.", *notes]))
        found.check_needed()
        judgments = settle_names(judgments, naming, notes)
        if naming.pass_mark is not None:
            judgments = _with_pass_mark(judgments, naming.pass_mark)
        judgments = numbered_repeats(
            on_same_texts(judgments, notes) if found.sheets else judgments, notes
        )
    read = [
        *(it.table.path for it in found.tables),
        *(it.path for it in found.logs),
        *found.sheets,
    ]
    return Found(judgments, notes, read)


def _with_pass_mark(judgments: list[Judgment], mark: float) -> list[Judgment]:
    """The verdicts with a pass mark on each single text's. Some score must be able to fail it."""
    singles = [it for it in judgments if len(it.sources) == 1]
    ends = [end for it in singles for end in it.scale or (it.score,) if end is not None]
    if not ends:
        raise InputError(
            f"--pass-mark {mark:g}: these verdicts hold no score of a single text. "
            "Leave the option out."
        )
    if not min(ends) < mark <= max(ends):
        raise InputError(
            f"--pass-mark {mark:g}: the scores run from {min(ends):g} to {max(ends):g}, so all "
            "would pass or all would fail. Give the lowest score that passes."
        )
    cell = {"pass_mark": f"{mark:.15g}"}
    return [
        it._replace(extra={**it.extra, **cell}) if len(it.sources) == 1 else it for it in judgments
    ]


class _Sources:
    """The files and DataFrames, sorted into logs, tables in our form, and label sheets.

    Somebody's own table is a log of no tool.
    """

    def __init__(self, naming: Naming, notes: list[str], *, alone: bool) -> None:
        self._naming, self._notes, self._alone = naming, notes, alone
        self.logs: list[Log] = []
        self.tables: list[tables.Mapped] = []
        self.sheets: list[Path] = []
        self._others: list[str] = []
        self._used: set[str] = set()
        self._headers: list[str] = []

    def add_file(self, path: Path, *, named: bool) -> None:
        """A file that was only found in a folder is left out, unless it is clear what it holds."""
        try:
            if is_log(path):
                known = self._add_json(path, named=named)
            elif sheets.is_sheet(path):
                self.sheets.append(path)
                known = True
            else:
                known = self._add_table(path, named=named)
        except Unclear:
            if named:
                raise
            known = False
        if named and not known:
            raise InputError(f"{path}: this is not a format that we know. Give {_EXPECTED}.")
        if not known:
            self._others.append(str(path))

    def add_frame(self, frame: pd.DataFrame, number: int) -> Path:
        """Returns the name that stands for the DataFrame."""
        from pytest_selfrec.report.tables import flat_frame, frame_name, frame_table

        name, frame = frame_name(number), flat_frame(frame)
        header = held_table(name, list(map(str, frame.columns)), [])
        header.check_distinct(header.columns)
        if self._mapping(name, header.columns).is_ours():
            self._add_ours(frame_table(frame, name))
        else:
            rows = enumerate(frame.astype(object).where(frame.notna(), None).to_numpy(), 1)
            records = {
                f"row {n}": dict(zip(header.columns, map(_plain, row), strict=True))
                for n, row in rows
            }
            self._add_records(name, records)
        return name

    def judgments(self) -> list[Judgment]:
        """The verdicts of all the sources, with a note of what each held."""
        notes = self._notes
        if self._others:
            others = ", ".join(self._others)
            notes.append(f"Left out, as neither a table of verdicts nor a log: {others}.")
        rows = tables.read_tables(self.tables, notes)
        alike = defaultdict(list)
        for log in self.logs:
            alike[log.tool or str(log.path)].append(log)
        for logs in alike.values():
            notes += _described(logs)
        for labels, remarks in map(sheets.read_sheet, self.sheets):
            rows += labels
            notes += remarks
        return joined(rows, self.logs, notes)

    def check_needed(self) -> None:
        """Raise for an option that no source had a use for."""
        naming, used = self._naming, self._used.union(*(log.named for log in self.logs))
        if not naming.strict:
            return
        for option, name in (("judge", naming.judge), ("author", naming.author)):
            if name is not None and option not in used:
                raise InputError(
                    f"--{option} {name}: every file names its {option}s, so there is no name to "
                    "supply. Leave the option out; --own JUDGE=AUTHOR says which texts are a "
                    "judge's."
                )
        for name, theirs in naming.columns.items():
            if f"column {name}" not in used:
                raise InputError(
                    f"--column {name}={theirs}: no table of your own has that column. "
                    f"{suggest(theirs, self._headers) or 'Leave the option out.'}"
                )

    def _add_json(self, path: Path, *, named: bool) -> bool:
        if _suffix(path) == ".eval":
            inspect_ai.read_archive(log := Log(path, "Inspect AI", self._naming))
            self.logs.append(log)
            return True
        file = text_file(path)
        records = _records(file)
        # A user who maps the keys of the only file knows that it is no tool's log.
        mapped = False
        if self._alone and self._naming.columns:
            mapped = self._mapping(path, header_of(records.values())).is_given()
        if not (tool := _tool_of(records, _TABLE_FORMATS if mapped else _FORMATS | _TABLE_FORMATS)):
            if "" in records:
                records = _rows_within(path)
            mapping = self._mapping(path, header_of(records.values()))
            if mapping.is_ours():
                self._add_ours(_as_table(path, records))
                self._notes += file.notes
                return True
            if not (mapping.may_hold_verdicts() or (named and len(records) > 1)):
                return False
        self._add_records(path, records, file.notes, tool)
        return True

    def _add_table(self, path: Path, *, named: bool) -> bool:
        from pytest_selfrec.report.tables import known_columns

        surely = named and _suffix(path) in _TABLES
        table = None
        with suppress(InputError):  # Other names may yet tell its sheet, or its header.
            table = read_table(path, known_columns())
        try:
            if not (table and set(table.columns) >= {"sample", "evaluator", "sources"}):
                table = read_table(path, [*EXPECTED, *self._naming.columns.values()])
                table = table.expecting(())
        except InputError:
            if surely:
                raise
            return False
        mapping = self._mapping(path, table.columns)
        if mapping.is_ours():
            self._add_ours(table.expecting(known_columns()))
            return True
        if not (
            surely or mapping.may_hold_verdicts() or _tool_of(_first_row(table), _TABLE_FORMATS)
        ):
            return False
        table.check_distinct(table.columns)
        records = {
            f"line {n}": dict(zip(table.columns, row, strict=True)) for n, row in table.rows()
        }
        self._add_records(path, records, table.notes)
        return True

    def _add_ours(self, table: Table) -> None:
        mapping = self._mapping(table.path, table.columns)
        self._used |= {f"column {name}" for name in mapping.columns}
        columns = mapping.of_our_form()
        self.tables.append(tables.Mapped(table, columns))
        if any(name != column or name in SHOWN for name, column in columns.items()):
            self._notes.append(mapping.described(with_others=False))

    def _add_records(
        self, path: Path, records: dict[str, Any], notes: Iterable[str] = (), tool: str = ""
    ) -> None:
        log = Log(path, tool or _tool_of(records, _TABLE_FORMATS), self._naming)
        if log.tool:
            (_FORMATS | _TABLE_FORMATS)[log.tool].read(records, log)
        elif records:
            add_verdicts(records, log)
        self.logs.append(log)
        self._notes += notes

    def _mapping(self, path: Path, header: Sequence[str]) -> ColumnMapping:
        self._headers += header
        return ColumnMapping(path, header, self._naming.columns)


def _tool_of(records: Mapping[str, Any], formats: Mapping[str, ModuleType]) -> str:
    """The tool that wrote some records, if it is one of these."""
    for record in records.values():
        for tool, module in formats.items():
            if isinstance(record, dict) and module.recognises(record):
                return tool
    return ""


def _first_row(table: Table) -> dict[str, Any]:
    with suppress(InputError):
        for _, cells in table.rows():
            return {"": dict(zip(table.columns, cells, strict=True))}
    return {}


def _rows_within(path: Path) -> dict[str, Any]:
    """The rows of a file that is one JSON object: a list within it, or its columns, or itself."""
    try:
        return dict(read_records(path, EXPECTED)[0])
    except InputError:
        return {}


def _as_table(path: Path, records: dict[str, Any]) -> Table:
    import pandas as pd

    from pytest_selfrec.report.tables import frame_table

    for place, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, {place}: this is not a row. Delete it.")
    frame = pd.DataFrame(list(records.values()), dtype=object)
    return replace(frame_table(frame, path), unit="record")


def _plain(cell: Any) -> Any:
    """A DataFrame's cell as JSON would have given it. Parquet's lists come as arrays."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, dict):
        return {key: _plain(value) for key, value in cell.items()}
    return list(map(_plain, cell)) if isinstance(cell, list | tuple) else cell


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _files(paths: Iterable[Path], notes: list[str]) -> Iterable[tuple[Path, bool]]:
    """Each file once, and whether the user named it."""
    files: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        if path.is_dir():
            for found in _search(path, notes):
                files.setdefault(found.resolve(), (found, False))
        else:
            check_file(path)
            files[path.resolve()] = (path, True)
    return files.values()


def _search(top: Path, notes: list[str]) -> Iterator[Path]:
    for name, folders, files in os.walk(top):
        folder = Path(name)
        folders[:] = sorted(set(folders) - _NOT_SEARCHED)
        if VERDICTS in files and {MANIFEST, "report.html"} & set(files):
            folders.clear()
            if folder != top and tables.written_by_audit(folder):
                notes.append(f"Left out {folder}, an earlier audit. Name it to read it.")
            else:
                yield folder / VERDICTS
        else:
            wanted = (folder / file for file in sorted(files) if not file.startswith(("._", "~$")))
            yield from (path for path in wanted if _suffix(path) in _LOGS + _TABLES)


def _records(file: TextFile) -> dict[str, Any]:
    """The records of a JSON array or of JSON lines, or the one object, each under its place."""
    values = list(json_values(file))
    if len(values) != 1:
        shared = len(dict(values)) < len(values)
        return {
            f"record {number}" if shared else f"line {line}": value
            for number, (line, value) in enumerate(values, 1)
        }
    [(_, value)] = values
    if isinstance(value, list):
        return {f"record {number}": record for number, record in enumerate(value, 1)}
    return {"": value}


def _described(logs: list[Log]) -> Iterator[str]:
    """What one tool's logs or one table held, and what was left out of them or assumed."""
    tool, outcomes = logs[0].tool, Counter(it.outcome for log in logs for it in log.judgments)
    files = f"{logs[0].path} ({tool})" if tool else str(logs[0].path)
    if len(logs) > 1:
        files = f"{len(logs):,} logs of {tool}"
    labels = sum(it.role == "truth" for log in logs for it in log.judgments)
    rest = f", {labels:,} of them people's labels" if labels else ""
    rest += f", {outcomes['invalid']:,} of them unreadable" if outcomes["invalid"] else ""
    rest += f", {outcomes['error']:,} of them failed requests" if outcomes["error"] else ""
    yield f"Read {files}: {plural(outcomes.total(), 'verdict')}{rest}."
    yield from dict.fromkeys(note for log in logs for note in log.notes)
    for remark, count in sum((log.remarks for log in logs), Counter[str]()).items():
        yield f"{tool or logs[0].path.name}: {remark} ({plural(count, 'time')})."
