"""Where a test goes for its verdict, whichever process the engine is in."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import Any

import pytest
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

from pytest_selfrec.core.cases import Verdict
from pytest_selfrec.plugin.channel import Answer, ChannelLink, Link, pack_properties
from pytest_selfrec.plugin.garbage import hasten_exit, spare_collected
from pytest_selfrec.plugin.items import GateItem, Ticket, ticket_in, uses_verdict
from pytest_selfrec.plugin.state import collection_of, host_of
from pytest_selfrec.runner.plans import Plan
from pytest_selfrec.runner.results import SKIPPED, Result, as_property
from pytest_selfrec.runner.service import verdict_from


class Desk:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._started = False
        self._ready: dict[str, dict[int, Any]] = {}

    @cached_property
    def _link(self) -> Link:
        workerinput = getattr(self._config, "workerinput", None)
        if workerinput is None:
            return host_of(self._config)
        return ChannelLink(workerinput["selfrec"], self._config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        """Start the engine before the first test: by then every worker has collected the same."""
        if not self._started:
            self._started = True
            spare_collected(len(item.session.items))
            if selections := self._selections(item.session.items):
                kind, value = self._link.start(selections).result()
                if kind == "failed":
                    raise pytest.UsageError(value)

    def pytest_keyboard_interrupt(self) -> None:
        if hasattr(self._config, "workerinput"):
            hasten_exit()

    @pytest.hookimpl(wrapper=True)
    def pytest_report_to_serializable(self) -> Generator[None, Any, Any]:
        data = yield
        # Only a worker that has had a result knows that the controller is there to unpack.
        if data and self._ready and isinstance(self._link, ChannelLink):
            pack_properties(data)
        return data

    def call(self, method: str, *args: Any) -> Future[Answer]:
        return self._link.call(method, *args)

    def result_for(self, item: pytest.Item, ticket: Ticket) -> Result:
        """Wait for the case's result, and give the test its properties."""
        suite = ticket.plan.name
        if ticket.number not in self._ready.get(suite, ()):
            self._ready[suite] = dict(self._wait("results", suite, ticket.number))
        status, message, findings = self._ready[suite][ticket.number]
        result = Result(status, message, tuple([as_property(*pair) for pair in findings]))
        item.user_properties += [as_property(*cell) for cell in ticket.case.cells().items()]
        item.user_properties += result.properties
        return result

    def verdict(self, ticket: Ticket) -> Verdict:
        return verdict_from(ticket.case, self._wait("verdict", ticket.plan.name, ticket.number))

    def verdict_for(self, item: pytest.Item, ticket: Ticket) -> Verdict:
        result = self.result_for(item, ticket)
        if not result.judged:
            as_outcome(("skipped" if result.status == SKIPPED else "failed", result.message))
        return self.verdict(ticket)

    def generations(self, ticket: Ticket) -> dict[str, str]:
        return dict(self._wait("generations", ticket.plan.name, ticket.number))

    def gate_for(self, item: pytest.Item, plan: Plan, number: int) -> Result:
        entry = self._wait("gate", plan.name, number)
        gate = plan.suite.gates[number]
        cells = {"suite": plan.name, "metric": gate.metric, "min": gate.min, "max": gate.max}
        cells |= {"bound": gate.bound, "gate": entry["message"]}
        item.user_properties += [as_property(*cell) for cell in cells.items()]
        return Result("recorded" if entry["passed"] else "error", entry["message"])

    def _wait(self, method: str, *args: Any) -> Any:
        return as_outcome(self.call(method, *args).result())

    def _selections(self, items: Sequence[pytest.Item]) -> dict[Plan, Sequence[int]]:
        """The cases to judge ahead: those of the tests that will run and use a verdict."""
        selections: dict[Plan, set[int]] = {}
        option = self._config.option
        if option.selfrec_shard:
            selections = {
                plan: set() for plan in collection_of(self._config).plans.values() if plan
            }
        for item in () if option.setuponly or option.setupplan else items:
            if isinstance(item, GateItem):
                selected = selections.setdefault(item.plan, set())
                covered = item.plan.covered[item.number]
                # A gate that is run on its own, by its id or by --lf, brings its cases.
                if not option.keyword and covered.isdisjoint(selected) and _will_run(item):
                    selected |= covered
            elif ticket := ticket_in(item):
                selected = selections.setdefault(ticket.plan, set())
                if uses_verdict(item) and _will_run(item):
                    selected.add(ticket.number)
        return {plan: sorted(selected) for plan, selected in selections.items()}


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
    if next(item.iter_markers(), None) is None:
        return True
    try:
        xfail = evaluate_xfail_marks(item)
        return not evaluate_skip_marks(item) and (xfail is None or xfail.run)
    except (Exception, pytest.fail.Exception):
        return False
