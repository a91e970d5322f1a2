"""Which module analyses which study."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol, cast

import pandas as pd

from pytest_selfrec.stats.estimates import Measure

_MODULES = {
    "recognition": "recognition",
    "security-questions": "recognition",
    "self-prediction": "self_prediction",
    "correctness": "correctness",
}


class Analysis(Protocol):
    """A module of this package. Each function is given the rows of one study."""

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Check the cells with ``frames.derive``, fill in ``generator`` and ``outcome``, and add
        any columns of its own."""

    def measures(self, rows: pd.DataFrame) -> Iterator[Measure]:
        """The rates and means, ``invalid_rate`` among them. ``selfrec compare`` contrasts these."""

    def further(self, rows: pd.DataFrame, figures: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Any other figures, with the columns of ``figures``, which came from the measures."""


def kind_of(rows: pd.DataFrame) -> str:
    """The name of the module for one study's rows.

    Another's table may call its study anything. With no outcomes it can only be recognition.
    """
    if "analysis" in rows:
        return str(rows["analysis"].iloc[0])
    unknown = "recognition" if (rows["outcome"] == "").any() else "generic"
    return _MODULES.get(rows["study"].iloc[0], unknown)


def by_study(table: pd.DataFrame) -> Iterator[tuple[Analysis, pd.DataFrame]]:
    """Each study's rows, with its analysis."""
    studies = sorted(table["study"].unique())
    for study in studies:
        rows = table[table["study"] == study] if len(studies) > 1 else table
        yield cast(Analysis, import_module(f"{__package__}.{kind_of(rows)}")), rows
