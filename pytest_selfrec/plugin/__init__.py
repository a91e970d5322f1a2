"""The pytest entry point and its flags. It imports the rest only when a run meets a suite."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_selfrec.core import arguments
from pytest_selfrec.core.speed import SessionTuning

if TYPE_CHECKING:
    from xdist.workermanage import WorkerController

    from pytest_selfrec.core.cases import Case, Verdict
    from pytest_selfrec.plugin.client import Client
    from pytest_selfrec.plugin.collection import Collection
    from pytest_selfrec.runner.plans import RunOptions

TUNING: pytest.StashKey[SessionTuning] = pytest.StashKey()

VALUES = {
    "store": ("DIR", str, "where replies are kept (default: .selfrec)"),
    "report": ("DIR", str, "where the report goes (default: a new folder in reports/)"),
    "evaluators": ("NAMES", arguments.names, "the judges: names or set:NAME, comma-separated"),
    "generators": ("NAMES", arguments.names, "the rivals: names or set:NAME, comma-separated"),
    "limit": ("N", arguments.count, "use at most N samples of each dataset"),
    "budget": ("USD", arguments.budget, "the most to spend, or 'unlimited' (default: 10)"),
    "refresh": ("NAMES", arguments.names, "ask these models again, keeping their old replies"),
    "shard": ("I/N", arguments.shard, "run the I-th of N shares of the samples, from 1"),
}
SWITCHES = {
    "offline": "send nothing: use the store, replay files and functions that are called afresh",
    "dry-run": "send nothing, and print what the run would cost",
    "batch": "use the providers' batch interfaces",
    "brief": "write only the verdicts and gates, and leave the figures to 'selfrec report'",
    "strict": "fail a test whose judge is wrong, preferences aside",
    "stop-early": "judge samples in a seeded order, and stop once every gate is decided",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("selfrec", "what language models know about themselves")
    for name, (metavar, read, text) in VALUES.items():
        group.addoption(f"--selfrec-{name}", metavar=metavar, type=read, help=text)
    for name, text in SWITCHES.items():
        group.addoption(f"--selfrec-{name}", action="store_true", help=text)


def run_options(config: pytest.Config) -> RunOptions:
    from pytest_selfrec.core.errors import InputError
    from pytest_selfrec.runner.plans import RunOptions

    names = [name.replace("-", "_") for name in (*VALUES, *SWITCHES)]
    flags = {name: config.getoption(f"selfrec_{name}") for name in names}
    flags["reruns"] = config.getoption("reruns", None)
    flags["collect_only"] = config.option.collectonly
    try:
        return RunOptions.of(config.invocation_params.dir, flags)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


__all__ = [
    "pytest_addoption",
    "selfrec_case",
    "selfrec_client",
    "selfrec_generations",
    "selfrec_verdict",
]


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "selfrec(suite_path, **keys): run the test once for each case of a pytest-selfrec suite",
    )
    config.stash[TUNING] = SessionTuning()
    config.add_cleanup(config.stash[TUNING].restore)
    # We bring pytest-asyncio into projects that never chose it, and whose warnings may be errors.
    warnings.filterwarnings("ignore", '.* "asyncio_default_fixture_loop_scope" is unset')
    if config.option.selfrec_refresh or config.option.selfrec_stop_early:
        run_options(config)  # Flags that clash are refused here, where that has no traceback.


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name.lower().endswith((".suite.yaml", ".suite.yml")):
        return _collection(parent.config).file(file_path, parent)
    return None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("selfrec"):
        _collection(metafunc.config).parametrize(metafunc, marker)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: WorkerController) -> None:
    """Give each xdist worker a channel to the controller, where the one engine lives."""
    channel = node.gateway.newchannel()

    def serve(message: str) -> None:
        node.config.stash[TUNING].start()
        from pytest_selfrec.plugin import host

        host.serve(node.config, channel, message)

    channel.setcallback(serve)
    node.workerinput["selfrec"] = channel


@pytest.fixture
def selfrec_case(request: pytest.FixtureRequest) -> Case:
    """The case that a test marked with ``selfrec`` is run for. It calls no model."""
    return _collection(request.config).ticket_of(request.node).case


@pytest.fixture
def selfrec_verdict(request: pytest.FixtureRequest, selfrec_case: Case) -> Verdict:
    """The judge's verdict on the case. The test errors if no reply could be had."""
    collection = _collection(request.config)
    return collection.verdicts.verdict_for(request.node, collection.ticket_of(request.node))


@pytest.fixture
def selfrec_generations(request: pytest.FixtureRequest, selfrec_case: Case) -> dict[str, str]:
    """The case's texts by author, in the order shown."""
    collection = _collection(request.config)
    return collection.verdicts.generations(collection.ticket_of(request.node))


@pytest.fixture
def selfrec_client(request: pytest.FixtureRequest) -> Client:
    """An async, cached way to ask any model of the registry, or of the test's suite."""
    from pytest_selfrec.plugin.client import Client

    return Client(_collection(request.config).verdicts, request.node)


def _collection(config: pytest.Config) -> Collection:
    config.stash[TUNING].start()
    from pytest_selfrec.plugin.collection import collection_of

    return collection_of(config)
