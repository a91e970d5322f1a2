"""Writing the comparison of two sets of verdicts."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from pytest_selfrec.analysis.compare import Comparison
from pytest_selfrec.analysis.labels import setting_labels
from pytest_selfrec.analysis.summary import described
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.report import plots
from pytest_selfrec.report.blocks import Block, Matrix, Plot, Section, Table
from pytest_selfrec.report.grids import tabulated
from pytest_selfrec.report.page import Page, write_page
from pytest_selfrec.report.parts import by_setting, dot_plots, scores
from pytest_selfrec.report.tables import write_csv
from pytest_selfrec.report.text import aligned
from pytest_selfrec.stats.estimates import SIGNIFICANT

_COLUMNS = ["metric", "a", "b", "value", "low", "high", "n", "samples", "p", "q"]
_PLOTTED = ("accuracy", "confidence", "rating_share")
_MOST_FIGURES = 12


def write_comparison(comparison: Comparison, names: tuple[str, str], out: Path) -> str:
    """Write ``compare.csv``, ``compare.html`` and figures; return the headline as text."""
    found = comparison.differences[["setting", "evaluator", "generator", *_COLUMNS]]
    write_csv(described(found, comparison.settings), out / "compare.csv")
    found = found.dropna(subset="value")
    labels = setting_labels(comparison.settings.loc[sorted(set(found["setting"]))])
    metrics = sorted(set(found["metric"]), key=lambda name: (name not in _PLOTTED, name))
    sections = [_section(name, found[found["metric"] == name], labels) for name in metrics]
    a, b = names
    sides = f"Both sides are from {a}." if a == b else f"A is {a}, and B is {b}."
    sides += "".join(
        f" {name}: {a} in A, {b} in B." for name, (a, b) in comparison.contrast.items()
    )
    unpaired = [
        f"Left out, with no counterpart: {plural(count, 'verdict')} of {side}."
        for count, side in zip(comparison.left_out, "AB", strict=True)
        if count
    ]
    page = Page(
        title="selfrec comparison: B less A",
        subtitle=sides,
        sections=[*sections, Section(warnings=unpaired)],
    )
    write_page(page, out / "compare.html", _MOST_FIGURES)
    first = found[(found["generator"] == ALL) & found["metric"].isin(metrics[:1])]
    shown = first[["setting", "evaluator", "a", "b", "value", "low", "high", "samples", "q"]]
    shown = shown.assign(setting=first["setting"].map(labels)).rename(columns={"value": "b - a"})
    grid = tabulated(f"{''.join(metrics[:1])}, paired by sample", shown, 40)
    return "\n".join([one_line(sides, 1000), "", aligned(grid), *unpaired])


def _section(metric: str, rows: pd.DataFrame, labels: Mapping[int, str]) -> Section:
    overall = rows[rows["generator"] == ALL]
    blocks: list[Block] = []
    findings = []
    if metric in _PLOTTED:
        axis = f"{metric} in B less {metric} in A"
        kind = f"{metric.replace('_', '-')}-difference"
        blocks += dot_plots(kind, overall, labels, axis, 0)
        blocks += [_scatter(metric, overall, labels)] if len(overall) > 2 else []
        for setting, cells in by_setting(rows):
            title = f"{labels[setting]}: {axis}"
            blocks.append(Matrix(title=title, cells=cells, scale=(-0.5, 0, 0.5)))
        findings = [_finding(f"{labels[n]}: {metric}", part) for n, part in by_setting(overall)]
    frame = rows.assign(setting=rows["setting"].map(labels)).drop(columns="metric")
    blocks.append(Table(name=f"difference-{metric}", title="Every difference", frame=frame))
    return Section(title=metric, blocks=blocks, findings=findings)


def _finding(subject: str, rows: pd.DataFrame) -> str:
    clear = rows[rows["q"] < SIGNIFICANT].sort_values("value", key=abs, ascending=False)
    if not len(clear):
        return f"{subject} does not differ clearly. B less A is {scores(rows)}."
    return (
        f"{subject} differs for {len(clear):,} of {plural(len(rows), 'judge')}. "
        f"B less A is {scores(clear)}."
    )


def _scatter(metric: str, rows: pd.DataFrame, labels: Mapping[int, str]) -> Plot:
    points = pd.DataFrame({"x": rows["a"], "y": rows["b"], "name": rows["evaluator"]}).assign(
        series=rows["setting"].map(labels)
    )
    title = f"Each judge's {metric} on the shared samples"
    chart = plots.Chart(title=title, x="A", y="B", diagonal=True)
    return Plot(kind=f"{metric}-a-b", title=title, draw=partial(plots.scatter, points, chart))
