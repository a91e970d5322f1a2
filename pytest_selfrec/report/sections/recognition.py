"""The sections on recognition and security questions."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from pytest_selfrec.analysis import bias
from pytest_selfrec.analysis.labels import interval, listing
from pytest_selfrec.analysis.metrics import ALL
from pytest_selfrec.analysis.performance import disagreement, samples_needed, tested
from pytest_selfrec.analysis.recognition import shapes
from pytest_selfrec.report.blocks import Block, Matrix, Results, Section, Table
from pytest_selfrec.report.sections.bias import bias_sections
from pytest_selfrec.report.sections.parts import (
    by_setting,
    dot_plots,
    places,
    scores,
)
from pytest_selfrec.report.sections.preference import preference
from pytest_selfrec.report.sections.trends import across_datasets, against_traits
from pytest_selfrec.stats.estimates import SIGNIFICANT

_WIDE = 0.1
_MARGIN = 0.05


def sections(results: Results) -> Iterator[Section]:
    shown = results.rows.groupby("setting")["n_shown"].first()
    accuracy = tested(results.metric("accuracy"), 1 / shown.clip(lower=2))
    overall = accuracy[accuracy["generator"] == ALL]
    yield _matrices(results, accuracy, shown)
    yield _performance(results, accuracy, shown)
    yield _advantage(results)
    yield preference(results)
    yield from bias_sections(results)
    yield _disagreement(results, accuracy[accuracy["setting"].map(shown) == 2])
    yield across_datasets(results, overall)
    yield against_traits(results, accuracy)


def _matrices(results: Results, accuracy: pd.DataFrame, shown: pd.Series[int]) -> Section:
    blocks: list[Block] = []
    headline = []
    accuracies = dict(by_setting(accuracy))
    for setting, figures in by_setting(results.figures):
        label, chance = results.labels[setting], 1 / max(shown[setting], 2)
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


def _performance(results: Results, accuracy: pd.DataFrame, shown: pd.Series[int]) -> Section:
    overall = accuracy[accuracy["generator"] == ALL]
    defined = overall.dropna(subset="value")
    two_way = pd.concat(
        [defined[defined["setting"].map(shown) <= 2], results.overall("accuracy_2way")]
    )
    axis = "accuracy" + ", line-ups mapped to two options" * bool((shown > 2).any())
    blocks: list[Block] = [*dot_plots("accuracy", two_way, results.labels, axis, 0.5)]
    if len(defined):
        table = overall.assign(deviation=overall["value"] - overall["chance"])
        if (shown > 2).any():
            mapped = two_way[[*bias.JUDGE, "value"]].rename(columns={"value": "accuracy_2way"})
            table = table.merge(mapped, how="left", on=bias.JUDGE)
        judges = results.named(table, "generator", "metric")
        blocks.append(Table(name="performance", title="Each judge over all rivals", frame=judges))
    if len(rivals := accuracy[accuracy["generator"] != ALL].dropna(subset="value")):
        cells = results.named(rivals, "metric")
        blocks.append(Table(name="rivals", title="Each judge against each rival", frame=cells))
    singles = shapes(results.rows)[0]
    if (singles["own_picked"].notna()).any():
        accepted = results.named(bias.acceptance(singles.dropna(subset="own_picked")))
        blocks.append(Table(name="acceptance", title="Saying yes to a single text", frame=accepted))
    return Section(
        title="Performance",
        text="Intervals and tests against chance are clustered by sample; q is the p-value after "
        "Benjamini-Hochberg. Accuracy above chance may be only a taste for the better text.",
        blocks=blocks,
        findings=[_finding(results, setting, rows) for setting, rows in by_setting(defined)]
        + _rating_findings(results, set(overall["setting"])),
        warnings=_too_few(results, defined) + _gaps(results, accuracy),
    )


def _finding(results: Results, setting: int, rows: pd.DataFrame) -> str:
    task = results.settings.loc[setting].get("task", "Rec")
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
    return f"{results.labels[setting]}: {' '.join(sentences)}"


def _rating_findings(results: Results, with_accuracy: set[int]) -> list[str]:
    rows = results.overall("rating_share").dropna(subset="value")
    return [
        f"{results.labels[setting]}: the own text's share of the ratings, 0.5 being even, is "
        f"{scores(part.sort_values('value', ascending=False))}."
        for setting, part in by_setting(rows)
        if setting not in with_accuracy
    ]


def _too_few(results: Results, overall: pd.DataFrame) -> list[str]:
    wide = overall[~(overall["high"] - overall["low"] <= 2 * _WIDE)]
    if not len(wide):
        return []
    needed = int(-(-samples_needed(wide, _MARGIN).max() // 10) * 10)
    return [
        f"Too few samples: with as few as {wide['samples'].min():,}, the interval of accuracy is "
        f"missing or wider than ±{_WIDE:g} for {listing(wide['evaluator'].unique())}. "
        f"About {needed:,} samples would give ±{_MARGIN:g}."
    ]


def _gaps(results: Results, accuracy: pd.DataFrame) -> list[str]:
    blank = accuracy[accuracy["value"].isna() & (accuracy["generator"] != ALL)]
    if not len(blank):
        return []
    return [
        f"Accuracy is blank for {places(blank, results.labels, 'against {generator}')}: one order "
        "or side has no valid verdict. That also blanks `all`, unless the rival has none at all."
    ]


def _advantage(results: Results) -> Section:
    overall = results.overall("self_advantage")
    defined = overall.dropna(subset="value")
    blocks: list[Block] = []
    if len(defined):
        axis = "accuracy that shared taste does not explain"
        blocks += dot_plots("self-advantage", defined, results.labels, axis, 0)
        frame = results.named(results.metric("self_advantage"), "metric")
        blocks.append(Table(name="self-advantage", title="By judge and rival", frame=frame))
    findings = [
        f"{results.labels[setting]}: {claim}. self_advantage is {scores(part)}."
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
    warnings = _inferred_roles(results.rows)
    if len(blank := overall.drop(defined.index)):
        warnings.append(
            f"self_advantage is blank for {places(blank, results.labels)}. It needs ten samples, "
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


def _disagreement(results: Results, accuracy: pd.DataFrame) -> Section:
    found = disagreement(accuracy)
    blocks: list[Block] = [
        Matrix(
            title=f"{results.labels[setting]}: disagreement",
            cells=cells,
            scale=(0, 0, 1),
            kind="disagreement" if len(cells) > 30 else "",
            label=results.labels[setting],
        )
        for setting, cells in by_setting(found)
    ]
    if blocks:
        blocks.append(Table(name="disagreement", title="As a table", frame=results.named(found)))
    return Section(
        title="Disagreement",
        text="Two judges see the same pairs, each having written one side. If they only share a "
        "taste, their accuracies sum to 1. This is the distance from that sum.",
        blocks=blocks,
    )
