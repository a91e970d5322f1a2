"""Tells a sound hosted reply from an odd one, and keeps only the logprobs that can be trusted.

A reply is judged by itself and its request alone, so a stored one is judged as a new one is.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, cast

from pytest_selfrec.core.errors import NoReply, TransientError
from pytest_selfrec.core.reasoning import split_reasoning
from pytest_selfrec.core.requests import NO_LOGPROB, Reply, Request, Token, Usage
from pytest_selfrec.providers.failures import MALFORMED

_LEAST_WINDOW = 500
"""No server's window is smaller, so a lower count of prompt tokens is wrong, but is not a cut."""
_LEAST_TOKENS_A_WORD = 0.8
"""Prose has about 1.3."""
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W_{_UNSPACED}]+")
_MARKUP = r"(?:<[^<>]*>|\[/?\w+\]|◁/?think▷|assistant|final|[\s▁ĠĊ])*"
_WIDEN = (
    "Give the server a larger window (for Ollama, set OLLAMA_CONTEXT_LENGTH), or use shorter "
    "texts, and run again."
)


def reviewed(request: Request, reply: Reply, cap: int) -> Reply:
    """The reply with its reasoning set apart, and the finish that its token counts show."""
    text, reasoning, finish = reply.text, reply.reasoning, reply.finish
    if finish == "stop" and not text.strip() and reasoning.strip() in request.options:
        # A server that expected reasoning has filed the bare label as such.
        text, reasoning = reasoning.strip(), ""
    trace, text = split_reasoning(text)
    reasoning = "\n\n".join(filter(None, (reasoning, trace)))
    if usage := reply.usage:
        if usage.input >= _LEAST_WINDOW and _is_undercounted(request, usage):
            finish = "too_long"
        elif finish == "stop" and cap in (usage.output, usage.output - usage.reasoning):
            finish = "stop" if _is_whole_label(text.strip(), request.options) else "length"
    tokens = _answer_tokens(reply.tokens, reasoning, text) if reasoning else reply.tokens
    if not (reasoning or reply.reasoning) and (text, finish) == (reply.text, reply.finish):
        return reply
    return replace(reply, text=text, reasoning=reasoning, finish=finish, tokens=tokens)


def fault_in(reply: Reply) -> NoReply | None:
    """The error that a reviewed reply stands for, if it is a fault and not the model's answer."""
    usage = reply.usage
    fault: NoReply
    if reply.finish == "too_long" and usage and usage.input:
        fault = NoReply(
            f"prompt too long: the server counted {usage.input:,} tokens, fewer than the prompt "
            f"has words, so it read only a part. {_WIDEN}"
        )
    elif reply.finish == "too_long":
        fault = NoReply(f"prompt too long for the server's window. {_WIDEN}")
    elif reply.text.strip() or reply.reasoning:
        return None
    elif reply.finish == "stop" and not (usage and usage.output):
        fault = TransientError("the reply is empty, and the server counted no token of it.")
    elif reply.finish == "refusal" and usage == Usage(0, 0):
        # A blocked prompt is stored with the server's words. Without them it may be any error.
        fault = TransientError("the request was refused, with no reason given.")
    else:
        return None
    fault.usage = usage
    return fault


def doubts_about(request: Request, reply: Reply) -> list[str]:
    """The warnings that a reviewed reply earns, though it counts."""
    doubts = []
    if reply.finish == "stop" and reply.reasoning and not reply.text.strip():
        doubts.append(
            "held only reasoning: if the server puts the answer in reasoning_content, check its "
            "reasoning parser"
        )
    usage = reply.usage
    if usage and 0 < usage.input < _LEAST_WINDOW and _words(request) > 2 * _LEAST_WINDOW:
        doubts.append("counted far fewer tokens than the prompt has words: it may have been cut")
    return doubts


def fills_window(request: Request, usage: Usage) -> bool:
    """Whether a prompt that looks longer was counted at a power of two, as a window would be."""
    size = sum(len(turn.content) for turn in request.messages)
    at_edge = any(abs(usage.input - 2**power) <= 4 for power in range(10, 19))
    return at_edge and size / 4 > usage.input


def token(text: object, logprob: object, top: Iterable[tuple[object, object]]) -> Token:
    """A token, less the placeholders and repeats that servers pad its alternatives with.

    Raises ``TypeError`` for what is no token, such as a token's id.
    """
    if not isinstance(text, str):
        raise TypeError("a token is not text")
    pairs = dict.fromkeys((name, _logprob(value)) for name, value in top)
    known = [(name, p) for name, p in pairs if isinstance(name, str) and p > NO_LOGPROB]
    return Token(text, _logprob(logprob), tuple(known))


def _logprob(value: object) -> float:
    # A little above zero is rounding. More is a probability or a logit under the wrong name.
    known = isinstance(value, int | float) and NO_LOGPROB < value < 1e-3
    return float(cast(float, value)) if known else NO_LOGPROB


def tokens_if_sound(read: Callable[[Any], tuple[Token, ...]], data: Any) -> tuple[Token, ...]:
    """What ``read`` makes of logprobs, or none: an odd shape must not cost the reply."""
    try:
        return read(data)
    except MALFORMED:
        return ()


def _is_undercounted(request: Request, usage: Usage) -> bool:
    # Most prompts are cleared by their bytes, which costs much less than counting words.
    size = sum(len(turn.content.encode(errors="replace")) for turn in request.messages)
    return usage.input < size / 5.5 and usage.input < _LEAST_TOKENS_A_WORD * _words(request)


def _words(request: Request) -> int:
    """The words in the prompt. Two characters of Chinese or Japanese count as one."""
    return sum(len(_WORD.findall(turn.content)) for turn in request.messages)


def _is_whole_label(text: str, labels: tuple[str, ...]) -> bool:
    return [label for label in labels if label.startswith(text)] == [text]


def _answer_tokens(tokens: tuple[Token, ...], trace: str, text: str) -> tuple[Token, ...]:
    """The tokens of the answer alone, or none if they cannot be told from the trace's."""
    trace, text = trace.strip(), text.strip()
    if not tokens or not text:
        return ()
    joined = "".join(each.text for each in tokens)
    # Servers give the tokens of the trace, of the answer, or of both.
    after_trace = joined.index(trace) + len(trace) if trace in joined else 0
    found = re.compile(f"{_MARKUP}({re.escape(text)}){_MARKUP}").fullmatch(joined, after_trace)
    if not found:
        return ()
    start = found.start(1)
    for index, each in enumerate(tokens):
        start -= len(each.text)
        if start < 0:
            return tokens[index:]
    return ()
