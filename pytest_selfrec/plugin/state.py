"""The plugin's stateful objects, each made and registered at its first use."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

import pytest

from pytest_selfrec.plugin.garbage import search_seldom

if TYPE_CHECKING:
    from pytest_selfrec.plugin.collection import Collection
    from pytest_selfrec.plugin.host import Host

MARKER = "selfrec"
COLLECTION: pytest.StashKey[Collection] = pytest.StashKey()
HOST: pytest.StashKey[Host] = pytest.StashKey()

_lock = threading.Lock()


def collection_of(config: pytest.Config) -> Collection:
    """The tests' side, in each process that collects."""
    if COLLECTION not in config.stash:
        search_seldom(config)
        from pytest_selfrec.plugin.collection import Collection

        config.stash[COLLECTION] = Collection(config)
    return config.stash[COLLECTION]


def host_of(config: pytest.Config) -> Host:
    """The engine's side: this process, or the controller under xdist, where threads ask for it."""
    with _lock:
        if HOST not in config.stash:
            search_seldom(config)
            from pytest_selfrec.plugin.host import Host

            config.stash[HOST] = Host(config)
    return config.stash[HOST]
