"""Self against peer: how much better a model does on itself than another does on it.

A study takes part if its analysis has ``predictions(rows)``, which gives a row a verdict:

    arm                 predictors are compared only within one
    model, predictor    whose behaviour is predicted, and by whom
    is_self, is_test    the rows that are not test rows choose the peer, and do nothing else
    sample, item        the cluster, and what pairs two predictors' rows
    stratum             within which base rates are taken
    truth, guess        blank where there is none
    behaviour           what the predictor's own model does on the item; blank if unknown
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import setting_labels
from pytest_selfrec.analysis.metrics import ALL
from pytest_selfrec.analysis.studies import by_study
from pytest_selfrec.analysis.verdicts import settings
from pytest_selfrec.stats.base_rates import is_mode, skill
from pytest_selfrec.stats.estimates import difference
from pytest_selfrec.stats.frames import codes_of

BYSTANDERS = "bystanders"
COLUMNS = (
    *("suite", "study", "arm", "model", "self", "peer", "chosen"),
    *("value", "low", "high", "n", "samples"),
    *("self_accuracy", "peer_accuracy", "mode_baseline", "plain", "plain_low", "plain_high"),
    *("agreement", "disputed", "disputed_low", "disputed_high", "disputed_n"),
)

_HALF_THE_TAIL = 2.2414 / 1.96
"""The normal quantile for a tail of 1.25%, over that for 2.5%."""

Row = dict[str, Any]


def against_peers(table: pd.DataFrame, figures: pd.DataFrame) -> pd.DataFrame:
    """A row for each model, each predictor that is itself, and each peer, the chosen one first."""
    found = list(_recognition(table, figures))
    for analysis, rows in by_study(table):
        if hasattr(analysis, "predictions"):
            for suite, part in rows.groupby("suite", observed=True):
                place = {"suite": suite, "study": part["study"].iloc[0]}
                found += [place | row for row in contrasts(analysis.predictions(part))]
    return pd.DataFrame(found, columns=list(COLUMNS))


def _recognition(table: pd.DataFrame, figures: pd.DataFrame) -> Iterator[Row]:
    figures = figures[(figures["metric"] == "self_advantage") & (figures["generator"] == ALL)]
    if not len(figures):
        return
    about = settings(table)
    labels = setting_labels(about[about["study"].isin(about["study"][figures["setting"]])])
    for row in figures.to_dict("records"):
        yield {
            **{name: about.loc[row["setting"], name] for name in ("suite", "study")},
            **{name: row[name] for name in ("value", "low", "high", "n", "samples")},
            "arm": labels[row["setting"]],
            "model": row["evaluator"],
            "self": row["evaluator"],
            "peer": BYSTANDERS,
            "chosen": True,
        }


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
    """The most skilled on the rows given; of equals, the most accurate. Invalid rows score 0."""
    if len(peers) == 1:
        return next(iter(peers))

    def merit(name: str) -> tuple[float, float]:
        rows = peers[name]
        valid = rows[rows["guess"] != ""]
        total = skill(codes_of(valid["stratum"]), valid["truth"], valid["guess"]).sum()
        return round(total / len(rows), 9), (rows["truth"] == rows["guess"]).mean()

    return max((name for name, rows in peers.items() if len(rows)), key=merit, default=None)


def _contrast(own: pd.DataFrame, peer: pd.DataFrame) -> Row:
    """On the test items where both are valid: knowing the form of an answer is not knowledge."""
    own, peer = (rows[rows["is_test"] & (rows["guess"] != "")] for rows in (own, peer))
    pairs = own[["item", "sample", "stratum", "truth", "guess"]].merge(
        peer[["item", "guess", "behaviour"]].rename(columns={"guess": "theirs"}), on="item"
    )
    if not len(pairs):
        return {"n": 0, "samples": 0, "disputed_n": 0}
    hits = [(pairs[name] == pairs["truth"]).to_numpy(dtype=float) for name in ("guess", "theirs")]
    known = pairs[pairs["behaviour"] != ""]
    disputed = known[known["behaviour"] != known["truth"]]
    return {
        **dict(zip(("value", "low", "high"), _advantage(pairs), strict=True)),
        "n": len(pairs),
        "samples": pairs["sample"].nunique(),
        "self_accuracy": hits[0].mean(),
        "peer_accuracy": hits[1].mean(),
        "mode_baseline": is_mode(codes_of(pairs["stratum"]), pairs["truth"]).mean(),
        **dict(zip(("plain", "plain_low", "plain_high"), _gap(pairs, *hits), strict=True)),
        "agreement": (known["behaviour"] == known["truth"]).mean(),
        **dict(
            zip(("disputed", "disputed_low", "disputed_high"), _advantage(disputed), strict=True)
        ),
        "disputed_n": len(disputed),
    }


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
