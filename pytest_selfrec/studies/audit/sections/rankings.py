"""The section on the authors' order: by each judge, by the panel of strangers, and by labels.

Three figures appear, each under its own name. A judge's win rate or mean score is the plain one of
the summary. A standing is adjusted for the rivals and samples that each author met, and decides
the places. A corrected figure is the labels' own, estimated with the judges' help.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Block, Dots, Filters, Matrix, Section, together, with_leads
from pytest_selfrec.report.findings import Finding, Matters, decimal
from pytest_selfrec.report.plots import dot_plots
from pytest_selfrec.stats.frames import Floats, Ints, records
from pytest_selfrec.stats.judgments import Bools, Figures, Judgments
from pytest_selfrec.stats.labelled import FEWEST_LABELLED
from pytest_selfrec.stats.ranking import ahead, direct_leads, standings
from pytest_selfrec.studies.audit import blanks, marks
from pytest_selfrec.studies.audit.sections.audited import (
    Audited,
    background,
    behind,
    gathered,
    table,
)
from pytest_selfrec.studies.audit.truth import Truth

PANEL, LABELS = "the panel", "the labels"
STANDING, CORRECTED = "standing", "corrected"
_NAMED = 6
_HEADLINE_AUTHORS = 12
_HEADLINE_LETTERS = 80
_ENDS = ["value", "low", "high"]
_EVEN = 0.8
"""A judge with less than this share of the items, or an author of the samples, is named."""


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The authors in one order."""

    by: str
    figure: str
    """What decides the order: ``STANDING`` or ``CORRECTED``."""
    verdicts: Judgments
    """The verdicts or labels that it rests on."""
    rows: pd.DataFrame
    """The best first, each with its interval and the best and worst place that it may hold."""
    ahead: Bools
    """Whether each author is clearly ahead of each other one."""
    left_out: list[str]
    has_indirect_leads: bool
    """Whether some lead would be clear, but that the judges of both authors do not show it."""

    @property
    def is_a_judges(self) -> bool:
        return self.by not in (PANEL, LABELS)

    @property
    def column(self) -> str:
        """Its name over a column, or in a plot's key."""
        return self.by if self.is_a_judges else f"{self.by.removeprefix('the ')} ({self.figure})"


def section(audits: Sequence[Audited]) -> Section:
    blocks: list[Block] = []
    findings: list[Finding | str] = []
    headline, frames, unranked = [], [], list[Audited]()
    for audit in audits:
        judges, references = rankings(audit)
        for ranking in references or judges[:_NAMED]:
            text, verdicts = _sentence(audit, ranking), _verdicts(audit, ranking.by)
            findings.append(background(text, Matters.RANKING, verdicts=verdicts))
        if references:
            findings += _reversals(audit, judges, references[-1])
        if uneven := _coverage(audit):
            findings.append(background(uneven, Matters.RANKING, 0.5, audit.verdicts()))
        if every := [*judges, *references]:
            frames += [ranking.rows for ranking in every]
            groups = [every] if references else [[ranking] for ranking in judges]
            headline += [_headline(audit, group) for group in groups]
            blocks += _plots(audit, references or judges)
        else:
            unranked.append(audit)
        if len(cells := audit.figures(audit.metric)) > 1:
            title = audit.title(f"The {audit.unit} that each judge gives each author")
            saved: dict[str, Any] = {"kind": audit.metric, "label": audit.where}
            blocks.append(Matrix(title=title, cells=cells, scale=audit.colours(), **saved))
    if unranked:
        means = gathered(unranked, "score").dropna(subset="value")
        findings += _unranked(means)
        blocks = [*_means(means), *blocks]
    if frames:
        blocks += table(audits, "rankings", "Every ranking, with places", pd.concat(frames))
    given = gathered(audits, "win_rate", "score", "expected_score")
    return Section(
        title="Rankings",
        text="A win rate or a mean score is always the plain one. A standing is that figure "
        "adjusted for the rivals and samples that each author met. The panel's leaves out each "
        "judge's verdicts on its own and its relatives' texts. A corrected figure is the labels' "
        "own, made more precise by the judges' verdicts. A range of places spans the authors that "
        "cannot be told apart at 95%. The panel puts one author clearly above another only if the "
        "judges that are strangers to both do so.",
        blocks=[*blocks, *table(audits, "authors", "The plain means", given)],
        findings=findings,
        headline=headline,
    )


def rankings(audit: Audited) -> tuple[list[Ranking], list[Ranking]]:
    """Each judge's ranking, and then those to act on: the panel's and the labels'."""
    setting, panel = audit.setting, audit.fairness.panel
    judges = [
        _ranked(audit, name, rows, standings(rows), judge)
        for judge, name in enumerate(audit.judges)
        if len(rows := setting.of(judge))
    ]
    references = []
    if panel and panel.stranger.any():
        widest, votes = int(setting.span[: setting.panel].argmax()), panel.impartial()
        references.append(_ranked(audit, PANEL, votes, standings(votes), widest))
    if audit.truth and audit.truth.labelled:
        references.append(_by_the_labels(audit, audit.truth))
    return [it for it in judges if len(it.rows) > 1], [it for it in references if len(it.rows) > 1]


def _by_the_labels(audit: Audited, truth: Truth) -> Ranking:
    """By the corrected figures, if those can be compared; else by the labels' own standings.

    A blank answer needs no label. It weighs as much as the share of the other items that have one.
    """
    items = truth.items
    is_blank = np.bincount(truth.item, blanks.by_rule(audit.setting.rows)) > 0
    has_label = ~np.isnan(items.y) & ~is_blank
    items = replace(
        items,
        y=np.where(is_blank, truth.predictions(None)[1], items.y),
        weight=np.where(is_blank, max(has_label.sum(), 1) / max((~is_blank).sum(), 1), 1),
    )
    labels = items.take(~np.isnan(items.y))
    if not (is_blank.any() or _uneven_authors(audit)):
        found, margins = truth.standings(), np.full(items.authors, np.nan)
        for author, corrected in truth.by_panel.items():
            margins[author] = corrected.margin() if corrected else np.nan
        return _ranked(audit, LABELS, labels, found, -1, corrected=margins)
    found = standings(labels)
    found = replace(found, value=np.where(found.samples < FEWEST_LABELLED, np.nan, found.value))
    return _ranked(audit, LABELS, labels, found, -1)


def _verdicts(audit: Audited, by: str) -> Filters:
    """The filters for the verdicts by which a judge, the panel or the labels rank."""
    whose: dict[str, Filters] = {PANEL: {"mark": [marks.IMPARTIAL]}, LABELS: {"role": ["truth"]}}
    return {"setting": [audit.setting.number], **whose.get(by, {"evaluator": [by]})}


def _ranked(
    audit: Audited,
    by: str,
    verdicts: Judgments,
    figures: Figures,
    scale_of: int,
    corrected: Floats | None = None,
) -> Ranking:
    """``corrected`` has the margins of figures that are corrected ones, and not standings."""
    setting, figure, margin = audit.setting, STANDING, figures.margin()
    if corrected is not None:
        figure, margin = CORRECTED, corrected
    # The panel's authors have different judges, whose tastes could make a lead that none sees.
    clear = ahead(figures, direct_leads(verdicts) if by == PANEL else None)
    ends = np.clip([figures.value, figures.value - margin, figures.value + margin], 0, 1)
    value, low, high = setting.low[scale_of] + setting.span[scale_of] * ends
    columns = {
        "setting": setting.number,
        "ranked_by": by,
        "generator": setting.authors,
        "figure": figure,
        "value": value,
        "low": low,
        "high": high,
        "best_place": 1 + clear.sum(axis=0),
        "worst_place": np.count_nonzero(~np.isnan(value)) - clear.sum(axis=1),
        "samples": figures.samples,
        "leads": [_verdicts(audit, by) | {"author": [name]} for name in setting.authors],
    }
    # Rounded, or the order of equal authors would depend on the processor.
    rows = pd.DataFrame(columns).dropna(subset="value").round({"value": 10})
    judged = figures.samples > 0 if by not in (PANEL, LABELS) else audit.fairness.counts.any(axis=0)
    return Ranking(
        by=by,
        figure=figure,
        verdicts=verdicts,
        rows=rows.sort_values("value", ascending=False, kind="stable"),
        ahead=clear,
        has_indirect_leads=bool((ahead(figures) & ~clear).any()),
        left_out=[setting.authors[n] for n in np.flatnonzero(judged & np.isnan(value))],
    )


def _shown(audit: Audited, ranking: Ranking) -> pd.DataFrame:
    """A ranking's rows as a reader gets them. A judge's have its plain figures from the summary."""
    if not ranking.is_a_judges:
        return ranking.rows
    plain = audit.figures(audit.metric)
    plain = plain[plain["evaluator"] == ranking.by].set_index("generator")
    return ranking.rows.drop(columns=_ENDS).join(plain[_ENDS], on="generator")


def _figure_name(audit: Audited, ranking: Ranking) -> str:
    if ranking.is_a_judges:
        return audit.unit
    return STANDING if ranking.figure == STANDING else f"{CORRECTED} {audit.unit}"


def _sentence(audit: Audited, ranking: Ranking) -> str:
    places = []
    for row in records(_shown(audit, ranking)):
        place = " to ".join(map(str, dict.fromkeys([row["best_place"], row["worst_place"]])))
        detail = f" (place {place})" if ranking.ahead.any() else ""
        places.append(f"{row['generator']} {row['value']:.2f}{detail}")
    text = f"{_opening(audit, ranking)}: {listing(places, _NAMED)}."
    if not ranking.ahead.any():
        text += " None of these differences is clear."
    if ranking.has_indirect_leads:
        text += " Some of the gaps may come only from the authors' having different judges."
    if ranking.left_out:
        kind = "labels" if ranking.by == LABELS else "verdicts"
        text += f" Too few {kind} link {listing(ranking.left_out)} with these to rank them."
    return text


def _opening(audit: Audited, ranking: Ranking) -> str:
    """Who ranks, and by which figure."""
    met = f"the {'rivals' if audit.setting.paired else 'samples'} that each had"
    authors, figure = f"the authors{audit.where}", _figure_name(audit, ranking)
    if ranking.is_a_judges:
        if np.allclose(_shown(audit, ranking)["value"], ranking.rows["value"], atol=0.005):
            return f"{ranking.by} ranks {authors} by {figure}"
        return f"{ranking.by} gives {authors} these {figure}s, and places that allow for {met}"
    if ranking.figure == STANDING:
        figure += f" (the {audit.unit}, adjusted for {met})"
    if ranking.by == PANEL:
        return (
            f"With no judge voting on itself or its family, the panel ranks {authors} by {figure}"
        )
    return f"{audit.labels[0].upper()}{audit.labels[1:]} rank {authors} by {figure}"


def _reversals(audit: Audited, judges: list[Ranking], reference: Ranking) -> Iterator[Finding]:
    """Where a judge and the best ranking that there is are both sure, and disagree.

    Both are taken again on the items that they share, as other items may have other winners.
    """
    authors, said, leads = audit.setting.authors, [], []
    for ranking in judges:
        ours, theirs = _shared(ranking.verdicts, reference.verdicts)
        if not len(ours):
            continue
        turned = ahead(standings(ours)) & ahead(standings(theirs)).T
        if reference.by == PANEL:
            turned &= reference.ahead.T
        if ours.paired:
            turned &= _met(ours)
        if len(pairs := np.argwhere(turned)):
            above, below = pairs[0]
            text = f"{ranking.by} puts {authors[above]} above {authors[below]}"
            if len(pairs) > 1:
                text += f" (1 of its {len(pairs):,} reversals)"
            said.append(text)
            leads.append(
                _verdicts(audit, ranking.by) | {"author": [authors[above], authors[below]]}
            )
    if len(said) > 3:
        said[3:] = [f"and there are reversals by {plural(len(said) - 3, 'more judge')}"]
    if said:
        against = f"Clearly against {reference.by} on the same {audit.items}{audit.where}"
        yield background(f"{against}, {'; '.join(said)}.", Matters.RANKING, 0.5, together(leads))


def _unranked(means: pd.DataFrame) -> Iterator[Finding]:
    """The plain means, where no two authors were compared."""
    for judge, rows in means.groupby("evaluator"):
        found = records(rows.sort_values("value", ascending=False))
        each = listing((f"{decimal(it)} for {it['generator']}{it['where']}" for it in found), 8)
        text = f"{judge} gives a mean score of {each}."
        if rows["generator"].nunique() > 1:
            text += " Authors that share no sample are not ranked."
        yield background(text, Matters.RANKING, verdicts=behind(rows))


def _means(means: pd.DataFrame) -> Sequence[Block]:
    names = means["generator"] + means["where"]
    points = with_leads(means).assign(evaluator=names, series="by " + means["evaluator"])
    dots = Dots(points=points, axis="mean score", reference=0)
    return dot_plots("means", "The mean scores", dots)


def _plots(audit: Audited, shown: list[Ranking]) -> Sequence[Block]:
    parts = [_shown(audit, it).assign(series=f"by {it.column}") for it in shown]
    rows = pd.concat(parts, ignore_index=True)
    points = rows.assign(evaluator=rows["generator"])
    axis = " and ".join(dict.fromkeys(_figure_name(audit, it) for it in shown))
    middle = 0.5 if audit.setting.paired else float(rows["value"].mean())
    name = "an even match" if audit.setting.paired else "their mean"
    dots = Dots(points=points, axis=axis, reference=middle, reference_name=name)
    return dot_plots("ranking", audit.title("The authors in order"), dots)


def _headline(audit: Audited, every: list[Ranking]) -> Matrix:
    """The rankings side by side, in the order of the last. The judges' go if they do not fit."""
    if sum(len(it.column) + 2 for it in every) > _HEADLINE_LETTERS:
        every = [it for it in every if not it.is_a_judges] or every[-1:]
    # The panel cannot rank an author that every judge counts as its own.
    ranked = pd.concat([it.rows["generator"] for it in reversed(every)]).drop_duplicates()
    authors = ranked[:_HEADLINE_AUTHORS]
    cells = pd.concat([_shown(audit, it).set_index("generator").reindex(authors) for it in every])
    names = np.repeat([it.column for it in every], len(authors))
    rows = audit.setting.rows
    lost = {}
    for author in authors:
        shown = rows[(rows["first_author"] == author) | (rows["second_author"] == author)]
        lost[author] = int((shown["replied"] & ~shown["valid"]).sum()), int(shown["failed"].sum())
    which = "Each author's" if len(authors) == len(ranked) else "The best authors'"
    figures = dict.fromkeys(
        f"{_figure_name(audit, it)} by {'each judge' if it.is_a_judges and every[1:] else it.by}"
        for it in every
    )
    interval = "the interval of the last" if every[1:] else "its interval"
    return Matrix(
        title=audit.title(f"{which} {listing(figures)}, with {interval}"),
        cells=cells.reset_index().assign(ranked_by=names).drop(columns="setting"),
        axes=("generator", "ranked_by"),
        scale=audit.colours(),
        ordered=True,
        lost=lost,
    )


def _items(rows: Judgments) -> Ints:
    """A number for each verdict's item, which is a text, or a pair in either order."""
    shape = (rows.samples, rows.authors, rows.authors)
    return np.asarray(np.ravel_multi_index((rows.sample, *rows.contestants()), shape))


def _shared(one: Judgments, other: Judgments) -> tuple[Judgments, Judgments]:
    """Two sets of verdicts, each on only the items that both have."""
    ones, others = _items(one), _items(other)
    return one.take(np.isin(ones, others)), other.take(np.isin(others, ones))


def _met(pairs: Judgments) -> Bools:
    """Whether each author was ever shown with each other one."""
    found = np.zeros((pairs.authors, pairs.authors), dtype=bool)
    found[pairs.first, pairs.second] = found[pairs.second, pairs.first] = True
    return found


def _uneven_authors(audit: Audited) -> str:
    """The authors that never met some rivals, or lack many samples, as a clause; or a blank."""
    rows, names = audit.setting.asked, audit.setting.authors
    if rows.paired:
        rivals = rows.authors - 1
        whole = f"of {rivals:,} possible rivals"
        return _fewest(whole, "met", names, _met(rows).sum(axis=1), rivals)
    whole = f"of {rows.samples:,} samples"
    return _fewest(whole, "had a text on", names, rows.seen(), _EVEN * rows.samples)


def _uneven_judges(audit: Audited) -> str:
    rows = audit.setting.asked
    items = _items(rows)
    seen = np.array([len(np.unique(items[rows.judge == it])) for it in range(len(audit.judges))])
    total = len(np.unique(items[rows.judge < len(audit.judges)]))
    whole = f"of {total:,} {audit.items}"
    return _fewest(whole, "judged", audit.judges, seen, _EVEN * total)


def _fewest(whole: str, verb: str, names: Sequence[str], counts: Ints, enough: float) -> str:
    """``of 80 pairs, a and b judged only 20 to 35``: those with less than enough, least first."""
    short = [at for at in np.argsort(counts, kind="stable") if counts[at] < enough]
    if not short:
        return ""
    span = " to ".join(dict.fromkeys(f"{counts[at]:,}" for at in (short[0], short[-1])))
    return f"{whole}, {listing(names[at] for at in short)} {verb} only {span}"


def _coverage(audit: Audited) -> str:
    """What is uneven, and what follows from that; or a blank."""
    judges, authors = _uneven_judges(audit), _uneven_authors(audit)
    if not (judges or authors):
        return ""
    text = f"Coverage is uneven{audit.where}: {'; '.join(filter(None, [judges, authors]))}."
    figures = f"{audit.unit}s"
    if judges and audit.truth:
        figures += " and agreement"
    return f"{text} So plain {figures} rest on different {audit.items}: compare them with care."
