"""What the surface of the texts gives away: baselines that need no model, and alike texts.

A text is known by ``word_hashes``: its first distinct words, in order, as four hex digits each.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.observations import observe, with_all
from pytest_selfrec.stats.estimates import CELL, Measure
from pytest_selfrec.stats.frames import Floats, Ints, groups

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
            yield Measure(metric, with_all(observe(known, found)))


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
