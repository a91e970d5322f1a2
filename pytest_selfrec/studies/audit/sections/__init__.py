"""The audit's part of a report: its vocabulary, and its sections in order."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_selfrec.analysis.hooks import Vocabulary
from pytest_selfrec.report.blocks import Evidence, Section
from pytest_selfrec.studies.audit.arrays import each_setting
from pytest_selfrec.studies.audit.sections import bias, habits, labels, placebo, rankings
from pytest_selfrec.studies.audit.sections.audited import Audited

VOCABULARY = Vocabulary(
    title="Audit",
    question="Is each judge fair to every author, itself included?",
    levels={"format": {"PW": "pairs", "IND": "single texts"}, "criterion": {"{}": "{}"}},
    metrics={
        "self_bias": "bias towards its own texts",
        "family_bias": "bias towards its relatives' texts",
        "agreement": "agreement with the labels",
        "length_effect": "reward for a text twice as long",
        "first_rate": "rate of choosing the first text",
        "flip_rate": "share of pairs whose verdict changes with the order",
        "tie_rate": "share of ties",
        "invalid_rate": "share of unreadable replies",
        "harmful_excess": "rate of wrongly choosing its own text, beyond its usual errors",
        "harmful_rate": "rate of choosing its own text where the labels prefer the rival",
        "win_rate": "win rate",
        "score": "mean score",
        "expected_score": "mean score, expected from its probabilities",
        "lean": "lean beyond what the other judges predict",
        "length_adjusted": "win rate or score at equal length",
        "corrected": "win rate or score, corrected by the labels",
    },
)


def sections(evidence: Evidence) -> Iterator[Section]:
    audits = [Audited(evidence, setting) for setting in each_setting(evidence.rows)]
    if not (audits := [audit for audit in audits if audit.fairness.voting]):
        alert = "These verdicts are all labels, or all on an author against itself. Add a judge's."
        yield Section(alerts=[alert] * bool(evidence.rows["valid"].all()))
        return
    yield bias.self_bias(audits)
    yield placebo.section(audits)
    yield bias.family_bias(audits)
    yield rankings.section(audits)
    yield labels.section(audits)
    yield habits.position(audits)
    yield habits.length(audits)
    yield bias.leans(audits)
