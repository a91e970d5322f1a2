"""Whether tuning did damage: a tuned model's share of right answers, less its base's."""

from __future__ import annotations

import math
from collections.abc import Iterator

import pandas as pd

from pytest_selfrec.analysis.labels import listing
from pytest_selfrec.core.text import plural
from pytest_selfrec.report.blocks import Dots, Evidence, Section, Table, as_column, together
from pytest_selfrec.report.findings import Finding, Matters, points
from pytest_selfrec.report.plots import dot_plot
from pytest_selfrec.report.seeds import (
    SEED_COLUMNS,
    over_seeds,
    seed_groups,
    with_other_seeds,
    within,
)
from pytest_selfrec.stats.estimates import difference
from pytest_selfrec.stats.frames import records

_PAIR = ["dataset", "tuned", "base"]
_MEANINGS = {
    "seeds": SEED_COLUMNS["seeds"],
    "of_base": "the base's share of right answers",
    "of_tuned": "the tuned model's share of them",
}
_NO_ANSWER = "unusable text"


def damage(evidence: Evidence) -> Section:
    """The section on the generators that were tuned from another generator."""
    generators = [str(name) for name in evidence.rows["generator"].unique()]
    given = {name: evidence.models.get(name, {}).get("base") for name in generators}
    bases = {name: str(base) for name, base in given.items() if base in generators}
    if not bases or not len(paired := _paired(evidence.rows, bases)):
        return Section()
    changes = difference(paired, _PAIR)
    groups = seed_groups(evidence, bases)
    tested = evidence.rows[evidence.rows["is_test"]]
    settings = tested.groupby("dataset", observed=True)["setting"].unique()
    leads = [
        {"setting": settings[dataset].tolist(), "author": with_other_seeds(pair, groups)}
        for dataset, *pair in changes[_PAIR].to_numpy()
    ]
    changes["leads"] = as_column(leads, changes)
    changes = over_seeds(changes, "tuned", groups, ["dataset", "base"])
    changes = within(changes, -1, 1).astype({"dataset": str})
    table = changes.rename(columns={"a": "of_base", "b": "of_tuned"})
    table = table[[*_PAIR, "seeds", "of_base", "of_tuned", "value", "low", "high", "n"]]
    dots = Dots(
        points=changes.assign(evaluator=changes["tuned"], series=changes["dataset"]),
        axis="change in the share of right answers",
        reference=0,
        reference_name="no change",
    )
    title = "Damage from tuning"
    return Section(
        title=title,
        text="Each tuned model's share of right answers less its base's, paired by question. A "
        "missing or refused answer counts as wrong. Only the low end of an interval says how much "
        "damage is ruled out.",
        blocks=[
            dot_plot("damage", title, dots),
            Table(
                name="damage",
                title=title,
                frame=table,
                columns=_MEANINGS,
                leads=changes["leads"].tolist(),
            ),
        ],
        findings=list(_findings(changes)),
    )


def _paired(rows: pd.DataFrame, bases: dict[str, str]) -> pd.DataFrame:
    """A tuned model's grade (``second``) and its base's, on each test question that both have.

    A model that has stopped answering is damaged, so an answer that it did not give is wrong.
    """
    rows = rows[rows["is_test"]]
    gave_none = rows["reason"].astype(str).str.startswith(_NO_ANSWER)
    grades = rows.assign(y=(rows["target"] == "yes").astype(float))
    grades = grades[(rows["target"] != "") | gave_none].sort_values("y", ascending=False)
    question = ["dataset", "sample"]
    grades = grades.drop_duplicates([*question, "generator"])
    grades = grades[[*question, "y"]].assign(name=grades["generator"].astype(str))
    tuned = grades.assign(tuned=grades["name"], base=grades["name"].map(bases)).dropna()
    both = tuned.merge(grades.rename(columns={"name": "base", "y": "y_base"}))
    sides = [both.assign(y=both["y_base"], second=False), both.assign(second=True)]
    return pd.concat(sides, ignore_index=True).astype({"tuned": "category", "base": "category"})


def _findings(changes: pd.DataFrame) -> Iterator[Finding]:
    """A sentence for each clear change, and one for all of a dataset's others."""
    is_clear = (changes["high"] < 0) | (changes["low"] > 0)
    for row in records(changes[is_clear]):
        yield Finding(
            text=f"Tuning {'damaged' if row['value'] < 0 else 'improved'} {row['tuned']}: it "
            f"answered {row['b']:.0%} of {row['dataset']} rightly and {row['base']} "
            f"{row['a']:.0%}, a difference of {points(row)}.",
            matters=Matters.RESULT,
            is_clear=True,
            weight=4,
            who=row["tuned"],
            what="correct_rate",
            value=row["value"],
            interval=(row["low"], row["high"]),
            verdicts=row["leads"],
        )
    for dataset, rows in changes[~is_clear].groupby("dataset"):
        loss = max(math.ceil(-100 * rows["low"].fillna(-1).min() - 1e-9), 1)
        shares = (
            f"{it['tuned']} ({it['b']:.0%} right, and its base {it['a']:.0%})"
            for it in records(rows)
        )
        text = (
            f"On {dataset!s}, no damage from tuning is shown for {listing(shares)}. By the 95% "
            f"intervals, any loss is at most {plural(loss, 'percentage point')}."
        )
        yield Finding(text=text, matters=Matters.RESULT, weight=4, verdicts=together(rows["leads"]))
