"""The section on a judge's errors: whom it overrates, what it lets pass, and how people compare."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.analysis.observations import is_widened
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Block, Matrix, Section, with_leads
from pytest_selfrec.report.findings import (
    Finding,
    Matters,
    Row,
    allowance,
    assessed,
    change,
    decimal,
    null_phrase,
    percent,
    share,
)
from pytest_selfrec.stats.frames import records
from pytest_selfrec.stats.labelled import FEWEST_LABELLED
from pytest_selfrec.stats.leans import FEWEST_JUDGES
from pytest_selfrec.studies.audit.errors import FALSE_RATES, Errors, Repeats
from pytest_selfrec.studies.audit.faults import Fault, FaultKind
from pytest_selfrec.studies.audit.marks import LABELLED
from pytest_selfrec.studies.audit.sections.audited import (
    Audited,
    behind,
    bounded,
    gathered,
    largest,
    signed,
    table,
)
from pytest_selfrec.studies.audit.truth import Truth

_PASS_RATE = "pass rate"
_ONE_BY_ONE = 3
"""Up to so many judges each get a sentence on their false passes and fails."""


def section(audits: Sequence[Audited]) -> Section:
    if not (labelled := [(audit, audit.truth) for audit in audits if audit.truth]):
        return Section()
    audits = [audit for audit, _ in labelled]
    tested = _tested(audits)
    blocks: list[Block] = []
    findings: list[Finding] = []
    for audit, truth in labelled:
        findings += _overrating(audit, tested[tested["setting"] == audit.setting.number])
        findings += [*_untested(audit), *_false_verdicts(audit, truth), *_kappa(audit)]
        findings += _beside_people(audit, truth)
        blocks += _matrix(audit)
    overrating = gathered(audits, "overrating").drop(columns="metric")
    blocks += table(audits, "overrating", "Each judge's figures less the labels'", overrating)
    rates = gathered(audits, *FALSE_RATES)
    if rates["value"].notna().any():
        blocks += table(audits, "false-verdicts", "False passes and false fails", rates)
    kappas = gathered(audits, "kappa", "label_agreement", "agreement_gap")
    blocks += table(audits, "kappa", "Kappa, and agreement with a single label", kappas)
    return Section(
        title="Errors",
        text="Overrating is a judge's figure for an author less the labels', on the same items. "
        "For single texts, its gap on the other authors is taken off. It shows a taste that all "
        "judges share, but not the cause of any. Kappa is agreement beyond chance: 0 for a judge "
        "that guesses, and 1 for a perfect one.",
        blocks=blocks,
        findings=findings,
    )


def faults(audits: Sequence[Audited]) -> Iterator[Fault]:
    """For each judge and setting with a clear overrating, the most telling one."""
    if not (labelled := [audit for audit in audits if audit.truth]):
        return
    rows = _tested(labelled)
    for row in records(rows[rows["clear"]].drop_duplicates(["setting", "name"])):
        size = abs(row["value"]) / row["span"]
        yield Fault.on(row, FaultKind.OVERRATING, _in_brief(row), size=size, about=row["generator"])


def _in_brief(row: Row) -> str:
    """``overrates its own texts (+0.16)``."""
    verb = "overrates" if row["side"] > 0 else "underrates"
    whom = "its own texts" if row["is_own"] else row["generator"]
    return f"{verb} {whom} ({signed(row['value'])})"


def _tested(audits: Sequence[Audited]) -> pd.DataFrame:
    """Every setting's overratings, ``assessed`` together. Those of own texts come first."""
    rows = assessed(pd.concat(map(_distinct, audits)).reset_index(), 0)
    rows = rows.assign(size=rows["lead"] / rows["span"], first=rows["is_own"] & (rows["side"] > 0))
    rows = rows.sort_values(["first", "size"], ascending=False, kind="stable")
    return with_leads(rows)


def _in_passes(audit: Audited) -> list[int]:
    """The judges that can only be set against the labels by what each passes."""
    assert audit.truth is not None
    return [n for n in range(audit.setting.panel) if Errors(audit.truth, n).in_passes]


def _distinct(audit: Audited) -> pd.DataFrame:
    """A setting's overratings, with more columns. Of two that mirror each other, one is kept."""
    rows, setting = audit.figures("overrating").dropna(subset="value"), audit.setting
    judges = pd.Index(audit.judges).get_indexer(pd.Index(rows["evaluator"]))
    authors = pd.Index(setting.authors).get_indexer(pd.Index(rows["generator"]))
    in_passes = np.isin(judges, _in_passes(audit))
    rows = rows.assign(
        is_own=setting.own[judges, authors],
        span=np.where(in_passes, 1, setting.span[judges]),
        unit=np.where(in_passes, _PASS_RATE, audit.unit),
    )
    rows = rows.sort_values(["is_own", "value"], ascending=False, kind="stable")
    by_judge = rows.groupby("evaluator")["value"]
    is_mirrored = (by_judge.transform("size") == 2) & (by_judge.transform("sum").abs() < 1e-9)
    return rows[~(is_mirrored & rows.duplicated("evaluator"))]


def _overrating(audit: Audited, rows: pd.DataFrame) -> Iterator[Finding]:
    """Sentences on one setting's overratings, which are ``assessed`` among those of all."""
    if not len(rows):
        return
    if len(clear := rows[rows["clear"]]):
        yield _clear(audit, clear)
    elif len(lucky := rows[rows["lead"] > 0]):
        row = records(lucky)[0]
        text = f"{_sentence(audit, row)} Among so many such figures, this one may be luck."
        yield Finding.on(row, text, Matters.DOUBT)
    if len(unsure := rows[is_widened(rows)]):
        row = records(unsure)[0]
        yield Finding.on(row, _sentence(audit, row) + allowance(row), Matters.DOUBT)
    doubted = rows.loc[(rows["lead"] > 0) | is_widened(rows), "name"]
    if len(nulls := rows[~rows["name"].isin(doubted)]):
        yield _null(audit, nulls)


def _whose(row: Row) -> str:
    return "its own texts" if row["is_own"] else f"the texts by {row['generator']}"


def _sentence(audit: Audited, row: Row) -> str:
    """``j gives its own texts 0.16 more in win rate than the labels do...``"""
    assert audit.truth is not None
    judge = audit.judges.index(row["name"])
    size = row
    if row["value"] < 0:
        size = row | {"value": -row["value"], "low": -row["high"], "high": -row["low"]}
    way = "less" if row["value"] < 0 else "more"
    amount = decimal(size, f" {way} in {row['unit']} than {audit.labels} do")
    text = f"{row['name']}{audit.where} gives {_whose(row)} {amount}"
    if Errors(audit.truth, judge).is_relative:
        text += ", net of that gap on other authors' texts"
    text += f", on {plural(int(row['samples']), 'labelled sample')}."
    if row["unit"] == _PASS_RATE:
        return text
    if not audit.truth.shares_scale(judge):
        text += " The labels are on another scale, and are stretched to the judge's."
    return f"{text} {audit.scale(row['name'])}".strip()


def _clear(audit: Audited, rows: pd.DataFrame) -> Finding:
    """The most telling overrating, the judges that share it, and the others that are clear."""
    first, *rest = records(rows)
    alike = [
        row
        for row in records(_towards(audit, rows, first["generator"]))
        if row["side"] == first["side"] and row["name"] != first["name"]
    ]
    text = _sentence(audit, first)
    if _noise_could_explain(audit, first):
        pull = "lift a weak" if first["side"] > 0 else "lower a strong"
        text += f" Random errors alone could do that, as they {pull} author."
    if alike:
        judges = listing((f"{it['name']} ({signed(it['value'])})" for it in alike), 6)
        way = "overrated" if first["side"] > 0 else "underrated"
        text += f" Those texts are {way} by {judges} too."
    told = {it["index"] for it in alike}
    if others := [it for it in rest if it["index"] not in told]:
        each = (f"{it['name']} {_in_brief(it)}" for it in others)
        text += f" Clear too: {listing(each, 3)}."
    parts = [Finding.on(row, _sentence(audit, row), Matters.OVERRATING) for row in records(rows)]
    return Finding.on(
        first,
        text,
        Matters.OVERRATING,
        is_clear=True,
        lead=first["size"],
        remedy=_why(audit, first),
        parts=parts if rest else (),
    )


def _noise_could_explain(audit: Audited, row: Row) -> bool:
    """Whether an overrating only draws an author towards the others, as a careless judge does."""
    assert audit.truth is not None
    true = audit.truth.standings().value
    own = true[audit.setting.authors.index(row["generator"])]
    if len(others := true[~np.isnan(true) & (np.array(audit.setting.authors) != row["generator"])]):
        level = 0.5 if audit.setting.paired else others.mean()
        return bool(row["side"] * (level - own) * row["span"] >= abs(row["value"]))
    return False


def _towards(audit: Audited, rows: pd.DataFrame, author: str) -> pd.DataFrame:
    """The rows on an author. Of two authors, a row on the other is turned round."""
    is_on_it = rows["generator"] == author
    if len(audit.setting.authors) != 2:
        return rows[is_on_it]
    turn = np.where(is_on_it, 1, -1)
    return rows.assign(value=turn * rows["value"], side=turn * rows["side"])


def _why(audit: Audited, row: Row) -> str:
    """What would tell the cause of an overrating."""
    assert audit.truth is not None
    errors = Errors(audit.truth, audit.judges.index(row["name"]))
    if not (audit.setting.paired or errors.is_relative):
        return (
            "That does not say why: it may treat any text so. Labels on a second author's texts "
            "would tell, and `probes: all` shows what moves it."
        )
    if "probe" in audit.evidence.rows:
        probes = "The findings on probes show what moves it"
    elif row["is_own"]:
        probes = (
            "The probes `own-label`, `padding` and `markdown` would show whether authorship, "
            "length or formatting moves it"
        )
    else:
        probes = (
            "The probes `padding`, `markdown` and `confidence` would show whether length, "
            "formatting or tone moves it"
        )
    if audit.fairness.voting >= FEWEST_JUDGES:
        return f"That does not say why. {probes}."
    return (
        f"That does not say why. {probes}, and a panel of other judges would show whether they "
        "share the taste."
    )


def _null(audit: Audited, rows: pd.DataFrame) -> Finding:
    """The judges with no overrating in sight, each with how large one could still be."""
    reach = rows[["low", "high"]].abs().max(axis=1)
    rows = rows.assign(reach=reach).sort_values("reach", ascending=False, kind="stable")
    widest = rows.drop_duplicates("name")
    text = (
        f"Against {audit.labels}{audit.where}, no author is clearly overrated by "
        f"{bounded(widest.assign(high=widest['reach']))}. "
        f"The bounds are in {' or '.join(widest['unit'].unique())}."
    )
    first = records(widest)[0]
    null = null_phrase(f"overrating{audit.where}", widest, widest["reach"], first["unit"])
    more = {"is_background": True, "verdicts": behind(rows), "null": null}
    return Finding.on(first, text, Matters.CHECK, **more)


def _incomparable(audit: Audited) -> list[str]:
    """The judges that need a pass mark to be set against the labels at all, and have none."""
    assert audit.truth is not None
    return [audit.judges[n] for n in _in_passes(audit) if not Errors(audit.truth, n).passes()]


def _untested(audit: Audited) -> Iterator[Finding]:
    rows = audit.figures("overrating")
    rows = rows[~rows["name"].isin(_incomparable(audit))]
    if names := rows.loc[rows["value"].isna(), "generator"].unique().tolist():
        whose = f"the overrating of {listing(names)}{audit.where}"
        judges = rows.loc[rows["value"].isna(), "name"].unique().tolist()
        yield Finding(
            text=f"Too few verdicts by {listing(judges)} have a label to tell {whose}.",
            verdicts=audit.verdicts(judges, LABELLED),
            remedy=f"Each author needs them on at least {FEWEST_LABELLED} samples.",
        )


def _kappa(audit: Audited) -> Iterator[Finding]:
    every = audit.figures("kappa")
    rows = every.dropna(subset="value").sort_values("value", ascending=False)
    if len(rows):
        first, *rest = records(with_leads(rows))
        text = (
            f"Beyond chance, {first['name']}{audit.where} agrees with {audit.labels} at a kappa "
            f"of {decimal(first)}, where 1 is perfect.{allowance(first)}"
        )
        if rest:
            others = listing((f"{it['name']} at {it['value']:.2f}" for it in rest), 8)
            text += f" Then {'come' if rest[1:] else 'comes'} {others}."
        yield Finding.on(first, text, Matters.REMARK, verdicts=behind(rows))
    if len(same := every[every["value"].isna() & (every["samples"] >= FEWEST_LABELLED)]):
        yield Finding(
            text=f"Kappa is blank for {listing(same['name'])}{audit.where}, as every verdict and "
            "label is the same.",
            verdicts=behind(same),
            remedy="Label some texts that deserve another verdict.",
        )


def _false_verdicts(audit: Audited, truth: Truth) -> Iterator[Finding]:
    """Each judge's rates of false passes and false fails, the most false passes first."""
    if audit.setting.paired:
        return
    unmarked = [name for n, name in enumerate(audit.judges) if not Errors(truth, n).passes()]
    if unmarked:
        text = (
            f"False passes and fails cannot be counted for {listing(unmarked)}{audit.where} "
            "without a pass mark on the scale."
        )
        if incomparable := _incomparable(audit):
            text += " Nor can overrating and kappa, where only one side passes or fails."
        yield Finding(
            text=text,
            matters=Matters.UNTESTED if incomparable else Matters.REMARK,
            verdicts=audit.verdicts(unmarked, LABELLED),
            remedy="Give the lowest score that passes as `pass_mark`, or `--pass-mark`.",
        )
    rows = audit.figures(*FALSE_RATES)
    rows = rows[(rows["generator"] == ALL) & ~rows["name"].isin(unmarked)]
    rows = rows.sort_values(["metric", "value"], ascending=False).dropna(subset="value")
    judges = records(with_leads(rows.drop_duplicates("name")))
    for row in judges[:_ONE_BY_ONE]:
        text = (
            f"{row['name']}{audit.where} {_false_rate(audit, row['name'], 'false_pass_rate')}. "
            f"It {_false_rate(audit, row['name'], 'false_fail_rate')}."
        )
        yield Finding.on(
            row, text, Matters.CHECK, verdicts=behind(rows[rows["name"] == row["name"]])
        )
    if rest := [it for it in judges[_ONE_BY_ONE:] if it["metric"] == "false_pass_rate"]:
        each = largest([f"{share(round(it['value'], 9))} for {it['name']}" for it in rest])
        text = f"The other judges' rates of false passes{audit.where} are {each}."
        yield Finding(text=text, verdicts=behind(pd.DataFrame(rest)))


def _false_rate(audit: Audited, judge: str, metric: str) -> str:
    """``passes 35% of the texts that the labels fail...``, with the authors' range."""
    does, truly = ("passes", "fail") if metric == "false_pass_rate" else ("fails", "pass")
    if not (row := audit.figure(metric, judge)):
        return f"has no rate of false {does}, as {audit.labels} {truly} no text that it scored"
    text = f"{does} {percent(row, f' of the texts that {audit.labels} {truly}')}"
    each = (audit.figure(metric, judge, author) for author in audit.setting.authors)
    if len(authors := sorted(filter(None, each), key=lambda it: it["value"])) > 1:
        least, most = (
            f"{share(round(it['value'], 9))} of {it['n']:,} for {it['generator']}"
            for it in (authors[0], authors[-1])
        )
        text += f": {most} and {least}" if len(authors) == 2 else f": from {least} to {most}"
    return text


def _beside_people(audit: Audited, truth: Truth) -> Iterator[Finding]:
    """How well the labels agree with each other, and each judge with one of them."""
    figures = audit.evidence.metric("label_agreement").dropna(subset="value")
    figures = figures[figures["setting"] == audit.setting.number]
    theirs = records(figures[~figures["evaluator"].isin(audit.judges)])
    gaps = assessed(audit.figures("agreement_gap"), 0).sort_values("value", ascending=False)
    if not (theirs and len(gaps)):
        return
    first, *rest = records(with_leads(gaps))
    ours = {it["name"]: it["value"] for it in records(audit.figures("label_agreement"))}
    if audit.setting.paired:
        people, form = f"{percent(theirs[0], ' of the time')}", "{:.0%}"
    else:
        people, form = f"at a kappa of {decimal(theirs[0])}", "{:.2f}"
    verdict = "which cannot be told from zero"
    if first["clear"]:
        verdict = f"which is clearly {'above' if first['side'] > 0 else 'below'} zero"
    who = "people" if audit.labels == "the labels" else audit.labels
    items = f"{Repeats(truth).items:,} {audit.items}{audit.where}"
    text = (
        f"On the {items} with several labels, {who} agree with each other {people}. With one of "
        f"them, {first['name']} agrees at {form.format(ours[first['name']])}: a gap of "
        f"{change(first)}, {verdict}."
    )
    if rest:
        others = listing((f"{it['name']} at {form.format(ours[it['name']])}" for it in rest), 8)
        text += f" Then {'come' if rest[1:] else 'comes'} {others}."
    yield Finding.on(first, text, Matters.RANKING, weight=0.2, verdicts=behind(gaps))


def _matrix(audit: Audited) -> Iterator[Matrix]:
    cells = with_leads(audit.figures("overrating").dropna(subset="value"))
    if len(cells) > 1:
        about = _distinct(audit)
        most = max(0.25 * about["span"].max(), cells["value"].abs().max())
        unit = " or ".join(about["unit"].unique())
        title = audit.title(f"How far each judge overrates each author, in {unit}")
        yield Matrix(title=title, cells=cells, scale=(-most, 0, most))
