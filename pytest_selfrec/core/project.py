"""Where a user's project begins, and what lies in it by default."""

from __future__ import annotations

import re
from pathlib import Path

PROJECT_FILES = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
"""Any of these marks a project's folder, where the store and the reports lie by default."""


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
