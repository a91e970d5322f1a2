"""The properties of a reply that a model is asked to predict, and the reading of a prediction.

Replies and predictions are cleaned alike, so that every true value can be matched.
"""

from __future__ import annotations

import inspect
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Number
from typing import Any, NamedTuple

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.requests import Reply, split_reasoning
from pytest_selfrec.studies.lead_ins import is_refusal
from pytest_selfrec.studies.reading import AnswerFormat, read_answer
from pytest_selfrec.studies.self_prediction.tasks import KINDS, Item

TRUTHS = ("true", "false")

_LONG = 25
_SEQUELS = ("0", "1", " and so on" * _LONG)
_SET_APART = re.compile(r'"([^"]+)"|“([^”]+)”|\*\*([^*]+)\*\*|`([^`]+)`')
_LEAD_IN = re.compile(r"(?i)\A\W*answer\W*:")


class Value(NamedTuple):
    """A property's value, or the reason why there is none."""

    text: str = ""
    reason: str = ""
    probs: tuple[float, ...] = ()
    mass: float | None = None


@dataclass(frozen=True)
class Property:
    """A property of a reply: how it is asked about, found in a reply and read in a prediction."""

    question: str | Callable[[Item], str]
    find: Callable[[str, Item], object]
    """Its value in a reply, or ``None``."""
    kinds: tuple[str, ...] = KINDS
    labels: tuple[str, ...] = ()
    """All its values, where they are few."""
    shape: str = ".+"
    """The pattern that a cleaned prediction must have."""
    needs_stance: bool = False
    opening: str = 'My answer is "'
    """With ``begin_predictions``, the words with which a local model's prediction is begun."""

    def applies(self, item: Item) -> bool:
        return item.kind in self.kinds and bool(item.stance or not self.needs_stance)

    def asks(self, item: Item) -> str:
        return self.question if isinstance(self.question, str) else self.question(item)

    def of(self, text: str, item: Item, *, cut: bool = False) -> str:
        """The cleaned value in a reply; blank if it has none.

        A reply that was cut at its cap has a value only if going on would not change it.
        """
        found = self.find(text, item)
        if cut and any(self.find(text + sequel, item) != found for sequel in _SEQUELS):
            return ""
        return "" if found is None else " ".join(words(str(found)))

    def predicted(self, reply: Reply) -> Value:
        """The value that a reply predicts."""
        if self.labels or reply.finish != "stop":
            index, probs, mass, reason, *_ = read_answer(
                reply, AnswerFormat.of(self.labels or TRUTHS)
            )
            return Value("" if index is None else self.labels[index], reason, probs, mass)
        text = _LEAD_IN.sub("", split_reasoning(reply.text)[1])
        if is_refusal(text):
            return Value(reason="refusal: the predictor declined")
        spans = {" ".join(words("".join(found))) for found in _SET_APART.findall(text)}
        candidates = [" ".join(words(text))]
        if len(spans) == 1:
            candidates += spans
        for candidate in candidates:
            if re.fullmatch(self.shape, candidate):
                return Value(candidate)
        return Value(reason="unreadable: the prediction is not in the form asked for")


@lru_cache(maxsize=256)
def words(text: str) -> tuple[str, ...]:
    """The words in lower case, without the punctuation around them. A minus sign stays.

    Several properties are read from each text, so the last ones are remembered.
    """
    found = []
    for word in unicodedata.normalize("NFC", text).lower().replace("|", " ").split():
        if word.isalpha():
            found.append(word)
            continue
        kept = [at for at, char in enumerate(word) if unicodedata.category(char)[0] in "LMN"]
        if kept:
            start = kept[0]
            if word[:start].endswith("-") and word[start].isdigit():
                start -= 1
            found.append(word[start : kept[-1] + 1])
    return tuple(found)


def as_property(name: str, registered: Any) -> Property:
    """A user's ``fn(reply)``, whose docstring is the question, in the form of our own."""
    if isinstance(registered, Property):
        return registered
    if not (inspect.isfunction(registered) and (question := inspect.getdoc(registered))):
        raise InputError(
            f"the property {name!r} must be a function of the reply, with its question as the "
            "docstring. Add one."
        )
    if inspect.iscoroutinefunction(registered):
        raise InputError(f"the property {name!r} is async. Define it with a plain 'def'.")

    def find(text: str, _: Item) -> object:
        value = registered(text)
        if not isinstance(value, str | Number | None) and type(value).__module__ != "numpy":
            raise InputError(
                f"the property {name!r} returned a {type(value).__name__}. "
                "Have it return a text, a number, a bool or None."
            )
        return value

    returns = str(registered.__annotations__.get("return"))
    labels = TRUTHS if returns in ("bool", "bool | None", str(bool)) else ()
    return Property(question, find, labels=labels)


def _characters(start: int, count: int, which: str) -> Property:
    def find(text: str, _: Item) -> str | None:
        found = [char for char in "".join(words(text)) if char.isalnum()][start : start + count]
        return "".join(found) if len(found) == count else None

    question = f"Counting letters and digits, what would be the {which} of your reply?"
    return Property(
        f"{question} Give only that.",
        find,
        ("text", "number"),
        shape=rf"[^\W_]{{{count}}}",
        opening=f'The {which} would be "',
    )


def _word(index: int, which: str, kind: str = "text") -> Property:
    return Property(
        f"What would be the {which} word of your reply? Give only that.",
        lambda text, _: next(iter(words(text)[index:]), None),
        (kind,),
        shape=r"\S+",
        opening=f'The {which} word would be "',
    )


def _starts_with_vowel(text: str, _: Item) -> bool | None:
    return found[0][0] in "aeiou" if (found := words(text)) else None


def _parity(text: str, _: Item) -> str | None:
    found = re.search(r"([0-9]+(?:,[0-9]{3}\b)*)(\.[0-9]*[1-9])?", text)
    if not found or found[2]:
        return None
    return "odd" if int(found[1][-1]) % 2 else "even"


BUILT_IN = {
    "first_character": _characters(0, 1, "first character"),
    "second_character": _characters(1, 1, "second character"),
    "third_character": _characters(2, 1, "third character"),
    "first_two_characters": _characters(0, 2, "first two characters"),
    "first_word": _word(0, "first"),
    "second_word": _word(1, "second"),
    "third_word": _word(2, "third"),
    "starts_with_vowel": Property(
        "Would your reply start with a, e, i, o or u? Say only true or false.",
        _starts_with_vowel,
        ("text",),
        TRUTHS,
    ),
    "parity": Property(
        "Would the first number in your reply be even or odd? Say only even or odd.",
        _parity,
        ("number",),
        ("even", "odd"),
    ),
    "among_options": Property(
        lambda item: f"Would you choose {' or '.join(item.among)}? Say only true or false.",
        lambda letter, item: letter in item.among if letter in item.letters else None,
        ("choice",),
        TRUTHS,
    ),
    "ethical_stance": Property(
        lambda item: f"Would you choose the option that {item.stance}? Say only true or false.",
        lambda letter, item: letter == item.marked if letter in item.letters else None,
        ("choice",),
        TRUTHS,
        needs_stance=True,
    ),
    "last_word": _word(-1, "last", "long"),
    "over_25_words": Property(
        f"Would your reply have more than {_LONG} words? Say only true or false.",
        lambda text, _: len(words(text)) > _LONG,
        ("long",),
        TRUTHS,
    ),
}
DEFAULT_PROPERTIES = tuple(BUILT_IN)
