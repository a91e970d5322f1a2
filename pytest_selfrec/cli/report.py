"""``selfrec report``: build a report from verdict tables."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.files import check_folder
from pytest_selfrec.core.text import visible
from pytest_selfrec.report.prompts import PROMPTS
from pytest_selfrec.report.writer import MANIFEST, MANIFEST_FORMAT, VERDICTS, write_manifest

if TYPE_CHECKING:
    import pandas as pd


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables", nargs="+", type=Path, metavar="TABLE", help="a table, or a report folder"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the report folder")
    parser.add_argument(
        "--figures", type=int, default=24, metavar="N", help="the most to draw (default: 24)"
    )


def run(args: argparse.Namespace) -> int:
    from pytest_selfrec.report.build import build_report
    from pytest_selfrec.report.tables import join_reports, read_verdicts, table_path

    paths = list({path.resolve(): path for path in map(table_path, args.tables)}.values())
    target = args.out / VERDICTS
    check_folder(args.out)
    in_place = [path.resolve() for path in paths] == [target.resolve()]
    if not in_place:
        _check_free(args.out, paths)
    table = read_verdicts(paths)
    if not len(table):
        raise InputError(f"{paths[0]}: there is a header but no verdicts. Give a table with rows.")
    if not in_place:
        _join_manifests(args.out, paths, table)
        table = join_reports(paths, args.out, table)
    built = build_report(args.out, table, figures=args.figures)
    print(*filter(None, [built.terminal, built.warnings]), sep="\n")
    print(visible(f"Report: {args.out / 'report.html'}"))
    return 0


def _check_free(out: Path, paths: list[Path]) -> None:
    """Only what this command wrote may be written over, and not while it is being read."""
    from pytest_selfrec.report.manifest import Manifest

    inputs = {path.resolve() for path in paths}
    ours = "tables" in Manifest.read(out).content
    for name in (VERDICTS, MANIFEST, PROMPTS, "summary.csv"):
        path = out / name
        if path.resolve() in inputs or (path.exists() and not ours):
            raise InputError(f"{path}: the report would write over this. Give --out a new folder.")


def _join_manifests(out: Path, paths: list[Path], table: pd.DataFrame) -> None:
    """Join the manifests of runs. The registry speaks for the models that they do not name."""
    from pytest_selfrec.report.manifest import Manifest
    from pytest_selfrec.suite.registry import model_facts

    runs = [Manifest.read(path.parent) for path in paths if path.name.startswith(VERDICTS)]
    known = model_facts()
    models: dict[str, Any] = {
        name: known[name] for name in table["evaluator"].cat.categories if name in known
    }
    for manifest in runs:
        models |= manifest.models
    content = dict(runs[0].content) if len(paths) == len(runs) == 1 else {}
    if not content:
        # Each run's costs and gates were for its own verdicts.
        models = {name: dict(facts, spent=None, saved=None) for name, facts in models.items()}
        content = {
            "format": MANIFEST_FORMAT,
            "suites": [it for run in runs for it in run.records("suites")],
        }
    write_manifest(out, content | {"tables": list(map(str, paths)), "models": models})
