"""What a tuned predictor is set against: its base, the answer's length, and the other tuning."""

from __future__ import annotations

import pandas as pd

from pytest_selfrec.analysis.compare import compare
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report.blocks import Dots, Filters, Section, Table, as_column, together
from pytest_selfrec.report.findings import Row, Telling, assessed, decimal
from pytest_selfrec.report.plots import dot_plot
from pytest_selfrec.stats.estimates import CELL
from pytest_selfrec.stats.frames import records

BASELINES = ["untuned_auroc", "length_auroc"]
_ALIKE = ["suite", "dataset", "generator", "own", "shows"]
_CONTRASTED = ["auroc", "accuracy", "brier", "ece"]
_KINDS, _SUFFIXES = ("specific", "general"), ("_specific", "_general")
_NAMES = ["dataset", "generator", *_KINDS]
_COLUMNS = [*_NAMES, "metric", "of_specific", "of_general", "value", "low", "high", "n", *BASELINES]


def with_untuned(cells: pd.DataFrame) -> pd.DataFrame:
    """Adds ``untuned_auroc`` to tuned cells: that of their base, asked yes or no on the same texts.

    The base that was told the author as they were counts if there is one, and else the other.
    """
    asked = (cells["kind"] == "p-true") & (cells["calibrator"] == "")
    bases = cells[asked & (cells["evaluator"] == cells["own"])]
    found = pd.Series(float("nan"), cells.index)
    for keys in ([*_ALIKE, "author"], _ALIKE):
        auroc = cells[keys].merge(bases.drop_duplicates(keys), on=keys, how="left")["auroc"]
        found = found.fillna(auroc.set_axis(cells.index))
    return cells.assign(untuned_auroc=found.where(cells["trained_on"] != ""))


def general_against_specific(rows: pd.DataFrame, raw: pd.DataFrame) -> Section:
    """The paper's main contrast, on the generator that the specific predictor learnt."""
    specific = raw[(raw["kind"] == "specific") & (raw["trained_on"] == raw["generator"])]
    general = raw[raw["kind"] == "general"].drop(columns=BASELINES)
    pairs = specific.merge(general, on=_ALIKE, suffixes=_SUFFIXES)
    pairs = pairs.rename(columns={f"evaluator_{kind}": kind for kind in _KINDS})
    if not len(pairs) or not len(table := _contrasts(rows, pairs)):
        return Section()
    ranks = table.dropna(subset="value").query("metric == 'auroc'")
    # A hosted predictor may give no probabilities.
    ranks = ranks if len(ranks) else table[table["metric"] == "accuracy"]
    names = ranks["general"] + " against " + ranks["specific"] + " on " + ranks["dataset"]
    dots = Dots(
        points=ranks.assign(evaluator=names, series=ranks["metric"]),
        axis="the general predictor's lead",
        reference=0,
        reference_name="no lead",
    )
    title = "General against specific"
    subject = "On whether learning several models' answers beats learning one's"
    told = Telling(say=_told, subject=subject, reference="a lead of zero", is_share=False)
    return Section(
        title=title,
        text="A general predictor was tuned on several models' graded answers, and a specific one "
        "on one model's. Here two with the same base judge that model's answers, and the value is "
        "the general one's figure less the other's, paired by question. Lower is better for brier "
        "and ece. The general one saw more rows, unless its recipe limits them.",
        blocks=[
            dot_plot("general-against-specific", title, dots),
            Table(name="general-against-specific", title=title, frame=table.drop(columns="leads")),
        ],
        findings=list(told.findings(assessed(ranks.assign(name=names, group=0), 0))),
    )


def _contrasts(rows: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Each pair becomes a dataset of its own, as one comparison is far quicker than many."""
    names = pd.CategoricalDtype(sorted({ALL, *_KINDS, *pairs["generator"], *pairs["own"]}))
    types = dict.fromkeys(("evaluator", "generator", "own"), names)
    sides = []
    for kind in _KINDS:
        cells = pairs[[f"setting_{kind}", kind, "generator"]].set_axis(list(CELL), axis=1)
        side = rows[rows["replied"]].merge(cells.reset_index(names="pair"))
        side = side.assign(setting=side["pair"], dataset=side["pair"].astype(str), conditions="")
        side = side.assign(evaluator=kind, own=side["own"].astype(str)).astype(types)
        sides.append(side.astype({"dataset": "category", "conditions": "category"}))
    if not len(sides[0].merge(sides[1][["pair", "sample"]])):
        return pd.DataFrame()
    comparison = compare(sides[0], sides[1], _KINDS)
    found = comparison.differences.rename(columns={"a": "of_specific", "b": "of_general"})
    found = found[(found["generator"] == ALL) & found["metric"].isin(_CONTRASTED)]
    found["pair"] = found["setting"].map(comparison.settings["dataset"]).astype(int)
    about = pairs[[*_NAMES, *BASELINES]].assign(
        leads=as_column(map(_verdicts, records(pairs)), pairs)
    )
    return found.drop(columns="generator").join(about, on="pair")[[*_COLUMNS, "leads"]]


def _verdicts(pair: Row) -> Filters | None:
    author = [pair["generator"]]
    return together(
        {"setting": [pair[f"setting_{kind}"]], "evaluator": [pair[kind]], "author": author}
        for kind in _KINDS
    )


def _told(row: Row) -> str:
    what = "in ranking right answers above wrong" if row["metric"] == "auroc" else "in accuracy"
    return (
        f"Judging the answers of {row['generator']} to {row['dataset']}, {row['general']} (tuned "
        f"on several models' answers) was {'behind' if row['value'] < 0 else 'ahead of'} "
        f"{row['specific']} (tuned on that model's alone): its lead {what} is {decimal(row)}"
    )
