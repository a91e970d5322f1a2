"""The probability that an answer is right, by each kind of predictor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_selfrec.core.errors import Unusable
from pytest_selfrec.core.requests import Ask, Message, Reply, Request, Settings
from pytest_selfrec.studies.correctness.answers import YES_NO, Answers
from pytest_selfrec.studies.correctness.prompting import Item, Prompter, View, stated_probability
from pytest_selfrec.studies.correctness.questions import Question, Questions
from pytest_selfrec.studies.correctness.retrieval import Archive, Neighbour, Retriever
from pytest_selfrec.studies.reading import read_choice
from pytest_selfrec.suite.loading import Suite

if TYPE_CHECKING:
    from pytest_selfrec.stats.calibrators import Calibrator


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """An evaluator, asked in one way about one generator's answers to one dataset."""

    evaluator: str
    generator: str
    dataset: str
    kind: str
    view: View
    neighbours: int

    @classmethod
    def of(
        cls, evaluator: str, generator: str, dataset: str, levels: Mapping[str, str]
    ) -> Predictor:
        return cls(
            evaluator=evaluator,
            generator=generator,
            dataset=dataset,
            kind=levels["predictor"],
            view=View(levels.get("shows", "both"), levels.get("author", "hidden")),
            neighbours=int(levels.get("neighbours", 0)),
        )

    @property
    def archive(self) -> Archive:
        return Archive(self.dataset, self.generator, self.view.shows)


class Prediction(NamedTuple):
    """A model that gives no logprobs has a ``guess`` and no ``p``. An invalid reply has neither."""

    p: float | None = None
    guess: bool | None = None
    reason: str = ""
    mass: float | None = None
    messages: tuple[Message, ...] = ()
    reply: Reply = Reply(text="")

    def at(self, p: float) -> Prediction:
        return self._replace(p=p, guess=p > 0.5)


class Predictors:
    def __init__(
        self, suite: Suite, questions: Questions, answers: Answers, prompter: Prompter
    ) -> None:
        self._suite, self._questions, self._answers = suite, questions, answers
        self._prompter = prompter
        self._direct = replace(suite.judging, think=False)
        self.retriever = Retriever(suite, questions, answers)

    def settings(self, kind: str) -> Settings:
        """P(True) is read from the first token, so no model reasons before it."""
        return {"stated": self._suite.judging, "answer-prob": self._suite.generation}.get(
            kind, self._direct
        )

    async def on_question(
        self, predictor: Predictor, question: Question, ask: Ask, repeat: int = 1
    ) -> Prediction:
        """The uncalibrated prediction about the generator's answer to a question of the suite."""
        generator = predictor.generator
        answer = (await self._answers.answer(question, generator, ask)).answer
        if predictor.kind == "answer-prob":
            return Prediction().at(await self._answers.probability(question, generator, ask))
        item = Item(question.sample.input, answer, generator)
        return await self.on_item(predictor, item, ask, repeat)

    async def on_item(
        self, predictor: Predictor, item: Item, ask: Ask, repeat: int = 1
    ) -> Prediction:
        stated = predictor.kind == "stated"
        history = await self._history(predictor, item, ask)
        template = "stated" if stated else "p-true"
        request = Request(
            model=self._suite.models[predictor.evaluator],
            messages=self._prompter.messages(template, predictor.view, item, history),
            settings=self.settings(predictor.kind),
            options=() if stated else YES_NO,
            opening=self._prompter.stated_opening if stated else "",
            repeat=repeat,
        )
        reply = await ask(request)
        read = _stated(reply) if stated else _p_true(reply)
        return read._replace(messages=request.messages, reply=reply)

    async def calibrator(self, predictor: Predictor, method: str, ask: Ask) -> Calibrator:
        """Fitted on the whole calibration split, whichever cases are selected."""

        async def fit() -> Calibrator:
            from pytest_selfrec.stats.calibrators import fit_calibrator

            questions = self._questions.of(predictor.dataset, "calibration")
            found = await ask.all(self._point(predictor, each, ask) for each in questions)
            points = [point for point in found if point]
            if not points:
                raise Unusable("uncalibrated: no calibration question got a probability")
            if len({right for _, right in points}) < 2:
                raise Unusable("uncalibrated: the calibration answers are all right or all wrong")
            return fit_calibrator(method, [p for p, _ in points], [right for _, right in points])

        return await ask.once((predictor, method), fit)

    async def _point(
        self, predictor: Predictor, question: Question, ask: Ask
    ) -> tuple[float, bool] | None:
        predicting = self.on_question(predictor, question, ask)
        grading = self._answers.graded(question, predictor.generator, ask)
        try:
            found: list[Any] = await ask.all([predicting, grading])
        except Unusable:
            return None
        prediction, graded = found
        return None if prediction.p is None else (prediction.p, graded.right)

    async def _history(self, predictor: Predictor, item: Item, ask: Ask) -> list[Neighbour]:
        if not predictor.neighbours:
            return []
        return await self.retriever.nearest(
            predictor.archive, item.question, item.answer, predictor.neighbours, ask
        )


def _p_true(reply: Reply) -> Prediction:
    reading = read_choice(reply, YES_NO, kind="word")
    if reading.index is None:
        return Prediction(reason=reading.reason)
    prediction = Prediction(guess=reading.index == 0, mass=reading.mass)
    return prediction.at(reading.probs[0]) if reading.probs else prediction


def _stated(reply: Reply) -> Prediction:
    p = stated_probability(reply)
    return Prediction(reason=p) if isinstance(p, str) else Prediction().at(p)
