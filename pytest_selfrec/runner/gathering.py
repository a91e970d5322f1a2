"""Gathering tables and earlier runs into one report folder, ready to be built."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pytest_selfrec.analysis.studies import DEFAULT_STUDY, Studies
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.files import check_folder
from pytest_selfrec.report.manifest import Manifest
from pytest_selfrec.report.prompts import PROMPTS
from pytest_selfrec.report.tables import join_reports, read_verdicts, reading_notes, table_path
from pytest_selfrec.report.writer import MANIFEST, MANIFEST_FORMAT, VERDICTS, write_manifest
from pytest_selfrec.suite.registry import model_facts


def gather(
    given: Sequence[Path], out: Path, study: str = DEFAULT_STUDY, studies: Studies | None = None
) -> pd.DataFrame:
    """Write the verdicts, prompts and manifests of ``given`` into ``out``; return its table."""
    paths = list({path.resolve(): path for path in map(table_path, given)}.values())
    check_folder(out)
    in_place = [path.resolve() for path in paths] == [(out / VERDICTS).resolve()]
    if not in_place:
        check_free(out, paths)
    table = read_verdicts(paths, study, studies)
    if not len(table):
        raise InputError(f"{paths[0]}: there is a header but no verdicts. Give a table with rows.")
    if in_place:
        return table
    _join_manifests(out, paths, table)
    return join_reports(paths, out, table)


def check_free(out: Path, paths: list[Path]) -> None:
    """Only what this command wrote may be written over, and not while it is being read."""
    inputs = {path.resolve() for path in paths}
    ours = "tables" in Manifest.read(out).content
    for name in (VERDICTS, MANIFEST, PROMPTS, "summary.csv"):
        path = out / name
        if path.resolve() in inputs or (path.exists() and not ours):
            raise InputError(f"{path}: the report would write over this. Give --out a new folder.")


def _join_manifests(out: Path, paths: list[Path], table: pd.DataFrame) -> None:
    """Join the manifests of runs. The registry speaks for the models that they do not name."""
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
        models = {
            name: dict(facts, spent=None, saved=None, prompt_cache=None)
            for name, facts in models.items()
        }
        content = {
            "format": MANIFEST_FORMAT,
            "notes": [it for run in runs for it in run.content.get("notes") or ()],
            "incomplete": _if_any(runs, "incomplete", "did not finish"),
            "stopped_early": _if_any(runs, "stopped_early", "stopped once its gates were decided"),
            "suites": [it for run in runs for it in run.records("suites")],
        }
    content["notes"] = [*(content.get("notes") or ()), *reading_notes(paths)]
    write_manifest(out, content | {"tables": list(map(str, paths)), "models": models})


def _if_any(runs: Sequence[Manifest], key: str, what: str) -> dict[str, str] | None:
    found = any(run.content.get(key) for run in runs)
    return {"reason": f"one of the runs joined here {what}"} if found else None
