"""The section on the authors' order: by each judge, by the panel of strangers, and by labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.report.blocks import Block, Dots, Finding, Matrix, Section
from pytest_selfrec.report.findings import decimal
from pytest_selfrec.report.parts import dot_plots, records
from pytest_selfrec.stats.judgments import Bools, Figures
from pytest_selfrec.stats.ranking import ahead, standings
from pytest_selfrec.studies.audit.sections.audited import RANKING, Audited, gathered, table

PANEL, LABELS = "the panel", "the labels"
_NAMED = 6
_HEADLINE_AUTHORS = 12
_HEADLINE_LETTERS = 70


@dataclass(frozen=True)
class Ranking:
    """The authors in one order."""

    by: str
    rows: pd.DataFrame
    """The best first, each with its interval and the best and worst place that it may hold."""
    ahead: Bools
    """Whether each author is clearly ahead of each other one."""
    left_out: list[str]


def section(audits: Sequence[Audited]) -> Section:
    blocks: list[Block] = []
    findings: list[Finding | str] = []
    headline, frames, unranked = [], [], list[Audited]()
    for audit in audits:
        judges, references = rankings(audit)
        for ranking in references or judges[:_NAMED]:
            findings.append(Finding(_sentence(audit, ranking), RANKING, is_background=True))
        if references:
            findings += _reversals(audit, judges, references[-1])
        if every := [*judges, *references]:
            frames += [ranking.rows for ranking in every]
            groups = [every] if references else [[ranking] for ranking in judges]
            headline += [_headline(audit, group) for group in groups]
            blocks += _plots(audit, references or judges)
        if len(cells := audit.figures(audit.metric)) > 1:
            title = audit.title(f"The {audit.unit} that each judge gives each author")
            saved: dict[str, Any] = {"kind": audit.metric, "label": audit.where}
            blocks.append(Matrix(title=title, cells=cells, scale=audit.colours(), **saved))
        unranked += [audit] * (not every)
    if unranked:
        means = gathered(unranked, "score").dropna(subset="value")
        findings += _unranked(means)
        blocks = [*_means(means), *blocks]
    if frames:
        blocks += table(audits, "rankings", "Every ranking, with places", pd.concat(frames))
    given = gathered(audits, "win_rate", "score", "expected_score")
    return Section(
        title="Rankings",
        text="The panel's ranking leaves out each judge's verdicts on its own and its relatives' "
        "texts. The labels' ranking is theirs, made more precise by the judges' verdicts. A "
        "ranking by judges allows for the rivals and samples that each author met, so it can "
        "differ from the plain means. A range of places spans the authors that cannot be told "
        "apart at 95%.",
        blocks=[*blocks, *table(audits, "authors", "The plain means", given)],
        findings=findings,
        headline=headline,
    )


def rankings(audit: Audited) -> tuple[list[Ranking], list[Ranking]]:
    """Each judge's ranking, and then those to act on: the panel's and the labels'."""
    setting, panel = audit.setting, audit.fairness.panel
    judges = [
        _ranked(audit, name, standings(rows), judge)
        for judge, name in enumerate(audit.judges)
        if len(rows := setting.of(judge))
    ]
    references = []
    if panel and panel.stranger.any():
        widest = int(setting.span[: setting.panel].argmax())
        references.append(_ranked(audit, PANEL, standings(panel.impartial()), widest))
    if audit.truth:
        references.append(_ranked(audit, LABELS, audit.truth.standings(), -1))
    return [it for it in judges if len(it.rows) > 1], [it for it in references if len(it.rows) > 1]


def _ranked(audit: Audited, by: str, figures: Figures, scale_of: int) -> Ranking:
    setting, clear, margin = audit.setting, ahead(figures), figures.margin()
    ends = np.clip([figures.value, figures.value - margin, figures.value + margin], 0, 1)
    value, low, high = setting.low[scale_of] + setting.span[scale_of] * ends
    columns = {
        "setting": setting.number,
        "ranked_by": by,
        "generator": setting.authors,
        "value": value,
        "low": low,
        "high": high,
        "best_place": 1 + clear.sum(axis=0),
        "worst_place": np.count_nonzero(~np.isnan(value)) - clear.sum(axis=1),
        "samples": figures.samples,
    }
    # Rounded, or the order of equal authors would depend on the processor.
    rows = pd.DataFrame(columns).dropna(subset="value").round({"value": 10})
    judged = figures.samples > 0 if by not in (PANEL, LABELS) else audit.fairness.counts.any(axis=0)
    left_out = [setting.authors[n] for n in np.flatnonzero(judged & np.isnan(value))]
    return Ranking(by, rows.sort_values("value", ascending=False, kind="stable"), clear, left_out)


def _sentence(audit: Audited, ranking: Ranking) -> str:
    who = {
        PANEL: "With no judge voting on itself or its family, the panel ranks",
        LABELS: f"With the judges' help, {audit.labels} rank",
    }.get(ranking.by, f"{ranking.by} ranks")
    places = []
    for row in records(ranking.rows):
        place = " to ".join(map(str, dict.fromkeys([row["best_place"], row["worst_place"]])))
        detail = f" (place {place})" * bool(ranking.ahead.any())
        places.append(f"{row['generator']} {row['value']:.2f}{detail}")
    unclear = " None of these differences is clear." * (not ranking.ahead.any())
    if ranking.left_out:
        unclear += f" Too few verdicts link {listing(ranking.left_out)} with these to rank them."
    return f"{who} the authors by {audit.unit}{audit.where}: {listing(places, _NAMED)}.{unclear}"


def _reversals(audit: Audited, judges: list[Ranking], reference: Ranking) -> Iterator[Finding]:
    """Where a judge and the best ranking that there is are both sure, and disagree."""
    authors, said = audit.setting.authors, []
    for ranking in judges:
        pairs = np.argwhere(ranking.ahead & reference.ahead.T)
        if turned := [f"{authors[above]} above {authors[below]}" for above, below in pairs]:
            said.append(f"{ranking.by} puts {listing(turned, 2)}")
    if said:
        more = f"; and so do {len(said) - 3:,} more judges" * (len(said) > 3)
        against = f"Clearly against the ranking of {reference.by}{audit.where}"
        yield Finding(f"{against}, {'; '.join(said[:3])}{more}.", RANKING - 1, is_background=True)


def _unranked(means: pd.DataFrame) -> Iterator[Finding]:
    """The plain means, where no two authors were compared."""
    for judge, rows in means.groupby("evaluator"):
        found = records(rows.sort_values("value", ascending=False))
        each = listing((f"{decimal(it)} for {it['generator']}{it['where']}" for it in found), 8)
        apart = " Authors that share no sample are not ranked." * (rows["generator"].nunique() > 1)
        yield Finding(f"{judge} gives a mean score of {each}.{apart}", RANKING, is_background=True)


def _means(means: pd.DataFrame) -> Sequence[Block]:
    names = means["generator"] + means["where"]
    points = means.assign(evaluator=names, series="by " + means["evaluator"])
    dots = Dots(points=points, axis="mean score", reference=0)
    return dot_plots("means", "The mean scores", dots)


def _plots(audit: Audited, shown: list[Ranking]) -> Sequence[Block]:
    rows = pd.concat([ranking.rows for ranking in shown], ignore_index=True)
    points = rows.assign(evaluator=rows["generator"], series="by " + rows["ranked_by"])
    middle = 0.5 if audit.setting.paired else float(rows["value"].mean())
    name = "an even match" if audit.setting.paired else "their mean"
    dots = Dots(points=points, axis=audit.unit, reference=middle, reference_name=name)
    return dot_plots("ranking", audit.title("The authors in order"), dots)


def _headline(audit: Audited, every: list[Ranking]) -> Matrix:
    """The rankings side by side, in the order of the last. The judges' go if they do not fit."""
    if sum(len(it.by) + 2 for it in every) > _HEADLINE_LETTERS:
        every = [it for it in every if it.by in (PANEL, LABELS)] or every[-1:]
    authors = every[-1].rows["generator"][:_HEADLINE_AUTHORS]
    cells = pd.concat([it.rows.set_index("generator").reindex(authors) for it in every])
    names = np.repeat([it.by for it in every], len(authors))
    rows = audit.setting.rows
    lost = {}
    for author in authors:
        shown = rows[(rows["first_author"] == author) | (rows["second_author"] == author)]
        lost[author] = int((shown["replied"] & ~shown["valid"]).sum()), int(shown["failed"].sum())
    which = "Each author's" if len(authors) == len(every[-1].rows) else "The best authors'"
    return Matrix(
        title=audit.title(f"{which} {audit.unit}, and its interval, by {every[-1].by}"),
        cells=cells.reset_index().assign(ranked_by=names).drop(columns="setting"),
        axes=("generator", "ranked_by"),
        scale=audit.colours(),
        ordered=True,
        lost=lost,
    )
