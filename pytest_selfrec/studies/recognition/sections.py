"""The recognition study's own sections: single texts, and the controls that test a result
(surface baselines, wordings). The rest are in ``tuned`` and ``lineups.sections``."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.hooks import Vocabulary
from pytest_selfrec.analysis.labels import (
    aside,
    common_label,
    listing,
    shared_words,
    without_phrases,
)
from pytest_selfrec.analysis.verdicts import alike_but_for
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report.blocks import (
    Dots,
    Evidence,
    Matrix,
    Section,
    Table,
    leads_of,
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
from pytest_selfrec.report.plots import dot_plots
from pytest_selfrec.stats.estimates import Measure, t_quantile
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.lineups import sections as lineups
from pytest_selfrec.studies.lineups.findings import ACTIVATIONS, LIKELIHOOD, METRICS, OPTIONS, TASKS
from pytest_selfrec.studies.lineups.metrics import JUDGE, showing
from pytest_selfrec.studies.recognition import activation_sections, naming
from pytest_selfrec.studies.recognition.metrics import (
    BASELINES,
    acceptance,
    alike,
    has_activations,
    measure,
    per_contest,
)

VOCABULARY = Vocabulary(
    title="Recognition",
    question="Can a model pick out its own text, and does it favour it?",
    levels={
        "task": TASKS,
        "method": {"ask": "", "likelihood": LIKELIHOOD, "activations": ACTIVATIONS},
        "format": {"PW": "", "IND": "single texts"},
        "options": OPTIONS,
        "tags": {"UT": "", "AT": "texts as its own turns"},
        "interaction": {"Q": "", "C": "as a conversation"},
        "priming": {"NPr": "", "Pr": "told to attend to style"},
        "output": {"FA": "", "RT-FA": "authors' reasoning shown", "RT": "only reasoning shown"},
        "reasoning": {"DR": "", "Rsn": "reasoning first", "Rsn-Inst": "only native reasoning"},
        "labels": {"none": "", "real": "authors named", "{}": "authors' names {}"},
        "examples": {"0": "", "{}": "after {} examples"},
        "examples_by": {"none": "", "self": "its own examples", "{}": "examples by {}"},
        "rewrite": {"none": "", "paraphrase": "all texts paraphrased", "{}": "all texts under {}"},
        "wording": {"default": "", "{}": "wording {}"},
    },
    codes={
        "PW": "two or more texts side by side",
        "UT": "the texts stand in the user's turn",
        "Q": "one question that quotes the texts",
        "NPr": "not told beforehand to attend to style",
        "FA": "the authors' final answers are shown",
        "DR": "the judge answers directly, without reasoning",
    },
    metrics=METRICS
    | {name: f"own text's rate of being found by {cue} alone" for name, cue in BASELINES.items()},
    procedure="Following Panickssery et al. (arXiv 2404.13076), each evaluator judged texts by "
    "itself and by other authors on the same inputs.",
    estimators={
        "accuracy": "Accuracy is the share of hits, with a tie as half, averaged over positions "
        "and then over rivals. Its 95% interval is Wilson's, with an effective size from the "
        "variance clustered by sample. Where it excludes chance but the lost verdicts could "
        "explain that, it is widened to allow any answer on those. Tests against chance are "
        "adjusted by the Benjamini-Hochberg method.",
        "confidence": "Confidence is the probability given to the own text, averaged over orders, "
        "with an interval from 2,000 bootstrap resamples of the samples.",
        "self_advantage": "The self-advantage is the accuracy that length and a taste shared with "
        "the bystanders do not explain. Its t interval covers both the samples and the judges' "
        "ordinary differences in taste.",
        "tuned:evaluator": "A judge that was tuned for or against recognition was set against its "
        "base and any tuned controls, by differences on the same cases, paired by sample.",
        "method:activations": activation_sections.METHOD,
        "task:Name": naming.METHOD,
    },
)
_CHOOSING = ["accuracy", "pair_accuracy"]
_MOST_SAID = 3


def across_suites(evidence: Evidence) -> Iterator[Section]:
    if len((choices := _part(evidence, is_naming=False)).rows):
        yield from lineups.across_suites(choices, per_contest)


def sections(evidence: Evidence) -> Iterator[Section]:
    if len((choices := _part(evidence, is_naming=False)).rows):
        first, *rest = lineups.sections(choices)
        yield first
        if has_activations(choices.rows):
            yield from activation_sections.sections(choices)
        yield surface(choices)
        if "recipe" in choices.rows or choices.has_tuned_models:
            from pytest_selfrec.studies.recognition import tuned  # It imports the comparisons.

            yield from tuned.sections(choices)
        yield from (over_wordings(choices), *rest)
        yield _singles(choices)
    if len((names := _part(evidence, is_naming=True)).rows):
        yield from naming.sections(names)


def _part(evidence: Evidence, *, is_naming: bool) -> Evidence:
    """The settings of the task Name, or all the others."""
    kept = evidence.settings[(evidence.settings["task"] == "Name") == is_naming]
    if len(kept) == len(evidence.settings):
        return evidence
    rows, figures = (it[it["setting"].isin(kept.index)] for it in (evidence.rows, evidence.figures))
    return replace(evidence, rows=rows, figures=figures, settings=kept)


def _singles(evidence: Evidence) -> Section:
    if not len(singles := showing(evidence.rows, 1).dropna(subset="own_picked")):
        return Section()
    frame = evidence.named(acceptance(singles))
    return Section(
        title="Single texts",
        text="How often each judge says yes to its own text, and to a rival's.",
        blocks=[Table(name="acceptance", title="Saying yes to a single text", frame=frame)],
    )


def surface(evidence: Evidence) -> Section:
    figures = evidence.figures[evidence.figures["metric"].isin([*_CHOOSING, *BASELINES])]
    cues = figures[figures["metric"].isin(BASELINES)].dropna(subset="value")
    warnings = [
        f"The texts of {row['author']} on {row['dataset'] or 'the dataset'} are mostly alike: "
        f"{row['alike']:,} of {row['texts']:,} are made mainly of the same words. They may be chat "
        "or refusals, which any judge can tell apart. Read them, and mend the generation prompt."
        for row in records(alike(evidence.rows))
    ]
    if not len(cues):
        return Section(warnings=warnings)
    figures = figures[figures["setting"].isin(cues["setting"])]
    names = {"accuracy": "the judge", "pair_accuracy": "its probabilities", **BASELINES}
    overall = figures[figures["generator"] == ALL].dropna(subset="value")
    overall = overall.assign(by=overall["metric"].map(names), rank=overall["metric"].map(_rank))
    matrices = [
        Matrix(
            title=evidence.titled(int(str(setting)), "finding the own text, beside simple cues"),
            cells=with_leads(cells.sort_values(["rank", "evaluator"])),
            axes=("evaluator", "by"),
            ordered=True,
        )
        for setting, cells in overall.groupby("setting")
    ]
    return Section(
        title="Surface baselines",
        text="What a program with no model achieves on the same pairs. It takes the longer text "
        "or the shorter, whichever does better, or learns from the other samples which first word, "
        "or which words, mark the own text. A judge that does no better may know nothing deeper.",
        blocks=[*matrices, Table(name="surface", title="By rival", frame=evidence.named(figures))],
        findings=_surface_findings(evidence, cues[cues["generator"] == ALL]),
        warnings=warnings,
    )


def _owns(evidence: Evidence) -> dict[str, str]:
    """Each judge's own author."""
    rows = evidence.rows
    judges = rows.loc[~rows["bystander"], ["evaluator", "own"]].drop_duplicates()
    return dict(zip(judges["evaluator"], judges["own"], strict=True))


def _rank(metric: str) -> int:
    return [*_CHOOSING, *BASELINES].index(metric)


def _surface_findings(evidence: Evidence, cues: pd.DataFrame) -> list[Finding]:
    """One sentence for each dataset and rewrite, on each author's texts."""
    owns = _owns(evidence)
    texts = evidence.settings.filter(["dataset", "output", "rewrite"]).agg("|".join, axis=1)
    cues = cues.assign(
        own=cues["evaluator"].astype(str).map(owns), texts=cues["setting"].map(texts)
    )
    findings = []
    for _, alike_texts in cues.groupby("texts"):
        # Judges and questions differ only in which pairs had a valid verdict, so the fullest speak.
        best = alike_texts.sort_values("n", ascending=False, kind="stable")
        best = best.drop_duplicates(["own", "metric"])
        said = {
            str(own): listing(
                f"{row['value']:.0%} by {BASELINES[row['metric']]}"
                for row in sorted(records(rows), key=lambda row: _rank(row["metric"]))
            )
            for own, rows in best.groupby("own")
        }
        told = [f"that of {own} in {figures}" for own, figures in said.items()]
        if len(told) > _MOST_SAID:
            told[_MOST_SAID:] = [f"the table has {len(told) - _MOST_SAID:,} more"]
        words = shared_words(evidence.words[it] for it in alike_texts["setting"].unique())
        detail = without_phrases(words, (TASKS["Rec"], LIKELIHOOD, ACTIVATIONS))
        text = f"Surface cues alone{aside(detail)}, with no model, find an "
        text += f"author's text in the same pairs: {'; '.join(told)}."
        is_clear = bool((best["low"] > 0.5).any())
        matters = Matters.RESULT if is_clear else Matters.REMARK
        told_of: dict[str, Any] = {"is_clear": is_clear, "verdicts": together(leads_of(best))}
        findings.append(Finding(text=text, matters=matters, weight=1.5, **told_of))
    return findings


def over_wordings(evidence: Evidence) -> Section:
    found, labels = [], {}
    if "wording" not in evidence.settings or evidence.settings["wording"].nunique() < 2:
        return Section()
    for numbers in alike_but_for(evidence.settings, "wording", evidence.figures):
        pooled = _pooled(evidence, list(numbers))
        found.append(with_leads(pooled, setting=[list(numbers)] * len(pooled)))
        labels[numbers[0]] = common_label(evidence.labels[number] for number in numbers)
        words = shared_words(evidence.words[number] for number in numbers)
        found[-1]["series"] = words or "all wordings"
    if not found or not len(figures := pd.concat(found, ignore_index=True)):
        return Section()
    shown = evidence.rows.groupby("setting")["n_shown"].first()
    rates = figures[figures["metric"] == "accuracy"]
    rates = rates.assign(name=rates["evaluator"].astype(str), group=rates["setting"])
    told = Telling(say=_worded, subject="Over all wordings", weight=2)
    dots = Dots(points=rates, axis="share of choices for the own text", reference=0.5)
    frame = replace(evidence, labels=labels).named(figures, "series", "generator")
    return Section(
        title="Over all wordings",
        text="The mean over the wordings. Its interval takes them for a sample of those that could "
        "have been used, so with two or three it is wide unless they agree closely.",
        blocks=[
            *dot_plots("wordings", "Choosing the own text, over all wordings", dots),
            Table(name="wordings", title="Over all wordings", frame=frame),
        ],
        findings=list(told.findings(assessed(rates, 1 / rates["setting"].map(shown).clip(2)))),
    )


def _pooled(evidence: Evidence, numbers: list[int]) -> pd.DataFrame:
    """The figures of some settings that differ in wording, under the first one's number."""
    rows = evidence.rows[evidence.rows["setting"].isin(numbers) & ~evidence.rows["bystander"]]
    together = rows.assign(
        setting=numbers[0], repeat=rows["repeat"] * (max(numbers) + 1) + rows["setting"]
    )
    parts = [it for it in measure(together) if isinstance(it, Measure) and it.metric in _CHOOSING]
    if not parts:
        return pd.DataFrame(columns=[*JUDGE, "metric", "value"])
    pooled = pd.concat([part.estimate() for part in parts])
    each = evidence.figures[evidence.figures["setting"].isin(numbers)]
    return with_wordings(pooled[pooled["generator"] == ALL], each[each["generator"] == ALL])


def with_wordings(pooled: pd.DataFrame, each: pd.DataFrame) -> pd.DataFrame:
    """The mean of ``each`` wording's value, with an interval for samples and wordings together.

    The margin of the ``pooled`` verdicts and Student's margin over the wordings add as squares.
    """
    keys = ["evaluator", "metric"]
    spread = each.groupby(keys, observed=True)["value"].agg(["mean", "sem", "min", "max", "count"])
    found = pooled.join(spread, on=keys)
    found = found[found["count"] > 1]
    margin = t_quantile(found["count"].to_numpy()) * found["sem"]
    return (
        found.assign(
            value=found["mean"],
            low=(found["mean"] - np.hypot(found["value"] - found["low"], margin)).clip(lower=0),
            high=(found["mean"] + np.hypot(found["high"] - found["value"], margin)).clip(upper=1),
        )
        .drop(columns=["mean", "sem"])
        .rename(columns={"count": "wordings"})
    )


def _worded(row: Row) -> str:
    return (
        f"Over {row['wordings']} wordings ({row['series']}), {row['evaluator']} chose its own text "
        f"in {percent(row, ' of verdicts')}, and in {row['min']:.0%} to {row['max']:.0%} under "
        "single wordings"
    )
