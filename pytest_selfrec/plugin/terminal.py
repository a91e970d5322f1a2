"""Keeping the terminal short: a bar in place of a letter a verdict, and one line an error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pytest

from pytest_selfrec.core.text import visible
from pytest_selfrec.runner.progress import Progress

_MOST_FAILURES_SHOWN = 20


class Terminal:
    """What the run writes among pytest's own output."""

    def __init__(self, config: pytest.Config) -> None:
        self._reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
        self._verbose = config.get_verbosity(pytest.Config.VERBOSITY_TEST_CASES) > 0
        self._times_tests = config.option.durations is not None
        self._file = ""
        with _uncaptured(config):
            self.progress = Progress()
        config.pluginmanager.register(self)

    def say(self, line: str) -> None:
        if self._reporter:
            self._reporter.write_line(visible(line), yellow=True)

    def section(self, lines: Sequence[str]) -> None:
        if self._reporter and lines:
            self._reporter.write_sep("=", "selfrec")
            for line in lines:
                self._reporter.write_line(visible(line))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, location: tuple[str, int | None, str]) -> None:
        if self._verbose or location[0] != self._file:
            self._file = location[0]
            self.progress.clear()

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if getattr(report, "when", None) != "call":
            return None
        if self._verbose or not _is_verdict(report):
            self.progress.clear()
            return None
        if hasattr(report, "wasxfail"):
            return "xfailed", "", "XFAIL"
        return report.outcome, "", report.outcome.upper()

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Let go of a verdict's uneventful setup and teardown: a third of a sweep's memory."""
        kept = self._reporter and not self._times_tests and self._reporter.stats.get("")
        if kept and kept[-1] is report and not report.sections and _is_verdict(report):
            kept.pop()

    @contextmanager
    def equal_failures_folded(self) -> Iterator[None]:
        """Show one failed verdict of each kind. Our own section says how many there were."""
        stats = self._reporter.stats
        failed = stats.get("failed")
        if not failed or self._verbose:
            yield
            return
        kinds = {str(report.longrepr): report for report in reversed(failed) if _is_verdict(report)}
        shown = {id(report) for report in list(kinds.values())[-_MOST_FAILURES_SHOWN:]}
        stats["failed"] = [r for r in failed if id(r) in shown or not _is_verdict(r)]
        try:
            yield
        finally:
            stats["failed"] = failed


def _is_verdict(report: pytest.TestReport) -> bool:
    return report.location[2].startswith("verdict[/")


@contextmanager
def _uncaptured(config: pytest.Config) -> Iterator[None]:
    capture = config.pluginmanager.get_plugin("capturemanager")
    if capture is None:
        yield
    else:
        with capture.global_and_fixture_disabled():
            yield
