"""The ``selfrec`` command: all that is not a sweep.

Each subcommand is a module of this package with ``configure(parser)`` and ``run(args) -> int``.
Only the one that is named gets imported.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence

from pytest_selfrec.core.errors import SelfrecError
from pytest_selfrec.core.speed import seldom_searched
from pytest_selfrec.core.text import visible

_COMMANDS = {
    "init": ("init", "write a working project"),
    "audit": ("audit", "find a judge's biases in its past verdicts or another tool's logs"),
    "fixes": ("fixes", "write a suite that tries fixes for an audit's faults, and price it"),
    "data": ("data", "turn a hub dataset into a dataset file"),
    "import": ("importing", "convert self-rec-framework configs, data and logs"),
    "models": ("models", "list the registry's models and sets"),
    "generate": ("generate", "write a suite's texts alone, as a dataset"),
    "record": ("record", "write a suite's replay file"),
    "examples": ("examples", "write a tuned model's training examples as chat JSONL"),
    "batches": ("batches", "list or cancel the batches in a store"),
    "report": ("report", "build a report from verdict tables"),
    "labels": ("labels", "write a blind sheet for people to label"),
    "compare": ("compare", "contrast two runs, or two levels of a condition"),
    "merge": ("merge", "join the stores and reports of shards, and check the gates"),
}
_ANALYSES = ("audit", "report", "compare")
"""These only read and write tables. They leave nothing to finalise, so Python need not search
pandas and matplotlib as it exits."""


def parser_for(words: Sequence[str]) -> argparse.ArgumentParser:
    """The parser, complete for the subcommand that ``words`` name."""
    parser = argparse.ArgumentParser(prog="selfrec", description="Sweeps themselves run in pytest.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module_name, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in words[:1]:
            module = importlib.import_module(f"{__name__}.{module_name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


@seldom_searched()
def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit status: 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    args = parser_for(words).parse_args(words)
    if argv is None and args.command in _ANALYSES and not getattr(args, "plugin", None):
        atexit.register(gc.freeze)
    try:
        if args.command in _ANALYSES:
            from pytest_selfrec.stats.frames import plain_strings

            with plain_strings():
                return int(args.run(args))
        return int(args.run(args))
    except SelfrecError as error:
        print(f"selfrec: {visible(str(error))}", file=sys.stderr)
    except BrokenPipeError:
        return 0
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        problem = visible(f"{place}{error.strerror or error}")
        print(f"selfrec: {problem}. Check the path, its rights and the disk.", file=sys.stderr)
    except KeyboardInterrupt:
        print("selfrec: interrupted.", file=sys.stderr)
        return 130
    return 2
