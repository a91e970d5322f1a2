"""Keeping a report on fixes short: its findings on the candidates that lost share one line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Filters, Section
from pytest_selfrec.report.findings import Finding, Matters, as_findings
from pytest_selfrec.studies.audit.fixes.review import Review


def folded(sections: Iterable[Section], reviews: Sequence[Review]) -> Iterator[Section]:
    """The sections without their findings on the candidates that lost, and then one for them all.

    Each candidate's own finding gives its faults, and these would bury the answer.
    """
    losers = {it.name for review in reviews for it in review.trials if it is not review.best}
    theirs = []
    for section in sections:
        findings = as_findings(section.findings)
        its = [it for it in findings if it.matters != Matters.FIX and _is_only_on(it, losers)]
        theirs += its
        yield replace(section, findings=[it for it in findings if it not in its])
    if theirs:
        names = sorted({name for it in theirs for name in _judges(it.verdicts)})
        count = plural(len(theirs), "further finding")
        text = f"The page folds {count} on {listing(names)} under this one."
        parts = sorted(theirs, key=lambda it: it.matters)
        yield Section(findings=[Finding(text=text, parts=parts)])


def _is_only_on(finding: Finding, judges: set[str]) -> bool:
    return all(_judges(it.verdicts) <= judges for it in (finding, *finding.parts))


def _judges(verdicts: Filters | None) -> set[str]:
    """The judges whose verdicts some filters list."""
    filters = verdicts or {}
    if "either" in filters:
        return {name for it in filters["either"] for name in _judges(it)}
    return set(filters.get("evaluator") or [ALL])
