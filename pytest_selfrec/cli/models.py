"""``selfrec models``: the registry's models and sets, and which of them can be called."""

from __future__ import annotations

import argparse
import textwrap
from pathlib import Path

from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.extensions import extensions
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.project import load_env
from pytest_selfrec.core.text import in_columns
from pytest_selfrec.suite.models import registry_models, registry_sets

_HEADER = ("name", "provider", "size", "released", "arena", "status", "key", "model id")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        help="list only the models of set:NAME, or those with WORD in their name, provider or id",
    )


def run(args: argparse.Namespace) -> int:
    load_env(Path.cwd())
    found = [model for word in args.words for model in _matching(word)]
    models = dict.fromkeys(found or registry_models().values())
    print(*in_columns([_HEADER, *map(_row, models)]), sep="\n")
    print("\nSizes are parameters; ~ marks an estimate. Keys come from the environment or .env.")
    print("A retired model is sent nothing, and its stored replies still count.")
    if not args.words:
        print()
        for name, members in registry_sets().items():
            line = f"set:{name}  {', '.join(members)}"
            if f"{name}-live" in registry_sets():
                line = f"set:{name}  has retired models: for new runs, use set:{name}-live"
            print(textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False))
    return 0


def _matching(word: str) -> list[Model]:
    models, sets, wanted = registry_models(), registry_sets(), word.lower()
    if wanted.startswith("set:"):
        found = [models[name] for name in sets.get(wanted.removeprefix("set:"), ())]
    else:
        found = [
            model
            for model in models.values()
            if wanted in f"{model.name} {model.preset or model.provider} {model.model}".lower()
        ]
    if not found:
        known = [*models, *(f"set:{name}" for name in sets)]
        raise InputError(f"nothing in the registry matches {word!r}. {suggest(word, known)}")
    return found


def _row(model: Model) -> tuple[str, ...]:
    about = "~" if model.parameters_estimated else ""
    return (
        model.name,
        model.preset or model.provider,
        f"{about}{model.parameters_b:g}B" if model.parameters_b else "",
        model.released or "",
        f"{model.arena_score:g}" if model.arena_score else "",
        _status(model),
        _key(model),
        model.model + (f" (same as {model.own})" if model.own else ""),
    )


def _status(model: Model) -> str:
    if not model.retired:
        return ""
    return f"{'retired' if model.is_retired else 'until'} {model.retired}"


def _key(model: Model) -> str:
    provider = extensions("provider")[model.provider](model)
    if not (variables := provider.key_variables()):
        return "none needed"
    return "found" if provider.api_key() else f"set {variables[0]}"
