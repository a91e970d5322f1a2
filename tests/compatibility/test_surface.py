"""All that a user's program may depend on. ``surface.txt`` only ever gains lines.

After adding to the surface, run this file as a script to bring that list up to date.
"""

import argparse
import dataclasses
import inspect
import typing
from pathlib import Path

from pydantic import BaseModel

import pytest_selfrec
from pytest_selfrec import cli, plugin
from pytest_selfrec.core.extensions import extensions
from pytest_selfrec.plugin import flags
from pytest_selfrec.plugin.client import Client
from pytest_selfrec.report import writer
from pytest_selfrec.suite.registry import registry_models, registry_sets

PINNED = Path(__file__).with_name("surface.txt")
# The rest of these classes is how the built-in extensions work, and may change.
DOCUMENTED = {
    "Provider": ["complete", "api_key"],
    "Section": ["title", "text", "table", "figure"],
    "Study": [
        *("cases", "judge", "conditions", "crossing", "crossings"),
        *("columns", "measure", "sections"),
    ],
}


def arguments(name, function):
    yield f"python {name}"
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = "" if each.kind is each.KEYWORD_ONLY else f" at {position}"
        yield f"python {name}({each.name}{place}{', required' * (each.default is each.empty)})"


def members(name, value):
    if inspect.isfunction(value):
        yield from arguments(name, value)
        return
    yield f"python {name}"
    if "__init__" in vars(value) and name not in ("selfrec_client", "Ask", "Section"):
        yield from arguments(name, value.__init__)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    public = [field.name for field in fields] or getattr(value, "_fields", None) or vars(value)
    for member in DOCUMENTED.get(name, [each for each in public if not each.startswith("_")]):
        function = getattr(value, member, None)
        if inspect.isfunction(function):
            yield from arguments(f"{name}.{member}", function)
        else:
            yield f"python {name}.{member}"


def keys(prefix, annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        annotation.model_rebuild()
        for name, field in annotation.model_fields.items():
            yield f"{prefix}{name}"
            yield from keys(f"{prefix}{name}.", field.annotation)
    for inner in typing.get_args(annotation):
        yield from keys(prefix, inner)


def built_in(kind):
    found = extensions(kind).items()
    return {name: it for name, it in found if it.__module__.startswith("pytest_selfrec.")}


def studies():
    common = set(keys("", pytest_selfrec.Study.Keys))
    yield from (f"key {key}" for key in common)
    for name, study in built_in("study").items():
        yield from (f"{name} key {key}" for key in set(keys("", study.Keys)) - common)
        yield from (f"{name} column {column}" for column in study.columns)
        yield from (f"{name} recipe {recipe}" for recipe in study.recipes)
        yield from (f"{name} metric {metric}" for metric in study.metrics)
        yield from (f"{name} prompt {path.stem}" for path in study.prompt_folder.glob("*.j2"))
        for condition, known in study.conditions.items():
            yield f"{name} default {condition}={known.levels[0]}"
            yield from (f"{name} level {condition}={level}" for level in known.levels)


def commands():
    for name in cli._COMMANDS:
        parser = cli.parser_for([name])
        (chosen,) = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
        for action in chosen.choices[name]._actions:
            yield f"selfrec {name} {(action.option_strings or [action.dest])[-1]}"


def surface():
    for name in pytest_selfrec.__all__:
        yield from members(name, getattr(pytest_selfrec, name))
    yield from members("selfrec_client", Client)
    yield from (f"fixture {name}" for name in plugin.__all__ if name.startswith("selfrec_"))
    yield from (f"flag --selfrec-{name}" for name in (*flags.VALUES, *flags.SWITCHES))
    yield from (f"column {name}" for name in (*writer.LEADING, *writer.TRAILING, *writer.DETAILS))
    for kind in ("provider", "treatment"):
        yield from (f"{kind} {name}" for name in built_in(kind))
    yield from (f"model {name}" for name in registry_models())
    yield from (f"set {name}" for name in registry_sets())
    yield from studies()
    yield from commands()


def test_nothing_released_is_gone():
    assert not set(PINNED.read_text().splitlines()) - set(surface())


def test_nothing_became_public_unnoticed():
    assert not set(surface()) - set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    lines = {*surface(), *(PINNED.read_text().splitlines() if PINNED.exists() else ())}
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)))
