"""A user's project: its folder, its default store, and the API keys in its ``.env`` file."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.files import read_text

PROJECT_FILES = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
"""Any of these marks a project's folder, where the store and the reports lie by default."""

_loaded: dict[Path, tuple[str, dict[str, str]]] = {}
"""Each file's text as this process last read it, and the variables that it set."""


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROJECT_FILES)


def project_of(folder: Path) -> Path:
    """The project that holds a folder, so that a run from a subfolder finds the same store."""
    return next(filter(is_project, (folder, *folder.parents)), folder)


def default_store(folder: Path) -> Path:
    return project_of(folder) / ".selfrec"


def has_pytest_config(folder: Path) -> bool:
    """Whether a pytest.ini written in this folder would hide the user's own settings."""
    for place in (folder.resolve(), *folder.resolve().parents):
        for name in (*PROJECT_FILES, ".pytest.ini", ".pytest.toml"):
            if (path := place / name).is_file() and (
                "pytest" in name or re.search(rb"\[(tool[.:])?pytest", path.read_bytes())
            ):
                return True
    return False


def load_env(folder: Path) -> Path | None:
    """Set the variables of the nearest ``.env`` that are not set yet, and return its path.

    A notebook's process outlives an edit, so what an earlier text of the file set is taken back.
    """
    files = (candidate / ".env" for candidate in _within_project(Path(os.path.abspath(folder))))
    file = next(filter(os.path.isfile, files), None)
    if file is None:
        return None
    from dotenv import load_dotenv

    text = read_text(file)
    earlier, ours = _loaded.get(file, (text, {}))
    if text != earlier:
        for name, value in ours.items():
            if os.environ.get(name) == value:
                del os.environ[name]
        ours = {}
    before = set(os.environ)
    try:
        load_dotenv(stream=io.StringIO(text), override=False)
    except UnicodeEncodeError:
        raise InputError(f"{file} has a value outside this locale. Set PYTHONUTF8=1.") from None
    except (OSError, ValueError):
        raise InputError(f"{file} sets no valid variable. Write a NAME=value a line.") from None
    _loaded[file] = text, ours | {name: os.environ[name] for name in os.environ.keys() - before}
    return file


def _within_project(folder: Path) -> list[Path]:
    """The folders up to the project's root. Keys above it belong to some other work."""
    folders = [folder, *folder.parents]
    for markers in ((".git",), (*PROJECT_FILES, "setup.py")):
        for depth, candidate in enumerate(folders):
            if any(os.path.exists(candidate / marker) for marker in markers):
                return folders[: depth + 1]
    return folders[: folders.index(Path.cwd()) + 1] if Path.cwd() in folders else [folder]
