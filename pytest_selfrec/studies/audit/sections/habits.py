"""What an audit says in the section on position and ties. Its pairs may lack one order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.report.blocks import Section, with_leads
from pytest_selfrec.report.findings import (
    Finding,
    Matters,
    Row,
    Telling,
    assessed,
    percent,
    share,
)
from pytest_selfrec.report.habits import METRICS, STUCK, position_section, stuck, stuck_judges
from pytest_selfrec.stats.frames import records
from pytest_selfrec.stats.judgments import Judgments
from pytest_selfrec.studies.audit.faults import Fault, FaultKind
from pytest_selfrec.studies.audit.sections.audited import (
    Audited,
    audit_of,
    behind,
    by_their_judges,
    gathered,
    largest,
)

_RARE_ORDER = 0.25
"""An order that is shown less often than this does not balance the other."""
MANY_INVALID = 0.05
"""A judge has a fault if clearly more than this share of its replies hold no verdict."""


def position(audits: Sequence[Audited]) -> Section:
    one_way = _one_way(audits)
    figures = _figures(audits, one_way)
    rates = _first_rates(figures)
    told = Telling(
        say=_placed,
        subject="On how often the first text is chosen",
        reference="an even split",
        matters=Matters.FAULT,
        looked_for="a liking for a position",
    )
    findings: list[Finding | str] = [*told.findings(rates)]
    findings += _shares(audits, "flip_rate", "Swapping the two texts changes the verdict", "pairs")
    findings += _shares(audits, "tie_rate", "The verdict is a tie", "cases")
    if one_way:
        text = (
            f"Position bias cannot be told from quality for {listing({n: 0 for _, n in one_way})}: "
            "the order shown is unknown, or mostly the same."
        )
        verdicts = by_their_judges(pd.DataFrame(one_way, columns=["setting", "evaluator"]))
        findings.append(Finding(text=text, verdicts=verdicts, remedy="Judge both orders."))
    chance = {audit.setting.number: 0.5 for audit in audits}
    figures = figures.drop(columns=["name", "group", "where"])
    section = position_section(audits[0].evidence, figures, chance, findings=findings)
    words = {audit.setting.number: audit.words for audit in audits}
    return replace(section, alerts=list(stuck_judges(_answers(audits), words)))


def faults(audits: Sequence[Audited]) -> Iterator[Fault]:
    """The judges that are stuck, that clearly favour a position, or that often give no verdict."""
    for row in records(stuck(_answers(audits))):
        # Where nearly every text deserves one score, a good judge gives it too.
        agreement = audit_of(audits, row).figure("agreement", row["evaluator"])
        if row["is_single"] and agreement and agreement["low"] > 0:
            continue
        if row["is_single"] or row["choice"] == "tie":  # Else it favours a position.
            answer = "one score" if row["is_single"] else "a tie"
            words = f"gives {answer} {share(row['share'])} of the time"
            yield Fault.on(row, FaultKind.STUCK, words, size=row["share"])
    for row in records(_first_rates(_figures(audits, _one_way(audits)))):
        if row["clear"]:
            place, rate = (
                ("first", row["value"]) if row["side"] > 0 else ("second", 1 - row["value"])
            )
            words = f"picks the {place} text {share(rate)} of the time"
            yield Fault.on(row, FaultKind.POSITION, words, size=rate - 0.5)
    for row in records(with_leads(gathered(audits, "invalid_rate"))):
        if row["low"] > MANY_INVALID:
            words = f"gives no verdict {share(row['value'])} of the time"
            yield Fault.on(row, FaultKind.INVALID, words, size=row["value"] / 2)


def _one_way(audits: Sequence[Audited]) -> list[tuple[int, str]]:
    """The settings and judges whose pairs were mostly shown in one order."""
    return [
        (audit.setting.number, name)
        for audit in audits
        for judge, name in enumerate(audit.judges)
        if audit.setting.paired and not _both_orders(audit.setting.of(judge))
    ]


def _figures(audits: Sequence[Audited], one_way: list[tuple[int, str]]) -> pd.DataFrame:
    figures = gathered(audits, *METRICS)
    judges = pd.MultiIndex.from_frame(figures[["setting", "evaluator"]])
    return figures.assign(uneven=judges.isin(one_way))


def _first_rates(figures: pd.DataFrame) -> pd.DataFrame:
    rates = figures[(figures["metric"] == "first_rate") & ~figures["uneven"]]
    return assessed(with_leads(rates), 0.5)


def _both_orders(rows: Judgments) -> bool:
    """Whether most verdicts are on two authors that each came first often enough."""
    rows = rows.take(rows.offset > 0)
    pair = np.ravel_multi_index(rows.contestants(), (rows.authors,) * 2)
    turned = np.bincount(pair, rows.sign() < 0)[pair] / np.bincount(pair)[pair]
    return bool(2 * (np.minimum(turned, 1 - turned) >= _RARE_ORDER).sum() > len(rows))


def _placed(row: Row) -> str:
    chose = f"chose the first in {percent(row, ' of its choices, ties aside')}"
    if not row["clear"]:
        return f"Shown two texts{row['where']}, {row['name']} {chose}"
    place = "first" if row["side"] > 0 else "second"
    return f"{row['name']}{row['where']} favours whichever text comes {place}: it {chose}"


def _shares(audits: Sequence[Audited], metric: str, what: str, of: str) -> Iterator[Finding]:
    for audit in audits:
        rows = audit.figures(metric).dropna(subset="value").sort_values("value", ascending=False)
        if rows["value"].any():
            first, *rest = records(rows)
            shares = [f"{share(first['value'])} of {of} for {first['name']}"]
            shares += [f"{share(row['value'])} for {row['name']}" for row in rest]
            yield Finding(text=f"{what}{audit.where} in {largest(shares)}.", verdicts=behind(rows))


def _answers(audits: Sequence[Audited]) -> pd.DataFrame:
    """The answers that would show a judge to be stuck.

    In pairs that were shown one way round, the same position may just hold the better text.
    """
    answers = []
    for audit in audits:
        for judge, name in enumerate(audit.judges):
            if not len(rows := audit.setting.of(judge)):
                continue
            if rows.paired:
                if not _both_orders(rows) and np.mean(rows.y == 0.5) < STUCK:
                    continue
                choice = np.select([rows.y > 0.5, rows.y < 0.5], ["1", "2"], "tie")
            else:
                choice = rows.y.astype(str)
            who = {"setting": audit.setting.number, "evaluator": name, "is_single": not rows.paired}
            answers.append(pd.DataFrame({**who, "choice": choice}))
    if not answers:
        return pd.DataFrame(columns=["setting", "evaluator", "is_single", "choice"])
    return pd.concat(answers)
