"""The verdicts that the page lets a reader filter and open, as many as fit."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pytest_selfrec.report.cells import decode
from pytest_selfrec.report.prompts import PROMPTS, PromptReader
from pytest_selfrec.report.tables import in_file_order, original_rows
from pytest_selfrec.report.writer import VERDICTS
from pytest_selfrec.stats.frames import codes_of

_MOST_ROWS = 20_000
_MOST_LOST = 10_000
_MOST_CHARACTERS = 50_000
_MOST_BYTES = 10_000_000
_BYTES_A_ROW = 100
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_LISTED = ("setting", "evaluator", "generator", "sample", "outcome", "choice", "role", "sources")
_OPENED = ("own", "order", "repeat", "target", "probs", "mass", "reason", "score", "counted")
_FROM_FILE = ("reply", "trace", "input_tokens", "output_tokens")


class Listing(NamedTuple):
    """The verdicts that the page holds."""

    data: str
    """JSON that is safe inside a script element. Each distinct value is in ``values`` once, and
    ``rows`` holds their indices; a prompt, or a passage of paragraphs, is a value of indices."""
    size: int


def _dumps(value: Any) -> str:
    return _encode(value).replace("<", "\\u003c")


def _cut(text: str, place: str) -> str:
    if (rest := len(text) - _MOST_CHARACTERS) <= 0:
        return text
    half = _MOST_CHARACTERS // 2
    note = f"[{rest:,} characters are left out here. The whole is in {place}.]"
    return f"{text[:half]}\n{note}\n{text[-half:]}"


class _Values(dict[str, int]):
    """Numbers texts and prompts as they are first seen, and keeps count of their size."""

    def __init__(self, prompts: PromptReader | None) -> None:
        self._prompts = prompts
        self._lines: dict[str, int] = {}
        self.dumped: list[str] = []
        self.size = 0

    def __missing__(self, text: str) -> int:
        self[text] = number = self._add(text)
        return number

    def prompt(self, name: str) -> int:
        try:
            return self._line(name) if name and self._prompts else self[""]
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
            return self[""]

    def _line(self, name: str) -> int:
        if name not in self._lines and self._prompts:
            line = self._prompts.get(name)
            value: Any
            if "messages" in line:
                turns = [[role, [*map(self._line, ids)]] for role, ids in line["messages"]]
                value = {"messages": turns, "texts": [*map(self._line, line["texts"])]}
            else:
                value = _cut(line["text"], f"{PROMPTS}, id {name}") if "text" in line else None
                value = [*map(self._line, line["paragraphs"])] if value is None else value
            self._lines[name] = self._add(value)
        return self._lines[name]

    def _add(self, value: Any) -> int:
        self.dumped.append(_dumps(value))
        self.size += len(self.dumped[-1]) + 1
        return len(self.dumped) - 1


def list_verdicts(folder: Path, table: pd.DataFrame, words: Mapping[int, str]) -> Listing:
    """``table`` must have been read from ``folder``, which holds the replies and prompts."""
    # Long replies would fill the memory before they could be found not to fit.
    row_size = (folder / VERDICTS).stat().st_size / max(len(table), 1)
    rows = _by_priority(table).iloc[: min(_MOST_ROWS, 1 + int(3 * _MOST_BYTES / row_size))]
    ordered = in_file_order(rows)
    found = original_rows([folder], ordered, (*_FROM_FILE, "prompt_id"))
    details = {
        index: _decoded(cells, line)
        for (index, line), cells in zip(ordered["table_line"].items(), found, strict=True)
    }
    shown = rows.reindex(columns=[*_LISTED, *_OPENED]).assign(
        setting=rows["setting"].map(words),
        outcome=rows["outcome"].astype(str).mask(rows["filtered"], "filtered"),
        counted=np.where(rows["bystander"] | rows.get("set_aside", False), "no", "yes"),
    )
    columns = [shown[name].astype(str).fillna("").tolist() for name in shown]
    kept: dict[int, list[int]] = {}
    with ExitStack() as stack:
        path = folder / PROMPTS
        values = _Values(
            PromptReader(stack.enter_context(path.open("rb"))) if path.is_file() else None
        )
        fitting = 0
        for index, cells in zip(rows.index, zip(*columns, strict=True), strict=True):
            *texts, prompt = details.pop(index)
            row = [*map(values.__getitem__, (*cells, *texts)), values.prompt(prompt)]
            if values.size + _BYTES_A_ROW * len(kept) > _MOST_BYTES:
                break
            kept[index], fitting = row, len(values.dumped)
    listed = [kept[index] for index in ordered.index if index in kept]
    head = _dumps({"columns": [*_LISTED, *_OPENED, *_FROM_FILE, "prompt"], "rows": listed})
    return Listing(f'{head[:-1]},"values":[{",".join(values.dumped[:fitting])}]}}', len(kept))


def _decoded(cells: list[str], line: int) -> list[str]:
    texts = [*map(decode, cells)]
    if max(map(len, texts)) > _MOST_CHARACTERS:
        return [_cut(text, f"{VERDICTS}, line {line}") for text in texts]
    return texts


def _by_priority(table: pd.DataFrame) -> pd.DataFrame:
    """Whole samples, from each dataset in turn, as they share their texts. Among the first go
    invalid and failed verdicts, which readers most want to open."""
    sample = pd.Series(codes_of(table["sample"]))
    turn = sample.groupby(codes_of(table["dataset"])).rank(method="dense").to_numpy()
    order = np.argsort(turn, kind="stable")
    lost = ~(table["valid"] | table["filtered"]).to_numpy()[order]
    nth = np.cumsum(lost)
    place = np.arange(len(order))
    place = np.where(lost & (nth <= _MOST_LOST), np.minimum(place, 2 * nth), place)
    return table.iloc[order[np.argsort(place, kind="stable")][:_MOST_ROWS]]
