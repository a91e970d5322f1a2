"""What tests can ask of a run. Arguments and answers are builtins, so they can cross processes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pytest_selfrec.core.cases import Case, Verdict
from pytest_selfrec.core.errors import InputError, NoReply, SelfrecError, Unusable, suggest
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Ask, Example, Message, Request, Settings, Usage
from pytest_selfrec.engine.asker import Asker
from pytest_selfrec.engine.encoding import reply_fields
from pytest_selfrec.runner import closing
from pytest_selfrec.runner.gating import coverage_of, gate_line, judge_gate
from pytest_selfrec.runner.judging import SuiteRun
from pytest_selfrec.runner.manifest import manifest_of
from pytest_selfrec.runner.options import RunOptions
from pytest_selfrec.runner.plans import Plan
from pytest_selfrec.runner.recorder import Recorder
from pytest_selfrec.runner.results import Result
from pytest_selfrec.runner.sweep import Sweep
from pytest_selfrec.suite.env import load_env
from pytest_selfrec.suite.registry import registry_models

_READ_AHEAD = 256
_GATHERING_SECONDS = 0.05
_MOST_WARNINGS = 4


@dataclass
class Ending:
    lines: list[str] = field(default_factory=list)
    failed: bool = False
    """Whether the run must exit non-zero even if no test failed."""
    matrix_html: str = ""


class Service:
    """Its coroutines run in the engine's loop. ``end`` runs outside it, after ``close``."""

    def __init__(self, options: RunOptions, say: Callable[[str], None]) -> None:
        self._options = options
        self._say = say
        load_env(options.project)
        self.sweep = Sweep(options.engine)
        self._recorder: Recorder | None = None
        self._gates: dict[tuple[str, int], dict[str, Any]] = {}
        self._suiteless = Asker(self.sweep.engine, _no_recipes)

    async def start(self, selections: dict[Plan, Sequence[int]]) -> None:
        notes = self.sweep.prepare(selections)
        if (self.sweep.total or self._options.shard) and not self._options.engine.dry_run:
            studies = [plan.study for plan in selections]
            columns = [name for study in studies for name in (*study.conditions, *study.columns)]
            self._recorder = Recorder(self._options, columns, self.sweep.total)
            self.sweep.on_verdict = self._recorder.add
        for note in notes:
            self._say(note)
        self.sweep.start()

    async def results(self, suite: str, index: int) -> list[tuple[int, Result]]:
        """A case's result, with those after it that are ready too: the next tests want them."""
        run = self.sweep.runs[suite]
        if index not in run.results:
            await self.sweep.result(run, index)
            # The tests have caught up. One wake-up for each of them would slow the engine.
            if self.sweep.total - self.sweep.done > _READ_AHEAD:
                await asyncio.sleep(_GATHERING_SECONDS)
        return [(i, run.results[i]) for i in range(index, index + _READ_AHEAD) if i in run.results]

    async def verdict(self, suite: str, index: int) -> dict[str, Any]:
        """A judged case's whole verdict. It is derived again from the store rather than held."""
        run = self.sweep.runs[suite]
        verdict = await run.judge(run.plan.cases[index])
        names = [each.name for each in fields(Verdict) if each.name != "case"]
        return {name: getattr(verdict, name) for name in names} | {"extra": dict(verdict.extra)}

    async def generations(self, suite: str, index: int) -> dict[str, str]:
        self._refuse_in_a_dry_run()
        run = self.sweep.runs[suite]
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

    async def gate(self, suite: str, index: int) -> dict[str, Any]:
        self._refuse_in_a_dry_run()
        await self.sweep.finished()
        run: SuiteRun = self.sweep.runs[suite]
        table = self._recorder.table if self._recorder else None
        gate, coverage = run.plan.suite.gates[index], coverage_of(run, index)
        self._gates[suite, index] = judge_gate(suite, index + 1, gate, coverage, table)
        return self._gates[suite, index]

    async def close(self) -> None:
        await self.sweep.close()

    def end(self, *, interrupted: bool) -> Ending:
        try:
            if interrupted:
                return Ending(closing.interruption_lines(self.sweep))
            if self._options.engine.dry_run:
                lines = closing.forecast_lines(self.sweep) + closing.problem_lines(self.sweep)
                return Ending(lines)
            return self._report()
        finally:
            if self._recorder:
                self._recorder.discard()

    def _report(self) -> Ending:
        sweep, gates = self.sweep, [entry for _, entry in sorted(self._gates.items())]
        results = (result for run in sweep.runs.values() for result in run.results.values())
        unjudged = sweep.done > 0 and not any(result.judged for result in results)
        ending = Ending(
            sweep.new_notes() + closing.cost_lines(sweep) + closing.problem_lines(sweep)
        )
        ending.failed = unjudged or sweep.engine.budget.reached or bool(sweep.engine.halted)
        ending.lines += map(gate_line, gates)
        if unjudged:
            ending.lines.append("Nothing could be judged.")
        if self._recorder and (self._recorder.rows or self._options.shard):
            try:
                folder, built = self._recorder.publish(manifest_of(sweep, self._options, gates))
            except (OSError, SelfrecError) as error:
                ending.failed = True
                ending.lines.append(
                    f"The report could not be written: {error}. Every reply is stored, so "
                    "running again costs nothing."
                )
            else:
                ending.matrix_html = built.matrix_html
                path = _shown(folder / "report.html")
                found = [built.terminal.rstrip(), *self._unsaid(built.warnings.splitlines())]
                ending.lines = [*found, "", *ending.lines, f"Report: {path}"]
        return ending

    def _unsaid(self, warnings: list[str]) -> list[str]:
        """The report's first few warnings, less the notes that the run prints itself."""
        sweep = self.sweep
        said = [note for run in sweep.runs.values() for note in run.plan.study.notes]
        new = [line for line in warnings if not any(sentence in line for sentence in said)]
        rest = len(new) - _MOST_WARNINGS
        return new if rest <= 1 else [*new[:_MOST_WARNINGS], f"The report has {rest} more."]

    def _refuse_in_a_dry_run(self) -> None:
        if self._options.engine.dry_run:
            raise Unusable("dry run")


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


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
