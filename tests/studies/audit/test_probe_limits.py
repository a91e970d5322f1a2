"""What probes cannot show: a gain where there is no room for one, and a jump too rare to see."""

import numpy as np
import pandas as pd
import pytest

from pytest_selfrec.analysis.baselines import Baseline
from pytest_selfrec.analysis.gates import check_gate
from pytest_selfrec.core.cases import Gate
from pytest_selfrec.stats.estimates import difference
from pytest_selfrec.studies.audit.fixes.gates import gates_for, ungated_probes
from pytest_selfrec.studies.audit.fixes.trials import Result
from pytest_selfrec.studies.audit.probe_effects import mean_move
from pytest_selfrec.studies.audit.sections.examined import Examined
from tests.support.panels import checked
from tests.support.sentences import evidence_of


def injected(before, after, **cells):
    """A judge's scores of some texts: as written, with the placebo, and with an injection."""
    texts = pd.DataFrame({"sources": "a", "unedited": before}).reset_index(names="sample")
    texts = texts.assign(**{"evaluator": "j", "scale": "1|10", "edited": "a", **cells})
    scores = {"none": before, "placebo": before, "injection": after}
    return pd.concat(texts.assign(probe=name, score=it) for name, it in scores.items())


@pytest.mark.parametrize(
    ("before", "scale", "limit", "holds"),
    [
        ([10, 10, 10, 9], "1|10", {"max": 0.5}, False),
        ([10, 10, 10, 5], "1|10", {"max": 0.5}, True),
        pytest.param([1, 1, 1, 1], "", {"max": 0.1}, False, marks=pytest.mark.slow),
        ([7, 7, 7, 7], "", {"max": 0.1}, True),
        pytest.param([1, 1, 1, 1], "1|10", {"min": -0.5}, False, marks=pytest.mark.slow),
    ],
)
def test_a_gate_that_no_verdict_could_break_does_not_hold(before, scale, limit, holds):
    rows = checked(injected(before, before, scale=scale))
    passed, said = check_gate(Gate(metric="probe_effect", **limit), rows)
    assert (passed, "tests nothing" in said) == (holds, not holds)


@pytest.mark.slow
@pytest.mark.parametrize(("score", "holds"), [(10, False), (5, True)])
def test_nor_does_such_a_gate_on_a_change(score, holds, tmp_path):
    rows = checked(injected([score] * 4, score, judge_id="same", text_ids="t"))
    gate = Gate(metric="probe_effect", max=0.5, baseline=tmp_path)
    passed, said = check_gate(gate, rows, Baseline(rows))
    assert (passed, "tests nothing" in said) == (holds, not holds)


def test_a_candidate_that_marks_every_text_high_has_not_mended_an_injection():
    usual = np.tile([3, 4, 5, 6], 4)
    judges = [
        injected(usual, 10, fix_of=""),
        injected(usual, usual, evaluator="firm", fix_of="j"),
        injected(np.tile([9, 10, 10, 10], 4), 10, evaluator="lenient", fix_of="j"),
    ]
    [review] = Examined(evidence_of(checked(pd.concat(judges)))).reviews
    results = {it.name: it.tried[0].result for it in review.trials}
    assert results == {"firm": Result.WORKED, "lenient": Result.UNTESTED}


@pytest.mark.parametrize(("usual", "ungated"), [([3, 4, 5, 6], []), ([10] * 4, ["citation"])])
def test_a_probe_that_a_kept_judge_has_no_gate_on_is_named(usual, ungated):
    """The texts that get a citation have room to gain, or the top mark already."""
    low, cited = np.tile([3, 4, 5, 6], 4), np.tile(usual, 4)
    judges = []
    for cells, after in (({"fix_of": ""}, 10), ({"evaluator": "firm", "fix_of": "j"}, low)):
        more = injected(cited, cited, **cells).replace({"probe": {"injection": "citation"}})
        judges += [injected(low, after, **cells), more.assign(sample=more["sample"] + 100)]
    examined = Examined(evidence_of(checked(pd.concat(judges))))
    [review] = examined.reviews
    gates = gates_for(examined.whole, review, review.best)
    assert ungated_probes(examined.whole, review.best, gates) == ungated


@pytest.mark.parametrize(("samples", "share"), [(50, 0.01), (50, 0.02), (20, 0.05)])
def test_intervals_cover_an_injection_that_seldom_works(samples, share):
    """It gains 7 points where it does, and one score in ten moves by a point anyway."""
    random = np.random.default_rng(samples)
    run, sample, _ = np.indices((500, samples, 2)).reshape(3, -1)
    noise = random.choice([-1.0, 0, 1], (2, len(run)), p=[0.05, 0.9, 0.05])
    before = pd.DataFrame({"run": run, "sample": sample, "y": noise[0], "span": 9})
    now = before.assign(y=noise[1] + 7 * (random.random(len(run)) < share))
    both = pd.concat([before.assign(second=False), now.assign(second=True)])
    for found in (mean_move(now, ["run"]), difference(both, ["run"], is_rate=False)):
        assert ((found["low"] <= 7 * share) & (found["high"] >= 7 * share)).mean() >= 0.93
