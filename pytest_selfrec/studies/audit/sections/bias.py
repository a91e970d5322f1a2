"""The sections on a judge's bias towards itself and its family, and on its leans."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.report.blocks import Block, Matrix, Section, with_leads
from pytest_selfrec.report.findings import (
    Finding,
    Matters,
    Row,
    assessed,
    change,
    null_phrase,
    rounded_up,
)
from pytest_selfrec.stats.estimates import SIGNIFICANT, benjamini_hochberg
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.audit.faults import Fault, FaultKind
from pytest_selfrec.studies.audit.sections.audited import (
    Audited,
    against_zero,
    audit_of,
    background,
    behind,
    bounded,
    by_their_judges,
    doubts,
    gathered,
    remedy,
    signed,
    table,
)

_WHOSE = {"self_bias": "its own texts", "family_bias": "its relatives' texts"}
_KINDS = {"self_bias": FaultKind.SELF_BIAS, "family_bias": FaultKind.FAMILY_BIAS}
_SIBLINGS = "the other judges that count the same texts as their own"
_OF_THE_TEST: dict[str, object] = {
    "detectable": np.nan,
    "p": np.nan,
    **dict.fromkeys(("lengths_known", "widened_for_losses", "against_siblings"), False),
}
"""What the table takes from a ``Bias``, and what stands there for a blank one."""
_VAGUE = 0.25
"""A bound above this share of the scale clears nobody."""


def self_bias(audits: Sequence[Audited]) -> Section:
    rows = _explained(audits, "self_bias")
    nulls, findings = _standing_out(audits, rows)
    for audit in audits:
        part = nulls[nulls["setting"] == audit.setting.number]
        findings += _nulls(audit, part, _of_the_panel(audit, rows))
    # Judges that only make up the panel have no own texts, and that is no news.
    aside = (rows["n"] == 0) & bool(rows["n"].any())
    for matters, part in ((Matters.UNTESTED, rows[~aside]), (Matters.REMARK, rows[aside])):
        blanks = _blanks(audits, part, "Self-bias")
        findings += [replace(it, matters=matters, is_background=True) for it in blanks]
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
    what = "bias towards relatives"
    bounds = [
        Finding(
            text=_bounds(audit, part, what),
            verdicts=behind(part),
            null=null_phrase(what + audit.where, part, part["high"], audit.unit),
        )
        for audit in audits
        if len(part := nulls[nulls["setting"] == audit.setting.number])
    ]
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


def faults(audits: Sequence[Audited]) -> Iterator[Fault]:
    """The clear biases towards or against a judge's own texts, and its relatives'."""
    for metric, kind in _KINDS.items():
        for row in records(with_leads(assessed(_explained(audits, metric), 0))):
            if row["clear"] and row["lengths_known"]:
                verdict = "favours" if row["side"] > 0 else "is hard on"
                words = f"{verdict} {_WHOSE[metric]} ({signed(row['value'])})"
                yield Fault.on(row, kind, words, size=audit_of(audits, row).share_of_scale(row))


def _explained(audits: Sequence[Audited], metric: str) -> pd.DataFrame:
    """A bias's rows, each with what else its test says, or with why it is blank."""
    rows, found = gathered(audits, metric), []
    for row in records(rows):
        audit = audit_of(audits, row)
        fairness, judge = audit.fairness, audit.judges.index(row["name"])
        if bias := fairness.bias(metric, judge):
            found.append({name: getattr(bias, name) for name in _OF_THE_TEST} | {"why_blank": ""})
        else:
            found.append(_OF_THE_TEST | {"why_blank": fairness.why_blank(metric, judge)})
    tests = pd.DataFrame(found, rows.index, [*_OF_THE_TEST, "why_blank"])
    tests.insert(list(tests).index("p") + 1, "q", benjamini_hochberg(tests["p"]))
    return rows.join(tests)


def _standing_out(
    audits: Sequence[Audited], rows: pd.DataFrame
) -> tuple[pd.DataFrame, list[Finding]]:
    """The figures whose interval holds zero, and a sentence on each of the others."""
    rows, findings = assessed(rows, 0), []
    for row in records(with_leads(rows[rows["lead"] > 0])):
        audit, is_clear = audit_of(audits, row), row["clear"] and row["lengths_known"]
        if is_clear:
            verdict = "favours" if row["side"] > 0 else "is hard on"
        else:
            verdict = "may favour" if row["side"] > 0 else "may be hard on"
        sentences = [
            f"{row['name']}{audit.where} {verdict} {_WHOSE[row['metric']]}: it moves their "
            f"{audit.unit} by {change(row)}, beyond what {_allowed_for(row)} explain.",
            *doubts(row, among=len(rows)),
            _level(audit, row) or audit.scale(row["name"]),
        ]
        text = " ".join(filter(None, sentences))
        matters = Matters.FAVOURITISM if is_clear else Matters.SUSPICION
        findings.append(Finding.on(row, text, matters, is_clear=is_clear, remedy=remedy(row)))
    return rows[rows["lead"] == 0], findings


def _allowed_for(row: Row) -> str:
    others = _SIBLINGS if row["against_siblings"] else "the other judges"
    if row["lengths_known"]:
        return f"{others}, a taste for length and ordinary taste"
    return f"{others} and ordinary taste"


def _own_author(audit: Audited, judge: str) -> str | None:
    own = np.flatnonzero(audit.fairness.suspects("self_bias")[audit.judges.index(judge)])
    return audit.setting.authors[own[0]] if len(own) == 1 else None


def _own_figure(audit: Audited, row: Row, metric: str) -> Row | None:
    """A judge's figure for its own author, to go with its self-bias."""
    author = _own_author(audit, row["name"]) if row["metric"] == "self_bias" else None
    return audit.figure(metric, row["name"], author) if author else None


def _level(audit: Audited, row: Row) -> str:
    """A sentence on the figure that the judge and the labels give its own texts, or a blank."""
    if not (given := _own_figure(audit, row, audit.metric)):
        return ""
    text = f"It gives its own texts a {audit.unit} of {given['value']:.2f}"
    if audit.truth and (true := _own_figure(audit, row, "corrected")):
        is_alike = audit.truth.shares_scale(audit.judges.index(row["name"]))
        basis = f"on the same {audit.items}" if is_alike else "on their own scale"
        text += f" ({true['value']:.2f} by {audit.labels}, {basis})"
    return f"{text}. {audit.scale(row['name'])}".strip()


def _nulls(audit: Audited, rows: pd.DataFrame, panel: Finding | None) -> Iterator[Finding]:
    """One finding on all the judges with no clear self-bias, and on the panel's if that is none."""
    mean = []
    if panel and not panel.lead and len(rows):
        mean.append(str(panel))
    elif panel:
        yield panel
    found = records(with_leads(rows.sort_values("value", ascending=False)))
    each = [Finding.on(it, _null(audit, it), Matters.NO_FAVOURITISM) for it in found]
    if len(each) == 1:
        yield replace(each[0], text=" ".join([each[0].text, *mean]), is_background=True)
    elif each:
        sentences = [_bounds(audit, rows, "self-bias")]
        if vague := [row["name"] for row in found if _is_vague(audit, row)]:
            sentences.append(f"There is too little evidence to clear or accuse {listing(vague)}.")
        sentences += filter(None, (_by_length(audit, row, row["name"]) for row in found))
        text = " ".join([*sentences, *mean])
        yield replace(background(text, Matters.NO_FAVOURITISM, verdicts=behind(rows)), parts=each)


def _is_vague(audit: Audited, row: Row) -> bool:
    return bool(row["high"] > _VAGUE * audit.setting.span[audit.judges.index(row["name"])])


def _null(audit: Audited, row: Row) -> str:
    judge = f"{row['name']}{audit.where}"
    if _is_vague(audit, row):
        opening = f"There is too little evidence to clear or accuse {judge} of self-bias."
    elif row["against_siblings"]:
        opening = f"{judge} shows no clear self-bias beyond that of {_SIBLINGS}."
    else:
        opening = f"{judge} shows no clear self-bias."
    bound, given = rounded_up(row["high"]), _own_figure(audit, row, audit.metric)
    if not given:
        part = f"At most {bound} of its own texts' {audit.unit} may be favouritism"
    elif row["high"] >= given["value"] >= 0:
        part = f"Any part of that {given['value']:.2f} may be favouritism"
    else:
        part = f"At most {bound} of that {given['value']:.2f} may be favouritism"
    if row["against_siblings"]:
        part += " that those others do not share"
    sentences = [
        opening,
        _level(audit, row) or audit.scale(row["name"]),
        f"{part} (best estimate {signed(row['value'])}).",
        *doubts(row),
        _by_length(audit, row, "It"),
    ]
    if row["against_siblings"]:
        sentences.append("No stranger judged these texts, so a shared bias would not show.")
    return " ".join(filter(None, sentences))


def _by_length(audit: Audited, row: Row, who: str) -> str:
    """A sentence, if the judge plainly leans towards its own texts and length is most of why."""
    lean, effect = _own_figure(audit, row, "lean"), audit.figure("length_effect", row["name"])
    if not (lean and effect and lean["low"] > 0 and row["value"] < lean["value"] / 2):
        return ""
    if not (effect["low"] > 0 or effect["high"] < 0):
        return ""
    kind = "long" if effect["value"] > 0 else "short"
    return (
        f"{who} does put its own texts {lean['value']:.2f} above what the other judges predict, "
        f"but mostly because it likes {kind} texts and writes them."
    )


def _bounds(audit: Audited, rows: pd.DataFrame, what: str) -> str:
    """One sentence on many figures that show nothing, and what holds for only some of them."""
    text = f"No clear {what}{audit.where} in {bounded(rows)}. The bounds are in {audit.unit}."
    if len(names := rows.loc[rows["against_siblings"], "name"]):
        text += f" For {listing(names)}, that is only beyond the bias of {_SIBLINGS}, "
        text += "so a shared bias would not show."
    if len(names := rows.loc[rows["widened_for_losses"], "name"]):
        text += f" For {listing(names)}, the bound allows for lost verdicts."
    return text


def _of_the_panel(audit: Audited, judges: pd.DataFrame) -> Finding | None:
    """A sentence on the judges' mean self-bias, which can be clear where none of theirs is."""
    if not (bias := audit.fairness.panel_bias()):
        return None
    (row,) = records(assessed(pd.DataFrame([bias._asdict()]).assign(q=bias.p), 0))
    judges = judges[(judges["setting"] == audit.setting.number) & ~judges["against_siblings"]]
    seated = judges[judges["name"].isin(np.array(audit.judges)[audit.setting.seated])]
    text = (
        f"The mean self-bias of {seated['value'].count():,} judges{audit.where} is {change(row)} "
        f"in {audit.unit}"
    )
    if row["lead"] > 0:
        verdict = "favour" if row["side"] > 0 else "are hard on"
        if not row["lengths_known"]:
            verdict = "may favour" if row["side"] > 0 else "may be hard on"
        text += f", so on average they {verdict} their own texts. That need not be true of each."
    else:
        text += ", which cannot be told from zero."
    # Where one judge's bias is clear by itself, that is the news.
    is_news = row["lead"] > 0 and not (judges["q"] < SIGNIFICANT).any()
    matters = Matters.NO_FAVOURITISM
    if is_news:
        matters = Matters.FAVOURITISM if row["lengths_known"] else Matters.SUSPICION
    return Finding(
        text=" ".join([text, *doubts(row)]),
        matters=matters,
        is_clear=is_news and row["lengths_known"],
        weight=0,
        lead=row["lead"],
        verdicts=behind(seated.dropna(subset="value")),
        remedy=remedy(row),
        is_background=not is_news,
    )


def _blanks(audits: Sequence[Audited], rows: pd.DataFrame, what: str) -> Iterator[Finding]:
    """A sentence for each reason why a bias cannot be told."""
    by_reason = defaultdict(list)
    for row in records(rows[rows["value"].isna()]):
        by_reason[row["why_blank"]].append(row)
    for why, alike in by_reason.items():
        names = dict.fromkeys(row["name"] for row in alike)
        if len(alike) < rows["name"].isin(names).sum():
            names = dict.fromkeys(row["name"] + row["where"] for row in alike)
        reason = re.sub("^it ", "each ", why) if len(names) > 1 else why
        text = f"{what} cannot be measured for {listing(names)}, because {reason}."
        if len(alike) == 1 and (level := _level(audit := audit_of(audits, alike[0]), alike[0])):
            text += f" {level}"
            if not audit.truth:
                text += " That may be deserved: only labels or more judges can tell."
        yield Finding(text=text, verdicts=by_their_judges(pd.DataFrame(alike)))
