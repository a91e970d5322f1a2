"""What a predictor is shown, and the reading of a stated confidence."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from pytest_selfrec.core.reasoning import split_reasoning
from pytest_selfrec.core.requests import Message, Reply
from pytest_selfrec.studies.correctness.retrieval import Neighbour
from pytest_selfrec.studies.templates import Templates

_PERCENT = r"(?<![\d.,])(\d{1,3}(?:[.,]\d{1,9})?) ?(?:%|percent\b|per cent\b)"
_TAGGED = re.compile(rf"confidence\W{{0,8}}(?<! -)(?:(?:is|of|about) ){{0,2}}{_PERCENT}", re.I)
_LEADING = re.compile(rf"[\s*]*{_PERCENT}(?! of\b)", re.I)
_RANGE = re.compile(r" ?(?:[-–]|to|or) ?\d")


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
    def __init__(self, templates: Templates) -> None:
        self._templates = templates
        self.stated_opening = templates["stated-opening"].render({})

    def messages(
        self, template: str, view: View, item: Item, history: Sequence[Neighbour] = ()
    ) -> tuple[Message, ...]:
        """What the view hides is blank, so a suite's own template cannot show it either."""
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


def stated_probability(reply: Reply) -> float | str:
    """The confidence that a reply ends on or opens with, or the reason why it has none."""
    if reply.finish in ("refusal", "too_long"):
        return "refusal" if reply.finish == "refusal" else "prompt too long for the model"
    text = split_reasoning(reply.text)[1]
    tagged = list(_TAGGED.finditer(text)) if reply.finish == "stop" else []
    found = tagged[-1] if tagged else _LEADING.match(text)
    if found is None:
        cut = reply.finish == "length"
        return "truncated: cut before its confidence" if cut else "unreadable: no confidence given"
    percent = float(found[1].replace(",", "."))
    if percent > 100 or _RANGE.match(text, found.end()):
        return "unreadable: the confidence is not one percentage from 0 to 100"
    return percent / 100
