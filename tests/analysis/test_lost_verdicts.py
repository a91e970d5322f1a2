"""A judge that tosses a coin, and garbles some of its misses, must not beat chance."""

import numpy as np
import pandas as pd
import pytest

from pytest_selfrec.analysis.summary import against_peers, summarise
from pytest_selfrec.analysis.verdicts import prepare
from pytest_selfrec.studies.lineups.trends import over_datasets
from tests.support.sentences import said


def tosses(design, judges, samples, *, seed=0, skill=0.5, garbled=0.16):
    """Each judge is right with the chance ``skill``, and loses a share of its misses."""
    random = np.random.default_rng(seed)
    judge, sample, order = np.indices((judges, samples, 2)).reshape(3, -1)
    hit = random.random(len(judge)) < skill
    lost = ~hit & (random.random(len(judge)) < garbled)
    first = order == 0
    says_first = hit == first
    sure = random.uniform(0.5, 1, len(judge))
    p = np.where(says_first, sure, 1 - sure).round(3)
    cells = pd.DataFrame({"sample": sample, "evaluator": [f"j{n}" for n in judge]})
    probs = [f"{it}|{1 - it:.3f}" for it in p]
    if design == "pairs":
        sources, choice = np.where(first, "own|x", "x|own"), np.where(says_first, "1", "2")
        cells = cells.assign(
            own="own", role="evaluator", sources=sources, choice=choice, probs=probs
        )
    elif design == "line-ups":
        hit = random.random(len(judge)) < 1 / 3
        lost = ~hit & (random.random(len(judge)) < garbled)
        sources = np.where(first, "own|x|y", "y|x|own")
        choice = np.where(hit, np.where(first, "1", "3"), "2")
        cells = cells.assign(own="own", role="evaluator", sources=sources, choice=choice)
    elif design == "single texts":
        sources, choice = np.where(first, "own", "x"), np.where(says_first, "yes", "no")
        cells = cells.assign(own="own", role="evaluator", sources=sources, choice=choice)
    else:
        cells["sample"] = 2 * sample + order
        target, choice = np.where(first, "yes", "no"), np.where(says_first, "yes", "no")
        cells = cells.assign(study=design, sources="j0", target=target, choice=choice, probs=probs)
    if design.startswith("audit"):
        cells = _with_labels(cells, paired=design == "audit")
        lost = np.r_[lost, np.zeros(2 * samples, dtype=bool)]
    cells.loc[lost, cells.columns.intersection(["choice", "score", "probs"])] = ""
    return prepare(cells.astype(str).astype("category"))


def _with_labels(cells, *, paired):
    labels = cells[cells["evaluator"] == "j0"].assign(evaluator="human", choice=cells["target"])
    cells = pd.concat([cells, labels], ignore_index=True).drop(columns=["target", "probs"])
    if paired:
        choice = cells["choice"].map({"yes": "1", "no": "2"})
        return cells.assign(study="audit", sources="x|y", choice=choice)
    return cells.assign(study="audit", sources="x", score=cells.pop("choice"))


CHANCES = {
    "pairs": {"accuracy": 0.5, "confidence": 0.5, "pair_accuracy": 0.5},
    "line-ups": {"accuracy": 1 / 3, "accuracy_2way": 0.5},
    "single texts": {"accuracy": 0.5},
    "correctness": {"auroc": 0.5, "balanced_accuracy": 0.5},
    "self-prediction": {"skill": 0},
    "audit": {"agreement": 0.5},
    "audit of scores": {"agreement": 0},
}


def alarms(design, judges, samples):
    """For each metric, the share of coin tosses whose interval excludes chance."""
    figures = summarise(tosses(design, judges, samples)).query("generator == 'all'")
    found = {}
    for metric, chance in CHANCES[design].items():
        rows = figures[figures["metric"] == metric].dropna(subset="low")
        assert len(rows) == judges
        assert rows["value"].mean() > chance + 0.02
        found[metric] = ((rows["low"] > chance) | (rows["high"] < chance)).mean()
    return found


@pytest.mark.parametrize("design", [name for name in CHANCES if name != "correctness"])
def test_a_coin_toss_seldom_beats_chance(design):
    judges = 15 if design.startswith("audit") else 45
    assert max(alarms(design, judges, 200).values()) <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize("samples", [100, 1000])
@pytest.mark.parametrize("design", CHANCES)
def test_many_coin_tosses_seldom_beat_chance(design, samples):
    is_costly = samples > 100 and design.startswith(("correctness", "audit"))
    assert max(alarms(design, 60 if is_costly else 200, samples).values()) <= 0.07


@pytest.mark.parametrize(
    "design",
    ["line-ups", "correctness", pytest.param("self-prediction", marks=pytest.mark.slow), "audit"],
)
def test_the_finding_says_that_losses_could_explain_it(design):
    findings = said(tosses(design, 1, 150, garbled=0.5))
    doubted = [line for line in findings if "may be due to lost verdicts" in line]
    assert len(doubted) == (2 if design == "audit" else 1), "an audit's agreement, and its kappa"
    assert all("the interval allows for" in line for line in doubted)


def test_a_result_that_losses_cannot_explain_keeps_its_interval():
    table = tosses("pairs", 1, 200, skill=0.8, garbled=0.3)
    whole, valid = (
        summarise(rows).query("metric == 'accuracy'")[["value", "low", "high"]].to_numpy()
        for rows in (table, table[table["valid"]])
    )
    assert whole == pytest.approx(valid)


def test_garbled_misses_give_no_lead_over_a_peer():
    own = tosses("self-prediction", 1, 300, garbled=0.4)
    peer = tosses("self-prediction", 1, 300, seed=1, garbled=0).assign(evaluator="peer")
    cells = pd.concat([own, peer], ignore_index=True).astype(str)
    cells = cells[["study", "sample", "evaluator", "sources", "target", "choice"]]
    table = prepare(cells.astype("category"))
    (lead,) = against_peers(table, summarise(table)).to_dict("records")
    assert lead["value"] > 0.05
    assert lead["low"] < 0


def test_losses_too_small_to_show_in_each_dataset_do_not_add_up_to_a_result():
    each = {"evaluator": "a", "value": 0.54, "n": 400, "effective_n": 400, "samples": 400}
    rows = pd.DataFrame([each] * 5).assign(chance=0.5)
    assert over_datasets(rows.assign(lost=0))["low"].item() > 0.5
    assert over_datasets(rows.assign(lost=0.08))["low"].item() < 0.5
