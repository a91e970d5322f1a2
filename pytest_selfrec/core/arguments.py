"""The readers of option values that pytest's flags and the ``selfrec`` command share."""

from __future__ import annotations

import math
import re
from argparse import ArgumentTypeError

DEFAULT_BUDGET = 10.0


def names(text: str) -> tuple[str, ...]:
    found = tuple(name.strip() for name in text.split(",") if name.strip())
    if not found:
        raise ArgumentTypeError("give one or more names, with commas between them")
    return found


def count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise ArgumentTypeError(f"{text!r} is not a count. Give a whole number from 1")
    return int(text)


def budget(text: str) -> float:
    try:
        dollars = math.inf if text.lower() == "unlimited" else float(text.removeprefix("$"))
    except ValueError:
        dollars = math.nan
    if not dollars >= 0:
        raise ArgumentTypeError(f"{text!r} is no budget. Give US dollars, as 2.50, or 'unlimited'")
    return dollars


def shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ArgumentTypeError(f"{text!r} is no shard. Give I/N with I from 1 to N, as 2/3")
    return int(found[1]), int(found[2])
