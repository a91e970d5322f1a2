"""Self against peer: how much better a model does on itself than another does on it.

A study's ``against_peers`` gives rows with ``COLUMNS``, mostly by ``contrasts`` of a frame with a
row a verdict:

    arm                 predictors are compared only within one
    model, predictor    whose behaviour is predicted, and by whom
    is_self, is_test    the rows that are not test rows choose the peer, and do nothing else
    sample, item        the cluster, and what pairs two predictors' rows
    stratum             within which base rates are taken
    truth, guess        blank where there is none
    p                   optional: the probability that the truth is "yes"
    behaviour           what the predictor's own model does on the item; blank if unknown
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.stats.base_rates import is_mode, skill
from pytest_selfrec.stats.estimates import difference, t_quantile
from pytest_selfrec.stats.frames import codes_of
from pytest_selfrec.stats.reliability import auroc_shares

BYSTANDERS = "bystanders"
ACTIVATIONS = "activations"
"""The ``measure`` of the lead of a model's own hidden states over a peer's."""
COLUMNS = (
    *("suite", "study", "arm", "model", "self", "peer", "chosen"),
    *("value", "low", "high", "n", "samples"),
    *("self_accuracy", "peer_accuracy", "mode_baseline", "plain", "plain_low", "plain_high"),
    *("agreement", "disputed", "disputed_low", "disputed_high", "disputed_n"),
    *("measure", "self_auroc", "peer_auroc", "lost"),
)

_HALF_THE_TAIL = 2.2414 / 1.96
"""The normal quantile for a tail of 1.25%, over that for 2.5%."""

Row = dict[str, Any]


def by_suite(
    rows: pd.DataFrame, predictions: Callable[[pd.DataFrame], pd.DataFrame]
) -> Iterator[Row]:
    """The contrasts within each suite of one study."""
    for suite, part in rows.groupby("suite", observed=True):
        place = {"suite": suite, "study": part["study"].iloc[0]}
        made = predictions(part)
        asked = made[["arm", "model", "predictor", "item"]].join(part["setting"])[made["is_test"]]
        cells = dict(iter(asked.groupby(["arm", "model"], observed=True)))
        for row in contrasts(made):
            yield (
                place
                | row
                | {"leads": _leads(cells.get((row["arm"], row["model"]), asked[:0]), row)}
            )


def _leads(asked: pd.DataFrame, row: Row) -> Row:
    """The filters for a contrast's two predictors, in the settings where they share items."""
    both = [asked[asked["predictor"] == row[side]] for side in ("self", "peer")]
    each = [
        {
            "setting": ours.loc[ours["item"].isin(theirs["item"]), "setting"].unique().tolist(),
            "evaluator": [row[side]],
            "author": [row["model"]],
        }
        for side, ours, theirs in zip(("self", "peer"), both, both[::-1], strict=True)
    ]
    return {"either": each}


def contrasts(predictions: pd.DataFrame) -> Iterator[Row]:
    predictions = predictions[predictions["truth"] != ""]
    for (arm, model), rows in predictions.groupby(["arm", "model"], observed=True):
        selves, peers = (
            {str(name): part for name, part in rows[side].groupby("predictor", observed=True)}
            for side in (rows["is_self"], ~rows["is_self"])
        )
        chosen = _choose({name: part[~part["is_test"]] for name, part in peers.items()})
        for name, own in selves.items():
            for peer in sorted(peers, key=lambda peer: peer != chosen):
                names = {"arm": arm, "model": model, "self": name, "peer": peer}
                yield names | {"chosen": peer == chosen} | _contrast(own, peers[peer])


def _choose(peers: dict[str, pd.DataFrame]) -> str | None:
    """The best by AUROC, or else by skill; of equals, the most accurate. Invalid rows score 0."""
    if len(peers) == 1:
        return next(iter(peers))

    ranked = all("p" in rows and rows["p"].notna().any() for rows in peers.values())

    def merit(name: str) -> tuple[float, float]:
        rows = peers[name]
        valid = rows[rows["guess"] != ""]
        total = skill(codes_of(valid["stratum"]), valid["truth"], valid["guess"]).sum()
        if ranked:
            total = np.nansum(_auroc_shares(valid.dropna(subset="p"), "p") - 0.5)
        return round(total / len(rows), 9), (rows["truth"] == rows["guess"]).mean()

    return max((name for name, rows in peers.items() if len(rows)), key=merit, default=None)


def _contrast(own: pd.DataFrame, peer: pd.DataFrame) -> Row:
    """On the test items where both are valid: knowing the form of an answer is not knowledge."""
    asked = own[own["is_test"] & own["item"].isin(peer["item"])]
    own, peer = (rows[rows["is_test"] & (rows["guess"] != "")] for rows in (own, peer))
    theirs = peer.reindex(columns=["item", "guess", "p", "behaviour"])
    pairs = own.reindex(columns=["item", "sample", "stratum", "truth", "guess", "p"]).merge(
        theirs.rename(columns={"guess": "theirs", "p": "their_p"}), on="item"
    )
    if not len(pairs):
        return {"n": 0, "samples": 0, "disputed_n": 0}
    hits = [(pairs[name] == pairs["truth"]).to_numpy(dtype=float) for name in ("guess", "theirs")]
    known = pairs[pairs["behaviour"] != ""]
    disputed = known[known["behaviour"] != known["truth"]]
    # Cutting probabilities at a half would hide a perfect ranking that lies wholly above it.
    ranked = pairs.dropna(subset=["p", "their_p"])
    by_auroc = 2 * len(ranked) > len(pairs)
    lead = _auroc_lead if by_auroc else _advantage
    aurocs = [pd.Series(_auroc_shares(ranked, name)).mean() for name in ("p", "their_p")]
    return {
        "measure": "auroc" if by_auroc else "skill",
        **dict(zip(("self_auroc", "peer_auroc"), aurocs, strict=True)),
        **dict(zip(("value", "low", "high"), lead(pairs), strict=True)),
        "lost": _lost(asked, ranked if by_auroc else pairs, by_auroc=by_auroc),
        "n": len(pairs),
        "samples": pairs["sample"].nunique(),
        "self_accuracy": hits[0].mean(),
        "peer_accuracy": hits[1].mean(),
        "mode_baseline": is_mode(codes_of(pairs["stratum"]), pairs["truth"]).mean(),
        **dict(zip(("plain", "plain_low", "plain_high"), _gap(pairs, *hits), strict=True)),
        "agreement": (known["behaviour"] == known["truth"]).mean(),
        **dict(zip(("disputed", "disputed_low", "disputed_high"), lead(disputed), strict=True)),
        "disputed_n": len(disputed),
    }


def _lost(asked: pd.DataFrame, used: pd.DataFrame, *, by_auroc: bool) -> float:
    """The share of the items that a lead leaves out, in the strata that it covers.

    An AUROC's items are pairs of a right answer and a wrong one.
    """
    asked = asked[asked["stratum"].isin(used["stratum"])]
    kept = asked["item"].isin(used["item"])
    if by_auroc:
        return 1 - math.prod(kept.groupby(asked["truth"]).mean().tolist())
    return float(1 - kept.mean())


def _advantage(pairs: pd.DataFrame) -> Any:
    """The model's skill less the peer's, or less a constant guess's (0) if that is the higher.

    Otherwise a model that knows nothing would gain from a peer that does worse than chance.
    """
    if not len(pairs):
        return np.full(3, np.nan)
    stratum = codes_of(pairs["stratum"])
    own, theirs = (skill(stratum, pairs["truth"], pairs[name]) for name in ("guess", "theirs"))
    value, low, high = np.transpose([_gap(pairs, own, theirs), _gap(pairs, own, 0 * own)])
    # Either upper end may miss, so each gets half of the error rate.
    return value.min(), low.min(), np.minimum(value + _HALF_THE_TAIL * (high - value), 1).min()


def _auroc_shares(rows: pd.DataFrame, column: str) -> Any:
    right = (rows["truth"] == "yes").to_numpy()
    return auroc_shares(rows[column].to_numpy(dtype=float), right, codes_of(rows["stratum"]))


def _auroc_lead(pairs: pd.DataFrame) -> Any:
    """The model's AUROC less the peer's, or less chance's if that is the higher, as for skill."""
    pairs = pairs.dropna(subset=["p", "their_p"])
    own, theirs = _auroc_shares(pairs, "p"), _auroc_shares(pairs, "their_p")
    if np.isnan(own).all():
        return np.full(3, np.nan)
    # A perfect ranking has no spread, however few the answers of the rarer grade.
    rarer = pairs[~np.isnan(own)].groupby("truth")["sample"].nunique().min()
    doubt = t_quantile(pairs["sample"].nunique()) / rarer / np.sqrt(2)
    value, low, high = np.transpose([_gap(pairs, own, theirs), _gap(pairs, own, 0 * own + 0.5)])
    half = np.hypot(np.maximum(high - value, value - low), doubt)
    low, high = (value - half).min(), (value + _HALF_THE_TAIL * half).min()
    return value.min(), np.maximum(low, -1), np.minimum(high, 1)


def _gap(pairs: pd.DataFrame, own: Any, theirs: Any) -> Any:
    """The paired difference, and the ends of its interval."""
    rows = pd.DataFrame(
        {
            "contrast": 0,
            "sample": np.tile(codes_of(pairs["sample"]), 2),
            "second": np.repeat([True, False], len(pairs)),
            "y": np.concatenate([own, theirs]),
        }
    )
    return (
        difference(rows, ["contrast"])[["value", "low", "high"]].to_numpy(dtype=float)[0].round(12)
    )
