"""Prompt templates. Only their source is ever parsed, so a text's own braces stay text."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2
import jinja2.meta

from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.files import read_text
from pytest_selfrec.suite.loading import Suite

_JINJA = jinja2.Environment(
    undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, autoescape=False
)
_PATH = re.compile(r"(?ai)[\w~./\\-]*\w|.*\.(?:j2|jinja2?|txt|md)|\S+\.[a-z]\w*")


def _to_json(value: Any, indent: int | None = None) -> str:
    """JSON as a model should read it. Jinja's own filter escapes it for a web page."""
    if isinstance(value, jinja2.Undefined):
        return str(value)  # Which raises the error that names it.
    return json.dumps(value, indent=indent, ensure_ascii=False, default=str)


_JINJA.filters["tojson"] = _to_json


class Prompt:
    """One template. ``place`` is where it was written, for errors."""

    def __init__(self, source: str, place: str) -> None:
        source = source.replace("\r\n", "\n").strip("\n")
        self.place = place
        self.sha256 = sha256(source.encode(errors="replace")).hexdigest()
        try:
            tree = _JINJA.parse(source)
            self.variables = jinja2.meta.find_undeclared_variables(tree)
            self._template = _JINJA.from_string(tree)
            self._template.globals = dict(_JINJA.globals)  # Far quicker to copy than a ChainMap.
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"{place}, line {error.lineno} of the template: {error.message} Correct it, or "
                "put literal braces between {% raw %} and {% endraw %}."
            ) from None

    def render(self, values: Mapping[str, Any]) -> str:
        """Fill the template in, or raise an error that names it."""
        try:
            return self._template.render(values)
        except Exception as error:
            unknown = min(self.variables - set(values), default=None)
            hint = suggest(unknown, values) if unknown else "Correct the template."
            raise InputError(f"{self.place}: {error}. {hint}") from None


class Templates(dict[str, Prompt]):
    """A study's templates by name, with the suite's own in their place."""

    def __init__(self, suite: Suite, folder: Path | None) -> None:
        for path in sorted(folder.glob("*.j2")) if folder else ():
            self[path.stem] = Prompt(path.read_text(encoding="utf-8"), str(path))
        self.update(self.overrides(suite, ["prompts"], suite.keys.prompts))

    def overrides(self, suite: Suite, at: list[str], given: Mapping[str, str]) -> dict[str, Prompt]:
        """Compile the replacements that a suite gives at ``at``, as files or as text."""
        found = {}
        for name, written in given.items():
            if name not in self:
                raise suite.source.error([*at, name], f"unknown prompt. {suggest(name, self)}")
            if _names_a_file(suite, written):
                path = suite.source.file([*at, name], written)
                found[name] = Prompt(read_text(path), str(path))
            else:
                found[name] = Prompt(written, f"{suite.source.path}: {'.'.join(at)}.{name}")
        return found


def _names_a_file(suite: Suite, written: str) -> bool:
    """Whether it is a file or looks like one, so that a mistyped path is never sent as text."""
    if set(written) & set("{\n"):
        return False
    beside = suite.source.path.parent / written
    return bool(_PATH.fullmatch(written)) or os.path.isfile(beside)
