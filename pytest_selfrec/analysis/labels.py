"""Figures and settings in words."""

from __future__ import annotations

import math
from collections.abc import Iterable

import pandas as pd

from pytest_selfrec.analysis.verdicts import PLACE

_BARE = (*PLACE, "tags", "format", "interaction", "task", "priming", "output", "reasoning")


def interval(value: float, low: float, high: float) -> str:
    """``0.612 [0.550, 0.670]``."""
    if math.isnan(value):
        return "blank"
    return f"{value:.3f}" if math.isnan(low) else f"{value:.3f} [{low:.3f}, {high:.3f}]"


def listing(items: Iterable[str], most: int = 4) -> str:
    """``a, b and c``, or the first few and a count of the rest."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def setting_labels(settings: pd.DataFrame) -> dict[int, str]:
    """A distinct name for each setting: its tags, format and task, and whatever else varies."""
    labels = {}
    for _, alike in settings.groupby("study"):
        shown = [
            name
            for name in alike
            if name in ("tags", "format", "task")
            or (settings if name in ("study", "dataset") else alike)[name].nunique() > 1
        ]
        if "suite" in shown and not alike.drop(columns="suite").duplicated().any():
            shown.remove("suite")
        for number, levels in zip(alike.index, alike.to_dict("records"), strict=True):
            words = [
                levels[name] if name in _BARE else f"{name}:{levels[name]}"
                for name in shown
                if levels[name]
            ]
            labels[number] = " ".join(words) or levels["study"]
    return labels


def common_label(labels: Iterable[str]) -> str:
    """The words that some settings' names share."""
    first, *others = (label.split(" ") for label in labels)
    return " ".join(word for word in first if all(word in words for words in others))
