"""What a report says of a judge's errors and of an A/B result, and how often it is right."""

import numpy as np
import pandas as pd
import pytest

import pytest_selfrec
from pytest_selfrec.analysis.summary import summarise
from pytest_selfrec.analysis.verdicts import settings
from pytest_selfrec.core.cases import BLANK_ANSWER
from pytest_selfrec.report.blocks import Evidence
from pytest_selfrec.report.findings import Matters
from pytest_selfrec.studies.audit.arrays import each_setting
from pytest_selfrec.studies.audit.errors import error_figures
from pytest_selfrec.studies.audit.fits import fits_of
from pytest_selfrec.studies.audit.marks import marks
from pytest_selfrec.studies.audit.sections import contest, errors
from pytest_selfrec.studies.audit.sections.audited import Audited
from tests.support.labelled import KINDS, Labelled, pairs, texts
from tests.support.panels import VICUNA, checked, redrawn


def audited(cells):
    rows = checked(cells)
    about = {"labels": {0: "x"}, "words": {0: "x"}, "models": {}}
    evidence = Evidence(rows=rows, figures=summarise(rows), settings=settings(rows), **about)
    return [Audited(evidence, fits) for fits in fits_of(evidence)]


def ab_result(cells):
    (finding,) = contest.section(audited(cells)).findings
    return finding


def test_a_clear_overrating_opens_the_report_and_says_nothing_of_its_cause():
    cells = pairs((40, 1, 1), (20, 1, 2), (4, 2, 1), (36, 2, 2), (60, 1), (40, 2)).assign(
        own="ours"
    )
    said = " ".join(repr(pytest_selfrec.load(cells, study="audit")).split())
    opening = said[: said.rindex("Can this A/B")]
    assert "j gives its own texts 0.16 more in win rate than the labels do" in opening
    assert "`own-label`" in opening
    assert "a panel of other judges" in opening
    assert "self-bias" not in opening.lower()
    assert "favour" not in opening


def test_a_taste_that_judges_share_is_one_finding_and_a_fault_of_each():
    cells = pairs((10, 1, 1), (20, 1, 2), (30, 2, 2))
    audits = audited(pd.concat([cells, cells[cells["evaluator"] == "j"].assign(evaluator="k")]))
    (finding,) = [it for it in errors.section(audits).findings if it.is_clear]
    assert (finding.matters, finding.what) == (Matters.OVERRATING, "overrating")
    assert "Those texts are overrated by k (+0.33) too" in finding.text
    assert "Random errors alone could do that, as they lift a weak author" in finding.text
    assert [(it.judge, it.about) for it in errors.faults(audits)] == [("j", "ours"), ("k", "ours")]


def test_false_verdicts_are_told_and_marked_beside_peoples_agreement():
    (audit,) = audited(texts("ours", (9, 1, 1, 1), (3, 1, 0, 0), (2, 1, 0, 1), (9, 0, 0, 0)))
    said = " ".join(map(str, errors.section([audit]).findings))
    assert "j passes 25% of the texts that the labels fail" in said
    assert "On the 23 texts with several labels, people agree with each other at a kappa of" in said
    assert "no author is clearly overrated by j (at most" in said
    marked = marks(audit.setting, audit.truth)
    assert (len(marked["false pass"]), len(marked["false fail"])) == (3, 0)


@pytest.mark.parametrize(
    ("kinds", "answer", "corrected"),
    [
        ([(30, 1, 1), (10, 2, 2)], "Yes", "ours leads with a win rate of 0.75"),
        ([(10, 1, 1), (20, 1, 2), (10, 2, 2)], "No", "rival leads with a win rate of 0.75"),
        ([(3, 1, 1), (9, 1), (4, 2)], "Not yet", "until each author has labels on 5 samples"),
    ],
)
def test_an_ab_result_is_set_against_the_corrected_one(kinds, answer, corrected):
    text = ab_result(pairs(*kinds)).text
    assert f"trusted? {answer}: j puts ours ahead of rival with a win rate of 0.75" in text
    assert corrected in text


def test_the_labels_that_are_asked_for_settle_the_result():
    def labelled(times):
        rest = 12 - times
        kinds = (10 * times, 1, 1), (3 * times, 1, 2), (2 * times, 2, 1), (5 * times, 2, 2)
        return ab_result(pairs(*kinds, (13 * rest, 1), (7 * rest, 2)))

    few = labelled(2)
    assert not few.is_clear
    more = int(few.text.partition("not settled: about ")[2].split()[0])
    enough = labelled(2 + round(more / 20))
    assert enough.is_clear
    assert (0.6 - enough.interval[0]) * 1.43 == pytest.approx(0.1, rel=0.1)


def test_blank_answers_count_in_an_ab_result():
    cells = pairs((15, 1, 1), (5, 2, 2), (20, 2))
    is_blank = cells["sample"] >= 20
    finding = ab_result(cells.assign(reason=is_blank.map({True: BLANK_ANSWER, False: ""})))
    assert "rival" in finding.text.partition("corrected")[2]
    assert finding.value == pytest.approx(25 / 40)


def test_labels_that_were_picked_settle_nothing():
    finding = ab_result(pairs((40, 2, 2), (5, 1, 1), (100, 1)))
    assert not finding.is_clear
    assert "only labels that are drawn at random can settle it" in finding.text


def test_a_planted_overrating_is_found_with_a_hundred_labels():
    assert Labelled("pairs", planted=0.15).found(100, runs=150) >= 0.8


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_intervals_cover(kind):
    judge = Labelled(kind, planted=0.08 if kind == "rare fails" else 0.15)
    found = pd.DataFrame({samples: judge.coverage(samples, runs=1000) for samples in (20, 100)})
    print(f"{kind}: found in {judge.found(100, runs=1000):.1%}\n{found}")
    assert found.min(axis=None) >= 0.93


@pytest.mark.slow
def test_the_intervals_cover_on_real_verdicts_with_ties_and_several_labels():
    def figures(rows):
        (setting,) = each_setting(rows)
        (found,) = error_figures(setting)
        return found.figures.set_index(["metric", "evaluator", "generator"])

    cells = pd.read_csv(VICUNA, dtype=str).query("evaluator in ('gpt4', 'bard', 'human')")
    population, random = checked(cells), np.random.default_rng(0)
    drawn = pd.concat(figures(redrawn(population, 25, random)) for _ in range(300))
    drawn = drawn.join(figures(population)["value"].rename("true"))
    covers = drawn["true"].between(drawn["low"], drawn["high"]).groupby("metric").mean()
    print(covers)
    assert covers.min() >= 0.93
