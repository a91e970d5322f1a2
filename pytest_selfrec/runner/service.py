"""What a front can ask of a run. Arguments and answers are builtins, to cross processes."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from pytest_selfrec.core.cases import Case, Verdict
from pytest_selfrec.core.errors import InputError, NoReply, Unusable, suggest
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.project import load_env
from pytest_selfrec.core.requests import Ask, Example, Message, Request, Settings, Usage
from pytest_selfrec.engine.asker import Asker
from pytest_selfrec.engine.store import reply_fields
from pytest_selfrec.report.folder import ReportFolder, check_writable, withdraw
from pytest_selfrec.runner.ending import Ending, Recorder
from pytest_selfrec.runner.gating import GateCheck, coverage_of
from pytest_selfrec.runner.judging import OPEN, SKIPPED, Result, State, SuiteRun
from pytest_selfrec.runner.manifest import (
    cost_lines,
    cut_short,
    forecast_lines,
    manifest_of,
    model_entries,
    outcome_lines,
    outlook_lines,
    problem_lines,
    undecided,
)
from pytest_selfrec.runner.plans import Plan, RunOptions, Selected
from pytest_selfrec.runner.provenance import provenance_of
from pytest_selfrec.runner.stopping import EarlyStop, why_it_cannot_stop
from pytest_selfrec.runner.sweep import Sweep
from pytest_selfrec.suite.models import registry_models

INTERRUPTED, TERMINATED = "it was stopped by Ctrl-C", "it was stopped by SIGTERM"
_READ_AHEAD = 256
_GATHERING_SECONDS = 0.05


class Service:
    """One run, from its selected cases to its report.

    The order is ``prepare``, which sends nothing; any of the other coroutines, with ``gate`` last;
    ``close``; and then ``end``, outside the engine's loop.
    """

    def __init__(self, options: RunOptions, say: Callable[[str], None]) -> None:
        self._options = options
        self._say = say
        load_env(options.project)
        self.sweep = Sweep(options.engine)
        self._recorder: Recorder | None = None
        self._gates: dict[tuple[str, int], dict[str, Any] | None] = {}
        self._suiteless = Asker(self.sweep.engine, _no_recipes)
        self._last_heard = 0.0
        self._early_stops: dict[str, EarlyStop] = {}

    async def prepare(self, selections: Mapping[Plan, Selected]) -> None:
        notes = self.sweep.prepare({plan: each.cases for plan, each in selections.items()})
        self._gates = {(p.name, gate): None for p, it in selections.items() for gate in it.gates}
        wanted = self.sweep.total or self._gates or self._options.shard
        if wanted and not self._options.engine.dry_run:
            self._claim_report_folder(list(selections))
            self._recorder = Recorder(list(selections))
            self.sweep.on_verdict = self._record
        if self._options.stop_early:
            notes += self._plan_early_stops(selections)
        for note in notes:
            self._say(note)

    async def results(self, suite: str, index: int) -> list[tuple[int, Result]]:
        """A case's result, with those after it that are ready too: the next tests want them."""
        run = self.sweep.runs[suite]
        self._last_heard = time.monotonic()
        if run.state(index) is State.HELD:
            await self._early_stops[suite].reach(index)
        if run.state(index) is State.SPARED:
            spared = Result(SKIPPED, f"stopped early: {run.stopped_early}")
            ahead = range(index, index + _READ_AHEAD)
            return [(i, spared) for i in ahead if run.state(i) is State.SPARED]
        if index not in run.results:
            await self.sweep.wait_for(run, index)
            if index not in run.results:
                return [(index, Result(SKIPPED, self.sweep.stopped or "the run is over"))]
            # The tests have caught up. One wake-up for each of them would slow the engine.
            if run.count(*OPEN) > _READ_AHEAD and run.queue_of(index).under_way:
                await asyncio.sleep(_GATHERING_SECONDS)
        return [(i, run.results[i]) for i in range(index, index + _READ_AHEAD) if i in run.results]

    async def results_anew(self, suite: str, index: int) -> list[tuple[int, Result]]:
        """As ``results``, for a test that is run again: an error is asked again."""
        run = self.sweep.runs[suite]
        self._last_heard = time.monotonic()
        failed = index in run.results and run.results[index].status == "error"
        if failed and self._recorder and self._recorder.retract(run.position + index):
            self.sweep.reopen(run, index)
        return await self.results(suite, index)

    async def withdraw(self, suite: str, index: int) -> None:
        """Note that a test was skipped, or failed, before it asked for its result."""
        self._last_heard = time.monotonic()
        self.sweep.withdraw(self.sweep.runs[suite], index)

    async def verdict(self, suite: str, index: int) -> dict[str, Any]:
        """A judged case's whole verdict. It is derived again from the store rather than held."""
        run = self.sweep.runs[suite]
        verdict = await run.judge(run.plan.cases[index])
        names = [each.name for each in fields(Verdict) if each.name != "case"]
        return {name: getattr(verdict, name) for name in names} | {"extra": dict(verdict.extra)}

    async def generations(self, suite: str, index: int) -> dict[str, str]:
        self._refuse_in_a_dry_run()
        run = self.sweep.runs[suite]
        if run.state(index) is State.HELD:
            await self._early_stops[suite].reach(index)
        if run.state(index) is State.SPARED:
            raise Unusable(f"stopped early: {run.stopped_early}")
        return await run.plan.study.generations(run.plan.cases[index], run.live)

    async def ask(
        self, suite: str | None, name: str, turns: list[Any], settings: dict[str, Any], repeat: int
    ) -> dict[str, Any]:
        self._refuse_in_a_dry_run()
        run = self.sweep.runs[suite] if suite else None
        models = run.plan.suite.models if run else registry_models()
        if name not in models:
            raise InputError(f"selfrec_client: unknown model {name!r}. {suggest(name, models)}")
        request = Request(
            model=models[name],
            messages=tuple(Message(*turn) for turn in turns),
            settings=Settings(**settings),
            repeat=repeat,
        )
        return reply_fields(await (run.live if run else self._suiteless)(request))

    async def gate(self, suite: str, index: int, patience: float = 0) -> dict[str, Any]:
        """Finish the sweep, and return a gate's entry in the manifest.

        Tests on other workers may yet be skipped or run again. With ``patience``, the gate waits
        until none has been heard of for that many seconds before it pays for what they left.
        """
        self._refuse_in_a_dry_run()
        await self._wait_for_tests(patience)
        await self.judge_all()
        run = self.sweep.runs[suite]
        if self.sweep.stopped:
            raise Unusable(self.sweep.stopped)
        covered = run.plan.covered[index].intersection(run.selected)
        if covered and all(run.state(case) is State.WITHDRAWN for case in covered):
            del self._gates[suite, index]
            raise Unusable("all its tests were skipped")
        entry = self._gates[suite, index] = await self._decide(run, index)
        return entry

    async def forecast(self, suite: str) -> str:
        """Go through all of a suite's cases in a dry run. Returns the first error, if any."""
        run = self.sweep.runs[suite]
        await self.sweep.judge_all([run])
        return next((it.message for it in run.results.values() if it.status == "error"), "")

    async def judge_all(self) -> None:
        """Judge every case that is still wanted, without waiting for its test."""
        for stop in self._early_stops.values():
            await stop.reach()
        await self.sweep.judge_all()

    async def close(self) -> None:
        await self.sweep.close()

    def end(self, *, always_draft: bool = False) -> Ending:
        """Say how the run went, and hand over its table if it has anything to report."""
        try:
            manifest, sweep = self._manifest(), self.sweep
            ending = self._ending(manifest)
            ending.said = [note for run in sweep.runs.values() for note in run.plan.study.notes]
            ending.said += sweep.engine.warnings()
            if sweep.stopped in (INTERRUPTED, TERMINATED):
                ending.why_brief = "so that the run could stop at once"
            elif self._options.brief:
                ending.why_brief = "as a brief report was asked for"
            if always_draft:
                ending.draft = (self._recorder or Recorder([])).hand_over(manifest)
            elif self._recorder and self._is_worth_a_report(self._recorder):
                with ending.writing():
                    ending.draft = self._recorder.hand_over(manifest)
            return ending
        finally:
            self.discard()

    def discard(self) -> None:
        """Remove the run's temporary files."""
        if self._recorder:
            self._recorder.discard()

    def _claim_report_folder(self, plans: Sequence[Plan]) -> None:
        """Refuse a folder that is not ours to write, and take back what it concluded before."""
        options = self._options
        if options.report:
            folder = ReportFolder(options.report)
            folder.check_not_a_baseline(baselines_of(plans))
            folder.check(path for plan in plans for path in plan.suite.source.paths)
            try:
                withdraw(folder)
            except OSError as error:
                raise InputError(
                    f"The report cannot be written to {options.report}: {error.strerror}. "
                    "Check the folder's rights and the disk."
                ) from None
        elif options.always_reports:
            check_writable(options.project / "reports")

    def _record(self, run: SuiteRun, index: int, verdict: Verdict) -> None:
        assert self._recorder is not None
        self._recorder.add(verdict, run.position + index)
        if stop := self._early_stops.get(run.plan.name):
            stop.note(verdict)

    def _plan_early_stops(self, selections: Mapping[Plan, Selected]) -> list[str]:
        """Hold back the cases of each suite that can stop early, and say why another cannot."""
        notes, options = [], self._options
        for plan, selected in selections.items():
            run = self.sweep.runs[plan.name]
            if reason := why_it_cannot_stop(run, selected.gates):
                notes.append(f"{plan.name}: it cannot stop early and runs to the end: {reason}.")
            elif not options.engine.dry_run:
                stop = EarlyStop(self.sweep, run, selected.gates, reruns=options.reruns)
                self._early_stops[plan.name] = stop
        return notes

    async def _wait_for_tests(self, patience: float) -> None:
        self._last_heard = time.monotonic()
        while True:
            await self.sweep.idle()
            unsure = self.sweep.count(*OPEN) or (
                self._options.reruns and self._recorder and self._recorder.can_retract
            )
            if not unsure or self.sweep.stopped or time.monotonic() - self._last_heard >= patience:
                return
            await asyncio.sleep(_GATHERING_SECONDS)

    async def _decide(self, run: SuiteRun, index: int) -> dict[str, Any]:
        if incomplete := cut_short(self.sweep):
            return undecided(run, index, incomplete["reason"])
        if not run.plan.covered[index].isdisjoint(run.cases_in(State.WITHDRAWN)):
            reason = "some of its tests were skipped. To gate on the others, select them with -k"
            return undecided(run, index, reason)
        table = self._recorder.table if self._recorder else None
        gate, models = run.plan.suite.gates[index], model_entries(self.sweep)
        check = GateCheck(run.plan.name, gate, table, models, provenance_of(run.plan))
        await check.try_functions(run)
        entry = check.entry(index + 1, coverage_of(run, index))
        if run.stopped_early:
            entry["message"] += " It was decided early, by an interval that allows for peeking."
        return entry

    def _manifest(self) -> dict[str, Any]:
        """No gate passes on a run cut short, whenever it was checked."""
        sweep, entries = self.sweep, []
        incomplete = cut_short(sweep, gates_left=None in self._gates.values())
        for (suite, index), entry in sorted(self._gates.items()):
            if incomplete and (entry is None or entry["passed"]):
                entry = undecided(sweep.runs[suite], index, incomplete["reason"])
            entries += [entry] if entry else []
        return {**manifest_of(sweep, self._options, entries), "incomplete": incomplete}

    def _ending(self, manifest: dict[str, Any]) -> Ending:
        sweep = self.sweep
        if self._options.engine.dry_run:
            cut = [f"This counts only part of the run: {sweep.stopped}."] if sweep.stopped else []
            if self._options.stop_early:
                cut.append("That is the cost if nothing stops the run early.")
            return Ending(forecast_lines(sweep) + cut + problem_lines(sweep) + outlook_lines(sweep))
        lines = sweep.new_notes() + cost_lines(sweep) + problem_lines(sweep)
        lines += outcome_lines(sweep, manifest)
        useless = sweep.done > 0 and not any(result.valid for result in sweep.results())
        if useless and not sweep.stopped:
            judged = any(result.judged for result in sweep.results())
            lines.append("No verdict is valid." if judged else "Nothing could be judged.")
        return Ending(lines, useless or sweep.engine.budget.reached or bool(sweep.engine.halted))

    def _is_worth_a_report(self, recorder: Recorder) -> bool:
        """Even with no verdict, an older report must not be left to stand for this run."""
        options = self._options
        named = options.report and (options.report.exists() or self.sweep.stopped)
        return bool(recorder.rows or options.shard or named or self.sweep.engine.budget.reached)

    def _refuse_in_a_dry_run(self) -> None:
        if self._options.engine.dry_run:
            raise Unusable("dry run")


def baselines_of(plans: Sequence[Plan]) -> list[Path]:
    return [gate.baseline for plan in plans for gate in plan.suite.gates if gate.baseline]


def verdict_from(case: Case, values: dict[str, Any]) -> Verdict:
    """The inverse of ``Service.verdict``."""
    restored = {
        "probs": tuple(values["probs"]),
        "texts": tuple(values["texts"]),
        "messages": tuple(Message(*turn) for turn in values["messages"]),
        "usage": values["usage"] and Usage(*values["usage"]),
    }
    return Verdict(case=case, **{**values, **restored})


async def _no_recipes(model: Model, ask: Ask) -> Sequence[Example]:
    raise NoReply(f"{model.name} is tuned, which needs a suite.")
