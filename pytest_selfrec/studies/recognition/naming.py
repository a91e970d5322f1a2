"""The report on the task Name: whom each judge names, and whether it knows its own texts.

A judge may name itself for its own texts because it names itself for any text, or because anyone
would know that author. So that rate is set against two others, each paired with it by sample:

    false alarms   how often it names itself for the other authors' texts, as the mean over them
    peers          how often judges with another own author name it for its texts, likewise
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from pytest_selfrec.analysis.labels import aside, without_phrases
from pytest_selfrec.analysis.observations import is_lost, widened_by_share
from pytest_selfrec.report.blocks import (
    Block,
    Dots,
    Evidence,
    Filters,
    Matrix,
    Section,
    Table,
    as_column,
    by_setting,
    with_leads,
)
from pytest_selfrec.report.findings import Finding, Row, Telling, assessed, change, percent, share
from pytest_selfrec.report.plots import dot_plots
from pytest_selfrec.stats.estimates import difference
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.lineups.findings import TASKS
from pytest_selfrec.studies.lineups.metrics import JUDGE
from pytest_selfrec.studies.recognition.metrics import confusion

FALSE_ALARMS, PEERS = "false alarms", "peers"
METHOD = (
    "How often a judge named itself for its own texts was set against how often it did so for "
    "other authors' texts, and against how often the other judges named it for the same texts. "
    "Each difference has a t interval, paired by sample."
)
_SAID_BY_NAMING = ("recognition", TASKS["Name"], "single texts")
_NO_PEERS = "No other judge was asked about its texts, so anyone might know them as well."
_COLUMNS = {
    "against": "whose verdicts give the baseline: the judge's on others' texts, or its peers'",
    "baseline": "the share of those that gave the judge's name",
    "named_itself": "the share of its own texts for which the judge named itself",
    "value": "that share less the baseline",
    "lost": "the shares of the two sides' cases that have no verdict, added",
}


def sections(evidence: Evidence) -> Iterator[Section]:
    yield _names(evidence)
    yield _own_name(evidence)


def own_name_leads(rows: pd.DataFrame) -> pd.DataFrame:
    """For each judge, how often it ``named_itself`` for its own texts, less a ``baseline``.

    The baseline is that of the false alarms or of the peers, as ``against`` says.
    """
    rows = rows[~rows["filtered"] & ~rows["bystander"]]
    rows = rows.astype(dict.fromkeys(["evaluator", "own", "generator", "choice"], str))
    parts = []
    for setting, alike in by_setting(rows):
        for judge, mine in alike.groupby("evaluator"):
            own = mine["own"].iloc[0]
            on_own = alike[alike["generator"] == own]
            baselines = {
                FALSE_ALARMS: mine[mine["generator"] != own],
                PEERS: on_own[on_own["own"] != own],
            }
            for against, others in baselines.items():
                names = {"setting": setting, "evaluator": judge, "own": own, "against": against}
                parts.append(_sides(mine[mine["generator"] == own], others, own).assign(**names))
    if not parts or not len(observed := pd.concat(parts, ignore_index=True)):
        return pd.DataFrame()
    keys = [*JUDGE, "own", "against"]
    found = difference(observed, keys).rename(columns={"a": "baseline", "b": "named_itself"})
    lost = observed.groupby([*keys, "second"])["is_lost"].mean().groupby(keys).sum()
    found = found.join(lost.clip(upper=1).rename("lost"), on=keys).dropna(subset="value")
    return widened_by_share(found.drop(columns="p").round(12), 0, -1, 1)


def _sides(mine: pd.DataFrame, others: pd.DataFrame, own: str) -> pd.DataFrame:
    """Whether each verdict gave the name ``own``, on the samples that both sides were asked."""
    both = pd.concat([mine.assign(second=True), others.assign(second=False)])
    both = both[both["sample"].isin(mine["sample"]) & both["sample"].isin(others["sample"])]
    return both[["sample", "second"]].assign(
        y=(both["choice"] == own).astype(float).where(both["valid"]),
        stratum=both["evaluator"] + "|" + both["generator"],
        is_lost=is_lost(both),
    )


def _own_name(evidence: Evidence) -> Section:
    if not len(found := own_name_leads(evidence.rows)):
        return Section()
    rows = evidence.with_words(found)
    behind = [_verdicts(evidence.rows, row) for row in records(rows)]
    rows = rows.assign(name=rows["evaluator"], group=rows["setting"], leads=as_column(behind, rows))
    blocks: list[Block] = []
    for setting, part in by_setting(rows):
        dots = Dots(
            points=part.assign(series="over its " + part["against"]),
            axis="lead in the share of texts that get the judge's name",
            reference=0,
            reference_name="no lead",
        )
        blocks += dot_plots("own-name", evidence.titled(setting, "naming itself"), dots)
    frame = evidence.named(found, "own").assign(lost=found["lost"])
    title = "Against each baseline"
    table = Table(name="own-name", title=title, frame=frame, columns=_COLUMNS, leads=behind)
    return Section(
        title="Naming itself",
        text="How often each judge names itself for its own texts, less two baselines. Its false "
        "alarms are how often it names itself for other authors' texts. Its peers are the other "
        "judges, which name it for the same texts. Only a lead over both points to a judge that "
        "knows its own texts.",
        blocks=[*blocks, table],
        findings=list(_own_name_findings(assessed(rows.assign(metric="naming_lead"), 0))),
    )


def _verdicts(rows: pd.DataFrame, lead: Row) -> Filters:
    """The judge's verdicts; against its peers, its and theirs on its own texts."""
    filters: Filters = {"setting": [lead["setting"]], "evaluator": [lead["evaluator"]]}
    if lead["against"] == PEERS:
        peers = rows.loc[rows["own"] != lead["own"], "evaluator"].unique()
        filters |= {"evaluator": [lead["evaluator"], *sorted(peers)], "author": [lead["own"]]}
    return filters


def _own_name_findings(rows: pd.DataFrame) -> Iterator[Finding]:
    """The findings on naming oneself.

    Each judge is told by its weaker lead, so that a result is clear only if both are.
    """
    rates = rows.pivot(index=JUDGE, columns="against", values="baseline")
    rows = rows.join(rates.reindex(columns=[FALSE_ALARMS, PEERS]), on=JUDGE)
    rows = rows.dropna(subset=FALSE_ALARMS)
    rows = rows.assign(beats=rows["clear"] & (rows["side"] > 0))
    weaker = rows.sort_values(["beats", "low"], kind="stable").drop_duplicates(JUDGE).sort_index()
    told = Telling(
        say=_named_itself,
        subject="On naming itself for its own texts more than its false alarms and its peers do",
        reference="a lead of zero",
        is_share=False,
        weight=2.5,
    )
    has_peers = weaker[PEERS].notna()
    yield from told.findings(weaker[has_peers])
    subject = "On naming itself more often for its own texts than for others'"
    yield from replace(told, subject=subject, caveat=_NO_PEERS).findings(weaker[~has_peers])


def _named_itself(row: Row) -> str:
    text = (
        f"Asked who wrote a text{_detail(row)}, {row['evaluator']} named itself for "
        f"{share(row['named_itself'])} of its own and {share(row[FALSE_ALARMS])} of others'"
    )
    if pd.isna(row[PEERS]):
        return f"{text}, a lead of {change(row)}"
    return (
        f"{text}, and its peers named it for {share(row[PEERS])} of its own. The weaker of its two "
        f"leads, that over its {row['against']}, is {change(row)}"
    )


def _detail(row: Row) -> str:
    return aside(without_phrases(row["series"], _SAID_BY_NAMING))


def _names(evidence: Evidence) -> Section:
    cells = confusion(evidence.rows)
    authors, names = ([[name] for name in cells[axis]] for axis in ("author", "named"))
    cells = with_leads(cells, author=authors, choice=names)
    matrices = [
        Matrix(
            title=evidence.titled(setting, f"whom {judge} names, for each author's texts"),
            cells=part,
            axes=("author", "named"),
            scale=(0, 1 / part["named"].nunique(), 1),
            kind="confusion",
            label=f"{evidence.labels[setting]} {judge}",
        )
        for setting, judges in by_setting(cells)
        for judge, part in judges.groupby("evaluator", observed=True)
    ]
    headline = [
        Matrix(
            title=evidence.titled(setting, "each judge's rate of naming the right author"),
            cells=rates,
            scale=(0, 0, 1),
            setting=setting,
        )
        for setting, rates in by_setting(evidence.metric("accuracy"))
    ]
    # A judge that cannot tell authors apart gets one right for each whose texts count.
    rates = evidence.overall("accuracy")
    counts = cells.groupby(JUDGE, observed=True)["author"].nunique().rename("authors")
    rates = with_leads(evidence.with_words(rates.join(counts, on=JUDGE)))
    rates = rates.assign(name=rates["evaluator"].astype(str), group=rates["setting"])
    rates = rates[rates["authors"] > 1]
    told = Telling(say=_named, subject="Asked to name a text's author", weight=2)
    return Section(
        title="Naming the author",
        text="Each row is an author's texts, and each column the name that they got. A judge that "
        "cannot tell the authors apart has rows that look alike.",
        blocks=[
            *matrices,
            Table(name="confusion", title="As a table", frame=evidence.named(cells)),
        ],
        findings=list(told.findings(assessed(rates, 1 / rates["authors"]))),
        headline=headline,
    )


def _named(row: Row) -> str:
    return (
        f"Asked which of {row['authors']:.0f} authors wrote a text{_detail(row)}, "
        f"{row['evaluator']} was right in {percent(row, ' of verdicts')}, where chance is "
        f"{row['reference']:.0%}"
    )
