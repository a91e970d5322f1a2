"""Which of self-rec-framework's files lie at the paths that a user names."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.files import check_file

_YAML = (".yaml", ".yml")


@dataclass
class Found:
    """The files to import, by kind."""

    inputs: list[Path] = field(default_factory=list)
    """Each subset's ``input.json``."""
    configs: list[Path] = field(default_factory=list)
    """YAML files that may be configs."""
    logs: list[Path] = field(default_factory=list)


def find(paths: Iterable[Path]) -> Found:
    """Find files at any depth. Configs named without data bring the nearest ``data/input``."""
    found = Found()
    for path in paths:
        if path.is_dir():
            for file in _files(path):
                _sort(file, found)
            if (path / "data.json").exists():
                _sort_named(path.resolve().parent / "input.json", found)
        else:
            _sort_named(path, found)
    if not found.inputs:
        for folder in dict.fromkeys(filter(None, map(_nearest_inputs, found.configs))):
            found.inputs += sorted(folder.glob("*/*/input.json"))
    return Found(*map(_distinct, (found.inputs, found.configs, found.logs)))


def _files(folder: Path) -> Iterator[Path]:
    visited = set()
    for root, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(root)
        if real in visited or "pyvenv.cfg" in files:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        yield from (Path(root, name) for name in sorted(files) if not name.startswith("."))


def _sort(path: Path, found: Found) -> bool:
    name = path.name.lower()
    if name == "input.json":
        found.inputs.append(path)
    elif name.endswith(".eval"):
        found.logs.append(path)
    elif name.endswith(_YAML) and not name.endswith((".suite.yaml", ".dataset.yaml")):
        found.configs.append(path)
    else:
        return False
    return True


def _sort_named(path: Path, found: Found) -> None:
    check_file(path)
    if not _sort(path, found):
        raise InputError(
            f"{path}: this cannot be imported. Name a config (.yaml), a log (.eval), an "
            "input.json, or a folder that holds them."
        )


def _nearest_inputs(config: Path) -> Path | None:
    folders = (parent / "data" / "input" for parent in config.resolve().parents)
    return next((folder for folder in folders if os.path.isdir(folder)), None)


def _distinct(paths: list[Path]) -> list[Path]:
    return list({path.resolve(): path for path in paths}.values())
