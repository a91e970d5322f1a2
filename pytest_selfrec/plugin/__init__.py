"""The pytest entry point. It imports the rest only when a run meets a suite, marker or fixture."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_selfrec.plugin.fixtures import (
    selfrec_case,
    selfrec_client,
    selfrec_generations,
    selfrec_verdict,
)
from pytest_selfrec.plugin.flags import pytest_addoption
from pytest_selfrec.plugin.state import HOST, MARKER, collection_of, host_of

if TYPE_CHECKING:
    from xdist.workermanage import WorkerController

__all__ = [
    "pytest_addoption",
    "selfrec_case",
    "selfrec_client",
    "selfrec_generations",
    "selfrec_verdict",
]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(suite_path, **keys): run the test once for each case of a pytest-selfrec suite",
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name.lower().endswith((".suite.yaml", ".suite.yml")):
        collection_of(parent.config)
        from pytest_selfrec.plugin.items import SuiteFile

        return SuiteFile.from_parent(parent, path=file_path)
    return None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker(MARKER):
        collection_of(metafunc.config).parametrize(metafunc, marker)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: WorkerController) -> None:
    """Give each xdist worker a channel to the controller, where the one engine lives."""
    channel = node.gateway.newchannel()
    channel.setcallback(lambda message: host_of(node.config).serve(channel, message))
    node.workerinput["selfrec"] = channel


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(config: pytest.Config) -> Generator[None, Any, Any]:
    if HOST not in config.stash:
        return (yield)
    with config.stash[HOST].summarising():
        return (yield)
