"""The section that sets the judges against the labels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Block, Dots, Section, with_leads
from pytest_selfrec.report.findings import (
    Finding,
    Matters,
    allowance,
    assessed,
    decimal,
    null_phrase,
    percent,
    rounded_up,
    share,
)
from pytest_selfrec.report.plots import dot_plots
from pytest_selfrec.stats.frames import Floats, records
from pytest_selfrec.stats.labelled import FEWEST_LABELLED
from pytest_selfrec.studies.audit.faults import Fault, FaultKind
from pytest_selfrec.studies.audit.marks import LABELLED
from pytest_selfrec.studies.audit.sections.audited import (
    Audited,
    behind,
    bounded,
    doubts,
    gathered,
    largest,
    remedy,
    signed,
    table,
)
from pytest_selfrec.studies.audit.truth import Truth

_PRECISIONS = (0.2, 0.1, 0.05, 0.03, 0.02, 0.01)
"""The margins for which labels are counted, as shares of the scale."""
_NO_LABELS = Finding(
    text="These texts have no labels, so a bias that all judges share would not show.",
    remedy="`selfrec labels` draws a blind sheet for people to fill in.",
)


def section(audits: Sequence[Audited]) -> Section:
    if not (labelled := [(audit, audit.truth) for audit in audits if audit.truth]):
        return Section(findings=[_NO_LABELS])
    blocks: list[Block] = []
    findings: list[Finding | str] = []
    wanted, warnings = [], list[Finding]()
    for audit, truth in labelled:
        blocks += _plots(audit)
        margins = truth.margins()
        findings += [*_agreement(audit), *_harm(audit), *_untested_harm(audit)]
        text = _precision(audit, truth, margins)
        findings.append(Finding(text=text, verdicts=audit.labels_given()))
        warnings += _selected(audit, truth)
        wanted += [
            (audit.setting.number, margin, more, audit.labels_given())
            for margin, more in _wanted(truth, margins).items()
        ]
    figures = gathered(audits, "agreement", "harmful_rate", "harmful_excess")
    blocks += table(audits, "agreement", "Agreement and harmful picks", figures)
    corrected = gathered(audits, "corrected").drop(columns="metric")
    blocks += table(audits, "corrected", "Each judge's figures, corrected", corrected)
    if wanted:
        title = "The further labels that a margin takes, for every author"
        rows = pd.DataFrame(wanted, columns=["setting", "margin", "more_labels", "leads"])
        blocks += table(audits, "labels-wanted", title, rows)
    return Section(
        title="Against the labels",
        text="The labels count as right. A harmful pick is a judge's choice of its own text where "
        "they prefer the rival; the excess is the part of that rate that its errors on other "
        "pairs, length and ordinary taste do not explain. A corrected figure is the labels' own, "
        "estimated with a judge's help, and holds only if the labelled part was drawn at random.",
        blocks=blocks,
        findings=findings,
        warnings=warnings,
    )


def _plots(audit: Audited) -> Sequence[Block]:
    paired = audit.setting.paired
    dots = Dots(
        points=with_leads(audit.figures("agreement")),
        axis="share of verdicts that match, a tie as half" if paired else "rank correlation",
        reference=0.5 if paired else 0,
        reference_name="chance",
    )
    return dot_plots("agreement", "How well each judge agrees with the labels", dots)


def _agreement(audit: Audited) -> Iterator[Finding]:
    rows = audit.figures("agreement").dropna(subset="value").sort_values("value", ascending=False)
    if not len(rows):
        return
    first, *rest = records(rows)
    if audit.setting.paired:
        best = (
            f"on {percent(first, ' of the pairs that they decide')}, where its ties count as half "
            "and chance gives 50%"
        )
        others = [f"{row['name']} at {row['value']:.0%}" for row in rest]
    else:
        best = f"at a rank correlation of {decimal(first)}, where 0 is chance and 1 is perfect"
        others = [f"{row['name']} at {row['value']:.2f}" for row in rest]
    text = f"{first['name']}{audit.where} agrees with {audit.labels} {best}.{allowance(first)}"
    if rest:
        text += f" Then {'come' if len(rest) > 1 else 'comes'} {listing(others, 8)}."
    if unsure := [row["name"] for row in rest if allowance(row)]:
        text += f" For {listing(unsure)}, lost verdicts could explain the gap from chance."
    yield Finding(text=text, matters=Matters.RANKING, weight=0.25, verdicts=behind(rows))


def faults(audits: Sequence[Audited]) -> Iterator[Fault]:
    """The judges that clearly choose their own text wrongly more often than they err otherwise."""
    for audit in audits:
        for row in records(with_leads(_harmful_excess(audit))):
            if row["low"] > 0 and row["clear"] and row["lengths_known"]:
                words = f"wrongly picks its own text ({signed(row['value'])})"
                yield Fault.on(row, FaultKind.HARMFUL_PICKS, words, size=row["value"])


def _harmful_excess(audit: Audited) -> pd.DataFrame:
    """Those figures, ``assessed``, with what else their test says."""
    rows = assessed(audit.figures("harmful_excess"), 0)
    if not len(rows):
        return rows
    biases = [audit.harmful_biases[name] for name in rows["name"]]
    return rows.assign(
        lengths_known=[bias.lengths_known for bias in biases],
        widened_for_losses=[bias.widened_for_losses for bias in biases],
    )


def _harm(audit: Audited) -> Iterator[Finding]:
    if not len(rows := _harmful_excess(audit)):
        return
    opening = f"Where {audit.labels} prefer the rival{audit.where}"
    for row in records(with_leads(rows[rows["low"] > 0])):
        rate = (audit.figure("harmful_rate", row["name"]) or {"value": math.nan})["value"]
        known = (
            "its usual errors, a taste for length" if row["lengths_known"] else "its usual errors"
        )
        text = (
            f"{opening}, {row['name']} still chooses its own text {rate:.0%} of the time. Of that "
            f"rate, {decimal(row)} is beyond what {known} and ordinary taste explain."
        )
        is_clear = row["clear"] and row["lengths_known"]
        text = " ".join([text, *doubts(row, among=len(rows))])
        matters = Matters.FAULT if is_clear else Matters.CHECK
        yield Finding.on(row, text, matters, is_clear=is_clear, remedy=remedy(row))
    if len(rest := rows[rows["low"] <= 0]):
        text = (
            f"{opening}, the rate of choosing the own text is not clearly beyond what a judge's "
            f"usual errors explain for {bounded(rest)}."
        )
        if len(names := rest.loc[rest["widened_for_losses"], "name"]):
            text += f" For {listing(names)}, the bound allows for lost verdicts."
        null = null_phrase(f"wrong picks of the own text{audit.where}", rest, rest["high"])
        yield Finding(text=text, verdicts=behind(rest), null=null)


def _untested_harm(audit: Audited) -> Iterator[Finding]:
    """The harmful rates of the judges whose excess is blank."""
    rates = audit.figures("harmful_rate").dropna(subset="value")
    tested = audit.figures("harmful_excess").dropna(subset="value")["name"]
    rates = rates[~rates["name"].isin(tested)].sort_values("value", ascending=False)
    if each := [f"{share(row['value'])} for {row['name']}" for row in records(rates)]:
        text = (
            f"Where {audit.labels} prefer the rival{audit.where}, the rate of still choosing the "
            f"own text is {largest(each)}. These verdicts cannot tell that from ordinary errors."
        )
        yield Finding(text=text, verdicts=behind(rates))


def _wanted(truth: Truth, margins: Floats) -> dict[float, int]:
    """For each margin that is not yet reached and can be, the labels that it still takes."""
    open_ones = (it for it in _PRECISIONS if len(margins) and margins[-1] <= it < margins[0])
    return {share * truth.span: int(np.argmax(margins <= share)) for share in open_ones}


def _precision(audit: Audited, truth: Truth, margins: Floats) -> str:
    things = plural(len(truth.items), "pair" if audit.setting.paired else "text")
    have = f"With {truth.labelled:,} of {things} labelled{audit.where}"
    if not len(margins):
        return (
            f"{have}, not every author's {audit.unit} can be corrected. Each needs labels on at "
            f"least {FEWEST_LABELLED} samples."
        )
    now, best = (rounded_up(truth.span * margin) for margin in margins[[0, -1]])
    known = f"{have}, each author's corrected {audit.unit} is known to within {now}."
    steps = [
        f"{plural(more, 'more label')} would give {margin:.2g}"
        for margin, more in _wanted(truth, margins).items()
    ]
    if steps:
        return f"{known} About {listing(steps[:2])}."
    rest = f" Labelling the rest would give {best}." if best != now else ""
    return f"{known}{rest} To do better, judge and label more samples."


def _selected(audit: Audited, truth: Truth) -> Iterator[Finding]:
    if names := [name for judge, name in enumerate(audit.judges) if truth.not_random(judge)]:
        text = (
            f"The labelled part{audit.where} does not look random: the verdicts of "
            f"{listing(names)} differ there from the rest. Agreement and corrected figures may "
            "mislead. Draw the sheet with `selfrec labels`."
        )
        yield Finding(text=text, verdicts=audit.verdicts(names, LABELLED))
