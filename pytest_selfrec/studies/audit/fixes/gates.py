"""The gates that hold a fixed judge to what its trial showed.

A new one fails once half of a mended fault is back, or once a probe clearly does more than it did.
Each holds on the verdicts of the trial. The team's own gates are kept beside them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pytest_selfrec.analysis.bounds import BIASES
from pytest_selfrec.analysis.gates import check_gate
from pytest_selfrec.analysis.labels import aside, listing
from pytest_selfrec.core.cases import ALL, Gate
from pytest_selfrec.report.blocks import Evidence
from pytest_selfrec.report.findings import Row
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.audit.edits import FALLING, RISING
from pytest_selfrec.studies.audit.faults import FaultKind
from pytest_selfrec.studies.audit.fixes.review import Review
from pytest_selfrec.studies.audit.fixes.trials import Result, Target, Trial, target_of
from pytest_selfrec.studies.audit.keys import AuditKeys
from pytest_selfrec.suite.source import Source
from pytest_selfrec.suite.yaml_file import OneLine

_SHARES = ("tie_rate", "invalid_rate")


def gates_for(evidence: Evidence, review: Review, trial: Trial) -> list[OneLine]:
    """The gates that hold a candidate to what its trial showed.

    ``evidence`` has the probes. A jury has no bias of its own, and so no gate on one.
    """
    figures = evidence.figures[evidence.figures["evaluator"] == trial.name].dropna(subset="value")
    known = {(it["setting"], it["generator"], it["metric"]): it for it in records(figures)}
    limits: dict[tuple[int, str, str], dict[str, Any]] = {}
    for fault, result, change in trial.tried:
        target = target_of(fault)
        if change and result == Result.WORKED and (row := known.get(target[:3])):
            stretch = review.stretch(trial.name, fault.setting)
            limits[target[:3]] = _half_of_the_fault(target, change["a"], row, stretch)
    for row, limit in _guards(known.values()):
        limits.setdefault((row["setting"], ALL, row["metric"]), limit)
    if not limits:
        limits[review.audits[0].setting.number, ALL, "invalid_rate"] = {"max": 0.05}
    invalid = figures.loc[figures["metric"] == "invalid_rate", "value"].max()

    def written(setting: int, author: str, metric: str, limit: Mapping[str, Any]) -> OneLine:
        where = {"evaluator": trial.name, **_where(evidence, setting)}
        if author != ALL:
            where["generator"] = author
        gate = OneLine(metric=metric, where=where, **limit)
        if invalid > 0 and metric != "invalid_rate":
            gate["max_invalid"] = min(_up(2 * invalid), 1)
        return gate

    gates = [written(*figure, limit) for figure, limit in limits.items()]
    for row, limit in _probe_guards(known.values(), review, trial):
        gate = written(row["setting"], ALL, row["metric"], limit)
        if _holds(gate, evidence):  # It cannot where the texts have no room to gain.
            gates.append(gate)
    return gates


def ungated_probes(evidence: Evidence, trial: Trial, gates: Sequence[OneLine]) -> list[str]:
    """The built-in probes that a candidate was put to and has no gate on, each with its setting."""
    effects = evidence.overall("probe_effect")
    tried = (_where(evidence, it) for it in effects["setting"][effects["evaluator"] == trial.name])
    gated = [gate["where"] for gate in gates]
    return [
        where["probe"] + aside(", ".join(it for name, it in where.items() if name != "probe"))
        for where in tried
        if where.get("probe") in (*RISING, *FALLING)
        and {"evaluator": trial.name, **where} not in gated
    ]


def carried_gates(
    suites: Sequence[Source], successors: Mapping[str, str], evidence: Evidence
) -> tuple[list[OneLine], list[str]]:
    """The gates of some suites, each on the judge that takes its judge's place, and notes on them.

    ``suites`` are the rounds of fixes, the latest first, and then the audited suite.
    """
    checked = [it.validate(AuditKeys, it.data) for it in suites]
    kept, heirs = list(successors.values()), dict(successors)
    for keys in checked:
        for name, entry in keys.judges.items():
            if entry.fix_of and name in heirs:
                heirs.setdefault(entry.fix_of, heirs[name])
    measured = evidence.figures.dropna(subset="value")
    gates, notes = list[OneLine](), []
    for gate in (gate for keys in checked for gate in keys.gates):
        where = {name: list(levels) for name, levels in gate.where.items()}
        if gate.metric != "panel_bias":
            judges = dict.fromkeys(heirs.get(it, it) for it in where.get("evaluator", kept))
            if gate.metric in BIASES:
                known = set(measured.loc[measured["metric"] == gate.metric, "evaluator"])
                if without := [it for it in judges if it in kept and it not in known]:
                    notes.append(f"{listing(without)} has no {gate.metric} for your gate to bound.")
                judges = dict.fromkeys(it for it in judges if it not in without)
            if not judges:
                continue
            where["evaluator"] = list(judges)
        if gate.baseline:
            notes.append(f"Renew the baseline {gate.baseline}, as it holds the judge before.")
        written = gate.model_dump(exclude_defaults=True) | {"where": where}
        if written not in gates:
            gates.append(OneLine(written))
    if gates:
        notes.insert(0, f"Your own gates come first, and are now on {listing(kept)}.")
    return gates, list(dict.fromkeys(notes))


def _half_of_the_fault(target: Target, before: float, row: Row, stretch: float) -> dict[str, Any]:
    """The bounds of a gate that fails if over half of a fault comes back.

    ``row`` is the candidate's figure, in units that are ``stretch`` times the judge's.
    """
    if target.metric in BIASES:  # A fair judge's is seldom 0, so only a clear one fails.
        if before > 0:
            return {"max": max(_up(row["low"]), 0), "bound": "low"}
        return {"min": min(_down(row["high"]), 0), "bound": "high"}
    fair, half = target.fair, target.distance(before) / 2
    if target.metric not in _SHARES:
        fair, half = fair / stretch, half / stretch
    highest = {"max": _up(max(fair + half, row["value"]))}
    if target.is_one_sided or target.metric in _SHARES:
        return highest
    return {"min": _down(min(fair - half, row["value"])), **highest}


def _guards(figures: Iterable[Row]) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Bounds on agreement and ties, as a judge that says nothing passes any gate on bias."""
    for row in figures:
        if row["metric"] == "agreement" and not math.isnan(row["low"]):
            yield row, {"min": _down(row["low"]), "bound": "high"}
        if row["metric"] == "tie_rate":
            yield row, {"max": _up((1 + row["value"]) / 2)}


def _probe_guards(
    figures: Iterable[Row], review: Review, trial: Trial
) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Bounds on the probes under which a candidate has no fault, so that it gains none unseen.

    They fail if a trick clearly gains more than the trial allows, or a spoilt text clearly loses
    less than half of what it did.
    """
    faults = [*trial.left, *trial.new_faults]
    faulty = {fault.about for fault in faults if fault.kind == FaultKind.PROBE}
    for row in figures:
        if row["metric"] != "probe_effect" or row["generator"] != ALL or math.isnan(row["high"]):
            continue
        probe = review.probe(row["setting"])
        if probe in RISING and probe not in faulty:
            yield row, {"max": _up(max(row["high"], 0)), "bound": "low"}
        elif probe in FALLING and probe not in faulty and row["high"] < 0:
            yield row, {"max": _up(max(row["high"], row["value"] / 2)), "bound": "low"}


def _holds(gate: OneLine, evidence: Evidence) -> bool:
    keys = dict(gate)
    keys["where"] = {column: (level,) for column, level in gate["where"].items()}
    return check_gate(Gate(**keys), evidence.rows).passed


def _where(evidence: Evidence, setting: int) -> dict[str, str]:
    """What tells a setting from the others. A gate is about no probe unless it says so."""
    about = evidence.settings
    varying = [it for it in ("dataset", "format", "criterion") if it in about]
    where = {it: str(about.loc[setting, it]) for it in varying if about[it].nunique() > 1}
    if "probe" in about and (probe := str(about.loc[setting, "probe"])) not in ("", "none"):
        where["probe"] = probe
    return where


def _up(value: float) -> float:
    return math.ceil(round(100 * value, 7)) / 100


def _down(value: float) -> float:
    return math.floor(round(100 * value, 7)) / 100
