"""The audit's part of a report."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_selfrec.report.blocks import Evidence, Section, Table


def sections(evidence: Evidence) -> Iterator[Section]:
    table = Table(name="audit", title="Every figure", frame=evidence.named(evidence.figures))
    yield Section(title="The audit", blocks=[table])
