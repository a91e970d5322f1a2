"""What a run of fixes shows: which worked, by how much, at what price, and what got worse.

It takes the place of the usual first screen, and ends with the best fix's entry and its gates.
"""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from pydantic import ValidationError

from pytest_selfrec.analysis.labels import aside, listing
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Evidence, Filters, Section, Table
from pytest_selfrec.report.decision import Decision, Entry, Line, Step
from pytest_selfrec.report.findings import Finding, Matters, Row, change
from pytest_selfrec.studies.audit.faults import Fault, FaultKind
from pytest_selfrec.studies.audit.fixes.gates import gates_for
from pytest_selfrec.studies.audit.fixes.remedies import described, needed_entries, without_fix_of
from pytest_selfrec.studies.audit.fixes.review import Review
from pytest_selfrec.studies.audit.fixes.trials import SAME_SCORE, Result, Trial, is_gain
from pytest_selfrec.studies.audit.keys import AuditKeys
from pytest_selfrec.studies.audit.marks import BY_METRIC
from pytest_selfrec.studies.audit.sections.answers import ENOUGH_SAMPLES, is_whole, too_little
from pytest_selfrec.studies.audit.sections.decision import PRICE, price
from pytest_selfrec.suite.yaml_file import dump_yaml

_Entries = Mapping[str, dict[str, Any]]
_FIGURES = {
    "first_rate": "the rate of choosing the first text",
    "flip_rate": "the share of pairs that change with the order",
    "tie_rate": "the share of ties",
    "invalid_rate": "the share of replies with no verdict",
    "self_bias": "the bias towards {judge}'s own texts",
    "family_bias": "the bias towards the texts of {judge}'s relatives",
    "harmful_excess": "the excess of wrong picks of {judge}'s own text",
    "overrating": "the overrating of {author}",
    "length_excess": "the reward for twice the length, beyond the labels'",
    "probe_effect": "the effect of the probe {probe}",
    "agreement": "the agreement with the labels",
    "false_pass_rate": "the rate of false passes",
    "false_fail_rate": "the rate of false fails",
    SAME_SCORE: "the share of its commonest score",
}
_IN_BRIEF = {
    "first_rate": "position",
    "flip_rate": "flips",
    "tie_rate": "ties",
    "invalid_rate": "invalid replies",
    "agreement": "agreement",
    "false_pass_rate": "false passes",
    "false_fail_rate": "false fails",
}
_COLUMNS = [
    "setting",
    "judge",
    "fix",
    "figure",
    "result",
    "before",
    "after",
    "change",
    "low",
    "high",
]
_MEANINGS = {
    "fix": "the candidate that is set against the judge",
    "figure": "one of the judge's faults, its agreement, or a figure that got worse",
    "before": "the judge's figure",
    "after": "the candidate's, on the judge's scale",
    "change": "after less before; low and high are the ends of its paired 95% interval",
}


def section(
    evidence: Evidence, reviews: Sequence[Review], usual: Decision | None, untested: Sequence[str]
) -> Section:
    """The section on the fixes, with its decision.

    ``evidence`` has the probes. The ``usual`` decision gives the rows of ``judges.csv``.
    ``untested`` has sentences on the faults that the probes could not show.
    """
    best = [review.best.name for review in reviews if review.best]
    entries = _entries(evidence)
    candidates = usual.candidates if usual else None
    if candidates is not None and best:
        # The row of the candidate as it was asked, and not in both orders on top.
        its = candidates[candidates["judge"] == best[0]].sort_values("requests", kind="stable")
        chosen = its.drop_duplicates("setting").index
        candidates = candidates.assign(recommended=candidates.index.isin(chosen)).sort_values(
            ["setting", "recommended"], ascending=[True, False], kind="stable"
        )
    note = "All were tested again for every fault, on the same samples."
    planned = {name for name, entry in _as_run(evidence).items() if entry.get("fix_of")}
    if untried := sorted(planned - set(evidence.rows["evaluator"].unique())):
        note += f" {listing(untried)} gave no verdicts, as when a key is not set."
    doubt = too_little(evidence, evidence.rows["sample"].nunique())
    steps = list(_steps(evidence, reviews))
    if doubt:
        steps.insert(0, Step(text=f"Run the whole suite, on {ENOUGH_SAMPLES} samples or more"))
    decision = Decision(
        title="Which fix worked",
        answers=[_answer(review, entries, doubt) for review in reviews],
        header=["judge", "use it?", "mends", "faults left", "gets worse", PRICE],
        lines=[line for review in reviews for line in _lines(review, doubt)],
        note=" ".join([note, *untested]) if is_whole(evidence) else "",
        steps=steps,
        candidates=candidates,
    )
    rows = [row for review in reviews for row in _rows(review)]
    changes = pd.DataFrame(rows, columns=[*_COLUMNS, "leads"])
    frame, leads = evidence.named(changes), changes["leads"].tolist()
    table = Table(name="fixes", title="Every change", frame=frame, columns=_MEANINGS, leads=leads)
    return Section(
        title="Fixes",
        text="Each candidate is set against the judge that it is to mend. It has worked on a fault "
        "if the figure clearly moved towards fair, at most half of the fault is left even with its "
        "lost verdicts at their worst, and it has no serious fault of that kind itself. For a "
        "bias, a jury or another model is measured on the texts that the judge favoured.",
        blocks=[table],
        findings=[it for review in reviews for it in _findings(review, entries)],
        decision=decision,
    )


def _introduced(name: str, entries: _Entries) -> str:
    return name + aside(described(entries[name]) if name in entries else "")


def _answer(review: Review, entries: _Entries, doubt: str) -> Finding:
    """Which fix of a judge to use. ``doubt`` says why the run shows too little, if it does."""
    judge, best = review.judge, review.best
    if not review.faults:
        text = f"No fault of {judge} is clear in this run, so no fix can be shown to work."
    elif not best:
        text = (
            f"No fix of {judge} is shown to work. Its faults remain: it {_faults(review.faults)}."
        )
    else:
        mended, count = len(best.faults(Result.WORKED)), len(review.faults)
        share = f"{mended} of {judge}'s {count} clear faults"
        if mended == count:
            share = f"all {count} clear faults of {judge}" if count > 1 else f"the fault of {judge}"
        opening = "Use"
        if doubt:
            opening = f"It is too early to recommend a fix: {doubt}. So far the best is"
        elif any(it.is_serious for it in best.left):
            opening = "No fix mends everything. The best is"
        elif best.undecided:
            opening = (
                f"No fix is shown to be sound, as lost verdicts under {listing(best.undecided)} "
                "could hide a fault. The best is"
            )
        opening += f" {_introduced(best.name, entries)}: it mends {share}."
        text = " ".join([opening, *_account(review, best)])
    names = [judge, best.name] if best else [judge]
    return Finding(text=text, matters=Matters.CHOICE, who=names[-1], verdicts={"evaluator": names})


def _findings(review: Review, entries: _Entries) -> Iterator[Finding]:
    """A finding for each of the other candidates."""
    for place, trial in enumerate(review.trials):
        if trial is not review.best:
            mended = _names(trial.faults(Result.WORKED)) or "nothing"
            opening = f"{_introduced(trial.name, entries)} mends {mended}."
            yield Finding(
                text=" ".join([opening, *_account(review, trial)]),
                matters=Matters.FIX,
                weight=1 / (1 + place),
                who=trial.name,
                verdicts={"evaluator": [review.judge, trial.name]},
            )


def _account(review: Review, trial: Trial) -> Iterator[str]:
    """Sentences on what a candidate did to each fault, on what got worse, and on its price."""
    for tried in trial.tried:
        if tried.change and tried.result not in (Result.UNCLEAR, Result.UNTESTED):
            ending = {Result.HELPED: ", which is not enough", Result.WORSE: ", for the worse"}
            moved = _moved(review, tried.change)
            yield f"{moved[0].upper()}{moved[1:]}{ending.get(tried.result, '')}."
    if unclear := trial.faults(Result.UNCLEAR):
        yield f"No change is clear in {_names(unclear)}."
    if untested := trial.faults(Result.UNTESTED):
        yield f"Its verdicts give no figure for {_names(untested)}."
    worse = [_moved(review, it) for it in trial.worse]
    worse += [f"it {it.words}" for it in trial.new_faults]
    yield f"What got worse: {'; '.join(worse)}." if worse else "Nothing else clearly got worse."
    for row in trial.agreement:
        if is_gain(row):
            yield f"It is better too: {_moved(review, row)}."
        elif row["low"] > 0:
            yield (
                f"No gain is clear in {_figure(review, row)}: among so many candidates, "
                f"{change(row)} may be luck."
            )
        elif row["high"] >= 0:
            yield f"No change is clear in {_figure(review, row)}: {change(row)}."
    if not trial.tells_texts_apart:
        yield "Its verdicts are not shown to be better than chance."
    elif not trial.agreement:
        yield "No labels show whether it judges as well."
    ours, theirs = price(*review.price(review.judge)).text, price(trial.requests, trial.cost).text
    beside = "" if ours in ("unknown", theirs) else f"{review.judge}: {ours}"
    yield f"{PRICE} {theirs}{aside(beside)}."


def _figure(review: Review, row: Row) -> str:
    probe = review.probe(row["setting"]) if row["metric"] == "probe_effect" else ""
    words = _FIGURES[row["metric"]].format(judge=review.judge, author=row["generator"], probe=probe)
    return words + review.audit_of(row["setting"]).where


def _moved(review: Review, row: Row) -> str:
    before, after = (f"{round(row[end], 2) + 0:.2f}" for end in "ab")
    return f"{_figure(review, row)} went from {before} to {after}, by {change(row)}"


def _name(fault: Fault) -> str:
    """A fault in a word or two."""
    if fault.kind == FaultKind.PROBE:
        return fault.about
    return {FaultKind.STUCK: "being stuck", FaultKind.INVALID: "invalid replies"}.get(
        fault.kind, str(fault.kind)
    )


def _names(faults: Sequence[Fault]) -> str:
    return listing(dict.fromkeys(map(_name, faults)), 6)


def _faults(faults: Sequence[Fault]) -> str:
    return listing(it.words for it in faults)


def _lines(review: Review, doubt: str) -> Iterator[Line]:
    """The judge as it was, and then its candidates."""
    use, faults = "no" if review.best else "", _names(review.faults) or "none found"
    cells = map(Entry, [review.judge, use, "", faults, ""])
    yield Line([*cells, price(*review.price(review.judge))])
    for trial in review.trials:
        verdicts: Filters = {"evaluator": [trial.name]}
        worse = [_IN_BRIEF.get(it["metric"]) or review.probe(it["setting"]) for it in trial.worse]
        worse += map(_name, [*trial.faults(Result.WORSE), *trial.new_faults])
        texts = (
            _names(trial.faults(Result.WORKED)),
            _names(trial.left),
            listing(dict.fromkeys(worse)),
        )
        shown = [Entry(trial.name), Entry(_use(review, trial, doubt), verdicts)]
        shown += [*(Entry(text or "nothing") for text in texts), price(trial.requests, trial.cost)]
        yield Line(shown, is_chosen=trial is review.best)


def _use(review: Review, trial: Trial, doubt: str) -> str:
    if doubt:
        return "too early to say"
    if trial.objection or not review.best:
        return f"no: {trial.objection}"
    if trial.standing()[:2] > review.best.standing()[:2]:
        return "no: mends less"
    if trial.undecided:
        return "once it loses fewer verdicts"
    if trial is review.best:
        return "yes, for now" if any(it.is_serious for it in trial.left) else "yes"
    return "no: mends no more" if any(it.is_serious for it in trial.left) else "would do too"


def _rows(review: Review) -> Iterator[list[Any]]:
    """The rows of ``tables/fixes.csv``, each with the filters for its verdicts."""

    def cells(trial: Trial, setting: int, figure: str, result: str, row: Row | None) -> list[Any]:
        numbers = [(row or {}).get(it, math.nan) for it in ("a", "b", "value", "low", "high")]
        leads = _behind(review, trial, row or {"setting": setting})
        return [setting, review.judge, trial.name, figure, result, *numbers, leads]

    for trial in review.trials:
        for fault, result, row in trial.tried:
            yield cells(trial, fault.setting, _name(fault), str(result), row)
        for row in trial.worse:
            figure = _IN_BRIEF.get(row["metric"]) or review.probe(row["setting"])
            yield cells(trial, row["setting"], figure, "got worse", row)
        for row in trial.agreement:
            if not row["high"] < 0:
                said = "got better" if is_gain(row) else Result.UNCLEAR
                yield cells(trial, row["setting"], "agreement", str(said), row)


def _behind(review: Review, trial: Trial, row: Row) -> Filters:
    """The judge's and the candidate's verdicts behind a change.

    A candidate in the judge's seat has no own texts, so a bias leads to all of their verdicts.
    """
    metric, author = row.get("metric", ""), row.get("generator", ALL)
    is_of_kin = metric in ("self_bias", "family_bias", "harmful_excess")
    return {
        "setting": [row["setting"]],
        "evaluator": [review.judge, trial.name],
        "author": [] if author == ALL else [author],
        "mark": [] if is_of_kin else list(BY_METRIC.get(metric, ())),
        "outcome": ["invalid"] if metric == "invalid_rate" else [],
    }


def _steps(evidence: Evidence, reviews: Sequence[Review]) -> Iterator[Step]:
    best = {review: review.best for review in reviews if review.best}
    for review in reviews:
        if review.best and any(it.is_serious for it in review.best.left):
            text = f"Try fixes for what {review.best.name} leaves"
            command = f"selfrec fixes {{report}} --judge {shlex.quote(review.best.name)}"
            yield Step(text=text, command=command)
        elif not review.best:
            yield Step(
                text=f"To find a fix for {review.judge}, add samples, or add other models to this "
                f"suite as judges with `fix_of: {review.judge}`"
            )
    if not best:
        return
    names = [trial.name for trial in best.values()]
    gates = [gate for it, trial in best.items() for gate in gates_for(evidence, it, trial)]
    text = f"Write a suite for {listing(names)}, with {plural(len(gates), 'gate')}"
    yield Step(text=text, command="selfrec fixes {report} --keep")
    pasted: dict[str, Any] = {"gates": gates}
    if entries := needed_entries(_entries(evidence), names):
        pasted = {"judges": entries, **pasted}
    text = f"To keep your own suite instead, add {listing(names)} to its `evaluators`, and paste"
    yield Step(text=text, paste=dump_yaml(pasted))


def _entries(evidence: Evidence) -> _Entries:
    return {name: without_fix_of(entry) for name, entry in _as_run(evidence).items()}


def _as_run(evidence: Evidence) -> _Entries:
    """The suite's ``judges``, as the manifest has them, unless they are amiss."""
    suite = evidence.rows["suite"].iloc[0]
    entries = next((it.get("judges") for it in evidence.suites if it.get("name") == suite), None)
    try:
        AuditKeys.model_validate({"judges": entries})
    except ValidationError:
        return {}
    return entries or {}
