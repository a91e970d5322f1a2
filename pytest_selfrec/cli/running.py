"""What the commands that call models have in common."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from pytest_selfrec.core import arguments
from pytest_selfrec.core.errors import BudgetReached, InputError
from pytest_selfrec.core.project import default_store
from pytest_selfrec.core.text import visible
from pytest_selfrec.runner.manifest import cost_lines
from pytest_selfrec.runner.plans import Plan, RunOptions, SuiteRef, name_of
from pytest_selfrec.runner.runner import Runner
from pytest_selfrec.runner.sweep import Sweep
from pytest_selfrec.suite.loading import Overrides

T = TypeVar("T")


def add_store_argument(parser: ArgumentParser, text: str = "where replies are kept") -> None:
    default = default_store(Path.cwd())
    parser.add_argument(
        "--store", type=Path, default=default, metavar="DIR", help=f"{text} (default: .selfrec)"
    )


def add_suite_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("suite", type=Path, metavar="SUITE")
    add_store_argument(parser)
    parser.add_argument(
        "--budget",
        type=arguments.budget,
        default=arguments.DEFAULT_BUDGET,
        metavar="USD",
        help="the most to spend, or 'unlimited' (default: 10)",
    )
    parser.add_argument("--limit", type=arguments.count, metavar="N", help="at most N samples")


def load_plan(args: Namespace) -> Plan:
    path = Path(os.path.abspath(args.suite))
    return Plan(SuiteRef(path), name_of(path), Overrides(limit=args.limit, store=args.store))


def run_with_engine(args: Namespace, work: Callable[[Sweep], Awaitable[T]]) -> T:
    """Do the work with a progress line, and say what it cost however it ends."""
    runner = Runner(RunOptions.of(Path.cwd(), {"store": args.store, "budget": args.budget}))
    try:
        return runner.complete(lambda service: work(service.sweep))
    except BudgetReached as error:
        raise InputError(f"{error}. All is stored: run again, or raise --budget.") from None
    finally:
        if runner.service:
            for line in cost_lines(runner.service.sweep):
                print(visible(line))
