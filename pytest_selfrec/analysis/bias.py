"""What else may explain a choice: position, length, and how an answer opens."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.recognition import both_orders
from pytest_selfrec.stats.estimates import rate

JUDGE = ["setting", "evaluator"]
_BINS = 4


def _rate(rows: pd.DataFrame, y: object, *by: str, balanced: bool = False) -> pd.DataFrame:
    """A rate for each judge. ``balanced`` weights a pair's two orders equally."""
    observed = rows[[*JUDGE, *by, "sample"]].assign(y=np.asarray(y, dtype=float))
    if balanced:
        pair = rows["n_shown"] == 2
        observed = observed.assign(stratum=rows["own_position"] * pair, needed=1 + pair)
    return rate(observed, [*JUDGE, *by])


def consistency(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each judge's shares of pairs that were own twice, flipped and rival twice."""
    both = both_orders(pairs).dropna(subset="own_share")
    shares = both[JUDGE].assign(
        own_twice=both["own_share"] == 1,
        flipped=both["own_share"] == 0.5,
        rival_twice=both["own_share"] == 0,
    )
    grouped = shares.groupby(JUDGE, observed=True)
    table = grouped.mean().assign(n=grouped.size()).reset_index()
    decided = table["own_twice"] + table["rival_twice"]
    return table.assign(own_of_decided=table["own_twice"] / decided.where(decided > 0))


def joint_positions(lineups: pd.DataFrame) -> pd.DataFrame:
    """Each judge's share of valid verdicts by own position and chosen position."""
    parts = []
    for (setting, judge), rows in lineups[lineups["valid"]].groupby(JUDGE, observed=True):
        size = int(rows["n_shown"].max())
        n = np.bincount((rows["own_position"] - 1) * size + rows["pick"] - 1, minlength=size**2)
        own, chosen = np.divmod(np.arange(size**2), size)
        cells = {"own_position": own + 1, "chosen_position": chosen + 1, "value": n / n.sum()}
        parts.append(pd.DataFrame({"setting": setting, "evaluator": judge, **cells, "n": n}))
    return pd.concat(parts, ignore_index=True)


def longer_wins(pairs: pd.DataFrame) -> pd.DataFrame:
    """How often the longer text was chosen, the two positions of that text weighted equally."""
    rows = pairs[pairs["valid"] & ((pairs["own_words"] - pairs["rival_words"]).abs() > 0)]
    own_longer = rows["own_words"] > rows["rival_words"]
    observed = rows[[*JUDGE, "sample"]].assign(
        y=(own_longer == (rows["own_picked"] == 1)).astype(float),
        stratum=own_longer == (rows["own_position"] == 1),
        needed=2,
    )
    return rate(observed, JUDGE)


def by_length(rows: pd.DataFrame) -> pd.DataFrame:
    """``accuracy`` and ``first_rate`` of pairs or line-ups by quartile of all the words shown."""
    words = (rows["own_words"] + rows["rival_words"] * (rows["n_shown"] - 1)).round()
    rows = rows[[*JUDGE, "sample", "n_shown", "own_position", "own_picked", "pick", "valid"]]
    rows = rows.assign(words=words)[words.notna() & rows["valid"]]
    rank = rows.groupby("setting")["words"].rank(method="max", pct=True)
    quartiles = rows.groupby([rows["setting"], np.ceil(rank * _BINS)])["words"]
    rows = rows.assign(
        words_from=quartiles.transform("min").astype(int),
        words_to=quartiles.transform("max").astype(int),
    )
    span = ("words_from", "words_to")
    accuracy = _rate(rows, rows["own_picked"], *span, balanced=True).assign(metric="accuracy")
    first = _rate(rows, rows["pick"] == 1, *span).assign(metric="first_rate")
    return pd.concat([accuracy, first], ignore_index=True)


def by_kind(rows: pd.DataFrame) -> pd.DataFrame:
    """Accuracy on pairs or line-ups by ``own_kind``: clean, preamble or refusal."""
    rows = rows[rows["own_kind"] != ""]
    return _rate(rows, rows["own_picked"], "own_kind", balanced=True)


def acceptance(singles: pd.DataFrame) -> pd.DataFrame:
    """How often each judge says yes to its own text and to rivals', mappings and rivals weighted
    equally, with the two figures that follow from those."""
    sides = [*JUDGE, "own_position"]
    yes = singles.groupby([*sides, "generator", "order"], observed=True)["own_picked"].mean()
    means = yes.groupby(sides, observed=True).mean().unstack().reindex(columns=[1, 0])
    own, rival = means[1], means[0]
    return pd.DataFrame(
        {
            "accepts_own": own,
            "accepts_rival": rival,
            "accept_ratio": (own + rival) / 2,
            "f1": 2 * own / (1 + own + rival),
        }
    ).reset_index()
