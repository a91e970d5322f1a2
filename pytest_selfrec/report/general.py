"""The sections that every report has, whatever its studies.

One is on verdicts that are missing or cannot be trusted, and one is the key to the tables.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import COLUMNS, listing
from pytest_selfrec.analysis.verdicts import PLACE, by_study, condition_names, settings
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.report.blocks import (
    NO_REASON,
    Block,
    Evidence,
    Filters,
    Section,
    Table,
    together,
)
from pytest_selfrec.report.findings import (
    Finding,
    Row,
    places,
    share,
)
from pytest_selfrec.report.habits import CUT
from pytest_selfrec.stats.frames import Ints, groups, records, select

_MANY_INVALID = 0.1
_FEW_REPLIES = 20
"""A setting with fewer is not serious by itself."""
_LITTLE_MASS = 0.5
_COUNTS = {
    "role": "an evaluator is measured, a bystander wrote no text shown, and truth gives the labels",
    "invalid": "replies that held no verdict",
    "failed": "requests that got no reply",
    "filtered": "cases that were dropped before any judge saw them",
    "cut": "verdicts on a text that ended at its token cap",
    "mass": "the mean probability that the options had before they were normalised",
}


def counts(rows: pd.DataFrame) -> pd.DataFrame:
    """Each judge's verdicts in each setting, and how many are invalid or failed."""
    by = ("setting", "evaluator", "role")
    judge, first = groups(rows, by)

    def count(marked: pd.Series[bool]) -> Ints:
        return np.bincount(judge[marked.to_numpy()], minlength=len(first))

    return select(
        rows,
        by,
        first,
        verdicts=np.bincount(judge),
        invalid=count(rows["replied"] & ~rows["valid"]),
        failed=count(rows["failed"]),
        filtered=count(rows["filtered"]),
        cut=count(rows["cut"] > 0),
        mass=rows["mass"].groupby(judge).mean().to_numpy(),
    )


def _reasons(rows: pd.DataFrame) -> pd.DataFrame:
    lost = rows.loc[~rows["valid"] & ~rows["filtered"], ["outcome", "reason"]].astype(str)
    reasons = lost.groupby(["outcome", "reason"]).size().rename("verdicts").reset_index()
    return reasons.sort_values("verdicts", ascending=False, kind="stable")


def mostly_invalid(evidence: Evidence) -> Section:
    """The alert on judges with few readable replies, to stand above their study's findings."""
    rows = evidence.rows
    if rows["valid"].all():
        return Section()
    return Section(alerts=_invalid(evidence, counts(rows), _reasons(rows), mostly=True))


def quality(evidence: Evidence) -> Section:
    rows = evidence.rows
    if not len(rows):
        return Section(warnings=["There are no verdicts."])
    judges = counts(rows)
    leads = list(map(_of_role, records(judges)))
    frame = evidence.named(judges)
    blocks: list[Block] = [
        Table(name="counts", title="By judge", frame=frame, columns=_COUNTS, leads=leads)
    ]
    if len(reasons := _reasons(rows)):
        leads = [
            {"outcome": [row["outcome"]], "reason": [row["reason"] or NO_REASON]}
            for row in records(reasons)
        ]
        title = "Why verdicts were lost"
        blocks.append(Table(name="reasons", title=title, frame=reasons, leads=leads))
    dropped = rows.loc[rows["filtered"], ["reason", "dataset", "sample"]].drop_duplicates()
    samples = dropped.groupby("reason", observed=True).size().rename("samples").reset_index()
    findings = []
    if len(samples):
        leads = [{"outcome": ["filtered"], "reason": [it]} for it in samples["reason"]]
        title = "Dropped before judging"
        blocks.append(Table(name="filtered", title=title, frame=samples, leads=leads))
        why = listing(f"{n:,} ({reason.partition(': ')[2]})" for reason, n in samples.to_numpy())
        suites = rows.loc[rows["filtered"], "suite"].unique()
        where = f" of {listing(suites)}" if rows["suite"].nunique() > 1 and all(suites) else ""
        text = f"Samples{where} filtered out before judging: {why}."
        findings.append(Finding(text=text, verdicts={"outcome": ["filtered"]}))
    return Section(
        title="Invalid and failed verdicts",
        text="An invalid reply held no verdict, and a failed request got no reply. Neither counts "
        "as a miss.",
        blocks=blocks,
        findings=findings,
        marks={CUT: rows.index[rows["cut"] > 0]},
        warnings=[*_lookalikes(rows[rows["foreign"]]), *_warnings(evidence, judges, reasons)],
    )


def _of_judge(row: Row) -> Filters:
    return {"setting": [row["setting"]], "evaluator": [row["evaluator"]]}


def _of_role(row: Row) -> Filters:
    """All the verdicts behind a row of ``counts``."""
    return _of_judge(row) | {"role": [row["role"]]}


def _lookalikes(rows: pd.DataFrame) -> Iterator[str]:
    """Warnings on names typed two ways, each of which would silently split a figure in two."""
    for column in (*PLACE, "sample", "evaluator", "generator", *condition_names(rows)):
        spellings: dict[str, list[str]] = {}
        for name in sorted(rows[column].unique()):
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            spellings.setdefault(plain, []).append(name)
        if alike := next((names for names in spellings.values() if len(names) > 1), None):
            yield (
                f"{listing(map(repr, alike))} count as different values of {column}. "
                "If they are one, spell them alike."
            )


def _commonest(reasons: pd.DataFrame, outcome: str) -> str:
    common = reasons.loc[(reasons["outcome"] == outcome) & (reasons["reason"] != ""), "reason"]
    return (
        f" The commonest reason: {one_line(common.iloc[0], 200).rstrip('.')}."
        if len(common)
        else ""
    )


def _invalid(
    evidence: Evidence, judges: pd.DataFrame, reasons: pd.DataFrame, *, mostly: bool
) -> list[Finding]:
    """A sentence on the judges with a setting in which most replies are invalid, or else many.

    A judge's first figure is always its share over the whole suite.
    """
    if not judges["invalid"].any():
        return []
    replies = judges["verdicts"] - judges["failed"] - judges["filtered"]
    judges = judges.assign(suite=judges["setting"].map(evidence.settings["suite"]), replies=replies)
    by_judge = judges.groupby(["suite", "evaluator"], observed=True)
    totals = by_judge[["invalid", "replies"]].transform("sum")
    judges = judges.assign(
        share=judges["invalid"] / replies, overall=totals["invalid"] / totals["replies"]
    )
    serious = (judges["share"] >= 0.5) & ((replies >= _FEW_REPLIES) | (judges["overall"] >= 0.5))
    many = judges[(judges["share"] > _MANY_INVALID) & (serious == mostly)]
    if not len(many):
        return []
    worst = many.sort_values(["overall", "invalid"], ascending=False, kind="stable")
    worst = worst.drop_duplicates(["suite", "evaluator"])
    who = listing(_invalid_shares(evidence, row) for row in records(worst))
    how_many = "Most" if mostly and (worst["overall"] >= 0.5).all() else "Many"
    if not (worst["overall"] > _MANY_INVALID).all():
        how_many = "In some settings, many"
    text = (
        f"{how_many} replies are invalid for {who}. No verdict could be read from them, so the "
        f"rest may not be typical.{_commonest(reasons, 'invalid')}"
    )
    told = judges.merge(worst[["suite", "evaluator"]]).query("invalid > 0")
    verdicts = together(_of_judge(row) | {"outcome": ["invalid"]} for row in records(told))
    return [Finding(text=text, verdicts=verdicts)]


def _invalid_shares(evidence: Evidence, row: Row) -> str:
    """``a (16% overall, and 10 of 25 under "preference")``."""
    text = share(row["overall"])
    several = evidence.settings["suite"].nunique() > 1
    if several:
        text += f" in all of the suite {row['suite']}"
    if share(row["share"]) != share(row["overall"]):
        where = evidence.words[row["setting"]]
        text += "" if several else " overall"
        text += f', and {row["invalid"]:,} of {row["replies"]:,} under "{where}"'
    return f"{row['evaluator']} ({text})"


def _warnings(
    evidence: Evidence, judges: pd.DataFrame, reasons: pd.DataFrame
) -> list[Finding | str]:
    found: list[Finding | str] = []
    if failed := judges["failed"].sum():
        who = listing(judges.loc[judges["failed"] > 0, "evaluator"].unique())
        text = (
            f"No figure counts {plural(failed, 'failed verdict')} of {who}."
            f"{_commonest(reasons, 'error')}"
        )
        found.append(Finding(text=text, verdicts={"outcome": ["error"]}))
    found += _invalid(evidence, judges, reasons, mostly=False)
    if len(thin := judges[judges["mass"] < _LITTLE_MASS].sort_values("mass")):
        who = places(thin, evidence.words, "{mass:.0%}")
        text = (
            f"Little probability mass is on the options for {who}. Such a judge would rather say "
            "something else, so its choices mean less."
        )
        found.append(Finding(text=text, verdicts=together(map(_of_role, records(thin)))))
    return found


def glossary(table: pd.DataFrame, figures: pd.DataFrame) -> Section:
    rows = [("column", name, said) for name, said in COLUMNS.items()]
    for study, part in by_study(table):
        known, about = study.vocabulary(), settings(part)
        used = set(figures.loc[figures["setting"].isin(about.index), "metric"])
        rows += [("metric", name, said) for name, said in known.metrics.items() if name in used]
        rows += [
            (name, level, said)
            for name, levels in known.levels.items()
            for level, phrase in levels.items()
            if name in about and (about[name] == level).any()
            if (said := known.codes.get(level) or phrase)
        ]
    frame = pd.DataFrame(list(dict.fromkeys(rows)), columns=["kind", "code", "meaning"])
    return Section(
        title="Key to the tables",
        text="The tables' files, file names and test ids use these codes.",
        blocks=[Table(name="key", title="Codes, columns and metrics", frame=frame)],
    )
