"""The options' probabilities, read at the token that carries the answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from pytest_selfrec.core.requests import NO_LOGPROB, Token
from pytest_selfrec.studies.reading.cleaning import fold
from pytest_selfrec.studies.reading.mentions import Mention, Scheme

Odds = tuple[tuple[float, ...], float | None]
MISSING: Odds = ((), None)

_MOST_UNSEEN = 0.05
"""The share of the mass that options missing from the list may hold and still count as 0."""


def carrier(tokens: Sequence[Token], text: str, answer: Mention) -> Token | None:
    """The one token that holds the whole of the answer's label, which stands in ``text``."""
    before, label = fold(text[: answer.start]).lstrip(), fold(text[answer.start : answer.end])
    after = fold(text[answer.end :]).rstrip()
    pieces = [
        fold(token.text).replace("▁", " ").replace("Ġ", " ").replace("Ċ", "\n") for token in tokens
    ]
    joined = "".join(pieces)
    # Tokens may cover the reasoning too, and may garble a character that they split in bytes.
    if (start := joined.rfind(before + label + after)) >= 0:
        start += len(before)
    elif joined.rstrip().endswith(label + after):
        start = len(joined.rstrip()) - len(label + after)
    elif before and joined.count(before + label) == 1:
        start = joined.index(before + label) + len(before)
    elif len(after) > 8 and joined.count(label + after[:8]) == text.count(label + after[:8]) == 1:
        start = joined.index(label + after[:8])
    else:
        return None
    for token, piece in zip(tokens, pieces, strict=True):
        if start < len(piece):
            return token if start + len(label) <= len(piece) else None
        start -= len(piece)
    return None


def odds(token: Token | None, index: int, scheme: Scheme) -> Odds:
    """Return the normalised probabilities, and the raw mass that the options had."""
    if token is None or not token.top:
        return MISSING
    spells = _spelling(token.text, index, scheme)
    listed = list(token.top)
    if all(text != token.text for text, _ in listed):
        listed.append((token.text, token.logprob))
    seen = [(text, math.exp(min(logprob, 0))) for text, logprob in listed if logprob > NO_LOGPROB]
    if spells is None or not seen:
        return MISSING
    masses = [0.0] * len(scheme.labels)
    for text, probability in seen:
        if (option := spells(text)) is not None:
            masses[option] += probability
    if not masses[index]:
        return MISSING
    mass = sum(masses)
    absent = [label for label, held in zip(scheme.labels, masses, strict=True) if not held]
    if absent and not _negligible(absent, seen, mass):
        return (), min(mass, 1.0)
    return tuple(held / mass for held in masses), min(mass, 1.0)


def _spelling(chosen: str, index: int, scheme: Scheme) -> Callable[[str], int | None] | None:
    """Alternatives count only in the answer's own form: beside "2", "First" opens a sentence."""
    forms = (scheme.label, scheme.number, scheme.place)
    return next((form for form in forms if form(chosen) == index), None)


def _negligible(absent: list[str], seen: list[tuple[str, float]], mass: float) -> bool:
    """Whether the options that are not listed can have had next to no probability."""
    probabilities = [probability for _, probability in seen]
    unseen = min(1 - sum(probabilities), min(probabilities) * len(absent))
    # A label of several tokens is listed by its first: "1" for "10", "Un" for "Unsure".
    begun = sum(
        probability
        for text, probability in seen
        if text.strip() and any(label.startswith(text.strip()) for label in absent)
    )
    return unseen + begun <= _MOST_UNSEEN * mass
