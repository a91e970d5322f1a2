"""The nodes of a suite file: a test for each verdict, and one for each gate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_selfrec.core.cases import Case
from pytest_selfrec.runner.judging import Result
from pytest_selfrec.runner.plans import Plan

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
