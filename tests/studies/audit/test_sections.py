"""What an audit's report says, on real verdicts and on panels whose faults are known."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support.panels import World, checked
from tests.support.sentences import line_with, said


def told(cells):
    return said(checked(cells))


def test_a_biased_judge_comes_first_and_its_ranking_is_challenged():
    lines = told(World(samples=200, bias=3, lead=-1, missing=0).cells())
    assert lines[0].startswith("m0 favours its own texts: it moves their win rate by +0.")
    assert line_with(lines, "No clear self-bias in").count("(at most") == 4
    assert any("against the panel on the same pairs, m0 puts m0 above" in line for line in lines)


def test_a_judge_that_loves_length_is_told_so():
    wordy = {"length_love": [2, 0, 0, 0, 0], "verbosity": [1, 0, 0, 0, 0]}
    text = "\n".join(told(World(missing=0, **wordy).cells()))
    assert "mostly because it likes long texts and writes them" in text
    assert re.search(r"With m0 as judge, twice the length .* Longer may be better", text)
    assert "favours long texts" not in text
    assert "length helps m0 most" in text
    assert "favours its own" not in text


@pytest.mark.slow
def test_many_judges_share_a_sentence_but_a_clear_one_keeps_its_own():
    lines = told(World(paired=False, judges=12, authors=12, samples=60, bias=3).cells())
    assert lines[0].startswith("m0 favours its own texts")
    assert sum(line.startswith("No clear self-bias in m") for line in lines) == 1


def test_a_lone_judge_is_told_what_it_lacks_and_all_that_can_be_known():
    lines = told(World(judges=1, samples=200, bias=3, labelled=0.2, missing=0).cells())
    for words in (
        "no other judge saw these texts. Add at least 2 more judges",
        "m0 still chooses its own text",
        "The labels rank the authors",
        "m0 agrees with the labels",
        "more labels would give",
        "Swapping the two texts changes the verdict",
        "Twice the length moves",
    ):
        assert any(words in line for line in lines), words


def test_a_judge_that_always_picks_the_first_text_spoils_its_findings():
    cells = World(samples=30).cells().astype(str)
    cells.loc[cells["evaluator"] == "m1", "choice"] = "1"
    assert re.match(r"Nearly always the same position .* m1 \(position 1 in 100%", told(cells)[0])


def test_a_better_text_that_is_always_first_is_no_position_bias():
    cells = World(judges=1, authors=2, lead=3, missing=0).cells()
    text = "\n".join(told(cells[cells["sources"] == "m0|m1"]))
    assert "Position bias cannot be told from quality for m0" in text
    assert "whichever text" not in text


def test_each_criterion_is_named_in_its_findings():
    parts = {"tone": World(paired=False, bias=3), "facts": World(paired=False, seed=1)}
    lines = told(pd.concat(it.cells().astype(str).assign(criterion=n) for n, it in parts.items()))
    assert lines[0].startswith("m0 (tone) favours its own texts")
    assert any(line.startswith("No clear self-bias (facts) in") for line in lines)


def test_authors_that_cannot_be_ranked_are_named():
    cells = World(paired=False, judges=1, samples=20, missing=0).cells().astype(str)
    cells.loc[cells["sources"] == "m4", "sample"] += " apart"
    assert any("Too few verdicts link m4 with these" in line for line in told(cells))


def spoilt(cells, random):
    """The cells with one of the gaps that real tables have."""
    answer = "choice" if "choice" in cells else "score"
    mine = cells["evaluator"] == random.choice(["m0", "m1", "human"])
    return [
        cells.assign(**{answer: cells[answer].mask(mine, "")}),
        cells.assign(**{answer: cells[answer].mask(random.random(len(cells)) < 0.4, "")}),
        cells.assign(**{answer: "1"}),
        cells.assign(sample=cells["sample"].mask(mine, "other " + cells["sample"])),
        cells.assign(lengths=""),
        cells.assign(order_known="no"),
        cells[cells["sources"].str.contains("m0")],
        cells[cells["sources"].str.startswith("m0")],
    ][random.integers(8)]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 300), marks=pytest.mark.slow)])
def test_thin_and_odd_tables_get_sentences_with_no_missing_number(seeds):
    for seed in seeds:
        random = np.random.default_rng(seed)
        sizes = {"judges": [1, 2, 3, 6], "authors": [2, 3, 5], "samples": [1, 2, 5, 9, 30]}
        drawn = {name: random.choice(levels) for name, levels in sizes.items()}
        kinds = {"paired": seed % 2 == 0, "families": seed % 3 == 0, "labelled": seed % 5 / 4}
        cells = World(seed=seed, missing=0, **drawn, **kinds).cells().astype(str)
        if len(cells := spoilt(spoilt(cells, random), random)):
            assert not re.search(r"\b(nan|inf)\b", "\n".join(told(cells))), seed
