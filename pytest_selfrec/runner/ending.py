"""What a run has to say when it is over, with what its report adds to that."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pytest_selfrec.core.errors import SelfrecError
from pytest_selfrec.report.build import Built

_MOST_WARNINGS = 4


@dataclass
class Ending:
    """The lines to print at a run's end, and whether it failed."""

    lines: list[str] = field(default_factory=list)
    failed: bool = False
    """Whether the run must exit non-zero even if no test failed."""
    matrix_html: str = ""
    said: list[str] = field(default_factory=list)
    """The notes that the run prints itself, and that its report has among its warnings."""
    unbuilt: Path | None = None
    """The folder that holds the run's table, until the report is built there."""

    def build(self, builder: Callable[[Path], Built]) -> None:
        """Build the report that is due, if one is, and put its findings first."""
        folder, self.unbuilt = self.unbuilt, None
        if folder:
            with self.writing():
                built = builder(folder)
                self.matrix_html = built.matrix_html
                found = [built.terminal.rstrip(), *self._unsaid(built.warnings.splitlines())]
                self.lines = [*found, "", *self.lines, _page_in(folder)]

    def add_brief(self, folder: Path, *, has_verdicts: bool) -> None:
        """Name a report that has no figures, and the way to them."""
        if has_verdicts:
            name = shlex.quote(str(_shown(folder)))
            self.lines.append(f"For its figures so far: selfrec report {name} --out {name}")
        self.lines.append(_page_in(folder))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Fail the run, in plain words, if its report cannot be written."""
        try:
            yield
        except (OSError, SelfrecError) as error:
            self.failed = True
            self.lines.append(
                f"The report could not be written: {error}. Every reply is stored, so "
                "running again costs nothing."
            )

    def _unsaid(self, warnings: list[str]) -> list[str]:
        new = [line for line in warnings if not any(sentence in line for sentence in self.said)]
        rest = len(new) - _MOST_WARNINGS
        return new if rest <= 1 else [*new[:_MOST_WARNINGS], f"The report has {rest} more."]


def _page_in(folder: Path) -> str:
    return f"Report: {_shown(folder) / 'report.html'}"


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
