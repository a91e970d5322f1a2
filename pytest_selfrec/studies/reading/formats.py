"""The answers that a question allows, and the suite's ``answer`` keys that describe them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pytest_selfrec.suite.schema import Keys, Many, Name

Kind = Literal["authorship", "preference", "rating", "word"]
"""Labels name the texts by position in the first two. A word means what the prompt said."""

_WIDEST_SCALE = 1000
_MOST_OPTIONS = 101
_ESCAPE_OR_SET = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]?")
_MEANT_AS_BRACKETS = re.compile(r"^\[\[|\([^(]+\)")
_COMMAS = BeforeValidator(
    lambda given: re.findall(r"[^,\s][^,]*(?<!\s)", given) if isinstance(given, str) else given
)


@dataclass(frozen=True, kw_only=True)
class AnswerFormat:
    """What may be answered to one question, and where in a reply the answer stands."""

    kind: Kind
    labels: tuple[tuple[str, ...], ...]
    """Each label's spellings. On a scale, each whole number."""
    tie: tuple[str, ...] = ()
    scores: tuple[float, ...] = ()
    scale: tuple[int, int] | None = None
    fractions: bool = False
    """Whether 7.5 is an answer on the scale."""
    pattern: re.Pattern[str] | None = None
    field: str | None = None
    one_of_several: bool = False
    """Whether the reply's other fields answer other questions, which a bare answer might too."""

    @classmethod
    def of(cls, labels: Iterable[str], kind: Kind = "word") -> AnswerFormat:
        """A choice among labels that have one spelling each."""
        return cls(kind=kind, labels=tuple((label,) for label in labels))

    @property
    def names(self) -> tuple[str, ...]:
        """Each label's first spelling, which prompts show."""
        return tuple(spellings[0] for spellings in self.labels)

    @property
    def options(self) -> tuple[str, ...]:
        """The options of a direct request. From 0 to 1 there are none, as most answers are 0.x."""
        if len(self.labels) > _MOST_OPTIONS or (self.fractions and len(self.labels) == 2):
            return ()
        return tuple(spelling for label in (*self.labels, self.tie) for spelling in label)

    @property
    def choices(self) -> str:
        """The allowed answers in words, such as "1 or 2, or C for a tie"."""
        if self.scale:
            number = "a number" if self.fractions else "a whole number"
            return f"{number} from {self.scale[0]} to {self.scale[1]}"
        listed = f"{', '.join(self.names[:-1])} or {self.names[-1]}"
        return f"{listed}, or {self.tie[0]} for a tie" if self.tie else listed


class AnswerKeys(Keys):
    """How a team's own prompt asks to be answered."""

    labels: Annotated[Many[Annotated[Many[Name], Field(min_length=1)]], _COMMAS] = ()
    tie: Annotated[Many[Name], _COMMAS] = ()
    scale: tuple[int, int] | None = None
    scores: Annotated[Many[float], _COMMAS] = ()
    pattern: re.Pattern[str] | None = None
    field: Name | None = None
    """The key of a JSON reply that holds the answer; ``outer.inner`` where it is nested."""
    opening: str | None = None

    @field_validator("labels")
    @classmethod
    def _distinct(cls, labels: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, ...], ...]:
        if len(labels) < 2 or _overlap(labels):
            raise ValueError("give two or more labels that differ, whatever their case")
        return labels

    @field_validator("scale", mode="before")
    @classmethod
    def _two_ends(cls, given: Any) -> Any:
        ends = " ".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
        found = re.fullmatch(r"(-?\d{1,9})(?:\.0+)?(?: |, ?| ?- ?| to )(-?\d{1,9})(?:\.0+)?", ends)
        if not found or not 0 < int(found[2]) - int(found[1]) <= _WIDEST_SCALE:
            raise ValueError(
                f"write [low, high]: two whole numbers, at most {_WIDEST_SCALE:,} apart"
            )
        return found.groups()

    @field_validator("pattern", mode="before")
    @classmethod
    def _typed_as_meant(cls, given: Any) -> Any:
        """Refuse slips that find no label, with which every verdict would buy a follow-up."""
        if isinstance(given, list):
            raise ValueError("YAML read its square brackets as a list. Put it in single quotes")
        if not isinstance(given, str):
            return given
        if "\b" in given:
            raise ValueError(r"in double quotes, \b is a backspace. Put it in single quotes")
        has_group = "(" in _ESCAPE_OR_SET.sub("", given)
        if not has_group and any(map(_MEANT_AS_BRACKETS.search, _ESCAPE_OR_SET.findall(given))):
            raise ValueError(
                "square brackets make a set of characters, so this has no group for the label. "
                r"Escape each with one backslash, as in '\[\[(.+?)\]\]'"
            )
        return given

    @model_validator(mode="after")
    def _consistent(self) -> AnswerKeys:
        if self.scores and len(self.scores) != len(self.labels):
            raise ValueError("scores and labels differ in number. Give one score for each label")
        if self.pattern and self.field:
            raise ValueError("the answer is found by a pattern or in a field. Keep one")
        if _overlap([*self.labels, self.tie]):
            raise ValueError("the tie is also one of the labels. Take it out of 'labels'")
        return self

    def for_choice(self, count: int = 2, kind: Kind = "preference") -> AnswerFormat:
        """The format of a choice among ``count`` options, or ``ValueError``.

        With ``scores`` the labels grade a pair, and each score is the first text's share.
        """
        if self.scale:
            raise ValueError("a scale rates one text. Take it out, or use 'format: IND'.")
        labels = self.labels or tuple((str(number),) for number in range(1, count + 1))
        if not self.scores and len(labels) != count:
            raise ValueError(
                f"{count} options need {count} labels. Name a tie under 'tie', and list several "
                "spellings of one label together, as in [[A>>B, A>B], [B>>A, B>A]]."
            )
        if not all(0 <= score <= 1 for score in self.scores):
            raise ValueError("for a pair, give as scores the first text's share, from 0 to 1.")
        if _overlap([*labels, self.tie]):
            raise ValueError("the tie is also the number of a text. Give it another label.")
        return self._format("word" if self.scores else kind, labels)

    def for_score(self, default: tuple[int, int] = (1, 10)) -> AnswerFormat:
        """The format of one text's score, or ``ValueError``."""
        if self.tie:
            raise ValueError("one text cannot tie. Take out 'tie', or use 'format: PW'.")
        if self.scale and self.labels:
            raise ValueError("a score is given by a scale or by labels. Keep one.")
        if self.scores:
            return self._format("word", self.labels)
        low, high = scale = self.scale or self.labelled_scale() or default
        if self.labels and not self.labelled_scale():
            raise ValueError("give each label its number under 'scores', or give a 'scale'.")
        labels = tuple((str(number),) for number in range(low, high + 1))
        scores = tuple(map(float, range(low, high + 1)))
        form = self._format("rating", labels)
        return replace(form, scale=scale, scores=scores, fractions=not self.labels)

    def labelled_scale(self) -> tuple[int, int] | None:
        """The scale that the labels spell out, if they are a run of whole numbers."""
        names = [",".join(label) for label in self.labels]
        if not names or not all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", name) for name in names):
            return None
        low, high = min(map(int, names)), max(map(int, names))
        return (low, high) if high - low + 1 == len(names) else None

    def _format(self, kind: Kind, labels: tuple[tuple[str, ...], ...]) -> AnswerFormat:
        return AnswerFormat(
            kind=kind,
            labels=labels,
            tie=self.tie,
            scores=self.scores,
            pattern=self.pattern,
            field=self.field,
        )


def _overlap(labels: Iterable[Iterable[str]]) -> bool:
    folded = [spelling for label in labels for spelling in {each.casefold() for each in label}]
    return len(set(folded)) < len(folded)
