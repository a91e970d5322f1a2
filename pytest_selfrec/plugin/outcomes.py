"""From a verdict's outcome to pytest's."""

from __future__ import annotations

from collections.abc import Generator
from html import escape

import pytest

from pytest_selfrec.core.cases import Verdict
from pytest_selfrec.core.text import visible
from pytest_selfrec.plugin.items import SuiteItem, VerdictItem
from pytest_selfrec.plugin.verdicts import Verdicts
from pytest_selfrec.runner.judging import SKIPPED, Result

_MOST_DETAILED = 2000
"""Beyond this many, a verdict's entry in pytest-html's report leaves out the prompt."""


class Outcomes:
    """Writes each result on its test's report, and tells of tests that never asked for one."""

    def __init__(self, config: pytest.Config, verdicts: Verdicts) -> None:
        self._verdicts = verdicts
        self._strict = config.option.selfrec_strict
        self._html = bool(getattr(config.option, "htmlpath", None))
        self._detailed = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "teardown":
            self._verdicts.note_ended(item)
        elif isinstance(item, SuiteItem) and item.result:
            result, item.result = item.result, None
            self._mark(report, item, result)
            report.user_properties = item.user_properties  # A copy each is 5% of a sweep's memory.
            if self._html and isinstance(item, VerdictItem) and result.judged:
                self._attach_details(report, item)
        return report

    def _mark(self, report: pytest.TestReport, item: SuiteItem, result: Result) -> None:
        status, message = result.status, result.message
        if status in ("miss", "invalid"):
            message = f"{status}: {message}"
        if status == "error" or (status == "miss" and self._is_strict_about(item)):
            report.outcome, report.longrepr = "failed", visible(message)
        elif status == "miss":
            report.outcome, report.wasxfail = "skipped", message
        elif status in ("invalid", SKIPPED):
            report.outcome, report.longrepr = "skipped", (str(item.path), 1, message)

    def _is_strict_about(self, item: SuiteItem) -> bool:
        if not self._strict or not isinstance(item, VerdictItem):
            return False
        return not item.ticket.plan.study.is_preference(item.ticket.case)

    def _attach_details(self, report: pytest.TestReport, item: VerdictItem) -> None:
        from pytest_html import extras

        rows = [(name, str(value)) for name, value in item.user_properties if value != ""]
        self._detailed += 1
        if self._detailed <= _MOST_DETAILED:
            rows += _conversation(self._verdicts.verdict(item.ticket))
        cells = "".join(
            f'<tr><th align="left">{escape(name)}</th>'
            f'<td style="white-space:pre-wrap">{escape(visible(value))}</td></tr>'
            for name, value in rows
        )
        report.extras = [*getattr(report, "extras", ()), extras.html(f"<table>{cells}</table>")]  # type: ignore[attr-defined]


def _conversation(verdict: Verdict) -> list[tuple[str, str]]:
    turns = [*verdict.messages, ("reasoning", verdict.reasoning), ("whole reply", verdict.reply)]
    return [(role, text) for role, text in turns if text]
