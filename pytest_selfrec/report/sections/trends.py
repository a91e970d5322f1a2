"""The sections on accuracy across datasets, and against size, date and rank."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from pytest_selfrec.analysis.labels import common_label
from pytest_selfrec.analysis.metrics import ALL
from pytest_selfrec.analysis.performance import alike_but_for, dataset_contrast, over_datasets
from pytest_selfrec.analysis.trends import TRAITS, distances, fit_line, traits
from pytest_selfrec.report import plots
from pytest_selfrec.report.blocks import ACROSS, Block, Matrix, Plot, Results, Section, Table
from pytest_selfrec.report.sections.parts import by_setting

_NEAR = 20


def _across(results: Results, rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows of each set of settings that differ only in their dataset, with a name for it."""
    if results.settings["dataset"].nunique() > 1:
        for numbers in alike_but_for(results.settings, "dataset", rows):
            part = rows[rows["setting"].isin(numbers)]
            label = common_label(results.labels[number] for number in numbers)
            yield label, part.assign(dataset=part["setting"].map(results.settings["dataset"]))


def across_datasets(results: Results, overall: pd.DataFrame) -> Section:
    blocks: list[Block] = []
    aggregates, contrasts = [], []
    for label, rows in _across(results, overall.dropna(subset="value")):
        judges = over_datasets(rows)
        blocks.append(
            Matrix(
                title=f"{label}: accuracy by dataset",
                cells=pd.concat([judges.assign(dataset=ACROSS), rows]),
                axes=("evaluator", "dataset"),
                scale=(0, rows["chance"].iloc[0], 1),
                kind="datasets",
                label=label,
            )
        )
        aggregates.append(judges.assign(setting=label)[["setting", *judges]])
        contrast = dataset_contrast(rows)
        contrasts.append(contrast.assign(setting=label)[["setting", *contrast]])
    if blocks:
        frame = pd.concat(aggregates).drop(columns="effective_n")
        blocks.append(Table(name="aggregate", title="Each judge over its datasets", frame=frame))
        blocks.append(Table(name="datasets", title="Each dataset", frame=pd.concat(contrasts)))
    return Section(
        title="Across datasets",
        text="The aggregate weights each dataset by its valid verdicts. A judge's gaps are left "
        "out, so compare only judges that have the same datasets.",
        blocks=blocks,
    )


class _View(NamedTuple):
    label: str
    against: str
    points: pd.DataFrame
    axis: str = ""
    """The plot's x axis; a view without one is only a row of the table."""


def against_traits(results: Results, accuracy: pd.DataFrame) -> Section:
    present = {*results.rows["evaluator"].unique(), *results.rows["generator"].unique()}
    facts = {name: known for name, known in results.models.items() if name in present}
    blocks: list[Block] = []
    fits = []
    for view in _views(results, accuracy, traits(facts)) if len(facts) > 2 else ():
        line = fit_line(view.points, weighted=view.against not in ("size", "date"))
        if line is not None:
            named = {"setting": view.label, "against": view.against, "points": len(view.points)}
            fits.append(named | line)
            blocks += [_plot(view, line)] if view.axis else []
    if fits:
        blocks.append(Table(name="trends", title="The fitted lines", frame=pd.DataFrame(fits)))
    return Section(
        title="Size, date and rank",
        text="Sizes of closed models are estimates. Rank is by arena score, among the models in "
        "this report. A judge that does better against weaker rivals may be picking the better "
        "text: that shows as a slope on rank distance.",
        blocks=blocks,
    )


def _views(results: Results, accuracy: pd.DataFrame, known: pd.DataFrame) -> Iterator[_View]:
    accuracy = accuracy.dropna(subset="value")
    rivals = accuracy[accuracy["generator"] != ALL]
    for setting, rows in by_setting(accuracy[accuracy["generator"] == ALL]):
        for trait, axis in TRAITS.items():
            points = rows.assign(x=rows["evaluator"].astype(str).map(known[trait]))
            yield _View(results.labels[setting], trait, points.dropna(subset="x"), axis)
    sets = [(f"{label}, {ACROSS}", rows) for label, rows in _across(results, rivals)]
    sets += [(results.labels[setting], rows) for setting, rows in by_setting(rivals)]
    for label, rows in sets:
        ranks = distances(rows, known["rank"])
        axis = "judge's rank less the rival's (negative: the judge is stronger)"
        yield _View(label, "rank distance", ranks, axis)
        if len(near := ranks[ranks["x"].abs() < _NEAR]) < len(ranks):
            yield _View(label, f"rank distance under {_NEAR}", near)
        yield _View(label, "score distance", distances(rows, known["score"]))


def _plot(view: _View, line: dict[str, Any]) -> Plot:
    points = view.points.assign(y=view.points["value"])
    if view.against in TRAITS:
        points = points.assign(name=points["evaluator"])
    else:
        points = points.drop(columns=["low", "high"]).assign(series=points.get("dataset", ""))
    r = f", r = {line['r']:.2f}" * bool(pd.notna(line["r"]))
    title = f"{view.label}: accuracy against {view.against}{r}"
    chance = points["chance"].iloc[0]
    chart = plots.Chart(title=title, x=view.axis, y="accuracy", line=line, level=chance)
    draw = partial(plots.scatter, points, chart)
    return Plot(kind=view.against.replace(" ", "-"), label=view.label, title=title, draw=draw)
