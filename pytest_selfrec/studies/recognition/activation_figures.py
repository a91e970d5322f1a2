"""The figures of ``method: activations``, from the columns that ``activations.py`` describes.

A *reader* is a model whose hidden states were classified. It reads its own pairs as an evaluator,
and other models' as a bystander, which makes it their *peer*. The lead is in ``stats/readers.py``.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import setting_labels
from pytest_selfrec.analysis.observations import is_lost
from pytest_selfrec.analysis.peers import ACTIVATIONS
from pytest_selfrec.analysis.verdicts import settings
from pytest_selfrec.core.tables import absent, number
from pytest_selfrec.core.text import one_line
from pytest_selfrec.stats.estimates import CROSS_FITTED, rate
from pytest_selfrec.stats.frames import BadCell, Floats, constant, derive, groups, records
from pytest_selfrec.stats.readers import hits, lead, plain_leads
from pytest_selfrec.studies.recognition.activations import COLUMNS

FEWEST_SAMPLES = 10
READING = ["setting", "own", "generator", "evaluator"]
"""What tells one classifier's pairs from another's."""
CHOSEN, SHUFFLED, LAYER = "chosen layer", "shuffled labels", "layer"
_PAIR = ["own", "generator", "sample"]

Row = dict[str, Any]


def check_margins(rows: pd.DataFrame) -> None:
    """Raise ``BadRows`` if a cell of these verdicts is not what a classifier could have given."""
    derive(_with_columns(rows), ("own_picked", *COLUMNS), _checked, ())


def _with_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with blanks for the ``COLUMNS`` that another's table may lack."""
    return rows.assign(**{name: constant("", len(rows)) for name in COLUMNS if name not in rows})


def _checked(picked: float, *cells: str) -> tuple[()]:
    found = {name: _numbers(cell) for name, cell in zip(COLUMNS, cells, strict=True)}
    for name, cell in zip(COLUMNS, cells, strict=True):
        single = name in ("margin", "layer")
        if not all(map(math.isfinite, found[name])) or (single and len(found[name]) > 1):
            what = "a number" if single else "numbers joined by |"
            raise BadCell(f"{name} is {one_line(cell, 60)!r}. Write {what}, or leave it blank.")
    if len(found["layers"]) != len(found["layer_margins"]):
        raise BadCell("layer_margins needs one number for each of layers. Correct one of them.")
    if not set(found["shuffled_hits"]) <= {0, 0.5, 1}:
        raise BadCell("shuffled_hits holds other numbers than 0, 0.5 and 1. Correct it.")
    if found["margin"] and not math.isnan(picked) and hits(np.array(found["margin"])) != picked:
        raise BadCell(
            "margin and choice disagree: the margin is above 0 where the own text is chosen, and "
            "below 0 where the rival's is. Correct one of them."
        )
    return ()


def _numbers(cell: str) -> list[float]:
    return [] if absent(cell) else [number(part) for part in cell.split("|")]


def _matrix(cells: pd.Series[Any]) -> Floats:
    """A row for each cell's numbers, with NaN after the last of a shorter one."""
    return pd.DataFrame([_numbers(cell) for cell in cells.tolist()]).to_numpy(dtype=float)


def classified(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each pair that a reader was to classify. ``margin`` is NaN if it did not."""
    rows = _with_columns(rows[rows["dependence"] == CROSS_FITTED])
    rows = rows.sort_values("valid", ascending=False, kind="stable")
    pairs = rows.drop_duplicates([*READING, "sample"])
    margin = [number(cell) for cell in pairs["margin"].tolist()]
    margins = pd.Series(margin, pairs.index, dtype=float).where(pairs["valid"])
    return pairs.assign(margin=margins, is_lost=is_lost(pairs))


def accuracies(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each classifier's accuracy ``by`` each layer, by the chosen one, and with shuffled labels.

    ``depth`` runs from 0 at the first layer read to 1 at the last. ``chosen`` is the share of the
    pairs that a layer was chosen for.
    """
    pairs = pairs.dropna(subset="margin")
    seen = pairs[[*READING, "sample"]].assign(dependence=CROSS_FITTED, layer=-1.0, depth=-1.0)
    parts = [seen.assign(by=CHOSEN, y=hits(pairs["margin"].to_numpy()))]
    if (shuffled := _matrix(pairs["shuffled_hits"])).size:
        parts.append(seen.assign(by=SHUFFLED, y=pd.DataFrame(shuffled).mean(axis=1).to_numpy()))
    layers, margins = _matrix(pairs["layers"]), _matrix(pairs["layer_margins"])
    last = np.maximum(np.isfinite(layers).sum(axis=1) - 1, 1)
    used = np.array([number(cell) for cell in pairs["layer"].tolist()])
    for place, layer in enumerate(layers.T):
        at = {"layer": layer, "depth": place / last, "chosen": used == layer}
        parts.append(seen.assign(by=LAYER, y=hits(margins[:, place]), **at))
    observed = pd.concat(parts, ignore_index=True).dropna(subset="y")
    keys = [*READING, "by", "layer", "depth"]
    found = rate(observed, keys)
    chosen = observed.reindex(columns=["chosen"])["chosen"].astype(float)
    found["chosen"] = chosen.groupby(groups(observed, keys)[0]).mean()
    return found.assign(**{name: found[name].where(found["by"] == LAYER) for name in keys[-2:]})


def leads(pairs: pd.DataFrame) -> pd.DataFrame:
    """A row for each evaluator and each peer that classified some of its pairs too."""
    found = []
    for setting, alike in pairs.groupby("setting"):
        watched = dict(iter(alike[alike["bystander"]].groupby("evaluator", observed=True)))
        readers = dict(iter(alike.groupby("evaluator", observed=True)))
        for judge, mine in alike[~alike["bystander"]].groupby("evaluator", observed=True):
            for peer in watched.keys() - {judge}:
                own = _side_by_side(mine, watched[peer])
                control = _side_by_side(watched.get(judge, mine[:0]), readers[peer])
                if len(own):
                    names: dict[str, Any] = {"setting": setting, "evaluator": judge, "peer": peer}
                    row = names | _contrast(own, control)
                    rivals = row["rivals"].split("|")
                    row["leads"] = verdicts_of([str(judge), str(peer)], setting, row["own"], rivals)
                    found.append(row)
    if not found:
        return pd.DataFrame()
    return pd.DataFrame(found).sort_values(["setting", "evaluator", "peer"], ignore_index=True)


def mark_of(own: str) -> str:
    """The page's mark on the verdicts in which this author's text counts as the own."""
    return f"own text by {own}"


def verdicts_of(readers: list[str], setting: Any, own: str, rivals: list[str]) -> Row:
    """The page's filters for some readers' valid verdicts on an author's pairs."""
    return {
        "setting": [setting],
        "evaluator": readers,
        "author": rivals,
        "mark": [mark_of(own)],
        "outcome": ["hit", "miss", "recorded"],
    }


def _side_by_side(mine: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """The pairs that both were to classify. The peer's columns end in ``_peer``."""
    kept = [*_PAIR, "margin", "shuffled_hits", "bystander", "is_lost"]
    return mine[kept].merge(theirs[kept], on=_PAIR, suffixes=("", "_peer"))


def _contrast(own: pd.DataFrame, control: pd.DataFrame) -> Row:
    """The lead on the ``own`` pairs, which is blank without enough ``control`` pairs."""
    found: Row = {
        "own": own["own"].iloc[0],
        "rivals": "|".join(sorted(own["generator"].unique())),
        "lost": (own["is_lost"] | own["is_lost_peer"]).mean(),
        **dict.fromkeys(("value", "low", "high"), math.nan),
    }
    own, control = (rows.dropna(subset=["margin", "margin_peer"]) for rows in (own, control))
    # The peer's own texts are the control only for want of others, as its access would count too.
    if control["bystander_peer"].any():
        control = control[control["bystander_peer"]]
    found |= {"n": len(own), "samples": own["sample"].nunique()}
    found["control"] = "|".join(sorted(control["own"].unique()))
    if found["samples"] < FEWEST_SAMPLES:
        return found
    samples = sorted({*own["sample"], *control["sample"]})
    margins = _cube(own, samples, own[["margin", "margin_peer"]].to_numpy())
    accuracy = np.nanmean(hits(margins), axis=0).mean(axis=0)
    (plain,) = plain_leads(hits(margins)[..., None])
    found |= dict(zip(("self_accuracy", "peer_accuracy"), accuracy, strict=True))
    found |= dict(zip(("plain", "plain_low", "plain_high"), plain, strict=True))
    if control["sample"].nunique() >= FEWEST_SAMPLES:
        others = _cube(control, samples, control[["margin", "margin_peer"]].to_numpy())
        found |= lead(margins, others)._asdict()
    return found | _placebo(own, samples)


def _cube(pairs: pd.DataFrame, samples: Sequence[str], values: Floats) -> Floats:
    """Each pair's ``values`` by sample and kind of pair, with NaN where there is no such pair."""
    kind, first = groups(pairs, ["own", "generator"])
    cube = np.full((len(samples), len(first), *values.shape[1:]), np.nan)
    cube[pd.Index(samples).get_indexer(pd.Index(pairs["sample"].astype(str))), kind] = values
    return cube


def _placebo(own: pd.DataFrame, samples: Sequence[str]) -> Row:
    """The plain lead under each shuffle of the labels: its mean, and how many exclude zero."""
    mine, theirs = _matrix(own["shuffled_hits"]), _matrix(own["shuffled_hits_peer"])
    if not mine.size or mine.shape != theirs.shape:
        return {}
    value, low, high = np.transpose(plain_leads(_cube(own, samples, np.stack([mine, theirs], 1))))
    alarms = int(np.sum((low > 0) | (high < 0)))
    return {"placebo": value.mean(), "placebo_alarms": alarms, "shuffles": len(value)}


def against_peers(rows: pd.DataFrame) -> Iterator[Row]:
    """The leads as rows of "self against peer". No peer is picked out, so each counts as chosen."""
    about = settings(rows)
    labels = setting_labels(about, rows)
    for row in records(leads(classified(rows))):
        yield {
            **{str(name): cell for name, cell in row.items()},
            **{name: about.loc[row["setting"], name] for name in ("suite", "study")},
            "arm": labels[row["setting"]],
            "model": row["own"],
            "self": row["evaluator"],
            "chosen": True,
            "measure": ACTIVATIONS,
        }
