"""The sentences that a report opens with, and their Markdown. It imports nothing heavy."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_selfrec.core.text import one_line

ALERTS = "Read this first"
_MARKUP = re.compile(r"[\\`*\[\]|$~#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=[/\w])|(?<=www)\.")


def gate_sentences(gates: Iterable[Mapping[str, Any]]) -> list[str]:
    """A sentence for each of a manifest's gates. Those that passed come last."""
    words = {True: "Passed", False: "FAILED", None: "Undecided"}
    ordered = sorted(gates, key=lambda gate: bool(gate.get("passed")))
    return [f"{words.get(gate.get('passed'))}: {gate.get('message')}" for gate in ordered]


def cut_short_sentence(held: str, planned: str, reason: str) -> str:
    return f"This run was cut short: it holds {held} of the {planned} planned verdicts ({reason})."


def escaped(text: object) -> str:
    """Text that stays text in Markdown."""
    line = _MARKUP.sub(r"\\\g<0>", one_line(str(text), 1000))
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_lists(title: str, lists: Mapping[str, Iterable[Any]]) -> str:
    """A title, and under it the sentences by heading."""
    parts = [f"## {escaped(title)}"]
    for heading, sentences in lists.items():
        if items := "\n".join(f"- {escaped(sentence)}" for sentence in sentences):
            parts += [f"### {heading}", items]
    return "\n\n".join(parts)
