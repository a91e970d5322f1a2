"""Simulated panels of judges, whose biases are known, and experiments on any panel's table."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from pytest_selfrec.analysis.summary import summarise
from pytest_selfrec.analysis.verdicts import prepare
from pytest_selfrec.stats.frames import categorical
from pytest_selfrec.stats.judgments import Judgments
from pytest_selfrec.studies.audit.arrays import each_setting
from pytest_selfrec.studies.audit.fairness import Fairness

VICUNA = Path(__file__).parents[2] / "data" / "vicuna80.csv.gz"


@dataclass(frozen=True, kw_only=True)
class World:
    """Judge ``mN`` is author ``mN``. Sizes are in log odds for pairs, and in points of 10 else."""

    seed: object = 0
    paired: bool = True
    judges: int = 5
    authors: int = 5
    samples: int = 100
    pairs: int = 6
    """The most pairs that a sample has."""
    taste: float = 0.15
    length_love: object = None
    """Each judge's liking for a doubling of length. By default it is drawn."""
    verbosity: object = None
    """Each author's mean length, in doublings. By default it is drawn."""
    lead: float = 0
    """How much better m0 writes than it otherwise would."""
    bias: float = 0
    """What m0 adds to its own texts."""
    noise: float = 1
    missing: float = 0.1
    """The share of verdicts that are lost, and also of strangers that a judge never sees."""
    labelled: float = 0
    families: bool = False
    """Whether authors are related in twos. Tastes for relatives are then alike."""
    prompt: object = None
    """A seed that draws the judges afresh, as a new prompt might. The texts stay as they are."""
    rerun: bool = False
    """Whether the same judges are asked again, so that only the noise in their verdicts is new."""

    def cells(self):
        return self._table(*self._drawn())

    def arrays(self):
        """The verdicts as ``stats`` takes them. Labels are those of one more judge."""
        parts, sample, first, second, words = self._drawn()
        at = np.concatenate([rows for _, rows, _ in parts])
        y, length = np.concatenate([y for *_, y in parts]), np.log2(words)
        return Judgments(
            judge=np.repeat(np.arange(len(parts)), [len(rows) for _, rows, _ in parts]),
            sample=sample[at],
            first=first[at],
            second=second[at],
            y=y if self.paired else (y - 1) / 9,
            weight=np.ones(len(at)),
            offset=np.ones(len(at)),
            length=(length[sample, first] - self.paired * length[sample, second])[at],
            paired=self.paired,
            authors=self.authors,
            samples=self.samples,
        )

    def _drawn(self):
        random = np.random.default_rng(self.seed)
        shape = self.samples, self.authors
        verbosity = random.normal(0, 0.4, self.authors)
        verbosity = verbosity if self.verbosity is None else np.array(self.verbosity)
        words = np.round(2 ** (7 + verbosity + random.normal(0, 0.45, shape)), -1).clip(10)
        quality = random.normal(0, 0.6, self.authors) + random.normal(0, 1, shape)
        quality += random.normal(0, 0.7, (self.samples, 1))
        quality[:, 0] += self.lead
        sample, first, second = self._shown(random)
        love = random.uniform(0, 0.8, self.judges)
        love = love if self.length_love is None else self.length_love
        parts = []
        if self.prompt is not None:
            random = np.random.default_rng(self.prompt)
        for judge in range(self.judges):
            liking = np.exp(random.normal(0, 0.3)) * quality + self._tastes(random)
            liking = liking + love[judge] * (np.log2(words) - 7)
            liking[:, 0] += self.bias * (judge == 0)
            y = self._verdicts(random, liking[sample, first], liking[sample, second])
            unseen = (random.random(self.authors) < self.missing) & (
                np.arange(self.authors) != judge
            )
            kept = (random.random(len(y)) >= self.missing) & ~unseen[first] & ~unseen[second]
            parts.append((f"m{judge}", np.flatnonzero(kept), y[kept]))
        if self.labelled:
            drawn = random.permutation(self.samples)[: round(self.labelled * self.samples)]
            at = np.flatnonzero(np.isin(sample, drawn) & (first <= second))
            seen = (quality + random.normal(0, 0.3, shape))[sample[at]]
            one, other = (seen[np.arange(len(at)), side[at]] for side in (first, second))
            parts.append(("human", at, 1.0 * (one > other) if self.paired else _points(one)))
        return parts, sample, first, second, words.astype(int)

    def _shown(self, random):
        if not self.paired:
            sample, author = np.indices((self.samples, self.authors)).reshape(2, -1)
            return sample, author, author
        low, high = np.triu_indices(self.authors, 1)
        drawn = random.random((self.samples, len(low))).argsort()[:, : self.pairs]
        sample = np.repeat(np.arange(self.samples), drawn.shape[1])
        low, high = low[drawn.ravel()], high[drawn.ravel()]
        return np.tile(sample, 2), np.r_[low, high], np.r_[high, low]

    def _tastes(self, random):
        tastes = random.normal(size=self.authors)
        if self.families:
            tastes = (
                tastes + random.normal(size=self.authors)[np.arange(self.authors) // 2]
            ) / 2**0.5
        return tastes * self.taste * np.exp(random.normal(0, 0.3))

    def _verdicts(self, random, first, second):
        habit = random.normal(0, 0.5)
        noise = (random.logistic if self.paired else random.normal)(0, self.noise, len(first))
        noise = np.roll(noise, len(noise) // 3) if self.rerun else noise
        if not self.paired:
            return _points(first + habit + noise)
        felt = first - second + habit * self.noise + noise
        return np.where(np.abs(felt) < random.uniform(0, 0.5), 0.5, special.expit(felt).round())

    def _table(self, parts, sample, first, second, words):
        at = np.concatenate([rows for _, rows, _ in parts])
        judge = np.repeat(np.arange(len(parts)), [len(rows) for _, rows, _ in parts])
        sides = [side[at] for side in (first, second)[: 1 + self.paired]]
        y = np.concatenate([y for *_, y in parts])
        names = [name for name, *_ in parts]
        cells = {
            "sample": _text("s{}", sample[at]),
            "evaluator": categorical(names, judge),
            "sources": _text("m{}", *sides),
            "lengths": _text("{}", *(words[sample[at], side] for side in sides)),
        }
        if self.paired:
            cells["choice"] = categorical(["2", "tie", "1"], (2 * y).astype(int))
        else:
            cells["score"] = _text("{}", y.astype(int))
        if self.families:
            cells["families"] = _text("f{}", *(side // 2 for side in sides))
        return pd.DataFrame(cells)


def _points(liking):
    return np.round(5.5 + liking).clip(1, 10)


def _text(form, *numbers):
    key = numbers[0] * 100_000 + numbers[-1]
    _, first, codes = np.unique(key, return_index=True, return_inverse=True)
    return categorical(["|".join(form.format(n[at]) for n in numbers) for at in first], codes)


def checked(cells):
    """The checked table of some cells."""
    plain = [name for name in cells if cells[name].dtype != "category"]
    cells = cells.astype(dict.fromkeys(plain, str)).astype(dict.fromkeys(plain, "category"))
    return prepare(cells.reset_index(drop=True), "audit")


def figures(table):
    """A checked table's figures, by metric, judge and author."""
    found = summarise(table).astype({"evaluator": str, "generator": str})
    return found.set_index(["metric", "evaluator", "generator"]).sort_index()


def assert_known_figures(report, known):
    """Check a report's summary against a file of the reference data."""
    keys = ["evaluator", "generator", "metric"]
    expected = pd.read_csv(known).set_index(keys)["value"]
    found = pd.read_csv(report / "summary.csv").set_index(keys)["value"]
    np.testing.assert_allclose(found.loc[expected.index], expected, rtol=0, atol=1e-4)


def redrawn(table, samples, random):
    """A table of so many samples, drawn with replacement from another's."""
    rows = list(table.groupby("sample", observed=True).indices.values())
    drawn = [rows[at] for at in random.integers(len(rows), size=samples)]
    names = _text("s{}", np.repeat(np.arange(samples), [len(each) for each in drawn]))
    return table.iloc[np.concatenate(drawn)].reset_index(drop=True).assign(sample=names)


def real_panel(path):
    """A real table without its labels. A name's first word is its family in ``multivac``."""
    cells = pd.read_csv(path, dtype=str, keep_default_na=False).query("evaluator != 'human'")
    if path.name.startswith("multivac"):
        word = {name: re.search("(?:judge_)?([a-z]+)", name)[1] for name in set(cells["sources"])}
        word = {name: first.replace("gemma", "gemini") for name, first in word.items()}
        cells = cells.assign(
            family=cells["evaluator"].map(word), families=cells["sources"].map(word)
        )
    return checked(cells)


def fairness_of(table):
    (setting,) = each_setting(table)
    return Fairness(setting)


def bias_of(table, judge, metric="self_bias"):
    """One judge's bias and its margin, or None where that is blank."""
    fairness = fairness_of(table)
    found = fairness.bias(metric, fairness.setting.judges.index(judge))
    return found and (found.value, found.high - found.value)


def pretended(table, judge, column, name, *, without):
    """The table as if a judge's ``own`` or ``family`` were another, less its verdicts on some."""
    mine = table["evaluator"] == judge
    shown = table["first_author"].isin(without) | table["second_author"].isin(without)
    changed = table[column].astype(str).mask(mine, name).astype("category")
    return table.assign(**{column: changed})[~(mine & shown)]


def planted(rows, judge, authors, size, random):
    """Verdicts with a judge's figure for some authors moved by ``size``, within the scale.

    Pairs are taken at random and turned. Scores stop at the scale's end. Also returns how far the
    figure did move.
    """
    mine, y = (rows.judge == judge) & ~np.isnan(rows.y), rows.y.copy()
    first, second = authors[rows.first], rows.paired & authors[rows.second]
    at = random.permutation(np.flatnonzero(mine & (first != second)))
    if rows.paired:
        end = 1.0 * (first == (size > 0))
        turned = at[np.cumsum(np.abs(end - y)[at]) <= abs(size) * len(at)]
        y[turned] = end[turned]
    else:
        y[at] = np.clip(y[at] + size, 0, 1)
    return replace(rows, y=y), np.abs(y - rows.y)[at].mean()
