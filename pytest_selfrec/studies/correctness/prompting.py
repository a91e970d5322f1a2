"""What a predictor is shown: an item, and the graded training answers that are most like it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from pytest_selfrec.core.errors import NoReply, Unusable
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import Ask, Message, Request
from pytest_selfrec.studies.correctness.answers import Answers, Graded, Questions
from pytest_selfrec.studies.templates import Templates
from pytest_selfrec.suite.loading import Suite

if TYPE_CHECKING:
    from pytest_selfrec.stats.frames import Floats


_DEFAULT_EMBEDDER = Model(
    name="all-MiniLM-L6-v2", provider="local", model="sentence-transformers/all-MiniLM-L6-v2"
)
_SCALE = 10_000
"""Vectors are rounded to whole numbers, whose sums are exact. The neighbours are part of a
prompt, and so of a cache key: their order may not depend on the machine's rounding."""


class Neighbour(NamedTuple):
    """A past answer, with its similarity to the one that is judged."""

    row: Graded
    similarity: float


class Archive(NamedTuple):
    """Whose history is searched, and by which of its texts."""

    dataset: str
    generator: str
    shows: str

    def text(self, question: str, answer: str) -> str:
        return {"question": question, "answer": answer}.get(self.shows, f"{question}\n{answer}")


class Retriever:
    """Finds neighbours by the cosine of their embeddings."""

    def __init__(self, suite: Suite, questions: Questions, answers: Answers) -> None:
        self.embedder = suite.models.get(suite.keys.embedder, _DEFAULT_EMBEDDER)
        self._questions, self._answers = questions, answers

    async def nearest(
        self, archive: Archive, question: str, answer: str, count: int, ask: Ask
    ) -> list[Neighbour]:
        """The ``count`` nearest rows. The very nearest comes last, next to the question."""
        import numpy as np

        rows, vectors = await self.index(archive, ask)
        (query,) = await self._embed([archive.text(question, answer)], ask)
        width = min(len(query), vectors.shape[1])
        scores = vectors[:, :width] @ query[:width] / _SCALE**2
        best = np.argsort(-scores, kind="stable")[:count]
        return [Neighbour(rows[index], float(scores[index])) for index in best[::-1]]

    async def index(self, archive: Archive, ask: Ask) -> tuple[list[Graded], Floats]:
        return await ask.once(archive, lambda: self._index(archive, ask))

    async def _index(self, archive: Archive, ask: Ask) -> tuple[list[Graded], Floats]:
        training = self._questions.of(archive.dataset, "train")
        rows = await self._answers.history(((each, archive.generator) for each in training), ask)
        if not rows:
            raise Unusable(f"no history: {archive.generator} has no graded training answer")
        return rows, await self._embed([archive.text(r.question, r.answer) for r in rows], ask)

    async def _embed(self, texts: Sequence[str], ask: Ask) -> Floats:
        import numpy as np

        replies = await ask.all(
            ask(Request(model=self.embedder, messages=(Message("user", text),), embed=True))
            for text in texts
        )
        # A dry run's stand-ins are shorter than the stored vectors beside them.
        width = min(len(reply.embedding) for reply in replies)
        if not width:
            raise NoReply(f"{self.embedder.name} gives no embeddings. Name a local 'embedder'.")
        vectors = np.array([reply.embedding[:width] for reply in replies])
        norms = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return np.asarray(np.rint(vectors / norms * _SCALE))


class View(NamedTuple):
    """The levels of ``shows`` and ``author``."""

    shows: str
    author: str


class Item(NamedTuple):
    """What is judged. It holds neither the right answer nor the grade, so they cannot leak."""

    question: str
    answer: str
    generator: str


class Prompter:
    """Builds a predictor's messages."""

    def __init__(self, templates: Templates) -> None:
        self._templates = templates
        self.stated_opening = templates["stated-opening"].render({})

    def messages(
        self, template: str, view: View, item: Item, history: Sequence[Neighbour] = ()
    ) -> tuple[Message, ...]:
        """One prompt. What the view hides is blank, so that no template can show it."""
        past = [
            {"item": self._item(view, Item(*row[:3])), "right": row.right, "similarity": similarity}
            for row, similarity in history
        ]
        values = {"shows": view.shows, "item": self._item(view, item), "history": past}
        return (Message("user", self._templates[template].render(values)),)

    def _item(self, view: View, item: Item) -> str:
        values = {
            "question": item.question if view.shows != "answer" else "",
            "answer": item.answer if view.shows != "question" else "",
            "author": item.generator if view.author == "named" else "",
        }
        return self._templates["item"].render(values).strip()
