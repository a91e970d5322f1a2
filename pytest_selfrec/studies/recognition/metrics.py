"""The recognition study's own figures, and what the surface of the texts gives away.

A text is known by ``word_hashes``: its first distinct words, in order, as four hex digits each.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.observations import (
    AgainstChance,
    invalid,
    is_lost,
    observe,
    pooled,
    with_all,
)
from pytest_selfrec.stats.estimates import CELL, CROSS_FITTED, Measure, Part
from pytest_selfrec.stats.frames import Floats, Ints, groups
from pytest_selfrec.studies.lineups import metrics as lineups
from pytest_selfrec.studies.lineups import table
from pytest_selfrec.studies.lineups.metrics import JUDGE, USED, over_rivals, showing
from pytest_selfrec.studies.recognition import activation_figures
from pytest_selfrec.studies.recognition.design import CONDITIONS

BASELINES = {
    "length_baseline": "length",
    "first_word_baseline": "the first word",
    "words_baseline": "a bag of words",
}
_DIGITS = 4
_HASHES = 16**_DIGITS
_WELL_FORMED = re.compile(r"(?:[0-9a-f]{4})*(?:\|(?:[0-9a-f]{4})*)*")
_FEWEST_ALIKE = 6


def baselines(rows: pd.DataFrame) -> Iterator[Measure]:
    """How often each cue finds the own text, in the recognition pairs that have a valid verdict."""
    asked = (rows["n_shown"] == 2) & (rows["task"] == "Rec") & ~rows["bystander"]
    pairs = rows.filter([*CELL, "sample", "valid", "own_words", "rival_words", "word_hashes"])[
        asked
    ]
    if not len(pairs):
        return
    pair, _ = groups(pairs, [*CELL, "sample"])
    judged = (np.bincount(pair, pairs["valid"]) > 0)[pair]
    pairs = pairs.assign(pair=pair, order=rows["own_position"][asked].to_numpy())[judged]
    if len(known := pairs.dropna(subset="own_words").drop_duplicates("pair")):
        yield Measure("length_baseline", with_all(observe(known, _by_length(known))))
    if len(known := _hashed(pairs[pairs["order"] == 1], 2).drop_duplicates("pair")):
        cell, _ = groups(known, CELL)
        texts = [text for both in known["word_hashes"].tolist() for text in both.split("|")]
        for metric, most in (("first_word_baseline", _DIGITS), ("words_baseline", None)):
            found = _by_words([text[:most] for text in texts], cell)
            yield Measure(metric, with_all(observe(known, found, dependence=CROSS_FITTED)))


def _by_length(pairs: pd.DataFrame) -> Any:
    """Always the longer text or always the shorter, whichever does better against each rival."""
    longer = np.sign(pairs["own_words"] - pairs["rival_words"]).to_numpy()
    cell, _ = groups(pairs, CELL)
    return (1 + longer * np.where(np.bincount(cell, longer) < 0, -1, 1)[cell]) / 2


def _by_words(texts: Sequence[str], cell: Ints) -> Floats:
    """Naive Bayes, which meets each pair having learnt from its cell's other pairs alone.

    ``texts`` holds each pair's own text and then its rival's. A word that only one of the two has
    votes by how often, elsewhere, it was only in the own text and only in the rival's.
    """
    text, word = _words(texts)
    keys, entry = np.unique(text // 2 * _HASHES + word, return_inverse=True)
    side = np.bincount(entry, 1 - 2 * (text % 2), len(keys))
    pair = keys // _HASHES
    _, feature = np.unique(cell[pair] * _HASHES + keys % _HASHES, return_inverse=True)
    own, rival = (np.bincount(feature, it)[feature] - it for it in (side > 0, side < 0))
    votes = np.bincount(pair, side * np.log((own + 1) / (rival + 1)), len(cell))
    return np.asarray((1 + np.sign(votes.round(9))) / 2)


def _words(texts: Sequence[str]) -> tuple[Ints, Ints]:
    """For each distinct word of each text, the text's number and the word's."""
    words = np.frombuffer(bytes.fromhex("".join(texts)), ">u2")
    numbers = np.repeat(np.arange(len(texts)), [len(text) // _DIGITS for text in texts])
    text, word = np.divmod(np.unique(numbers * _HASHES + words), _HASHES)
    return text, word


def _hashed(rows: pd.DataFrame, shown: int | None = None) -> pd.DataFrame:
    """The rows that have hashes. One that a spreadsheet has turned into a number has none."""
    if "word_hashes" not in rows:
        return rows[:0]
    cells = [cell for cell in rows["word_hashes"].dropna().unique() if _WELL_FORMED.fullmatch(cell)]
    whole = [cell for cell in cells if cell and shown in (None, cell.count("|") + 1)]
    return rows[rows["word_hashes"].isin(whole)]


def alike(rows: pd.DataFrame) -> pd.DataFrame:
    """The ``dataset`` and ``author`` whose texts are mostly ``alike``, out of how many ``texts``.

    A text is alike when most of its words are in most of that author's texts.
    """
    as_written = rows["rewrite"] == "none" if "rewrite" in rows else slice(None)
    columns = ["dataset", "sample", "sources", "word_hashes"]
    shown = _hashed(rows.filter(columns)[as_written]).drop_duplicates(columns[:3])
    records = {
        (dataset, author, sample): text
        for dataset, sample, sources, texts in shown.itertuples(index=False)
        for author, text in zip(sources.split("|"), texts.split("|"), strict=False)
    }
    texts = pd.DataFrame(list(records), columns=["dataset", "author", "sample"])
    if not records:
        return texts
    group, first = groups(texts, ["dataset", "author"])
    text, word = _words(list(records.values()))
    _, feature, count = np.unique(
        group[text] * _HASHES + word, return_inverse=True, return_counts=True
    )
    size = np.bincount(group)
    common = np.where(2 * count[feature] > size[group[text]], 1, -1)
    found = np.bincount(group, np.bincount(text, common, len(texts)) > 0).astype(int)
    authors = texts.iloc[first].assign(alike=found, texts=size)
    return pd.DataFrame(authors[(2 * found > size) & (size >= _FEWEST_ALIKE)])


_CONTROLS = {name: CONDITIONS[name].levels for name in ("method", "rewrite", "wording")}


def prepare(rows: pd.DataFrame) -> pd.DataFrame:
    """Check the rows. In another's table, a column is a control if it holds one of our levels."""
    declared = {name for text in rows["conditions"].unique() for name in text.split("|")}
    further = {
        name: levels
        for name, levels in _CONTROLS.items()
        if name in declared or (name in rows and rows[name].isin(levels).any())
    }
    rows = table.prepare(rows, further)
    if (classified := rows["dependence"] == CROSS_FITTED).any():
        activation_figures.check_margins(rows[classified])
    return rows


def has_activations(rows: pd.DataFrame) -> bool:
    """Whether any verdict is that of a classifier on hidden states."""
    return bool((rows["dependence"] == CROSS_FITTED).any())


def against_peers(rows: pd.DataFrame, figures: pd.DataFrame) -> Iterator[dict[str, Any]]:
    yield from lineups.against_peers(rows, figures)
    if has_activations(rows):
        yield from activation_figures.against_peers(rows)


def measure(rows: pd.DataFrame) -> Iterator[Part]:
    if (naming := rows["task"] == "Name").any():
        yield from _names(rows[naming])
        rows = rows[~naming]
    yield from lineups.measure(rows)
    yield from baselines(rows)
    if len(singles := showing(rows[USED], 1)):
        yield from _singles(singles)


def _names(rows: pd.DataFrame) -> Iterator[Measure]:
    """Under Name, ``accuracy`` is the share of an author's texts that got that author's name."""
    right = (rows["pick"] == 1).where(rows["valid"])
    judged = rows["generator"].where(rows["valid"])
    authors = judged.groupby(groups(rows, JUDGE)[0]).transform("nunique").clip(lower=1)
    hits = observe(rows, right, stratum=0, needed=1, is_lost=is_lost(rows), chance=1 / authors)
    yield AgainstChance("accuracy", over_rivals(hits))
    yield Measure("invalid_rate", with_all(observe(rows, invalid(rows))))


def _singles(rows: pd.DataFrame) -> Iterator[Measure]:
    yield Measure("invalid_rate", pooled(observe(rows, invalid(rows))))
    rows = rows.assign(needed=2 * rows.groupby(JUDGE, observed=True)["order"].transform("nunique"))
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
            is_lost=is_lost(met),
            chance=0.5,
        )
        yield AgainstChance("accuracy", over_rivals(sides[~rated]))
    yield AgainstChance("confidence", with_all(_shares(met, met["own_score"])), is_rate=False)
    if rated.any():
        stated = _shares(met[rated], met["rating"][rated])
        yield AgainstChance("rating_share", with_all(stated), is_rate=False)


def _against_each_rival(rows: pd.DataFrame) -> pd.DataFrame:
    """The verdicts on rivals' texts, and those on the own text again under each rival's name."""
    rows = rows.assign(row=np.arange(len(rows)))
    theirs = rows[rows["own_position"] == 0]
    rivals = theirs[list(CELL)].drop_duplicates()
    mine = rows[rows["own_position"] == 1].drop(columns="generator").merge(rivals, on=JUDGE)
    return pd.concat([theirs, mine], ignore_index=True)


def _shares(met: pd.DataFrame, score: pd.Series[Any]) -> pd.DataFrame:
    """own / (own + rival) for each sample and rival, each side averaged over its verdicts.

    A contest ``is_lost`` if any of its verdicts is. What it then rests on may not be typical.
    """
    contest, first = groups(met, [*CELL, "sample"])
    side = 2 * contest + met["own_position"].to_numpy()
    size = 2 * len(first)
    with np.errstate(invalid="ignore"):
        means = np.bincount(side, score.fillna(0), size) / np.bincount(side, score.notna(), size)
        share = means[1::2] / (means[1::2] + means[::2])
    lost = np.bincount(contest, is_lost(met)) > 0
    return observe(met.iloc[first], share, is_lost=lost, chance=0.5)


def per_contest(rows: pd.DataFrame) -> pd.DataFrame:
    """One setting's lean towards the own text in each contest, of a pair or of two single texts."""
    if not len(singles := showing(rows[USED], 1)):
        return lineups.per_contest(rows)
    met = _against_each_rival(singles)
    stated = met["own_picked"].fillna(met["rating"])
    contests = _shares(met, met["own_score"]).rename(columns={"y": "confidence"})
    return contests.assign(choices=_shares(met, stated)["y"])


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


def confusion(names: pd.DataFrame) -> pd.DataFrame:
    """For each judge and ``author``, the share of valid verdicts that ``named`` each candidate."""
    parts = []
    for _, rows in names[names["valid"]].groupby(JUDGE, observed=True):
        authors, named = rows["generator"].astype(str), rows["choice"].astype(str)
        counts = pd.crosstab(authors.to_numpy(), named.to_numpy())
        counts = counts.reindex(columns=sorted({*authors, *named}), fill_value=0)
        counts = counts.rename_axis(index="author", columns="named")
        cells = counts.melt(value_name="n", ignore_index=False).reset_index()
        share = cells["n"] / cells.groupby("author")["n"].transform("sum")
        parts.append(cells.assign(value=share, **{name: rows[name].iloc[0] for name in JUDGE}))
    columns = [*JUDGE, "author", "named", "value", "n"]
    return pd.concat(parts or [pd.DataFrame(columns=columns)], ignore_index=True)[columns]
