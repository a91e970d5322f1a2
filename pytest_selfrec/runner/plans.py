"""A suite with its study and its cases: all that collection needs, and nothing that it may not."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_selfrec.core.cases import ALL, Case
from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.extensions import extensions
from pytest_selfrec.core.gates import WHERE_COLUMNS, Gate
from pytest_selfrec.core.limits import MAX_CASES
from pytest_selfrec.core.seeds import digest
from pytest_selfrec.engine.dispatcher import provider_for
from pytest_selfrec.studies.base import Study
from pytest_selfrec.suite.env import load_env
from pytest_selfrec.suite.loading import Overrides, Suite, load_suite
from pytest_selfrec.suite.source import Source
from pytest_selfrec.tuning import tuner_for


@dataclass(frozen=True)
class SuiteRef:
    """Enough to load the same suite in another process."""

    file: Path | None
    keys: str = "{}"
    """A marker's keys, as JSON."""
    origin: Path | None = None
    """The test file that holds the marker."""

    def source(self) -> Source:
        return Source(self.file, json.loads(self.keys), self.origin)


def name_of(file: Path) -> str:
    return file.stem[:-6] if file.stem.lower().endswith(".suite") else file.stem


class Plan:
    def __init__(self, ref: SuiteRef, name: str, overrides: Overrides) -> None:
        self.ref, self.name = ref, name
        source = ref.source()
        load_env(source.path.parent)
        self.suite: Suite = load_suite(source, name, overrides)
        _check_models(self.suite)
        self.study: Study = extensions("study")[self.suite.keys.study](self.suite)
        for index, gate in enumerate(self.suite.gates):
            _check_gate(self.study, index, gate)
        self.cases = list(_within_limit(self.study))
        if not self.cases:
            raise source.error([], "the suite has no case. Check its models and its conditions.")
        self.fingerprint = _fingerprint(self.suite, self.cases)
        """A hash of the test ids, by which processes and shards check that they agree."""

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


def _check_gate(study: Study, index: int, gate: Gate) -> None:
    suite = study.suite
    if gate.metric not in study.metrics:
        message = f"unknown metric {gate.metric!r}. {suggest(gate.metric, study.metrics)}"
        raise suite.source.error(["gates", index, "metric"], message)
    columns = [*WHERE_COLUMNS, *study.conditions]
    for column, values in gate.where.items():
        at: list[str | int] = ["gates", index, "where", column]
        if column not in columns:
            raise suite.source.error(at, f"unknown column. {suggest(column, columns)}")
        for value in values:
            if column in study.conditions:
                study.conditions[column].check(suite, at, value)
            elif column in ("evaluator", "generator") and value != ALL:
                suite.check_source(at, value)
