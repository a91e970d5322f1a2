"""Writing sections out: one HTML file that works offline, with its verdicts, figures and tables."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from pytest_selfrec.analysis.labels import Key
from pytest_selfrec.core.files import write_atomically
from pytest_selfrec.core.text import plural
from pytest_selfrec.report import latex, plots
from pytest_selfrec.report.blocks import Block, Matrix, Part, Plot, Section, Table
from pytest_selfrec.report.decision import Decision, Entry
from pytest_selfrec.report.findings import (
    Finding,
    Matters,
    as_findings,
    few,
    ranked,
    ranked_together,
)
from pytest_selfrec.report.folder import ALERTS, gate_sentences
from pytest_selfrec.report.listing import Listing
from pytest_selfrec.report.tables import csv_lines, write_csv
from pytest_selfrec.report.templates import source, template
from pytest_selfrec.report.text import coloured, dot_rows, query, tabulated

_MOST_CELLS = 30_000
_CELLS_A_SECTION = 18_000
_MOST_MATRICES = 48
_MOST_PICTURE_BYTES = 3_000_000
_MOST_CSV_BYTES = 1_500_000
_CELLS_A_CSV = 20_000
_NARROWEST = 0.8
"""A picture shrinks to this share of its width, where its smallest letters can still be read."""
_TABLE_ROWS = 150
_MOST_WARNINGS = 32


@dataclass(frozen=True, kw_only=True)
class Page:
    """All that a report's page shows."""

    title: str
    subtitle: str
    parts: Sequence[Part]
    words: Mapping[int, str] = field(default_factory=dict)
    """Each setting's name, by which the listing is filtered."""
    key: Key = field(default_factory=Key)
    gates: Sequence[Mapping[str, Any]] = ()
    listing: Listing | None = None
    verdicts: int = 0

    @property
    def sections(self) -> list[Section]:
        return [section for part in self.parts for section in part.sections]

    @property
    def titled(self) -> list[Part]:
        """The parts that are about one study."""
        return [part for part in self.parts if part.title]

    def headline(self) -> list[Matrix]:
        """The matrices for the terminal and ``summary.md``."""
        several = len(self.titled) > 1
        return [
            replace(matrix, title=f"{part.title}. {matrix.title}") if several else matrix
            for part in self.parts
            for section in part.sections
            for matrix in section.headline
        ]

    def picture(self) -> Plot | None:
        """The plot that stands beside the findings, unless they are of several suites."""
        blocks = (block for section in self.sections for block in section.blocks)
        plots = (block for block in blocks if isinstance(block, Plot) and block.dots)
        return next(plots, None) if len(self.titled) < 2 else None

    def gated(self) -> str:
        """What the gates' metrics mean."""
        names = "".join(str(gate.get("name")) for gate in self.gates)
        known = [
            f"{it} is the judge's {said}"
            for it, said in self.key.metrics.items()
            if f"/{it}/" in names
        ]
        return f"Here {'; '.join(known)}. Brackets hold 95% intervals." if known else ""

    def opening(self) -> dict[str, list[Finding]]:
        """What the report opens with, by heading."""
        several = len(self.titled) > 1
        studies = [
            _under(part.title, section) if several else section
            for part in self.titled
            for section in part.sections
        ]
        general = [section for part in self.parts if not part.title for section in part.sections]
        warnings = [text for section in [*studies, *general] for text in section.warnings]
        return {
            # The run's own come last in the page, and first here.
            ALERTS: as_findings(text for it in [*general, *studies] for text in it.alerts),
            "Gates": as_findings(gate_sentences(self.gates)),
            "Findings": self._findings(general),
            "Warnings": few(warnings, _MOST_WARNINGS),
            "Notes": as_findings(text for section in self.sections for text in section.notes),
        }

    def _findings(self, general: Sequence[Section]) -> list[Finding]:
        if len(self.titled) < 2:
            return ranked(section.findings for section in self.sections)
        studies = [(part.title, list(map(_told_in, part.sections))) for part in self.titled]
        return ranked_together(studies, (section.findings for section in general))

    def decisions(self) -> list[Decision]:
        """Each study's decision, if it ends in one."""
        several = len(self.titled) > 1
        return [
            replace(it, title=f"{part.title}: {it.title.lower()}") if several else it
            for part in self.titled
            for section in part.sections
            if (it := section.decision)
        ]

    @property
    def after_decisions(self) -> str:
        """The heading of the opening that follows the decisions. Those of several studies stand
        after the findings, which give each study its turn."""
        return "Warnings" if len(self.titled) > 1 else "Findings"

    def sentences(self) -> dict[str, list[str]]:
        """The opening as plain text."""
        return {heading: list(map(str, said)) for heading, said in self.opening().items()}

    def link(self, finding: Finding | Entry) -> str:
        """The query that lists the verdicts of a finding or a cell, or a blank."""
        return query(finding.verdicts, self.words if self.listing else None)


def _told_in(section: Section) -> list[Finding | str]:
    """A section's findings, led by its decision's first answer if that is a choice."""
    answers = section.decision.answers[:1] if section.decision else ()
    return [*(it for it in answers if it.matters == Matters.CHOICE), *section.findings]


def _under(title: str, section: Section) -> Section:
    """The section's warnings and alerts, opened by the title of its part."""
    return Section(
        warnings=[replace(it, text=f"{title}: {it.text}") for it in as_findings(section.warnings)],
        alerts=[replace(it, text=f"{title}: {it.text}") for it in as_findings(section.alerts)],
    )


def matrices_html(matrices: Sequence[Matrix]) -> str:
    """A few matrices that need no style sheet, for another tool's page."""
    grids = [coloured(matrix, plots.MOST_ROWS) for matrix in matrices[:8]]
    return template("matrices.html").render(grids=grids, rest=len(matrices) - len(grids))


def write_page(page: Page, path: Path, most_figures: int) -> None:
    """Write the page, and beside it the tables and up to ``most_figures`` figures."""
    blocks = [block for section in page.sections for block in section.blocks]
    drawn = _draw(blocks, path.parent / "figures", most_figures)
    layout = _Layout(drawn, page.key, page.words if page.listing else None)
    picture = page.picture()
    lead, _ = layout.place(Section(blocks=list(filter(None, [picture]))))
    parts = [
        (
            part,
            ranked(it.findings for it in part.sections),
            [(it, *layout.place(it, picture)) for it in shown],
        )
        for part in page.parts
        if (shown := [it for it in part.sections if it.blocks or it.shown_alone])
    ]
    _write_tables(page.sections, page.key, path.parent / "tables")
    script = source("browser.js")
    pieces = template("page.html").generate(
        page=page,
        lead=lead,
        parts=parts,
        style=Markup(source("page.css")),
        script=Markup(script),
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        data=Markup(page.listing.data if page.listing else ""),
    )
    with write_atomically(path) as stream:
        stream.writelines(pieces)


def _write_tables(sections: Iterable[Section], key: Key, folder: Path) -> None:
    """Save each table as CSV and LaTeX, and as LaTeX the first matrices that have a kind.

    Several parts of the page may each have a table of one name. They share its files.
    """
    tables: dict[str, list[Table]] = {}
    matrices: list[Matrix] = []
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Table):
                # In a paper it stands alone, without its section's heading.
                title = ". ".join(dict.fromkeys(filter(None, [section.title, block.title])))
                tables.setdefault(_file_name(block.name), []).append(replace(block, title=title))
            elif isinstance(block, Matrix) and block.kind:
                matrices.append(block)
    for name, (table, *others) in tables.items():
        if others:
            frame = pd.concat([it.frame for it in (table, *others)], ignore_index=True)
            table = replace(table, frame=frame)
        write_csv(table.frame, folder / f"{name}.csv")
        latex.write_table(table, key, folder / f"{name}.tex")
    names = Counter(tables.keys())
    for matrix in matrices[:_MOST_MATRICES]:
        name = _unique(names, f"{matrix.kind}-matrix {matrix.label}")
        latex.write_matrix(matrix, folder / f"{name}.tex")


def _as_plot(block: Block) -> Plot | None:
    if isinstance(block, Matrix) and block.kind:
        draw = partial(plots.heatmap, block)
        return Plot(kind=f"{block.kind}-matrix", label=block.label, title=block.title, draw=draw)
    return block if isinstance(block, Plot) and block.kind else None


def _draw(blocks: Sequence[Block], folder: Path, most: int) -> dict[int, tuple[str, bytes]]:
    """Save the first plot of each kind, then the second, and so on. The first are always drawn.

    Returns each one's file name and SVG, by the identity of its block. With 0, none is saved.
    """
    if most <= 0:
        return {}
    turns: Counter[str] = Counter()
    queue = []
    for block in blocks:
        if plot := _as_plot(block):
            turns[plot.kind] += 1
            queue.append((turns[plot.kind], id(block), plot))
    folder.mkdir(parents=True, exist_ok=True)
    names: Counter[str] = Counter()
    drawn = {}
    for _, key, plot in sorted(queue, key=lambda entry: entry[0])[: max(most, len(turns))]:
        name = _unique(names, f"{plot.kind} {plot.label}")
        drawn[key] = name, plots.save(plot.draw, folder / name)
    return drawn


def _file_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:100].strip("-")


def _unique(taken: Counter[str], text: str) -> str:
    name = _file_name(text)
    taken[name] += 1
    return name if taken[name] == 1 else f"{name}_{taken[name]}"


class _Layout:
    """Turns blocks into what the template shows, until the page is full."""

    def __init__(
        self, drawn: Mapping[int, tuple[str, bytes]], key: Key, words: Mapping[int, str] | None
    ) -> None:
        self._drawn, self._key, self._words = drawn, key, words
        self._cells, self._bytes = _MOST_CELLS, _MOST_PICTURE_BYTES
        self._csv_bytes = _MOST_CSV_BYTES

    def place(self, section: Section, but: Block | None = None) -> tuple[list[dict[str, Any]], str]:
        """A section's items, and a sentence on those that were left out."""
        items = list(self._items([block for block in section.blocks if block is not but]))
        missing = Counter(item["missing"] for item in items if "missing" in item)
        notes = []
        if count := missing["matrix"]:
            notes.append(f"{plural(count, 'matrix', 'matrices')}, whose figures are in the tables")
        if count := missing["plot"]:
            notes.append(f"{plural(count, 'plot')}; selfrec report --figures N saves more")
        shown = [item for item in items if "missing" not in item]
        return shown, f"Left out: {', and '.join(notes)}." if notes else ""

    def _items(self, blocks: Sequence[Block]) -> Iterator[dict[str, Any]]:
        floor, matrices = max(self._cells - _CELLS_A_SECTION, 0), 0
        for block in blocks:
            if isinstance(block, Table):
                name = _file_name(block.name)
                listed = tabulated(block, self._key, self._words, _TABLE_ROWS)
                yield {"table": listed, "name": name, "csv": self._csv(block.frame)}
            elif isinstance(block, Plot) and block.dots:
                rows = dot_rows(block.dots, self._words, plots.MOST_ROWS)
                figures = _figures(block.dots.points, ("evaluator", "series"))
                yield {"dots": block.dots, **rows, **self._files(block, figures)}
            elif isinstance(block, Plot):
                files = self._files(block, pd.DataFrame())
                yield files if files["svg"] else {"missing": "plot"}
            elif matrices and (self._cells <= floor or matrices >= _MOST_MATRICES):
                yield {"missing": "matrix"}
            else:
                grid = coloured(block, plots.MOST_ROWS, self._words)
                self._cells -= len(grid.rows) * len(grid.header)
                matrices += 1
                starred = any("*" in cell.text for row in grid.rows for cell in row[1:])
                files = self._files(block, _figures(block.cells, block.axes))
                yield {"matrix": grid, "neutral": block.neutral, "starred": starred, **files}

    def _files(self, block: Plot | Matrix, figures: pd.DataFrame) -> dict[str, Any]:
        """What can be saved of a figure from the page alone: its picture, and its numbers."""
        name, svg = self._drawn.get(id(block), ("", b""))
        self._bytes -= len(svg)
        width = re.search(rb'width="([\d.]+)pt"', svg)
        return {
            "title": block.title,
            "name": name,
            "stem": name or _file_name(block.title) or "figure",
            "svg": _base64(svg) if self._bytes >= 0 else "",
            "least_width": round(_NARROWEST * float(width[1])) if width else 0,
            "csv": self._csv(figures),
        }

    def _csv(self, frame: pd.DataFrame) -> str:
        """A frame as a file for the page to hold, or a blank if there is no room for it."""
        if not 0 < frame.size <= _CELLS_A_CSV or self._csv_bytes <= 0:
            return ""
        content = b"".join(csv_lines(frame))
        self._csv_bytes -= len(content)
        return _base64(content)


def _figures(cells: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
    """The numbers in a picture, each with its interval."""
    names = {axis: plots.axis_name(axis) for axis in axes}
    known = cells["value"].notna().to_numpy()
    shown = [name for name in (*axes, "value", "low", "high", "n") if name in cells]
    return pd.DataFrame({names.get(name, name): cells[name].array[known] for name in shown})


def _base64(content: bytes) -> Markup:
    return Markup(base64.b64encode(content).decode())
