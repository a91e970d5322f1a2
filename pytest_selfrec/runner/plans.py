"""What a run is to do: its settings, each suite with its cases, and what it takes of them."""

from __future__ import annotations

import inspect
import json
import os
from argparse import ArgumentTypeError
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from pytest_selfrec.analysis.hooks import GENERIC_METRICS, WORKING_COLUMNS, has_hook
from pytest_selfrec.core import arguments
from pytest_selfrec.core.cases import ALL, WHERE_COLUMNS, Case, Gate, Sample, Verdict
from pytest_selfrec.core.errors import InputError, Unusable, suggest
from pytest_selfrec.core.files import MAX_CASES
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.project import default_store, load_env, project_of
from pytest_selfrec.core.requests import Ask, Reply, Request, Usage
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.engine.dispatcher import provider_for
from pytest_selfrec.engine.engine import EngineOptions
from pytest_selfrec.report.writer import DETAILS, LEADING, TRAILING, VERDICTS
from pytest_selfrec.studies.base import Study
from pytest_selfrec.studies.templates import JudgeIds, input_ids
from pytest_selfrec.suite.loading import Overrides, Suite, load_suite
from pytest_selfrec.suite.models import members_of
from pytest_selfrec.suite.source import Source
from pytest_selfrec.tuning import tuner_for

_NOT_WITH_STOP_EARLY = {
    "shard": "a shard checks no gate",
    "batch": "each of its many rounds could wait a day",
}


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What the ``--selfrec-*`` flags, or the keywords of the same names, ask of a run."""

    engine: EngineOptions
    project: Path
    """The folder in which the store and the reports lie by default."""
    overrides: Overrides = field(default_factory=Overrides)
    report: Path | None = None
    shard: tuple[int, int] | None = None
    stop_early: bool = False
    brief: bool = False
    """Whether the report goes without figures, as that of a run that was stopped does."""
    reruns: bool = False
    """Whether a plugin runs failed tests again."""
    always_reports: bool = True
    """Whether a run that names no ``report`` gets a new folder in the project's ``reports/``."""

    @classmethod
    def of(cls, here: Path, flags: Mapping[str, Any]) -> Self:
        """From flags' values by name, as ``dry_run``. Paths are relative to ``here``."""
        if flags.get("offline") and flags.get("refresh"):
            raise InputError("--selfrec-refresh cannot ask again offline. Drop one of the two.")
        for other, why in _NOT_WITH_STOP_EARLY.items():
            if flags.get("stop_early") and flags.get(other):
                message = f"--selfrec-stop-early cannot go with --selfrec-{other}: {why}."
                raise InputError(f"{message} Drop one of the two.")

        def path(name: str) -> Path | None:
            return here / os.path.expanduser(flags[name]) if flags.get(name) else None

        budget, store = flags.get("budget"), path("store") or default_store(here)
        return cls(
            engine=EngineOptions(
                store=store,
                budget=arguments.DEFAULT_BUDGET if budget is None else budget,
                offline=bool(flags.get("offline")),
                dry_run=bool(flags.get("dry_run")),
                batch=bool(flags.get("batch")),
                refresh=members_of(flags.get("refresh") or ()),
            ),
            project=project_of(here),
            overrides=Overrides(
                evaluators=flags.get("evaluators") or (),
                generators=flags.get("generators") or (),
                limit=flags.get("limit"),
                refresh=members_of(flags.get("refresh") or ()),
                dry_run=bool(flags.get("dry_run")),
                store=store,
                fetches=not (flags.get("offline") or flags.get("collect_only")),
            ),
            report=path("report"),
            shard=flags.get("shard"),
            stop_early=bool(flags.get("stop_early")),
            brief=bool(flags.get("brief")),
            reruns=bool(flags.get("reruns")),
        )


_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("evaluators", "generators", "refresh"), arguments.names),
    "limit": arguments.count,
    "budget": arguments.budget,
    "shard": arguments.shard,
}


def read_keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check Python values as the flags of the same names are checked."""
    flags = dict(given)
    for name, value in given.items():
        if name in _READERS and value is not None:
            parts = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
            try:
                flags[name] = _READERS[name](
                    ("/" if name == "shard" else ",").join(map(str, parts))
                )
            except ArgumentTypeError as error:
                raise InputError(f"{name}: {error}.") from None
    return flags


T = TypeVar("T")


@dataclass(frozen=True)
class SuiteRef:
    """Enough to load the same suite in another process."""

    file: Path | None
    keys: str = "{}"
    """A marker's keys, as JSON."""
    origin: Path | None = None
    """The test file that holds the marker."""
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict, compare=False)
    """The callables among the keys, by their entries' names. They stay in this process."""
    frames: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Likewise the DataFrames, by the paths that stand for them."""

    def source(self) -> Source:
        source = Source(self.file, json.loads(self.keys), self.origin)
        source.functions, source.frames = self.functions, self.frames
        return source


def name_of(file: Path) -> str:
    return file.stem[:-6] if file.stem.lower().endswith(".suite") else file.stem


class Plan:
    """A checked suite, bound to its study, with every case. Making one calls no model."""

    def __init__(self, ref: SuiteRef, name: str, overrides: Overrides) -> None:
        self.ref, self.name = ref, name
        source = ref.source()
        load_env(source.path.parent)
        suite = load_suite(source, name, overrides)
        _check_models(suite)
        self.study: Study = suite.extensions("study")[suite.keys.study](suite)
        self.suite: Suite = self.study.suite
        _check_columns(self.study)
        for index, gate in enumerate(self.suite.gates):
            _check_gate(self.study, index, gate)
        self.cases = list(_within_limit(self.study))
        self._repeats_for_study = suite.keys.repeats > 1 and all(c.repeat == 1 for c in self.cases)
        if self._repeats_for_study:
            repeats = range(1, suite.keys.repeats + 1)
            self.cases = [replace(case, repeat=n) for case in self.cases for n in repeats]
        if not self.cases:
            raise source.error([], "the suite has no case. Check its models and its conditions.")
        self.fingerprint = _fingerprint(self.suite, self.cases)
        """A hash of the test ids, by which processes and shards check that they agree."""
        flagged = {"evaluator", "generator"} if overrides.evaluators + overrides.generators else ()
        for index, gate in enumerate(self.suite.gates):
            # Flags that replace the suite's models may rightly leave a gate without its own.
            where = {name: it for name, it in gate.where.items() if name not in flagged}
            _check_gate_has_cases(self.study, index, replace(gate, where=where), self.cases)

    async def judge(self, case: Case, ask: Ask) -> Verdict:
        """The study's verdict. For one that plans no repeats, each repeat asks its judge anew."""
        if self._repeats_for_study and case.repeat > 1:
            ask = _AskAgain(ask, self.suite, case)
        try:
            verdict = await self.study.judge(case, ask)
        except Unusable as error:
            verdict = Verdict(case=case, outcome="invalid", reason=str(error))
        return self._identified(verdict)

    def _identified(self, verdict: Verdict) -> Verdict:
        """The verdict with the hashes by which a later run knows its input and its judge."""
        case, judge_id = verdict.case, verdict.judge_id
        if judge_id is None:
            criterion = case.conditions.get("criterion", "")
            sample = self.samples.get((case.dataset, case.sample))
            judge_id = self._judge_ids.of(case.evaluator, criterion, sample)
        return replace(verdict, input_id=self.input_id(case), judge_id=judge_id)

    def input_id(self, case: Case) -> str:
        """The hash of a case's input. It is blank for a case that is about no row of a dataset."""
        return self.input_ids.get(case.dataset, {}).get(case.sample, "")

    @cached_property
    def input_ids(self) -> dict[str, dict[str, str]]:
        """The hashes of all the datasets' inputs, by dataset and sample."""
        return {dataset.name: input_ids(dataset) for dataset in self.suite.datasets}

    @cached_property
    def samples(self) -> dict[tuple[str, str], Sample]:
        """The selected samples, by dataset and id."""
        return {(it.name, row.id): row for it in self.suite.datasets for row in it.samples}

    @cached_property
    def _judge_ids(self) -> JudgeIds:
        return JudgeIds(self.suite, self.study.templates)

    def shard(self, number: int, count: int) -> list[int]:
        """The indexes of one shard's cases. Samples are dealt out in turn."""
        turns: dict[tuple[str, str], int] = {}
        return [
            index
            for index, case in enumerate(self.cases)
            if turns.setdefault((case.dataset, case.sample), len(turns)) % count == number - 1
        ]

    @cached_property
    def covered(self) -> list[frozenset[int]]:
        """For each gate, the indexes of its cases."""
        return [
            frozenset(
                index for index, case in enumerate(self.cases) if self.study.covers(gate, case)
            )
            for gate in self.suite.gates
        ]


@dataclass(frozen=True)
class _AskAgain:
    """An ``Ask`` for a later repeat: the judge's replies are new, and its texts the same."""

    ask: Ask
    suite: Suite
    case: Case

    async def __call__(self, request: Request) -> Reply:
        writes = request.settings is self.suite.generation
        if request.model is self.suite.models.get(self.case.evaluator) and not writes:
            # Far apart, so as not to meet the repeats that the study numbers itself.
            request = replace(request, repeat=request.repeat + (self.case.repeat - 1) * 10**6)
        return await self.ask(request)

    async def all(self, work: Iterable[Awaitable[T]]) -> list[T]:
        return await self.ask.all(work)

    async def once(self, key: Hashable, fn: Callable[[], Awaitable[T]]) -> T:
        return await self.ask.once((key, "repeat", self.case.repeat), fn)

    def price(self, model: Model, usage: Usage | None) -> float | None:
        return self.ask.price(model, usage)


def _within_limit(study: Study) -> Iterator[Case]:
    """The cases. The first sample's tell how many there will be, so a refusal is quick."""
    suite = study.suite
    samples = sum(len(dataset.samples) for dataset in suite.datasets) or 1
    first, foreseen = None, 0
    for count, case in enumerate(study.cases(), 1):
        first = first or case.sample
        if not foreseen and (case.sample != first or case.repeat > 1):
            foreseen = (count - 1) * samples * suite.keys.repeats
        if max(count, foreseen) > MAX_CASES:
            message = f"the suite has over {MAX_CASES:,} cases. Split it, or lower its counts."
            raise suite.source.error([], message)
        yield case


def _fingerprint(suite: Suite, cases: list[Case]) -> str:
    ids = [case.id for case in cases]
    if len(set(ids)) < len(ids):
        twice = Counter(ids).most_common(1)[0][0]
        raise suite.source.error([], f"two cases have the id {twice}. Make their names differ.")
    return digest(ids)


def _check_models(suite: Suite) -> None:
    for name in suite.keys.models:
        try:
            provider_for(suite.models[name])
            if suite.models[name].tuning:
                tuner_for(suite.models[name])
        except InputError as error:
            raise suite.source.error(["models", name], str(error)) from None


def _check_columns(study: Study) -> None:
    """A condition or column that takes the name of one of ours would spoil the run's table."""
    ours, name = {*LEADING, *TRAILING, *DETAILS}, type(study).__name__
    faults = [f"condition {it!r}" for it in study.conditions if it in (*ours, *WORKING_COLUMNS)]
    faults += [f"condition {it!r}" for it in study.conditions if "|" in it or it != it.strip()]
    faults += [f"column {it!r}" for it in study.columns if it in ours]
    if faults:
        message = f"verdicts.csv cannot hold the {faults[0]} of {name}. Give it another name."
        raise study.suite.source.error(["study"], message)
    for hook in ("measure", "sections"):
        if inspect.isfunction(inspect.getattr_static(study, hook)):
            study.notes.append(f"{name}.{hook} is no @classmethod, so the report does not call it.")


def _check_gate(study: Study, index: int, gate: Gate) -> None:
    suite, known = study.suite, study.metrics
    unlisted = has_hook(type(study), "measure") and known == GENERIC_METRICS
    if not has_hook(type(study), "measure_table"):
        known = (*known, *GENERIC_METRICS)
    if gate.metric not in known and not unlisted:
        message = f"unknown metric {gate.metric!r}. {suggest(gate.metric, known)}"
        raise suite.source.error(["gates", index, "metric"], message)
    if gate.baseline and not (gate.baseline / VERDICTS).is_file():
        message = f"{gate.baseline} holds no {VERDICTS}. Name the report folder of an earlier run."
        raise suite.source.error(["gates", index, "baseline"], message)
    columns = [*WHERE_COLUMNS, *study.conditions]
    for column, values in gate.where.items():
        at: list[str | int] = ["gates", index, "where", column]
        if column not in columns:
            raise suite.source.error(at, f"unknown column. {suggest(column, columns)}")
        for value in values:
            if column in study.conditions:
                if (level := study.conditions[column].check(suite, at, value)) != value:
                    raise suite.source.error(at, f"{value!r} would match nothing. Write {level}.")
            elif column in ("evaluator", "generator") and value not in (ALL, *study.names()):
                suite.check_source(at, value)


def _check_gate_has_cases(study: Study, index: int, gate: Gate, cases: Sequence[Case]) -> None:
    """Under ``-k`` a gate with no case would be deselected, and the run would pass unchecked."""
    error = study.suite.source.error
    for column in ("suite", "study", "dataset", "evaluator"):
        if wanted := gate.where.get(column):
            known = {getattr(case, column): None for case in cases if not case.bystander}
            for value in wanted:
                if value not in known:
                    message = f"no case has the {column} {value!r}. {suggest(value, known)}"
                    raise error(["gates", index, "where", column], message)
    if not any(study.covers(gate, case) for case in cases):
        message = (
            "no case of the suite matches this. Correct it, or add what it names to the suite."
        )
        raise error(["gates", index, "where"], message)


class Selected(NamedTuple):
    """What a run takes of a suite, by index: a case once for each test of it, and the gates."""

    cases: Sequence[int]
    gates: Sequence[int] = ()


class Described(NamedTuple):
    """A plan and what is selected of it, for a process that loads the suite itself."""

    ref: SuiteRef
    name: str
    fingerprint: str
    selected: Selected


Selections = Mapping[Plan, Selected] | Sequence[Described]


def described(selections: Selections) -> Sequence[Described]:
    if not isinstance(selections, Mapping):
        return selections
    return [Described(it.ref, it.name, it.fingerprint, each) for it, each in selections.items()]


def loaded(selections: Selections, overrides: Overrides) -> Mapping[Plan, Selected]:
    if isinstance(selections, Mapping):
        return selections
    found = {}
    for ref, name, fingerprint, selected in selections:
        plan = Plan(ref, name, overrides)
        if plan.fingerprint != fingerprint:
            raise InputError(
                f"{ref.file or ref.origin}: the tests were collected from other cases than the "
                "engine found. Give every machine the same suite, data and version of "
                "pytest-selfrec, and run it again."
            )
        found[plan] = selected
    return found
