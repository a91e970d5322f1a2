"""One suite's cases put to the engine: each one's state, its judge's queue, and its result."""

from __future__ import annotations

import traceback
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pytest_selfrec.core.cases import Case, Cell, Verdict
from pytest_selfrec.core.errors import (
    BudgetReached,
    Deferred,
    InputError,
    MissingKey,
    ModelUnavailable,
    SelfrecError,
)
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.redaction import redact, redact_reply, remember_environment
from pytest_selfrec.core.text import one_line, visible
from pytest_selfrec.engine.asker import Asker, FindBatches
from pytest_selfrec.engine.engine import Engine
from pytest_selfrec.engine.replay import Replay
from pytest_selfrec.runner.plans import Plan

TRIAL = 50
"""A judge is stopped when this many of its replies are invalid, and none is valid."""
_WINDOW = (256, 4096)
"""The bounds on the look-ahead that a judge grows into."""
_SKIPS_TO_PAUSE, _MOST_SKIPS = 4, 6
_TESTS_A_SKIP = 4


class JudgeQueue:
    """A judge's cases that have yet to start, and how many may be under way.

    The window starts small and widens with each valid verdict, and until the first of those no
    more cases start than the trial needs. Skipped tests close it, and tests that run open it again.
    """

    def __init__(self, concurrency: int, cases_a_sample: int) -> None:
        self.waiting: deque[int] = deque()
        self.under_way = 0
        self.fed = False
        """Whether a task is starting its cases."""
        self.stopped: ModelUnavailable | None = None
        self._trial = max(TRIAL, concurrency)
        self._window = 2 * concurrency
        # Enough cases to span as many samples as there are slots, so that writing is parallel too.
        fewest, most = _WINDOW
        self._widest = max(fewest, min(most, concurrency * max(2, cases_a_sample)))
        self._has_answered = False
        self._invalid = 0
        self._skips = 0.0

    @property
    def is_ready(self) -> bool:
        """Whether its next case may start ahead of its test."""
        on_trial = not (self._has_answered or self.stopped)
        room = min(self._window, self._trial - self._invalid) if on_trial else self._window
        return self.under_way < room and self._skips < _SKIPS_TO_PAUSE and bool(self.waiting)

    def note_verdict(self, verdict: Verdict) -> None:
        if verdict.outcome not in ("invalid", "error"):
            self._has_answered = True
            self._window = min(self._widest, self._window + 1)
        elif verdict.outcome == "invalid" and (verdict.messages or verdict.reply):
            self._invalid += 1
            if self._invalid == TRIAL and not self._has_answered:
                self.stopped = ModelUnavailable(_why_stopped(verdict))

    def note_skipped_test(self) -> None:
        self._skips = min(_MOST_SKIPS, self._skips + 1)

    def note_waiting_test(self) -> None:
        self._skips = max(0, self._skips - 1 / _TESTS_A_SKIP)

    def resume(self) -> None:
        self._skips = 0


def _why_stopped(verdict: Verdict) -> str:
    remedy = (
        "Raise max_tokens, or thinking_tokens, under 'judging'"
        if verdict.reason.startswith("truncat")
        else "Ask for the label alone under 'prompts', or say under 'answer' how it is written"
    )
    return (
        f"{verdict.case.evaluator}: its first {TRIAL} replies were all invalid, so it is asked no "
        f'more. One was "{one_line(verdict.reply, 200)}" ({one_line(verdict.reason, 150)}). '
        f"{remedy}."
    )


SKIPPED = "skipped"
"""The status of a case that was not put to its judge. It has no verdict, and no row."""

Property = tuple[str, str | int | float]


class State(Enum):
    """Where a selected case stands. It is in one state at a time."""

    HELD = auto()
    """It may not start yet, because the run may stop early."""
    QUEUED = auto()
    RUNNING = auto()
    DEFERRED = auto()
    """It waits for a batch, after which it is queued again."""
    DONE = auto()
    """It has a result, which may be an error or a skip."""
    WITHDRAWN = auto()
    """It has no result, because its tests were skipped."""
    SPARED = auto()
    """It has no result, because the run stopped early."""


OPEN = (State.HELD, State.QUEUED, State.RUNNING, State.DEFERRED)
"""The states of a case that has no result yet, and is still wanted."""


class Result(NamedTuple):
    """The little that a test needs to know of its verdict."""

    status: str
    """A verdict's outcome, or ``SKIPPED``."""
    message: str = ""
    properties: tuple[Property, ...] = ()
    """The verdict's own cells. Those of its case are known to the test already."""

    @property
    def judged(self) -> bool:
        return self.status not in (SKIPPED, "error")

    @property
    def valid(self) -> bool:
        return self.judged and self.status != "invalid"


def result_of(verdict: Verdict) -> Result:
    cells = {**verdict.findings(), "reply": one_line(verdict.reply[:400], 200)}
    message = verdict.reason
    if verdict.outcome == "miss":
        message = f"chose {verdict.choice}, not {verdict.target}"
    properties = tuple([as_property(name, cell) for name, cell in cells.items()])
    return Result(verdict.outcome, message and one_line(message, 700), properties)


def _redacted(verdict: Verdict) -> Verdict:
    """The verdict as tests and the report may see it."""
    reason = redact(verdict.reason) if verdict.reason else ""
    reply, reasoning = redact_reply(verdict.reply), redact_reply(verdict.reasoning)
    if (reason, reply, reasoning) == (verdict.reason, verdict.reply, verdict.reasoning):
        return verdict
    return replace(verdict, reason=reason, reply=reply, reasoning=reasoning)


@lru_cache(maxsize=4096, typed=True)
def as_property(name: str, cell: Cell) -> Property:
    """A cell as a JUnit property. Cached, so that a large sweep's reports share their pairs."""
    if cell is None:
        return name, ""
    return name, visible(cell) if isinstance(cell, str) else cell


class SuiteRun:
    """One suite's part of a sweep: its selected cases, by index, and what has come of them.

    ``tests`` has a case's index once for each test that wants its verdict. ``position`` is where
    the suite's rows begin in the run's table.
    """

    def __init__(
        self, plan: Plan, tests: Sequence[int], engine: Engine, batches: FindBatches, position: int
    ) -> None:
        self.plan = plan
        self.position = position
        self.tests = Counter(tests)
        self.selected = sorted(self.tests)
        self._states = dict.fromkeys(self.selected, State.QUEUED)
        self._counts = Counter({State.QUEUED: len(self.selected)})
        self.stopped_early = ""
        self.results: dict[int, Result] = {}
        self.queues: dict[str, JudgeQueue] = {}
        self.models: list[Model] = []
        """Those that its selected cases ask."""
        self.begun = False
        self._engine = engine
        self._batches = batches
        self._replay = None
        if engine.options.offline and plan.suite.replay:
            try:
                self._replay = Replay.read(plan.suite.replay)
            except InputError as error:
                raise plan.suite.source.error(["replay"], str(error)) from None
        self.live = Asker(engine, plan.study.examples, replay=self._replay)
        """For requests that a test makes itself, which cannot wait for a batch."""
        self._askers: dict[str | None, Asker] = {}
        remember_environment()
        self._make_queues()

    def state(self, index: int) -> State | None:
        """A case's state, or ``None`` if it is not selected."""
        return self._states.get(index)

    def move(self, indexes: Iterable[int], state: State) -> None:
        """Put cases in a state."""
        for index in indexes:
            if before := self._states.get(index):
                self._counts[before] -= 1
            self._states[index] = state
            self._counts[state] += 1

    def count(self, *states: State) -> int:
        """How many cases are in these states. Any thread may ask."""
        return sum(self._counts[state] for state in states)

    def cases_in(self, state: State) -> list[int]:
        return [index for index, its in self._states.items() if its is state]

    def queue_of(self, index: int) -> JudgeQueue:
        name = self.plan.cases[index].evaluator
        if name not in self.queues:
            self.queues[name] = JudgeQueue(1, 1)
        return self.queues[name]

    async def judge(self, case: Case) -> Verdict:
        """The case's verdict. Raises only ``Deferred``, ``MissingKey`` and ``BudgetReached``."""
        return _redacted(await self._judge(case))

    async def _judge(self, case: Case) -> Verdict:
        try:
            return await self.plan.judge(case, self._asker(case))
        except (Deferred, MissingKey, BudgetReached):
            raise
        except SelfrecError as error:
            return Verdict(case=case, outcome="error", reason=str(error))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}, line {frame.lineno}"
            reason = f"{type(error).__name__}: {error} ({place})"
            return Verdict(case=case, outcome="error", reason=reason)

    def next_wave(self) -> None:
        for asker in self._askers.values():
            asker.next_wave()

    def forget_failures(self) -> None:
        for asker in self._askers.values():
            asker.forget_failures()

    def _make_queues(self) -> None:
        by_judge: dict[str, list[Case]] = {}
        for case in map(self.plan.cases.__getitem__, self.selected):
            by_judge.setdefault(case.evaluator, []).append(case)
        for name, cases in by_judge.items():
            # A past verdict asks no model.
            judge = next((m[0] for m in map(self.plan.study.models_of, cases) if m), None)
            concurrency = self._engine.dispatcher(judge).concurrency if judge else 1
            samples = len({case.sample for case in cases})
            self.queues[name] = JudgeQueue(concurrency, len(cases) // samples)

    def _asker(self, case: Case) -> Asker:
        """The way into the engine. If one of a case's models is out of reach, none is paid."""
        engine, refusal = self._engine, None
        if engine.options.sends:
            obstacles = (
                engine.dispatcher(model).obstacle() for model in self.plan.study.models_of(case)
            )
            queue = self.queues.get(case.evaluator)
            refusal = next(filter(None, obstacles), queue.stopped if queue else None)
        key = str(refusal) if refusal else None
        if key not in self._askers:
            self._askers[key] = Asker(
                engine,
                self.plan.study.examples,
                replay=self._replay,
                batches=self._batches,
                refusal=refusal,
            )
        return self._askers[key]
