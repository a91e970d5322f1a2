"""Quick work on tables whose text columns are categorical, with their labels sorted.

Most tables here are small, so the time goes to pandas' fixed cost for each call. These helpers
make few calls.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_selfrec.core.tables import absent, number

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_FEW_LABELS = 16
_PLAIN_STRINGS = pd.StringDtype("python", na_value=np.nan)


class BadCell(Exception):
    """An impossible value. The message names the column and the next step."""


class BadRows(Exception):
    """A fault in some rows, by index label. Whoever read them adds their files and lines."""

    def __init__(self, message: str, *rows: int) -> None:
        super().__init__(message)
        self.rows = rows


def plain_strings() -> AbstractContextManager[None]:
    """Within this, pandas holds text in Python's strings. Arrow's are slower in small tables.

    No table may cross its bounds, as columns of the two kinds lose their labels in a join.
    """
    return pd.option_context("mode.string_storage", "python")


def categorical(labels: Sequence[str], codes: NDArray[Any]) -> pd.Categorical:
    """``labels[codes]``, where the labels may repeat."""
    place = {label: index for index, label in enumerate(sorted(dict.fromkeys(labels)))}
    mapping = np.array([place[label] for label in labels], dtype=np.int32)
    return pd.Categorical.from_codes(mapping[codes], dtype=dtype_of(place), validate=False)


def dtype_of(labels: Collection[str]) -> pd.CategoricalDtype:
    """The type of a column with these labels. Most have the same few, and share one."""
    if len(labels) > _FEW_LABELS:
        return pd.CategoricalDtype(pd.Index(list(labels), dtype="str"))
    return _shared_dtype(tuple(labels), pd.StringDtype(na_value=np.nan))


@lru_cache(maxsize=512)
def _shared_dtype(labels: tuple[str, ...], text: pd.StringDtype) -> pd.CategoricalDtype:
    """``text`` is part of the key, as it changes within ``plain_strings``."""
    return pd.CategoricalDtype(pd.Index(labels, dtype=text))


def constant(label: str, count: int) -> pd.Categorical:
    return categorical([label], np.zeros(count, dtype=np.int8))


def codes_of(column: pd.Series[Any]) -> Ints:
    """Small integers that sort as the column's values do."""
    values: Any = column.values  # Of a Series, pandas would make the distinct ones an Index.
    if isinstance(values, pd.Categorical):
        return values.codes.astype(np.int64)
    return np.asarray(pd.factorize(values, sort=True, use_na_sentinel=False)[0], dtype=np.int64)


def cells_at(column: pd.Series[Any], positions: Ints) -> list[Any]:
    """``column.iloc[positions].tolist()``, without a Python call for each categorical cell."""
    values = column.values
    if isinstance(values, pd.Categorical) and len(values.categories) <= _FEW_LABELS:
        labels = [*values.categories.tolist(), math.nan]  # A missing value's code is -1.
        return [labels[code] for code in values.codes[positions].tolist()]
    cells: list[Any] = np.asarray(values[positions], dtype=object).tolist()
    return cells


def records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """``frame.to_dict("records")``, without a Series for each column."""
    names = frame.columns.tolist()
    return [
        dict(zip(names, map(_as_python, row), strict=True))
        for row in frame.to_numpy(dtype=object).tolist()
    ]


def _as_python(cell: Any) -> Any:
    """A column of objects may hold numpy's ``True``, which ``is`` not Python's."""
    return cell.item() if isinstance(cell, np.generic) else cell


def with_plain_names(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its columns' names in Python's strings, so that adding one is quicker."""
    return frame.set_axis(frame.columns.astype(_PLAIN_STRINGS), axis=1)


def select(
    rows: pd.DataFrame, names: Sequence[str], at: Ints | None = None, /, **more: Any
) -> pd.DataFrame:
    """``rows[names].assign(**more)`` in one step. With ``at``, those rows alone, numbered anew."""
    if at is None:
        return pd.DataFrame({name: rows[name].values for name in names} | more, rows.index)
    return pd.DataFrame({name: rows[name].values[at] for name in names} | more)


def number_groups(*codes: Ints) -> tuple[Ints, Ints]:
    """Number the distinct combinations in order: each row's group, each group's first row."""
    key = np.zeros(len(codes[0]), dtype=np.int64)
    span = 1
    for code in codes:
        code = code - code.min(initial=0)  # A missing value's is -1.
        size = int(code.max(initial=0)) + 1
        if span * size > 2**62:
            key, span = np.unique(key, return_inverse=True)[1], len(key)
        key, span = key * size + code, span * size
    if span > len(key):
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        return group, first
    first = np.full(span, len(key))  # Few combinations can be counted, which spares a sort.
    np.minimum.at(first, key, np.arange(len(key)))
    occurs = first < len(key)
    return (np.cumsum(occurs) - 1)[key], first[occurs]


def groups(rows: pd.DataFrame, by: Sequence[str]) -> tuple[Ints, Ints]:
    """``number_groups`` of some columns."""
    return number_groups(*(codes_of(rows[name]) for name in by))


def distinct(rows: pd.DataFrame, columns: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each combination of cells in some columns, in the order of its first row."""
    first = np.sort(groups(rows, columns)[1])
    return list(zip(*(cells_at(rows[name], first) for name in columns), strict=True))


def derive(
    rows: pd.DataFrame,
    columns: Sequence[str],
    read: Callable[..., tuple[Any, ...]],
    into: Sequence[str],
) -> pd.DataFrame:
    """Set the columns ``into`` to ``read(*cells)``, called once for each distinct combination.

    A ``BadCell`` becomes ``BadRows``, naming the first row that has the fault.
    """
    given = [rows[name] for name in columns]
    group, first = number_groups(*map(codes_of, given))
    order = np.argsort(first)
    cells = zip(*(cells_at(column, first[order]) for column in given), strict=True)
    results: list[tuple[Any, ...]] = []
    try:
        for combination in cells:
            results.append(read(*combination))
    except BadCell as error:
        raise BadRows(str(error), int(rows.index[first[order[len(results)]]])) from None
    place = np.argsort(order)[group]
    made: dict[str, Any] = {
        name: categorical(values, place) if isinstance(values[0], str) else np.array(values)[place]
        for name, values in zip(into, zip(*results, strict=True), strict=False)
    }
    return rows.assign(**made)


def with_blanks_for(rows: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The rows, with a blank column for each of these names that they lack."""
    lacking = {name: constant("", len(rows)) for name in names if name not in rows}
    return with_plain_names(pd.concat([rows, pd.DataFrame(lacking, rows.index)], axis=1))


def whole(column: str, cell: str, default: int) -> int:
    """A count, which a spreadsheet may have written as ``2.0``."""
    if absent(cell):
        return default
    value = number(cell)
    if not (0 <= value < 2**53 and value.is_integer()):
        raise BadCell(f"{column} is {cell!r}. Write a whole number, or leave it blank.")
    return int(value)
