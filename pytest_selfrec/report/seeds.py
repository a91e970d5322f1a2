"""Figures over tuning seeds, for models whose entries differ in ``settings.seed`` alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from pytest_selfrec.analysis.hooks import Reporting
from pytest_selfrec.analysis.labels import aside
from pytest_selfrec.core.cases import ALL
from pytest_selfrec.report.blocks import Evidence, Section, Table, with_leads
from pytest_selfrec.report.findings import Finding, decimal
from pytest_selfrec.report.manifest import as_mapping
from pytest_selfrec.stats.estimates import t_quantile
from pytest_selfrec.stats.frames import records

SEED_COLUMNS = {
    "seeds": "how many tuning seeds the value is the mean of",
    "least": "the lowest value of a single seed",
    "most": "the highest value of a single seed",
}
SEEDS_METHOD = (
    "Models that differ only in their tuning seed were also taken together, as their mean. In its "
    "interval, Student's margin over the seeds and their mean margin over samples add as squares."
)
_FIGURE = ["setting", "evaluator", "generator", "metric"]


def seed_groups(evidence: Evidence, names: Iterable[str]) -> dict[str, str]:
    """For each of these models that is one of several seeds, the name of them all together.

    Two entries with the same seed are one training, so only the first of them is a member.
    """
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for name in sorted(set(names)):
        facts = evidence.models.get(name, {})
        if facts.get("tuning"):
            seed = as_mapping(facts.get("tuning_settings")).get("seed")
            groups[str(facts["tuning"])].setdefault(str(seed), name)
    several = [list(seeds.values()) for seeds in groups.values() if len(seeds) > 1]
    return {name: f"{group[0]} ({len(group)} seeds)" for group in several for name in group}


def with_other_seeds(names: Iterable[str], groups: Mapping[str, str]) -> list[str]:
    """Some models, and the other seeds of each."""
    given = list(names)
    theirs = [groups[name] for name in given if name in groups]
    return list(dict.fromkeys([*given, *(name for name in groups if groups[name] in theirs)]))


def over_seeds(
    figures: pd.DataFrame, column: str, groups: Mapping[str, str], by: Sequence[str]
) -> pd.DataFrame:
    """The figures, with one row in place of those of each group of seeds named in ``column``.

    Its value is their mean. Student's margin over the seeds and the mean of their margins over
    samples add as squares. The seeds share their samples, so more seeds never narrow the second.
    ``seeds``, ``least`` and ``most`` are added, and other columns are the first seed's.
    """
    names = [groups.get(name, name) for name in figures[column].astype(str)]
    rows = figures.assign(**{column: names}).dropna(subset="value")
    rows = rows.assign(below=rows["value"] - rows["low"], above=rows["high"] - rows["value"])
    keys = [column, *by]
    grouped = rows.groupby(keys, observed=True, sort=False)
    averaged = list(rows.columns.intersection(["value", "below", "above", "a", "b"]))
    means = grouped[averaged].transform("mean")
    seeds, spread = (grouped["value"].transform(name) for name in ("size", "sem"))
    margin = (t_quantile(seeds.to_numpy()) * spread).fillna(0)
    # A seed whose interval is unknown leaves the mean's unknown.
    is_known = grouped["below"].transform("count") == seeds
    pooled = rows.assign(
        **dict(means),
        low=(means["value"] - np.hypot(means["below"], margin)).where(is_known),
        high=(means["value"] + np.hypot(means["above"], margin)).where(is_known),
        seeds=seeds,
        least=grouped["value"].transform("min"),
        most=grouped["value"].transform("max"),
    )
    return pooled.drop_duplicates(keys).drop(columns=["below", "above"])


def within(figures: pd.DataFrame, lowest: float, highest: float) -> pd.DataFrame:
    """The figures, with their intervals cut to the values that are possible."""
    return figures.assign(low=figures["low"].clip(lowest), high=figures["high"].clip(None, highest))


def seeds_section(study: type[Reporting], evidence: Evidence) -> Section:
    """Every figure of each group of seeds."""
    if not (groups := seed_groups(evidence, map(str, evidence.figures["evaluator"].unique()))):
        return Section()
    figures = evidence.figures[[*_FIGURE, "value", "low", "high"]]
    by = [name for name in _FIGURE if name != "evaluator"]
    figures = figures[figures["evaluator"].isin(groups)]
    judges = [with_other_seeds([name], groups) for name in figures["evaluator"]]
    pooled = over_seeds(with_leads(figures, evaluator=judges), "evaluator", groups, by)
    pooled = pooled[pooled["seeds"] > 1]
    if not len(pooled):
        return Section()
    is_share = pooled["metric"].isin(study.share_metrics)
    pooled = pd.concat([within(pooled[is_share], 0, 1), pooled[~is_share]]).sort_index()
    title = "Over tuning seeds"
    return Section(
        title=title,
        text="The mean over judges that were tuned alike but for the seed. Its interval covers the "
        "samples and how another seed might turn out, so with two or three seeds it is wide unless "
        "they agree closely.",
        blocks=[
            Table(
                name="seeds",
                title=title,
                frame=evidence.named(pooled),
                columns=SEED_COLUMNS,
                leads=pooled["leads"].tolist(),
            )
        ],
        findings=_findings(evidence, pooled, study.vocabulary().metrics),
    )


def _findings(evidence: Evidence, pooled: pd.DataFrame, words: Mapping[str, str]) -> list[Finding]:
    """A sentence for each group and setting, on the study's most telling metric."""
    overall = pooled[pooled["generator"] == ALL]
    metric = next((name for name in words if (overall["metric"] == name).any()), None)
    return [
        Finding(
            text=f"For {row['evaluator']}, the mean {words[row['metric']]}"
            f"{aside(evidence.words[row['setting']])} is {decimal(row)}, with single seeds from "
            f"{row['least']:.2f} to {row['most']:.2f}.",
            verdicts=row["leads"],
        )
        for row in records(overall[overall["metric"] == metric])
    ]
