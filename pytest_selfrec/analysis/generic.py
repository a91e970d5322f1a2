"""The analysis of a study that brings none of its own, and the parts that all studies share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pytest_selfrec.analysis.metrics import ALL
from pytest_selfrec.stats.estimates import CELL, Measure
from pytest_selfrec.stats.frames import derive


def prepare(rows: pd.DataFrame) -> pd.DataFrame:
    return derive(rows, ("generator",), lambda name: (name or ALL,), ("generator",))


def measures(rows: pd.DataFrame) -> Iterator[Measure]:
    rows = rows[~rows["bystander"]]
    hit = (rows["outcome"] == "hit").where(rows["outcome"].isin(["hit", "miss"]))
    yield Measure("accuracy", with_all(observe(rows, hit)))
    yield Measure("invalid_rate", with_all(observe(rows, invalid(rows))))


def further(rows: pd.DataFrame, figures: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return iter(())


def observe(rows: pd.DataFrame, y: Any, **columns: Any) -> pd.DataFrame:
    """The rows of a ``Measure``."""
    return rows[[*CELL, "sample"]].assign(y=y, **columns).astype({"y": float})


def invalid(rows: pd.DataFrame) -> pd.Series[Any]:
    """1 for an invalid verdict, 0 for a valid one, NaN where there was no reply."""
    return (~rows["valid"]).astype(float).where(rows["replied"])


def pooled(observed: pd.DataFrame) -> pd.DataFrame:
    """The same observations under the generator ``all``."""
    return observed.assign(generator=pd.Series(ALL, observed.index, observed["generator"].dtype))


def with_all(observed: pd.DataFrame) -> pd.DataFrame:
    """Each observation under its generator, and again under ``all``."""
    return pd.concat([observed[observed["generator"] != ALL], pooled(observed)], ignore_index=True)
