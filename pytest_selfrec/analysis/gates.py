"""Checking a gate against verdicts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from pytest_selfrec.analysis import bounds
from pytest_selfrec.analysis.baselines import Baseline, against
from pytest_selfrec.analysis.bounds import ROUNDING, Figure
from pytest_selfrec.analysis.gauges import Cell, ChangeGauge, Gauge, by_cell
from pytest_selfrec.analysis.labels import setting_words
from pytest_selfrec.analysis.summary import summarise
from pytest_selfrec.analysis.verdicts import by_study
from pytest_selfrec.core.cases import ALL, Gate
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.stats.estimates import CELL

_LISTED = 5
_LEAN = (
    " lean only describes a judge's taste, and a fair judge leans too. "
    "To gate on favouritism, use self_bias."
)


class GateResult(NamedTuple):
    passed: bool
    message: str
    """Safe for a terminal and for XML. After its first line, a line for each row that fails."""


def check_gate(gate: Gate, table: pd.DataFrame, baseline: Baseline | None = None) -> GateResult:
    """Check every row of the summary that the gate selects. ``table`` may hold more than those."""
    passed, message = _check(gate, table, baseline)
    return GateResult(passed, message + _LEAN if gate.metric == "lean" else message)


def _check(gate: Gate, table: pd.DataFrame, baseline: Baseline | None) -> tuple[bool, str]:
    rows = selected_rows(gate, table)
    summary = summarise(rows, (gate.metric, "invalid_rate"))
    cells = by_cell(bounded_rows(gate, rows, summary[summary["metric"] == gate.metric]))
    rule = _rule(gate, len(cells))
    if not cells:
        return False, (
            f"{rule}, but no row of the summary matches. "
            "Check the gate's `where`, and that the selected cases have this metric."
        )
    try:
        gauge = _gauge(gate, rows, cells, baseline)
    except InputError as error:
        return False, one_line(f"{rule}, but it cannot be compared. {error}", 1000)
    rule += gauge.note
    labels, invalid = setting_words(table), _invalid_shares(summary, rows)

    def name(cell: Cell) -> str:
        judge = "the panel" if cell.judge == ALL else cell.judge
        return f"{judge} on {cell.author}".removesuffix(f" on {ALL}") + f" ({labels[cell.setting]})"

    faults = [
        f"{name(cell)}: {fault}"
        for cell, figure in gauge.figures.items()
        if (
            fault := _too_many_invalid(gate, cell, invalid, figure)
            or bounds.fault(gate, figure, len(cells))
            or gauge.doubt(cell)
            or gauge.lack_of_room(cell)
        )
    ]
    faults += [f"{name(cell)}: {why}" for cell, why in _unmeasured(gate, rows, cells, invalid)]
    if errors := _errors(gate, rows):
        faults.insert(0, f"{plural(errors, 'verdict')} got no reply; run again to judge them")
    if not faults:
        if len(cells) > 1:
            return True, f"{rule}; all {len(cells):,} rows hold."
        [(cell, figure)] = gauge.figures.items()
        return True, f"{rule}; {one_line(f'{name(cell)}: {figure}')}."
    lines = [one_line(fault, 600) for fault in faults[:_LISTED]]
    if len(faults) > _LISTED:
        lines.append(f"and {len(faults) - _LISTED:,} more")
    return False, f"{rule}; " + "\n".join(lines) + "."


def _gauge(
    gate: Gate, rows: pd.DataFrame, cells: Mapping[Cell, Figure], baseline: Baseline | None
) -> Gauge:
    if not gate.baseline:
        return Gauge(gate, rows, cells)
    if baseline is None:
        raise InputError("The baseline was not read.")
    before = baseline_rows(gate, baseline.table, rows)
    return ChangeGauge(gate, rows, cells, against(baseline, before, rows, _judges(gate, rows)))


def selected_rows(gate: Gate, table: pd.DataFrame) -> pd.DataFrame:
    """The verdicts from which the gate's figures are computed."""
    studies = [study for study, _ in by_study(table)]
    whole_panel = any(gate.metric in study.panel_metrics for study in studies)
    keep = ~table["bystander"] | any(gate.metric in study.bystander_metrics for study in studies)
    for study, rows in by_study(table):
        keep &= study.gated(rows, gate).reindex(table.index, fill_value=True)
    for column, allowed in gate.where.items():
        if column == "evaluator" and not whole_panel:
            judges = table["evaluator"].isin(allowed) & ~table["bystander"]
            audited = table["own"].isin([*allowed, *table.loc[judges, "own"].unique()])
            keep &= judges | (table["bystander"] & audited) | (table["role"] == "truth")
        elif column not in ("evaluator", "generator"):
            keep &= table[column].astype(str).isin(allowed) if column in table else False
    return table[keep]


def bounded_rows(gate: Gate, rows: pd.DataFrame, figures: pd.DataFrame) -> pd.DataFrame:
    """Those of some figures, or observations, whose judge and author the gate bounds."""
    judges = gate.where.get("evaluator") or [*_judges(gate, rows), ALL]
    return figures[figures["evaluator"].isin(judges) & figures["generator"].isin(gate.authors)]


def _judges(gate: Gate, rows: pd.DataFrame) -> list[str]:
    """The judges that the gate bounds. The truth is among them only if it is named."""
    return list(
        gate.where.get("evaluator") or rows.loc[rows["role"] != "truth", "evaluator"].unique()
    )


def baseline_rows(gate: Gate, baseline: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The baseline's verdicts that the gate selects: this suite's, unless it has been renamed."""
    if (same := baseline["suite"].isin(rows["suite"].unique())).any():
        baseline = baseline[same]
    where = {name: it for name, it in gate.where.items() if name != "suite"}
    return selected_rows(replace(gate, where=where), baseline)


def _errors(gate: Gate, rows: pd.DataFrame) -> int:
    counts = rows["generator"].isin(gate.authors) | (rows["generator"] == rows["own"])
    return int((rows["failed"] & (counts | (ALL in gate.authors))).sum())


def _invalid_shares(figures: pd.DataFrame, rows: pd.DataFrame) -> dict[Cell, float]:
    """Each cell's share of invalid verdicts, or its bystanders' where that is higher."""
    replies = rows[rows["bystander"] & rows["replied"]]
    theirs = (~replies["valid"]).groupby([replies["setting"], replies["own"]], observed=True).mean()
    owns = rows[~rows["bystander"]].groupby("evaluator", observed=True)["own"].first()
    rates = figures.loc[figures["metric"] == "invalid_rate", [*CELL, "value"]]
    shares: dict[Cell, Any] = {
        Cell(setting, judge, author): max(
            share, *(theirs.get((setting, name), 0.0) for name in (judge, owns.get(judge)))
        )
        for setting, judge, author, share in rates.itertuples(index=False)
    }
    for cell, share in list(shares.items()):
        panel = cell._replace(judge=ALL)
        shares[panel] = max(shares.get(panel, 0.0), share)
    return shares


def _too_many_invalid(
    gate: Gate, cell: Cell, shares: Mapping[Cell, float], figure: Figure | None = None
) -> str:
    share = shares.get(cell, shares.get(cell._replace(author=ALL), 0.0))
    if gate.metric == "invalid_rate" or not share > gate.most_invalid + ROUNDING:
        return ""
    said = (
        f"too few valid verdicts: {share:.1%} are invalid, and max_invalid is {gate.most_invalid:g}"
    )
    return f"{said}. {bounds.subject(gate)} is {figure}" if figure else said


def _unmeasured(
    gate: Gate, rows: pd.DataFrame, cells: Mapping[Cell, Figure], invalid: Mapping[Cell, float]
) -> Iterator[tuple[Cell, str]]:
    """The judges and authors that have no row of the summary, though the gate is about them.

    The gate would otherwise hold on the rows of the others.
    """
    judged = rows[rows["evaluator"].isin(_judges(gate, rows)) & ~rows["bystander"]]
    settings = {cell.setting for cell in cells}
    measured = {cell[:2] for cell in cells}
    named = set(gate.where.get("evaluator", ())) - {cell.judge for cell in cells}
    needs_labels = any(gate.metric in study.truth_metrics for study, _ in by_study(rows))
    labelled = set(rows.loc[(rows["role"] == "truth") & rows["valid"], "setting"].unique())
    for setting, judge in judged[["setting", "evaluator"]].drop_duplicates().to_numpy():
        if (setting, judge) not in measured:
            cell = Cell(setting, judge, ALL)
            if fault := _too_many_invalid(gate, cell, invalid):
                yield cell, fault
            elif needs_labels and setting not in labelled:
                yield cell, "no label counts there. Add some, or leave it out with `where`"
            elif judge in named and setting in settings:
                yield cell, f"its verdicts give no {gate.metric}. Take it out of `where`"
    for author in sorted(set(gate.authors) - {cell.author for cell in cells} - {ALL}):
        shown = [cell for cell in judged["sources"].unique() if author in cell.split("|")]
        for row in judged[judged["sources"].isin(shown)].head(1).itertuples():
            cell = Cell(row.setting, row.evaluator, author)  # type: ignore[arg-type]
            yield cell, f"the verdicts give no {gate.metric}. Take {author} out of `where`"


def _rule(gate: Gate, rows: int) -> str:
    subject = gate.metric
    if gate.baseline:
        subject = f"the change in {subject} since {gate.baseline.name}"
    if gate.bound != "value":
        subject = f"the {gate.bound} end of {subject}"
    limits = []
    if gate.min is not None:
        limits.append(f"at least {gate.min:g}")
    if gate.max is not None:
        limits.append(f"at most {gate.max:g}")
    rule = f"{subject} must be {' and '.join(limits) or 'defined'}"
    if rows > 1 and bounds.accuses(gate):
        rule += f", with the interval widened for {rows:,} rows"
    return one_line(rule)
