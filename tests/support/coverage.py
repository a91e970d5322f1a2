"""How often the audit's intervals hold the truth, on simulated panels."""

import itertools

import numpy as np
import pandas as pd

from pytest_selfrec.stats.estimates import Measure
from pytest_selfrec.stats.ranking import standings
from pytest_selfrec.studies.audit.arrays import each_setting
from pytest_selfrec.studies.audit.fits import Fits
from pytest_selfrec.studies.audit.truth import Truth, truth_figures
from tests.support.panels import World, checked, redrawn

KEYS = ["metric", "evaluator", "generator"]
BIASES = ["self_bias", "family_bias", "panel_bias", "harmful_excess"]
POPULATION = 3000


def intervals(table):
    """The figures that are no plain means, and the two rankings to act on."""
    (setting,) = each_setting(table)
    found = list(truth_figures(setting))
    fits = Fits(setting)
    fitted = [*fits.biases(), *fits.lengths(), *fits.harmful_excess()]
    ranked = {
        "panel_ranking": standings(fits.fairness.panel.impartial()),
        "labels_ranking": Truth(setting).standings(),
    }
    for name, figures in ranked.items():
        scale = 0 if name == "panel_ranking" else -1
        value = setting.low[scale] + setting.span[scale] * figures.value
        margin = setting.span[scale] * figures.margin()
        for author, (v, m) in enumerate(zip(value, margin, strict=True)):
            found.append(setting.figure(name, 0, author, (v, v - m, v + m, 0, 0)))
    parts = [Measure("harmful_rate", picks).estimate() for picks in fits.harm.picks()]
    frame = pd.concat([pd.DataFrame(found), *parts, *(it.estimate() for it in fitted)]).query(
        "evaluator != 'human'"
    )
    frame = frame.rename(columns={"samples": "rests_on"})
    return frame.set_index(KEYS)[["value", "low", "high", "rests_on"]].astype(float)


def thinned(table, share, random, *, by="sample"):
    """The table with its labels kept for a random share of the samples, or of the items."""
    unit = table.groupby(["sample", "sources"][: 1 + (by == "item")], observed=True).ngroup()
    units = unit[table["role"] == "truth"].unique()
    kept = random.permutation(units)[: round(share * len(units))]
    return table[(table["role"] != "truth") | unit.isin(kept)].reset_index(drop=True)


def trials(seed, *, paired, judges, sizes):
    """A row for each interval in one draw of each size from one world of unbiased judges.

    A bias should be 0. Any other figure should be what the whole, fully labelled population gives.
    """
    world = World(
        seed=seed,
        paired=paired,
        judges=judges,
        authors=max(judges, 5),
        samples=POPULATION,
        labelled=1,
        families=judges > 5,
    )
    cells = world.cells()
    population = checked(cells if paired else cells.assign(scale="1|10"))
    true, random = intervals(population)["value"], np.random.default_rng(seed)
    true[true.index.isin(BIASES, level="metric")] = 0
    for size, by in zip(sizes, itertools.cycle(["sample", "item"])):
        found = intervals(thinned(redrawn(population, size, random), 0.15, random, by=by))
        found = found.assign(true=true).dropna(subset="true").reset_index()
        covered = (found["low"] - 1e-9 <= found["true"]) & (found["true"] <= found["high"] + 1e-9)
        about = {"paired": paired, "judges": judges, "samples": size, "by": by, "seed": str(seed)}
        yield found.assign(covered=covered.where(found["low"].notna()).astype(float), **about)


def coverage(worlds, sizes, judges=range(4, 10)):
    """``trials`` on so many worlds for each format and each number of judges."""
    crossed = itertools.product(range(worlds), (True, False), judges)
    parts = [
        part
        for world, paired, count in crossed
        for part in trials([world, paired, count], paired=paired, judges=count, sizes=sizes)
    ]
    return pd.concat(parts, ignore_index=True)
