"""Keeping Python's garbage collector out of a sweep's way.

A sweep makes many objects that live to its end. Searching them again and again stalls the engine
for tenths of a second, with its slots empty.
"""

from __future__ import annotations

import atexit
import gc

import pytest

_OBJECTS_A_SEARCH = 50_000
_LONG_SESSION = 2000


def search_seldom(config: pytest.Config) -> None:
    """For the rest of this session, unless the user has turned the collector off."""
    before = gc.get_threshold()
    if 0 < before[0] < _OBJECTS_A_SEARCH:
        gc.set_threshold(_OBJECTS_A_SEARCH, *before[1:])
        config.add_cleanup(lambda: gc.set_threshold(*before))


def spare_collected(tests: int) -> None:
    """Before a long session's first test. What the tests leave behind is still found."""
    if tests >= _LONG_SESSION:
        gc.freeze()
        atexit.register(gc.freeze)


def hasten_exit() -> None:
    """After Ctrl-C, spare pytest and Python their last searches."""
    gc.freeze()
