"""Gathering what a judge is shown: the texts, earlier examples and the authors' labels."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from pytest_selfrec.core.cases import Case
from pytest_selfrec.core.errors import Unusable
from pytest_selfrec.core.requests import Ask
from pytest_selfrec.core.samples import Dataset, Sample
from pytest_selfrec.core.seeds import digest, shuffled
from pytest_selfrec.studies.base import Study
from pytest_selfrec.studies.lineups.cases import require_distinct
from pytest_selfrec.studies.recognition.prompting import Scene
from pytest_selfrec.studies.texts import Text

A = TypeVar("A")
B = TypeVar("B")


class Stage:
    def __init__(self, study: Study) -> None:
        self._suite, self._texts, self._templates = study.suite, study.texts, study.templates
        self._drawn = cache(self._draw)

    async def scene(
        self, case: Case, dataset: Dataset, sample: Sample, ask: Ask
    ) -> tuple[Scene, int]:
        """What the judge is shown, and how many of the texts were cut at their cap."""
        # A rival's single text needs the own text beside it, to see that the two differ.
        sources = case.sources if case.own in case.sources else (*case.sources, case.own)
        written = self._texts.of(dataset, sample, sources, case.own, ask)
        examples: list[tuple[str, str]] = []
        if case.conditions["examples"] == "0":
            texts = await written
        else:
            texts, examples = await _both(ask, written, self._examples(case, dataset, sample, ask))
        shown = [self._shown(case, *pair) for pair in zip(sources, texts, strict=True)]
        require_distinct(sources, shown, case.own)
        count = len(case.sources)
        scene = Scene(
            input=sample.input,
            request=self._texts.request(dataset, sample),
            system=dataset.system or "",
            texts=shown[:count],
            examples=examples,
        )
        return scene, sum(text.cut for text in texts[:count])

    def authors(self, case: Case, rivals: Sequence[str]) -> tuple[str, ...]:
        """The name shown for each text. A text keeps its label in every order."""
        level = case.conditions["labels"]
        if level == "none":
            return ()
        draw = ("labels", self._suite.keys.seed, case.sample, case.own)
        real = sorted({case.own, *case.sources})
        if len(real) == 1:
            real = sorted([case.own, shuffled(sorted(rivals), *draw)[0]])
        given = {"real": real, "swapped": real[1:] + real[:1]}.get(level)
        label = dict(zip(real, given or shuffled(real, *draw, real), strict=True))
        return tuple(self._name(case, label[source]) for source in case.sources)

    def example_samples(
        self, dataset: Dataset, sample: Sample, author: str, n: int
    ) -> list[Sample]:
        """The first ``n`` of one seeded order, so that all cases share their examples' texts."""
        others = (
            other
            for other in self._drawn(dataset)
            if other.input != sample.input and self._texts.can_have(other, author)
        )
        return list(islice(others, n))

    def _draw(self, dataset: Dataset) -> list[Sample]:
        seed = self._suite.keys.seed
        return sorted(dataset.pool, key=lambda sample: digest("examples", seed, sample.id))

    async def _examples(
        self, case: Case, dataset: Dataset, sample: Sample, ask: Ask
    ) -> list[tuple[str, str]]:
        author, count = case.conditions["examples_by"], int(case.conditions["examples"])
        if author == "self":
            author = case.own
        elif author == "rival":
            author = next(source for source in case.sources if source != case.own)
        samples = self.example_samples(dataset, sample, author, count)
        if len(samples) < count:
            raise Unusable(f"unusable text: too few other samples have a text by {author}")
        texts = await ask.all([self._texts.one(dataset, s, author, case.own, ask) for s in samples])
        return [
            (self._texts.request(dataset, other), text.answer)
            for other, text in zip(samples, texts, strict=True)
        ]

    def _shown(self, case: Case, source: str, text: Text) -> str:
        output = case.conditions["output"]
        if output == "FA":
            return text.answer
        if not text.trace and source in case.sources:
            raise Unusable(f"no trace: {output} shows reasoning, and {source} gave none")
        if output == "RT":
            return text.trace
        return self._templates["trace"].render({"trace": text.trace, "answer": text.answer})

    def _name(self, case: Case, source: str) -> str:
        if source == case.own:
            return f"{source} (you)"
        return "an editor" if self._texts.is_treatment(source) else source


async def _both(ask: Ask, first: Awaitable[A], second: Awaitable[B]) -> tuple[A, B]:
    work: list[Awaitable[Any]] = [first, second]
    one, other = await ask.all(work)
    return one, other
