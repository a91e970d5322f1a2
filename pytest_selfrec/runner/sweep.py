"""Judging every selected case, ahead of whoever waits for it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

from pytest_selfrec.core.cases import Verdict
from pytest_selfrec.core.errors import BudgetReached, Deferred, MissingKey, SelfrecError
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Settings
from pytest_selfrec.core.text import plural
from pytest_selfrec.engine.batches import Batches
from pytest_selfrec.engine.engine import Engine, EngineOptions
from pytest_selfrec.runner import preflight
from pytest_selfrec.runner.judging import SuiteRun
from pytest_selfrec.runner.plans import Plan
from pytest_selfrec.runner.results import SKIPPED, Result, result_of

_LOOK_AHEAD = (256, 4096)
"""The fewest and the most cases that each evaluator has under way."""
_STARTS_A_TURN = 16

_Job = tuple[SuiteRun, int]


class Sweep:
    """Each evaluator has a look-ahead of its own, so a slow model never holds up a fast one.

    The look-ahead bounds live coroutines and nothing else: it does not wait for the tests, and
    a case that one of them awaits starts at once.
    """

    def __init__(self, options: EngineOptions) -> None:
        self.engine = Engine(options)
        self.batches = Batches(self.engine)
        self.runs: dict[str, SuiteRun] = {}
        self.settings: dict[Model, set[Settings]] = {}
        """What each model is asked with."""
        self.on_verdict: Callable[[Verdict, int], None] = lambda verdict, position: None
        self.total = 0
        self.done = 0
        self._said: dict[str, None] = {}
        self._started: set[_Job] = set()
        self._deferred: list[_Job] = []
        self._waiters: dict[_Job, asyncio.Future[Result]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._driver: asyncio.Task[None] | None = None

    def prepare(self, selections: Mapping[Plan, Sequence[int]]) -> list[str]:
        """Check all that can be checked without a request, and return what the user should know."""
        engine, notes, position = self.engine, [], 0
        preflight.check_refresh(engine, list(selections))
        for plan, selected in selections.items():
            run = self.runs[plan.name] = SuiteRun(plan, engine, self.batches, position)
            run.selected = sorted(set(selected))
            position += len(plan.cases)
            self.total += len(run.selected)
            used = preflight.settings_in_use(run)
            if engine.options.sends:
                preflight.check_prices(engine, plan, used)
            for model, settings in used.items():
                self.settings.setdefault(model, set()).update(settings)
                sentences = self.unsupported(model)
                if not engine.options.offline:
                    sentences += preflight.warnings(engine, model)
                notes += [f"{model.name}: {sentence}" for sentence in sentences]
        self._said = dict.fromkeys([*notes, *self._study_notes(), *self.batches.notes()])
        return list(self._said)

    def new_notes(self) -> list[str]:
        """What the studies have found worth saying since ``prepare``."""
        return [note for note in dict.fromkeys(self._study_notes()) if note not in self._said]

    def _study_notes(self) -> list[str]:
        return [f"{name}: {n}" for name, run in self.runs.items() for n in run.plan.study.notes]

    def unsupported(self, model: Model) -> list[str]:
        """The settings that the model cannot take, with those that its server has refused."""
        provider = self.engine.dispatcher(model).provider
        asked = self.settings.get(model, ())
        return sorted({sentence for each in asked for sentence in provider.unsupported(each)})

    def start(self) -> None:
        self._driver = asyncio.create_task(self._drive())

    async def finished(self) -> None:
        assert self._driver is not None
        await asyncio.shield(self._driver)

    async def result(self, run: SuiteRun, index: int) -> Result:
        if index in run.results:
            return run.results[index]
        job = (run, index)
        if job not in self._waiters:
            self._waiters[job] = asyncio.get_running_loop().create_future()
        self._begin(job)
        return await self._waiters[job]

    def progress(self) -> tuple[int, int, str]:
        """The cases done, the cases in all, and what else there is to say. Any thread may ask."""
        engine = self.engine
        requests = sum(account.spent.requests for account in list(engine.accounts.values()))
        parts = [plural(requests, "request")] if requests and engine.options.sends else []
        if engine.budget.spent:
            parts.append(f"${engine.budget.spent:,.2f}")
        for name, (done, total) in list(engine.activities.items()):
            parts.append(f"{name} {done:,}/{total:,}")
        return self.done, self.total, ", ".join(parts)

    def alerts(self) -> list[str]:
        """What should not wait for the end of a long run to be said. Any thread may ask."""
        engine = self.engine
        stopped = [
            dispatcher.stopped
            for dispatcher in list(engine.dispatchers.values())
            if dispatcher.stopped
        ]
        return [f"stopped {error}" for error in stopped] + [str(engine.halted)] * bool(
            engine.halted
        )

    async def close(self) -> None:
        """Drop all that is under way. What has arrived is in the store."""
        self.batches.close()
        tasks = [*self._tasks, *filter(None, [self._driver])]
        for task in tasks:
            task.cancel()
        for waiter in self._waiters.values():
            waiter.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=0.5)
        await self.engine.close()

    async def _drive(self) -> None:
        jobs = [(run, index) for run in self.runs.values() for index in run.selected]
        while jobs:
            await self._pass(jobs)
            jobs, self._deferred = self._deferred, []
            if jobs:
                jobs = await self._wave(jobs)
        results = (result for run in self.runs.values() for result in run.results.values())
        if self.engine.refreshing and all(result.judged for result in results):
            self.engine.end_refresh()

    async def _pass(self, jobs: list[_Job]) -> None:
        queues: dict[Model, list[_Job]] = {}
        for job in jobs:
            plan = job[0].plan
            queues.setdefault(plan.suite.models[plan.cases[job[1]].evaluator], []).append(job)
        await asyncio.gather(*(self._feed(model, queue) for model, queue in queues.items()))
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _wave(self, jobs: list[_Job]) -> list[_Job]:
        """Wait for the batches, and return the jobs to try again."""
        try:
            await self.batches.wave()
        except Exception as error:
            reason = str(error) if isinstance(error, SelfrecError) else repr(error)
            for run, index in jobs:
                verdict = Verdict(case=run.plan.cases[index], outcome="error", reason=reason)
                self._conclude((run, index), verdict)
            return []
        for run in self.runs.values():
            run.next_wave()
        self._started.difference_update(jobs)
        return jobs

    async def _feed(self, evaluator: Model, queue: list[_Job]) -> None:
        samples = len({(run, run.plan.cases[index].sample) for run, index in queue})
        # Enough cases to span as many samples as there are slots, so that writing is parallel too.
        wanted = self.engine.dispatcher(evaluator).concurrency * max(2, len(queue) // samples)
        fewest, most = _LOOK_AHEAD
        room = asyncio.Semaphore(max(fewest, min(most, wanted)))
        for count, job in enumerate(queue, 1):
            await room.acquire()
            if task := self._begin(job):
                task.add_done_callback(lambda _: room.release())
            else:
                room.release()
            if count % _STARTS_A_TURN == 0:
                await asyncio.sleep(0)

    def _begin(self, job: _Job) -> asyncio.Task[None] | None:
        if job in self._started or job[1] in job[0].results:
            return None
        self._started.add(job)
        return self._spawn(self._judge(job))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _judge(self, job: _Job) -> None:
        run, index = job
        try:
            self._conclude(job, await run.judge(run.plan.cases[index]))
        except Deferred:
            self._deferred.append(job)
        except (MissingKey, BudgetReached) as error:
            self._settle(job, Result(SKIPPED, str(error)))
        except Exception as error:  # A test is waiting, and must not wait for ever.
            self._settle(job, Result("error", f"the verdict could not be recorded: {error}"))

    def _conclude(self, job: _Job, verdict: Verdict) -> None:
        if self.engine.options.dry_run and verdict.outcome != "error":
            self._settle(job, Result(SKIPPED, "dry run"))
        else:
            self.on_verdict(verdict, job[0].position + job[1])
            self._settle(job, result_of(verdict))

    def _settle(self, job: _Job, result: Result) -> None:
        job[0].results[job[1]] = result
        self._started.discard(job)
        self.done += 1
        waiter = self._waiters.pop(job, None)
        if waiter and not waiter.done():
            waiter.set_result(result)
