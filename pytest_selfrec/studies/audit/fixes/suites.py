"""From a report to the suite that tries fixes, and from that suite's report to the gated one.

Each is a copy of the suite before it, and lies beside that one, so its paths hold as they are. A
report on logs has no suite, so the first is made as a follow-up is, in the report's folder.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pytest_selfrec.analysis.bounds import BIASES
from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.core.errors import InputError, suggest
from pytest_selfrec.core.project import project_of
from pytest_selfrec.core.text import normal_name
from pytest_selfrec.importers.logs.judgments import Found, Judgment
from pytest_selfrec.importers.logs.kinship import namesake
from pytest_selfrec.importers.logs.reading import read_judgments
from pytest_selfrec.report.build import evidence_of
from pytest_selfrec.report.manifest import Manifest
from pytest_selfrec.report.tables import read_verdicts
from pytest_selfrec.report.writer import VERDICTS
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.audit import follow_up
from pytest_selfrec.studies.audit.fixes.examples import draw_examples
from pytest_selfrec.studies.audit.fixes.gates import carried_gates, gates_for, ungated_probes
from pytest_selfrec.studies.audit.fixes.remedies import (
    Fixes,
    Known,
    needed_entries,
    without_fix_of,
)
from pytest_selfrec.studies.audit.keys import PAIRS, SINGLES, AuditKeys
from pytest_selfrec.studies.audit.sections.audited import Audited
from pytest_selfrec.studies.audit.sections.decision import faults_to_fix
from pytest_selfrec.studies.audit.sections.examined import Examined
from pytest_selfrec.suite.models import members_of, registry_models
from pytest_selfrec.suite.source import Source

Keys = dict[str, Any]
_HOW_TO_ASK = ("plugins", "models", "prompts", "answer", "judging", "criteria")
"""What a suite that is named beside a report on logs may say."""
_FIXES = (
    "Each judge with `fix_of` is tried in the place of the judge that it names. To try another, "
    "give it an entry with that key. To spare the cost of one, take it out of `evaluators`."
)
_OUR_PROMPT = (
    "The candidates get this package's prompt, and not the one behind the past verdicts. To keep "
    "yours, give it under `prompts`."
)


class Written(NamedTuple):
    """A suite that is ready to run."""

    path: Path
    judges: Mapping[str, Mapping[str, Any]]
    """The entries of the judges that it was written for."""
    notes: Sequence[str] = ()


class AuditReport:
    """An audit's report folder, and the suite that it is a run of, if it is one."""

    def __init__(self, folder: Path, suite: Path | None) -> None:
        if not (folder / VERDICTS).is_file():
            raise InputError(f"{folder} is no report folder. Name the one that an audit wrote.")
        self.folder, self._manifest, self._given = folder, Manifest.read(folder), suite
        table = read_verdicts([folder])
        if not len(table := table[table["study"] == "audit"]):
            raise InputError(f"{folder} holds no audit, and only an audit's judges have fixes.")
        self._run = self._run_of(sorted(table["suite"].unique()))
        if self._run:
            table = table[table["suite"] == self._run["name"]]
        self._examined = Examined(evidence_of(table, self._manifest))

    def _run_of(self, names: Sequence[str]) -> Mapping[str, Any]:
        """The manifest's record of the suite, which is empty for logs."""
        runs = [it for it in self._manifest.records("suites") if it.get("name") in names]
        if len(runs) > 1 and self._given:
            runs = [it for it in runs if Path(str(it.get("path"))).name == self._given.name] or runs
        if len(runs) > 1:
            listed = ", ".join(str(it.get("path")) for it in runs)
            raise InputError(
                f"{self.folder} holds several suites: {listed}. Name one with --suite."
            )
        return runs[0] if runs else {}

    @cached_property
    def _source(self) -> Source:
        """The suite's file, where the run had it or where the user says it is."""
        written = str(self._run.get("path"))
        projects = project_of(self.folder.resolve()), project_of(Path.cwd()), Path.cwd()
        for path in [self._given] if self._given else [it / written for it in projects]:
            if path.suffix.lower() in (".yaml", ".yml") and (self._given or path.is_file()):
                return Source(path)
        raise InputError(
            f"{self.folder} is a run of {written}, which is no suite's file here. Name the file "
            "with --suite. Keys that were given in Python must be saved as one first."
        )

    @cached_property
    def _found(self) -> Found:
        found = read_judgments([self.folder])
        if self._run:
            ours = [it for it in found.judgments if it.suite == normal_name(self._run["name"])]
            found = found._replace(judgments=ours)
        return found

    def write_fixes(self, judges: Sequence[str]) -> list[Written]:
        """A suite with candidates for the faults of these judges, or else of the judge in use."""
        judges = self._to_fix(judges)
        if self._run:
            return [self._for_the_suite(judges)]
        if not any(it.input and it.texts for it in self._found.judgments):
            raise InputError(
                f"{self.folder} holds no texts for a fixed judge to judge. Audit the verdicts with "
                "their inputs and texts, or run a suite with your dataset."
            )
        written, kinds = [], follow_up.by_kind(self._found.judgments)
        for number, judgments in enumerate(kinds, 1):
            name = f"fixes-{number}" if len(kinds) > 1 else "fixes"
            written += self._for_logs(judges, judgments, name)
        if not written:
            raise InputError(
                f"The faults in {self.folder} are on criteria that need retrieved passages, which "
                "it does not hold. Audit the judge in a suite with your dataset and 'show'."
            )
        return written

    def _to_fix(self, named: Sequence[str]) -> list[str]:
        known = [name for audit in self._examined.audits for name in audit.judges]
        faulty = {fault.judge for fault in self._examined.faults}
        for name in named:
            if name not in known:
                raise InputError(f"--judge: no judge is called {name!r}. {suggest(name, known)}")
            if name not in faulty:
                raise InputError(f"--judge: {name} has no clear fault, so nothing is to be fixed.")
        if not named and self._examined.reviews:
            raise InputError(
                f"{self.folder} is a report on fixes. Keep the best with --keep, or try more on "
                "one of them with --judge NAME."
            )
        if not faulty:
            raise InputError(f"No judge in {self.folder} has a clear fault, so none needs a fix.")
        usual = faults_to_fix(self._examined.audits, self._examined.faults)
        return list(dict.fromkeys(named or [fault.judge for fault in usual]))

    def _for_the_suite(self, judges: Sequence[str]) -> Written:
        source = self._source
        keys, checked = source.as_written(), source.validate(AuditKeys, source.data)
        rows = self._examined.evidence.rows
        present, logged = set(rows["evaluator"].unique()), set()
        if "origin" in rows:
            logged = set(rows.loc[rows["origin"] != "", "evaluator"].unique())
        # A flag may have run the suite with other evaluators than it lists.
        evaluators = [it for it in members_of(checked.evaluators) if it in present]
        evaluators += sorted(present - logged)
        tried = {name for name, entry in checked.judges.items() if entry.fix_of} - set(judges)
        evaluators = [name for name in dict.fromkeys(evaluators) if name not in tried]
        known = [it for it in _known(self._examined, self._examined.audits) if it.name not in tried]
        can_ask = {*evaluators, *checked.models}
        past = [it.name for it in known if it.name not in can_ask]
        if served := follow_up.Gap(self._found.judgments).model_entries(past):
            keys["models"] = {**served, **(keys.get("models") or {})}
        known = [replace(it, can_be_asked=it.name in (*can_ask, *served)) for it in known]
        if labels := self._labels_added(source.path.parent):
            listed = keys.get("verdicts") or []
            keys["verdicts"] = [*(listed if isinstance(listed, list) else [listed]), *labels]
        keys |= {"evaluators": evaluators}
        path = source.path.with_name(f"{_stem(source.path)}-fixes.suite.yaml")
        return _write_fixes(path, keys, judges, known, self._found.judgments, [])

    def _labels_added(self, home: Path) -> list[str]:
        """The files that ``selfrec audit`` has read beside the run's own table."""
        tables = map(Path, self._manifest.content.get("tables") or ())
        return [_relative(it, home) for it in tables if it.name != VERDICTS and it.is_file()]

    def _for_logs(
        self, judges: Sequence[str], judgments: list[Judgment], name: str
    ) -> list[Written]:
        """Write the suite of fixes for judges that are known only from logs.

        They are not asked again: each candidate is set against what they did.
        """
        audits = [it for it in self._examined.audits if _holds(judgments, it)]
        known = _known(self._examined, audits)
        if not (judges := [it.name for it in known if it.faults and it.name in judges]):
            return []
        home = self._given.parent if self._given else self.folder
        past = self.folder / follow_up.table_of(judgments, self._found, self.folder, name)
        gap, given = follow_up.Gap(judgments), self._how_to_ask()
        models = gap.model_entries([it.name for it in known]) | (given.get("models") or {})
        keys = {**gap.keys(_relative(past, home)), **given, "models": models, "evaluators": []}
        known = [replace(it, can_be_asked=it.name in models, scale="") for it in known]
        notes = [] if "prompts" in given else [_OUR_PROMPT]
        if gone := [it for it in judges if it not in models]:
            notes.append(
                f"Only other models are tried for {', '.join(gone)}, which the registry cannot "
                "ask. To mend it, give it an entry under `models` in a suite, and name that with "
                "--suite."
            )
        if self._given:
            name = f"{_stem(self._given)}-{name}"
        return [_write_fixes(home / f"{name}.suite.yaml", keys, judges, known, judgments, notes)]

    def _how_to_ask(self) -> Keys:
        if not self._given:
            return {}
        self._source.validate(AuditKeys, self._source.data)
        return {key: it for key, it in self._source.as_written().items() if key in _HOW_TO_ASK}

    def write_kept(self) -> Written:
        """The suite that gates the best fix of each judge."""
        examined = self._examined
        if not examined.reviews or not self._run:
            raise InputError(f"{self.folder} is no run of a suite of fixes. Leave out --keep.")
        if not (best := {it: it.best for it in examined.reviews if it.best}):
            raise InputError(f"No fix in {self.folder} is shown to work, so none is to be kept.")
        keys, names = self._source.as_written(), [trial.name for trial in best.values()]
        entries = {name: without_fix_of(it) for name, it in (keys.get("judges") or {}).items()}
        if gone := [name for name in names if name not in entries]:
            raise self._source.error(["judges"], f"{gone[0]} is gone. Run the suite again.")
        gates = [
            gate for it, trial in best.items() for gate in gates_for(examined.whole, it, trial)
        ]
        successors = {review.judge: trial.name for review, trial in best.items()}
        theirs, notes = carried_gates(_lineage(self._source), successors, examined.whole)
        gates = [*theirs, *gates]
        for trial in best.values():
            if left := listing(it.words for it in trial.left if it.is_serious):
                notes.append(f"{trial.name} has no gate on what it is not shown to mend: {left}.")
            if probes := ", ".join(ungated_probes(examined.whole, trial, gates)):
                notes.append(
                    f"{trial.name} has no gate on these probes, as its trial does not show that "
                    f"it withstands them: {probes}."
                )
        evaluators = list(names)
        gated = {name for gate in theirs for name in gate["where"].get("evaluator", ())}
        needs_panel = any(gate["metric"] in BIASES for gate in gates)
        checked = self._source.validate(AuditKeys, self._source.data)
        for name in members_of(checked.evaluators):
            is_candidate = name in checked.judges and checked.judges[name].fix_of
            if not is_candidate and (needs_panel or name == checked.truth or name in gated):
                evaluators.append(name)
        keys.pop("manual", None)
        keys |= {"judges": needed_entries(entries, evaluators), "evaluators": evaluators}
        before, word, after = _stem(self._source.path).rpartition("fixes")
        stem = f"{before}fixed{after}" if word else f"{after}-fixed"
        path = self._source.path.with_name(f"{stem}.suite.yaml")
        note = "The judge that came out best of the fixes, with gates that keep its faults away."
        _write(path, follow_up.suite_text([note, *notes], {**keys, "gates": gates}))
        return Written(path, {name: entries[name] for name in names}, notes)


def _lineage(source: Source) -> list[Source]:
    """A suite of fixes, and the suites beside it that it was copied from, the latest first."""
    stem = _stem(source.path)
    if stem.endswith("-fixes"):
        for ending in (".suite.yaml", ".suite.yml", ".yaml", ".yml"):
            if (path := source.path.with_name(stem.removesuffix("-fixes") + ending)).is_file():
                return [source, *_lineage(Source(path))]
    return [source]


def _write_fixes(
    path: Path,
    keys: Keys,
    judges: Sequence[str],
    known: Sequence[Known],
    judgments: Sequence[Judgment],
    notes: Sequence[str],
) -> Written:
    """Add the candidates to a suite's keys. Its gates would fail the faulty judge, and so wait
    for ``write_kept``."""
    keys = {key: it for key, it in keys.items() if key != "gates" and it not in ({}, None)}
    source = Source(None, keys, path)
    checked = source.validate(AuditKeys, source.data)
    fixes, examples = Fixes(checked, keys.get("judges", {})), draw_examples(judgments)
    file = path.with_name(f"{_stem(path)}-examples.jsonl")
    recruits = list(_recruits(known, judgments, checked))
    for judge in known:
        if judge.name in judges:
            fixes.add(judge, known, recruits, file.name if examples else "")
    functions = [_how_to_try_a_copy(name) for name in judges if fixes.is_function(name)]
    if not fixes.names:
        raise InputError(" ".join(functions) or f"No fix is known for {listing(judges)}.")
    notes = [*notes, *functions]
    evaluators = [*keys["evaluators"], *fixes.names]
    entries = needed_entries(fixes.entries, evaluators)
    text = follow_up.suite_text(
        [_FIXES, *notes], {**keys, "manual": True, "judges": entries, "evaluators": evaluators}
    )
    if any(entry.get("examples") == file.name for entry in entries.values()):
        _write(file, examples)
    _write(path, text)
    return Written(path, {name: entries[name] for name in fixes.names}, notes)


def _how_to_try_a_copy(name: str) -> str:
    return (
        f"{name} is a function, so most of its faults can only be mended in its code. To try a "
        "changed copy, add it to the suite's `models` as `mended`, add "
        f"`{name}+mended: {{model: mended, fix_of: {name}}}` to its `judges`, list "
        f"`{name}+mended` under `evaluators`, and run the suite."
    )


def _write(path: Path, text: str) -> None:
    if not follow_up.write_unless_changed(path, text):
        raise InputError(f"{path} differs from what would be written. Delete it for a new one.")


def _known(examined: Examined, audits: Sequence[Audited]) -> list[Known]:
    """What these settings show of each of their judges."""
    numbers, found = {audit.setting.number for audit in audits}, {}
    for audit in sorted(
        audits, key=lambda it: not it.setting.paired
    ):  # Scales come last, and stay.
        setting = audit.setting
        for at, name in enumerate(audit.judges):
            [row] = records(setting.rows[setting.asked.judge == at].head(1))
            found[name] = Known(
                name=name,
                model="" if row["jury_of"] else row["variant_of"] or name,
                family=row["family"].casefold(),
                scale="" if setting.paired else row["scale"],
                faults=[it for it in examined.faults if it.judge == name and it.setting in numbers],
                agreement=(audit.figure("agreement", name) or {"value": 0})["value"],
                is_an_authors_kin=bool((setting.own | setting.relatives)[at].any()),
            )
    return list(found.values())


def _recruits(
    known: Sequence[Known], judgments: Sequence[Judgment], keys: AuditKeys
) -> Iterator[Known]:
    """The registry's cheap models that have not judged, those unrelated to any author first."""
    families = {family.casefold() for it in judgments for family in it.families}
    functions = {name for name, model in keys.models.items() if model.function}
    plain = [it.scale for it in known if it.model == it.name and it.name not in functions]
    models = [registry_models()[name] for name in follow_up.PANEL]
    for model in sorted(models, key=lambda it: (it.family or "").casefold() in families):
        if not namesake(model.name, [it.model for it in known]):
            family = (model.family or "").casefold()
            yield Known(
                name=model.name,
                model=model.name,
                family=family,
                scale=plain[0] if plain else "the suite's",
                is_an_authors_kin=family in families,
            )


def _holds(judgments: Sequence[Judgment], audit: Audited) -> bool:
    """Whether a setting is among some verdicts, which are all of one kind."""
    [row], first = records(audit.setting.rows.head(1)), judgments[0]
    place = first.suite, first.dataset, PAIRS if len(first.sources) == 2 else SINGLES
    is_there = place == (row["suite"], row["dataset"], row["format"])
    return is_there and any(it.criterion == row["criterion"] for it in judgments)


def _stem(path: Path) -> str:
    return path.stem.removesuffix(".suite")


def _relative(path: Path, home: Path) -> str:
    return Path(os.path.relpath(path, home)).as_posix()
