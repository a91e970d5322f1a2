"""``Results``: a report folder as Python values."""

from __future__ import annotations

import os
import shutil
import weakref
from collections.abc import Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from pytest_selfrec.analysis.verdicts import Studies, condition_names
from pytest_selfrec.core.text import visible
from pytest_selfrec.report.blocks import Evidence
from pytest_selfrec.report.build import (
    Built,
    build_report,
    evidence_of,
    opening_of,
    page_of,
    summary_of,
)
from pytest_selfrec.report.folder import SOURCES, ReportFolder, write_brief
from pytest_selfrec.report.manifest import Manifest
from pytest_selfrec.report.tables import read_verdicts
from pytest_selfrec.report.writer import VERDICTS, decode
from pytest_selfrec.runner.manifest import gate_lines

_TEXT = (
    *("suite", "study", "dataset", "sample", "evaluator", "own", "generator", "sources", "role"),
    *("probs", "lengths", "outcome", "reason", "conditions", "variant"),
    *("reply", "trace", "prompt_id"),
)
"""The columns that stay text even if they hold only numbers, as the conditions do."""


class Results:
    """What ``run`` and ``load`` return: verdicts, and all that follows from them.

    It keeps a copy of its table in a temporary folder, which goes when it does.
    """

    _folder: Path
    _studies: Studies | None
    _failed: bool
    _baselines: Sequence[Path]
    gates: list[dict[str, Any]]
    """Each gate's ``suite``, ``name``, ``message`` and ``passed``: ``None`` if undecided."""

    @classmethod
    def _of(
        cls,
        draft: Path,
        *,
        table: pd.DataFrame | None = None,
        studies: Studies | None = None,
        baselines: Sequence[Path] = (),
        failed: bool = False,
    ) -> Results:
        """Take over a folder that has a table and a manifest. ``table`` spares reading it."""
        results = cls()
        weakref.finalize(results, shutil.rmtree, draft, ignore_errors=True)
        results._folder, results._studies, results._failed = draft, studies, failed
        results._baselines = baselines
        results.gates = list(map(dict, results._manifest.records("gates")))
        if table is not None:
            results._table = table
        return results

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """A row a verdict, with the columns of ``verdicts.csv``."""
        frame = pd.read_csv(
            self._folder / VERDICTS,
            dtype=dict.fromkeys([*_TEXT, *condition_names(self._table)], "str"),
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        for name in frame.columns[frame.dtypes == "str"]:
            frame[name] = frame[name].fillna("").map(decode).astype("str")
        return frame.rename(columns=decode)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row a figure, with the columns of ``summary.csv``."""
        frame = summary_of(self._evidence)
        return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))

    @property
    def judges(self) -> pd.DataFrame:
        """A row for each judge or jury that an audit's labels can score, as in ``judges.csv``."""
        return self._built.candidates

    @property
    def passed(self) -> bool:
        """Whether every gate holds, and the run is whole, with a valid verdict and no error."""
        if self._failed or not self._manifest.is_whole():
            return False
        sound = self._table["valid"].any() and not self._table["failed"].any()
        return bool(sound) and all(gate.get("passed") for gate in self.gates)

    @property
    def cost(self) -> float | None:
        """The US dollars that the run spent, or that a dry run expects. ``None`` if unknown."""
        if "created" not in self._manifest.content:
            return None
        sums = [(model.get("spent") or {}).get("usd") for model in self._manifest.models.values()]
        return None if None in sums else sum(filter(None, sums), 0.0)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report folder, in place of any earlier report there. Returns its path."""
        return self._write(Path(os.path.expanduser(folder)))

    def _write(self, out: Path, why_brief: str = "") -> Path:
        target = ReportFolder(out)
        target.check_not_a_baseline(self._baselines)
        target.check()
        with target.replaced() as draft:
            for name in SOURCES:
                if (self._folder / name).exists():
                    shutil.copyfile(self._folder / name, draft / name)
            if why_brief:
                write_brief(draft, self._manifest.content, why_brief)
            else:
                self._built = build_report(draft, self._table, home=out)
        return out

    def __repr__(self) -> str:
        parts = [self._built.terminal, *gate_lines(self.gates), self._built.warnings]
        return visible("\n".join(filter(None, parts))) or "There are no verdicts."

    def _repr_html_(self) -> str:
        built = self._built
        lines = [
            *built.findings.splitlines(),
            *gate_lines(self.gates),
            *built.warnings.splitlines(),
            *map(str, self._manifest.content.get("notes") or ()),
        ]
        items = "".join(f"<li>{escape(visible(line))}</li>" for line in lines)
        decisions = f"<pre>{escape(built.decisions)}</pre>" if built.decisions else ""
        # The classes keep a notebook from reading the text between two dollar signs as TeX.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{decisions}<ul>{items or 'There are no verdicts.'}</ul>{built.matrix_html}</div>"
        )

    @cached_property
    def _manifest(self) -> Manifest:
        return Manifest.read(self._folder)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return read_verdicts([self._folder], studies=self._studies)

    @cached_property
    def _evidence(self) -> Evidence:
        return evidence_of(self._table, self._manifest)

    @cached_property
    def _built(self) -> Built:
        return opening_of(page_of(self._evidence, self._manifest), self._evidence)
