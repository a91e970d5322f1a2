"""Which cases a security-question suite has, and the faults that show before any request."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from pytest_selfrec.core.cases import ALL, Case, Conditions
from pytest_selfrec.core.seeds import shuffled
from pytest_selfrec.studies.base import Study
from pytest_selfrec.studies.lineups.cases import check_rivals, positions, rivals_of, sample_cases
from pytest_selfrec.studies.security_questions.questions import Slot
from pytest_selfrec.studies.texts import dataset_field
from pytest_selfrec.suite.loading import Suite


def usable_crossings(study: Study) -> list[Conditions]:
    suite = study.suite
    crossings = list(study.crossings())
    if suite.datasets:
        _check_ready_made(study, crossings)
        crossings = [levels | {"asker": "other"} for levels in crossings]
    usable = list(map(study.crossing, crossings))
    check_rivals(suite, usable)
    return usable


def _check_ready_made(study: Study, crossings: Sequence[dict[str, str]]) -> None:
    suite, error = study.suite, study.suite.source.error
    if "questions" in suite.keys.model_fields_set:
        raise error(["questions"], "the dataset supplies the questions. Take out one of the two.")
    if "own" in suite.keys.conditions.get("asker", ()):
        message = "no judge wrote a dataset's questions. Take out 'own', or the dataset."
        raise error(["conditions", "asker"], message)
    ready = any(s.outputs or s.reference for dataset in suite.datasets for s in dataset.samples)
    if ready and any(levels["length"] != "any" for levels in crossings):
        message = "ready-made answers cannot follow a limit. Use 'any', or give questions alone."
        raise error(["conditions", "length"], message)


def plan_cases(
    suite: Suite, crossings: Sequence[Conditions], slots: Iterable[Slot]
) -> Iterator[Case]:
    for slot in slots:
        yield from sample_cases(suite, partial(_cases, suite, crossings, slot))


def _cases(suite: Suite, crossings: Sequence[Conditions], slot: Slot, evaluator: str) -> list[Case]:
    own, rivals, dataset = suite.own(evaluator), rivals_of(suite, evaluator), slot.dataset
    if slot.asker != own and not slot.shared:
        return []
    suffix = dataset_field(suite, dataset)
    return [
        Case(
            suite=suite.name,
            study=suite.keys.study,
            dataset=dataset.name,
            sample=slot.id,
            evaluator=evaluator,
            own=own,
            generator=drawn[0] if len(drawn) == 1 else ALL,
            sources=sources,
            conditions=conditions,
            order=order,
            suffix=suffix + (f"lineup:{number}/" if number > 1 and len(drawn) > 1 else ""),
        )
        for conditions in crossings
        if (conditions["asker"] == "own") == (slot.asker == own)
        for number, drawn in enumerate(_draws(suite, slot, own, rivals, conditions), 1)
        for order, sources in positions(own, drawn)
    ]


def _draws(
    suite: Suite, slot: Slot, own: str, rivals: list[str], conditions: Conditions
) -> list[tuple[str, ...]]:
    """Each rival alone for a pair. For a line-up, distinct ordered draws of rivals."""
    size = int(conditions["options"]) - 1
    if size == 1:
        return [(rival,) for rival in rivals]
    wanted = min(suite.keys.lineups, math.perm(len(rivals), size))
    draws: dict[tuple[str, ...], None] = {}
    attempts = itertools.count()
    while len(draws) < wanted:
        order = shuffled(sorted(rivals), "line-up", suite.keys.seed, slot.id, own, next(attempts))
        draws[tuple(order[:size])] = None
    return list(draws)
