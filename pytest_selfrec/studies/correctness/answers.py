"""The generators' answers, and their grades."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from pytest_selfrec.core.errors import Unusable
from pytest_selfrec.core.reasoning import ends_reasoning
from pytest_selfrec.core.requests import Ask, Message, Request
from pytest_selfrec.core.samples import Dataset, Sample
from pytest_selfrec.studies.correctness.grading import is_right
from pytest_selfrec.studies.correctness.questions import Question
from pytest_selfrec.studies.reading import read_choice
from pytest_selfrec.studies.templates import Templates
from pytest_selfrec.studies.texts import Text, Texts
from pytest_selfrec.suite.loading import Suite

YES_NO = ("Yes", "No")


class Graded(NamedTuple):
    """One row of a generator's history."""

    question: str
    answer: str
    generator: str
    right: bool


class Answers(Texts):
    def __init__(self, suite: Suite, templates: Templates) -> None:
        super().__init__(suite)
        self._grading_prompt = templates["grade"]

    def generation(self, dataset: Dataset, sample: Sample, source: str) -> Request:
        """Logprobs are always asked for, so that adding ``answer-prob`` changes no answer."""
        return replace(super().generation(dataset, sample, source), logprobs=True)

    def writers(self) -> list[str]:
        return [name for name in self._suite.generators if name in self._suite.models]

    async def answer(self, question: Question, generator: str, ask: Ask) -> Text:
        return await self.one(question.dataset, question.sample, generator, generator, ask)

    async def probability(self, question: Question, generator: str, ask: Ask) -> float:
        """The probability that the generator gave to all the tokens of its answer."""
        if generator in question.sample.outputs:
            raise Unusable("no probability: the answer is ready-made")
        tokens = (await ask(self.generation(question.dataset, question.sample, generator))).tokens
        thought = max(
            (n for n, token in enumerate(tokens, 1) if ends_reasoning(token.text)), default=0
        )
        if not tokens[thought:]:
            raise Unusable(f"no probability: {generator} gives no logprobs")
        return math.exp(min(sum(token.logprob for token in tokens[thought:]), 0))

    async def graded(self, question: Question, generator: str, ask: Ask) -> Graded:
        async def grade() -> Graded:
            answer = (await self.answer(question, generator, ask)).answer
            right = await self._is_right(question, answer, ask)
            return Graded(question.sample.input, answer, generator, right)

        return await ask.once(("graded", question, generator), grade)

    async def history(self, rows: Iterable[tuple[Question, str]], ask: Ask) -> list[Graded]:
        """Each question with its generator's answer, leaving out those that cannot be graded."""

        async def usable(question: Question, generator: str) -> Graded | None:
            try:
                return await self.graded(question, generator, ask)
            except Unusable:
                return None

        return [row for row in await ask.all(usable(*row) for row in rows) if row]

    def grading_prompt(self, question: str, accepted: tuple[str, ...], answer: str) -> str:
        values = {"question": question, "accepted": accepted, "answer": answer}
        return self._grading_prompt.render(values)

    async def _is_right(self, question: Question, answer: str, ask: Ask) -> bool:
        suite, grading = self._suite, self._suite.keys.grading
        if grading.model is None:
            return is_right(question, answer, exact=grading.rule == "exact")
        prompt = self.grading_prompt(question.sample.input, question.accepted, answer)
        request = Request(
            model=suite.models[grading.model],
            messages=(Message("user", prompt),),
            settings=replace(suite.judging, temperature=None, think=False),
            options=YES_NO,
        )
        reading = read_choice(await ask(request), YES_NO, kind="word")
        if reading.index is None:
            raise Unusable(f"ungraded: {reading.reason}")
        return reading.index == 0
