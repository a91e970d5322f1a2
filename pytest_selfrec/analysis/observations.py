"""Turning verdicts into the observations of a ``Measure``."""

from __future__ import annotations

from typing import Any

import pandas as pd

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.stats.estimates import CELL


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
