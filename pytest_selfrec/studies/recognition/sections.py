"""The recognition study's part of the report. Most of it is in ``lineups.sections``."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_selfrec.report.blocks import Evidence, Section, Table
from pytest_selfrec.studies.lineups.metrics import shapes
from pytest_selfrec.studies.lineups.sections import lineup_sections
from pytest_selfrec.studies.recognition.metrics import acceptance, per_contest


def sections(evidence: Evidence) -> Iterator[Section]:
    yield from lineup_sections(evidence, per_contest)
    if len(singles := shapes(evidence.rows)[0].dropna(subset="own_picked")):
        frame = evidence.named(acceptance(singles))
        yield Section(
            title="Single texts",
            text="How often each judge says yes to its own text, and to a rival's.",
            blocks=[Table(name="acceptance", title="Saying yes to a single text", frame=frame)],
        )
