import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.api import OLS, WLS
from statsmodels.stats.proportion import proportion_confint

from pytest_selfrec.stats import estimates
from pytest_selfrec.studies.lineups.sections import disagreement
from pytest_selfrec.studies.lineups.trends import fit_line, over_datasets
from tests.support.tables import figure, pair, summary


def judges(bias, count=1000, samples=50, spread=1.5):
    """Judges of two rivals, on whom each sample has a strong effect, and their true accuracies."""
    random = np.random.default_rng(0)
    skill = random.uniform(-1, 2, count)
    lean = skill[:, None] + random.normal(0, spread, (count, samples))
    names = np.array([f"j{n:04}" for n in range(count)], dtype=object)
    probs = np.array([f"{n / 100:.2f}|{1 - n / 100:.2f}" for n in range(101)], dtype=object)
    parts = []
    for rival in "xy":
        for sign, sources in ((1, f"me|{rival}"), (-1, f"{rival}|me")):
            own = stats.norm.cdf(lean + sign * bias).ravel()
            first = own if sign == 1 else 1 - own
            judge, sample = np.divmod(np.arange(len(own)), samples)
            cells = {"evaluator": names[judge], "sample": sample, "own": "me"}
            cells["probs"] = probs[np.rint(100 * first).astype(int)]
            choice = 2 - (random.random(len(own)) < first)
            parts.append(pd.DataFrame(cells | {"sources": sources, "choice": choice}))
    truth = stats.norm.cdf((skill[:, None] + [bias, -bias]) / np.hypot(1, spread)).mean(axis=1)
    return pd.concat(parts, ignore_index=True), truth


@pytest.mark.parametrize("bias", [0, 1])
def test_intervals_cover_the_truth_95_times_in_100(bias):
    rows, truth = judges(bias)
    figures = summary(rows).query("generator == 'all'")
    for metric in ("accuracy", "confidence"):
        found = figures[figures["metric"] == metric]
        assert 0.93 <= np.mean((found["low"] <= truth) & (truth <= found["high"])) <= 0.97


def test_a_rate_s_interval_is_wilson_s_on_statsmodels_clustered_variance():
    y = np.random.default_rng(1).random((12, 4)) < np.linspace(0.2, 1, 12)[:, None]
    rows = pd.DataFrame({"g": 0, "sample": np.repeat(range(12), 4), "y": y.ravel()})
    padded = np.r_[y.ravel(), np.ones(4), np.zeros(4)]
    clusters = {"groups": np.repeat(range(14), 4)}
    fit = OLS(padded, np.ones(56)).fit(cov_type="cluster", cov_kwds=clusters)
    n = padded.mean() * (1 - padded.mean()) / fit.bse[0] ** 2
    alpha = 2 * stats.norm.sf(stats.t.ppf(0.975, 11))
    found = estimates.rate(rows, ["g"])
    expected = proportion_confint(y.mean() * n, n, alpha, "wilson")
    assert (found.low[0], found.high[0]) == pytest.approx(expected)
    assert estimates.against_chance(found, found.low[0]) == pytest.approx(0.05)


def test_copies_of_a_verdict_do_not_narrow_its_interval():
    once = [row for n in range(10) for row in pair(n, 1, 1 + n % 2, repeat=1)]
    many = [row | {"repeat": repeat} for row in once for repeat in range(1, 6)]
    assert figure(summary(many), "accuracy").low == pytest.approx(
        figure(summary(once), "accuracy").low
    )


def test_one_sample_gives_no_interval():
    figures = summary(pair(1, 1, 2, probs="0.5|0.5"))
    assert figures["value"].notna().all()
    assert figures[["low", "high"]].isna().all(axis=None)


def test_benjamini_hochberg_agrees_with_scipy_and_skips_blanks():
    p = np.random.default_rng(2).random(30) ** 3
    adjusted = estimates.benjamini_hochberg([np.nan, *p])
    assert np.isnan(adjusted[0])
    assert adjusted[1:] == pytest.approx(stats.false_discovery_control(p))


def test_paired_differences_cover_the_truth():
    random = np.random.default_rng(3)
    lean = random.normal(0, 1.5, (1000, 50, 1, 1)) + np.array([0, 0.4])[:, None]
    y = lean + random.normal(size=(1000, 50, 2, 4)) > 0
    judge, sample, second, _ = np.indices(y.shape).reshape(4, -1)
    rows = pd.DataFrame({"g": judge, "sample": sample, "second": second == 1, "y": y.ravel()})
    found = estimates.difference(rows, ["g"])
    truth = stats.norm.cdf(0.4 / np.hypot(1, 1.5)) - 0.5
    assert 0.94 <= np.mean((found.low <= truth) & (truth <= found.high)) <= 0.99


def test_the_aggregate_leaves_gaps_out():
    rows = pd.DataFrame({"evaluator": "a", "value": [0.9, 0.6, np.nan], "n": [100, 300, 0]})
    found = over_datasets(rows.assign(effective_n=rows.n, samples=rows.n, chance=0.5)).iloc[0]
    assert (found.value, found.datasets, found.effective_n) == pytest.approx((0.675, 2, 400))


def test_disagreement_needs_both_judges():
    cells = {"evaluator": list("aba"), "generator": list("bac"), "value": [0.9, 0.4, 0.7]}
    found = disagreement(pd.DataFrame(cells).assign(setting=0))
    assert found["value"].tolist() == pytest.approx([0.3, 0.3])


@pytest.mark.parametrize("judges", [30, 10])
def test_a_weighted_trend_agrees_with_statsmodels_and_is_clustered_by_judge(judges):
    random = np.random.default_rng(0)
    x, y, n = random.normal(size=30), random.uniform(0.2, 0.8, 30), random.integers(10, 99, 30)
    judge = np.arange(30) % judges
    points = pd.DataFrame({"x": x, "value": y, "effective_n": n, "evaluator": judge})
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": judge}, "use_t": True}
    model = WLS(y, np.c_[np.ones(30), x], weights=n / (y * (1 - y)))
    fit = model.fit(**clustered) if judges < 30 else model.fit()
    found = fit_line(points, weighted=True)
    assert [found[name] for name in ("intercept", "slope", "low", "high", "p")] == pytest.approx(
        [*fit.params, *fit.conf_int()[1], fit.pvalues[1]]
    )
    assert found["r"] ** 2 == pytest.approx(fit.rsquared)


def test_a_trend_agrees_with_scipy_and_few_judges_give_no_interval():
    points = pd.DataFrame({"x": [1, 2, 4, 5], "value": [0.5, 0.7, 0.6, 0.9], "effective_n": 9})
    found = fit_line(points.assign(evaluator=list("abcd")), weighted=False)
    line = stats.linregress(points.x, points.value)
    assert [found[name] for name in ("slope", "intercept", "r", "p")] == pytest.approx(line[:4])
    assert np.isnan(fit_line(points.assign(evaluator=list("aabb")), weighted=True)["low"])
