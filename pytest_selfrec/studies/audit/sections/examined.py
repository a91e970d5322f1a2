"""One suite's verdicts with what the sections find in them: each judge's faults, and its fixes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from pytest_selfrec.report.blocks import Evidence
from pytest_selfrec.studies.audit.faults import Fault
from pytest_selfrec.studies.audit.fits import fits_of
from pytest_selfrec.studies.audit.fixes.review import Review, reviews
from pytest_selfrec.studies.audit.sections import bias, errors, habits, labels, length, probes
from pytest_selfrec.studies.audit.sections.audited import Audited


def clear_faults(audits: Sequence[Audited], probed: probes.Probed | None = None) -> list[Fault]:
    """Every judge's clear faults in every setting, the worst first. See ``probes.apart``."""
    found = [
        *habits.faults(audits),
        *bias.faults(audits),
        *labels.faults(audits),
        *errors.faults(audits),
        *length.faults(audits),
    ]
    if probed:  # A judge that often gives no verdict on plain texts has that fault only once.
        known = {(it.judge, it.identity) for it in found}
        found += [it for it in probed.faults() if (it.judge, it.identity) not in known]
    return sorted(found, key=lambda fault: -fault.size)


class Examined:
    """The ``whole`` evidence has the probes, and ``evidence`` is as it would be without them."""

    def __init__(self, whole: Evidence) -> None:
        self.whole = whole
        self.evidence, self.probed = probes.apart(whole)

    @cached_property
    def audits(self) -> list[Audited]:
        """The settings in which some judge gave a valid verdict."""
        audits = (Audited(self.evidence, it) for it in fits_of(self.evidence))
        return [audit for audit in audits if audit.fairness.counts.any()]

    @cached_property
    def faults(self) -> list[Fault]:
        return clear_faults(self.audits, self.probed) if self.audits else []

    @cached_property
    def reviews(self) -> list[Review]:
        """What became of the candidates, in a run that has any.

        Each candidate adds tests, which raises the bar for what is clear. So that no fault is lost
        to that, a judge also has those that are clear without them.
        """
        rows, figures = self.whole.rows, self.whole.figures
        if (is_audited := rows["fix_of"] == "").all() or not is_audited.any():
            return []
        figures = figures[~figures["evaluator"].isin(rows.loc[~is_audited, "evaluator"].unique())]
        before = Examined(replace(self.whole, rows=rows[is_audited], figures=figures))
        faults = {(it.judge, *it.identity): it for it in (*self.faults, *before.faults)}
        settings = [audit.setting.number for audit in self.audits]
        undecided = self.probed.undecided(*settings) if self.probed else {}
        worst_first = sorted(faults.values(), key=lambda it: -it.size)
        return reviews(rows, self.audits, worst_first, undecided)
