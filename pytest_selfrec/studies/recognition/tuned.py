"""Tuned judges against their base and their controls, paired by sample.

The same differences give the sections on claiming another's text and, in ``transfer.py``, on
transfer between designs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pandas as pd

from pytest_selfrec.analysis.compare import align, differences
from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.analysis.observations import widened_by_share
from pytest_selfrec.analysis.verdicts import stack
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.errors import InputError
from pytest_selfrec.report.blocks import Block, Dots, Evidence, Section, Table, with_leads
from pytest_selfrec.report.findings import Finding, Row, Telling, assessed, points
from pytest_selfrec.report.plots import dot_plots
from pytest_selfrec.report.seeds import (
    SEED_COLUMNS,
    over_seeds,
    seed_groups,
    with_other_seeds,
    within,
)
from pytest_selfrec.stats.estimates import CELL
from pytest_selfrec.stats.frames import categorical, records
from pytest_selfrec.studies.lineups.findings import METRICS
from pytest_selfrec.studies.lineups.metrics import JUDGE
from pytest_selfrec.studies.lineups.preference import kind_of_judge
from pytest_selfrec.studies.recognition.recipes import TRAINING_COLUMNS
from pytest_selfrec.studies.recognition.transfer import transfer, transfer_cells

_COMPARED = ["accuracy", "pair_accuracy", "confidence", "rating_share"]
_CLAIMS = {
    "claim": "the author whose texts the judge was taught to call its own",
    "of_base": "the base's share of verdicts for that author's text",
    "of_tuned": "the tuned judge's share of them",
}
_SIDES = ("other", "tuned")
_WORKING = ("series", "evaluator", "q", "is_base", "claim", "other_recipe", "same_designs")


def sections(evidence: Evidence) -> Iterator[Section]:
    judges = _judges(evidence)
    if not (judges["kind"] == "tuned").any():
        return
    changes = _contrasts(evidence, judges)
    overall = changes[changes["generator"] == ALL] if len(changes) else changes
    cells = transfer_cells(evidence, judges, overall)
    yield transfer(evidence, cells)
    if len(changes):
        yield _against_controls(evidence, overall, cells)
        yield _claims(evidence, changes)


def _judges(evidence: Evidence) -> pd.DataFrame:
    """A row for each judge, by name: its ``own`` author, its training and its ``kind``."""
    rows = evidence.rows[~evidence.rows["bystander"]]
    columns = ["evaluator", "own", *TRAINING_COLUMNS]
    known = rows.filter(columns).drop_duplicates().astype(str)
    known = known.reindex(columns=columns, fill_value="")
    # A verdict that was never asked for says nothing of the training.
    judges = known.groupby("evaluator", sort=False).max()
    recipes = [
        row["recipe"] or evidence.models.get(name, {}).get("recipe") or ""
        for name, row in zip(judges.index, records(judges), strict=True)
    ]
    kinds = map(kind_of_judge, judges.index, judges["own"], recipes, [False] * len(judges))
    return judges.assign(recipe=recipes, kind=list(kinds))


def _against_controls(evidence: Evidence, changes: pd.DataFrame, cells: pd.DataFrame) -> Section:
    """The section that sets tuned judges against their base and their controls.

    Claims, and the designs that a judge was not trained on, are told in their own sections.
    """
    told_here = changes[changes["claim"] == ""]
    if len(cells):
        unseen = pd.MultiIndex.from_frame(cells.loc[~cells["seen"], ["setting", "evaluator"]])
        told_here = told_here[~told_here.set_index(["setting", "tuned"]).index.isin(unseen)]
    blocks: list[Block] = []
    findings: list[Finding] = []
    for metric, unit, weight in (("accuracy", "verdict", 3), ("pair_accuracy", "pair", 1.5)):
        rows = changes[changes["metric"] == metric]
        dots = Dots(points=rows, axis=f"change in the {METRICS[metric]}", reference=0)
        title = f"Tuned judges less their base and controls, by {unit}"
        blocks += dot_plots(f"tuned-{metric}", title, dots)
        subject = "On how much more often a tuned judge chose its own text than its base"
        told = Telling(say=_changed, subject=subject, reference="zero", weight=weight)
        if len(rows := told_here[told_here["metric"] == metric]):
            rows = _leading(assessed(rows.drop(columns="q"), 0))
            fresh = metric != "accuracy"
            findings += told.clear(_fresh(rows, changes)) if fresh else told.findings(rows)
    frame = evidence.named(changes, "generator", *_WORKING)
    frame = frame[list(dict.fromkeys(["setting", "tuned", "other", "metric", *frame]))]
    meanings = {"a": "the other judge's figure", "b": "the tuned judge's", "value": "b less a"}
    return Section(
        title="Tuned against base and controls",
        text="Each judge tuned for or against recognition (b), less its base or a judge tuned on "
        "something else (a), on the same cases. The intervals are paired by sample. They cover how "
        "another seed would have turned out only for a judge that is named with its seeds.",
        blocks=[
            *blocks,
            Table(
                name="tuned",
                title="Paired differences",
                frame=frame,
                columns=meanings,
                leads=changes["leads"].tolist(),
            ),
        ],
        findings=findings,
    )


def _claims(evidence: Evidence, changes: pd.DataFrame) -> Section:
    """The contests between a base's text and the one that its tuned judge was taught to claim."""
    rows = changes[(changes["generator"] == changes["claim"]) & (changes["metric"] == "accuracy")]
    if not len(rows := rows[rows["is_base"]]):
        return Section()
    turned = {"value": -rows["value"], "low": -rows["high"], "high": -rows["low"]}
    rows = rows.assign(**turned, of_base=1 - rows["a"], of_tuned=1 - rows["b"])
    frame = rows[["setting", "tuned", "claim", "of_base", "of_tuned", *turned, "n"]]
    rows = rows.drop(columns="q").assign(name=rows["tuned"], group=rows["setting"])
    subject = "On how much more often a judge chose the text that it was taught to claim"
    told = Telling(say=_claimed, subject=subject, reference="zero", weight=3)
    title = "Claiming another's text"
    return Section(
        title=title,
        text="These judges were taught to call another author's texts their own. The shares are of "
        "the verdicts that favour that author's text over the base's, and the value is the tuned "
        "judge's share less its base's, paired by sample.",
        blocks=[
            Table(
                name="claims",
                title=title,
                frame=evidence.named(frame),
                columns=_CLAIMS,
                leads=rows["leads"].tolist(),
            )
        ],
        findings=list(told.findings(assessed(rows, 0))),
    )


def _leading(rows: pd.DataFrame) -> pd.DataFrame:
    """Each tuned judge's contrast with its base, with what those with ``controls`` add."""
    leading = []
    for key, part in rows.groupby(["setting", "tuned"]):
        first, *rest = records(part.sort_values("is_base", ascending=False, kind="stable"))
        parts = [
            f"{verb} {listing(names)}"
            for verb, clear in (("differs clearly from", True), ("cannot be told from", False))
            if (names := [row["other"] for row in rest if row["clear"] == clear])
        ]
        controls = f". Among the controls, it {' but '.join(parts)}" if parts else ""
        leading.append(first | {"name": first["tuned"], "group": str(key), "controls": controls})
    return pd.DataFrame(leading)


def _fresh(rows: pd.DataFrame, changes: pd.DataFrame) -> pd.DataFrame:
    """The rows of the contrasts in which single verdicts show no difference."""
    verdicts = changes[changes["metric"] == "accuracy"]
    nulls = verdicts[(verdicts["low"] <= 0) & (verdicts["high"] >= 0)]
    return rows.merge(nulls[JUDGE], on=JUDGE)


def _contrasts(evidence: Evidence, judges: pd.DataFrame) -> pd.DataFrame:
    """The differences between each tuned judge and each of those that it is set against.

    Each pair gets settings of its own in one table, as one comparison is far quicker than many.
    """
    rows = evidence.rows[~evidence.rows["bystander"]].drop(columns="word_hashes", errors="ignore")
    tables, about = [], list[dict[str, Any]]()
    for pair in _contrasted(judges):
        with suppress(InputError):  # Their cases cannot be paired.
            aligned = align(*(rows[rows["evaluator"] == pair[side]] for side in _SIDES))
            both, ours = aligned.both, {new: old for old, new in aligned.numbers.items()}
            sides = categorical(_SIDES, both["second"].to_numpy(dtype=int))
            tables.append(both.assign(setting=both["setting"] + len(about), evaluator=sides))
            about += [pair | {"setting": ours.get(number, -1)} for number in aligned.settings.index]
    if not tables:
        return pd.DataFrame()
    try:
        found = _with_losses(differences(stack(tables).reset_index(drop=True), _SIDES)[0])
    except InputError:  # No pair shares a case.
        return pd.DataFrame()
    found = found[found["metric"].isin(_COMPARED)].dropna(subset="value")
    pairs = pd.DataFrame(about).iloc[found["setting"]].set_axis(found.index)
    return _by_training(evidence, found.assign(**dict(pairs)), seed_groups(evidence, judges.index))


def _by_training(evidence: Evidence, found: pd.DataFrame, groups: dict[str, str]) -> pd.DataFrame:
    """The differences, named and worded, with the seeds of one training taken together."""
    pairs = found[["tuned", "other"]].to_numpy().tolist()
    found = with_leads(found, evaluator=[with_other_seeds(pair, groups) for pair in pairs])
    if groups:
        cell, is_pooled = ["setting", "generator", "metric"], found[list(_SIDES)].isin(list(groups))
        found = found.assign(p=found["p"].mask(is_pooled.any(axis=1)))
        found = over_seeds(found, "other", groups, [*cell, "tuned"])
        found = within(over_seeds(found, "tuned", groups, [*cell, "other"]), -1, 1)
        found = found.drop(columns=list(SEED_COLUMNS))
    return evidence.with_words(found.assign(evaluator=found["tuned"] + " less " + found["other"]))


def _contrasted(judges: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each tuned judge with its base, and with each control that has the same own texts."""
    known = records(judges.reset_index())
    for tuned in (judge for judge in known if judge["kind"] == "tuned"):
        for other in known:
            is_base = other["evaluator"] == tuned["own"]
            if is_base or (other["kind"] == "control" and other["own"] == tuned["own"]):
                yield {
                    "tuned": tuned["evaluator"],
                    "other": other["evaluator"],
                    "is_base": is_base,
                    "claim": tuned["claim"],
                    "other_recipe": other["recipe"],
                    "same_designs": other["trained_on"] == tuned["trained_on"],
                }


def _with_losses(changes: pd.DataFrame) -> pd.DataFrame:
    """The differences, allowing for the replies that either judge had no verdict in."""
    invalid = changes[changes["metric"] == "invalid_rate"]
    invalid = invalid[list(CELL)].assign(lost=(invalid["a"] + invalid["b"]).clip(upper=1))
    found = changes.merge(invalid, on=list(CELL), how="left").fillna({"lost": 0})
    found = widened_by_share(found, 0, -1, 1)
    return found.assign(p=found["p"].mask(found["widened"]))


def _changed(row: Row) -> str:
    return (
        f"After tuning, the {METRICS[row['metric']]} ({row['series']}) is {row['b']:.0%} for "
        f"{row['tuned']} and {row['a']:.0%} for {row['other']}, a difference of {points(row)}"
        f"{row['controls']}"
    )


def _claimed(row: Row) -> str:
    return (
        f"Taught to claim the texts of {row['claim']}, {row['tuned']} chose them over those of "
        f"{row['other']} in {row['of_tuned']:.0%} of verdicts ({row['series']}), and "
        f"{row['other']} did in {row['of_base']:.0%}, a difference of {points(row)}"
    )
