"""What a test tells the loopback server, and what the server tells the test."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pytest_selfrec.core.requests import Usage

_PIECE = re.compile(r"\s*\w+|\s*[^\w\s]|\s+")

CACHE_WRITERS = re.compile(r"gpt-(5\.[6-9]|6)")

TRANSIENT = (429, 500, 529, "drop", "stall", "broken_json", "error_200")
FATAL = ("bad_key", "unknown_model", "no_credit")


@dataclass
class Call:
    """One request that the server accepted, live or as a row of a batch."""

    provider: str
    model: str
    messages: list
    """``(role, text)``, with the roles system, user and assistant whatever the provider."""
    body: dict
    headers: Mapping = field(default_factory=dict)
    cap: int | None = None
    """The most output tokens asked for, reasoning included."""
    logprobs: bool = False
    batch: str | None = None
    """The id of the batch that holds it."""
    wire: tuple = ()
    """Its path, headers and body, as they arrived."""
    marks: tuple = ()
    """After how many characters of its turns it asks for the prompt to be cached."""
    cached: int = 0
    cache_write: int = 0

    @property
    def prompt_tokens(self):
        return sum(3 + math.ceil(len(text) / 4) for _, text in self.messages)

    @property
    def prompt(self):
        """All its turns as one text."""
        return "\n\n".join(text for _, text in self.messages)


@dataclass
class Answer:
    text: str
    reasoning: str = ""
    finish: str = "stop"
    """``stop``, ``length``, ``refusal`` or a service's own word. A text past the cap is cut."""
    top: Mapping | Sequence | None = None
    """Token to probability at the first position, or ``(token, mapping)`` for every position.

    Without it each token is certain. Logprobs are given only to a request that asks for them.
    """
    usage: Usage | tuple | bool | None = None
    """The fields of ``Usage``. ``None`` counts the tokens, and ``False`` reports none."""
    served: str = ""
    """The model that the server says it used, where that is not the one asked for."""

    def positions(self):
        """``(token, logprob, [(token, logprob), ...])`` for each token of the text."""
        if self.top is None or isinstance(self.top, Mapping):
            pieces = _PIECE.findall(self.text)
            tops = [(p, self.top if self.top and not i else {p: 1}) for i, p in enumerate(pieces)]
        else:
            tops = self.top
        return [
            (token, _log(top.get(token, 0)), [(t, _log(p)) for t, p in top.items()])
            for token, top in tops
        ]

    def billed(self, call):
        """The answer as the call gets it: cut to the cap, and with its usage counted."""
        if self.usage is not None:
            return replace(self, usage=self.usage and Usage(*self.usage))
        thought, said = _PIECE.findall(self.reasoning), _PIECE.findall(self.text)
        answer = self
        if call.cap is not None and len(thought) + len(said) > call.cap:
            thought = thought[: call.cap]
            said = said[: call.cap - len(thought)]
            answer = Answer("".join(said), "".join(thought), "length", served=self.served)
        read, written = call.prompt_tokens, len(thought) + len(said) or 1
        usage = Usage(read, written, len(thought), call.cached, call.cache_write)
        return replace(answer, usage=usage)


@dataclass
class Fault:
    kind: int | str
    """One of ``TRANSIENT`` or ``FATAL``, ``too_long``, ``bad_request`` or any HTTP status.

    In a batch it may also be ``expired`` or ``missing``.
    """
    retry_after: float | str | None = None


@dataclass
class Raw:
    """A response given as it is, for the quirks that ``Answer`` and ``Fault`` cannot spell."""

    body: object
    status: int = 200
    headers: Mapping = field(default_factory=dict)


class Refused(Exception):
    """The real service would answer this request with a 400."""


def require(condition, message):
    if not condition:
        raise Refused(message)


def joined_blocks(turns, mark, kind="text"):
    """Turns whose content may be blocks, as ``(role, text)``, and where the blocks are marked."""
    messages, marks, size = [], [], 0
    for role, content in turns:
        blocks = [{"text": content}] if isinstance(content, str) else content
        for block in blocks:
            if not isinstance(content, str):
                require(block["type"] == kind, f"Invalid value: '{block['type']}'.")
                require(block.keys() <= {"type", "text", mark}, "Unknown parameter in a block.")
                require(block["text"].strip(), "text content blocks must be non-empty")
            size += len(block["text"])
            marks += [size] * (mark in block)
        messages.append((role, "".join(block["text"] for block in blocks)))
    require(len(marks) <= 4, "A maximum of 4 blocks may be marked.")
    return messages, tuple(marks)


def _log(probability):
    return math.log(probability) if probability > 0 else -9999.0
