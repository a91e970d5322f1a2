"""Checking a suite's gates against a run's table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pytest_selfrec.core.cases import escape
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.gates import Gate
from pytest_selfrec.core.text import one_line
from pytest_selfrec.runner.judging import SuiteRun

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Coverage:
    """How many of a gate's cases there are."""

    planned: int
    selected: int
    judged: int


def gate_name(number: int, gate: Gate) -> str:
    """The test's name. ``number`` counts from 1, and keeps it unique."""
    where = "".join(
        f"{column}={','.join(map(escape, values))}/" for column, values in gate.where.items()
    )
    return f"gate[/{number}/{gate.metric}/{where}]"


def coverage_of(run: SuiteRun, index: int) -> Coverage:
    covered = run.plan.covered[index]
    selected = covered.intersection(run.selected) - run.spared
    judged = sum(case in run.results and run.results[case].judged for case in selected)
    return Coverage(len(covered), len(selected), judged)


def judge_gate(
    suite: str, number: int, gate: Gate, coverage: Coverage, table: pd.DataFrame | None
) -> dict[str, Any]:
    """The gate's entry in the manifest. ``table`` is the whole run's, if it has a row."""
    passed, finding = False, f"{gate.metric}: no verdict matches this gate."
    if table is not None and coverage.judged:
        passed, finding = _check(gate, table[table["suite"] == suite])
    message = f"{finding} Judged {coverage.judged:,} of {coverage.planned:,} planned cases."
    if unjudged := coverage.selected - coverage.judged:
        passed = False
        message += f" It fails, because {unjudged:,} of those selected got no verdict."
    return {"suite": suite, "name": gate_name(number, gate), "passed": passed, "message": message}


def _check(gate: Gate, rows: pd.DataFrame) -> tuple[bool, str]:
    from pytest_selfrec.analysis.gates import check_gate
    from pytest_selfrec.report.tables import read_like

    try:
        return check_gate(gate, rows, read_like(gate.baseline, rows) if gate.baseline else None)
    except InputError as error:
        return False, one_line(f"{gate.metric} cannot be checked. {error}", 700)
