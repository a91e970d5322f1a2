"""``selfrec audit``: a judge's biases, from the verdicts that it has already given."""

from __future__ import annotations

import argparse
import textwrap
from pathlib import Path

from pytest_selfrec.cli.report import add_figures_option
from pytest_selfrec.core.arguments import names
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.project import project_of
from pytest_selfrec.core.text import visible


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="a table of verdicts (CSV, xlsx, JSON or JSONL), another tool's log, or a folder of "
        "them",
    )
    add(
        "--out", type=Path, metavar="DIR", help="the report folder (default: a new one in reports/)"
    )
    add_figures_option(parser, 16)
    add(
        "--column",
        action="append",
        default=[],
        type=_column,
        metavar="OURS=THEIRS",
        help="which column of your table is our sample, input, evaluator, criterion or truth; "
        "author, output or score; author_1, author_2, output_1, output_2 or choice; or one "
        "author's score.NAME or output.NAME. The usual spellings need no flag; repeatable",
    )
    for flag, form, meaning in (
        ("--own", "JUDGE=AUTHOR", "whose texts are a judge's own (default: its namesake's)"),
        ("--family", "NAME=MODEL,MODEL", "judges and authors that are related"),
    ):
        add(
            flag,
            action="append",
            default=[],
            type=_pair,
            metavar=form,
            help=f"{meaning}; repeatable",
        )
    for flag, meaning in (
        ("--truth", "the judge whose verdicts count as right (default: human)"),
        ("--judge", "the judge, where a file does not name it"),
        ("--author", "the author, where a file does not name it"),
    ):
        add(flag, action="append", default=[], type=_name, metavar="NAME", help=meaning)
    add(
        "--pass-mark",
        type=float,
        metavar="SCORE",
        help="the lowest score that passes, for the rates of false passes and false fails "
        "(scores of 0 and 1 need none)",
    )


def run(args: argparse.Namespace) -> int:
    from pytest_selfrec.importers.logs.judgments import Naming
    from pytest_selfrec.importers.logs.mapping import checked_columns
    from pytest_selfrec.importers.logs.reading import read_judgments
    from pytest_selfrec.importers.logs.tables import write_judgments
    from pytest_selfrec.importers.matches import on_first_texts
    from pytest_selfrec.report.build import build_report
    from pytest_selfrec.report.folder import ReportFolder, new_folder
    from pytest_selfrec.report.manifest import Manifest
    from pytest_selfrec.runner.manifest import gate_lines
    from pytest_selfrec.studies.audit.follow_up import write_follow_ups

    naming = Naming(
        own=_owns(args.own),
        families=_families(args.family),
        truth=_once("--truth", args.truth),
        judge=_once("--judge", args.judge),
        author=_once("--author", args.author),
        columns=checked_columns(args.column),
        pass_mark=args.pass_mark,
    )
    found = on_first_texts(read_judgments(args.paths, naming))
    out = args.out or new_folder(_reports())
    target = ReportFolder(out)
    target.check(found.files)
    target.check_not_a_run()
    with target.replaced() as draft:
        built = build_report(draft, write_judgments(found, draft), figures=args.figures, home=out)
        gates = visible("\n".join(gate_lines(Manifest.read(draft).records("gates"))))
    lacking = "\n".join(map(_wrapped, write_follow_ups(found, out)))
    print(*filter(None, [built.terminal, gates, built.warnings, lacking]), sep="\n\n")
    print(visible(f"\nReport: {out / 'report.html'}"))
    return 0


def _wrapped(line: str) -> str:
    """Prose is wrapped. A command, which is indented further, stays whole."""
    if line.startswith("    "):
        return visible(line)
    return textwrap.fill(
        visible(line), 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def _name(text: str) -> str:
    if not text.strip() or "|" in text:
        raise argparse.ArgumentTypeError(f"{text!r} is no name. Give one, with no | in it")
    return text.strip()


def _pair(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not value.strip(", "):
        raise argparse.ArgumentTypeError(f"{text!r} has no value. Write it as NAME=VALUE")
    return _name(name), _name(value)


def _column(text: str) -> tuple[str, str]:
    ours, equals, theirs = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} has no =. Write it as in choice=winner")
    return ours, theirs


def _once(flag: str, values: list[str]) -> str | None:
    if len(set(values)) > 1:
        raise InputError(f"{flag} is given as both {values[0]} and {values[-1]}. Give one name.")
    return values[0] if values else None


def _owns(pairs: list[tuple[str, str]]) -> dict[str, str]:
    return {judge: "|".join(own for name, own in pairs if name == judge) for judge, _ in pairs}


def _families(pairs: list[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    members = [(family, model) for family, models in pairs for model in names(models)]
    for _, model in members:
        _once(f"--family of {model}", [family for family, name in members if name == model])
    return {
        family: tuple(model for name, model in members if name == family) for family, _ in pairs
    }


def _reports() -> Path:
    reports = project_of(Path.cwd()) / "reports"
    return Path("reports") if reports.parent == Path.cwd() else reports
