"""``selfrec import``: self-rec-framework's configs, data and logs, as suites, datasets and a table.

All is written to a scratch folder first, so that nothing is replaced unasked or left half done.
"""

from __future__ import annotations

import argparse
import filecmp
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from pytest_selfrec.core.arguments import count, names
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.files import check_folder
from pytest_selfrec.core.project import has_pytest_config
from pytest_selfrec.core.text import one_line, plural, visible
from pytest_selfrec.importers.framework.configs import Config, SuiteDraft, Swaps
from pytest_selfrec.importers.framework.finding import find
from pytest_selfrec.importers.framework.inputs import Subset, read_subset
from pytest_selfrec.importers.framework.results import COLUMNS, Experiment, Log, read_log
from pytest_selfrec.report.writer import VERDICTS, VerdictWriter
from pytest_selfrec.suite.yaml_file import dump_yaml

F = TypeVar("F")
T = TypeVar("T")

# Without this setting, pytest-asyncio opens every run with a warning.
_PYTEST_INI = "[pytest]\nasyncio_default_fixture_loop_scope = function\n"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="configs, logs, or folders to search")
    add("--out", type=Path, default=Path("imported"), metavar="DIR", help="default: imported")
    add("--evaluators", type=names, default=(), metavar="NAMES", help="in place of model_names")
    add("--generators", type=names, default=(), metavar="NAMES", help="in place of the rivals")
    add("--max-tokens", type=count, metavar="N", help="the cap on texts and on judges' replies")
    add("--overwrite", action="store_true", help="replace files in DIR that differ")


def run(args: argparse.Namespace) -> int:
    found = find(args.paths)
    check_folder(args.out)
    swaps = Swaps(
        evaluators=args.evaluators, generators=args.generators, max_tokens=args.max_tokens
    )
    nearest = next(path for path in (args.out, *args.out.absolute().parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix=".import-", dir=nearest) as scratch:
        job = _Import(Path(scratch), args.out, args.paths)
        subsets = job.datasets(found.inputs)
        stated = job.suites(found.configs, subsets, swaps)
        job.table(found.logs, stated)
        return job.finish(overwrite=args.overwrite)


class _Import:
    """One import, drafted in a scratch folder and then moved into place."""

    def __init__(self, scratch: Path, out: Path, named: Sequence[Path]) -> None:
        self._scratch, self._out, self._named = scratch, out, named
        self._lines: list[str] = []
        self._origins: dict[str, object] = {}
        self._skipped: list[str] = []

    def datasets(self, inputs: Sequence[Path]) -> list[Subset]:
        subsets = self._each(inputs, read_subset)
        for subset in subsets:
            for temperature in subset.temperatures():
                self._dataset(subset, temperature)
            self._note(subset.notes)
        return subsets

    def suites(
        self, paths: Sequence[Path], subsets: Sequence[Subset], swaps: Swaps
    ) -> dict[str, Mapping[str, str]]:
        """Write the suites, and return each experiment's conditions by the name of its logs."""
        configs = [config for config in self._each(paths, self._config) if config]
        drafts = self._each(configs, lambda config: SuiteDraft(config, subsets, swaps))
        claims: defaultdict[str, list[Mapping[str, str]]] = defaultdict(list)
        for draft in drafts:
            draft.share_generation(drafts)
            self._suite(draft)
            if draft.config.is_experiment:
                for name in {draft.name, draft.config.path.absolute().parent.name}:
                    claims[name].append(draft.config.conditions())
        if drafts and not has_pytest_config(self._out):
            (self._scratch / "pytest.ini").write_text(_PYTEST_INI, encoding="utf-8")
            self._lines.append(f"{self._out / 'pytest.ini'}: settings for running the suites")
        return {name: same[0] for name, same in claims.items() if same.count(same[0]) == len(same)}

    def table(self, paths: Sequence[Path], stated: Mapping[str, Mapping[str, str]]) -> None:
        groups: defaultdict[str, list[Log]] = defaultdict(list)
        read = self._each(paths, read_log)
        for log in filter(None, read):
            groups[log.experiment].append(log)
        if others := read.count(None):
            self._lines.append(f"Left out {plural(others, 'log')} of generation or another task.")
        if not groups:
            return
        written = 0
        with closing(VerdictWriter(self._scratch, COLUMNS)) as writer:
            for name, logs in sorted(groups.items()):
                experiment, before = Experiment(name, logs, stated.get(name)), written
                for verdict in experiment.verdicts():
                    writer.add(verdict, written)
                    written += 1
                counts = f"{plural(written - before, 'verdict')} of {name}"
                origin = plural(len(experiment.logs), "log")
                self._lines.append(f"{self._out / VERDICTS}: {counts}, from {origin}")
                self._note(experiment.notes)

    def finish(self, *, overwrite: bool) -> int:
        """Move what was written into place, say what it is, and return the exit status."""
        drafts = [path for path in sorted(self._scratch.rglob("*")) if path.is_file()]
        if not drafts:
            raise InputError(
                "\n".join(self._skipped)
                or f"{', '.join(map(str, self._named))}: found no config, input.json or log of a "
                "recognition task. Name self-rec-framework's folder."
            )
        moves = {draft: self._out / draft.relative_to(self._scratch) for draft in drafts}
        differing = [
            str(target)
            for draft, target in moves.items()
            if target.exists() and not filecmp.cmp(draft, target, shallow=False)
        ]
        if differing and not overwrite:
            raise InputError(
                f"nothing was written, as this would replace {one_line(', '.join(differing))}. "
                "Give another --out, or add --overwrite."
            )
        for draft, target in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)
        print(visible("\n".join(self._lines)))
        for problem in self._skipped:
            print(visible(f"selfrec: not imported: {problem}"), file=sys.stderr)
        return 1 if self._skipped else 0

    def _each(self, files: Iterable[F], read: Callable[[F], T]) -> list[T]:
        """Read each file. A bad one is reported, and does not hold up the others."""
        done = []
        for file in files:
            try:
                done.append(read(file))
            except InputError as error:
                self._skipped.append(str(error))
        return done

    def _note(self, notes: Iterable[str]) -> None:
        self._lines += [f"  - {note}" for note in notes]

    def _dataset(self, subset: Subset, temperature: str) -> None:
        file = subset.file(temperature)
        if file in self._origins:
            if self._origins[file] == subset.folder:
                return
            raise InputError(
                f"{self._origins[file]} and {subset.folder} would both become {file}. "
                "Import them to different folders."
            )
        self._origins[file] = subset.folder
        subset.write(self._scratch, temperature)
        authors = ", ".join(subset.sources(temperature))
        texts = f"texts by {authors}" if authors else "no texts"
        self._lines.append(f"{self._out / file}: {plural(len(subset.samples), 'input')}, {texts}")

    def _config(self, path: Path) -> Config | None:
        config = Config(path)
        if config.is_experiment or config.is_generation:
            return config
        if path in self._named:
            raise InputError(
                f"{path}: this is no config: it has neither format and task, nor model_names. "
                "For a prompts.yaml, name its folder."
            )
        return None

    def _suite(self, draft: SuiteDraft) -> None:
        origin = draft.config.path
        for subset, temperature in draft.files:
            self._dataset(subset, temperature)
        stem = re.sub(r"[^\w.-]", "-", draft.name).strip(".-")[:150] or "experiment"
        file, copies = f"{stem}.suite.yaml", 1
        while (self._scratch / file).exists():
            copies += 1
            file = f"{stem}-{copies}.suite.yaml"
        heading = [
            f"Imported from self-rec-framework's {origin.name}. The judges' prompts are our own.",
            *(f"- {note}" for note in draft.notes),
        ]
        comments = "".join(f"# {one_line(line, 1000)}\n" for line in heading)
        (self._scratch / file).write_text(comments + dump_yaml(draft.keys), encoding="utf-8")
        self._lines.append(f"{self._out / file}: from {origin}")
        self._note(draft.notes)
