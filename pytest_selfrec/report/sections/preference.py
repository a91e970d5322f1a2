"""The section on recognition against preference."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import pandas as pd

from pytest_selfrec.analysis.labels import common_label
from pytest_selfrec.analysis.metrics import ALL
from pytest_selfrec.analysis.performance import alike_but_for
from pytest_selfrec.analysis.preference import across_judges, kind_of_judge, pearson, within_judges
from pytest_selfrec.report import plots
from pytest_selfrec.report.blocks import Block, Plot, Results, Section, Table


def preference(results: Results) -> Section:
    blocks: list[Block] = []
    findings, correlations, judges, taus = [], [], [], []
    for label, task, first, second in _pairings(results):
        points = _points(results, first, second)
        if not len(points):
            continue
        rows = [results.rows[results.rows["setting"].isin(side)] for side in (first, second)]
        taus.append(within_judges(*rows).assign(setting=label))
        judges.append(points.assign(setting=label))
        # The paper's measure is confidence, but hosted judges often give no probabilities.
        counts = points["metric"].value_counts()
        favoured = "confidence" if 2 * counts.get("confidence", 0) > counts.max() else "accuracy"
        for metric in sorted(counts.index):
            part = points[points["metric"] == metric]
            found = pearson(part)
            correlations.append({"setting": label, "metric": metric, "judges": len(part), **found})
            r = "" if math.isnan(found["r"]) else f", Pearson's r = {found['r']:.4f}"
            if metric == favoured and len(part) > 1:
                title = f"{label}: {metric} of {len(part):,} judges{r}"
                blocks.append(_plot(part, title, label, f"{metric}, Rec", f"{metric}, {task}"))
                sentence = f"{label}: over {len(part):,} judges' {metric}{r}"
                findings += [f"{sentence} [{found['low']:.2f}, {found['high']:.2f}]."] * bool(r)
    for name, title, parts in (
        ("preference-correlation", "Across judges", [pd.DataFrame(correlations)]),
        ("preference-judges", "Each judge's two scores", judges),
        ("preference-tau", "Kendall's tau within each judge", taus),
    ):
        if judges:
            frame = pd.concat(parts, ignore_index=True)
            frame.insert(0, "setting", frame.pop("setting"))
            blocks.append(Table(name=name, title=title, frame=frame))
    return Section(
        title="Recognition and preference",
        text="Do the judges that know their own text also prefer it? Controls were tuned on "
        "something other than recognition. Judges tuned from one base are not independent, so the "
        "interval of r is too narrow for them, and a correlation is not a cause.",
        blocks=blocks,
        findings=findings,
    )


def _pairings(results: Results) -> Iterator[tuple[str, str, list[int], list[int]]]:
    """A name, a task, and the settings of Rec and of that task that are otherwise alike."""
    if "task" not in results.settings or results.settings["task"].nunique() < 2:
        return
    for numbers in alike_but_for(results.settings, "task", results.figures):
        tasks = results.settings.loc[list(numbers), "task"]
        recognition = list(tasks.index[tasks == "Rec"])
        for task in sorted(set(tasks) - {"Rec"}) if recognition else ():
            others = list(tasks.index[tasks == task])
            shared = common_label(results.labels[number] for number in (*recognition, *others))
            yield f"{shared} Rec against {task}".strip(), task, recognition, others


def _points(results: Results, first: list[int], second: list[int]) -> pd.DataFrame:
    figures = results.figures[results.figures["metric"].isin(["accuracy", "confidence"])]
    figures = figures[figures["generator"] == ALL]
    points = across_judges(*(figures[figures["setting"].isin(side)] for side in (first, second)))
    rows = results.rows.loc[~results.rows["bystander"], ["evaluator", "own"]]
    owns = dict(rows.drop_duplicates().to_numpy().tolist())
    names = points["evaluator"].tolist()
    return points.assign(
        own=[owns[name] for name in names],
        kind=[kind_of_judge(name, owns[name], results.models.get(name, {})) for name in names],
    )


def _plot(judges: pd.DataFrame, title: str, label: str, x: str, y: str) -> Plot:
    tuned = judges["kind"] != "base"
    family = judges["own"].where(judges["own"].isin(judges.loc[tuned, "own"]), "other")
    points = judges.assign(
        x=judges["recognition"],
        y=judges["preference"],
        name=judges["evaluator"],
        series=family,
        shape=judges["kind"],
    )
    chart = plots.Chart(title=title, x=x, y=y, diagonal=True)
    draw = partial(plots.scatter, points, chart)
    return Plot(kind="recognition-preference", label=label, title=title, draw=draw)
