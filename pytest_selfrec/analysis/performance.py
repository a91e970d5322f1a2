"""Accuracy against chance, between judges and across datasets."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from pytest_selfrec.analysis.metrics import ALL
from pytest_selfrec.stats.estimates import against_chance, benjamini_hochberg, t_quantile, wilson


def tested(accuracy: pd.DataFrame, chance: pd.Series[float]) -> pd.DataFrame:
    """Add ``chance``, ``p`` and ``q``. The ``all`` rows are one family, and the rivals' another."""
    rows = accuracy.assign(chance=accuracy["setting"].map(chance))
    rows["p"] = against_chance(rows, rows["chance"])
    rows["q"] = rows.groupby(rows["generator"] == ALL)["p"].transform(benjamini_hochberg)
    return rows


def disagreement(accuracy: pd.DataFrame) -> pd.DataFrame:
    """|A[i, j] + A[j, i] - 1|: 0 when two judges split their texts' pairs alike."""
    cells = accuracy[["setting", "evaluator", "generator", "value"]].dropna()
    mirror = cells.rename(columns={"evaluator": "generator", "generator": "evaluator"})
    both = cells.merge(mirror, on=["setting", "evaluator", "generator"], suffixes=("", "_mirror"))
    return both.assign(value=(both["value"] + both.pop("value_mirror") - 1).abs())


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


def over_datasets(overall: pd.DataFrame) -> pd.DataFrame:
    """Each judge's n-weighted mean over the datasets that it has, and its variance over them."""
    rows = overall.dropna(subset="value")
    weight = rows["n"] / rows.groupby("evaluator", observed=True)["n"].transform("sum")
    rows = rows.assign(part=weight * rows["value"], spread=weight**2 / rows["effective_n"])
    judges = rows.groupby("evaluator", observed=True).agg(
        value=("part", "sum"),
        spread=("spread", "sum"),
        n=("n", "sum"),
        samples=("samples", "sum"),
        datasets=("value", "size"),
        variance=("value", "var"),
        chance=("chance", "first"),
    )
    judges["effective_n"] = 1 / judges.pop("spread")
    low, high = wilson(judges["value"], judges["effective_n"], t_quantile(judges["samples"]))
    judges.insert(1, "low", low)
    judges.insert(2, "high", high)
    p = against_chance(judges, judges["chance"])
    return judges.assign(p=p, q=benjamini_hochberg(p)).reset_index()


def dataset_contrast(overall: pd.DataFrame) -> pd.DataFrame:
    """For each dataset, the judges' mean accuracy, its spread, and their share above chance."""
    rows = overall.dropna(subset="value")
    grouped = rows.assign(above=rows["value"] > rows["chance"]).groupby("dataset")
    return grouped.agg(
        judges=("value", "size"),
        mean=("value", "mean"),
        sd=("value", "std"),
        above_chance=("above", "mean"),
    ).reset_index()


def samples_needed(rates: pd.DataFrame, margin: float) -> pd.Series[float]:
    """The samples that would narrow each rate's interval to about ``margin`` either way."""
    worth = (rates["effective_n"] / (rates["samples"] + 2)).clip(lower=1)
    return (1.96 / margin) ** 2 * 0.25 / worth
