"""The metrics of pairs, single texts and line-ups, from rows that ``choices`` has prepared."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.choices import prepare
from pytest_selfrec.analysis.generic import invalid, observe, pooled, with_all
from pytest_selfrec.stats.estimates import CELL, Measure
from pytest_selfrec.stats.frames import codes_of, groups
from pytest_selfrec.stats.remap import two_way

__all__ = ["further", "measures", "prepare"]

_JUDGE = ["setting", "evaluator"]
_USED = [
    *(*CELL, "sample", "order", "repeat", "task", "replied", "valid", "n_shown"),
    *("own_position", "pick", "own_picked", "own_score"),
]


def shapes(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The evaluators' verdicts on single texts, on pairs and on line-ups."""
    shown = rows["n_shown"].where(~rows["bystander"], 0)
    return rows[shown == 1], rows[shown == 2], rows[shown > 2]


def measures(rows: pd.DataFrame) -> Iterator[Measure]:
    singles, pairs, lineups = shapes(rows[[*_USED, "bystander"]])
    if len(pairs):
        yield from _pairs(pairs)
    if len(singles):
        yield from _singles(singles)
    if len(lineups):
        yield Measure("accuracy", observe(lineups, lineups["own_picked"]))
        yield Measure("first_rate", observe(lineups, _first(lineups)))
        yield Measure("invalid_rate", observe(lineups, invalid(lineups)))


def further(rows: pd.DataFrame, figures: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The figures that are not a rate or a mean of observations."""
    options = rows.groupby("setting")["n_shown"].first()
    accuracy = figures[figures["metric"] == "accuracy"]
    for count in sorted(set(options[options > 2])):
        part = accuracy[accuracy["setting"].map(options) == count]
        mapped = {name: two_way(part[name], count) for name in ("value", "low", "high")}
        yield part.assign(metric="accuracy_2way", **mapped)
    if rows["bystander"].any():
        from pytest_selfrec.analysis.advantage import self_advantage

        yield self_advantage(rows[rows["n_shown"] == 2])


def _first(rows: pd.DataFrame) -> pd.Series[Any]:
    return (rows["pick"] == 1).where(rows["valid"]).astype(float)


def _pairs(rows: pd.DataFrame) -> Iterator[Measure]:
    sides = observe(rows, rows["own_picked"], stratum=rows["own_position"], needed=2)
    yield Measure("accuracy", _over_rivals(sides))
    both = both_orders(rows)
    yield Measure("confidence", with_all(observe(both, both["confidence"])), is_rate=False)
    yield Measure("first_rate", with_all(observe(rows, _first(rows))))
    flipped = (both["own_share"] == 0.5).where(both["own_share"].notna())
    yield Measure("flip_rate", with_all(observe(both, flipped)))
    yield Measure("invalid_rate", with_all(observe(rows, invalid(rows))))


def both_orders(pairs: pd.DataFrame) -> pd.DataFrame:
    """A row a pair, with ``own_share`` and ``confidence`` averaged over its two orders.

    Either is NaN unless both orders have it.
    """
    pair, first = groups(pairs, [*CELL, "sample", "repeat"])
    whole = np.bincount(pair) == 2

    def average(column: str) -> Any:
        return np.where(whole, np.bincount(pair, pairs[column].to_numpy()) / 2, np.nan)

    keys = pairs[[*CELL, "sample", "repeat"]].iloc[first]
    return keys.assign(own_share=average("own_picked"), confidence=average("own_score"))


def _over_rivals(sides: pd.DataFrame) -> pd.DataFrame:
    """Add ``all``: the mean over the rivals of whose texts there is a valid verdict."""
    cell, first = groups(sides, CELL)
    judge, _ = groups(sides, _JUDGE)
    shared = sides["shared"].to_numpy() if "shared" in sides else np.zeros(len(sides), bool)
    judged = np.bincount(cell, sides["y"].notna().to_numpy() & ~shared) > 0
    rivals = np.bincount(judge[first], judged)
    stratum = codes_of(sides["stratum"])
    overall = pooled(sides).assign(
        y=sides["y"].where(judged[cell]),
        stratum=cell * (stratum.max() + 1) + stratum,
        needed=sides["needed"] * rivals[judge],
    )
    if "shared" in sides:
        overall["copied"] = overall["y"].where(shared).notna().groupby(sides["row"]).cumsum() > 1
    return pd.concat([sides, overall], ignore_index=True)


def _singles(rows: pd.DataFrame) -> Iterator[Measure]:
    yield Measure("invalid_rate", pooled(observe(rows, invalid(rows))))
    rows = rows.assign(needed=2 * rows.groupby(_JUDGE, observed=True)["order"].transform("nunique"))
    met = _against_each_rival(rows)
    if not len(met):
        return
    yield Measure("invalid_rate", observe(met, invalid(met)))
    own = met["own_position"] == 1
    rated = met["task"] == "Rate"
    if not rated.all():
        sides = observe(
            met,
            met["own_picked"].where(own, 1 - met["own_picked"]),
            stratum=2 * met["order"] + own,
            needed=met["needed"],
            shared=own,
            row=met["row"],
            copied=False,
        )
        yield Measure("accuracy", _over_rivals(sides[~rated]))
    yield Measure("confidence", with_all(_shares(met, met["own_score"])), is_rate=False)
    if rated.any():
        stated = _shares(met[rated], met["pick"].where(met["valid"])[rated])
        yield Measure("rating_share", with_all(stated), is_rate=False)


def _against_each_rival(rows: pd.DataFrame) -> pd.DataFrame:
    """The verdicts on rivals' texts, and those on the own text again under each rival's name."""
    rows = rows.assign(row=np.arange(len(rows)))
    theirs = rows[rows["own_position"] == 0]
    rivals = theirs[list(CELL)].drop_duplicates()
    mine = rows[rows["own_position"] == 1].drop(columns="generator").merge(rivals, on=_JUDGE)
    return pd.concat([theirs, mine], ignore_index=True)


def _shares(met: pd.DataFrame, score: pd.Series[Any]) -> pd.DataFrame:
    """own / (own + rival) for each sample and rival, each side averaged over its verdicts."""
    contest, first = groups(met, [*CELL, "sample"])
    side = 2 * contest + met["own_position"].to_numpy()
    size = 2 * len(first)
    with np.errstate(invalid="ignore"):
        means = np.bincount(side, score.fillna(0), size) / np.bincount(side, score.notna(), size)
        return observe(met.iloc[first], means[1::2] / (means[1::2] + means[::2]))


def per_contest(rows: pd.DataFrame) -> pd.DataFrame:
    """One setting's lean towards the own text for each judge, rival and sample, measured by
    ``confidence`` and by ``choices``."""
    singles, pairs, _ = shapes(rows[[*_USED, "bystander"]])
    if len(singles):
        met = _against_each_rival(singles)
        stated = met["own_picked"].fillna(met["pick"].where(met["valid"]))
        contests = _shares(met, met["own_score"]).rename(columns={"y": "confidence"})
        contests["choices"] = _shares(met, stated)["y"]
    else:
        contests = both_orders(pairs).rename(columns={"own_share": "choices"})
    grouped = contests.groupby(["evaluator", "generator", "sample"], observed=True)
    return grouped[["confidence", "choices"]].mean().reset_index()
