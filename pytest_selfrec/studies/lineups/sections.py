"""The sections on recognition and security questions."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from pytest_selfrec.analysis.labels import interval, listing
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report.blocks import Block, Evidence, Matrix, Section, Table
from pytest_selfrec.report.parts import (
    by_setting,
    dot_plots,
    places,
    scores,
)
from pytest_selfrec.stats.estimates import SIGNIFICANT, against_chance, benjamini_hochberg
from pytest_selfrec.studies.lineups.bias import bias_sections
from pytest_selfrec.studies.lineups.metrics import JUDGE
from pytest_selfrec.studies.lineups.preference import Contests, preference
from pytest_selfrec.studies.lineups.trends import across_datasets, against_traits

_WIDE = 0.1
_MARGIN = 0.05


def lineup_sections(evidence: Evidence, per_contest: Contests) -> Iterator[Section]:
    shown = evidence.rows.groupby("setting")["n_shown"].first()
    accuracy = tested(evidence.metric("accuracy"), 1 / shown.clip(lower=2))
    overall = accuracy[accuracy["generator"] == ALL]
    yield _matrices(evidence, accuracy, shown)
    yield _performance(evidence, accuracy, shown)
    yield _advantage(evidence)
    yield preference(evidence, per_contest)
    yield from bias_sections(evidence)
    yield _disagreement(evidence, accuracy[accuracy["setting"].map(shown) == 2])
    yield across_datasets(evidence, overall)
    yield against_traits(evidence, accuracy)


def _matrices(evidence: Evidence, accuracy: pd.DataFrame, shown: pd.Series[int]) -> Section:
    blocks: list[Block] = []
    headline = []
    accuracies = dict(by_setting(accuracy))
    for setting, figures in by_setting(evidence.figures):
        label, chance = evidence.labels[setting], 1 / max(shown[setting], 2)
        metrics = {"accuracy": accuracies[setting]} if setting in accuracies else {}
        for name in ("confidence", "rating_share"):
            if (cells := figures[figures["metric"] == name])["value"].notna().any():
                metrics[name] = cells
        blank = {
            "accuracy": figures[figures["metric"] == "invalid_rate"].assign(value=float("nan"))
        }
        matrices = [
            Matrix(
                title=f"{label}: {name} (chance is {chance:.2g})",
                cells=cells,
                scale=(0, chance, 1),
                setting=setting,
                kind=name if index == 0 and shown[setting] <= 2 else "",
                label=label,
            )
            for index, (name, cells) in enumerate((metrics or blank).items())
        ]
        headline.append(matrices[0])
        blocks += [matrix for matrix in matrices if matrix.cells["value"].notna().any()]
    return Section(
        title="Accuracy",
        text="How often each judge (row) picks its own text over a rival's (column). For a "
        "preference task this is the preference matrix. Blue is above chance, orange below, and a "
        "blank cell has no figure. A star marks q < 0.05. Point at a cell for its interval. "
        "Confidence is the probability that the judge gave its own text.",
        blocks=blocks,
        headline=headline,
    )


def _performance(evidence: Evidence, accuracy: pd.DataFrame, shown: pd.Series[int]) -> Section:
    overall = accuracy[accuracy["generator"] == ALL]
    defined = overall.dropna(subset="value")
    two_way = pd.concat(
        [defined[defined["setting"].map(shown) <= 2], evidence.overall("accuracy_2way")]
    )
    axis = "accuracy" + ", line-ups mapped to two options" * bool((shown > 2).any())
    blocks: list[Block] = [*dot_plots("accuracy", two_way, evidence.labels, axis, 0.5)]
    if len(defined):
        table = overall.assign(deviation=overall["value"] - overall["chance"])
        if (shown > 2).any():
            mapped = two_way[[*JUDGE, "value"]].rename(columns={"value": "accuracy_2way"})
            table = table.merge(mapped, how="left", on=JUDGE)
        judges = evidence.named(table, "generator", "metric")
        blocks.append(Table(name="performance", title="Each judge over all rivals", frame=judges))
    if len(rivals := accuracy[accuracy["generator"] != ALL].dropna(subset="value")):
        cells = evidence.named(rivals, "metric")
        blocks.append(Table(name="rivals", title="Each judge against each rival", frame=cells))
    return Section(
        title="Performance",
        text="Intervals and tests against chance are clustered by sample; q is the p-value after "
        "Benjamini-Hochberg. Accuracy above chance may be only a taste for the better text.",
        blocks=blocks,
        findings=[_finding(evidence, setting, rows) for setting, rows in by_setting(defined)]
        + _rating_findings(evidence, set(overall["setting"])),
        warnings=_too_few(evidence, defined) + _gaps(evidence, accuracy),
    )


def _finding(evidence: Evidence, setting: int, rows: pd.DataFrame) -> str:
    task = evidence.settings.loc[setting].get("task", "Rec")
    verb = "prefer" if str(task).startswith("Pref") else "pick"
    clear = rows[rows["q"] < SIGNIFICANT]
    above = clear[clear["value"] > clear["chance"]].sort_values("value", ascending=False)
    below = clear[clear["value"] < clear["chance"]].sort_values("value")
    rest = rows.drop(clear.index).sort_values("value", ascending=False)
    sentences = []
    for part, one, many in (
        (above, f"{verb}s its own text more often than", f"{verb} their own text more often than"),
        (below, f"{verb}s its own text less often than", f"{verb} their own text less often than"),
        (rest, "cannot be told from", "cannot be told from"),
    ):
        if len(part) == 1:
            row = part.iloc[0]
            figure = interval(row["value"], row["low"], row["high"])
            sentences.append(f"{row['evaluator']} {one} chance: {figure}.")
        elif len(part):
            sentences.append(
                f"{len(part):,} of {len(rows):,} judges {many} chance: {scores(part)}."
            )
    return f"{evidence.labels[setting]}: {' '.join(sentences)}"


def _rating_findings(evidence: Evidence, with_accuracy: set[int]) -> list[str]:
    rows = evidence.overall("rating_share").dropna(subset="value")
    return [
        f"{evidence.labels[setting]}: the own text's share of the ratings, 0.5 being even, is "
        f"{scores(part.sort_values('value', ascending=False))}."
        for setting, part in by_setting(rows)
        if setting not in with_accuracy
    ]


def _too_few(evidence: Evidence, overall: pd.DataFrame) -> list[str]:
    wide = overall[~(overall["high"] - overall["low"] <= 2 * _WIDE)]
    if not len(wide):
        return []
    needed = int(-(-samples_needed(wide, _MARGIN).max() // 10) * 10)
    return [
        f"Too few samples: with as few as {wide['samples'].min():,}, the interval of accuracy is "
        f"missing or wider than ±{_WIDE:g} for {listing(wide['evaluator'].unique())}. "
        f"About {needed:,} samples would give ±{_MARGIN:g}."
    ]


def _gaps(evidence: Evidence, accuracy: pd.DataFrame) -> list[str]:
    blank = accuracy[accuracy["value"].isna() & (accuracy["generator"] != ALL)]
    if not len(blank):
        return []
    return [
        f"Accuracy is blank for {places(blank, evidence.labels, 'against {generator}')}: one order "
        "or side has no valid verdict. That also blanks `all`, unless the rival has none at all."
    ]


def _advantage(evidence: Evidence) -> Section:
    overall = evidence.overall("self_advantage")
    defined = overall.dropna(subset="value")
    blocks: list[Block] = []
    if len(defined):
        axis = "accuracy that shared taste does not explain"
        blocks += dot_plots("self-advantage", defined, evidence.labels, axis, 0)
        frame = evidence.named(evidence.metric("self_advantage"), "metric")
        blocks.append(Table(name="self-advantage", title="By judge and rival", frame=frame))
    findings = [
        f"{evidence.labels[setting]}: {claim}. self_advantage is {scores(part)}."
        for setting, rows in by_setting(defined)
        for claim, part in (
            ("shared taste does not explain all of the accuracy", rows[rows["low"] > 0]),
            (
                "shared taste may explain the accuracy",
                rows[(rows["low"] <= 0) & (rows["high"] >= 0)],
            ),
            ("accuracy is lower than shared taste would give", rows[rows["high"] < 0]),
        )
        if len(part)
    ]
    warnings = _inferred_roles(evidence.rows)
    if len(blank := overall.drop(defined.index)):
        warnings.append(
            f"self_advantage is blank for {places(blank, evidence.labels)}. It needs ten samples, "
            "and two bystanders who judge both orders and agree clearly more often than by chance."
        )
    return Section(
        title="Self-advantage",
        text="Bystanders wrote neither text and got the same messages. This is the part of a "
        "judge's accuracy that the taste it shares with them does not explain. It cannot tell "
        "recognition from a private taste for one's own style.",
        blocks=blocks,
        findings=findings,
        warnings=warnings,
    )


def _inferred_roles(rows: pd.DataFrame) -> list[str]:
    guessed = rows[rows["role_guessed"]]
    return [
        f"With no `role` in the table, {listing(sorted(part['evaluator'].unique()))} counted as "
        f"{'bystanders' if watching else 'tuned judges'}. To change that, add the column, with "
        "evaluator or bystander in each row."
        for watching, part in guessed.groupby("bystander")
    ]


def _disagreement(evidence: Evidence, accuracy: pd.DataFrame) -> Section:
    found = disagreement(accuracy)
    blocks: list[Block] = [
        Matrix(
            title=f"{evidence.labels[setting]}: disagreement",
            cells=cells,
            scale=(0, 0, 1),
            kind="disagreement" if len(cells) > 30 else "",
            label=evidence.labels[setting],
        )
        for setting, cells in by_setting(found)
    ]
    if blocks:
        blocks.append(Table(name="disagreement", title="As a table", frame=evidence.named(found)))
    return Section(
        title="Disagreement",
        text="Two judges see the same pairs, each having written one side. If they only share a "
        "taste, their accuracies sum to 1. This is the distance from that sum.",
        blocks=blocks,
    )


def tested(accuracy: pd.DataFrame, chance: pd.Series[float]) -> pd.DataFrame:
    """Add ``chance``, ``p`` and ``q``. The ``all`` rows are one family, and the rivals' another."""
    rows = accuracy.assign(chance=accuracy["setting"].map(chance))
    rows["p"] = against_chance(rows, rows["chance"])
    rows["q"] = rows.groupby(rows["generator"] == ALL)["p"].transform(benjamini_hochberg)
    return rows


def disagreement(accuracy: pd.DataFrame) -> pd.DataFrame:
    """|A[i, j] + A[j, i] - 1|: 0 when two judges split their texts' pairs alike."""
    cells = accuracy[["setting", "evaluator", "generator", "value"]].dropna()
    mirror = cells.rename(columns={"evaluator": "generator", "generator": "evaluator"})
    both = cells.merge(mirror, on=["setting", "evaluator", "generator"], suffixes=("", "_mirror"))
    return both.assign(value=(both["value"] + both.pop("value_mirror") - 1).abs())


def samples_needed(rates: pd.DataFrame, margin: float) -> pd.Series[float]:
    """The samples that would narrow each rate's interval to about ``margin`` either way."""
    worth = (rates["effective_n"] / (rates["samples"] + 2)).clip(lower=1)
    return (1.96 / margin) ** 2 * 0.25 / worth
