"""Leans, biases and length: the figures that set a judge against the rest of its panel."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.core.text import plural
from pytest_selfrec.stats.estimates import Fitted, t_quantile
from pytest_selfrec.stats.frames import Floats, Ints
from pytest_selfrec.stats.judgments import Bools, Judgments
from pytest_selfrec.stats.leans import (
    FEWEST_JUDGES,
    FEWEST_SAMPLES,
    FEWEST_SPARE,
    PANEL,
    PLACEBO,
    SIBLING,
    Leans,
    Panel,
)
from pytest_selfrec.stats.placebo import Biases, Rules, tested
from pytest_selfrec.studies.audit.arrays import Setting, around

BLANK = (math.nan,) * 3


class Bias(NamedTuple):
    """One judge's bias, in its own units."""

    value: float
    low: float
    high: float
    detectable: float
    """The smallest bias that would be found four times in five."""
    p: float
    lengths_known: bool
    """Whether length could be allowed for. If not, a taste for length may be the cause."""
    widened_for_losses: bool
    """Whether the interval was widened for what the lost verdicts might have said."""
    against_siblings: bool
    """Whether it is measured against judges with the same own texts, for want of strangers."""


class BiasTest:
    """One kind of bias in one setting: every judge's, with the placebos.

    ``targets`` names what the leans are towards.
    """

    def __init__(
        self, setting: Setting, leans: Leans, targets: Sequence[str], rules: Rules
    ) -> None:
        self.setting, self.leans, self.targets, self.rules = setting, leans, targets, rules
        self.tested = tested(leans, rules)
        spans = setting.span[: setting.panel]
        self.units = np.append(spans, spans[setting.seated].mean())[leans.judge]

    def place(self, judge: int) -> int:
        """Where a judge's bias is among the leans, or -1 if it cannot be told."""
        real = (self.leans.judge == judge) & (self.leans.kind != PLACEBO)
        return int(np.flatnonzero(real & ~np.isnan(self.tested.p)).max(initial=-1))

    def bias(self, judge: int) -> Bias | None:
        """A judge's bias. That of judge -1 is the panel's mean."""
        if (at := self.place(judge)) < 0:
            return None
        test, unit, rows = self.tested, self.units[at], self.setting.valid
        theirs = rows.judge == judge if judge >= 0 else rows.judge < self.setting.panel
        return Bias(
            value=unit * self.leans.value[at],
            low=unit * test.low[at],
            high=unit * test.high[at],
            detectable=unit * test.detectable[at],
            p=test.p[at],
            lengths_known=bool(np.isnan(rows.length[theirs]).mean() < 0.5),
            widened_for_losses=bool(test.widened[at]),
            against_siblings=bool(self.leans.kind[at] == SIBLING),
        )

    def figure(self, metric: str, judge: int, n: int, samples: int) -> dict[str, Any]:
        """A row of the summary, for ``part``."""
        found = self.bias(judge)
        numbers = (*(found[:3] if found else BLANK), n, samples)
        at = self.place(judge)
        more = {"at": at, "df": self.tested.freedom[at] if found else math.nan}
        return self.setting.figure(metric, judge, None, numbers) | more

    def names(self) -> list[tuple[str, str]]:
        """Each lean's judge, and its stranger if it is a placebo."""
        judges, leans = [*self.setting.judges, ALL], self.leans
        return [
            (judges[judge], self.targets[target] if kind == PLACEBO else "")
            for kind, judge, target in zip(leans.kind, leans.judge, leans.target, strict=True)
        ]

    def part(self, figures: Sequence[dict[str, Any]]) -> Biases:
        return Biases(
            figures=pd.DataFrame(figures),
            samples=self.setting.samples,
            influence=self.leans.influence,
            units=self.units,
            leans=self.leans,
            names=self.names(),
            rules=self.rules,
        )


class Fairness:
    """One setting's panel, and its tests for each kind of bias.

    It is of the ``seated`` judges. A variant with no seat is measured on a panel of its own.
    """

    def __init__(self, setting: Setting, seated: Bools | None = None) -> None:
        self.setting = setting
        self.seated = setting.seated if seated is None else seated
        self.rows = setting.valid.take(setting.valid.judge < setting.panel)
        self.counts = verdict_counts(self.rows, setting.panel)
        self.voting = int(self.counts[self.seated].any(axis=1).sum())
        self._others: dict[int, Fairness] = {}

    @cached_property
    def panel(self) -> Panel | None:
        if self.voting < 2:
            return None
        setting = self.setting
        has_a_seat = np.isin(setting.asked.judge, np.flatnonzero(self.seated))
        asked = setting.asked.take(setting.put_to_panel & has_a_seat)
        lengths = [setting.lengths[n] if seat else None for n, seat in enumerate(self.seated)]
        return Panel(asked, setting.own, setting.relatives, lengths=lengths)

    def seating(self, judge: int) -> Fairness:
        """The panel on which a judge is measured."""
        seated = self.setting.seated_with(judge)
        if judge < 0 or self.seated[judge] or (seated == self.seated).all():
            return self
        if judge not in self._others:
            self._others[judge] = Fairness(self.setting, seated)
        return self._others[judge]

    def suspects(self, metric: str) -> Bools:
        """For each judge, the authors that it saw and towards which ``metric`` is its bias."""
        setting = self.setting
        return (setting.own if metric == "self_bias" else setting.relatives) & (self.counts > 0)

    @cached_property
    def tests(self) -> dict[str, BiasTest]:
        """The tests that the panel is large enough for, by metric."""
        panel, setting = self.panel, self.setting
        if panel is None or len(panel.table.fits) < FEWEST_JUDGES:
            return {}
        spans = setting.span[: setting.panel]
        leans = panel.self_bias(units=spans / spans[self.seated].mean())
        found = {"self_bias": BiasTest(setting, leans, setting.authors, Rules())}
        if self.suspects("family_bias")[self.seated].any():
            firsts = [setting.authors[at] for at in np.unique(setting.family, return_index=True)[1]]
            leans = panel.family_bias(setting.family)
            found["family_bias"] = BiasTest(setting, leans, firsts, Rules())
        return found

    def bias(self, metric: str, judge: int) -> Bias | None:
        test = self.seating(judge).tests.get(metric)
        return test.bias(judge) if test else None

    def panel_bias(self) -> Bias | None:
        """The mean of the judges' self-biases, where two or more have one against strangers."""
        return self.bias("self_bias", -1)

    def placebos(self, metric: str) -> pd.DataFrame | None:
        """Each lean that a test measured, in its judge's units: the placebos and the real ones.

        A family goes by its first author.
        """
        if (test := self.tests.get(metric)) is None:
            return None
        leans, found = test.leans, test.tested
        columns = {
            "setting": self.setting.number,
            "metric": metric,
            "evaluator": [judge for judge, _ in test.names()],
            "stranger": [stranger for _, stranger in test.names()],
            "placebo": leans.kind == PLACEBO,
            "value": test.units * leans.value,
            "low": test.units * found.low,
            "high": test.units * found.high,
            "alarm": (found.low > 0) | (found.high < 0),
            "detectable": test.units * found.detectable,
        }
        tried = pd.DataFrame(columns)[(leans.kind != PANEL) & ~np.isnan(found.p)]
        return tried.reset_index(drop=True) if len(tried) else None

    def why_blank(self, metric: str, judge: int) -> str:
        """Why the panel cannot tell, and what would let it, as the end of a sentence."""
        if self.setting.is_jury[judge]:
            return "a jury is no member of the panel. List its members under `evaluators`"
        if (other := self.seating(judge)) is not self:
            return other.why_blank(metric, judge)
        suspects, seen = self.suspects(metric)[judge], self.setting.of(judge).seen()
        if not seen.any():
            return "it gave no valid verdict"
        if not suspects.any() and self.setting.own[judge].any():
            return "it never judged its own texts. Have it judge them"
        if not suspects.any():
            return (
                "it judged no text known as its own. If an author is that model, say so with "
                "--own JUDGE=AUTHOR, or with `own` in the suite"
            )
        strangers = self._strangers(judge)
        if not strangers[0].any():
            more = _more(np.column_stack([strangers, np.ones(len(strangers), dtype=bool)]))
            more = more.partition(", or")[0]
            return f"it judged no stranger's texts. Add a stranger's texts{more and f' and {more}'}"
        if more := _more(strangers):
            alone = len(strangers) < 2
            reason = "no other judge saw these texts" if alone else "the panel is too small"
            return f"{reason}. Add at least {more}"
        if (samples := int(seen[suspects].max())) < FEWEST_SAMPLES:
            return (
                f"it judged such texts in only {plural(samples, 'sample')}. Add "
                f"{FEWEST_SAMPLES - samples} more at the very least"
            )
        if self.setting.paired and self._one_place(judge, suspects):
            return "those texts were always shown in the same place. Judge both orders"
        if self.panel and strangers[0].sum() < 2 and not self.panel.others_agree(judge):
            return (
                "the other judges agree no more than chance would have them, so nothing shows "
                "which texts are better. Add better judges, or more samples"
            )
        by_author = self.placebos("self_bias") is not None
        if metric == "family_bias" and by_author and self.placebos(metric) is None:
            return "too few other families wrote texts. Add authors of other families"
        return (
            "too few unrelated judges saw the same texts, its own and strangers'. Have "
            f"{FEWEST_JUDGES} unrelated judges see every author on the same samples"
        )

    def _strangers(self, judge: int) -> Bools:
        """The strangers seen by a judge (row 0), and by the others that saw some of its authors."""
        seen = self.counts > 0
        shared = (seen & seen[judge]).sum(axis=1) >= min(2, seen[judge].sum())
        company = np.r_[judge, np.setdiff1d(np.flatnonzero(shared & self.seated), judge)]
        strangers = seen & ~(self.setting.own | self.setting.relatives)
        return np.compress(np.any(seen[company], axis=0), strangers[company], axis=1)

    def _one_place(self, judge: int, suspects: Bools) -> bool:
        rows = self.setting.of(judge)
        return not (suspects[rows.first].any() and suspects[rows.second].any())


def _more(strangers: Bools) -> str:
    """How many more judges, or else authors, would leave enough placebos. Blank if none."""
    voting, authors = strangers.shape
    lacking = FEWEST_SPARE - (int(strangers.sum()) - voting - authors + 1)
    judges = max(FEWEST_JUDGES - voting, math.ceil(lacking / (authors - 1)))
    if judges <= 0:
        return ""
    more = f"{plural(judges, 'more judge')} that wrote none of the texts"
    if voting < FEWEST_JUDGES:
        return more
    return f"{more}, or {plural(math.ceil(lacking / (voting - 1)), 'more author')}"


def verdict_counts(rows: Judgments, judges: int) -> Ints:
    """How many of each judge's verdicts are on each author."""
    counts = np.zeros(judges * rows.authors, dtype=np.int64)
    sides = (rows.first, rows.second) if rows.paired else (rows.first,)
    for side in sides:
        counts += np.bincount(rows.judge * rows.authors + side, minlength=len(counts))
    return counts.reshape(judges, rows.authors)


def fairness_figures(usual: Fairness) -> Iterator[Fitted]:
    """``lean`` and the biases, on every panel. A bias that cannot be told is a blank row."""
    for _, judges in usual.setting.panels():
        if judges:
            yield from _figures_of(usual.seating(judges[0]), judges)


def _figures_of(fairness: Fairness, judges: Sequence[int]) -> Iterator[Fitted]:
    setting = fairness.setting
    if fairness.panel:
        leans = fairness.panel.leans()
        yield from _lean_figures(fairness, leans.take(np.isin(leans.judge, judges)))
    for metric in ("self_bias", "family_bias"):
        test, figures = fairness.tests.get(metric), []
        for judge, suspects in enumerate(fairness.suspects(metric)):
            if judge in judges and (suspects.any() or metric == "self_bias"):
                seen = setting.of(judge).seen()[suspects].max(initial=0)
                size = fairness.counts[judge, suspects].sum(), seen
                if test:
                    figures.append(test.figure(metric, judge, *size))
                else:
                    figures.append(setting.figure(metric, judge, None, (*BLANK, *size)))
        is_the_usual = (fairness.seated == setting.seated).all()
        if test and is_the_usual and (at := test.place(-1)) >= 0:
            n = sum(row["n"] for row in figures if row["at"] >= 0)
            figures.append(test.figure("panel_bias", -1, n, test.leans.samples[at]))
        if figures:
            yield test.part(figures) if test else blanks(figures)


def blanks(figures: Sequence[dict[str, Any]]) -> Fitted:
    """Figures that all have no value."""
    frame = pd.DataFrame(figures).assign(at=-1)
    return Fitted(figures=frame, samples=[], influence=np.zeros((0, 0)), units=np.zeros(0))


def _lean_figures(fairness: Fairness, leans: Leans) -> Iterator[Fitted]:
    setting, figures = fairness.setting, []
    margins = t_quantile(leans.samples) * np.sqrt(leans.sampling() + (0.5 / leans.samples) ** 2)
    for at, (judge, author) in enumerate(zip(leans.judge, leans.target, strict=True)):
        ends = around(setting.span[judge] * leans.value[at], setting.span[judge] * margins[at])
        numbers = (*ends, fairness.counts[judge, author], leans.samples[at])
        figures.append(setting.figure("lean", judge, author, numbers) | {"at": at})
    if figures:
        yield _fitted(setting, figures, leans.influence, setting.span[leans.judge])


def _fitted(
    setting: Setting, figures: Sequence[dict[str, Any]], influence: Floats, units: Floats
) -> Fitted:
    frame = pd.DataFrame(figures)
    return Fitted(figures=frame, samples=setting.samples, influence=influence, units=units)


def length_figures(setting: Setting) -> Iterator[Fitted]:
    """``length_effect`` and ``length_adjusted``, for each judge that saw texts of known length."""
    measured = setting.valid.take(~np.isnan(setting.valid.length))
    counts = verdict_counts(measured, len(setting.judges))
    for judge in map(int, np.unique(measured.judge)):
        fit, span = setting.lengths[judge], setting.span[judge]
        n = counts[judge].sum() // (1 + setting.paired)
        if fit is None:
            yield blanks([setting.figure("length_effect", judge, None, (*BLANK, n, 0))])
            continue
        effect = around(span * fit.effect.value[0], span * fit.effect.margin()[0])
        numbers = (*effect, n, fit.effect.samples[0])
        figures = [setting.figure("length_effect", judge, None, numbers) | {"at": 0}]
        levels = np.array(around(fit.adjusted.value, fit.adjusted.margin()))
        levels = levels.clip(0, 1) if setting.paired else setting.low[judge] + span * levels
        for author in map(int, np.flatnonzero(counts[judge])):
            numbers = (*levels[:, author], counts[judge, author], fit.adjusted.samples[author])
            row = setting.figure("length_adjusted", judge, author, numbers)
            figures.append(row | {"at": 1 + author})
        influence = np.hstack([fit.effect.influence, fit.adjusted.influence]).T
        yield _fitted(setting, figures, influence, np.full(len(influence), span))
