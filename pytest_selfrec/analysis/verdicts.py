"""From the cells of verdict tables to the one checked table, and the study of each of its rows.

In it, text columns are categorical and blank is ``""``. The rows are in an order that depends
only on their content. Beside the table's own columns and the study's, it has:

    setting     a number for each suite, study, dataset and crossing of conditions
    analysis    the class that analyses the row
    foreign     whether the row came from a table that does not declare its conditions
    failed      whether no reply could be had
    filtered    whether the study dropped the case before any judge saw it
    replied     whether it is neither of those, and so counts in ``invalid_rate``
    valid, bystander

A study may add ``set_aside``, for rows that count in no figure.
"""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.hooks import WORKING_COLUMNS, Reporting
from pytest_selfrec.core.cases import ALL, HUMAN
from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.extensions import DEFAULT_STUDY, extensions
from pytest_selfrec.core.seeds import IDENTITY
from pytest_selfrec.core.tables import absent, number
from pytest_selfrec.stats.frames import (
    BadCell,
    BadRows,
    categorical,
    cells_at,
    codes_of,
    constant,
    derive,
    groups,
    number_groups,
    whole,
    with_blanks_for,
)

T = TypeVar("T")
Studies = Mapping[tuple[str, str], type[Reporting]]
"""The studies that plugins bring, by suite and name. A blank suite stands for any."""

SET_ASIDE = "own column: "
"""Put before the name of a table's column that is also one of ``WORKING_COLUMNS``."""

_TEXT_COLUMNS = ("suite", "study", "dataset", "sample", "evaluator", "own", "generator", "sources")
_NEVER_NUMBERS = (
    *_TEXT_COLUMNS,
    "role",
    "outcome",
    "reason",
    "probs",
    "lengths",
    "conditions",
    "variant",
)
_TRUTHS = {"True": 1.0, "False": 0.0}


@dataclass(frozen=True, order=True)
class Analysis:
    """A cell of the column ``analysis``: a study's name in the table, with its class."""

    name: str
    class_name: str
    study: type[Reporting] = field(compare=False)


def with_analysis(table: pd.DataFrame, studies: Studies) -> pd.DataFrame:
    """Add ``analysis``, by which ``by_study`` finds each row's class.

    Another's table may call its study anything. With no outcomes it is read as the default.
    """
    registered = extensions("study")
    unscored = set(table.loc[table["outcome"] == "", "study"].unique())

    def analysis(suite: str, name: str) -> Analysis:
        fallback = registered.get(DEFAULT_STUDY, Reporting) if name in unscored else Reporting
        study = (
            studies.get((suite, name)) or studies.get(("", name)) or registered.get(name, fallback)
        )
        return Analysis(name, f"{study.__module__}.{study.__qualname__}", study)

    group, first = groups(table, ("suite", "study"))
    found = list(map(analysis, cells_at(table["suite"], first), cells_at(table["study"], first)))
    known = sorted(set(found))
    codes = np.array([known.index(each) for each in found], dtype=np.int64)[group]
    return table.assign(analysis=pd.Categorical.from_codes(codes, pd.Index(known, dtype=object)))


def by_study(table: pd.DataFrame) -> Iterator[tuple[type[Reporting], pd.DataFrame]]:
    """Each study's class, with its rows."""
    found = sorted(table["analysis"].unique())
    for each in found:
        yield each.study, table[table["analysis"] == each] if len(found) > 1 else table


def as_read(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows for ``measure`` and ``sections``: plain text, and numbers where all cells are."""
    conditions = {name for text in rows["conditions"].unique() for name in text.split("|")}
    columns = {
        name.removeprefix(SET_ASIDE): _plain(rows[name], name in (*_NEVER_NUMBERS, *conditions))
        for name in rows.columns.difference(list(WORKING_COLUMNS), sort=False)
    }
    return pd.DataFrame(columns).reset_index(drop=True)


def _plain(column: pd.Series[Any], is_text: bool) -> pd.Series[Any]:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    numbers = {cell: _TRUTHS.get(cell, number(cell)) for cell in column.unique() if "," not in cell}
    filled = [numbers.get(cell, np.nan) for cell in column.unique() if cell]
    if is_text or np.isnan(filled).any():
        return column.astype(str)
    return column.astype(str).map(numbers).astype(float)


def called(
    study: type[Reporting],
    hook: Callable[..., Iterable[Any] | None],
    read: Callable[[Any], T],
    *given: Any,
) -> list[T]:
    """``read`` of all that a study's hook yields. A fault in a plugin's is told with its line."""
    try:
        return [read(each) for each in hook(*given) or ()]
    except Exception as error:
        if hook.__module__.startswith("pytest_selfrec."):
            raise
        file = hook.__code__.co_filename
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        place = f"{Path(file).name}{f', line {frames[-1].lineno}' if frames else ''}"
        raise InputError(
            f"{place}: {study.__name__}.{hook.__name__} failed with {type(error).__name__}: "
            f"{error}. Correct it, and run again."
        ) from None


REQUIRED = ("sample", "evaluator", "sources")
OPTIONAL = (
    *("suite", "study", "dataset", "own", "order", "repeat", "target", "probs", "outcome"),
    *("choice", "reason", "lengths", "generator", "role", "mass", "cut", "conditions", "variant"),
    *IDENTITY,
)
PLACE = ("suite", "study", "dataset")

_FILTERED = "filtered: "
_NAMES = ("evaluator", "own", "generator")
_CASE = ("setting", "role", *_NAMES, "sample", "sources", "order", "repeat", "variant")
_ANSWER = ("choice", "probs", "outcome")
_WORDS = {
    "outcome": ("hit", "miss", "recorded", "invalid", "error"),
    "role": ("evaluator", "bystander", "truth"),
}


def prepare(
    cells: pd.DataFrame, study: str = DEFAULT_STUDY, studies: Studies | None = None
) -> pd.DataFrame:
    """Check and complete a table of categorical text, or raise ``BadRows``.

    ``study`` is for the rows that name none. If it is blank, the table's judges decide.
    """
    taken = [name for name in WORKING_COLUMNS if not name.startswith("table_")]
    table = cells.rename(columns={name: SET_ASIDE + name for name in taken})
    table = with_blanks_for(table, (*REQUIRED, *OPTIONAL))
    answers = list(_ANSWER)
    if len(table):
        parts, study = [], study or _implied_study(table)
        for found, rows in by_study(with_analysis(_common(table, study), studies or {})):
            _require_answers(found, rows, cells.columns)
            parts.append(_checked_by(found, rows, table))
            answers += [name for name in found.answer_columns if name in parts[-1]]
        table = stack(parts) if len(parts) > 1 else parts[0]
    else:
        table = with_analysis(table.assign(cut=0, mass=math.nan), {})
    return _distinct(number_settings(_with_states(table)), answers)


def _checked_by(study: type[Reporting], rows: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """The study's ``check_table``. ``given`` may show that the cause of a fault is the study."""
    try:
        return study.check_table(rows)
    except BadRows as error:
        is_named = (given["study"] != "").any() or rows["study"].iloc[0] != DEFAULT_STUDY
        if is_named or _implied_study(given) == DEFAULT_STUDY:
            raise
        raise BadRows(
            f"this row does not fit the study {DEFAULT_STUDY}, and the table has labels by "
            f"{HUMAN}, as an audit does. Read it with `selfrec audit`, or with study='audit'.",
            *error.rows,
        ) from None


def _implied_study(table: pd.DataFrame) -> str:
    """The study that a table's rows imply.

    Only an audit has labels: verdicts by people who wrote none of the texts.
    """
    labels = table[table["evaluator"].isin([HUMAN]) & (table["own"] == "")]
    authors = {name for cell in labels["sources"].unique() for name in cell.split("|")}
    return "audit" if authors and HUMAN not in authors else DEFAULT_STUDY


def checked_again(rows: pd.DataFrame) -> pd.DataFrame:
    """The prepared rows of one study, after some of their cells were replaced by plain text."""
    texts = [name for name, kind in rows.dtypes.items() if isinstance(kind, pd.StringDtype)]
    study, _ = next(by_study(rows))
    return _with_states(study.check_table(rows.astype(dict.fromkeys(texts, "category"))))


def _with_states(table: pd.DataFrame) -> pd.DataFrame:
    """Give the columns of names one set of labels, and say what became of each case."""
    labels = {column: table[column].cat.categories.tolist() for column in _NAMES}
    names = [ALL, *(name for each in labels.values() for name in each)]
    for column, own in labels.items():
        table[column] = categorical([*own, *names], codes_of(table[column]))
    table["failed"] = table["outcome"] == "error"
    dropped = [reason for reason in table["reason"].cat.categories if reason.startswith(_FILTERED)]
    table["filtered"] = table["reason"].isin(dropped) & (table["outcome"] == "invalid")
    table["replied"] = ~(table["failed"] | table["filtered"])
    table["valid"] = table["replied"] & (table["outcome"] != "invalid")
    table["bystander"] = table["role"] == "bystander"
    return table


def _require_answers(study: type[Reporting], rows: pd.DataFrame, given: pd.Index[str]) -> None:
    if not given.isin(study.answer_columns).any():
        raise BadRows(
            f"there is no column {study.answer_columns[0]!r}, which the study "
            f"{rows['study'].iloc[0]} needs. Add it, or read a judge's scores with "
            "`selfrec audit`.",
            rows.index[0],
        )


def _common(table: pd.DataFrame, default: str) -> pd.DataFrame:
    for column in ("sample", "evaluator"):
        if (blank := table[column] == "").any():
            raise BadRows(
                f"{column} is blank. Fill it in, or delete the row.", table.index[blank][0]
            )
    table = derive(table, ("evaluator", "own"), lambda judge, own: (own or judge,), ("own",))
    table = derive(table, ("study",), lambda study: (study or default,), ("study",))
    table = derive(table, ("order", "repeat", "cut"), _counts, ("order", "repeat", "cut"))
    table = derive(table, ("outcome", "role"), _words, ("outcome", "role"))
    table = derive(table, ("mass",), _mass, ("mass",))

    def declared(conditions: str) -> tuple[bool]:
        for name in filter(None, conditions.split("|")):
            if name not in table:
                raise BadCell(
                    f"conditions names {name!r}, but there is no such column. Put the column "
                    "back, or delete the column `conditions`."
                )
        return (not conditions,)

    return derive(table, ("conditions",), declared, ("foreign",))


def _counts(order: str, repeat: str, cut: str) -> tuple[int, int, int]:
    return whole("order", order, 1), whole("repeat", repeat, 1), whole("cut", cut, 0)


def _words(*cells: str) -> tuple[str, ...]:
    for (column, known), cell in zip(_WORDS.items(), cells, strict=True):
        if not absent(cell) and cell.casefold() not in known:
            raise BadCell(f"{column} is {cell!r}. {suggest(cell, known)}")
    return tuple("" if absent(cell) else cell.casefold() for cell in cells)


def _mass(cell: str) -> tuple[float]:
    if absent(cell):
        return (math.nan,)
    if not 0 <= (mass := number(cell)) <= 1.05:  # Rounded logprobs can sum to just over 1.
        raise BadCell(f"mass is {cell!r}. Write a probability from 0 to 1, or leave it blank.")
    return (mass,)


def stack(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables. A column that one lacks is blank, 0, false or NaN for it."""
    kinds = {name: part[name].dtype for part in parts for name in part}
    for name, kind in kinds.items():
        if isinstance(kind, pd.CategoricalDtype):
            for part in parts:
                if name not in part:
                    part[name] = constant("", len(part))
            if all(isinstance(part[name].dtype, pd.CategoricalDtype) for part in parts):
                _share_labels(parts, str(name))
        elif kind.kind in "ib":
            for part in parts:
                if name not in part:
                    part[name] = np.zeros(len(part), dtype=kind.name)
    return pd.concat(parts)


def _share_labels(parts: Sequence[pd.DataFrame], column: str) -> None:
    """Give a categorical column the same labels in every part, as those of one table have."""
    first, *others = (part[column].cat.categories for part in parts)
    if not all(first.equals(each) for each in others):
        labels = sorted(set().union(*(each.tolist() for each in (first, *others))))
        for part in parts:
            part[column] = part[column].cat.set_categories(labels)


def condition_names(table: pd.DataFrame) -> list[str]:
    """The columns that are a condition of any study in the table."""
    declared = sorted(table["conditions"].unique(), key=lambda text: (-text.count("|"), text))
    return list(dict.fromkeys(name for text in declared for name in text.split("|") if name))


def number_settings(table: pd.DataFrame) -> pd.DataFrame:
    """Set ``setting``. One study's condition may be a plain column of another."""
    keys = {name: codes_of(table[name]) for name in PLACE}
    declared = [text.split("|") for text in table["conditions"].cat.categories]
    for name in condition_names(table):
        applies = np.array([name in names for names in declared])[codes_of(table["conditions"])]
        is_main = [name in it.study.main_conditions for it in table["analysis"].cat.categories]
        backwards = np.array(is_main, dtype=bool)[codes_of(table["analysis"])]
        levels = np.where(applies, codes_of(table[name]), 0)
        keys[name] = np.where(backwards, -levels, levels)
    return table.assign(setting=number_groups(*keys.values())[0])


def settings(table: pd.DataFrame) -> pd.DataFrame:
    """The suite, study, dataset and conditions of each setting, as text, indexed by its number."""
    names = condition_names(table)
    first = groups(table, ["setting"])[1]
    declared = [text.split("|") for text in cells_at(table["conditions"], first)]
    columns = {name: cells_at(table[name], first) for name in PLACE}
    for name in names:
        levels = zip(cells_at(table[name], first), declared, strict=True)
        columns[name] = [level if name in own else "" for level, own in levels]
    numbers = pd.Index(table["setting"].to_numpy()[first], name="setting")
    return pd.DataFrame(columns, numbers, dtype="str")


def _distinct(table: pd.DataFrame, answers: Sequence[str]) -> pd.DataFrame:
    """Sort, and keep each verdict once. A reply takes the place of an earlier run's error."""
    case, first = groups(table, _CASE)
    if len(first) < len(table):
        answered = np.bincount(case, table["replied"].to_numpy()) > 0
        table = table[table["replied"] | ~answered[case]]
        case, first = groups(table, _CASE)
        answer, _ = groups(table, answers)
        if len(clashes := np.flatnonzero(answer != answer[first][case])):
            raise BadRows(
                "these rows answer the same case differently. Delete one, or tell them apart in a "
                "column `repeat`, `order` (a single text's answer mapping), `dataset` or `suite`.",
                *table.index[[first[case[clashes[0]]], clashes[0]]],
            )
    return table.iloc[first]


def alike_but_for(settings: pd.DataFrame, column: str, judged: pd.DataFrame) -> list[Sequence[int]]:
    """The sets of settings that differ in ``column`` alone. Suites are kept apart only where
    two of them put one judge in the same place."""
    same = [name for name in settings if name not in (column, "suite")]
    places = judged[["setting", "evaluator"]].drop_duplicates().join(settings, on="setting")
    found: list[Sequence[int]] = []
    for _, alike in places.groupby(same):
        twice = alike.duplicated(["evaluator", column]).any()
        for part in [rows for _, rows in alike.groupby("suite")] if twice else [alike]:
            if part[column].nunique() > 1:
                found.append(sorted(set(part["setting"])))
    return found
