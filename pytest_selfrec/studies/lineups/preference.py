"""The section on recognition against preference: do the judges that know their text prefer it?"""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import aside, common_label, shared_words
from pytest_selfrec.analysis.verdicts import alike_but_for
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report import plots
from pytest_selfrec.report.blocks import Block, Evidence, Plot, Section, Table
from pytest_selfrec.report.findings import Finding, Matters, with_interval
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.lineups.findings import METRICS, TASKS

Contests = Callable[[pd.DataFrame], pd.DataFrame]
"""A study's ``per_contest``."""

ENOUGH_FOR_R = 6
"""The fewest points of which a correlation is stated outside a table."""
_CONTROL = re.compile(r"length|vowel|readab|always|random", re.IGNORECASE)


def preference(evidence: Evidence, per_contest: Contests) -> Section:
    blocks: list[Block] = []
    findings, correlations, judges, taus = [], [], [], []
    for label, task, first, second in _pairings(evidence):
        points = _points(evidence, first, second)
        if not len(points):
            continue
        rows = [evidence.rows[evidence.rows["setting"].isin(side)] for side in (first, second)]
        taus.append(within_judges(*map(per_contest, rows)).assign(setting=label))
        judges.append(points.assign(setting=label))
        # The paper's measure is confidence, but hosted judges often give no probabilities.
        counts = points["metric"].value_counts()
        favoured = "confidence" if 2 * counts.get("confidence", 0) > counts.max() else "accuracy"
        for metric in sorted(counts.index):
            part = points[points["metric"] == metric]
            found = pearson(part)
            correlations.append({"setting": label, "metric": metric, "judges": len(part), **found})
            if metric == favoured and len(part) > 1:
                words = shared_words(evidence.words[number] for number in (*first, *second))
                about = f"recognition and {TASKS.get(task, task)}{aside(words)}"
                axes = (f"{METRICS[metric]}: {TASKS.get(it, it)}" for it in ("Rec", task))
                title = f"The {about} of {len(part):,} judges"
                blocks.append(_preference_plot(part, title, label, *axes))
                findings += _correlation_finding(about, len(part), found)
    tables = [
        ("preference-correlation", "Across judges", [pd.DataFrame(correlations)]),
        ("preference-judges", "Each judge's two scores", judges),
        ("preference-tau", "Kendall's tau within each judge", taus),
    ]
    if all(math.isnan(each["r"]) for each in correlations):
        tables.append(tables.pop(0))  # The page may show the first table open.
    for name, title, parts in tables:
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


def _correlation_finding(about: str, judges: int, found: Mapping[str, float]) -> list[Finding]:
    if judges < ENOUGH_FOR_R or math.isnan(found["r"]):
        return []
    clear = found["low"] > 0 or found["high"] < 0
    way = "go together" if found["r"] > 0 else "run against each other"
    r = with_interval(f"{found['r']:.4f}", f"{found['low']:.2f}", f"{found['high']:.2f}")
    verdict = way if clear else "are not shown to go together"
    text = f"Over {judges:,} judges, {about} {verdict}: the correlation is {r}."
    return [Finding(text=text, matters=Matters.RESULT if clear else Matters.REMARK, is_clear=clear)]


def _pairings(evidence: Evidence) -> Iterator[tuple[str, str, list[int], list[int]]]:
    """A name, a task, and the settings of Rec and of that task that are otherwise alike."""
    for numbers in alike_but_for(evidence.settings, "task", evidence.figures):
        tasks = evidence.settings.loc[list(numbers), "task"]
        recognition = list(tasks.index[tasks == "Rec"])
        if not recognition:
            continue
        for task in sorted(set(tasks) - {"Rec"}):
            others = list(tasks.index[tasks == task])
            shared = common_label(evidence.labels[number] for number in (*recognition, *others))
            yield f"{shared} Rec against {task}".strip(), task, recognition, others


def _points(evidence: Evidence, first: list[int], second: list[int]) -> pd.DataFrame:
    figures = evidence.figures[evidence.figures["metric"].isin(["accuracy", "confidence"])]
    figures = figures[figures["generator"] == ALL]
    points = across_judges(*(figures[figures["setting"].isin(side)] for side in (first, second)))
    judges = evidence.rows[~evidence.rows["bystander"]].drop_duplicates("evaluator")
    owns, kinds = {}, {}
    for row in records(judges.filter(["evaluator", "own", "recipe", "foreign"])):
        name = row["evaluator"]
        recipe = row.get("recipe") or evidence.models.get(name, {}).get("recipe")
        owns[name] = row["own"]
        kinds[name] = kind_of_judge(name, row["own"], recipe and str(recipe), row["foreign"])
    names = points["evaluator"].astype(str)
    return points.assign(own=names.map(owns), kind=names.map(kinds))


def _preference_plot(judges: pd.DataFrame, title: str, label: str, x: str, y: str) -> Plot:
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


def kind_of_judge(name: str, own: str, recipe: str | None, foreign: bool) -> str:
    """``base``, ``tuned`` or ``control``, by its recipe. Only another's table may lack that, and
    then its name has to tell."""
    if recipe:
        return "tuned" if "recognition" in recipe else "control"
    if name == own or not foreign:
        return "base"
    return "control" if _CONTROL.search(name.replace(own, "")) else "tuned"


def across_judges(recognition: pd.DataFrame, preference: pd.DataFrame) -> pd.DataFrame:
    """A row for each judge and metric that has a value in both tasks' ``all`` rows."""
    keys = ["metric", "evaluator"]
    first = recognition[[*keys, "value"]].rename(columns={"value": "recognition"})
    second = preference[[*keys, "value"]].rename(columns={"value": "preference"})
    return first.merge(second, on=keys).dropna()


def pearson(points: pd.DataFrame) -> dict[str, float]:
    """r over judges with Fisher's interval, which takes the judges for independent."""
    x, y = points["recognition"].to_numpy(), points["preference"].to_numpy()
    if len(x) < 3 or min(np.ptp(x), np.ptp(y)) < 1e-9:
        return dict.fromkeys(("r", "low", "high", "p"), np.nan)
    from scipy import stats

    found = stats.pearsonr(x, y)
    low, high = found.confidence_interval()
    return {"r": found.statistic, "low": low, "high": high, "p": found.pvalue}


def within_judges(recognition: pd.DataFrame, preference: pd.DataFrame) -> pd.DataFrame:
    """Kendall's tau-b between a judge's two scores for each sample and rival.

    The score is the confidence. A judge without probabilities gets one from its choices.
    """
    keys = ["evaluator", "generator", "sample"]
    first, second = (
        side.groupby(keys, observed=True)[["confidence", "choices"]].mean().reset_index()
        for side in (recognition, preference)
    )
    both = first.merge(second, on=keys)
    records = []
    for judge, rows in both.groupby("evaluator", observed=True):
        for basis in ("confidence", "choices"):
            scores = rows[[f"{basis}_x", f"{basis}_y"]].dropna().to_numpy()
            if len(scores):
                records.append((judge, basis, _tau(scores), len(scores)))
                break
    return pd.DataFrame(records, columns=["evaluator", "basis", "tau", "n"])


def _tau(scores: Any) -> float:
    if not np.ptp(scores, axis=0).all():
        return np.nan
    from scipy import stats

    with warnings.catch_warnings(action="ignore"):
        return float(stats.kendalltau(*scores.T).statistic)
