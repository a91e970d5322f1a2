"""Judging the selected cases ahead of the tests that wait for them, once all checks have passed."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pytest_selfrec.core.cases import Verdict
from pytest_selfrec.core.errors import BudgetReached, Deferred, MissingKey, SelfrecError
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.redaction import redact
from pytest_selfrec.core.requests import Settings
from pytest_selfrec.core.text import plural
from pytest_selfrec.engine.batches import Batches
from pytest_selfrec.engine.engine import Engine, EngineOptions
from pytest_selfrec.engine.limits import ends_this_task
from pytest_selfrec.runner.judging import (
    OPEN,
    SKIPPED,
    JudgeQueue,
    Result,
    State,
    SuiteRun,
    result_of,
)
from pytest_selfrec.runner.plans import Plan
from pytest_selfrec.runner.preflight import check_prices, check_refresh, settings_in_use, warnings

_STARTS_A_TURN = 16
_FORECAST = Result(SKIPPED, "dry run")

_Job = tuple[SuiteRun, int]


class Sweep:
    """The work of a run: every selected case of every suite, on one engine.

    ``prepare`` sends nothing. A suite begins when the first of its results is awaited, and then
    runs ahead, with a queue for each judge so that a slow model never holds up a fast one. A case
    that is awaited starts at once. When nothing is under way, deferred cases go out as batches.
    """

    def __init__(self, options: EngineOptions) -> None:
        self.engine = Engine(options)
        self.batches: Batches | None = None
        self.runs: dict[str, SuiteRun] = {}
        self.settings: dict[Model, set[Settings]] = {}
        """What each model is asked with."""
        self.on_verdict: Callable[[SuiteRun, int, Verdict], None] = lambda *_: None
        self.stopped = ""
        """What cut the run short, if ``stop`` was called."""
        self.total = 0
        self.done = 0
        self._said: dict[str, None] = {}
        self._in_wave = False
        self._waiters: dict[_Job, asyncio.Future[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._driver: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()

    def prepare(self, selections: Mapping[Plan, Sequence[int]]) -> list[str]:
        """Check all that can be checked without a request, and return what the user should know."""
        engine, notes, position = self.engine, [], 0
        check_refresh(engine, list(selections))
        for plan, tests in selections.items():
            run = self.runs[plan.name] = SuiteRun(plan, tests, engine, self.find_batches, position)
            position += len(plan.cases)
            self.total += len(run.selected)
            used = settings_in_use(run)
            run.models = list(used)
            if engine.options.sends:
                check_prices(engine, plan, used)
            for model, settings in used.items():
                self.settings.setdefault(model, set()).update(settings)
                sentences = self.unsupported(model)
                if not engine.options.offline:
                    sentences += warnings(engine, model)
                notes += [f"{model.name}: {sentence}" for sentence in sentences]
        notes += self._study_notes()
        if batches := self.find_batches():
            notes += batches.notes()
        self._said = dict.fromkeys(notes)
        return list(self._said)

    def find_batches(self) -> Batches | None:
        """The batches, if this run makes them or the store has any, as it may at any moment."""
        engine = self.engine
        if self.batches is None and (engine.options.batch or engine.store.has_open_batches()):
            self.batches = Batches(engine)
        return self.batches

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

    def count(self, *states: State) -> int:
        """How many cases of all suites are in these states."""
        return sum(run.count(*states) for run in self.runs.values())

    def results(self) -> Iterator[Result]:
        return (result for run in self.runs.values() for result in run.results.values())

    async def wait_for(self, run: SuiteRun, index: int) -> None:
        """Return once the case has a result, or the sweep is stopped."""
        job = (run, index)
        if index in run.results or self.stopped:
            return
        if job not in self._waiters:
            self._waiters[job] = self._loop.create_future()
        # One wave of batches serves all suites: a wave for each could take a day each.
        if self.engine.options.batch:
            for each in self.runs.values():
                self._begin(each)
        else:
            self._begin(run)
        queue = run.queue_of(index)
        queue.note_waiting_test()
        self._start(job, queue)
        self._keep_feeding(run, queue)
        await self._waiters[job]

    def withdraw(self, run: SuiteRun, index: int) -> None:
        """Note that a test ended without asking for its case's result."""
        run.tests[index] -= 1
        if run.tests[index] > 0:
            return
        if run.begun and not self.engine.options.batch:
            run.queue_of(index).note_skipped_test()
        if run.state(index) in OPEN:
            run.move([index], State.WITHDRAWN)
            self.total -= 1

    def reopen(self, run: SuiteRun, index: int) -> None:
        """Forget a case's error, so that it is asked again."""
        del run.results[index]
        run.move([index], State.QUEUED)
        run.forget_failures()
        self.done -= 1

    def release(self, run: SuiteRun, indexes: Sequence[int]) -> None:
        """Let cases start that were held."""
        run.move([index for index in indexes if run.state(index) is State.HELD], State.QUEUED)
        if run.begun:
            self._enqueue(run, indexes)

    def spare(self, run: SuiteRun, indexes: Sequence[int], reason: str) -> None:
        """Stop a suite early: these cases, which have not been released, will not be judged."""
        self.total -= run.count(State.HELD)
        run.move(indexes, State.SPARED)
        run.stopped_early = reason
        self._end_refresh_if_whole()

    async def judge_all(self, runs: Sequence[SuiteRun] = ()) -> None:
        """Judge every case that is wanted and not held, of some suites or of all."""
        for run in runs or self.runs.values():
            self._begin(run)
            for queue in run.queues.values():
                queue.resume()
                self._keep_feeding(run, queue)
        await self.idle()

    async def idle(self) -> None:
        """Return once nothing is under way."""
        while self._driver and not self._driver.done():
            await asyncio.wait([self._driver])
        if self._driver and not self._driver.cancelled():
            self._driver.result()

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
        stopped = [dispatcher.stopped for dispatcher in list(engine.dispatchers.values())]
        if engine.options.sends:
            for run in list(self.runs.values()):
                stopped += [queue.stopped for queue in list(run.queues.values())]
        alerts = [f"stopped {error}" for error in stopped if error]
        if engine.halted and not self.stopped:
            alerts.append(str(engine.halted))
        return alerts

    def stop(self, reason: str) -> None:
        """Send nothing more, and drop what is under way. Any thread or signal handler may ask."""
        if not self.stopped:
            self.stopped = reason
            self.engine.halted = self.engine.halted or SelfrecError(reason)
            self._loop.call_soon_threadsafe(self._cancel)

    async def close(self) -> None:
        """Drop all that is under way. What has arrived is in the store."""
        if tasks := self._cancel():
            await asyncio.wait(tasks, timeout=0.5)
        cases_are_left = self.count(*OPEN) > 0
        if not (cases_are_left or self.engine.budget.reached):
            self.engine.end_attempts()
        await self.engine.close()

    def _cancel(self) -> list[asyncio.Task[None]]:
        if self.batches:
            self.batches.close()
        for run in self.runs.values():
            run.begun = True
            for queue in run.queues.values():
                queue.waiting.clear()
        tasks = [*self._tasks, *filter(None, [self._driver])]
        for task in tasks:
            task.cancel()
        for job in list(self._waiters):
            self._wake(job)
        return tasks

    def _begin(self, run: SuiteRun) -> None:
        if not run.begun:
            run.begun = True
            self._enqueue(run, run.cases_in(State.QUEUED))

    def _enqueue(self, run: SuiteRun, indexes: Iterable[int]) -> None:
        for index in indexes:
            run.queue_of(index).waiting.append(index)
        for queue in run.queues.values():
            self._keep_feeding(run, queue)

    def _keep_feeding(self, run: SuiteRun, queue: JudgeQueue) -> None:
        if not queue.fed and queue.is_ready:
            queue.fed = True
            self._spawn(self._feed(run, queue))

    async def _feed(self, run: SuiteRun, queue: JudgeQueue) -> None:
        """Start cases while there is room, a few at a time so that replies are read meanwhile."""
        count = 0
        while queue.is_ready:
            index = queue.waiting.popleft()
            if run.state(index) is State.QUEUED:
                self._start((run, index), queue)
                count += 1
                if count % _STARTS_A_TURN == 0:
                    await asyncio.sleep(0)
        queue.fed = False

    def _start(self, job: _Job, queue: JudgeQueue) -> None:
        run, index = job
        if run.state(index) in (State.RUNNING, State.DEFERRED):
            return
        if run.state(index) not in OPEN:  # It was off the total, and a test wants it after all.
            self.total += 1
        if self._in_wave:
            run.move([index], State.DEFERRED)
        else:
            run.move([index], State.RUNNING)
            queue.under_way += 1
            self._spawn(self._judge(job, queue))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())

    async def _drive(self) -> None:
        while self._tasks or self.count(State.DEFERRED):
            await (asyncio.wait(self._tasks) if self._tasks else self._wave())
        self._end_refresh_if_whole()

    def _end_refresh_if_whole(self) -> None:
        whole = not self.count(*OPEN, State.WITHDRAWN)
        if self.engine.refreshing and whole and all(each.judged for each in self.results()):
            self.engine.end_refresh()

    async def _wave(self) -> None:
        """Wait for the batches, and put the deferred cases back in their queues."""
        assert self.batches is not None
        self._in_wave, reason = True, None
        try:
            await self.batches.wave()
        except Exception as error:
            reason = str(error) if isinstance(error, SelfrecError) else redact(repr(error))
        self._in_wave = False
        jobs = [(run, case) for run in self.runs.values() for case in run.cases_in(State.DEFERRED)]
        if reason is not None:
            for run, index in jobs:
                verdict = Verdict(case=run.plan.cases[index], outcome="error", reason=reason)
                self._conclude((run, index), verdict)
            return
        for run in self.runs.values():
            run.next_wave()
            deferred = run.cases_in(State.DEFERRED)
            run.move(deferred, State.QUEUED)
            self._enqueue(run, deferred)
        for job in self._waiters.keys() & jobs:
            self._start(job, job[0].queue_of(job[1]))

    async def _judge(self, job: _Job, queue: JudgeQueue) -> None:
        run, index = job
        try:
            verdict = await run.judge(run.plan.cases[index])
            queue.note_verdict(verdict)
            self._conclude(job, verdict)
        except Deferred:
            if run.state(index) is State.RUNNING:
                run.move([index], State.DEFERRED)
        except (MissingKey, BudgetReached) as error:
            self._settle(job, Result(SKIPPED, str(error)))
        except Exception as error:  # A test is waiting, and must not wait for ever.
            problem = redact(f"the verdict could not be recorded: {type(error).__name__}: {error}")
            self._settle(job, Result("error", problem))
        except BaseException as error:
            if ends_this_task(error):
                raise
            reason = redact(f"a plugin raised {error!r}")
            self._conclude(job, Verdict(case=run.plan.cases[index], outcome="error", reason=reason))
        queue.under_way -= 1
        self._keep_feeding(run, queue)

    def _conclude(self, job: _Job, verdict: Verdict) -> None:
        run, index = job
        if run.state(index) is State.DONE:  # It was withdrawn while it ran, and begun again.
            return
        if self.stopped and verdict.outcome == "error":
            return
        if self.engine.options.dry_run and verdict.outcome != "error":
            self._settle(job, _FORECAST)
        else:
            self.on_verdict(*job, verdict)
            self._settle(job, result_of(verdict))

    def _settle(self, job: _Job, result: Result) -> None:
        run, index = job
        run.results[index] = result
        if run.state(index) is State.WITHDRAWN:  # It had been taken off the total.
            self.total += 1
        self.done += 1
        run.move([index], State.DONE)
        self._wake(job)

    def _wake(self, job: _Job) -> None:
        waiter = self._waiters.pop(job, None)
        if waiter and not waiter.done():
            waiter.set_result(None)
