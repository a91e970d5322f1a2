"""Whether an A/B result can be trusted: one sentence for each setting that has two authors."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Section
from pytest_selfrec.report.findings import Finding, Matters, Row, decimal
from pytest_selfrec.stats.frames import records
from pytest_selfrec.stats.labelled import FEWEST_LABELLED, Corrected
from pytest_selfrec.studies.audit import blanks
from pytest_selfrec.studies.audit.marks import LABELLED
from pytest_selfrec.studies.audit.sections.audited import Audited
from pytest_selfrec.studies.audit.truth import Truth

_FOUR_IN_FIVE = 1.43
"""A lead of so many margins is found four times in five."""
_HOPELESS = 100_000
"""More labelled items than anybody would buy."""
_EVEN = 1e-9
_TRUSTED = "be trusted?"

Sides = dict[int, list[tuple[str, str]]]
"""The judges that put the first author ahead (1), behind (-1) or level (0), with their figures."""


def section(audits: Sequence[Audited]) -> Section:
    contests = [it for it in audits if len(it.setting.authors) == 2]
    return Section(findings=[_finding(it, it.truth) for it in contests if it.truth])


def in_brief(finding: Finding) -> Finding:
    """The question and its answer alone, for a first screen."""
    question, mark, rest = finding.text.partition(_TRUSTED)
    return replace(finding, text=f"{question}{mark}{rest.partition(':')[0]}: the findings say why.")


def _finding(audit: Audited, truth: Truth) -> Finding:
    sides = _sides(audit)
    question, judged = f"Can this A/B result{audit.where} {_TRUSTED}", _said(audit, sides)
    verdicts: dict[str, Sequence[Any]] = {"setting": [audit.setting.number], "mark": [LABELLED]}
    first, second = (truth.by_panel.get(author) for author in (0, 1))
    if not (first and second):
        text = (
            f"{question} Not yet: {judged}, which cannot be checked until each author has labels "
            f"on {FEWEST_LABELLED} samples or more."
        )
        return Finding(text=text, matters=Matters.AB_RESULT, verdicts=verdicts)
    estimate = first if audit.setting.paired else first.less(second)
    lead, margin = _lead(audit, truth, estimate)
    is_random = not any(map(truth.not_random, range(audit.setting.panel)))
    is_settled = is_random and abs(lead) > margin
    leader = audit.setting.authors[int(lead < 0)]
    row = _figure(audit, abs(lead), margin)
    amount = f"with a win rate of {decimal(row)}" if audit.setting.paired else f"by {decimal(row)}"
    if not (audit.setting.paired or all(map(truth.shares_scale, range(audit.setting.panel)))):
        amount += " on their own scale"
    corrected = f"{leader} {'leads' if is_settled else 'is ahead'} {amount}"
    if abs(lead) < _EVEN:
        corrected = f"they are level, at {decimal(row)}"
    answer = "Not yet"
    if is_settled:
        answer = "Yes" if np.sign(lead) in sides else "No"
        if answer == "Yes" and len(sides) > 1:
            answer = "Not from every judge"
        ending = "and it takes no more labels to settle that"
    elif is_random:
        ending = f"which is not settled: {_wanted(audit, truth, estimate, abs(lead), margin)}"
    else:
        ending = "but only labels that are drawn at random can settle it, and these seem not to be"
    errors = "its errors are" if len(audit.judges) == 1 else "their errors are"
    return Finding(
        text=f"{question} {answer}: {judged}; once {errors} corrected by {audit.labels}, "
        f"{corrected}, {ending}.",
        matters=Matters.AB_REVERSED if is_settled and answer != "Yes" else Matters.AB_RESULT,
        is_clear=is_settled,
        who=audit.judges[0] if len(audit.judges) == 1 else "",
        what="corrected",
        value=row["value"],
        interval=(row["low"], row["high"]),
        verdicts=verdicts,
    )


def _sides(audit: Audited) -> Sides:
    sides = defaultdict(list)
    for judge in audit.judges:
        first, second = (audit.figure(audit.metric, judge, it) for it in audit.setting.authors)
        if first and second:
            lead = first["value"] - second["value"]
            figure = max(first["value"], second["value"]) if audit.setting.paired else abs(lead)
            sides[int(np.sign(round(lead, 9)))].append((judge, f"{figure:.2f}"))
    return dict(sides)


def _said(audit: Audited, sides: Sides) -> str:
    """``j puts a ahead of b with a win rate of 0.62``, for each side that some judge takes."""
    said = []
    for side, found in sorted(sides.items(), key=lambda it: -len(it[1])):
        ahead, behind = audit.setting.authors[:: side or 1]
        judges = f"{listing(name for name, _ in found)} {'put' if found[1:] else 'puts'}"
        figures = sorted((figure for _, figure in found), key=float)
        span = " to ".join(dict.fromkeys([figures[0], figures[-1]]))
        if side == 0:
            said.append(f"{judges} {ahead} level with {behind}")
        elif audit.setting.paired:
            said.append(f"{judges} {ahead} ahead of {behind} with a win rate of {span}")
        else:
            said.append(f"{judges} {ahead} ahead of {behind} by {span} in mean score")
    return ", while ".join(said) or "no judge scored both authors"


def _lead(audit: Audited, truth: Truth, estimate: Corrected) -> tuple[float, float]:
    """The first author's corrected lead, with blank answers counted, and its margin.

    For pairs it is the win rate less a half.
    """
    setting = audit.setting
    figures = []
    for author, found in truth.by_panel.items():
        assert found is not None
        ends = truth.low + truth.span * (found.value + found.margin() * np.array([0, -1, 1]))
        figures.append(setting.figure("corrected", 0, author, (*ends, 0, 0)))
    rows = audit.evidence.rows[audit.evidence.rows["setting"] == setting.number]
    first, second = records(blanks.with_blanks(pd.DataFrame(figures), rows))
    margins = [max(it["high"] - it["value"], it["value"] - it["low"]) for it in (first, second)]
    if setting.paired:
        return first["value"] - 0.5, margins[0]
    margin = math.hypot(*margins) if blanks.by_rule(rows).any() else truth.span * estimate.margin()
    return first["value"] - second["value"], float(margin)


def _figure(audit: Audited, lead: float, margin: float) -> Row:
    """The leader's corrected win rate, or its lead in score, ready to be worded."""
    even = 0.5 if audit.setting.paired else 0
    ends = even + lead + margin * np.array([0, -1, 1])
    value, low, high = map(float, ends.clip(0, 1) if audit.setting.paired else ends)
    return {"value": value, "low": low, "high": high, "reference": even, "lead": lead - margin}


def _wanted(audit: Audited, truth: Truth, estimate: Corrected, lead: float, margin: float) -> str:
    """The labels that would settle a lead of this size four times in five, as a clause."""
    have, items = truth.labelled, len(truth.items)
    margins = estimate.margin(np.arange(have, items + 1) / have) * margin / estimate.margin()
    enough = _FOUR_IN_FIVE * margins <= lead
    if enough.any():
        more = plural(int(enough.argmax()), "more label")
        return f"about {more} would settle a lead of this size"
    needed = items * (_FOUR_IN_FIVE * margins[-1] / max(lead, _EVEN)) ** 2
    if needed > _HOPELESS:
        return "no likely number of labels would settle so small a lead"
    lacking = float(f"{math.ceil(needed) - have:.2g}")
    return (
        f"a lead of this size takes about {plural(int(lacking), 'more label')}, for which more "
        "samples must be judged"
    )
