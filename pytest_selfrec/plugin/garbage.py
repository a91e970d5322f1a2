"""Keeping Python's garbage collector out of a sweep's way.

A sweep makes many objects that live to its end. Searching them again and again stalls the engine
for tenths of a second, with its slots empty.
"""

from __future__ import annotations

import atexit
import gc
from contextlib import ExitStack

import pytest

from pytest_selfrec.core.garbage import seldom_searched

_LONG_SESSION = 2000
_FROZEN_BY_PYTHON = 1000
"""Some versions of Python start with a few hundred objects frozen."""
_THRESHOLD: pytest.StashKey[ExitStack] = pytest.StashKey()
_FROZEN: pytest.StashKey[bool] = pytest.StashKey()


def search_seldom(config: pytest.Config) -> None:
    """Raise the collector's threshold for this session, unless the user has turned it off."""
    if _THRESHOLD not in config.stash:
        config.stash[_THRESHOLD] = ExitStack()
        config.stash[_THRESHOLD].enter_context(seldom_searched())


def spare_collected(config: pytest.Config, tests: int) -> None:
    """Exempt what a long session has collected. What its tests leave behind is still found."""
    if tests >= _LONG_SESSION:
        spare_all(config)


def spare_all(config: pytest.Config) -> None:
    """Exempt all that exists from this session's searches, and from Python's last one."""
    if _FROZEN in config.stash or gc.get_freeze_count() < _FROZEN_BY_PYTHON:
        config.stash[_FROZEN] = True
        gc.freeze()
        atexit.register(gc.freeze)


def restore(config: pytest.Config) -> None:
    """Leave the collector as the session found it."""
    if _THRESHOLD in config.stash:
        config.stash[_THRESHOLD].close()
    if _FROZEN in config.stash:
        gc.unfreeze()
