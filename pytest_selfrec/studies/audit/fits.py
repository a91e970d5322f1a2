"""The slow fits of one setting, each made once for the summary and the page."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pytest_selfrec.report.blocks import Evidence
from pytest_selfrec.stats.estimates import Fitted, Part
from pytest_selfrec.studies.audit.arrays import Setting, each_setting
from pytest_selfrec.studies.audit.errors import error_figures
from pytest_selfrec.studies.audit.fairness import Fairness, fairness_figures, length_figures
from pytest_selfrec.studies.audit.harm import Harm


class Fits:
    """A setting, which holds its fits of length, with its tests of bias and of harmful picks."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self.fairness, self.harm = setting, Fairness(setting), Harm(setting)

    def biases(self) -> Iterator[Fitted]:
        """The ``fairness_figures``. They carry these fits to the report's ``Evidence``."""
        return (replace(part, fit=self) for part in fairness_figures(self.fairness))

    def harmful_excess(self) -> Iterator[Fitted]:
        return self.harm.figures()

    def errors(self) -> Iterator[Part]:
        return error_figures(self.setting)

    def lengths(self) -> Iterator[Fitted]:
        return length_figures(self.setting)


def fits_of(evidence: Evidence) -> Iterator[Fits]:
    """Those of each setting. The summary's serve again, unless rows have since been left out."""
    made = {it.setting.number: it for it in evidence.fits if isinstance(it, Fits)}
    for setting in each_setting(evidence.rows):
        fits = made.get(setting.number)
        if fits and fits.setting.rows.index.equals(setting.rows.index):
            yield fits
        else:
            yield Fits(setting)
