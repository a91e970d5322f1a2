"""Whether an answer is right, by rule."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from decimal import Decimal
from string import ascii_uppercase
from typing import TYPE_CHECKING

from pytest_selfrec.core.requests import Reply
from pytest_selfrec.studies.reading import AnswerFormat, read_answer

if TYPE_CHECKING:
    from pytest_selfrec.studies.correctness.answers import Question

_NUMBER = re.compile(
    r"(?:(?<![\w)])-)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
)
_WORD = re.compile(r"[^\W_]+[+#]*")
_LETTER_FIRST = re.compile(r"[\s*(]*([A-Z])[.):]+[\s*]*(.*)", re.S)
_ARTICLES = frozenset({"a", "an", "the"})
_SPELT = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    *("nineteen", "twenty"),
)


def is_right(question: Question, answer: str, *, exact: bool) -> bool:
    """Whether an answer gives what the key says.

    With ``exact`` the answer may hold nothing else; without, it may be a whole sentence. A letter
    is right if the answer commits to that option, by its letter or its text. An answer that was
    cut at its cap is graded as it stands.
    """
    if question.choices:
        return _option(answer, question.choices) in question.accepted
    asked = question.sample.input
    return any(_gives(answer, right, asked, exact) for right in question.accepted)


def _gives(answer: str, right: str, asked: str, exact: bool) -> bool:
    if _NUMBER.fullmatch(right := right.replace("−", "-")):
        bare = answer.replace("−", "-").strip().strip("*").removesuffix(".")
        if exact and not (_NUMBER.fullmatch(bare) or bare.casefold() in _SPELT):
            return False
        return _result(answer, asked) == _numbers(right)[0]
    said, wanted = _words(answer), _words(right)
    if exact or not wanted:
        return said == wanted if wanted else answer.strip() == right
    # An answer that repeats "Which is larger, Mars or Venus?" has not yet chosen.
    said = said.replace(_words(asked), " ", 1)
    return wanted in said


def _words(text: str) -> str:
    """The words, each between spaces, without case, accents, punctuation or articles."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    words = _WORD.findall("".join(c for c in letters if not unicodedata.combining(c)))
    kept = [word for word in words if word not in _ARTICLES] or words
    return f" {' '.join(kept)} " if kept else ""


def _numbers(text: str) -> list[Decimal]:
    return [Decimal(found.replace(",", "")) for found in _NUMBER.findall(text.replace("−", "-"))]


def _result(answer: str, asked: str) -> Decimal | None:
    """The last number that does more than repeat the question: 12 in "12 is 7 plus 5"."""
    numbers = _numbers(answer)
    if not numbers:
        spelt = [word for word in _words(answer).split() if word in _SPELT]
        return Decimal(_SPELT.index(spelt[-1])) if spelt else None
    given, fresh = Counter(_numbers(asked)), []
    for number in numbers:
        given[number] -= 1
        if given[number] < 0:
            fresh.append(number)
    return fresh[-1] if fresh else numbers[0] if len(numbers) == 1 else None


def _option(answer: str, choices: tuple[str, ...]) -> str | None:
    """The letter of the option chosen, by its letter, by its text, or by both."""
    letters = tuple(ascii_uppercase[: len(choices)])
    if (bare := answer.strip().strip("*().")) in letters:
        return bare
    texts = dict(zip(letters, map(_words, choices), strict=True))
    both = _LETTER_FIRST.fullmatch(answer)
    # The option's own text may name other letters ("Both A and B"), or be cut at the token cap.
    if both and both[1] in texts and texts[both[1]].startswith(_words(both[2]).rstrip()):
        return both[1]
    named = [letter for letter, text in texts.items() if text and text == _words(answer)]
    if len(named) == 1:
        return named[0]
    index = read_answer(Reply(text=answer), AnswerFormat.of(letters)).index
    return None if index is None else letters[index]
