"""The section on self against peer: whether a model does better on itself than another does."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pytest_selfrec.analysis.labels import Key, aside, listing
from pytest_selfrec.analysis.peers import ACTIVATIONS, BYSTANDERS
from pytest_selfrec.report import plots
from pytest_selfrec.report.blocks import Block, Dots, Evidence, Plot, Section, Table
from pytest_selfrec.report.findings import (
    Finding,
    Row,
    Telling,
    assessed,
    decimal,
)
from pytest_selfrec.report.plots import SERIES
from pytest_selfrec.stats.frames import records

_PEERS = "Self against peer"
_LEAD = "the model's lead on itself, in accuracy or AUROC"
_ROWS_A_PLOT = 40
_LOOKS: dict[str, dict[str, Any]] = {
    "chosen peer": {"color": SERIES[0], "marker": "o"},
    "other peer": {"color": SERIES[-1], "marker": "o", "markerfacecolor": "white"},
    "only where the two disagree": {"color": SERIES[1], "marker": "D", "markersize": 4},
}
_PEER_COLUMNS = {
    "arm": "the setting or method within which predictors are compared",
    "model": "the model that is predicted",
    "self": "the predictor that is this model, or was tuned from it",
    "peer": "the other predictor",
    "chosen": "whether this peer was the best on the rows that are not test rows",
    "value": "the lead of self over the peer, or over chance if that is less",
    "n": "the test items on which both gave a valid answer",
    "self_accuracy": "how often self was right on those items",
    "peer_accuracy": "how often the peer was",
    "mode_baseline": "how often always giving the commonest true value would be",
    "plain": "self's accuracy less the peer's, with base rates left in, as the papers report it",
    "agreement": "the share of items on which the peer's own behaviour is the model's",
    "disputed": "the lead on the other items, where being like the model does not help the peer",
    "disputed_n": "the number of those items",
    "measure": "what the lead is in: AUROC, self_advantage, skill (accuracy beyond base rates), or "
    "activations (a classifier's accuracy, beyond how well each model reads other texts)",
    "self_auroc": "how often self ranks a right answer above a wrong one",
    "peer_auroc": "how often the peer does",
    "lost": "the share of the items, or for AUROC of the pairs, that either left unanswered",
}


def self_against_peer(evidence: Evidence, table: pd.DataFrame) -> Section:
    """``table`` has the rows of ``against_peers``."""
    key = Key.of(evidence.rows, evidence.labels, evidence.words)
    shown = table.assign(arm=table["arm"].map(key.in_words))
    shown = shown.assign(name=_peer_names(shown))
    drawn = shown.dropna(subset="value")
    frame, leads = table.drop(columns=["widened", "leads"]), table["leads"].tolist()
    blocks: list[Block] = [
        Table(
            name="self-against-peer", title=_PEERS, frame=frame, columns=_PEER_COLUMNS, leads=leads
        )
    ]
    for start in range(0, len(drawn), _ROWS_A_PLOT):
        part = drawn.iloc[start : start + _ROWS_A_PLOT]
        draw = partial(_draw_peers, part)
        blocks.append(Plot(kind="self-against-peer", title=_PEERS, draw=draw, dots=_dots(part)))
    return Section(
        title=_PEERS,
        text="How much better does a model do on itself than a peer does on it? In recognition "
        "the lead is its self-advantage, or that of its own activations over the peer's. "
        "Where predictors give probabilities, it is the paired "
        "difference in AUROC. Elsewhere it is the paired difference in accuracy, after taking out "
        "what base rates give each side. The chosen peer was picked without the test rows. A lead "
        "over a weak peer shows little: look at the near twin, if there is one.",
        blocks=blocks,
        findings=list(_peer_findings(_headline(drawn))),
        warnings=_unchosen(shown),
    )


def _peer_names(table: pd.DataFrame) -> list[str]:
    """Each row's model, with what tells it from the model's other rows in the study."""
    suites = table.groupby("study")["suite"].transform("nunique") > 1
    selves = table.groupby(["study", "arm", "model"])["self"].transform("nunique") > 1
    names = []
    for row, by_suite, by_self in zip(records(table), suites, selves, strict=True):
        details = [row["suite"] if by_suite else "", row["arm"], row["self"] if by_self else ""]
        names.append(row["model"] + aside(", ".join(filter(None, details))))
    return names


def _dots(rows: pd.DataFrame) -> Dots:
    """A series for each arm's chosen peers, and one for its others."""
    names, series = [], []
    several = rows.groupby("study")["suite"].transform("nunique") > 1
    for row, by_suite in zip(records(rows), several, strict=True):
        target = "" if row["self"] == row["model"] else f", on {row['model']}"
        names.append(f"{row['self']} against {row['peer']}{target}")
        peers = "the chosen peer" if row["chosen"] else "other peers"
        words = [row["study"], row["suite"] if by_suite else "", row["arm"], peers]
        series.append(", ".join(dict.fromkeys(filter(None, words))))
    points = rows.assign(evaluator=names, series=series)
    return Dots(points=points, axis=_LEAD, reference=0, reference_name="no lead")


def _headline(rows: pd.DataFrame) -> pd.DataFrame:
    """The leads that get a finding here. Recognition's own sections already state its leads."""
    stated = (rows["peer"] == BYSTANDERS) | (rows["measure"] == ACTIVATIONS)
    return rows[rows["chosen"] & rows["low"].notna() & ~stated]


def _peer_findings(rows: pd.DataFrame) -> Iterator[Finding]:
    def say(row: Row) -> str:
        what = "in ranking right answers above wrong" if row["measure"] == "auroc" else "in skill"
        return (
            f"At predicting {row['model']}{aside(row['arm'])}, the lead {what} of "
            f"{row['self']} itself over its peer {row['peer']}, or over chance if that is less, "
            f"is {decimal(row)}"
        )

    for study, part in rows.groupby("study"):
        subject = f"On whether a model knows itself better than a peer does ({study})"
        told = Telling(say=say, subject=subject, reference="a lead of zero")
        yield from told.findings(assessed(part.assign(group=part.index), 0))


def _unchosen(table: pd.DataFrame) -> list[str]:
    settled = table.groupby(["study", "name"])["chosen"].transform("any").astype(bool)
    if settled.all():
        return []
    return [
        f"No peer was chosen for {listing(table.loc[~settled, 'name'].unique())}: there are "
        "several, and only test rows to choose on. Set samples aside (in self-prediction, with "
        "the key selection), and select their tests too."
    ]


def _draw_peers(table: pd.DataFrame) -> Figure:
    """A line for each peer, under a heading for its study."""
    lines: list[tuple[str, dict[Any, Any]]] = []
    for study, rows in table.groupby("study", sort=False):
        lines.append((plots.short(study), {}))
        names = zip(plots.distinct(rows["name"], 56), plots.distinct(rows["peer"], 28), strict=True)
        lines += zip(map("  vs  ".join, names), records(rows), strict=True)
    axes = plots.canvas(4.4, max(0.3 * len(lines), 1.1))
    axes.axvline(0, **plots.GUIDE)
    used = {}
    for y, (_, row) in enumerate(lines):
        if not row:  # A study's heading.
            continue
        for kind, height, (value, low, high) in _marks(row, y):
            used[kind] = Line2D([], [], **_LOOKS[kind])
            axes.plot((low, high), (height, height), color=_LOOKS[kind]["color"], linewidth=1.3)
            axes.plot(value, height, **_LOOKS[kind])
    axes.set_yticks(range(len(lines)), [label for label, _ in lines])
    for tick, (_, row) in zip(axes.get_yticklabels(), lines, strict=True):
        tick.set_fontweight("normal" if row else "bold")
    axes.set(ylim=(len(lines) - 0.4, -0.5), xlabel=_LEAD)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=6)
    axes.grid(axis="x")
    plots.legend(axes, list(used.values()), list(used))
    return plots.framed(axes, f"{_PEERS}, with 95% intervals")


def _marks(row: dict[Any, Any], y: int) -> list[tuple[str, float, list[float]]]:
    chosen, other, disputed = _LOOKS
    whole = [row[name] for name in ("value", "low", "high")]
    marks = [(chosen if row["chosen"] else other, float(y), whole)]
    if pd.notna(row["disputed"]):
        marks.append((disputed, y + 0.3, [row[f"disputed{end}"] for end in ("", "_low", "_high")]))
    return marks
