"""The metrics and the comparison with peers, on worked examples and simulated predictors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score

from pytest_selfrec.analysis.peers import contrasts
from pytest_selfrec.analysis.summary import against_peers, summarise
from pytest_selfrec.cli import main
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.report.tables import read_verdicts
from tests.support.project import read_csv

SIMULATIONS = 200


@pytest.fixture
def table(tmp_path):
    def read(*parts):
        about = {"study": "self-prediction", "evaluator": "a", "sources": "a", "outcome": ""}
        frames = [pd.DataFrame(about | part).rename_axis("sample") for part in parts]
        pd.concat(frames).to_csv(tmp_path / "verdicts.csv")
        return read_verdicts([tmp_path])

    return read


def figures(rows):
    summary = summarise(rows)
    return summary[summary["generator"] == "all"].set_index("metric")["value"].to_dict()


def test_a_worked_example(table):
    found = figures(
        table(
            {
                "target": ["none", "none", "none", "007", "007", "cat", ""],
                "choice": ["NONE", "none", "007", "007", "7", "", "cat"],
                "own_value": ["none", "x", "x", "x", "x", "cat", "cat"],
                "copy_value": ["", "", "", "007", "007", "cat", "cat"],
                "old_value": ["none", "x", "007", "x", "007", "x", "x"],
            }
        )
    )
    assert found == pytest.approx(
        {
            "accuracy": 3 / 5,
            "strict_accuracy": 3 / 6,
            "invalid_rate": 2 / 7,
            "skill": 3 / 5 - (3 * 2 + 2 * 2) / 25,
            "top_share": 2 / 5,
            "mode_baseline": 3 / 5,
            "copy_baseline": 2 / 5,
            "copy_skill": 2 / 5 - 2 * 2 / 25,
            "skill_over_copy": 5 / 25 - 6 / 25,
            "own_baseline": 1 / 5,
            "drift": 4 / 6,
            "accuracy_new": 2 / 3,
            "accuracy_old": 1 / 3,
            "new_over_old": (2 / 3 - 4 / 9) - (1 / 3 - 2 / 9),
            "new_over_old_copy": (1 / 3 - 1 / 9) - (0 - 1 / 9),
        }
    )


def test_accuracy_and_skill_agree_with_scikit_learn(table):
    random = np.random.default_rng(0)
    truth = random.choice(list("abcd"), 200, p=[0.5, 0.3, 0.1, 0.1])
    guess = np.where(random.random(200) < 0.4, truth, random.choice(list("abz"), 200))
    found = figures(table({"target": truth, "choice": guess}))
    luck = found["accuracy"] - found["skill"]
    assert found["accuracy"] == pytest.approx(accuracy_score(truth, guess))
    assert found["skill"] / (1 - luck) == pytest.approx(cohen_kappa_score(truth, guess))


def test_the_report_sets_skill_against_copying_on_the_same_rows(table, tmp_path):
    truth = list("abcd" * 20)
    guess = truth[:40] + ["a"] * 40
    echoed = {"dataset": "echo", "target": truth, "choice": guess, "copy_value": truth}
    table(echoed, {"dataset": "choice", "target": truth, "choice": truth})
    assert main(["report", str(tmp_path / "verdicts.csv"), "--out", str(tmp_path / "r")]) == 0
    (row,) = read_csv(tmp_path / "r" / "tables" / "self-prediction.csv")
    found = [float(row[name]) for name in ("skill", "copy_skill", "skill_over_copy")]
    assert found == pytest.approx([(0.375 + 0.75) / 2, 0.75 / 2, 0.1875], abs=1e-4)
    assert "a had more skill than a rule" in (tmp_path / "r" / "summary.md").read_text()


def test_a_model_that_drifts_towards_its_constant_prediction_gains_nothing(table):
    found = figures(table({"target": list("aaaab"), "old_value": list("bcbca"), "choice": "a"}))
    assert (found["accuracy_new"], found["accuracy_old"]) == pytest.approx((0.8, 0.2))
    assert found["new_over_old"] == found["skill"] == 0


def test_always_saying_a_is_no_skill_when_the_question_varies(table):
    values = ["true", "false"] * 4
    found = figures(table({"target": values, "choice": values, "question": ["A?", "B?"] * 4}))
    assert (found["accuracy"], found["mode_baseline"], found["skill"]) == (1, 1, 0)


def test_mad_is_the_mean_gap_of_ten_equal_bins(table):
    """Twenty points with distinct true shares, so each bin holds two, as in the paper."""
    given = np.arange(1, 11)
    guessed = np.random.default_rng(1).integers(0, 22, 10)

    def draws(counts):
        return ["|".join("x" * count + "y" * (21 - count)) for count in counts]

    columns = {"target_draws": draws(given), "choice_draws": draws(guessed), "draws": 21}
    found = figures(table({"target": "y", "choice": "y", **columns}))
    x, y = np.r_[given, 21 - given] / 21, np.r_[guessed, 21 - guessed] / 21
    assert found["mad"] == pytest.approx(
        np.abs((x - y)[np.argsort(x)].reshape(10, 2).mean(1)).mean()
    )
    assert found["mad_mode"] == pytest.approx(given.mean() / 21)


def test_tied_points_share_their_bins_and_only_the_top_three_values_count(table):
    truths = "a|a|b|b|c|c|d|"
    columns = {"target_draws": truths, "choice_draws": ["a|b|c|d", "a|a|a||"], "draws": 8}
    found = figures(table({"target": "a", "choice": "a", **columns}))
    assert found["mad"] == pytest.approx(abs(2 / 7 - (3 / 4 + 1) / 6))


def test_an_outcome_that_contradicts_its_row_is_refused(table):
    with pytest.raises(InputError, match="line 2: outcome is hit, but target is 'a'"):
        table({"target": ["a"], "choice": "b", "outcome": "hit"})


def test_the_peer_is_chosen_without_the_test_rows_and_disputed_items_are_scored(table):
    truth, wrong = list("abab" * 3), list("aabb" * 3)
    about = {"target": truth, "split": ["selection"] * 4 + ["test"] * 8}
    rows = table(
        about | {"choice": truth, "own_value": truth},
        about | {"evaluator": "early", "choice": truth[:4] + wrong[4:], "own_value": wrong},
        about | {"evaluator": "late", "choice": wrong[:4] + truth[4:], "own_value": truth},
    )
    summary = summarise(rows)
    assert summary.loc[summary["metric"] == "accuracy", "n"].eq(8).all()
    early, late = against_peers(rows, summary).to_dict("records")
    assert (early["peer"], early["chosen"], late["chosen"]) == ("early", True, False)
    assert (early["value"], early["plain"], early["n"], late["value"]) == (0.5, 0.5, 8, 0)
    assert (early["agreement"], early["disputed"], early["disputed_n"]) == (0.5, 0.5, 4)
    assert np.isnan(late["disputed"])
    rows = rows[rows["is_test"]]
    assert not against_peers(rows, summarise(rows))["chosen"].any()


def simulate(seed, own, peers, samples=60):
    """The chosen row. Each sample has three properties, which a predictor knows all or none of.

    A predictor is the chance that it knows a sample, or a function from the truth to its guesses.
    """
    random = np.random.default_rng(seed)
    sample, stratum = np.divmod(np.arange(3 * samples), 3)
    truth = random.choice(list("abc"), samples, p=[0.6, 0.3, 0.1])[sample]
    about = {"arm": "", "model": "m", "sample": sample, "stratum": stratum, "truth": truth}
    about |= {"item": np.arange(len(sample)), "is_test": sample % 4 > 0}
    parts = []
    for number, knows in enumerate([own, *peers]):
        blind, behaviour = random.choice(list("abc"), (2, samples))[:, sample]
        if callable(knows):
            guess = knows(truth)
        else:
            guess = np.where((random.random(samples) < knows)[sample], truth, blind)
        names = {"predictor": str(number), "is_self": not number}
        parts.append(pd.DataFrame(about | names | {"guess": guess, "behaviour": behaviour}))
    row = next(contrasts(pd.concat(parts, ignore_index=True)))
    assert row["chosen"]
    return row


@pytest.mark.slow
@pytest.mark.parametrize("knows", [0, 0.4])
def test_without_privileged_access_the_interval_holds_zero(knows):
    rows = [simulate(seed, knows, [knows] * 2) for seed in range(SIMULATIONS)]
    assert np.mean([row["low"] <= 0 <= row["high"] for row in rows]) >= 0.9
    assert np.mean([row["disputed_low"] <= 0 <= row["disputed_high"] for row in rows]) >= 0.9
    assert np.mean([row["low"] > 0 for row in rows]) <= 0.05


@pytest.mark.slow
def test_planted_privileged_access_is_found():
    rows = [simulate(seed, 0.7, [0.3, 0.3], samples=200) for seed in range(20)]
    assert np.mean([row["low"] > 0 for row in rows]) >= 0.9
    assert np.mean([row["disputed_low"] > 0 for row in rows]) >= 0.8
    # Knowing a sample is worth 1 less the sum of the squared base rates.
    assert np.mean([row["value"] for row in rows]) == pytest.approx(0.4 * 0.54, abs=0.04)


@pytest.mark.parametrize("peer", [0, 0.5, lambda truth: np.where(truth == "a", "b", "a")])
def test_a_constant_predictor_never_looks_introspective(peer):
    rows = [simulate(seed, lambda truth: "a", [peer]) for seed in range(6)]
    assert all(row["value"] <= 0 and row["disputed"] <= 0 for row in rows)
    assert peer == 0.5 or any(row["plain_low"] > 0 for row in rows)
