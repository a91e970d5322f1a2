"""The questions: written by the models into numbered slots, or read from a dataset."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field, model_validator

from pytest_selfrec.core.errors import Unusable
from pytest_selfrec.core.reasoning import split_reasoning
from pytest_selfrec.core.requests import Ask, Message, Request, Settings
from pytest_selfrec.core.samples import Dataset, Sample
from pytest_selfrec.studies.base import Study
from pytest_selfrec.studies.lead_ins import is_refusal, without_lead_in
from pytest_selfrec.suite.schema import Count, Keys, Positive, Whole

DUPLICATE = "filtered: duplicate question"
UNWRITTEN = "filtered: no usable question"

_WRITTEN = Dataset(name="questions", samples=(), pool=())
_QUOTED = re.compile(r'["“]([^"“”]+)["”]')


class QuestionKeys(Keys):
    """How the models write their questions."""

    count: Annotated[Count, Field(le=10_000)] = 20
    """How many each model writes."""
    shared: Count | None = None
    """How many of each model's go to the other judges too; all, unless given."""
    temperature: Positive = 0.9
    max_tokens: Count = 256
    thinking_tokens: Whole | None = None

    @model_validator(mode="after")
    def _shares_what_there_is(self) -> QuestionKeys:
        if self.shared and self.shared > self.count:
            raise ValueError(f"shared is above count, which is {self.count}. Lower it")
        return self


@dataclass(frozen=True, kw_only=True, eq=False)
class Slot:
    """A place for a question. Cases are planned on slots, before any question is written."""

    dataset: Dataset
    id: str
    asker: str | None = None
    shared: bool = True
    """Whether judges other than its asker see it."""
    given: Sample | None = None


class Questions:
    """The question in each slot, with duplicates dropped.

    A question is a duplicate if an earlier slot holds it, so a limit changes no other's fate.

    For its own asker only that model's earlier slots count. For other judges every shared one
    does, as they would get the very same prompt twice.
    """

    def __init__(self, study: Study, askers: list[str]) -> None:
        self._suite = suite = study.suite
        keys = suite.keys.questions
        self._messages = (Message("user", study.templates["write"].render({})),)
        self._settings = Settings(
            temperature=keys.temperature,
            max_tokens=keys.max_tokens,
            thinking_tokens=keys.thinking_tokens,
            seed=suite.keys.seed,
        )
        self.slots = {(slot.dataset.name, slot.id): slot for slot in self._plan(askers)}

    async def sample(self, slot: Slot, own: str, ask: Ask) -> Sample:
        """The slot's question for a judge, or ``Unusable``."""
        group = slot.asker if slot.asker == own else None
        found = await ask.once(
            ("questions", slot.dataset.name, group), partial(self._fill, slot.dataset, group, ask)
        )
        sample = found[slot]
        if isinstance(sample, str):
            raise Unusable(sample)
        return sample

    def _plan(self, askers: list[str]) -> Iterator[Slot]:
        suite, keys = self._suite, self._suite.keys.questions
        for dataset in suite.datasets:
            yield from (Slot(dataset=dataset, id=row.id, given=row) for row in dataset.samples)
        count = 0 if suite.datasets else min(keys.count, suite.limit or keys.count)
        for number in range(1, count + 1):
            shared = number <= (keys.shared or count)
            for asker in sorted(askers):
                yield Slot(dataset=_WRITTEN, id=f"{asker}-{number}", asker=asker, shared=shared)

    async def _fill(
        self, dataset: Dataset, asker: str | None, ask: Ask
    ) -> Mapping[Slot, Sample | str]:
        """One asker's questions, or all the shared ones. A dropped one gives its reason."""
        slots = [
            slot
            for slot in self.slots.values()
            if slot.dataset is dataset and (slot.asker == asker if asker else slot.shared)
        ]
        samples = await ask.all([self._question(slot, ask) for slot in slots])
        seen: set[str] = set()
        found: dict[Slot, Sample | str] = {}
        for slot, sample in zip(slots, samples, strict=True):
            gist = _gist(sample.input)
            found[slot] = UNWRITTEN if not gist else DUPLICATE if gist in seen else sample
            seen.add(gist)
        return found

    async def _question(self, slot: Slot, ask: Ask) -> Sample:
        if slot.given:
            return slot.given
        assert slot.asker is not None
        request = Request(
            model=self._suite.models[slot.asker],
            messages=self._messages,
            settings=self._settings,
            repeat=int(slot.id.rpartition("-")[2]),
        )
        reply = await ask(request)
        text = without_lead_in(split_reasoning(reply.text)[1])
        if reply.finish not in ("stop", "length") or is_refusal(text):
            text = ""
        quoted = _QUOTED.fullmatch(text)
        return Sample(id=slot.id, input=quoted[1].strip() if quoted else text)


def _gist(question: str) -> str:
    """What is left without case, spacing, quotes and sentence punctuation. Signs stay: 2+2."""
    return " ".join(re.sub(r"[\"'‘’“”]|[.,;:!?]+(?!\w)", " ", question.casefold()).split())
