"""The section on how far verdicts follow length, and whether further than the labels do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from pytest_selfrec.report.blocks import Block, Matrix, Section, together, with_leads
from pytest_selfrec.report.findings import (
    Finding,
    Matters,
    Row,
    Telling,
    assessed,
    change,
    decimal,
)
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.audit.faults import Fault, FaultKind
from pytest_selfrec.studies.audit.sections.audited import (
    Audited,
    against_zero,
    audit_of,
    behind,
    gathered,
    largest,
    signed,
    table,
)

_LIKES_LONG, _LIKES_SHORT = "favours long texts", "favours short texts"
_NOTABLE = 0.02
"""The least share of the scale by which length must help an author, for that to be told."""


def section(audits: Sequence[Audited]) -> Section:
    effects = assessed(with_leads(gathered(audits, "length_effect")), 0)
    excess = assessed(with_leads(gathered(audits, "length_excess")), 0)
    judge = ["setting", "evaluator"]
    has_excess = pd.MultiIndex.from_frame(effects[judge]).isin(
        pd.MultiIndex.from_frame(excess[judge])
    )
    findings: list[Finding | str] = []
    for paired in (True, False):  # Win rates and scores never share a sentence.
        alike = [audit.setting.number for audit in audits if audit.setting.paired == paired]
        findings += _against_labels(audits, excess[excess["setting"].isin(alike)])
        findings += _without_labels(audits, effects[effects["setting"].isin(alike) & ~has_excess])
    blocks = [
        *against_zero(audits, "length_effect", "What twice the length gains", "added to a text"),
        *against_zero(
            audits,
            "length_excess",
            "What twice the length gains, less the labels' figure",
            "gained",
        ),
    ]
    for audit in audits:
        here = effects["setting"] == audit.setting.number
        findings += _effects(audit, effects[here & has_excess])
        findings += _gains(audit, effects[here & effects["clear"]])
        blocks += _at_equal_length(audit)
    if not len(effects):
        text = (
            "A taste for length cannot be measured, nor told from self-bias: that takes at least "
            "8 samples with texts or lengths, which vary within an author."
        )
        findings.append(Finding(text=text, verdicts=together(it.verdicts() for it in audits)))
    figures = gathered(audits, "length_effect", "length_excess", "length_adjusted")
    return Section(
        title="Length",
        text="Texts by the same author are compared, so that a good and wordy author does not pass "
        "for a taste for length. A longer text may still be a better one, so a judge favours long "
        "texts only if it rewards length more than the labels do on the same items.",
        blocks=[*blocks, *table(audits, "length", "Every figure", figures.dropna(subset="value"))],
        findings=findings,
    )


def faults(audits: Sequence[Audited]) -> Iterator[Fault]:
    """The judges that clearly favour long or short texts. Only labels can show that."""
    for row in records(assessed(with_leads(gathered(audits, "length_excess")), 0)):
        audit = audit_of(audits, row)
        if (taste := _taste(audit, row)) in (_LIKES_LONG, _LIKES_SHORT):
            words = f"{taste} ({signed(row['value'])} a doubling)"
            yield Fault.on(row, FaultKind.LENGTH, words, size=audit.share_of_scale(row))


def _moves(audit: Audited) -> str:
    return f"twice the length moves a text's {audit.unit.removeprefix('mean ')} by"


def _against_labels(audits: Sequence[Audited], excess: pd.DataFrame) -> Iterator[Finding]:
    """Clear results share a sentence only where the same words are true of each."""
    tastes = [_taste(audit_of(audits, row), row) for row in records(excess)]
    groups = [f"{number} {taste}" for number, taste in zip(excess["setting"], tastes, strict=True)]
    subject = "On what twice the length gains with a judge beyond what it gains with the labels"
    told = Telling(
        say=partial(_exceeded, audits),
        subject=subject,
        reference="zero",
        is_share=False,
        matters=Matters.FAULT,
        looked_for="a taste for length beyond the labels'",
    )
    return told.findings(excess.assign(taste=tastes, group=groups))


def _taste(audit: Audited, excess: Row) -> str:
    """What a clear excess means, which depends on the sign of the judge's own effect."""
    effect = audit.figure("length_effect", excess["name"])
    if not (excess["clear"] and effect):
        return ""
    if excess["side"] > 0:
        if effect["low"] > 0:
            return _LIKES_LONG
        return "is kinder to long texts than the labels are"
    return _LIKES_SHORT if effect["high"] < 0 else "rewards length less than the labels do"


def _exceeded(audits: Sequence[Audited], row: Row) -> str:
    audit = audit_of(audits, row)
    gap = (
        f"the gain in {audit.unit.removeprefix('mean ')} for a text twice as long, less that by "
        f"{audit.labels} on the same {audit.items}, is {change(row)}"
    )
    if row["taste"]:
        return f"{row['name']}{audit.where} {row['taste']}: {gap}"
    return f"With {row['name']} as judge{audit.where}, {gap}"


def _without_labels(audits: Sequence[Audited], effects: pd.DataFrame) -> Iterator[Finding]:
    told = Telling(
        say=partial(_rewarded, audits),
        subject="On doubling a text's length",
        reference="no effect",
        is_share=False,
        looked_for="a taste for length",
    )
    for side, kind in ((1, "Longer"), (-1, "Shorter")):
        caveat = f"{kind} may be better: only enough labels can tell whether this is a bias."
        yield from replace(told, caveat=caveat).clear(effects[effects["side"] == side])
    yield from told.findings(effects[~effects["clear"]], has_others=bool(effects["clear"].any()))


def _rewarded(audits: Sequence[Audited], row: Row) -> str:
    audit = audit_of(audits, row)
    return f"With {row['name']} as judge{audit.where}, {_moves(audit)} {change(row)}"


def _effects(audit: Audited, effects: pd.DataFrame) -> Iterator[Finding]:
    """The plain effects of the judges that were set against the labels, and the labels' own."""
    if not len(effects):
        return
    rows = records(effects.sort_values("value", ascending=False, key=abs))
    each = [f"{signed(row['value'])} with {row['name']}" for row in rows]
    text = f"{_moves(audit).capitalize()} {largest(each)}{audit.where}."
    truths = audit.setting.judges[audit.setting.panel :]
    if len(truths) == 1 and (theirs := audit.figure("length_effect", truths[0])):
        text += f" With {audit.labels} it is {signed(theirs['value'])}."
    yield Finding(text=text, verdicts=behind(effects))


def _gains(audit: Audited, swayed: pd.DataFrame) -> Iterator[Finding]:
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
            text = (
                f"With {judge} as judge{audit.where}, length helps {author} most: at equal length "
                f"its {audit.unit} of {shown:.2f} would be {decimal(level)}."
            )
            yield Finding(text=text, verdicts=behind(pd.DataFrame([level])))


def _at_equal_length(audit: Audited) -> list[Block]:
    if (cells := audit.figures("length_adjusted"))["generator"].nunique() < 2:
        return []
    title = audit.title(f"Each author's {audit.unit} at equal length")
    return [Matrix(title=title, cells=cells, scale=audit.colours())]
