"""A verdict as a test: its node, the fetching of its result from the engine, and its outcome."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_selfrec.core.cases import Case, Verdict
from pytest_selfrec.core.text import visible
from pytest_selfrec.plugin import TUNING
from pytest_selfrec.plugin.channel import ChannelLink, Link, pack_properties
from pytest_selfrec.plugin.host import host_of, movable_cases
from pytest_selfrec.runner.judging import SKIPPED, Result, as_property
from pytest_selfrec.runner.plans import Plan, Selected
from pytest_selfrec.runner.runner import Answer, wait_for
from pytest_selfrec.runner.service import verdict_from

_FILE: pytest.StashKey[str] = pytest.StashKey()


class Ticket(NamedTuple):
    """Which case of which suite a test is for."""

    plan: Plan
    number: int

    @property
    def case(self) -> Case:
        return self.plan.cases[self.number]


class SuiteItem(pytest.Item):
    """A test of ours, which calls ``fetch`` for its result.

    Its outcome is set on its report, not raised: a traceback costs more than a whole test.
    """

    def __init__(self, *, fetch: Callable[[Any], Result], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._fetch = fetch
        self.result: Result | None = None

    def runtest(self) -> None:
        self.result = self._fetch(self)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    @cached_property
    def location(self) -> tuple[str, int, str]:
        """As pytest gives it, with the file's path worked out once for all its tests."""
        assert self.parent is not None
        if _FILE not in self.parent.stash:
            self.parent.stash[_FILE] = super().location[0]
        return self.parent.stash[_FILE], 0, self.name


class VerdictItem(SuiteItem):
    """The test of one case."""

    def __init__(self, *, ticket: Ticket, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ticket = ticket


class ForecastItem(SuiteItem):
    """The one test that stands for all of a large suite's cases in a dry run."""

    def __init__(self, *, plan: Plan, cases: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan, self.cases = plan, cases


class GateItem(SuiteItem):
    """The test of one gate. ``number`` counts from 0."""

    def __init__(self, *, plan: Plan, number: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan, self.number = plan, number


def ticket_in(item: pytest.Item) -> Ticket | None:
    if isinstance(item, VerdictItem):
        return item.ticket
    callspec = getattr(item, "callspec", None)
    ticket = callspec.params.get("selfrec_case") if callspec else None
    return ticket if isinstance(ticket, Ticket) else None


def uses_verdict(item: pytest.Item) -> bool:
    return isinstance(item, VerdictItem) or "selfrec_verdict" in getattr(item, "fixturenames", ())


_PATIENCE_WITH_WORKERS = 3.0


class Verdicts:
    """The tests' side of a run. It tells the engine which cases are wanted, and waits for them."""

    def __init__(self, config: pytest.Config, plans: Iterable[Plan | None]) -> None:
        self._config = config
        self._plans = plans
        self._is_worker = hasattr(config, "workerinput")
        self._only_setup = config.option.setuponly or config.option.setupplan
        self._prepared = False
        self._movable = 0
        """The cases, if the session runs none of the user's code."""
        self._ready: dict[str, dict[int, Any]] = {}
        self._last: pytest.Item | None = None
        """The latest test to ask for its result, or to end without asking."""
        self._skipped_gates: set[GateItem] = set()

    @cached_property
    def _link(self) -> Link:
        if self._is_worker:
            return ChannelLink(self._config.workerinput["selfrec"], self._config, self._movable)  # type: ignore[attr-defined]
        return host_of(self._config, self._movable)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Have pytest-timeout time only the body of a user's test, and not its verdict's wait."""
        if not self._config.pluginmanager.has_plugin("timeout"):
            return
        for item in session.items:
            if not isinstance(item, SuiteItem) and ticket_in(item):
                own = item.get_closest_marker("timeout") or pytest.mark.timeout(None).mark
                keys = {"func_only": True, **own.kwargs}
                item.add_marker(pytest.mark.timeout(*own.args, **keys), append=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        """Check the run before its first test: by then every worker has collected the same."""
        if not self._prepared:
            self._prepared = True
            self._config.stash[TUNING].spare_collected(len(item.session.items))
            if not self._only_setup and (selections := self._selections(item.session.items)):
                if all(isinstance(each, SuiteItem) for each in item.session.items):
                    self._movable = movable_cases(selections)
                kind, value = wait_for(self._link.prepare(selections))
                if kind == "failed":
                    raise pytest.UsageError(value)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item) -> bool | None:
        """Set no pytest-timeout timer on our tests, any one of which may wait for a whole sweep."""
        return True if isinstance(item, SuiteItem) else None

    def pytest_sessionfinish(self) -> None:
        """Spare pytest's last searches for garbage, unless a user's test could have left some."""
        self._config.stash[TUNING].spare_collected(self._movable)

    def pytest_keyboard_interrupt(self) -> None:
        if self._is_worker:
            self._config.stash[TUNING].spare_all()

    @pytest.hookimpl(wrapper=True)
    def pytest_report_to_serializable(self) -> Generator[None, Any, Any]:
        data = yield
        # Only a worker that has had a result knows that the controller is there to unpack.
        if data and self._ready and self._is_worker:
            pack_properties(data)
        return data

    def call(self, method: str, *args: Any) -> Future[Answer]:
        return self._link.call(method, *args)

    def note_ended(self, item: pytest.Item) -> None:
        """Withdraw the case of a test that ended without asking for it."""
        if item is not self._last and not self._only_setup:
            self._last = item
            if (ticket := ticket_in(item)) and uses_verdict(item) and _will_run(item):
                self.call("withdraw", ticket.plan.name, ticket.number)

    def result_of_item(self, item: VerdictItem) -> Result:
        return self._result(item, item.ticket)

    def result_of_forecast(self, item: ForecastItem) -> Result:
        error = self._wait("forecast", item.plan.name)
        return Result("error", error) if error else Result(SKIPPED, "dry run")

    def result_of_gate(self, item: GateItem) -> Result:
        if item in self._skipped_gates:
            return Result(SKIPPED, "all its tests were skipped")
        patience = _PATIENCE_WITH_WORKERS if self._is_worker else 0
        entry = self._wait("gate", item.plan.name, item.number, patience)
        gate = item.plan.suite.gates[item.number]
        cells = {"suite": item.plan.name, "metric": gate.metric, "min": gate.min, "max": gate.max}
        cells |= {"bound": gate.bound, "gate": entry["message"]}
        item.user_properties += [as_property(*cell) for cell in cells.items()]
        return Result("recorded" if entry["passed"] else "error", entry["message"])

    def verdict(self, ticket: Ticket) -> Verdict:
        return verdict_from(ticket.case, self._wait("verdict", ticket.plan.name, ticket.number))

    def verdict_for(self, item: pytest.Item, ticket: Ticket) -> Verdict:
        self._skip_if_only_setup()
        result = self._result(item, ticket)
        if not result.judged:
            as_outcome(("skipped" if result.status == SKIPPED else "failed", result.message))
        return self.verdict(ticket)

    def generations(self, ticket: Ticket) -> dict[str, str]:
        self._skip_if_only_setup()
        return dict(self._wait("generations", ticket.plan.name, ticket.number))

    def _result(self, item: pytest.Item, ticket: Ticket) -> Result:
        """Wait for the case's result, and give the test its properties."""
        suite, again, self._last = ticket.plan.name, item is self._last, item
        if again or ticket.number not in self._ready.get(suite, ()):
            method = "results_anew" if again else "results"
            self._ready[suite] = dict(self._wait(method, suite, ticket.number))
        status, message, findings = self._ready[suite][ticket.number]
        result = Result(status, message, tuple([as_property(*pair) for pair in findings]))
        properties = [as_property(*cell) for cell in ticket.case.cells().items()]
        properties += result.properties
        if again:
            names = dict(properties)
            item.user_properties = [it for it in item.user_properties if it[0] not in names]
        item.user_properties += properties
        return result

    def _wait(self, method: str, *args: Any) -> Any:
        return as_outcome(wait_for(self.call(method, *args)))

    def _skip_if_only_setup(self) -> None:
        if self._only_setup:
            pytest.skip("no model is asked when tests are only set up")

    def _selections(self, items: Sequence[pytest.Item]) -> dict[Plan, Selected]:
        """The cases and gates of the tests that are to run, as far as their marks tell."""
        option = self._config.option
        cases: dict[Plan, list[int]] = {}
        if option.selfrec_shard:  # A merge expects every suite of every shard.
            cases = {plan: [] for plan in self._plans if plan}
        skipped: dict[Plan, set[int]] = {}
        gates: dict[Plan, list[int]] = {}
        for item in items:
            if isinstance(item, GateItem) and _will_run(item):
                selected = cases.setdefault(item.plan, [])
                covered = item.plan.covered[item.number]
                if covered.isdisjoint(selected):
                    if not covered.isdisjoint(skipped.get(item.plan, ())):
                        self._skipped_gates.add(item)
                        continue
                    # A gate that is run on its own, by its id or by --lf, brings its cases.
                    if not option.keyword:
                        selected += covered
                gates.setdefault(item.plan, []).append(item.number)
            elif isinstance(item, ForecastItem) and _will_run(item):
                cases.setdefault(item.plan, []).extend(item.cases)
            elif ticket := ticket_in(item):
                selected = cases.setdefault(ticket.plan, [])
                if uses_verdict(item) and _will_run(item):
                    selected.append(ticket.number)
                elif uses_verdict(item):
                    skipped.setdefault(ticket.plan, set()).add(ticket.number)
        return {plan: Selected(each, gates.get(plan, ())) for plan, each in cases.items()}


def as_outcome(answer: Answer) -> Any:
    """An answer's value, or the pytest outcome that stands for its lack."""
    kind, value = answer
    if kind == "skipped":
        pytest.skip(value)
    if kind == "failed":
        pytest.fail(value, pytrace=False)
    if kind == "stopped":
        pytest.exit("the run was stopped")
    return value


def _will_run(item: pytest.Item) -> bool:
    """Whether no mark keeps the test from running. A condition in a string is left to pytest."""
    for mark in item.iter_markers():
        if mark.name in ("skip", "skipif") or (
            mark.name == "xfail" and not mark.kwargs.get("run", True)
        ):
            given = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
            conditions = () if mark.name == "skip" else given
            if not conditions or any(it and not isinstance(it, str) for it in conditions):
                return False
    return True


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
