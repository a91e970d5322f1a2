"""``selfrec merge``: the stores and the reports of shards, joined."""

from __future__ import annotations

import shutil
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from pytest_selfrec.cli.report import add_plugin_option, studies_in
from pytest_selfrec.cli.running import add_store_argument
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.project import project_of
from pytest_selfrec.core.text import plural, visible
from pytest_selfrec.engine import store, training
from pytest_selfrec.report.folder import ReportFolder
from pytest_selfrec.report.writer import MANIFEST, write_manifest
from pytest_selfrec.runner import merging
from pytest_selfrec.runner.manifest import gate_lines


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="the shards' reports and stores"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="where the joined report goes")
    add_store_argument(parser, "the store to add the others to")
    add_plugin_option(parser)


def run(args: Namespace) -> int:
    stores = [folder for folder in args.folders if (folder / store.FILE_NAME).is_file()]
    reports = [folder for folder in args.folders if (folder / MANIFEST).is_file()]
    for folder in args.folders:
        if folder not in stores + reports:
            raise InputError(
                f"{folder} holds neither {store.FILE_NAME} nor {MANIFEST}. "
                "Name the shards' store and report folders."
            )
    if reports and (args.out is None or args.out.resolve() in map(Path.resolve, reports)):
        raise InputError("Name a new folder for the joined report with --out.")
    if reports:
        ReportFolder(args.out).check()
    # Replies were paid for, so they are joined even if the reports then prove not to match.
    if stores:
        _merge_stores(stores, args.store)
    return _merge_reports(reports, args.out, args.plugin) if reports else 0


def _merge_stores(folders: list[Path], target: Path) -> None:
    added = 0
    with closing(store.Store(target, writable=True)) as whole:
        for folder in folders:
            if folder.resolve() != target.resolve():
                with closing(store.Store(folder, writable=False)) as part:
                    added += whole.absorb(part)
                _copy_tuned(folder / training.FOLDER_NAME, target / training.FOLDER_NAME)
    print(visible(f"Added {plural(added, 'reply', 'replies')} to the store {target}"))


def _copy_tuned(source: Path, target: Path) -> None:
    for job in sorted(source.glob("*/")):
        if not (target / job.name).exists():
            draft = target / f".{job.name}.partial"
            shutil.copytree(job, draft, dirs_exist_ok=True)
            draft.rename(target / job.name)


def _merge_reports(folders: list[Path], out: Path, plugins: list[Path]) -> int:
    from pytest_selfrec.report.build import build_report
    from pytest_selfrec.report.tables import join_reports, read_verdicts

    shards = merging.read_shards(folders)
    manifest = merging.joined_manifest(list(shards.values()))
    project, target = project_of(Path.cwd()), ReportFolder(out)
    gates = [gate for suite in manifest["suites"] for gate in suite["gates"]]
    target.check_not_a_baseline(project / it["baseline"] for it in gates if it.get("baseline"))
    table = read_verdicts(shards, studies=studies_in(plugins))
    manifest["gates"] = merging.check_gates(manifest, table, project)
    with target.replaced() as draft:
        table = join_reports(list(shards), draft, table)
        write_manifest(draft, manifest)
        lines = [build_report(draft, table, home=out).terminal, *gate_lines(manifest["gates"])]
    unjudged = sum(suite["selected"] - suite["judged"] for suite in manifest["suites"])
    if unjudged:
        lines.append(f"{plural(unjudged, 'case')} got no verdict. Run their shards again.")
    print(visible("\n".join([*lines, f"Report: {out / 'report.html'}"])))
    return int(unjudged > 0 or not all(gate["passed"] for gate in manifest["gates"]))
