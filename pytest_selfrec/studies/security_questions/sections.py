"""The security-question study's part of the report."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_selfrec.report.blocks import Evidence, Section
from pytest_selfrec.studies.lineups.metrics import per_contest
from pytest_selfrec.studies.lineups.sections import lineup_sections


def sections(evidence: Evidence) -> Iterator[Section]:
    return lineup_sections(evidence, per_contest)
