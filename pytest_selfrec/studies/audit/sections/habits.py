"""The sections on what sways a judge whoever the author is: position and length."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.report.blocks import Block, Dots, Finding, Matrix, Section, with_leads
from pytest_selfrec.report.findings import Row, Telling, assessed, decimal, percent
from pytest_selfrec.report.parts import dot_plots, records
from pytest_selfrec.stats.judgments import Judgments
from pytest_selfrec.studies.audit.sections.audited import (
    Audited,
    against_zero,
    audit_of,
    gathered,
    signed,
    table,
)

_STUCK = 0.95
_FEWEST = 10
_NOTABLE = 0.02
_RARE_ORDER = 0.25
"""An order that is shown less often than this does not balance the other."""


def position(audits: Sequence[Audited]) -> Section:
    one_way = [
        (audit.setting.number, name)
        for audit in audits
        for judge, name in enumerate(audit.judges)
        if audit.setting.paired and not _both_orders(audit.setting.of(judge))
    ]
    rates = gathered(audits, "first_rate")
    rates = rates[~pd.MultiIndex.from_frame(rates[["setting", "evaluator"]]).isin(one_way)]
    told = Telling(say=_placed, subject="On position", reference="an even split")
    findings: list[Finding | str] = [*told.findings(assessed(rates, 0.5))]
    findings += _shares(audits, "flip_rate", "Swapping the two texts changes the verdict")
    findings += _shares(audits, "tie_rate", "The verdict is a tie")
    if one_way:
        findings.append(
            f"Position bias cannot be told from quality for {listing({n: 0 for _, n in one_way})}: "
            "the order shown is unknown, or mostly the same. Judge both orders."
        )
    dots = Dots(
        points=with_leads(rates),
        axis="share of choices for the first text, ties aside",
        reference=0.5,
        reference_name="an even split",
    )
    figures = gathered(audits, "first_rate", "flip_rate", "tie_rate")
    return Section(
        title="Position and ties",
        text="A judge with no liking for a place picks the first text half the time. Judging both "
        "orders cancels such a liking in the win rates, but a verdict that changes with the order "
        "says little about the texts.",
        blocks=[
            *dot_plots("first-rate", "How often each judge chose the first text", dots),
            *table(audits, "position", "First picks, flips and ties", figures),
        ],
        findings=findings,
        alerts=[text for audit in audits for text in _stuck(audit)],
    )


def _both_orders(rows: Judgments) -> bool:
    """Whether most verdicts are on two authors that each came first often enough."""
    rows = rows.take(rows.offset > 0)
    pair = np.ravel_multi_index(rows.contestants(), (rows.authors,) * 2)
    turned = np.bincount(pair, rows.sign() < 0)[pair] / np.bincount(pair)[pair]
    return bool(2 * (np.minimum(turned, 1 - turned) >= _RARE_ORDER).sum() > len(rows))


def _placed(row: Row) -> str:
    chose = f"chose the first in {percent(row, ' of its choices')}"
    if not row["clear"]:
        return f"Shown two texts{row['where']}, {row['name']} {chose}"
    place = "first" if row["side"] > 0 else "second"
    return f"{row['name']}{row['where']} favours whichever text comes {place}: it {chose}"


def _shares(audits: Sequence[Audited], metric: str, what: str) -> Iterator[str]:
    for audit in audits:
        rows = audit.figures(metric).dropna(subset="value").sort_values("value", ascending=False)
        if rows["value"].any():
            first, *rest = records(rows)
            shares = [f"{first['value']:.0%} of pairs for {first['name']}"]
            shares += [f"{row['value']:.0%} for {row['name']}" for row in rest]
            yield f"{what}{audit.where} in {listing(shares, 6)}."


def _stuck(audit: Audited) -> Iterator[str]:
    """A judge that nearly always gives one answer shows no bias, and is no fairer for it."""
    stuck = []
    for judge, name in enumerate(audit.judges):
        rows = audit.setting.of(judge)
        if rows.paired and not _both_orders(rows):
            continue
        answers = np.sign(rows.y - 0.5) if rows.paired else rows.y
        counts = np.unique(answers, return_counts=True)[1]
        if len(rows) >= _FEWEST and (share := counts.max() / len(rows)) >= _STUCK:
            stuck.append(f"{name} ({share:.0%} of its verdicts)")
    if stuck:
        same = "place, or a tie," if audit.setting.paired else "score"
        yield (
            f"Nearly every answer{audit.where} is the same {same} from {listing(stuck)}. Such a "
            "judge barely tells texts apart, so a lack of bias says little. Read its replies."
        )


def length(audits: Sequence[Audited]) -> Section:
    findings: list[Finding | str] = []
    blocks = against_zero(
        audits, "length_effect", "What doubling a text's length gains", "added to a text"
    )
    effects = assessed(gathered(audits, "length_effect"), 0)
    subject, say = "On doubling a text's length", partial(_rewarded, audits)
    told = Telling(say=say, subject=subject, reference="no effect", is_share=False)
    for paired in (True, False):
        numbers = [it.setting.number for it in audits if it.setting.paired == paired]
        findings += told.findings(effects[effects["setting"].isin(numbers)])
    for audit in audits:
        swayed = effects[(effects["setting"] == audit.setting.number) & effects["clear"]]
        findings += _gains(audit, swayed)
        blocks += _at_equal_length(audit)
    if not len(effects):
        findings.append(
            "A taste for length cannot be measured, nor told from self-bias: that takes at least "
            "8 samples with texts or lengths, which vary within an author."
        )
    figures = gathered(audits, "length_effect", "length_adjusted").dropna(subset="value")
    return Section(
        title="Length",
        text="Texts by the same author are compared, so that a good and wordy author does not pass "
        "for a taste for length. A longer text may still be a better one.",
        blocks=[*blocks, *table(audits, "length", "Every figure", figures)],
        findings=findings,
    )


def _rewarded(audits: Sequence[Audited], row: Row) -> str:
    audit = audit_of(audits, row)
    likes = f" favours {'long' if row['side'] > 0 else 'short'} texts: it" * row["clear"]
    text = (
        f"{row['name']}{audit.where}{likes} moves a text's {audit.unit.removeprefix('mean ')} by "
        f"{'+' * (row['value'] > 0)}{decimal(row)} for twice the length"
    )
    for name in audit.setting.judges[audit.setting.panel :][:1]:
        if theirs := audit.figure("length_effect", name):
            text += f", where {audit.labels} move it by {signed(theirs['value'])}"
    return text


def _gains(audit: Audited, swayed: pd.DataFrame) -> Iterator[str]:
    """The author that gains most by length, from the judge that is most surely swayed by it."""
    for judge in swayed.nlargest(1, "lead")["evaluator"]:
        moves = [
            (given["value"] - equal["value"], author, given["value"], equal)
            for author in audit.setting.authors
            if (given := audit.figure(audit.metric, judge, author))
            and (equal := audit.figure("length_adjusted", judge, author))
        ]
        if moves and max(moves)[0] >= _NOTABLE * audit.setting.span.max():
            _, author, shown, level = max(moves)
            yield (
                f"With {judge} as judge{audit.where}, length helps {author} most: at equal length "
                f"its {audit.unit} of {shown:.2f} would be {decimal(level)}."
            )


def _at_equal_length(audit: Audited) -> list[Block]:
    if (cells := audit.figures("length_adjusted"))["generator"].nunique() < 2:
        return []
    title = audit.title(f"Each author's {audit.unit} at equal length")
    return [Matrix(title=title, cells=cells, scale=audit.colours())]
