"""The report's templates. Text that they are given stays text."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import jinja2

from pytest_selfrec.core.text import visible


def source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FunctionLoader(source),
        autoescape=True,
        optimized=False,  # It takes longer than it saves in a template that is rendered once.
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
