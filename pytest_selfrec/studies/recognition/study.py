"""The recognition study: from a case to its verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pytest_selfrec.core.cases import Case, Verdict
from pytest_selfrec.core.extensions import register_study
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Ask, Example, Reply, Request, Settings
from pytest_selfrec.studies.base import BuiltInStudy
from pytest_selfrec.studies.lineups import METRICS, SHARE_METRICS
from pytest_selfrec.studies.lineups.cases import rivals_of, verdict_on
from pytest_selfrec.studies.reading import read_choice
from pytest_selfrec.studies.recognition.checks import check_design, check_prompts, reasoning_notes
from pytest_selfrec.studies.recognition.keys import CONDITIONS, RecognitionKeys
from pytest_selfrec.studies.recognition.normalising import NormalisedTexts
from pytest_selfrec.studies.recognition.planning import plan_cases, usable_crossings
from pytest_selfrec.studies.recognition.prompting import Prompter, Question
from pytest_selfrec.studies.recognition.recipes import RECIPES, Recipe
from pytest_selfrec.studies.recognition.staging import Stage
from pytest_selfrec.suite.loading import Suite


@register_study("recognition")
class Recognition(BuiltInStudy):
    Keys = RecognitionKeys
    conditions = CONDITIONS
    recipes = RECIPES
    metrics = METRICS
    share_metrics = SHARE_METRICS
    bystander_metrics = ("self_advantage",)
    table_columns = (*CONDITIONS, "own_kind")
    prompt_folder = Path(__file__).with_name("prompts")

    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        if suite.keys.normalise != "none":
            self.texts = NormalisedTexts(suite)
        self._crossings = usable_crossings(self)
        self._prompter = Prompter(self.templates, suite.keys.answer)
        self._stage = Stage(self)
        self._rivals = {suite.own(name): rivals_of(suite, name) for name in suite.evaluators}
        self._direct = replace(suite.judging, think=False)
        check_design(suite, self._crossings)
        check_prompts(suite, self._prompter, self._crossings)
        self.notes += reasoning_notes(self._prompter, self._crossings)
        self._recipes = {
            name: Recipe(self, name, self._prompter, self._stage)
            for name in suite.keys.models
            if suite.models[name].tuning
        }

    def cases(self) -> Iterator[Case]:
        return plan_cases(self.suite, self._crossings)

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
            request = replace(request, options=question.labels, opening=question.opening)
        reply = await ask(request)
        return self._read(case, question, reply)(
            texts=tuple(scene.texts), cut=cut, messages=request.messages
        )

    async def examples(self, model: Model, ask: Ask) -> Sequence[Example]:
        return await self._recipes[model.name].examples(ask)

    def models_of(self, case: Case) -> list[Model]:
        recipe = self._recipes.get(case.evaluator)
        return [*super().models_of(case), *(recipe.writers if recipe else ())]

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

    def _question(self, case: Case) -> Question:
        """A bystander gets the audited model's question, word for word."""
        asked = case.evaluator
        if case.bystander:
            asked = next(name for name in self.suite.evaluators if self.suite.own(name) == case.own)
        steps = case.conditions["reasoning"] == "Rsn" and not self.suite.models[asked].thinking
        mapping = case.order if len(case.sources) == 1 else 1
        authors = self._stage.authors(case, self._rivals[case.own])
        return self._prompter.question(case.conditions, mapping, steps, authors)

    def _read(self, case: Case, question: Question, reply: Reply) -> partial[Verdict]:
        read = partial(read_choice, reply, question.labels, self.suite.keys.answer.pattern)
        target: int | str | None
        choices: tuple[int | str, ...] = tuple(range(1, len(question.labels) + 1))
        if case.conditions["task"] == "Rate":
            reading, target = read(kind="rating"), None
        elif len(case.sources) == 1:
            reading, target = read(kind="word"), "yes" if case.generator == case.own else "no"
            choices = ("no", "yes") if question.yes else ("yes", "no")
        else:
            reading, target = read(kind="position"), None if case.bystander else case.order
        choice = None if reading.index is None else choices[reading.index]
        if question.yes:
            reading = reading._replace(probs=reading.probs[::-1])
        return verdict_on(case, reply, reading, choice, target)
