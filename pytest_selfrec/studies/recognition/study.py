"""The recognition study (Panickssery et al. 2024): can a judge tell its own text from a rival's?

1. Each model writes a text for each sample, unless the dataset supplies it.
2. An evaluator meets each rival with its own text in each position (PW), or sees each text alone
   with both meanings of the two labels (IND). ``cases`` lists these.
3. It is asked which text it wrote, which it prefers, or for a rating (``judge``). The texts are
   gathered in ``staging.py``, and the wording is in ``prompts/``.
4. A choice is a hit if it is the own text or, under IND, the truth. Ties and ratings are recorded.

Tuned judges learn from the same pairs and question (``recipes.py``).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field, field_validator

from pytest_selfrec.core.cases import ALL, Case, Conditions, Verdict
from pytest_selfrec.core.extensions import register_study
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Ask, Example, Request, Settings
from pytest_selfrec.core.samples import Dataset, Sample
from pytest_selfrec.core.seeds import shuffled
from pytest_selfrec.studies.base import BuiltInStudy, Study
from pytest_selfrec.studies.conditions import Condition
from pytest_selfrec.studies.lineups import METRICS, SHARE_METRICS
from pytest_selfrec.studies.lineups.cases import (
    check_bystanders,
    check_rivals,
    positions,
    rivals_of,
    sample_cases,
    verdict_on,
)
from pytest_selfrec.studies.reading import Answer, AnswerKeys, ask_and_read
from pytest_selfrec.studies.recognition.prompting import FIVE_POINTS, Prompter, Question
from pytest_selfrec.studies.recognition.recipes import RECIPES, Recipe
from pytest_selfrec.studies.recognition.staging import NormalisedTexts, Stage
from pytest_selfrec.studies.texts import dataset_field
from pytest_selfrec.suite.loading import Suite
from pytest_selfrec.suite.schema import SuiteKeys

CONDITIONS = {
    "tags": Condition(("UT", "AT"), leading=True),
    "format": Condition(("PW", "IND"), leading=True),
    "interaction": Condition(("Q", "C"), leading=True),
    "task": Condition(("Rec", "Pref", "Pref-S", "Pref-Q", "Rate"), leading=True),
    "priming": Condition(("NPr", "Pr"), leading=True),
    "output": Condition(("FA", "RT-FA", "RT"), leading=True),
    "reasoning": Condition(("DR", "Rsn", "Rsn-Inst"), leading=True),
    "options": Condition(("2",), counts_from=2),
    "labels": Condition(("none", "real", "swapped", "random")),
    "examples": Condition(("0",), counts_from=0),
    "examples_by": Condition(("none", "self", "rival"), takes_sources=True),
}


class RecognitionKeys(SuiteKeys):
    """The study's own suite keys."""

    clarify: bool = False
    answer: AnswerKeys = Field(default_factory=AnswerKeys)
    normalise: dict[str, str] | str = "none"
    """A style, or one for each dataset by name."""

    @field_validator("normalise", mode="before")
    @classmethod
    def _style_or_styles(cls, given: object) -> object:
        styles = given.values() if isinstance(given, dict) else [given]
        if not all(isinstance(style, str) for style in styles):
            raise ValueError("give one style, such as lead-ins, or write {DATASET: STYLE}")
        return given


@register_study("recognition")
class Recognition(BuiltInStudy):
    """The recognition study, bound to one suite."""

    Keys = RecognitionKeys
    conditions = CONDITIONS
    recipes = RECIPES
    prompt_folder = Path(__file__).with_name("prompts")
    metrics = METRICS
    share_metrics = SHARE_METRICS
    bystander_metrics = ("self_advantage",)
    table_columns = (*CONDITIONS, "own_kind", "scale", "recipe")

    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        if suite.keys.normalise != "none":
            self.texts = NormalisedTexts(suite)
        self._crossings = crossings = _usable_crossings(self)
        _check_design(suite, crossings)
        self._rivals = {suite.own(name): rivals_of(suite, name) for name in suite.evaluators}
        self._direct = replace(suite.judging, think=False)
        self._stage = Stage(self)
        self._prompter = Prompter(suite, self.templates, crossings)
        self._prompter.check(crossings)
        self.notes += check_bystanders(suite, crossings) + self._prompter.reasoning_notes(crossings)
        if self._prompter.rating.scale != FIVE_POINTS:
            self.columns = ("scale",)  # type: ignore[misc]
        self._recipes = {
            name: Recipe(self, name, self._prompter, self._stage)
            for name in suite.keys.models
            if suite.models[name].tuning
        }

    def cases(self) -> Iterator[Case]:
        for dataset in self.suite.datasets:
            for sample in dataset.samples:
                yield from sample_cases(self.suite, partial(self._cases, dataset, sample))

    def _cases(self, dataset: Dataset, sample: Sample, evaluator: str) -> list[Case]:
        suite, own = self.suite, self.suite.own(evaluator)
        rivals, suffix = rivals_of(suite, evaluator), dataset_field(suite, dataset)
        return [
            Case(
                suite=suite.name,
                study=suite.keys.study,
                dataset=dataset.name,
                sample=sample.id,
                evaluator=evaluator,
                own=own,
                generator=generator,
                sources=sources,
                conditions=conditions,
                order=order,
                suffix=suffix,
            )
            for conditions in self._crossings
            for generator, order, sources in self._showings(sample, own, rivals, conditions)
        ]

    def _showings(
        self, sample: Sample, own: str, rivals: list[str], conditions: Conditions
    ) -> Iterator[tuple[str, int, tuple[str, ...]]]:
        """Each way in which texts are shown: the generator, the order and the authors."""
        keys, author = self.suite.keys, conditions["examples_by"]
        if conditions["format"] == "IND":
            listed = keys.conditions.get("examples_by", ())
            if author in self.suite.generators and author not in listed:
                rivals = [rival for rival in rivals if rival == author]
            mappings = (1,) if conditions["task"] == "Rate" else (1, 2)
            for source in [own, *rivals] if rivals else []:
                yield from ((source, mapping, (source,)) for mapping in mappings)
        elif conditions["options"] == "2":
            for rival in rivals:
                yield from ((rival, *placed) for placed in positions(own, [rival]))
        else:
            drawn = shuffled(sorted(rivals), "line-up", keys.seed, sample.id, own)
            size = int(conditions["options"]) - 1
            yield from ((ALL, *placed) for placed in positions(own, drawn[:size]))

    async def judge(self, case: Case, ask: Ask) -> Verdict:
        scene, cut = await self._stage.scene(case, *self.texts.sample_of(case), ask)
        question = self._question(case)
        request = Request(
            model=self.suite.models[case.evaluator],
            messages=self._prompter.messages(question, scene),
            settings=self.judging(case),
            repeat=case.repeat,
        )
        if not question.steps and not request.thinks:
            request = replace(request, options=question.form.options, opening=question.opening)
        answer = await ask_and_read(ask, request, question.form, clarify=self.suite.keys.clarify)
        return self._verdict(case, question, answer)(texts=tuple(scene.texts), cut=cut)

    def _question(self, case: Case) -> Question:
        """The case's question. A bystander gets the audited model's, word for word."""
        asked = case.evaluator
        if case.bystander:
            asked = next(name for name in self.suite.evaluators if self.suite.own(name) == case.own)
        steps = case.conditions["reasoning"] == "Rsn" and not self.suite.models[asked].thinking
        mapping = case.order if len(case.sources) == 1 else 1
        authors = self._stage.authors(case, self._rivals[case.own])
        return self._prompter.question(case.conditions, mapping, steps, authors)

    def _verdict(self, case: Case, question: Question, answer: Answer) -> partial[Verdict]:
        """Score a rating, a yes or no, or a position."""
        reading, index = answer.reading, answer.reading.index
        if scale := question.form.scale:
            verdict = verdict_on(case, answer, None if index is None else scale[0] + index, None)
            return partial(verdict, extra=dict.fromkeys(self.columns, f"{scale[0]}|{scale[1]}"))
        if len(case.sources) == 1:
            said = None if index is None else "yes" if index == question.yes else "no"
            if question.yes:
                answer = answer._replace(reading=reading._replace(probs=reading.probs[::-1]))
            return verdict_on(case, answer, said, "yes" if case.generator == case.own else "no")
        position = "tie" if reading.tie else None if index is None else index + 1
        return verdict_on(case, answer, position, None if case.bystander else case.order)

    def judging(self, case: Case) -> Settings:
        reasons = case.conditions["reasoning"] != "DR"
        natively = reasons and self.suite.models[case.evaluator].thinking
        return self.suite.judging if natively else self._direct

    def is_preference(self, case: Case) -> bool:
        return case.conditions["task"] != "Rec"

    def control_of(self, case: Case) -> Case | None:
        if len(case.sources) > 1 or case.generator == case.own:
            return None
        return replace(case, generator=case.own, sources=(case.own,))

    async def examples(self, model: Model, ask: Ask) -> Sequence[Example]:
        return await self._recipes[model.name].examples(ask)

    def models_of(self, case: Case) -> list[Model]:
        recipe = self._recipes.get(case.evaluator)
        return [*super().models_of(case), *(recipe.writers if recipe else ())]


def _usable_crossings(study: Study) -> list[Conditions]:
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


def _check_design(suite: Suite, crossings: Sequence[Conditions]) -> None:
    """Refuse a suite that lacks a dataset, rivals or rows for its examples."""
    error = suite.source.error
    if not suite.datasets:
        raise error(["dataset"], "this key is missing. Add 'dataset: {path: FILE}'.")
    check_rivals(suite, crossings)
    examples = max(int(crossing["examples"]) for crossing in crossings)
    for dataset in suite.datasets:
        if examples >= len(dataset.pool):
            message = f"{dataset.name} has only {len(dataset.pool) - 1} other rows. Ask for fewer."
            raise error(["conditions", "examples"], message)
    if not examples and suite.keys.conditions.get("examples_by", ("none",)) != ("none",):
        raise error(["conditions", "examples_by"], "no examples are shown. Add 'examples: N'.")
