"""A run's table as it grows, and the report folder that it ends in."""

from __future__ import annotations

import itertools
import shutil
import tempfile
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_selfrec.core.cases import Verdict
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.report.background import BackgroundBuilder
from pytest_selfrec.report.build import Built, build_report
from pytest_selfrec.report.writer import VERDICTS, VerdictWriter, write_manifest
from pytest_selfrec.runner.options import RunOptions

if TYPE_CHECKING:
    import pandas as pd

_LONG_SWEEP = 2000


class Recorder:
    """Rows go to a temporary folder first, so that a stopped run spoils no earlier report."""

    def __init__(self, options: RunOptions, columns: list[str], expected: int) -> None:
        self._named = options.report
        self._reports = options.project / "reports"
        _check_writable(self._named or self._reports)
        self._draft = Path(tempfile.mkdtemp(prefix="selfrec-"))
        self._writer: VerdictWriter | None = VerdictWriter(self._draft, columns)
        self._background: BackgroundBuilder | None = None
        self._expected = expected
        self.rows = 0

    def add(self, verdict: Verdict, position: int) -> None:
        if self._writer:
            self._writer.add(verdict, position)
            self.rows += 1
            # Not sooner, or the report's imports would compete with those of the provider's SDK.
            if self.rows == 1 and self._expected >= _LONG_SWEEP:
                with suppress(OSError):
                    self._background = BackgroundBuilder()

    @cached_property
    def table(self) -> pd.DataFrame | None:
        """All the rows so far. No more are taken afterwards."""
        from pytest_selfrec.report.tables import read_verdicts

        self._close()
        return read_verdicts([self._draft / VERDICTS]) if self.rows else None

    def publish(self, manifest: dict[str, Any]) -> tuple[Path, Built]:
        self._close()
        folder = self._named or self._new_folder()
        folder.mkdir(parents=True, exist_ok=True)
        for path in self._draft.iterdir():
            shutil.move(path, folder / path.name)
        write_manifest(folder, manifest)
        if self._background:
            return folder, self._background.build(folder)
        return folder, build_report(folder, self.__dict__.get("table"))

    def discard(self) -> None:
        if self._background:
            self._background.close()
        shutil.rmtree(self._draft, ignore_errors=True)

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def _new_folder(self) -> Path:
        stamp = datetime.now().strftime("%Y-%m-%d-%H%M%S")
        for number in itertools.count(1):
            folder = self._reports / (stamp if number == 1 else f"{stamp}-{number}")
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                return folder
        raise AssertionError


def _check_writable(folder: Path) -> None:
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"The report cannot be written to {folder}: {error.strerror}. "
            "Name another folder with --selfrec-report."
        ) from None
