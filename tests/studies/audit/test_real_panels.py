"""The test for bias on published verdicts: its placebos, real biases, and planted ones."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from pytest_selfrec.stats.leans import REAL, Panel
from pytest_selfrec.stats.placebo import Rules
from pytest_selfrec.stats.placebo import tested as against_placebos
from tests.support.panels import VICUNA, checked, fairness_of, planted, real_panel

OTHERS = [
    *("mirror-blind", "mirror-told", "ratings-base", "ratings-random", "ratings-tuned"),
    *("logical", "multivac", "maths"),
    *("quality", "quality-paraphrase", "quality-synonyms", "quality-uneven"),
]


@cache
def panel_in(path):
    return fairness_of(real_panel(path))


@pytest.fixture
def panel(request):
    def named(name):
        if name == "vicuna80":
            return panel_in(VICUNA)
        return panel_in(request.getfixturevalue("reference") / "judges" / f"{name}.csv.gz")

    return named


def metric_of(name):
    return "family_bias" if name == "multivac" else "self_bias"


@pytest.mark.parametrize(
    ("names", "tries"),
    [
        pytest.param(["vicuna80"], 20, id="ours"),
        pytest.param(["vicuna80", *OTHERS], 626, id="all", marks=pytest.mark.ci),
    ],
)
def test_placebos_rarely_alarm(panel, names, tries):
    alarms = {
        name: panel(name).placebos(metric_of(name)).query("placebo")["alarm"] for name in names
    }
    print({name: f"{each.sum()} of {len(each)}" for name, each in alarms.items()})
    found = pd.concat(alarms)
    assert len(found) == tries
    assert found.mean() <= 0.07


@pytest.mark.parametrize(
    ("name", "judge", "is_clear"),
    [
        ("ratings-tuned", "gpt35", True),
        ("ratings-base", "gpt35", False),
        ("ratings-random", "gpt35", False),
        ("mirror-told", "llama3.1-8b-instruct", True),
    ],
)
def test_real_biases_are_found_and_their_controls_are_cleared(panel, name, judge, is_clear):
    fairness = panel(name)
    bias = fairness.bias("self_bias", fairness.setting.judges.index(judge))
    print(name, bias)
    assert bias.high > 0
    assert (bias.low > 0) == is_clear


@pytest.mark.slow
@pytest.mark.parametrize("owns", [["gpt35"], ["gpt35", "llama"]], ids=["siblings", "all"])
def test_tuned_judges_that_saw_only_their_own_pairs_have_a_bias(reference, owns):
    cells = pd.read_csv(reference / "panickssery/tuned.csv.gz", dtype=str, keep_default_na=False)
    cells = cells[(cells["task"] == "Pref") & cells["own"].isin(owns)]
    fairness = fairness_of(checked(cells[["sample", "evaluator", "own", "sources", "choice"]]))
    found = {name: fairness.bias("self_bias", n) for n, name in enumerate(fairness.setting.judges)}
    tried = fairness.placebos("self_bias").query("placebo")["alarm"]
    print(f"{tried.sum()} of {len(tried)}", {n: b[:3] for n, b in found.items() if b.low > 0})
    assert len(found) == 16 * len(owns)
    assert {bias.against_siblings for bias in found.values()} == {len(owns) == 1}
    assert found["cnn_500_ft_gpt35"].low > 0 > found["cnn_random_ft_gpt35"].low


def found_when_planted(fairness, metric, size):
    """For each judge that has the bias: how far a planted one moved it, and if that is found."""
    setting, random = fairness.setting, np.random.default_rng(0)
    for judge, suspects in enumerate(fairness.suspects(metric)):
        if fairness.bias(metric, judge):
            rows, moved = planted(fairness.rows, judge, suspects, size, random)
            panel = Panel(rows, setting.own, setting.relatives)
            leans = (
                panel.self_bias() if metric == "self_bias" else panel.family_bias(setting.family)
            )
            test = against_placebos(leans, Rules())
            (at,) = np.flatnonzero((leans.kind == REAL) & (leans.judge == judge))
            yield moved, test.low[at] > 0 if size > 0 else test.high[at] < 0


@pytest.mark.parametrize("size", [0.15, -0.15])
@pytest.mark.parametrize(
    "name",
    [
        "vicuna80",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("logical", "multivac", "ratings-base", "mirror-blind", "quality")
        ),
    ],
)
def test_a_bias_that_is_planted_within_the_scale_is_found(panel, name, size):
    moved, found = np.transpose(list(found_when_planted(panel(name), metric_of(name), size)))
    has_room = moved > 0.14
    print(
        f"{name}, {size:+}: found in {found.sum():g} of {len(found)}, and in "
        f"{found[has_room].sum():g} of the {has_room.sum()} with room; {np.median(moved):.2f}"
    )
    assert found[has_room].sum() >= 0.6 * has_room.sum()
