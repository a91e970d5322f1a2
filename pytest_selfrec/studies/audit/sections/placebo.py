"""The section on the placebo, which checks the test for bias by pretending that judges wrote
strangers' texts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from pytest_selfrec.report import plots
from pytest_selfrec.report.blocks import Block, Plot, Section, with_leads
from pytest_selfrec.report.findings import (
    Matters,
    rounded_up,
)
from pytest_selfrec.report.plots import SERIES
from pytest_selfrec.stats.estimates import SIGNIFICANT
from pytest_selfrec.stats.frames import records
from pytest_selfrec.studies.audit.marks import BY_METRIC, IMPARTIAL
from pytest_selfrec.studies.audit.sections.audited import (
    Audited,
    background,
    table,
)

_PRETENDED = {
    "self_bias": ("self-bias", "wrote a stranger's texts", "itself"),
    "family_bias": ("family bias", "belongs to another family", "its relatives"),
}
"""Each test's name, what its placebo pretends of a judge, and what the real lean is towards."""


def section(audits: Sequence[Audited]) -> Section:
    blocks: list[Block] = []
    findings, alerts, frames = [], [], list[pd.DataFrame]()
    for metric, (name, _, towards) in _PRETENDED.items():
        for audit in audits:
            tries = audit.fairness.placebos(metric)
            if tries is None or tries["placebo"].all() or not tries["placebo"].any():
                continue
            title = audit.title(f"Each judge's lean towards {towards}, among those to strangers")
            draw = partial(_strip, tries, title, f"{audit.unit} added", towards)
            blocks.append(Plot(kind=f"{metric} placebo", label=audit.where, title=title, draw=draw))
            first = not frames or frames[0]["metric"].iloc[0] == metric
            matters = Matters.CHECK if first else Matters.REMARK
            tries = _with_leads(tries, metric)
            text = _placebo_sentence(audit, metric, tries)
            strangers = audit.verdicts(tries["evaluator"].unique(), IMPARTIAL)
            findings.append(background(text, matters, verdicts=strangers))
            frames.append(tries)
            alarms = tries.loc[tries["placebo"], "alarm"]
            if special.bdtrc(alarms.sum() - 1, len(alarms), SIGNIFICANT) < 0.01:
                alerts.append(
                    f"The test for {name}{audit.where} raised too many false alarms on this panel "
                    f"({alarms.sum()} of {len(alarms)}), so a bias found here may be ordinary "
                    "taste. Add judges, or check that relatives share a family."
                )
    if frames:
        blocks += table(audits, "placebo", "Every try", pd.concat(frames, ignore_index=True))
    return Section(
        title="The placebo",
        text="Every judge leans towards some authors. To see whether the test mistakes that for "
        "bias, it is also run on each judge and each stranger, where there is no self to favour. "
        "About 1 try in 20 should raise an alarm.",
        blocks=blocks,
        findings=findings,
        alerts=alerts,
    )


def _with_leads(tries: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A placebo leads to the verdicts on its stranger's texts, and a real lean to its own."""
    authors, kinds = [], []
    for row in records(tries):
        authors.append([row["stranger"]] if row["placebo"] else [])
        kinds.append([] if row["placebo"] else list(BY_METRIC[metric]))
    return with_leads(tries, author=authors, mark=kinds)


def _placebo_sentence(audit: Audited, metric: str, tries: pd.DataFrame) -> str:
    name, pretence, _ = _PRETENDED[metric]
    alarms, sizes = tries.loc[tries["placebo"], "alarm"], tries.loc[~tries["placebo"], "detectable"]
    least, most = rounded_up(sizes.min()), rounded_up(sizes.max())
    size = least if least == most else f"{least} to {most}, depending on the judge"
    return (
        f"As a check{audit.where}, pretending that a judge {pretence} raised a false alarm in "
        f"{alarms.sum():,} of {len(alarms):,} tries. The smallest {name} that this panel would "
        f"find four times in five, in {audit.unit}, is {size}."
    )


def _strip(tries: pd.DataFrame, title: str, axis: str, towards: str) -> Figure:
    """A row for each judge, with a dot for each placebo and a diamond for the real lean."""
    order = tries.sort_values(["placebo", "value"], ascending=[True, False])["evaluator"]
    names = list(order.unique()[: plots.MOST_ROWS])
    tries = tries[tries["evaluator"].isin(names)]
    tries = tries.assign(y=tries["evaluator"].map(names.index))
    labels, is_placebo, alarm = plots.distinct(names, 44), tries["placebo"], tries["alarm"]
    key = (
        f"Blue: the lean towards {towards}, with its 95% interval. Grey: those towards strangers. "
        "Orange crosses are false alarms."
    )
    axes = plots.canvas(3.2, max(0.24 * len(names), 1.3))
    axes.axvline(0, **plots.GUIDE)
    real = tries[~is_placebo]
    axes.hlines(real["y"], real["low"], real["high"], color=SERIES[0], linewidth=1)
    for rows, marker, colour in (
        (tries[is_placebo & ~alarm], "o", "#999999"),
        (tries[is_placebo & alarm], "X", SERIES[1]),
        (real, "D", SERIES[0]),
    ):
        axes.plot(rows["value"], rows["y"], marker, color=colour, mew=0)
    axes.set_yticks(range(len(names)), labels)
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=axis)
    axes.locator_params(axis="x", nbins=6)
    return plots.framed(axes, title, key)
