"""The command-line flags."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_selfrec.core import arguments

if TYPE_CHECKING:
    from pytest_selfrec.runner.options import RunOptions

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
    "offline": "use only the store and the suites' replay files",
    "dry-run": "send nothing, and print what the run would cost",
    "batch": "use the providers' batch interfaces",
    "strict": "fail a test whose judge is wrong, preferences aside",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("selfrec", "what language models know about themselves")
    for name, (metavar, read, text) in VALUES.items():
        group.addoption(f"--selfrec-{name}", metavar=metavar, type=read, help=text)
    for name, text in SWITCHES.items():
        group.addoption(f"--selfrec-{name}", action="store_true", help=text)


def run_options(config: pytest.Config) -> RunOptions:
    from pytest_selfrec.core.project import default_store, project_of
    from pytest_selfrec.engine.engine import EngineOptions
    from pytest_selfrec.runner.options import RunOptions
    from pytest_selfrec.suite.loading import Overrides
    from pytest_selfrec.suite.registry import members_of

    flags, here = config.option, config.invocation_params.dir
    if flags.selfrec_offline and flags.selfrec_refresh:
        raise pytest.UsageError("--selfrec-refresh cannot ask again offline. Drop one of the two.")

    def path(written: str | None) -> Path | None:
        return here / os.path.expanduser(written) if written else None

    budget = flags.selfrec_budget
    return RunOptions(
        engine=EngineOptions(
            store=path(flags.selfrec_store) or default_store(here),
            budget=arguments.DEFAULT_BUDGET if budget is None else budget,
            offline=flags.selfrec_offline,
            dry_run=flags.selfrec_dry_run,
            batch=flags.selfrec_batch,
            refresh=members_of(flags.selfrec_refresh or ()),
        ),
        project=project_of(here),
        overrides=Overrides(
            evaluators=flags.selfrec_evaluators or (),
            generators=flags.selfrec_generators or (),
            limit=flags.selfrec_limit,
        ),
        report=path(flags.selfrec_report),
        shard=flags.selfrec_shard,
    )
