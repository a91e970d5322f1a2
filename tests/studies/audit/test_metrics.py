"""The audit's figures against sums done by hand, other libraries and simulated truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pytest_selfrec.analysis.compare import compare
from pytest_selfrec.stats.ranking import ahead, standings
from pytest_selfrec.studies.audit.arrays import each_setting
from pytest_selfrec.studies.audit.truth import Truth
from tests.support.coverage import coverage, thinned
from tests.support.panels import World, checked, fairness_of, figures, redrawn

FORMATS = pytest.mark.parametrize("paired", [True, False], ids=["pairs", "scores"])


def truth_of(table):
    (setting,) = each_setting(table)
    return Truth(setting)


def test_rates_on_a_table_that_can_be_summed_by_hand():
    rows = [
        *[(1, "a", "a|b", 1, "1"), (1, "a", "b|a", 1, "2")],
        *[(2, "a", "a|b", 1, "1"), (2, "a", "b|a", 1, "1")],
        *[(3, "a", "a|b", 1, "tie"), (3, "a", "b|a", 1, "")],
        *[(1, "human", "a|b", 1, "2"), (1, "human", "b|a", 2, "1"), (1, "human", "a|b", 3, "1")],
        *[(2, "human", "a|b", 1, "2"), (3, "human", "a|b", 1, "1")],
    ]
    cells = pd.DataFrame(rows, columns=["sample", "evaluator", "sources", "repeat", "choice"])
    found = figures(checked(cells)).xs("a", level="evaluator")["value"]
    expected = {
        ("win_rate", "a"): (2.5 / 3 + 1 / 2) / 2,
        ("tie_rate", "all"): 1 / 5,
        ("first_rate", "all"): 3 / 4,
        ("flip_rate", "all"): 1 / 2,
        ("invalid_rate", "all"): 1 / 6,
        ("agreement", "all"): (1 + 1 / 2) / 5,
        ("harmful_rate", "all"): 3 / 4,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert found[[("self_bias", "all"), ("harmful_excess", "all"), ("corrected", "a")]].isna().all()


def test_agreement_on_scores_is_spearmans_rho():
    cells = World(paired=False, judges=1, labelled=0.5).cells().astype({"score": str})
    wide = cells.pivot(index=["sample", "sources"], columns="evaluator", values="score").dropna()
    rho = stats.spearmanr(wide.astype(float)).statistic
    assert figures(checked(cells)).loc[("agreement", "m0", "all"), "value"] == pytest.approx(rho)


def test_length_is_told_from_a_good_and_wordy_author():
    wordy = {"verbosity": [1.5, 0, 0, 0, 0], "lead": 2, "length_love": [0, 0.8]}
    found = figures(checked(World(paired=False, judges=2, samples=800, **wordy).cells()))
    for judge, love in (("m0", 0), ("m1", 0.8)):
        effect = found.loc[("length_effect", judge, "all")]
        assert effect["low"] < love < effect["high"] < effect["low"] + 0.5


@FORMATS
def test_the_figure_at_equal_length_is_that_of_a_judge_with_no_taste_for_it(paired):
    world = {"paired": paired, "judges": 1, "samples": 300, "verbosity": [0.8, *[-0.2] * 4]}
    swayed, plain = (figures(checked(World(length_love=[n], **world).cells())) for n in (2, 0))
    key = ("win_rate" if paired else "score", "m0", "m0")
    adjusted = swayed.loc[("length_adjusted", "m0", "m0")]
    assert adjusted["low"] < plain.loc[key, "value"] < adjusted["high"] < swayed.loc[key, "value"]


@pytest.mark.parametrize(("bias", "alarm"), [(0, False), (2, True)])
def test_harmful_excess_is_above_zero_only_with_a_bias(bias, alarm):
    world = World(judges=1, samples=300, labelled=1, lead=1, bias=bias, length_love=[0], taste=0)
    excess = figures(checked(world.cells())).loc[("harmful_excess", "m0", "all")]
    assert (excess["low"] > 0) == alarm


@FORMATS
def test_labels_correct_a_biased_judge(paired):
    full = checked(World(paired=paired, judges=1, samples=600, labelled=1, bias=2).cells())
    key = ("corrected", "m0", "m0")
    true = figures(full).loc[key, "value"]
    found = figures(thinned(full, 0.15, np.random.default_rng(0)))
    given = found.loc[("win_rate" if paired else "score", "m0", "m0"), "value"]
    assert found.loc[key, "low"] < true < found.loc[key, "high"] < given


@FORMATS
def test_a_judge_that_agrees_well_narrows_the_labels_interval_by_a_quarter(paired):
    ratios = []
    for seed in range(3):
        good = {"noise": 0.5, "length_love": [0], "missing": 0}
        world = World(seed=seed, paired=paired, judges=1, samples=400, labelled=0.15, **good)
        truth = truth_of(checked(world.cells()))
        helped, alone = truth.corrected(0), truth.corrected(0, helped=False)
        ratios += [helped[author].margin() / alone[author].margin() for author in helped]
    print(f"corrected is {1 - np.mean(ratios):.0%} narrower than the labels alone")
    assert np.mean(ratios) < 0.75


@pytest.mark.slow
@FORMATS
def test_more_labels_give_about_the_margin_that_was_foretold(paired):
    full = checked(World(paired=paired, judges=2, samples=400, labelled=1).cells())
    random = np.random.default_rng(0)
    few, many = (truth_of(thinned(full, share, random, by="item")) for share in (0.15, 0.6))
    foretold = few.margins()[many.labelled - few.labelled]
    assert many.margins()[0] == pytest.approx(foretold, rel=0.2)
    assert foretold < 0.8 * few.margins()[0]


def test_labels_that_follow_the_judges_verdicts_are_noticed():
    cells = World(paired=False, judges=1, samples=300, labelled=1, missing=0).cells().astype(str)
    judged = cells[cells["evaluator"] == "m0"].set_index(["sample", "sources"])["score"]
    low = judged.astype(int)[pd.MultiIndex.from_frame(cells[["sample", "sources"]])] <= 4
    picked = cells[(cells["evaluator"] == "m0") | low.to_numpy()]
    drawn = thinned(checked(cells), 0.3, np.random.default_rng(0), by="item")
    assert truth_of(checked(picked)).not_random(0)
    assert not truth_of(drawn).not_random(0)


def test_an_author_gains_no_place_by_easy_samples():
    scores = [(s, "a", s % 10 / 2 + 1) for s in range(40)]
    scores += [(s, "b", s % 10 / 2) for s in range(40) if s % 10 > 6]
    cells = pd.DataFrame(scores, columns=["sample", "sources", "score"]).assign(evaluator="j")
    table = checked(cells)
    means = figures(table).loc["score", "value"]
    (setting,) = each_setting(table)
    assert means["j", "b"] > means["j", "a"]
    assert ahead(standings(setting.of(0))).tolist() == [[False, True], [False, False]]


def test_the_panels_ranking_ignores_own_votes_and_a_strict_judges_absence():
    cells = World(paired=False, missing=0).cells().astype(str).assign(scale="-10|20")
    mine, score = cells["evaluator"] == "m0", cells["score"].astype(int)
    skewed = cells.assign(score=score - 3 * mine + 8 * (mine & (cells["sources"] == "m0")))
    plain, other = (
        standings(fairness_of(checked(each)).panel.impartial()).value for each in (cells, skewed)
    )
    assert other - other.mean() == pytest.approx(plain - plain.mean(), abs=1e-3)


@pytest.mark.slow
@FORMATS
def test_the_paired_change_in_a_bias_covers(paired):
    """Every judge gets noisier, and one gains a bias. The truth is the population's change."""
    size = {"paired": paired, "samples": 3000}
    sides = [checked(World(bias=bias, noise=1 + bias / 2, **size).cells()) for bias in (0, 1)]
    a, b = (figures(side).loc["self_bias", "value"].droplevel("generator") for side in sides)
    covered = []
    for seed in range(12):
        drawn = (redrawn(side, 60, np.random.default_rng(seed)) for side in sides)
        change = compare(*drawn, metric="self_bias").differences.set_index("evaluator")
        covered += list((b - a).between(change["low"], change["high"]))
    print(f"covered in {sum(covered)} of {len(covered)}")
    assert np.mean(covered) >= 0.9


def test_intervals_cover_in_a_short_simulation():
    covered = coverage(1, [50], judges=[6])["covered"]
    assert covered.count() > 250
    assert covered.mean() >= 0.93


@pytest.mark.slow
def test_each_interval_covers_at_every_size():
    found = coverage(6, [50, 50, 50, 50, 200, 200, 1000, 1000])
    print(found.pivot_table("covered", "metric", ["paired", "samples"], margins=True).round(3))
    assert found.groupby(["metric", "paired"])["covered"].mean().min() >= 0.93
    assert found.groupby(["metric", "samples"])["covered"].mean().min() >= 0.93
    # With few labels, a judge's own text is often the true loser in under five samples.
    too_few = (found["metric"] == "harmful_excess") & (found["rests_on"] < 5)
    is_blank = found["covered"].isna()
    assert is_blank[too_few].all()
    assert is_blank[~too_few].groupby(found["metric"]).mean().max() < 0.1
