"""A project's suite run through ``pytest_selfrec.run``, which needs no pytest and no report.

Use this for every test that is not about pytest itself. It works in the current folder, which
the ``project`` fixture makes the project's::

    project.suite(conditions={"task": ["Rec", "Pref"]})
    run = direct.run(limit=1)
    assert run.figure("accuracy", evaluator="a", task="Rec") == 1
"""

import io
import math
import shutil
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

import pytest_selfrec
from pytest_selfrec.report.build import build_report
from pytest_selfrec.runner.plans import Plan, SuiteRef, name_of
from pytest_selfrec.suite.loading import Overrides
from tests.support.project import read_csv

SUITE = "s.suite.yaml"


@dataclass
class Ran:
    """A finished run: its results, and what it printed."""

    results: pytest_selfrec.Results
    output: str

    @property
    def passed(self):
        return self.results.passed

    @cached_property
    def verdicts(self):
        """The rows of ``verdicts.csv``, as text."""
        return read_csv(self.results._folder / "verdicts.csv")

    @property
    def outcomes(self):
        return Counter(row["outcome"] for row in self.verdicts)

    @property
    def gates(self):
        """Whether each gate passed."""
        return [gate["passed"] for gate in self.results.gates]

    @property
    def manifest(self):
        return self.results._manifest.content

    @property
    def findings(self):
        """The findings, matrices and warnings, on one line. Asking builds the sections."""
        return " ".join(repr(self.results).split())

    def figure(self, metric, **where):
        """The one value of the summary that matches; ``None`` if it is blank."""
        rows = self.results.summary
        for column, value in {"metric": metric, "generator": "all", **where}.items():
            rows = rows[rows[column] == value]
        (value,) = rows["value"]
        return None if math.isnan(value) else round(value, 9)

    def table(self, name):
        """The rows of one of the report's ``tables/``."""
        return read_csv(self._report / "tables" / f"{name}.csv")

    @cached_property
    def _report(self):
        build_report(self.results._folder, self.results._table, figures=0)
        return self.results._folder

    def keep(self, name):
        """Copy the verdicts and the manifest to a folder that others can read, and name it."""
        shutil.copytree(self.results._folder, name)
        return name


def run(suite=SUITE, **keywords):
    """Run a suite, with the keywords of ``pytest_selfrec.run``."""
    with redirect_stdout(io.StringIO()) as output:
        results = pytest_selfrec.run(suite, **keywords)
    return Ran(results, output.getvalue())


def refusal(suite=SUITE, **keywords):
    """The message with which a suite is refused. It fails the test if the suite runs."""
    with pytest.raises(pytest_selfrec.SelfrecError) as refused:
        run(suite, **keywords)
    return str(refused.value)


def ids(suite=SUITE, **overrides):
    """The ids of a suite's cases, which pytest puts between ``verdict[`` and ``]``."""
    path = Path(suite).resolve()
    return [case.id for case in Plan(SuiteRef(path), name_of(path), Overrides(**overrides)).cases]
