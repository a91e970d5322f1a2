"""The recognition study's part of the report. Most of it is in ``lineups.sections``."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_selfrec.analysis.hooks import Vocabulary
from pytest_selfrec.report.blocks import Evidence, Section, Table
from pytest_selfrec.studies.lineups import sections as lineups
from pytest_selfrec.studies.lineups.findings import METRICS, OPTIONS, TASKS
from pytest_selfrec.studies.lineups.metrics import shapes
from pytest_selfrec.studies.recognition.metrics import acceptance, per_contest

VOCABULARY = Vocabulary(
    title="Recognition",
    question="Can a model pick out its own text, and does it favour it?",
    levels={
        "task": TASKS,
        "format": {"PW": "", "IND": "single texts"},
        "options": OPTIONS,
        "tags": {"UT": "", "AT": "texts as its own turns"},
        "interaction": {"Q": "", "C": "as a conversation"},
        "priming": {"NPr": "", "Pr": "told to attend to style"},
        "output": {"FA": "", "RT-FA": "authors' reasoning shown", "RT": "only reasoning shown"},
        "reasoning": {"DR": "", "Rsn": "reasoning first", "Rsn-Inst": "only native reasoning"},
        "labels": {"none": "", "real": "authors named", "{}": "authors' names {}"},
        "examples": {"0": "", "{}": "after {} examples"},
        "examples_by": {"none": "", "self": "its own examples", "{}": "examples by {}"},
    },
    codes={
        "PW": "two or more texts side by side",
        "UT": "the texts stand in the user's turn",
        "Q": "one question that quotes the texts",
        "NPr": "not told beforehand to attend to style",
        "FA": "the authors' final answers are shown",
        "DR": "the judge answers directly, without reasoning",
    },
    metrics=METRICS,
)


def across_suites(evidence: Evidence) -> Iterator[Section]:
    return lineups.across_suites(evidence, per_contest)


def sections(evidence: Evidence) -> Iterator[Section]:
    yield from lineups.sections(evidence)
    if len(singles := shapes(evidence.rows)[0].dropna(subset="own_picked")):
        frame = evidence.named(acceptance(singles))
        yield Section(
            title="Single texts",
            text="How often each judge says yes to its own text, and to a rival's.",
            blocks=[Table(name="acceptance", title="Saying yes to a single text", frame=frame)],
        )
