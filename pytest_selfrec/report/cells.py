"""Text in a CSV cell: inert in a spreadsheet or a terminal, and the same when read back."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable

from pytest_selfrec.core.text import CONTROLS

_CODE = r"\\(?:x(?:[0189][0-9a-f]|20|5c|7f|a0)|u(?:202[a-e]|206[6-9]|fff[ef]))"
_ACTIVE = re.compile(rf"{CONTROLS}|(?={_CODE})\\")
_EDGE = re.compile(r"\A[ \t\n\xa0]|[ \t\n\xa0]\Z")
_PLAIN = re.compile(r"\w[\w.|+-]*", re.ASCII).fullmatch
_SPELLED = re.compile(_CODE)
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|\t)")


class _Echo:
    write = staticmethod(str.encode)


csv_row: Callable[[Iterable[object]], bytes] = csv.writer(_Echo(), lineterminator="\n").writerow
"""One row in UTF-8. ``writerow`` returns whatever its file's ``write`` does."""


def _spell(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def encode_text(text: str) -> str:
    """Spell out control characters, and put an apostrophe before what would be a formula."""
    if _PLAIN(text):
        return text
    text = _ACTIVE.sub(_spell, text)
    return "'" + text if _FORMULA.match(text) else text


def encode_name(name: str) -> str:
    """As ``encode_text``, and keep the outer spaces that a reader would strip."""
    return name if _PLAIN(name) else _EDGE.sub(_spell, encode_text(name))


def decode(cell: str) -> str:
    """Undo either encoding."""
    if "\\" in cell:
        cell = _SPELLED.sub(lambda found: chr(int(found[0][2:], 16)), cell)
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
