"""Building a report from its verdicts: asking each study for its sections, and writing it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from pytest_selfrec.analysis.hooks import GENERIC_METRICS, Reporting, has_hook
from pytest_selfrec.analysis.labels import Key, listing, setting_labels, setting_words
from pytest_selfrec.analysis.summary import against_peers, described, figures_of, measured
from pytest_selfrec.analysis.verdicts import as_read, by_study, called, settings
from pytest_selfrec.core.files import write_atomically
from pytest_selfrec.core.speed import seldom_searched
from pytest_selfrec.core.text import one_line, plural
from pytest_selfrec.report import text
from pytest_selfrec.report.blocks import (
    Evidence,
    Matrix,
    Part,
    Plot,
    Section,
    Table,
    by_setting,
    leads_of,
    together,
)
from pytest_selfrec.report.decision import JUDGE_COLUMNS, in_markdown, in_terminal
from pytest_selfrec.report.findings import Finding, scores
from pytest_selfrec.report.folder import ALERTS, JUDGES
from pytest_selfrec.report.general import counts, glossary, mostly_invalid, quality
from pytest_selfrec.report.listing import list_verdicts
from pytest_selfrec.report.manifest import Manifest
from pytest_selfrec.report.methods import methods
from pytest_selfrec.report.page import Page, matrices_html, write_page
from pytest_selfrec.report.peers import self_against_peer
from pytest_selfrec.report.plots import font_warnings
from pytest_selfrec.report.seeds import seeds_section
from pytest_selfrec.report.tables import own_table, read_verdicts, write_csv
from pytest_selfrec.stats.estimates import Fitted
from pytest_selfrec.stats.frames import plain_strings

if TYPE_CHECKING:
    from pytest_selfrec.analysis.verdicts import Studies


def evidence_of(table: pd.DataFrame, manifest: Manifest) -> Evidence:
    """A checked table with its figures."""
    about, parts = settings(table), list(measured(table))
    return Evidence(
        rows=table,
        figures=figures_of(parts, table),
        fits=[part.fit for part in parts if isinstance(part, Fitted) and part.fit],
        settings=about,
        labels=setting_labels(about, table),
        words=setting_words(table),
        models=manifest.models,
        suites=manifest.records("suites"),
    )


def study_parts(evidence: Evidence) -> Iterator[Part]:
    """A part for each study in each suite, and one for what spans a study's suites."""
    for study, rows in by_study(evidence.rows):
        said, suites = study.vocabulary(), list(rows.groupby("suite", observed=True))
        title = said.title or rows["study"].iloc[0]
        whole = _narrowed(evidence, rows)
        spanning = called(study, study.across_suites, _with_blocks, whole)
        for suite, part in suites:
            sections = _sections(study, _narrowed(evidence, part) if len(suites) > 1 else whole)
            if len(suites) == 1:
                sections += spanning
            named = f"{title}, suite {suite!s}" if len(suites) > 1 and suite else title
            yield Part(title=named, question=said.question, sections=sections)
        if len(suites) > 1:
            yield Part(title=f"{title}, all suites", sections=spanning)


def general_sections(evidence: Evidence) -> Iterator[Section]:
    """The sections on all the studies together."""
    if len(leads := against_peers(evidence.rows, evidence.figures)):
        yield self_against_peer(evidence, leads)
    yield quality(evidence)


def _narrowed(evidence: Evidence, rows: pd.DataFrame) -> Evidence:
    """The evidence of some rows. Their settings are worded as if there were no others."""
    figures = evidence.figures[evidence.figures["setting"].isin(rows["setting"].unique())]
    words = setting_words(rows)
    return replace(evidence, rows=rows, figures=figures, settings=settings(rows), words=words)


def _sections(study: type[Reporting], evidence: Evidence) -> list[Section]:
    if study is Reporting:
        unknown = (
            f"No plugin here defines the study {evidence.rows['study'].iloc[0]}, so any figures "
            "and sections of its own are missing. Name its file with --plugin."
        )
        return [mostly_invalid(evidence), replace(_figures(evidence), warnings=[unknown])]
    own = called(study, study.sections_from, _with_blocks, evidence)
    if evidence.has_tuned_models:
        own.append(seeds_section(study, evidence))
    return [mostly_invalid(evidence), *own]


def default_sections(study: type[Reporting], evidence: Evidence) -> Iterator[Section]:
    """A section that shows each of a study's metrics, and then those of its ``sections``."""
    yield _figures(evidence)
    if has_hook(study, "sections"):
        summary = summary_of(evidence).reset_index(drop=True)
        summary = summary.astype({"evaluator": str, "generator": str})
        for section in called(study, study.sections, _with_blocks, as_read(evidence.rows), summary):
            yield replace(section, shown_alone=True)


def _figures(evidence: Evidence) -> Section:
    """A study's figures, of which we know only the names."""
    known = evidence.figures.dropna(subset="value")
    own = sorted(set(known["metric"]) - set(GENERIC_METRICS))
    matrices, findings = [], []
    for metric in (*own, "accuracy"):
        for setting, cells in by_setting(known[known["metric"] == metric]):
            label, most = evidence.labels[setting], max(1, cells["value"].abs().max())
            scale = (-most if cells["value"].min() < 0 else 0, 0, most)
            placed: dict[str, Any] = {"setting": setting, "kind": metric, "label": label}
            matrices.append(
                Matrix(title=evidence.titled(setting, metric), cells=cells, scale=scale, **placed)
            )
        for setting, rows in by_setting(evidence.overall(metric).dropna(subset="value")):
            said = evidence.titled(setting, f"{metric} is {scores(rows)}.")
            findings.append(Finding(text=said, verdicts=together(leads_of(rows))))
    return Section(
        title="Figures",
        text="Brackets hold 95% intervals. Accuracy is hits over hits and misses. What "
        "chance would give depends on the study.",
        blocks=matrices,
        findings=findings,
        headline=matrices,
    )


def _with_blocks(section: Any) -> Section:
    """A section that a hook gave, with its table and figure as blocks."""
    if not isinstance(section, Section):
        raise TypeError(f"it gave a {type(section).__name__}, not a Section")
    title, blocks = str(section.title), list(section.blocks)
    if section.figure is not None:
        figure = section.figure.figure  # What pandas' plot returns is a figure's axes.
        if not isinstance(figure, Figure):
            raise TypeError("its figure is not matplotlib's")
        blocks.append(Plot(kind=f"{title} figure", title=title, draw=lambda: figure))
    if section.table is not None:
        table = pd.DataFrame(section.table)
        unnamed = table.index.names == [None] and table.index.dtype.kind == "i"
        table = table.reset_index(drop=unnamed, allow_duplicates=False)
        table.columns = [" ".join(map(str, c)) if type(c) is tuple else str(c) for c in table]
        blocks.append(Table(name=f"{title} table", title=title, frame=table))
    text = str(section.text)
    return replace(section, title=title, text=text, blocks=blocks, table=None, figure=None)


def page_of(evidence: Evidence, manifest: Manifest) -> Page:
    """All that a report says, without its list of verdicts."""
    table, words = evidence.rows, evidence.words
    fonts = Section(warnings=font_warnings([*table["evaluator"].cat.categories, *words.values()]))
    closing = [*general_sections(evidence), manifest.section(), fonts]
    return Page(
        title=_title(evidence.settings),
        subtitle=_subtitle(table),
        parts=[
            *study_parts(evidence),
            Part(sections=[*closing, glossary(table, evidence.figures)]),
        ],
        words=words,
        key=Key.of(table, evidence.labels, words),
        gates=manifest.records("gates"),
        verdicts=len(table),
    )


def summary_of(evidence: Evidence) -> pd.DataFrame:
    """The rows of ``summary.csv``."""
    return described(evidence.figures.drop(columns=["samples", "effective_n"]), evidence.settings)


def _assemble(
    folder: Path, table: pd.DataFrame, out: Path, most_figures: int, home: Path | None
) -> Built:
    """The steps of a report, in order."""
    manifest = Manifest.read(folder)
    evidence = evidence_of(table, manifest)
    write_csv(summary_of(evidence), out / "summary.csv")
    page = page_of(evidence, manifest)
    if len(table):
        page = replace(page, listing=list_verdicts(folder, table, page.words, page.sections))
    with write_atomically(out / "summary.md") as stream:
        decided = {page.after_decisions: "\n\n".join(map(in_markdown, page.decisions()))}
        said = page.sentences()
        stream.write(text.markdown(page.title, said, page.headline(), counts(table), decided))
    built = opening_of(page, evidence, home)
    if len(built.candidates):
        write_csv(built.candidates, out / JUDGES)
    with write_atomically(out / "methods.md") as stream:
        stream.write(methods(evidence, manifest))
    write_page(page, out / "report.html", most_figures)
    return built


def _candidates(page: Page, about: pd.DataFrame) -> pd.DataFrame:
    """The rows of ``judges.csv``. A report with no labels has none."""
    frames = [it.candidates for it in page.decisions() if it.candidates is not None]
    if not frames:
        return pd.DataFrame(columns=[*about, *JUDGE_COLUMNS])
    rows = pd.concat(frames, ignore_index=True)
    settings = about.loc[rows["setting"]].reset_index(drop=True)
    return pd.concat([settings, rows[list(JUDGE_COLUMNS)]], axis=1)


def opening_of(page: Page, evidence: Evidence, home: Path | None = None) -> Built:
    """The page's opening as plain text, in the page's order."""
    said = {
        heading: "\n".join(one_line(line, 1000) for line in lines)
        for heading, lines in page.sentences().items()
    }
    decisions = "\n\n".join(in_terminal(it, home) for it in page.decisions())
    findings = "\n".join(filter(None, [said[ALERTS], said["Findings"]]))
    opening = [text.wrapped(findings), decisions]
    if decisions and page.after_decisions == "Findings":
        opening = [text.wrapped(said[ALERTS]), decisions, text.wrapped(said["Findings"])]
    headline = page.headline()
    shown = [*opening, text.terminal(headline, counts(evidence.rows)), said["Notes"]]
    return Built(
        terminal="\n\n".join(filter(None, shown)),
        matrix_html=matrices_html(headline),
        warnings="\n".join(f"Warning: {line}" for line in said["Warnings"].splitlines()),
        findings=findings,
        decisions=decisions,
        candidates=_candidates(page, evidence.settings),
    )


def _title(about: pd.DataFrame) -> str:
    names = sorted(set(about["suite"]) - {""}) or sorted(set(about["dataset"]) - {""})
    return f"selfrec report: {listing(names)}" if names else "selfrec report"


def _subtitle(table: pd.DataFrame) -> str:
    samples = len(table[["dataset", "sample"]].drop_duplicates())
    judges = table.loc[table["role"] != "truth", "evaluator"].nunique()
    counts = plural(len(table), "verdict"), plural(judges, "judge"), plural(samples, "sample")
    return "{} by {} on {}.".format(*counts)


class Built(NamedTuple):
    terminal: str
    """The decisions, the findings and the matrices as plain text."""
    matrix_html: str
    """The matrices as a fragment of HTML, for pytest-html."""
    warnings: str
    """The report's warnings as plain text, one a line."""
    findings: str
    """What spoils the findings, and then the findings, strongest first, one a line."""
    decisions: str
    """Which judge to use and what to do next, as plain text."""
    candidates: pd.DataFrame
    """The rows of ``judges.csv``."""


@seldom_searched()
def build_report(
    folder: Path,
    table: pd.DataFrame | None = None,
    *,
    figures: int = 16,
    out: Path | None = None,
    studies: Studies | None = None,
    home: Path | None = None,
) -> Built:
    """Write the summaries, ``methods.md``, ``judges.csv``, the page, figures and tables.

    They go in ``out``, or else beside the verdicts. Either is a draft of ``ReportFolder.replaced``.
    ``table`` spares a second reading, if the caller has it from ``read_verdicts([folder])`` or
    ``join_reports``. Figures are slow: one of each kind is drawn, then more up to ``figures``.
    With 0, none is drawn. ``home`` is the folder that the draft will become, which the
    terminal's next steps name.
    """
    if table is not None:
        return _assemble(folder, table, out or folder, figures, home)
    with plain_strings():
        table = read_verdicts([own_table(folder)], studies=studies)
        return _assemble(folder, table, out or folder, figures, home)
