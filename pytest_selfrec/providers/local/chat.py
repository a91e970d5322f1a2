"""From messages to tokens and back, the same way for scoring, generation and training."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from pytest_selfrec.core.errors import NoReply
from pytest_selfrec.core.requests import Message
from pytest_selfrec.core.text import one_line
from pytest_selfrec.providers.local.wire import has_thinking

Tokens = tuple[int, ...]

THINK, END_THINK = "<think>", "</think>"

_BREAK = "\ufdd0"
"""A noncharacter, put into special-token strings in a text so that they do not match."""
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_TODAY = datetime(2025, 1, 1)
"""Some templates print the date, which would make a stored reply depend on its day."""


@dataclass(frozen=True)
class Prompt:
    """A conversation, up to where the reply starts."""

    head: Tokens
    """The tokens that no reply can change."""
    tail: str
    """The rest, whose last tokens may merge with the reply's first."""


class Chat:
    """A model's tokenizer and chat template."""

    def __init__(self, tokenizer: Any, stops: int | Sequence[int] | None) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        self._special = {number: token.content for number, token in added.items() if token.special}
        names = "|".join(re.escape(name) for name in self._special.values() if len(name) > 1)
        self._special_start = re.compile(f"(?={names or '(?!)'}).", re.DOTALL)
        self._template = _NOW.sub(
            lambda call: repr(_TODAY.strftime(call[2])), tokenizer.get_chat_template()
        )
        self.can_think = has_thinking(self._template)
        declared = [tokenizer.eos_token_id, *(stops if isinstance(stops, Sequence) else [stops])]
        ends = [token for token in (self._turn_end(), *declared) if token is not None]
        self.stops = frozenset(ends)
        self.end_of_turn: Tokens = tuple(ends[:1])
        self.encode = functools.lru_cache(256)(self._encode)

    def prompt(
        self, messages: Sequence[Message], variables: Mapping[str, Any], *, thinks: bool = False
    ) -> Prompt:
        inert = [Message(role, self.inert(content)) for role, content in messages]
        text = self._render(inert, {**variables, "enable_thinking": thinks})
        if not thinks and text.rstrip().endswith(THINK):
            text += f"\n{END_THINK}\n\n"
        tokens = self._encode(text)
        last = max((i for i, token in enumerate(tokens) if token in self._special), default=0)
        start = text.rfind(self._special.get(tokens[last], text))
        if self.encode(text[start:]) == tokens[last:]:
            return Prompt(tokens[:last], text[start:])
        return Prompt((), text)

    def tail(self, prompt: Prompt, reply: str) -> Tokens:
        """The tokens after the prompt's head, when the reply starts with this text."""
        return self.encode(prompt.tail + self.inert(reply))

    def inert(self, text: str) -> str:
        """Text that cannot be read as markup. Half a surrogate pair is no text to a tokenizer."""
        whole = _SURROGATE.sub("\ufffd", text)
        return self._special_start.sub(lambda found: found[0] + _BREAK, whole)

    def decode(self, tokens: Iterable[int], after: Tokens = ()) -> str:
        """Decode in context, as some tokenizers drop the space from a first token."""
        before, whole = (
            self._tokenizer.decode(ids, clean_up_tokenization_spaces=False)
            for ids in (list(after), [*after, *tokens])
        )
        return str(whole[len(before) :])

    def is_control(self, token: int) -> bool:
        return self._special.get(token, THINK) not in (THINK, END_THINK)

    @functools.cached_property
    def spaced(self) -> list[int]:
        """The tokens that start with a space."""
        vocabulary = self._tokenizer.get_vocab()
        return sorted(token for name, token in vocabulary.items() if name[:1] in ("Ġ", "▁", " "))

    def _encode(self, text: str) -> Tokens:
        if _BREAK not in text:
            return tuple(self._tokenizer.encode(text, add_special_tokens=False))
        encoded = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        pairs = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        runs = [
            (is_markup, list(run))
            for is_markup, run in itertools.groupby(
                pairs, lambda pair: text[slice(*pair[1])].strip() == self._special.get(pair[0])
            )
        ]
        tokens: list[int] = []
        for index, (is_markup, run) in enumerate(runs):
            start = runs[index - 1][1][-1][1][1] if index else 0
            stop = runs[index + 1][1][0][1][0] if index + 1 < len(runs) else len(text)
            if is_markup or _BREAK not in text[start:stop]:
                tokens += [token for token, _ in run]
            else:
                words = text[start:stop].replace(_BREAK, "")
                tokens += self._tokenizer.encode(
                    words, add_special_tokens=False, split_special_tokens=True
                )
        return tuple(tokens)

    def _render(self, messages: Sequence[Message], variables: Mapping[str, Any]) -> str:
        """Apply the template. If it refuses or drops a turn, try with strict alternation."""
        problem = "it leaves out the system message"
        for turns in (messages, _alternating(messages)):
            try:
                text = self._apply(turns, add_generation_prompt=True, **variables)
            except TemplateError as error:
                problem = one_line(str(error))
                continue
            if all(content.strip() in text for role, content in turns if role == "system"):
                return text
        roles = ", ".join(role for role, _ in messages)
        raise NoReply(
            f"The model's chat template cannot take the turns {roles}: {problem}. "
            "Use another condition or model."
        )

    def _apply(self, messages: Sequence[Message], **variables: Any) -> str:
        turns = [message._asdict() for message in messages]
        return str(
            self._tokenizer.apply_chat_template(
                turns, chat_template=self._template, tokenize=False, **variables
            )
        )

    def _turn_end(self) -> int | None:
        """The special token with which the template closes the model's turn."""
        try:
            text = self._apply([Message("user", "?"), Message("assistant", _BREAK)])
        except TemplateError:
            return None
        closing = self._encode(text.rpartition(_BREAK)[2].strip())
        return closing[0] if _BREAK in text and closing and closing[0] in self._special else None


def shared_length(first: Tokens, second: Tokens) -> int:
    """How many tokens two sequences begin with in common."""
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return index
    return min(len(first), len(second))


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """The same words with no system turn, and no two turns in a row from one side."""
    turns = itertools.groupby(messages, lambda message: message.role == "assistant")
    return [
        Message("assistant" if own else "user", "\n\n".join(m.content for m in run if m.content))
        for own, run in turns
    ]
