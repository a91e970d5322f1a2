"""``selfrec compare``: contrast two runs, or two levels of a condition."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.files import check_folder
from pytest_selfrec.core.text import visible

if TYPE_CHECKING:
    import pandas as pd


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="a table, or a report folder")
    parser.add_argument("b", type=Path, metavar="B", nargs="?", help="another (default: A)")
    parser.add_argument(
        "--levels", metavar="NAME=A,B", help="the level of a condition on each side: tags=UT,AT"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the output folder")


def run(args: argparse.Namespace) -> int:
    from pytest_selfrec.analysis.compare import compare
    from pytest_selfrec.report.comparison import write_comparison
    from pytest_selfrec.report.tables import read_verdicts

    if args.b is None and args.levels is None:
        raise InputError("Name a second run, or two levels of this one, as in --levels tags=UT,AT.")
    check_folder(args.out)
    paths = args.a, args.b or args.a
    a = read_verdicts([args.a])
    b = a if args.b is None else read_verdicts([args.b])
    if args.levels is not None:
        name, _, listed = args.levels.partition("=")
        if len(levels := listed.split(",")) != 2 or levels[0] == levels[1]:
            raise InputError(f"--levels is {args.levels!r}. Give two levels, as in tags=UT,AT.")
        a, b = (
            _at_level(table, path, name.strip(), level.strip())
            for table, path, level in zip((a, b), paths, levels, strict=True)
        )
    print(write_comparison(compare(a, b), (str(paths[0]), str(paths[1])), args.out))
    print(visible(f"Report: {args.out / 'compare.html'}"))
    return 0


def _at_level(table: pd.DataFrame, path: Path, name: str, level: str) -> pd.DataFrame:
    from pytest_selfrec.analysis.verdicts import condition_names

    if name not in (names := ["suite", *condition_names(table)]):
        raise InputError(f"{path}: there is no condition {name!r}. {suggest(name, names)}")
    if level not in (levels := sorted(table[name].unique())):
        raise InputError(f"{path}: no verdict has {name} {level!r}. {suggest(level, levels)}")
    return table[table[name] == level]
