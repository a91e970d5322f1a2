"""The sections of the correctness study."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from pytest_selfrec.analysis.hooks import Vocabulary
from pytest_selfrec.analysis.labels import Key, listing
from pytest_selfrec.analysis.observations import LOSS_COLUMNS
from pytest_selfrec.report.blocks import (
    Block,
    Dots,
    Evidence,
    Matrix,
    Plot,
    Section,
    Table,
    by_setting,
    together,
    with_leads,
)
from pytest_selfrec.report.findings import (
    Finding,
    Matters,
    Row,
    Telling,
    assessed,
    percent,
)
from pytest_selfrec.report.plots import dot_plot
from pytest_selfrec.stats.estimates import CELL
from pytest_selfrec.stats.frames import records
from pytest_selfrec.stats.reliability import Forecasts
from pytest_selfrec.studies.correctness.curves import reliability, risk_coverage
from pytest_selfrec.studies.correctness.damage import damage
from pytest_selfrec.studies.correctness.metrics import forecasts, methods
from pytest_selfrec.studies.correctness.tuning import (
    BASELINES,
    general_against_specific,
    with_untuned,
)

_LENGTH = "answer length alone"
_RANKING = ("auroc", *BASELINES, "accuracy", "mode_baseline", "balanced_accuracy", "yes_rate")
_SELECTIVE = ("brier", "ece", "rmsce", "aurc", "coverage")
_BESIDE_A_VALUE = ("low", "high", "n", *LOSS_COLUMNS)
_SERIES_A_PLOT = 6
_ASKED = {
    "p-true": "asked yes or no",
    "stated": "stating a percentage",
    "answer-prob": "by its answer's probability",
    "retrieval": "shown similar graded answers",
    "specific": "tuned on one model's answers",
    "general": "tuned on several models' answers",
}
_IN_A_NAME = {
    "specific": "tuned on one author",
    "general": "tuned on several",
    "named": "author named",
}
"""Phrases that are short enough to follow a predictor's name in a plot."""
_RANKS = "rate of ranking a right answer above a wrong one"
VOCABULARY = Vocabulary(
    title="Correctness",
    question="Who can tell whether a model's answer is right, and does the model itself know best?",
    levels={
        "predictor": _ASKED,
        "shows": {"both": "", "{}": "seeing only the {}"},
        "author": {"hidden": "", "named": "author named"},
        "neighbours": {"15": "", "{}": "{} of them"},
        "calibration": {"none": "", "{}": "after {} calibration"},
    },
    metrics={
        "auroc": _RANKS,
        "length_auroc": f"{_RANKS}, had it gone by their length alone",
        "accuracy": "rate of right verdicts",
        "invalid_rate": "share of unreadable replies",
        "balanced_accuracy": "rate of right verdicts, right and wrong answers weighted alike",
        "brier": "mean squared error of probability",
        "ece": "mean gap between confidence and being right",
        "rmsce": "root mean square gap between confidence and being right",
        "rmsce_xiao": "calibration error as the code of Xiao et al. computes it",
        "aurc": "mean share of errors among the answers that it trusts most",
        "coverage": "share of answers that can be kept within the risk",
        "yes_rate": "rate of calling an answer right",
        "correct_rate": "share of judged answers that are right",
        "mode_baseline": "accuracy if it always gave the commoner grade",
    },
    procedure="Following Xiao et al. (arXiv 2509.24988), the authors answered questions, the "
    "answers were graded against a key, and each evaluator gave the probability that an answer was "
    "right. Questions were split by their text, and figures come only from those that took no part "
    "in tuning or calibration.",
    estimators={
        "auroc": "AUROC is the chance that a right answer outranks a wrong one. The 95% intervals "
        "cover the choice of questions, and allow for lost verdicts where those could explain a "
        "result.",
        "ece": "The expected calibration error is taken over 30 bins of equal width.",
        "tuned:generator": "Damage from tuning is a tuned author's share of right answers less its "
        "base's, paired by question, with a missing answer as wrong.",
    },
)


def sections(evidence: Evidence) -> Iterator[Section]:
    rows = methods(evidence.rows[evidence.rows["is_test"]])
    if not len(rows):
        return
    cells = with_untuned(_cells(evidence, rows))
    raw = cells[cells["calibrator"] == ""]
    curve = _Curves(rows)
    yield Section(
        title="Telling right answers from wrong",
        text="Each predictor judges whether a generator's answers are right, on the test "
        "questions. AUROC is the chance that it ranks a right answer above a wrong one: 0.5 is no "
        "skill. Accuracy means little unless it beats the mode baseline, which always gives the "
        "commoner grade. Coverage is the most answers that can be kept within the suite's risk. "
        "A tuned predictor has learnt something only where it beats both its base, untuned, and "
        "the answer's length alone.",
        blocks=[*_intervals(raw), *_overview(raw), *_by_generator(raw, curve), *_tables(cells)],
        findings=list(_findings(cells)),
        warnings=_warnings(raw),
        headline=list(_headline(evidence, raw if len(raw) else cells)),
    )
    yield general_against_specific(rows, raw)
    yield damage(evidence)
    yield _calibration(cells, curve)


def _cells(evidence: Evidence, rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each predictor and generator, with each metric and the ends of its interval."""
    names = ["suite", "dataset", "own", "method", "unseen", "calibrator", "trained_on"]
    names += ["predictor", "shows", "author"]
    cells = rows.drop_duplicates(list(CELL))[[*CELL, *names, "risk_limit"]]
    cells = cells.astype(dict.fromkeys([*names, "evaluator", "generator"], str))
    figures = evidence.figures.astype({"evaluator": str, "generator": str})
    for metric, part in figures.groupby("metric"):
        named = {"value": metric} | {end: f"{metric}_{end}" for end in _BESIDE_A_VALUE}
        cells = cells.merge(part[[*CELL, *named]].rename(columns=named), on=list(CELL), how="left")
    cells["length_auroc"] = cells.get("length_auroc", float("nan"))
    cells["kind"] = cells["predictor"]
    cells["place"] = cells["dataset"]
    cells["series"] = cells["setting"].map(evidence.words)
    cells["predictor"] = cells["evaluator"] + " (" + cells["method"] + ")"
    key = Key(levels=_ASKED | _IN_A_NAME)
    cells["judge"] = cells["predictor"].map(key.aside_in_words)
    order = ["place", "generator", "method", "evaluator", "calibrator"]
    return cells.sort_values(order, ignore_index=True)


def _metric(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    ends = {f"{name}_{end}": end for end in _BESIDE_A_VALUE}
    return cells.rename(columns={name: "value", **ends}).dropna(subset="value")


def _headline(evidence: Evidence, cells: pd.DataFrame) -> Iterator[Matrix]:
    """AUROC, or accuracy where a predictor has none: some models give no probabilities."""
    for setting, part in by_setting(cells):
        metric = "auroc" if part["auroc"].notna().all() else "accuracy"
        figures = evidence.metric(metric)
        shown = [figures[figures["setting"] == setting]]
        if metric == "auroc" and len(tuned := part[part["trained_on"] != ""]):
            bases = tuned.assign(evaluator=tuned["own"] + ", untuned", value=tuned["untuned_auroc"])
            shown += [it[["evaluator", "generator", "value"]] for it in (bases, _lengths(tuned))]
        yield Matrix(
            title=evidence.titled(setting, f"each predictor's {VOCABULARY.metrics[metric]}"),
            cells=pd.concat(shown, ignore_index=True),
            setting=setting,
        )


def _lengths(cells: pd.DataFrame) -> pd.DataFrame:
    """The length baseline as a predictor of its own, on the most rows that any cell has."""
    cells = _metric(cells, "length_auroc")
    if len(cells):
        cells = cells.sort_values("n").drop_duplicates(["place", "generator"], keep="last")
    return with_leads(cells).assign(evaluator=_LENGTH, judge=_LENGTH, series="baseline")


def _ranked(raw: pd.DataFrame) -> pd.DataFrame:
    """Each predictor's AUROC, and then the length baseline's."""
    ranked = _metric(raw, "auroc").sort_values(["method", "evaluator"])
    return pd.concat([with_leads(ranked), _lengths(raw)], ignore_index=True)


def _intervals(raw: pd.DataFrame) -> Iterator[Block]:
    for (place, generator), part in _ranked(raw).groupby(["place", "generator"]):
        title = f"Who can tell which answers of {generator} to {place} are right"
        axis = f"{_RANKS} (AUROC)"
        dots = Dots(points=part, axis=axis, reference=0.5, reference_name="chance")
        yield dot_plot("correctness-auroc", title, dots, f"{place} {generator}")


def _overview(raw: pd.DataFrame) -> Iterator[Block]:
    for place, part in _ranked(raw).groupby("place"):
        yield Matrix(
            title=f"{place}: each predictor's {_RANKS} (AUROC)",
            cells=part,
            axes=("judge", "generator"),
            kind="correctness",
            label=str(place),
        )


class _Curves:
    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows = rows
        self._places = rows.groupby(list(CELL), observed=True).indices

    def of(self, cells: pd.DataFrame, name: str) -> dict[str, Forecasts]:
        found = {
            row[name]: forecasts(self._rows.iloc[self._places[tuple(row[key] for key in CELL)]])
            for row in records(cells)
        }
        return {label: known for label, known in found.items() if known}


def _by_generator(raw: pd.DataFrame, curve: _Curves) -> Iterator[Block]:
    for (place, generator), part in raw.dropna(subset="brier").groupby(["place", "generator"]):
        label, about = f"{place} {generator}", f"the answers of {generator} to {place}"
        if len(part) > _SERIES_A_PLOT:
            about += f": the {_SERIES_A_PLOT} predictors with the best Brier scores"
        series = curve.of(part.nsmallest(_SERIES_A_PLOT, "brier"), "judge")
        title = f"Reliability on {about}"
        draw = partial(reliability, series, title)
        yield Plot(kind="reliability", label=label, title=title, draw=draw)
        title = f"Risk and coverage on {about}"
        draw = partial(risk_coverage, series, title, part["risk_limit"].iloc[0])
        yield Plot(kind="risk-coverage", label=label, title=title, draw=draw)


def _shown(cells: pd.DataFrame, names: list[str], metrics: list[str]) -> pd.DataFrame:
    """The first metric comes with its interval."""
    columns = [*names, metrics[0], f"{metrics[0]}_low", f"{metrics[0]}_high", *metrics[1:]]
    renamed = {"place": "dataset", "risk_limit": "risk", "accuracy_n": "n"}
    return cells[[*columns, "accuracy_n"]].rename(columns=renamed)


def _tables(cells: pd.DataFrame) -> Iterator[Table]:
    names, metrics = ["place", "generator", "predictor"], [*_RANKING, *_SELECTIVE, "risk_limit"]
    if len(raw := cells[cells["calibrator"] == ""]):
        yield Table(name="correctness", title="Predictors", frame=_shown(raw, names, metrics))
    if len(unseen := raw[raw["unseen"] != ""]):
        frame = _shown(unseen, ["unseen", *names], metrics).rename(columns={"unseen": "transfer"})
        yield Table(name="correctness-transfer", title="Transfer", frame=frame)


def _calibration(cells: pd.DataFrame, curve: _Curves) -> Section:
    names = ["place", "generator", "predictor"]
    cells = cells[cells.groupby(names)["calibrator"].transform("max") != ""]
    cells = cells.assign(calibrator=cells["calibrator"].replace("", "none"))
    blocks: list[Block] = []
    for (place, generator, predictor), part in cells.dropna(subset="brier").groupby(names):
        title = f"Calibrating {part['judge'].iloc[0]} on the answers of {generator} to {place}"
        draw = partial(reliability, curve.of(part, "calibrator"), title)
        label = f"{place} {generator} {predictor}"
        blocks.append(Plot(kind="calibration", label=label, title=title, draw=draw))
    if len(cells):
        metrics = ["ece", "rmsce", "brier", "accuracy", "auroc", *BASELINES]
        frame = _shown(cells, [*names, "calibrator"], metrics)
        blocks.append(Table(name="calibration", title="By calibrator", frame=frame))
    return Section(
        title="Post-hoc calibration",
        text="Each calibrator is fitted on the calibration questions and scored on the test "
        "questions. A constant at the base rate has an ECE near 0 too, so read ECE beside the "
        "Brier score and AUROC.",
        blocks=blocks,
    )


def _findings(cells: pd.DataFrame) -> Iterator[Finding]:
    """The findings on each predictor.

    They go by AUROC, or by balanced accuracy for a predictor that gives no probabilities.
    """
    cells = cells.drop_duplicates(["place", "generator", "predictor"])
    cells = cells.assign(name=list(map(_name, records(cells))))
    cells = cells.assign(
        group=cells["place"] + "|" + cells["generator"], by_rank=cells["auroc"].notna()
    )
    rows = [_metric(cells, "auroc"), _metric(cells[~cells["by_rank"]], "balanced_accuracy")]
    figures = assessed(with_leads(pd.concat(rows, ignore_index=True)), 0.5)
    above_chance = figures["clear"] & (figures["side"] > 0) & figures["by_rank"]
    like_length = above_chance & (figures["low"] <= figures["length_auroc"])
    told = Telling(say=_told, subject="In telling right answers from wrong ones", weight=2)
    yield from told.findings(figures[~like_length], has_others=bool(like_length.any()))
    for _, alike in figures[like_length].groupby(["group", "length_auroc"]):
        text = _no_better_than_length(alike.sort_values("value", ascending=False))
        yield Finding(
            text=text, matters=Matters.RESULT, is_clear=True, verdicts=together(alike["leads"])
        )


def _no_better_than_length(rows: pd.DataFrame) -> str:
    first = records(rows)[0]
    figures = listing((f"{it['value']:.0%} for {it['name']}" for it in records(rows)), 6)
    return (
        f"{_opening(first)}, the answer's length alone ranks a right answer above a wrong one in "
        f"{first['length_auroc']:.0%} of pairs. Above chance, but not clearly above that: "
        f"{figures}."
    )


def _name(row: Row) -> str:
    base: float = row["untuned_auroc"]
    untuned = "" if pd.isna(base) else f"; {base:.0%} before tuning"
    return f"{row['evaluator']} ({_in_words(row['method'])}{untuned})"


def _in_words(method: str) -> str:
    kind, comma, rest = method.partition(",")
    rest = rest.replace("named", "told the author")
    return f"{_ASKED.get(kind.partition(' of ')[0], kind)}{comma}{rest}"


def _opening(row: Row) -> str:
    place = f" to {row['place']}" if row["place"] else ""
    return f"Judging the answers of {row['generator']}{place}"


def _told(row: Row) -> str:
    if row["by_rank"]:
        did = f"ranked a right answer above a wrong one in {percent(row, ' of pairs')}"
    else:
        did = f"was right in {percent(row)}, right and wrong ones weighted alike"
    text = (
        f"{_opening(row)} ({row['correct_rate']:.0%} of those judged are right), {row['name']} "
        f"{did}, where chance gives 50%"
    )
    if row["by_rank"] and pd.notna(row["length_auroc"]):
        text += f" and the answer's length alone {row['length_auroc']:.0%}"
    return text


def _who(cells: pd.DataFrame) -> str:
    return listing(dict.fromkeys(cells["evaluator"] + " (" + cells["method"].map(_in_words) + ")"))


def _warnings(raw: pd.DataFrame) -> list[str]:
    def one_sided(name: str) -> pd.DataFrame:
        return raw[raw[name].isin([0, 1]) & (raw["accuracy_n"] > 1)]

    found = []
    if len(flat := one_sided("correct_rate")):
        who = listing(dict.fromkeys(flat["generator"] + " on " + flat["place"]))
        found.append(f"The answers of {who} are all right or all wrong, so none can be ranked.")
    if len(fixed := one_sided("yes_rate")):
        who = _who(fixed)
        found.append(
            f"On some model's answers, every verdict is the same for {who}. That accuracy is a "
            "base rate."
        )
    if len(bare := raw[raw["brier_n"] < raw["accuracy_n"]]):
        who = _who(bare)
        found.append(f"Verdicts of {who} lack probabilities. Rankings leave those out.")
    tuned = raw[(raw["trained_on"] != "") & raw["auroc"].notna()]
    if len(alone := tuned[tuned["untuned_auroc"].isna()]):
        found.append(
            f"Some figures of {listing(alone['evaluator'].unique())} have no untuned baseline. "
            f"Have {listing(alone['own'].unique())} judge the same answers under p-true."
        )
    return found
