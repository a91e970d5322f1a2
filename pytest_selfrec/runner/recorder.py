"""A run's table as it grows, and the report folder that it ends in."""

from __future__ import annotations

import itertools
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_selfrec.core.cases import Verdict
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.report.background import BackgroundBuilder
from pytest_selfrec.report.brief import clear_conclusions
from pytest_selfrec.report.build import Built, build_report
from pytest_selfrec.report.writer import VerdictWriter, write_manifest
from pytest_selfrec.runner.options import RunOptions
from pytest_selfrec.runner.plans import Plan

if TYPE_CHECKING:
    import pandas as pd

_LONG_SWEEP = 2000


class Recorder:
    """Writes a run's verdicts as they come, to a temporary folder, and publishes them at its end.

    An earlier report stays whole until then, since a gate may have it as its baseline. Errors are
    held back until the table is closed, since a test that is run again may mend one.
    """

    def __init__(self, options: RunOptions, plans: Sequence[Plan], expected: int) -> None:
        self._studies = studies_of(plans)
        self._columns = [n for plan in plans for n in (*plan.study.conditions, *plan.study.columns)]
        self._named = options.report
        self._reports = options.project / "reports"
        if self._named or options.report_builder != "optional":
            _check_writable(self._named or self._reports)
        self._draft = Path(tempfile.mkdtemp(prefix="selfrec-"))
        self._writer: VerdictWriter | None = VerdictWriter(self._draft, self._columns)
        self._background: BackgroundBuilder | None = None
        # Another process would not know the studies that the suites' plugins bring.
        known = all(plan.study.__module__.startswith("pytest_selfrec.") for plan in plans)
        self._builds_apart = options.report_builder == "run" and known and expected >= _LONG_SWEEP
        self._errors: dict[int, Verdict] = {}
        self.rows = 0

    def add(self, verdict: Verdict, position: int) -> None:
        if self._writer:
            if verdict.outcome == "error":
                self._errors[position] = verdict
            else:
                self._writer.add(verdict, position)
            self.rows += 1
            # Not sooner, or the report's imports would compete with those of the provider's SDK.
            if self._builds_apart:
                self._builds_apart = False
                with suppress(OSError):
                    self._background = BackgroundBuilder(forks=True)

    @property
    def can_retract(self) -> bool:
        return bool(self._errors)

    def retract(self, position: int) -> bool:
        """Take an error out, unless the table is closed."""
        found = self._errors.pop(position, None) is not None
        self.rows -= found
        return found

    @cached_property
    def table(self) -> pd.DataFrame | None:
        """All the rows so far. No more are taken afterwards."""
        self._close()
        return self._read(self._draft) if self.rows else None

    def publish(self, manifest: dict[str, Any]) -> Path:
        """``save`` to the run's report folder, and return that."""
        folder = self._named or self._new_folder()
        self.save(folder, manifest)
        return folder

    def build(self, folder: Path) -> Built:
        """Build the report of what was published."""
        if self._background:
            return self._background.build(folder)
        table = self.__dict__.get("table")
        return build_report(folder, self._read(folder) if table is None else table)

    def save(self, folder: Path, manifest: dict[str, Any]) -> None:
        """Write what a report is built from. An older report goes first, in case that fails."""
        clear_conclusions(folder)
        write_manifest(folder, manifest)
        self._close()
        for path in self._draft.iterdir():
            shutil.move(path, folder / path.name)
        self._draft.rmdir()

    def discard(self) -> None:
        with suppress(OSError):
            self._close()
        if self._background:
            self._background.close()
        shutil.rmtree(self._draft, ignore_errors=True)

    def _read(self, *folders: Path) -> pd.DataFrame:
        from pytest_selfrec.report.tables import read_verdicts

        return read_verdicts(folders, studies=self._studies)

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            while self._errors:
                position, verdict = self._errors.popitem()
                writer.add(verdict, position)
            writer.close()

    def _new_folder(self) -> Path:
        stamp = datetime.now().strftime("%Y-%m-%d-%H%M%S")
        for number in itertools.count(1):
            folder = self._reports / (stamp if number == 1 else f"{stamp}-{number}")
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                return folder
        raise AssertionError


def studies_of(plans: Sequence[Plan]) -> dict[tuple[str, str], Any]:
    """The suites' studies, as ``read_verdicts`` takes them."""
    return {(plan.name, plan.suite.keys.study): type(plan.study) for plan in plans}


def _check_writable(folder: Path) -> None:
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"The report cannot be written to {folder}: {error.strerror}. "
            "Name another folder with --selfrec-report."
        ) from None
