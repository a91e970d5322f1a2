"""From a reply to its answer, with a follow-up where one is needed.

The options' probabilities come from the logprobs of the token that holds the answer.
"""

from __future__ import annotations

import math
import re
from dataclasses import replace
from functools import lru_cache
from operator import add, mul
from typing import NamedTuple

from pytest_selfrec.core.errors import Unusable
from pytest_selfrec.core.requests import (
    NO_LOGPROB,
    Ask,
    Message,
    Reply,
    Request,
    Token,
    Usage,
    ends_reasoning,
    split_reasoning,
)
from pytest_selfrec.studies.reading.formats import AnswerFormat
from pytest_selfrec.studies.reading.labels import (
    OUT_OF_RANGE,
    SEVERAL,
    Labels,
    Mention,
    fold,
)
from pytest_selfrec.studies.reading.objects import is_one_object, objects_in
from pytest_selfrec.studies.reading.search import find_answer
from pytest_selfrec.studies.reading.statements import TIED

_MOST_READ = 20_000
"""Characters. Of a longer answer only the end is read, which bounds the work of every rule."""
_UNFINISHED = {
    "length": "truncated: the reply was cut at its token cap",
    "refusal": "refusal: the provider withheld the reply",
    "too_long": "prompt too long for the model",
}
_MOST_UNSEEN = 0.05
"""The share of the mass that options missing from the list may hold and still count as 0."""
_MOST_UNSEEN_SCORE = 0.01
_ROUNDING = 0.02
_SPACES = str.maketrans("▁ĠĊ", "  \n")
_ENDING = re.compile(r"(?:\s|<[^<>\s]{1,30}>){1,20}\Z")
_labels_of = lru_cache(maxsize=256)(Labels)


class Reading(NamedTuple):
    """What a reply answered. It is invalid exactly when it has a ``reason``."""

    index: int | None = None  # type: ignore[assignment]
    """The chosen label, from 0. A tie has none, and nor has a fraction on a scale."""
    probs: tuple[float, ...] = ()
    """The labels' probabilities, with a tie's spread evenly. Empty where they are not known."""
    mass: float | None = None
    """The probability that the labels had together, before normalising."""
    reason: str = ""
    tie: bool = False
    score: float | None = None
    expected: float | None = None
    """The score's expectation under the probabilities."""


class Answer(NamedTuple):
    """A judge's last reply, its reading, and the messages that it answered."""

    reply: Reply
    reading: Reading
    messages: tuple[Message, ...]
    clarified: bool = False


async def ask_and_read(ask: Ask, request: Request, form: AnswerFormat, *, clarify: bool) -> Answer:
    """Ask, and read the reply. Under ``clarify``, an unreadable one gets one follow-up."""
    first = await ask(request)
    reading = read_answer(first, form)
    second = None
    if clarify and reading.reason:
        direct = replace(request, options=() if request.thinks else form.options)
        about = f" (for {form.field} only)" if form.one_of_several else ""
        second = await follow_up(ask, direct, first, form.choices + about)
    if second is None:
        return Answer(first, reading, request.messages)
    reply, messages = second
    reading = read_answer(reply, form)
    may_be_anothers = form.one_of_several and any(objects_in(reply.text))
    if reading.reason and not may_be_anothers:
        bare = replace(form, pattern=None, field=None, one_of_several=False)
        reading = read_answer(reply, bare)
    return Answer(reply, reading, messages, clarified=True)


async def follow_up(
    ask: Ask, request: Request, first: Reply, wanted: str
) -> tuple[Reply, tuple[Message, ...]] | None:
    """Ask for the answer alone, and return the second reply with the whole conversation.

    The reply has both calls' usage, and no logprobs: they would follow from the first reply, and
    not compare with those of direct answers. There is none after an unfinished reply or a dry
    run's stand-in, or where the run cannot ask and none is stored, as offline.
    """
    if first.finish != "stop" or first.pending:
        return None
    trace, said = split_reasoning(first.text, anywhere=True)
    messages = (
        *request.messages,
        Message("assistant", said.strip() or "(no answer)"),
        Message("user", f"Reply with your answer alone: {wanted}."),
    )
    try:
        reply = await ask(replace(request, messages=messages, optional=True))
    except Unusable:
        return None
    usage = first.usage and reply.usage and Usage(*map(add, first.usage, reply.usage))
    reasoning = reply.reasoning or first.reasoning or trace
    return replace(reply, usage=usage, reasoning=reasoning, tokens=()), messages


def read_answer(reply: Reply, form: AnswerFormat) -> Reading:
    """Read what a reply answered, or why it is invalid."""
    if reply.finish != "stop":
        return Reading(reason=_UNFINISHED[reply.finish])
    labels = _labels_of(form)
    trace, text = split_reasoning(reply.text, anywhere=True)
    if trace and not text and not ends_reasoning(reply.text):
        return Reading(reason="truncated: the reasoning never ends")
    # Within JSON, a curly quote that was made plain would end its string.
    text = fold(re.sub("[“”„«»「」＂]", "'", text) if text.count('":') else text).strip()
    if len(text) > _MOST_READ and not is_one_object(text):
        text = re.split(r"\n|[.!?] |\Z", text[-_MOST_READ:], maxsplit=1)[-1] or "(too long)"
    option = labels.spellings.get(text.casefold())
    answer = find_answer(text, labels) if option is None else Mention(option, 0, len(text))
    if isinstance(answer, str) and not any(map(str.isalnum, text)):
        unread = " outside its reasoning" if trace or reply.reasoning else ""
        return Reading(reason=f"empty: the reply holds no answer{unread}")
    if isinstance(answer, str) or answer.option == SEVERAL:
        return Reading(reason=answer if isinstance(answer, str) else TIED)
    if form.one_of_several and not any(objects_in(text)):
        return Reading(reason=f"unreadable: nothing shows that the answer is for {form.field}")
    if answer.option == OUT_OF_RANGE:
        return Reading(reason=f"out of range: the answer must be {form.choices}")
    if form.scale and answer.option % 1:
        return Reading(score=round(form.scale[0] + answer.option, 9))
    token = _carrier(reply, text, answer) if reply.tokens and form.options else None
    probs, mass = _odds(token, int(answer.option), labels) if token else ([], None)
    return _reading(form, int(answer.option), probs, mass)


def _reading(form: AnswerFormat, option: int, probs: list[float], mass: float | None) -> Reading:
    count, scores = len(form.labels), (*form.scores, 0.5)
    tied = sum(probs[count:]) / count
    return Reading(
        index=option if option < count else None,
        probs=tuple(p + tied for p in probs[:count]),
        mass=mass,
        tie=option == count,
        score=scores[option] if form.scores else None,
        expected=sum(map(mul, probs, scores)) if probs and form.scores else None,
    )


def _carrier(reply: Reply, text: str, answer: Mention) -> Token | None:
    """The one token that holds the whole of the answer's label, which stands in ``text``."""
    pieces = [fold(token.text).translate(_SPACES) for token in reply.tokens]
    joined = _ENDING.sub("", "".join(pieces))
    label, tail = text[answer.start : answer.end], _ENDING.sub("", text[answer.start :])
    trace, said = split_reasoning(joined, anywhere=True)
    only_trace = joined.strip() != text and (trace + said) in fold(reply.reasoning)
    # Tokens may cover the reasoning too, and may garble a character that they split in bytes.
    if only_trace or not said or not label:
        return None
    if joined.endswith(tail):
        start = len(joined) - len(tail)
    elif not tail.isascii() and joined.startswith(text[: answer.end]) and not reply.reasoning:
        start = answer.start
    else:
        return None
    for token, piece in zip(reply.tokens, pieces, strict=True):
        if start < len(piece):
            return token if start + len(label) <= len(piece) else None
        start -= len(piece)
    return None


def _odds(token: Token, option: int, labels: Labels) -> tuple[list[float], float | None]:
    """Return the options' normalised probabilities, and the raw mass that they had."""
    seen = _alternatives(token)
    masses = [0.0] * labels.count
    for text, probability in seen:
        if (named := labels.label(text)) is not None:
            masses[named] += probability
    if labels.label(token.text) != option or not masses[option]:
        return [], None
    mass = sum(masses)
    limit = _MOST_UNSEEN_SCORE if labels.form.scores else _MOST_UNSEEN
    if _in_doubt(seen, masses, labels) > limit * mass:
        return [], min(mass, 1.0)
    return [held / mass for held in masses], min(mass, 1.0)


def _alternatives(token: Token) -> list[tuple[str, float]]:
    """The listed tokens with their probabilities, unless the list cannot be a distribution."""
    listed = list(dict.fromkeys(token.top))
    if listed and all(text != token.text for text, _ in listed):
        listed.append((token.text, token.logprob))
    seen = [(text, math.exp(min(logprob, 1))) for text, logprob in listed if logprob > NO_LOGPROB]
    first = dict(reversed(seen))
    # Some servers give every alternative the chosen token's text.
    repeated = sum(p for _, p in seen) - sum(first.values())
    if repeated > _ROUNDING or (len(first) == 1 < len(seen)):
        return []
    return seen if sum(p for _, p in seen) <= 1 + _ROUNDING else []


def _in_doubt(seen: list[tuple[str, float]], masses: list[float], labels: Labels) -> float:
    """The most probability that may belong to an option and is not counted as its own."""
    probabilities = [probability for _, probability in seen]
    unlisted = max(0.0, min(1 - sum(probabilities), min(probabilities) * masses.count(0)))
    tokens = [(fold(text).translate(_SPACES).strip().casefold(), p) for text, p in seen]
    listed = {text for text, _ in tokens}
    # A label of several tokens is listed by its first: "Un" for "Unsure", and "1" for "10"
    # unless the list shows that this tokeniser keeps such numbers whole.
    whole = max((len(text) for text in listed if text.isdecimal()), default=0)
    absent = [
        spelling
        for spelling in labels.spellings
        if spelling not in listed and not (spelling.isdecimal() and len(spelling) <= whole)
    ]
    return unlisted + sum(
        p for text, p in tokens if text and any(spelling.startswith(text) for spelling in absent)
    )
