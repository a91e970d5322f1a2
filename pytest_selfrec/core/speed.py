"""Tuning the interpreter for a sweep or an analysis. No result depends on anything here.

A sweep makes many objects that live to its end, and the garbage collector's searches of them stall
the engine for tenths of a second. And pytest recompiles every module of a plugin's package to
rewrite its assertions, which takes seconds wherever its cache is new, as in CI.

A session without a suite is left alone, and one with a suite is put back as it was.
"""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_OBJECTS_A_SEARCH = 50_000
_LONG_SESSION = 2000
_FROZEN_BY_PYTHON = 1000
"""Some versions of Python start with a few hundred objects frozen."""


@contextmanager
def seldom_searched() -> Iterator[None]:
    """Raise the garbage collector's threshold meanwhile, unless it is off or already as high."""
    before = gc.get_threshold()
    if not 0 < before[0] < _OBJECTS_A_SEARCH:
        yield
        return
    gc.set_threshold(_OBJECTS_A_SEARCH, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


class _OwnModules:
    """Finds our modules as Python would, with the bytecode that was installed."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        ours = name.startswith("pytest_selfrec.")
        return PathFinder.find_spec(name, path, target) if ours else None


class SessionTuning:
    """What is changed for one pytest session. It does nothing until it is asked to."""

    def __init__(self) -> None:
        self._undo: ExitStack | None = None
        self._has_frozen = False

    def start(self) -> None:
        """Search for garbage seldom, and keep pytest from recompiling our modules."""
        if self._undo is None:
            self._undo = ExitStack()
            self._undo.enter_context(seldom_searched())
            finder = _OwnModules()
            sys.meta_path.insert(0, finder)
            self._undo.callback(sys.meta_path.remove, finder)

    def spare_collected(self, tests: int) -> None:
        """Exempt what a long session has collected. What its tests leave behind is still found."""
        if tests >= _LONG_SESSION:
            self.spare_all()

    def spare_all(self) -> None:
        """Exempt all that exists from this session's searches, and from Python's last one."""
        if self._has_frozen or gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            self._has_frozen = True
            gc.freeze()
            atexit.register(gc.freeze)

    def restore(self) -> None:
        """Leave the interpreter as the session found it."""
        if self._undo is not None:
            self._undo.close()
        if self._has_frozen:
            gc.unfreeze()
