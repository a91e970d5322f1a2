"""Split a model's reasoning from its answer, whichever markers the model puts around it."""

from __future__ import annotations

import re

_TAG = r"(?i:(?:\w{1,12}:)?(?:think|thinking|thought|reasoning|scratchpad))"
_FINAL_CHANNEL = r"<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>"
_MARKERS = [
    (rf"<{_TAG}>", rf"</{_TAG}>"),
    (r"(?i:\[think\])", r"(?i:\[/think\])"),
    ("◁think▷", "◁/think▷"),
    (r"<\|channel>thought", r"<channel\|>"),
    (r"<unused94>thought", r"<unused95>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    (
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        rf"(?:<\|end\|>\s?)?(?:<\|start\|>assistant)?{_FINAL_CHANNEL}",
    ),
    # The same channels, from a server that drops special tokens.
    (r"\Aanalysis(?=[A-Z]|(?s:.*)assistantfinal)", "assistantfinal"),
]
_HINTS = ("<", "[", "◁", "analysis", "assistantfinal")
"""Every marker holds one of these, which are far quicker to look for."""
_OPENING = re.compile("|".join(f"({opening})" for opening, _ in _MARKERS))
_CLOSING = re.compile("|".join(closing for _, closing in _MARKERS))
_ANSWER_MARKERS = re.compile(
    r"<\|(?:START_RESPONSE|END_RESPONSE|begin_of_solution|end_of_solution|return)\|>|<\|end\|>\s*\Z"
)
_BLANK = " \t\r\n\ufeff\u200b"


def split_reasoning(text: str, *, anywhere: bool = False) -> tuple[str, str]:
    """Return the reasoning in a reply's text, and the answer. Without any, the text is unchanged.

    Reasoning opens the text, or is a whole block on lines of its own. A marker within a sentence
    or a code fence is part of what the model wrote, unless ``anywhere`` is set, as for a verdict.
    Reasoning that opens the text and never closes leaves no answer.
    """
    if not any(hint in text for hint in _HINTS):
        return "", text
    traces, said, done = [], [], 0
    first, closing = _OPENING.search(text), _CLOSING.search(text)
    # Some chat templates put the opening marker in the prompt.
    unopened = closing and not (first and first.start() < closing.start())
    if closing and unopened and (anywhere or not _is_mentioned(closing)):
        traces, done = [text[: closing.start()]], closing.end()
    begun = False
    while opening := _OPENING.search(text, done):
        before = text[done : opening.start()]
        begun = begun or bool(before.strip(_BLANK))
        closing = _closing_of(opening)
        if begun and not anywhere and not (closing and _is_block(opening)):
            break
        traces.append(text[opening.end() : closing.start() if closing else None])
        if closing is None:
            return _joined(traces), ""
        said.append(before)
        done = closing.end()
    if not traces:
        return "", text
    answer = "\n".join(filter(None, (part.strip(_BLANK) for part in [*said, text[done:]])))
    return _joined(traces), _ANSWER_MARKERS.sub("", answer).strip()


def ends_reasoning(token: str) -> bool:
    """Whether a token holds a marker that closes reasoning."""
    return _CLOSING.search(token) is not None


def _closing_of(opening: re.Match[str]) -> re.Match[str] | None:
    """The marker that closes this one. One tag may stand inside another."""
    if re.fullmatch(rf"<{_TAG}>", opening[0]):
        closing = re.compile(f"</{opening[0][1:]}", re.IGNORECASE)
    else:
        closing = re.compile(_MARKERS[(opening.lastindex or 1) - 1][1])
    return closing.search(opening.string, opening.end())


def _is_mentioned(closing: re.Match[str]) -> bool:
    before, after = closing.string[: closing.start()], closing.string[closing.end() :]
    return before.endswith(("`", '"', "'", " ")) and not after.startswith("\n")


def _is_block(opening: re.Match[str]) -> bool:
    before = opening.string[: opening.start()]
    return before.endswith("\n") and before.count("```") % 2 == 0


def _joined(traces: list[str]) -> str:
    return "\n\n".join(filter(None, map(str.strip, traces)))
