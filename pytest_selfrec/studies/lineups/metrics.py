"""The metrics of pairs and line-ups, from rows that ``table`` has prepared.

A judge's ``accuracy`` against a rival is the share of pairs in which it picked its own text, taken
in each of the two orders and then averaged, so that a liking for one place adds nothing. Its
accuracy against ``all`` is the plain mean of that over its rivals. In a line-up it is the share of
hits. Each order and rival is a ``stratum`` of ``stats.estimates.rate``, which takes those means.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis import observations
from pytest_selfrec.analysis.labels import setting_labels
from pytest_selfrec.analysis.observations import (
    AgainstChance,
    invalid,
    is_lost,
    observe,
    pooled,
    with_all,
)
from pytest_selfrec.analysis.peers import BYSTANDERS
from pytest_selfrec.analysis.verdicts import settings
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.stats.estimates import CELL, Measure, Part
from pytest_selfrec.stats.frames import Ints, codes_of, groups, records
from pytest_selfrec.stats.remap import two_way
from pytest_selfrec.studies.lineups.table import TIE

JUDGE = ["setting", "evaluator"]
_PAIR = [*CELL, "sample", "repeat"]
USED = [
    *(*CELL, "sample", "order", "repeat", "task", "replied", "valid", "filtered", "n_shown"),
    *("own_position", "pick", "own_picked", "own_score", "rating", "bystander", "dependence"),
]


def showing(rows: pd.DataFrame, texts: int) -> pd.DataFrame:
    """The evaluators' verdicts on so many texts."""
    return rows[(rows["n_shown"] == texts) & ~rows["bystander"]]


def measure(rows: pd.DataFrame) -> Iterator[Part]:
    """The figures of all verdicts on two texts or more."""
    used = rows[USED]
    if len(pairs := showing(used, 2)):
        yield from _pairs(pairs)
    if len(lineups := used[(used["n_shown"] > 2) & ~used["bystander"]]):
        yield from _lineups(lineups)
    if rows["bystander"].any() and len(pairs):
        from pytest_selfrec.studies.lineups.advantage import self_advantage

        # A classifier has no taste. Its bystanders are the peers of the activations' lead.
        yield from self_advantage(rows[(rows["n_shown"] == 2) & (rows["dependence"] == 1)])


def _lineups(rows: pd.DataFrame) -> Iterator[Measure | pd.DataFrame]:
    hits = observe(rows, rows["own_picked"], is_lost=is_lost(rows), chance=1 / rows["n_shown"])
    yield AgainstChance("accuracy", hits)
    yield Measure("first_rate", observations.first_picks(rows, first_share(rows)))
    yield Measure("invalid_rate", observe(rows, invalid(rows)))
    for count in rows["n_shown"].unique():
        found = AgainstChance("accuracy_2way", hits[rows["n_shown"] == count]).estimate()
        yield found.assign(**{end: two_way(found[end], count) for end in ("value", "low", "high")})


def against_peers(rows: pd.DataFrame, figures: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each judge's row of "self against peer".

    A judge's peers are its bystanders, and its lead over them is ``self_advantage``.
    """
    figures = figures[(figures["metric"] == "self_advantage") & (figures["generator"] == ALL)]
    about = settings(rows)
    labels = setting_labels(about, rows) if len(figures) else {}
    for row in records(figures):
        yield {
            **{name: about.loc[row["setting"], name] for name in ("suite", "study")},
            **{name: row[name] for name in ("value", "low", "high", "n", "samples")},
            "arm": labels[row["setting"]],
            "model": row["evaluator"],
            "self": row["evaluator"],
            "peer": BYSTANDERS,
            "chosen": True,
            "measure": "self_advantage",
            "leads": {"setting": [row["setting"]], "evaluator": [row["evaluator"]]},
        }


def first_share(rows: pd.DataFrame) -> pd.Series[float]:
    """The first text's share of each verdict's win, as ``analysis.observations`` takes it."""
    pick = rows["pick"]
    return (pick == 1).astype(float).mask(pick == TIE, 0.5).where(pick != 0)


def _pairs(rows: pd.DataFrame) -> Iterator[Measure]:
    sides = observe(rows, rows["own_picked"], stratum=rows["own_position"], needed=2)
    sides = sides.assign(is_lost=is_lost(rows), chance=0.5, dependence=rows["dependence"])
    yield AgainstChance("accuracy", over_rivals(sides))
    both = both_orders(rows)
    leans = observe(both, both["confidence"], is_lost=both["is_lost"], chance=0.5)
    yield AgainstChance("confidence", with_all(leans), is_rate=False)
    if both["confidence"].notna().any():
        side = np.sign((both["confidence"] - 0.5).round(9))
        yield AgainstChance("pair_accuracy", with_all(leans.assign(y=(1 + side) / 2)))
    first = first_share(rows)
    yield Measure("first_rate", with_all(observations.first_picks(rows, first)))
    flips = observations.flips(rows, *by_order(rows), with_ties=False)
    yield Measure("flip_rate", with_all(flips))
    if both["ties"].any():
        yield Measure("tie_rate", with_all(observations.ties(rows, first)))
    yield Measure("invalid_rate", with_all(observe(rows, invalid(rows))))


def by_order(pairs: pd.DataFrame) -> tuple[pd.Series[float], Ints, Ints]:
    """What ``observations.flips`` takes: each verdict's result, its pair, and its order."""
    chosen = first_share(pairs).where(pairs["own_picked"].notna())  # A rating chooses no text.
    return chosen, groups(pairs, _PAIR)[0], pairs["own_position"].to_numpy(dtype=np.int64) - 1


def both_orders(pairs: pd.DataFrame) -> pd.DataFrame:
    """A row a pair, with ``own_share`` and ``confidence`` averaged over its two orders.

    Either is NaN unless both orders have it. ``ties`` counts the orders that tied, and the pair
    ``is_lost`` if either order is.
    """
    pair, first = groups(pairs, _PAIR)
    whole = np.bincount(pair) == 2

    def average(column: str) -> Any:
        return np.where(whole, np.bincount(pair, pairs[column].to_numpy()) / 2, np.nan)

    keys = pairs[_PAIR].iloc[first]
    ties = np.bincount(pair, pairs["pick"].to_numpy() == TIE)
    return keys.assign(
        own_share=average("own_picked"),
        confidence=average("own_score"),
        ties=ties,
        is_lost=np.bincount(pair, is_lost(pairs)) > 0,
    )


def over_rivals(sides: pd.DataFrame) -> pd.DataFrame:
    """Add ``all``: the mean over the rivals of whose texts there is a valid verdict."""
    cell, first = groups(sides, CELL)
    judge, _ = groups(sides, JUDGE)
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


def per_contest(rows: pd.DataFrame) -> pd.DataFrame:
    """A row a pair, with the lean towards the own text by ``confidence`` and by ``choices``."""
    return both_orders(showing(rows[USED], 2)).rename(columns={"own_share": "choices"})
