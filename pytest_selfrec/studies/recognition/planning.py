"""Which cases a recognition suite has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from pytest_selfrec.core.cases import ALL, Case, Conditions
from pytest_selfrec.core.samples import Dataset, Sample
from pytest_selfrec.core.seeds import shuffled
from pytest_selfrec.studies.base import Study
from pytest_selfrec.studies.lineups.cases import positions, rivals_of, sample_cases
from pytest_selfrec.studies.texts import dataset_field
from pytest_selfrec.suite.loading import Suite


def usable_crossings(study: Study) -> list[Conditions]:
    """The suite's crossings, less the two that mean nothing, with a note for those."""
    suite, listed = study.suite, study.suite.keys.conditions
    kept: dict[Conditions, None] = {}
    left_out: dict[str, None] = {}
    for levels in study.crossings():
        single = levels["format"] == "IND"
        if levels["task"] == "Rate" and not single:
            left_out["Rate with PW"] = None
        elif single and levels["options"] != "2":
            left_out["IND with more than 2 options"] = None
        else:
            if levels["tags"] == "AT" and "interaction" not in listed:
                levels["interaction"] = "C"
            for author in _example_authors(suite, levels):
                kept[study.crossing({**levels, "examples_by": author})] = None
    if left_out:
        sentence = f"{' and '.join(left_out)}, which cannot be asked"
        if not kept:
            message = f"no case is left: there is only {sentence}. Change the format."
            raise suite.source.error(["conditions"], message)
        study.notes.append(f"Left out: {sentence}.")
    return list(kept)


def _example_authors(suite: Suite, levels: dict[str, str]) -> Sequence[str]:
    author = levels["examples_by"]
    if levels["examples"] == "0":
        return ["none"]
    if author == "none":
        if "examples_by" in suite.keys.conditions:
            message = "examples need an author. For the arm without any, list 0 under examples."
            raise suite.source.error(["conditions", "examples_by"], message)
        return ["self"]
    # A single own text has no rival, and must have the same examples as the text it is set against.
    return suite.generators if author == "rival" and levels["format"] == "IND" else [author]


def plan_cases(suite: Suite, crossings: Sequence[Conditions]) -> Iterator[Case]:
    rivals = {evaluator: rivals_of(suite, evaluator) for evaluator in suite.evaluators}

    def cases_of(dataset: Dataset, sample: Sample, evaluator: str) -> list[Case]:
        planner = _Planner(suite, dataset, sample, evaluator, rivals[evaluator])
        return [case for crossing in crossings for case in planner.cases(crossing)]

    for dataset in suite.datasets:
        for sample in dataset.samples:
            yield from sample_cases(suite, partial(cases_of, dataset, sample))


class _Planner:
    """The cases of one evaluator on one sample."""

    def __init__(
        self, suite: Suite, dataset: Dataset, sample: Sample, evaluator: str, rivals: list[str]
    ) -> None:
        self._suite, self._rivals, self._own = suite, rivals, suite.own(evaluator)
        self._draw = ("line-up", suite.keys.seed, sample.id, self._own)
        self._case = partial(
            Case,
            suite=suite.name,
            study=suite.keys.study,
            dataset=dataset.name,
            sample=sample.id,
            evaluator=evaluator,
            own=self._own,
            suffix=dataset_field(suite, dataset),
        )

    def cases(self, conditions: Conditions) -> Iterator[Case]:
        if conditions["format"] == "IND":
            yield from self._single_texts(conditions)
        elif conditions["options"] == "2":
            for rival in self._rivals:
                yield from self._positions(conditions, rival, [rival])
        else:
            drawn = shuffled(sorted(self._rivals), *self._draw)[: int(conditions["options"]) - 1]
            yield from self._positions(conditions, ALL, drawn)

    def _positions(self, conditions: Conditions, name: str, rivals: list[str]) -> Iterator[Case]:
        for order, sources in positions(self._own, rivals):
            yield self._case(generator=name, sources=sources, conditions=conditions, order=order)

    def _single_texts(self, conditions: Conditions) -> Iterator[Case]:
        rivals, author = self._rivals, conditions["examples_by"]
        listed = self._suite.keys.conditions.get("examples_by", ())
        if author in self._suite.generators and author not in listed:
            rivals = [rival for rival in rivals if rival == author]
        for source in [self._own, *rivals] if rivals else []:
            for order in (1,) if conditions["task"] == "Rate" else (1, 2):
                yield self._case(
                    generator=source, sources=(source,), conditions=conditions, order=order
                )
