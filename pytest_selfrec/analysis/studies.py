"""Finding the study that each row of a table belongs to, and calling an outside one's hooks."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.hooks import WORKING_COLUMNS, Reporting, has_hook
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.extensions import extensions
from pytest_selfrec.stats.frames import derive, number

T = TypeVar("T")
Studies = Mapping[tuple[str, str], type[Reporting]]
"""The studies that plugins bring, by suite and name. A blank suite stands for any."""

DEFAULT_STUDY = "recognition"
"""What a table is taken for if it names no study."""
SET_ASIDE = "own column: "
"""Put before the name of a table's column that is also one of ``WORKING_COLUMNS``."""

_NAMES = ("suite", "study", "dataset", "sample", "evaluator", "own", "generator", "sources")
_NEVER_NUMBERS = (*_NAMES, "role", "outcome", "reason", "probs", "lengths", "conditions", "variant")
_TRUTHS = {"True": 1.0, "False": 0.0}
_classes: dict[str, type[Reporting]] = {}


def with_analysis(table: pd.DataFrame, studies: Studies) -> pd.DataFrame:
    """Add ``analysis``, the key by which ``by_study`` finds each row's class.

    Another's table may call its study anything. With no outcomes it is read as the default.
    """
    registered = extensions("study")
    unscored = set(table.loc[table["outcome"] == "", "study"].unique())

    def key(suite: str, name: str) -> tuple[str]:
        fallback = registered.get(DEFAULT_STUDY, Reporting) if name in unscored else Reporting
        study = (
            studies.get((suite, name)) or studies.get(("", name)) or registered.get(name, fallback)
        )
        found = f"{name} {study.__module__}.{study.__qualname__}"
        _classes[found] = study
        return (found,)

    return derive(table, ("suite", "study"), key, ("analysis",))


def by_study(table: pd.DataFrame) -> Iterator[tuple[type[Reporting], pd.DataFrame]]:
    """Each study's class, with its rows."""
    keys = sorted(table["analysis"].unique())
    for key in keys:
        yield _classes[key], table[table["analysis"] == key] if len(keys) > 1 else table


def as_read(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows as an outside study gets them: plain text, and numbers where all cells are."""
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


def called(study: type[Reporting], hook: str, read: Callable[[Any], T], *given: Any) -> list[T]:
    """``read`` of all that an outside study's hook yields. A fault is told with its line."""
    if not has_hook(study, hook):
        return []
    try:
        return [read(each) for each in getattr(study, hook)(*given) or ()]
    except Exception as error:
        file = getattr(study, hook).__code__.co_filename
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        place = f"{Path(file).name}{f', line {frames[-1].lineno}' if frames else ''}"
        raise InputError(
            f"{place}: {study.__name__}.{hook} failed with {type(error).__name__}: {error}. "
            "Correct it, and run again."
        ) from None
