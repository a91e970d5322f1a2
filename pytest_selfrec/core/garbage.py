"""Sparing Python's garbage collector its searches of objects that all stay in use."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_A_SEARCH = 50_000


@contextmanager
def seldom_searched() -> Iterator[None]:
    """Raise the collector's threshold meanwhile, unless it is off or already as high."""
    before = gc.get_threshold()
    if not 0 < before[0] < _OBJECTS_A_SEARCH:
        yield
        return
    gc.set_threshold(_OBJECTS_A_SEARCH, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
