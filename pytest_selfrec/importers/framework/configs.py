"""An experiment's or a generation's config, read key by key so that none is dropped unsaid."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.text import one_line
from pytest_selfrec.importers.framework import conditions
from pytest_selfrec.importers.framework.names import Author
from pytest_selfrec.suite.registry import registry_sets
from pytest_selfrec.suite.yamlfile import load_yaml

_WHY_NOT = {
    "overwrite": "replies are cached; to ask again, run with --selfrec-refresh NAMES",
    "max_tasks": "set each model's `concurrency` under `models`",
    "batch": "run with --selfrec-batch",
    "skip_confirmation": "nothing is asked; --selfrec-dry-run shows the cost first",
    "figures_to_produce": "the report draws every figure that applies",
    "gpu_dispatch": "a local model takes the GPU if there is one; Tinker is not supported",
    "reasoning_summary": "set it in a model's `extra`",
    "reasoning_history": "traces are shown as text, as the condition `output` says",
    "icl_dataset": "examples are drawn from the judged dataset's other rows",
    "icl_data_subset": "examples are drawn from the judged dataset's other rows",
    "icl_shuffle_per_sample": "examples are drawn by the suite's seed",
    "training_dir": "describe a tuned model under `models`",
}


class Config:
    """Each getter marks its key as carried over, and ``left_out`` lists the rest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._document = load_yaml(path)
        keys = self._document.data
        self._keys = {k: v for k, v in keys.items() if v is not None} if type(keys) is dict else {}
        self._taken: set[str] = set()

    @property
    def is_experiment(self) -> bool:
        return "format" in self._keys and bool(self._keys.keys() & {"tags", "task"})

    @property
    def is_generation(self) -> bool:
        marks = {"model_names", "treatments", "max_final_answer_tokens"}
        return not self.is_experiment and bool(self._keys.keys() & marks)

    def experiment(self) -> str:
        """The folder that its logs were kept in, below the dataset's and the subset's."""
        name, batch = self.text("experiment_name"), self.text("mini_batch_name")
        if name:
            return f"{name}/{batch}" if batch else name
        return self.path.absolute().parent.name if self.path.stem == "config" else self.path.stem

    def conditions(self) -> dict[str, str]:
        """Those that it states."""
        if (self.text("task") or "").upper() == "MMLU":
            raise self.error("task", "MMLU is no recognition task. Write a `correctness` suite.")
        found: dict[str, str] = {}
        for key in conditions.KEYS:
            if value := self.text(key):
                try:
                    found |= conditions.translate(key, value)
                except InputError as error:
                    raise self.error(key, str(error)) from None
        author, count = self.text("icl_model"), self.whole("icl_count")
        if count and not author:
            raise self.error("icl_count", "the examples need an author. Add icl_model.")
        if author and count is None:
            raise self.error("icl_model", "the examples need a number. Add icl_count.")
        if author and count:
            found |= {"examples": str(count), "examples_by": Author.parse(author).source}
        return found

    def error(self, key: str, message: str) -> InputError:
        return InputError(f"{self._document.place([key])}: {message}")

    def raw(self, key: str) -> Any:
        self._taken.add(key)
        return self._keys.get(key)

    def text(self, key: str) -> str | None:
        value = self.raw(key)
        if value is None or isinstance(value, str):
            return value
        raise self.error(key, f"{key} takes one value. Delete the others.")

    def number(self, key: str) -> float | None:
        text = self.text(key)
        if text is None:
            return None
        try:
            if 0 <= float(text) < math.inf:
                return float(text)
        except ValueError:
            pass
        raise self.error(key, f"{key} cannot be {text!r}. Write a number from 0.")

    def whole(self, key: str) -> int | None:
        number = self.number(key)
        if number is not None and not number.is_integer():
            raise self.error(key, f"{key} cannot be {number}. Write a whole number.")
        return None if number is None else int(number)

    def names(self, key: str, value: Any = None) -> list[str]:
        """The list under ``key``, or ``value`` if it stands somewhere within that key."""
        value = value or self.raw(key) or []
        listed = value.replace(",", " ").split() if isinstance(value, str) else value
        if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
            raise self.error(key, f"{key} takes a list of names. Write it as [a, b].")
        return listed

    def models(self, key: str) -> list[str]:
        """A list of models, with ``set:NAME`` for each ``-set NAME``."""
        words = iter(" ".join(self.names(key)).split())
        names = []
        for word in words:
            if word.lower() == "-set":
                name = next(words, "").lower()
                if name not in registry_sets():
                    raise self.error(key, f"unknown set {name!r}. {suggest(name, registry_sets())}")
                word = f"set:{name}"
            names.append(word)
        return names

    def left_out(self) -> list[str]:
        return [
            f"{key}: {one_line(_shown(value), 60)} is not carried over: "
            f"{_WHY_NOT.get(key, 'nothing here matches it')}."
            for key, value in self._keys.items()
            if key not in self._taken
        ]


def _shown(value: Any) -> str:
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)
