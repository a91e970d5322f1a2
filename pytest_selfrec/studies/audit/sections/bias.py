"""The sections on a judge's bias towards itself and its family, and on its leans."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.report.blocks import Block, Finding, Matrix, Section
from pytest_selfrec.report.findings import Row, assessed, decimal
from pytest_selfrec.report.parts import records
from pytest_selfrec.stats.estimates import benjamini_hochberg
from pytest_selfrec.studies.audit.sections.audited import (
    CANNOT_TELL,
    CLEAR_BIAS,
    NO_BIAS,
    Audited,
    against_zero,
    audit_of,
    bounded,
    gathered,
    rounded_up,
    signed,
    table,
)

_WHOSE = {"self_bias": "its own texts", "family_bias": "its relatives' texts"}
_ONE_BY_ONE = 10
"""Up to so many figures each get a sentence, even where they show nothing."""
_VAGUE = 0.25
"""A bound above this share of the scale clears nobody."""


def self_bias(audits: Sequence[Audited]) -> Section:
    rows = _explained(audits, "self_bias")
    nulls, findings = _standing_out(audits, rows)
    for audit in audits:
        part = nulls[nulls["setting"] == audit.setting.number]
        if rows["value"].count() <= _ONE_BY_ONE:
            part = part.sort_values("value", ascending=False)
            findings += [
                Finding(_null(audit, row), NO_BIAS, is_background=True) for row in records(part)
            ]
        elif len(part):
            findings.append(Finding(_bounds(part, "self-bias"), NO_BIAS, is_background=True))
    # Judges that only make up the panel have no own texts, and that is no news.
    aside = (rows["n"] == 0) & bool(rows["n"].any())
    for strength, part in ((CANNOT_TELL, rows[~aside]), (0, rows[aside])):
        findings += [
            Finding(text, strength, is_background=True)
            for text in _blanks(audits, part, "Self-bias")
        ]
    title = "How far each judge favours its own texts"
    return Section(
        title="Self-bias",
        text="A judge may rate its own texts highly because they are good. Its self-bias is what "
        "it adds to them beyond what the other judges predict and its taste for length explains. "
        "The interval also covers how far judges lean towards strangers, so a bar that misses "
        "zero is more than ordinary taste. Detectable is the smallest bias that this panel would "
        "find four times in five.",
        blocks=[
            *against_zero(audits, "self_bias", title, "added to its own texts"),
            *table(audits, "self-bias", "By judge", rows.drop(columns="metric")),
        ],
        findings=findings,
    )


def family_bias(audits: Sequence[Audited]) -> Section:
    rows = _explained(audits, "family_bias")
    nulls, findings = _standing_out(audits, rows)
    bounds = [_bounds(part, "bias towards relatives") for _, part in nulls.groupby("setting")]
    title = "How far each judge favours its relatives' texts"
    return Section(
        title="Family bias",
        text="The same test, for the texts of other models of the judge's family.",
        blocks=[
            *against_zero(audits, "family_bias", title, "added to its relatives' texts"),
            *table(audits, "family-bias", "By judge", rows.drop(columns="metric")),
        ],
        findings=[*findings, *bounds, *_blanks(audits, rows, "Bias towards relatives")],
    )


def leans(audits: Sequence[Audited]) -> Section:
    blocks: list[Block] = []
    for audit in audits:
        if len(cells := audit.figures("lean")):
            most = max(0.25 * audit.setting.span.max(), cells["value"].abs().max())
            title = audit.title(f"Each judge's lean towards each author, in {audit.unit}")
            blocks.append(Matrix(title=title, cells=cells, scale=(-most, 0, most)))
    return Section(
        title="Leans",
        text="A lean is a judge's figure for an author less what the other judges predict, given "
        "how lenient and how sharp it is. Every judge has some, so a star here is a taste, and no "
        "proof of self-bias.",
        blocks=blocks,
    )


def _explained(audits: Sequence[Audited], metric: str) -> pd.DataFrame:
    """A bias's rows, each with the smallest that would be found, or else with why it is blank."""
    rows, found, why = gathered(audits, metric), [], []
    for row in records(rows):
        audit = audit_of(audits, row)
        fairness, judge = audit.fairness, audit.judges.index(row["name"])
        bias = fairness.bias(metric, judge)
        found.append((bias.detectable, bias.p) if bias else (np.nan, np.nan))
        why.append("" if bias else fairness.why_blank(metric, judge))
    detectable, p = np.reshape(found, (-1, 2)).T
    return rows.assign(detectable=detectable, p=p, q=benjamini_hochberg(p), why_blank=why)


def _standing_out(
    audits: Sequence[Audited], rows: pd.DataFrame
) -> tuple[pd.DataFrame, list[Finding]]:
    """The figures whose interval holds zero, and a sentence on each of the others."""
    rows, findings = assessed(rows, 0), []
    for row in records(rows[rows["lead"] > 0]):
        audit, whose = audit_of(audits, row), _WHOSE[row["metric"]]
        if row["clear"]:
            verdict = "favours" if row["side"] > 0 else "is hard on"
        else:
            verdict = "may favour" if row["side"] > 0 else "may be hard on"
        level = _level(audit, row)
        length = ", its taste for length" * bool(audit.figure("length_effect", row["name"]))
        text = (
            f"{row['name']}{audit.where} {verdict} {whose}: it moves their {audit.unit} by "
            f"{'+' * (row['side'] > 0)}{decimal(row)}, beyond what the other judges{length} "
            f"and ordinary taste explain.{f' {level}.' * bool(level)}"
        )
        luck = f" Among {len(rows):,} such figures, this one may be luck." * (not row["clear"])
        findings.append(Finding(text + luck, CLEAR_BIAS + row["clear"] + min(row["lead"], 0.9)))
    return rows[rows["lead"] == 0], findings


def _own_author(audit: Audited, judge: str) -> str | None:
    own = np.flatnonzero(audit.fairness.suspects("self_bias")[audit.judges.index(judge)])
    return audit.setting.authors[own[0]] if len(own) == 1 else None


def _level(audit: Audited, row: Row) -> str:
    """``It gives its own texts a win rate of 0.86 (0.82 by people's labels)``, or a blank."""
    judge = row["name"]
    author = _own_author(audit, judge) if row["metric"] == "self_bias" else None
    if not author or not (given := audit.figure(audit.metric, judge, author)):
        return ""
    text = f"It gives its own texts a {audit.unit} of {given['value']:.2f}"
    truth = audit.truth
    if truth and (true := truth.by_panel.get(audit.setting.authors.index(author))):
        text += f" ({truth.low + truth.span * np.clip(true.value, 0, 1):.2f} by {audit.labels})"
    return text


def _null(audit: Audited, row: Row) -> str:
    judge, level = row["name"], _level(audit, row)
    bound = f"at most {rounded_up(row['high'])}"
    if row["high"] > _VAGUE * audit.setting.span[audit.judges.index(judge)]:
        opening = (
            f"There is too little evidence to clear or accuse {judge}{audit.where} of self-bias"
        )
    else:
        opening = f"{judge}{audit.where} shows no clear self-bias"
    if level:
        adds = f"{level}, and favouritism adds {bound} to that"
    else:
        adds = f"Favouritism adds {bound} to its own texts' {audit.unit}"
    return f"{opening}. {adds} (best estimate {signed(row['value'])}).{_by_length(audit, row)}"


def _by_length(audit: Audited, row: Row) -> str:
    """A sentence, if the judge plainly leans towards its own texts and length is most of why."""
    lean = audit.figure("lean", row["name"], _own_author(audit, row["name"]) or "")
    effect = audit.figure("length_effect", row["name"])
    if not (lean and effect and lean["low"] > 0 and row["value"] < lean["value"] / 2):
        return ""
    if not (effect["low"] > 0 or effect["high"] < 0):
        return ""
    kind = "long" if effect["value"] > 0 else "short"
    return (
        f" It does put them {lean['value']:.2f} above what the other judges predict, but mostly "
        f"because it likes {kind} texts and writes them."
    )


def _bounds(rows: pd.DataFrame, what: str) -> str:
    return f"No clear {what}{rows['where'].iloc[0]} in {bounded(rows)}."


def _blanks(audits: Sequence[Audited], rows: pd.DataFrame, what: str) -> Iterator[str]:
    """A sentence for each reason why a bias cannot be told."""
    by_reason = defaultdict(list)
    for row in records(rows[rows["value"].isna()]):
        by_reason[row["why_blank"]].append(row)
    for why, alike in by_reason.items():
        names, first = dict.fromkeys(row["name"] for row in alike), alike[0]
        if len(alike) < rows["name"].isin(names).sum():
            names = dict.fromkeys(row["name"] + row["where"] for row in alike)
        reason = re.sub("^it ", "each ", why) if len(names) > 1 else why
        text = f"{what} cannot be measured for {listing(names)}, because {reason}."
        level = len(alike) == 1 and _level(audit_of(audits, first), first)
        yield f"{text} {level}, which may be deserved." if level else text
