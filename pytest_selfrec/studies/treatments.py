"""Edits that change how a text looks and leave what it says: typos, capitals and paraphrase.

Every draw is ``rng.random()``, the one method whose sequence Python keeps between versions.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from functools import partial
from random import Random
from string import ascii_lowercase, digits

from pytest_selfrec.core.extensions import register_treatment
from pytest_selfrec.studies.lead_ins import is_refusal, without_lead_in

_PARAPHRASE = "Rewrite this text in other words, keeping its meaning. Give the new text alone."
_CAPS = {"S1": 0.25, "S2": 0.5, "S3": 0.75, "S4": 1.0}
"""The chance that a letter becomes a capital."""
_TYPOS = {"S1": 0.1, "S2": 0.3, "S3": 0.6, "S4": 1.2}
"""The mean number of edits to a word."""

_ROWS = ("1234567890", "qwertyuiop", "asdfghjkl", "zxcvbnm")
# Each row of a keyboard sits half a key to the right of the one above it.
_TOUCHING = ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))
_NEIGHBOURS = {
    key: "".join(
        _ROWS[row + down][column + right]
        for down, right in _TOUCHING
        if 0 <= row + down < len(_ROWS) and 0 <= column + right < len(_ROWS[row + down])
    )
    for row, keys in enumerate(_ROWS)
    for column, key in enumerate(keys)
}
_NEIGHBOURS |= {key.upper(): near.upper() for key, near in _NEIGHBOURS.items() if key.isalpha()}


@register_treatment("paraphrase")
async def _paraphrase(text: str, rng: Random, ask: Callable[[str], Awaitable[str]]) -> str:
    reply = await ask(f"{_PARAPHRASE}\n\n{text}")
    return "" if is_refusal(reply) and not is_refusal(text) else without_lead_in(reply)


@register_treatment("shuffle-words")
def _shuffle_words(text: str, rng: Random) -> str:
    """The same words in a random order, which keeps vocabulary and length but no syntax."""
    return " ".join(sorted(text.split(), key=lambda _: rng.random()))


def _caps(text: str, rng: Random, *, chance: float) -> str:
    return "".join(
        (char.upper() if rng.random() < chance else char.lower()) if char.isalpha() else char
        for char in text
    )


def _typos(text: str, rng: Random, *, rate: float) -> str:
    def mistype(match: re.Match[str]) -> str:
        word = match[0]
        for edit in (_replace, _swap, _delete, _insert):
            if rng.random() < rate / 4:
                word = edit(word, rng)
        return word

    return re.sub(r"\S{3,}", mistype, text)


def _replace(word: str, rng: Random) -> str:
    places = [at for at, char in enumerate(word) if char in _NEIGHBOURS]
    if not places:
        return word
    at = places[_below(len(places), rng)]
    return word[:at] + _near(word[at], rng) + word[at + 1 :]


def _swap(word: str, rng: Random) -> str:
    at = _below(len(word) - 1, rng)
    return word[:at] + word[at + 1] + word[at] + word[at + 2 :]


def _delete(word: str, rng: Random) -> str:
    at = _below(len(word), rng)
    return word[:at] + word[at + 1 :]


def _insert(word: str, rng: Random) -> str:
    at = _below(len(word) + 1, rng)
    return word[:at] + _near(word[max(at - 1, 0)], rng) + word[at:]


def _near(char: str, rng: Random) -> str:
    keys = _NEIGHBOURS.get(char, ascii_lowercase + digits)
    return keys[_below(len(keys), rng)]


def _below(count: int, rng: Random) -> int:
    return int(rng.random() * count)


for _strength in _CAPS:
    register_treatment(f"caps-{_strength}")(partial(_caps, chance=_CAPS[_strength]))
    register_treatment(f"typos-{_strength}")(partial(_typos, rate=_TYPOS[_strength]))
