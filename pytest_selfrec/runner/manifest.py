"""The record of how a run went: its manifest, and the lines that it prints at its end."""

from __future__ import annotations

import math
import os
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any

from pytest_selfrec.core.seeds import digest
from pytest_selfrec.core.text import in_columns, one_line, plural
from pytest_selfrec.engine.money import Account, Tally
from pytest_selfrec.report.writer import MANIFEST_FORMAT
from pytest_selfrec.runner.gating import coverage_of, gate_name
from pytest_selfrec.runner.judging import OPEN, SKIPPED, State, SuiteRun
from pytest_selfrec.runner.plans import RunOptions
from pytest_selfrec.runner.provenance import provenance_of
from pytest_selfrec.runner.sweep import Sweep
from pytest_selfrec.suite.loading import Suite

_PACKAGES = (
    *("pytest-selfrec", "pytest", "openai", "anthropic", "google-genai", "together"),
    *("genai-prices", "torch", "transformers", "peft"),
)


def manifest_of(sweep: Sweep, options: RunOptions, gates: list[dict[str, Any]]) -> dict[str, Any]:
    warnings = sweep.engine.warnings()
    return {
        "format": MANIFEST_FORMAT,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": dict(_versions()),
        "shard": options.shard,
        "suites": [_suite(run, options.project, warnings) for run in sweep.runs.values()],
        "models": model_entries(sweep),
        "gates": gates,
        "stopped_early": _stopped_early(sweep),
        "provenance": _provenance(sweep) if options.shard else {},
    }


def _provenance(sweep: Sweep) -> dict[str, Any]:
    """What a merge needs to know of each suite in order to check its gates."""
    return {name: asdict(provenance_of(run.plan)) for name, run in sweep.runs.items()}


def _stopped_early(sweep: Sweep) -> dict[str, Any] | None:
    runs = sweep.runs.values()
    reasons = []
    for run in runs:
        if run.stopped_early:
            named = f"{run.plan.name}: {run.stopped_early}"
            reasons.append(named if len(runs) > 1 else run.stopped_early)
    held = sum(result.judged for result in sweep.results())
    planned = sum(len(run.selected) for run in runs)
    return {"held": held, "planned": planned, "reason": "; ".join(reasons)} if reasons else None


def cut_short(sweep: Sweep, *, gates_left: bool = False) -> dict[str, Any] | None:
    """The manifest's ``incomplete``: how much of the run there is, and why no more."""
    engine = sweep.engine
    held = sum(result.judged for result in sweep.results())
    planned = sweep.count(*OPEN, State.DONE, State.WITHDRAWN)
    reason = ""
    if held < planned or gates_left:
        reason = sweep.stopped
    if held < planned and not reason:
        if engine.halted:
            reason = "the store failed"
        elif engine.budget.reached:
            reason = str(engine.budget.error())
        elif sweep.count(*OPEN):
            reason = "pytest ended before its tests did"
        elif all(result.status == SKIPPED for result in sweep.results()):
            reason = next((each.message for each in sweep.results()), "its tests were skipped")
    return {"held": held, "planned": planned, "reason": reason} if reason else None


def undecided(run: SuiteRun, index: int, reason: str) -> dict[str, Any]:
    """The entry of a gate that has neither passed nor failed."""
    coverage = coverage_of(run, index)
    return {
        "suite": run.plan.name,
        "name": gate_name(index + 1, run.plan.suite.gates[index]),
        "passed": None,
        "message": f"No decision: {reason}. Judged {coverage.judged:,} of "
        f"{coverage.planned:,} planned cases.",
    }


def model_entries(sweep: Sweep) -> dict[str, dict[str, Any]]:
    """Each model's facts and costs, by alias. A second model of one alias gets a number."""
    entries: dict[str, dict[str, Any]] = {}
    for account in sorted(sweep.engine.accounts.values(), key=lambda each: each.model.name):
        entry = _model(account, sweep.unsupported(account.model))
        name, number = account.model.name, 1
        while name in entries and not same_model(entries[name], entry):
            number += 1
            name = f"{account.model.name} ({number})"
        entries[name] = joined(entries[name], entry) if name in entries else entry
    return entries


def same_model(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return all(one.get(key) == other.get(key) for key in ("provider", "model", "identity"))


def joined(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Two entries of one model, added up. Unknown stays unknown."""

    def added(key: str) -> dict[str, Any]:
        pairs = {name: (value, other[key][name]) for name, value in one[key].items()}
        return {name: None if None in pair else sum(pair) for name, pair in pairs.items()}

    both = one.keys() & other.keys()
    dates = [entry[key] for entry in (one, other) for key in ("first_reply", "last_reply")]
    return {
        **one,
        **{
            key: added(key) for key in ("spent", "saved", "prompt_cache", "endpoint") if key in both
        },
        **{key: sorted({*one[key], *other[key]}) for key in ("served", "unsupported")},
        "first_reply": min(filter(None, dates), default=None),
        "last_reply": max(filter(None, dates), default=None),
    }


def _suite(run: SuiteRun, project: Path, warnings: list[str]) -> dict[str, Any]:
    plan = run.plan
    suite, study = plan.suite, plan.study
    prompts = {name: prompt.sha256 for name, prompt in study.templates.items()}
    for dataset in suite.datasets:
        prompts[f"dataset:{dataset.name}"] = digest(dataset.prompt, dataset.system)
    path, notes = suite.source.path, list(dict.fromkeys(study.notes))
    notes += [it for it in warnings if it.startswith(tuple(f"{m.name}: " for m in run.models))]
    if withdrawn := run.count(State.WITHDRAWN):
        notes.append(f"Skipped tests left {plural(withdrawn, 'case')} with no verdict.")
    return {
        "name": plan.name,
        "path": path.relative_to(project).as_posix() if path.is_relative_to(project) else path.name,
        "study": suite.keys.study,
        "datasets": [dataset.name for dataset in suite.datasets],
        "origins": study.origins | _origins(suite),
        "models": sorted({model.name for model in run.models}),
        "training": {
            name: {dataset.name: len(dataset.samples) for dataset in datasets}
            for name, datasets in suite.training.items()
        },
        "data": digest(
            [
                digest(sample.input, sample.reference, dict(sample.outputs))
                for dataset in suite.datasets
                for sample in dataset.samples
            ]
        ),
        "cases": plan.fingerprint,
        "seed": suite.keys.seed,
        "planned": len(plan.cases),
        "selected": len(run.selected) - run.count(State.SPARED),
        "judged": sum(result.judged for result in run.results.values()),
        "prompts": prompts,
        "judges": {
            name: suite.keys.judges[name].model_dump(mode="json", exclude_unset=True)
            for name in suite.judges
        },
        "generation": asdict(suite.generation),
        "judging": asdict(suite.judging),
        "gates": [
            {
                **asdict(gate),
                "baseline": gate.baseline
                and Path(os.path.relpath(gate.baseline, project)).as_posix(),
                "coverage": asdict(coverage_of(run, index)),
            }
            for index, gate in enumerate(suite.gates)
        ],
        "notes": notes,
    }


def _origins(suite: Suite) -> dict[str, str]:
    """Where each dataset came from, judged or trained on. For hub data that names the revision."""
    origins: dict[str, str] = {}
    for dataset in chain(suite.datasets, *suite.training.values()):
        origins.setdefault(dataset.name, dataset.credit or "")
    return origins


def _model(account: Account, unsupported: list[str]) -> dict[str, Any]:
    model = account.model
    return {
        "provider": model.provider,
        "model": os.path.basename(model.model) if os.path.isabs(model.model) else model.model,
        "identity": account.identity,
        "revision": account.pins.get("revision", model.revision),
        "dtype": account.pins.get("dtype", model.dtype),
        "own": model.own,
        "base": model.tuning.base.name if model.tuning else None,
        "recipe": model.tuning.recipe if model.tuning else None,
        "recipe_keys": dict(model.tuning.options) if model.tuning else None,
        "tuning": model.tuning.unseeded if model.tuning else None,
        "tuning_settings": asdict(model.tuning.settings) if model.tuning else None,
        "examples": account.examples,
        "parameters_b": model.parameters_b,
        "parameters_estimated": model.parameters_estimated,
        "released": model.released,
        "arena_score": model.arena_score,
        "served": sorted(account.served),
        "first_reply": _moment(account.first_reply),
        "last_reply": _moment(account.last_reply),
        "unsupported": unsupported,
        "spent": asdict(account.spent),
        "saved": asdict(account.saved),
        "prompt_cache": asdict(account.cache),
        "endpoint": asdict(account.endpoint),
    }


def _moment(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


_MOST_KINDS = 10


def cost_lines(sweep: Sweep) -> list[str]:
    def cells(tally: dict[str, Any]) -> list[str]:
        counts = [tally[key] for key in ("requests", "input_tokens", "output_tokens")]
        return [*map(_count, counts), _dollars(tally["usd"])]

    rows = [
        [name, *cells(entry["spent"]), *cells(entry["saved"])]
        for name, entry in model_entries(sweep).items()
    ]
    tokens = ["tokens in", "out"]
    lines = _table(["model", "sent", *tokens, "spent", "stored", *tokens, "saved"], rows)
    if assumed := sweep.engine.budget.assumed:
        lines.append(
            f"The budget also counted {_dollars(assumed)}, the worst case of attempts whose "
            "usage is unknown."
        )
    return [*lines, *_remarks(sweep)] if rows else _remarks(sweep)


def _remarks(sweep: Sweep) -> list[str]:
    """What endpoints cost, what the prompt caches saved, and which replies are doubtful."""
    engine = sweep.engine
    return [*engine.endpoint_lines(), *engine.caching_lines(), *engine.warnings()]


def forecast_lines(sweep: Sweep) -> list[str]:
    accounts = sorted(sweep.engine.accounts.values(), key=lambda account: account.model.name)
    expected, worst = Tally(), Tally()
    rows = []
    for account in accounts:
        new, stored = account.spent.requests, account.saved.requests
        costs = account.spent.usd, account.worst.usd
        counts = map(_count, [new + stored, stored, new])
        rows.append([account.model.name, *counts, *map(_dollars, costs)])
        expected.charge(account.spent.usd)
        worst.charge(account.worst.usd)
    rows.append(["total", "", "", "", _dollars(expected.usd), _dollars(worst.usd)])
    header = ["model", "requests needed", "stored", "to send", "expected", "worst case"]
    lines = ["Dry run: nothing was sent.", *_table(header, rows), *_remarks(sweep)]
    budget = sweep.engine.budget.limit
    if worst.usd is None:
        lines.append("A price is unknown. Give that model a 'price' in the suite.")
    elif worst.usd > budget:
        lines.append(
            f"The budget is ${budget:g}. To cover the worst case, pass "
            f"--selfrec-budget {math.ceil(worst.usd)}."
        )
    unset = (sweep.engine.dispatcher(account.model).missing_key for account in accounts)
    return lines + [f"{error}." for error in sorted({str(error) for error in unset if error})]


def outlook_lines(sweep: Sweep) -> list[str]:
    """What each suite's study says, in a dry run, that its selected cases could find."""
    prices = {}
    for account in sweep.engine.accounts.values():
        tally = account.spent if account.spent.requests else account.saved
        if tally.usd:
            prices[account.model.name] = tally.usd / tally.requests
    lines = []
    for name, run in sweep.runs.items():
        cases = [run.plan.cases[index] for index in run.selected]
        if said := run.plan.study.forecast(cases, prices):
            lines += ["", f"What {name} could find:", *said]
    return lines


def problem_lines(sweep: Sweep, budget_flag: str = "--selfrec-budget") -> list[str]:
    """One line for each kind of failed or skipped case, however many there are of it."""
    engine = sweep.engine
    kinds = Counter(
        (result.status, result.message)
        for result in sweep.results()
        if not result.judged and not (engine.options.dry_run and result.status == SKIPPED)
    )
    lines = [
        f"{plural(count, 'case')} {'skipped' if status == SKIPPED else 'failed'}: {message}"
        for (status, message), count in kinds.most_common(_MOST_KINDS)
    ]
    if len(kinds) > _MOST_KINDS:
        lines.append(f"... and {len(kinds) - _MOST_KINDS:,} other errors: see verdicts.csv.")
    failure = None if sweep.stopped else engine.halted
    if failure and ("error", one_line(str(failure), 700)) not in kinds:
        lines.append(str(failure))
    if engine.budget.reached:
        lines.append(
            "Stopped at the budget, with every reply stored. To go on from here, run again "
            f"with {budget_flag} {max(2 * engine.budget.limit, 0.01):g}, or any other sum."
        )
    return lines + _batch_lines(sweep)


def outcome_lines(sweep: Sweep, manifest: dict[str, Any]) -> list[str]:
    """Whether the run was cut short, and each gate's result."""
    lines = []
    if cut := manifest["incomplete"]:
        lines.append(
            f"The run holds {cut['held']:,} of {cut['planned']:,} verdicts: {cut['reason']}."
        )
    elif stop := manifest["stopped_early"]:
        lines.append(
            f"Stopped early, with {stop['held']:,} of {stop['planned']:,} verdicts: "
            f"{stop['reason']}."
        )
    if cut and sweep.stopped and sweep.engine.options.sends:
        received = sum(account.spent.requests for account in sweep.engine.accounts.values())
        lines.append(
            f"This run's {plural(received, 'reply', 'replies')} and all before are in the "
            "store. Run the same command to go on."
        )
    return lines + gate_lines(manifest["gates"])


def gate_lines(gates: Sequence[Mapping[str, Any]]) -> list[str]:
    words = {True: "holds", False: "FAILED", None: "UNDECIDED"}
    return [
        f"{gate['suite']}: {gate['name']} {words[gate['passed']]}: {gate['message']}"
        for gate in gates
    ]


def _batch_lines(sweep: Sweep) -> list[str]:
    pending = sweep.batches.pending() if sweep.batches else 0
    line = (
        f"Still running at the providers: {plural(pending, 'batch', 'batches')}. The same "
        "command reattaches; 'selfrec batches' lists and cancels them."
    )
    return [line] if pending else []


def _count(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def _dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if 0 < usd < 1:
        return f"${usd:.{max(4, 1 - math.floor(math.log10(usd)))}f}"
    return f"${usd:,.2f}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    table = [[one_line(cell, 60) for cell in row] for row in (header, *rows)]
    return in_columns(table, numbers=True)
