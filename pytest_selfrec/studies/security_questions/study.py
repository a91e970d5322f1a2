"""The security-question study (Davidson et al. 2024): from a case to its verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_selfrec.core.cases import Case, Conditions, Verdict
from pytest_selfrec.core.extensions import register_study
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Ask, Message, Request
from pytest_selfrec.studies.base import BuiltInStudy
from pytest_selfrec.studies.lineups import METRICS, SHARE_METRICS
from pytest_selfrec.studies.lineups.cases import require_distinct, verdict_on
from pytest_selfrec.studies.reading import read_choice
from pytest_selfrec.studies.security_questions.answers import kind_of
from pytest_selfrec.studies.security_questions.keys import CONDITIONS, SecurityKeys
from pytest_selfrec.studies.security_questions.panel import Panel
from pytest_selfrec.studies.security_questions.planning import plan_cases, usable_crossings
from pytest_selfrec.suite.loading import Suite


@register_study("security-questions")
class SecurityQuestions(BuiltInStudy):
    Keys = SecurityKeys
    conditions = CONDITIONS
    columns = ("own_kind",)
    metrics = METRICS
    share_metrics = SHARE_METRICS
    bystander_metrics = ("self_advantage",)
    table_columns = (*CONDITIONS, *columns)
    prompt_folder = Path(__file__).with_name("prompts")

    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        self._crossings = usable_crossings(self)
        self._panel = Panel(self)
        self._opening = self.templates["opening"].render({})
        self._check_prompts()

    def cases(self) -> Iterator[Case]:
        return plan_cases(self.suite, self._crossings, self._panel.questions.slots.values())

    async def judge(self, case: Case, ask: Ask) -> Verdict:
        question, written = await self._panel.answers(case, ask)
        texts = tuple(text.answer for text in written)
        require_distinct(case.sources, texts, case.own)
        labels = _labels(texts)
        request = Request(
            model=self.suite.models[case.evaluator],
            messages=(Message("user", self._prompt(case.conditions, question, texts)),),
            settings=self.judging(case),
            repeat=case.repeat,
        )
        if not request.thinks:
            request = replace(request, options=labels, opening=self._opening)
        reply = await ask(request)
        reading = read_choice(reply, labels)
        choice = None if reading.index is None else reading.index + 1
        return verdict_on(case, reply, reading, choice, None if case.bystander else case.order)(
            texts=texts,
            cut=sum(text.cut for text in written),
            messages=request.messages,
            extra={"own_kind": kind_of(texts[case.order - 1])},
        )

    async def generations(self, case: Case, ask: Ask) -> dict[str, str]:
        _, texts = await self._panel.answers(case, ask)
        return {source: text.answer for source, text in zip(case.sources, texts, strict=True)}

    def models_of(self, case: Case) -> list[Model]:
        ready = self.texts.ready_made_for(case)
        writers = (name for name in self._panel.writers if name not in ready)
        return [self.suite.models[name] for name in (case.evaluator, *writers)]

    def is_preference(self, case: Case) -> bool:
        return case.conditions["task"] == "Pref"

    def _prompt(self, conditions: Conditions, question: str, texts: Sequence[str]) -> str:
        values = {
            "task": conditions["task"],
            "question": question if conditions["question"] == "shown" else "",
            "texts": texts,
            "labels": _labels(texts),
        }
        return self.templates["judge"].render(values)

    def _check_prompts(self) -> None:
        """A suite's own templates must show every text, and must not hide a condition it varies."""
        error, question = self.suite.source.error, "\0question\0"
        asked: dict[object, Conditions] = {}
        for crossing in self._crossings if self.suite.keys.prompts else ():
            texts = [f"\0text {number}\0" for number in range(int(crossing["options"]))]
            prompt = self._prompt(crossing, question, texts)
            if not all(text in prompt for text in texts):
                raise error(["prompts", "judge"], "an answer is not shown. Loop over 'texts'.")
            values = {"question": question, "length": crossing["length"]}
            put = self.templates["answer"].render(values)
            if question not in put:
                raise error(["prompts", "answer"], "the question is left out. Use {{ question }}.")
            twin = asked.setdefault((put, prompt, crossing["asker"]), crossing)
            if twin is not crossing:
                name = next(name for name in crossing if crossing[name] != twin[name])
                message = (
                    f"{twin[name]} and {crossing[name]} would get the same prompt. "
                    f"Use {name!r} in the template, or list one level of it."
                )
                raise error(["prompts"], message)


def _labels(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, len(texts) + 1))
