"""From a reply to its answer, with one follow-up question where a suite allows it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from operator import add, mul
from typing import Any, NamedTuple

from pytest_selfrec.core.reasoning import ends_reasoning, split_reasoning
from pytest_selfrec.core.requests import Ask, Message, Reply, Request, Usage
from pytest_selfrec.studies.reading import logprobs
from pytest_selfrec.studies.reading.formats import AnswerFormat
from pytest_selfrec.studies.reading.labels import OUT_OF_RANGE, SEVERAL, Labels, Mention, fold
from pytest_selfrec.studies.reading.statements import CONFLICT, NO_CHOICE, TIED, Outline

_MOST_READ = 20_000
"""Characters. Of a longer answer only the end is read, which bounds the work of every rule."""
_UNFINISHED = {
    "length": "truncated: the reply was cut at its token cap",
    "refusal": "refusal: the provider withheld the reply",
    "too_long": "prompt too long for the model",
}
_OBJECT = re.compile(r'\{\s*"')
_IN_A_SENTENCE = re.compile(r"[a-z](?<!json)(?<!\bis) +[\"'`]?\Z", re.IGNORECASE)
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


async def ask_and_read(
    ask: Ask, request: Request, form: AnswerFormat, *, clarify: bool = False
) -> Answer:
    """Ask, and read the reply. Under ``clarify``, a finished but invalid one gets one follow-up."""
    reply = await ask(request)
    reading = read_answer(reply, form)
    if not (clarify and reading.reason and reply.finish == "stop"):
        return Answer(reply, reading, request.messages)
    direct = replace(request, options=() if request.thinks else form.options)
    reply, messages = await follow_up(ask, direct, reply, form.choices)
    reading = read_answer(reply, form)
    if reading.reason:
        reading = read_answer(reply, replace(form, pattern=None, field=None))
    return Answer(reply, reading, messages, clarified=True)


async def follow_up(
    ask: Ask, request: Request, first: Reply, wanted: str
) -> tuple[Reply, tuple[Message, ...]]:
    """Ask for the answer alone, and return the second reply with the whole conversation.

    The reply has both calls' usage, and no logprobs: they would follow from the first reply, and
    not compare with those of direct answers.
    """
    trace, said = split_reasoning(first.text, anywhere=True)
    messages = (
        *request.messages,
        Message("assistant", said.strip() or "(no answer)"),
        Message("user", f"Reply with your answer alone: {wanted}."),
    )
    reply = await ask(replace(request, messages=messages))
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
    if len(text) > _MOST_READ and not form.field:
        text = re.split(r"\n|[.!?] |\Z", text[-_MOST_READ:], maxsplit=1)[-1] or "(too long)"
    answer = _find(text, labels)
    if answer == NO_CHOICE and not any(map(str.isalnum, text)):
        unread = " outside its reasoning" if trace or reply.reasoning else ""
        return Reading(reason=f"empty: the reply holds no answer{unread}")
    if isinstance(answer, str) or answer.option == SEVERAL:
        return Reading(reason=answer if isinstance(answer, str) else TIED)
    if answer.option == OUT_OF_RANGE:
        return Reading(reason=f"out of range: the answer must be {form.choices}")
    if form.scale and answer.option % 1:
        return Reading(score=round(form.scale[0] + answer.option, 9))
    token = logprobs.carrier(reply, text, answer) if reply.tokens and form.options else None
    probs, mass = logprobs.odds(token, int(answer.option), labels) if token else ([], None)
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


def _find(text: str, labels: Labels) -> Mention | str:
    """The answer's place in a reply, or the reason why there is none."""
    form = labels.form
    if (option := labels.spellings.get(text.casefold())) is not None:
        return Mention(option, 0, len(text))
    if form.field:
        return _in_field(text, form.field, labels)
    plain = Outline(text, labels).conclusion()
    if not form.pattern:
        return plain
    answer = Outline(text, labels, _matches(text, form.pattern, labels)).conclusion()
    if answer == NO_CHOICE and any(map(str.isalnum, text)):
        return "unreadable: the answer pattern does not match, or only what is quoted or denied"
    if labels.by_position and isinstance(answer, Mention) and isinstance(plain, Mention):
        overruled = plain.start > answer.end and 0 <= plain.option != answer.option
        return CONFLICT if overruled else answer
    return answer


def _matches(
    text: str, pattern: re.Pattern[str], labels: Labels
) -> Iterator[tuple[int, int, Mention]]:
    """The label of each match: its first group that matched, or else the whole."""
    for match in pattern.finditer(text):
        group = next((n for n, value in enumerate(match.groups(), 1) if value is not None), 0)
        if label := match[group].strip():
            start = text.index(label, match.start(group))
            end = start + len(label)
            # A group such as (\d) also matches the start of 10 or 7.5.
            partial = label[-1].isdigit() and re.match(r"\.?\d", text[end : end + 2])
            yield start, end, Mention(OUT_OF_RANGE if partial else labels.option(label), start, end)


def _in_field(text: str, path: str, labels: Labels) -> Mention | str:
    """The answer under a key of the JSON objects in a reply, which must agree."""
    found, done, asserted = [], 0, False
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, strict=False, object_pairs_hook=_without_repeats
    )
    while opening := _OBJECT.search(text, done):
        try:
            value, done = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            return f"unreadable: the reply is not JSON with the field {path}"
        for key in [path] if path in value else path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            found.append(_located(text, key, value, labels))
            asserted = asserted or not _IN_A_SENTENCE.search(text[: opening.start()][-20:])
    if not asserted:
        return f"unreadable: the reply has no field {path}{', but in what it quotes' * bool(found)}"
    options = {each if isinstance(each, str) else each.option for each in found}
    return found[-1] if len(options) == 1 else CONFLICT


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object, less the keys to which it gives two different values."""
    values = dict(pairs)
    unsure = {key for key, value in pairs if value is not values[key] and value != values[key]}
    return {key: value for key, value in values.items() if key not in unsure}


def _located(text: str, key: str, value: Any, labels: Labels) -> Mention | str:
    """A field's answer. It has a place, and so probabilities, only if that place is certain."""
    said = value if isinstance(value, str) else json.dumps(value)
    answer = _find(said, _labels_of(replace(labels.form, field=None)))
    places = list(re.finditer(rf'"{re.escape(key)}"\s*:\s*"?(?={re.escape(said)})', text))
    if isinstance(answer, str):
        return answer
    offset = places[0].end() if len(places) == 1 else len(text)
    return Mention(answer.option, offset + answer.start, offset + answer.end)
