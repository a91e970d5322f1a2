"""What a report would say of a checked table, without writing its files."""

import pandas as pd

from pytest_selfrec.report import build
from pytest_selfrec.report.blocks import Part
from pytest_selfrec.report.manifest import Manifest
from pytest_selfrec.report.page import Page
from pytest_selfrec.studies.audit.fits import fits_of
from pytest_selfrec.studies.audit.sections.audited import Audited


def evidence_of(table):
    return build.evidence_of(table, Manifest())


def audits_of(table):
    """Each setting of an audit's table, as its sections take it."""
    evidence = evidence_of(table)
    return [Audited(evidence, fits) for fits in fits_of(evidence)]


def page_of(table):
    evidence = evidence_of(table)
    closing = Part(sections=list(build.general_sections(evidence)))
    return Page(title="", subtitle="", parts=[*build.study_parts(evidence), closing])


def said(table):
    """The alerts, then the findings in order, then the warnings."""
    return [line for lines in page_of(table).sentences().values() for line in lines]


def folded(table):
    """The sentences that the page folds under the findings."""
    return [str(part) for it in page_of(table).opening()["Findings"] for part in it.parts]


def listed(table, sections, filters):
    """The rows that the page lists for some filters."""
    if "either" in filters:
        return pd.concat(listed(table, sections, it) for it in filters["either"])
    kept = table["valid"] | bool(filters.get("outcome") or filters.get("role"))
    for name in ("setting", "evaluator", "outcome", "role"):
        kept &= table[name].isin(filters.get(name) or table[name])
    for mark in filters.get("mark", ()):
        kept &= table.index.isin([at for it in sections for at in it.marks.get(mark, ())])
    if authors := set(filters.get("author", ())):
        kept &= table["sources"].astype(str).map(lambda it: bool(authors & set(it.split("|"))))
    return table[kept]


def line_with(lines, words):
    """The one line that holds these words."""
    (line,) = (line for line in lines if words in line)
    return line
