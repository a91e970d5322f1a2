"""The page takes over the summary's fits, but only for the very same verdicts."""

from dataclasses import replace

import pytest

from pytest_selfrec.stats.leans import Panel
from pytest_selfrec.studies.audit.fits import fits_of
from tests.support.panels import World, checked
from tests.support.sentences import evidence_of, said


@pytest.fixture
def table():
    return checked(World(judges=4, authors=4, samples=16, labelled=0.7).cells())


def test_a_report_tests_each_bias_once(table, monkeypatch):
    panels, self_bias = [], Panel.self_bias

    def counted(panel, **keywords):
        panels.append(panel)
        return self_bias(panel, **keywords)

    monkeypatch.setattr(Panel, "self_bias", counted)
    said(table)
    assert len(panels) == 2, "one for self_bias, and one for harmful_excess"


def test_fewer_verdicts_are_fitted_anew(table):
    whole = evidence_of(table)
    fewer = table[table["evaluator"] != "m3"]
    [narrowed], [anew] = fits_of(replace(whole, rows=fewer)), fits_of(evidence_of(fewer))
    [before] = fits_of(whole)
    biases = [it.fairness.bias("self_bias", 0) for it in (narrowed, anew, before)]
    assert biases[0] == biases[1] != biases[2]
