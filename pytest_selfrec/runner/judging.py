"""One suite's cases, put to the engine."""

from __future__ import annotations

import traceback
from pathlib import Path

from pytest_selfrec.core.cases import Case, Verdict
from pytest_selfrec.core.errors import (
    BudgetReached,
    Deferred,
    InputError,
    MissingKey,
    SelfrecError,
    Unusable,
)
from pytest_selfrec.engine.asker import Asker
from pytest_selfrec.engine.batches import Batches
from pytest_selfrec.engine.engine import Engine
from pytest_selfrec.engine.replay import Replay
from pytest_selfrec.runner.plans import Plan
from pytest_selfrec.runner.results import Result


class SuiteRun:
    """``position`` is where its rows begin in the run's table."""

    def __init__(self, plan: Plan, engine: Engine, batches: Batches, position: int) -> None:
        self.plan = plan
        self.position = position
        self.selected: list[int] = []
        self.results: dict[int, Result] = {}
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

    async def judge(self, case: Case) -> Verdict:
        """Raises only ``Deferred``, ``MissingKey`` and ``BudgetReached``."""
        try:
            return await self.plan.study.judge(case, self._asker(case))
        except (Deferred, MissingKey, BudgetReached):
            raise
        except Unusable as error:
            return Verdict(case=case, outcome="invalid", reason=str(error))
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

    def _asker(self, case: Case) -> Asker:
        """If one of a case's models is out of reach, the others are not paid for their part."""
        engine, refusal = self._engine, None
        if engine.options.sends:
            obstacles = (
                engine.dispatcher(model).obstacle() for model in self.plan.study.models_of(case)
            )
            refusal = next(filter(None, obstacles), None)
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
