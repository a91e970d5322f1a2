"""Keeping pytest from rewriting this package's assertions.

pytest recompiles every module of a plugin's package, which takes seconds wherever its cache is
new or cannot be written, as in CI. Python's own finder uses the bytecode that was installed.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

import pytest


class _OwnModules:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        ours = name.startswith("pytest_selfrec.")
        return PathFinder.find_spec(name, path, target) if ours else None


def skip_rewriting(config: pytest.Config) -> None:
    """Import our modules as Python would, until the session ends."""
    finder = _OwnModules()
    sys.meta_path.insert(0, finder)
    config.add_cleanup(lambda: sys.meta_path.remove(finder))
