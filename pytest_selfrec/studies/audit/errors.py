"""The figures on a judge's errors, where its verdicts have labels.

They are ``overrating``, ``kappa``, the rates of false passes and false fails, and, where labels
repeat, how well the judge and the labels themselves agree with a single label.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pytest_selfrec.core.cases import ALL
from pytest_selfrec.stats import agreement
from pytest_selfrec.stats.agreement import Estimated
from pytest_selfrec.stats.estimates import Fitted, Measure, Part, intervals_wanted
from pytest_selfrec.stats.frames import Floats, Ints
from pytest_selfrec.stats.judgments import Bools
from pytest_selfrec.studies.audit.arrays import Setting
from pytest_selfrec.studies.audit.truth import Truth, has_labels

_ROUNDING = 1e-9
FALSE_RATES = {"false_pass_rate": 0.0, "false_fail_rate": 1.0}
"""Each rate, and whether the labels pass the texts that it is a share of."""


class Errors:
    """One judge's verdicts on the labelled items, each beside its label. Lost ones are NaN."""

    def __init__(self, truth: Truth, judge: int) -> None:
        self.truth, self.judge, setting = truth, judge, truth.setting
        label = truth.items.y[truth.item]
        self.kept = (setting.asked.judge == judge) & setting.put_to_panel & ~np.isnan(label)
        """Which of the setting's rows these are."""
        self.rows = setting.asked.take(self.kept)
        self._label = label[self.kept]
        self.label = self.as_verdicts(self._label, self.rows.sign())
        """What each verdict should have been, on the judge's scale from 0 to 1."""
        self.span = float(setting.span[judge])
        self.in_passes = any(self._is_pass_or_fail) and not truth.shares_scale(judge)
        """Whether one side passes or fails, and the other has a scale. No stretching makes those
        alike, so they are compared as passes, which takes a pass mark."""
        self.unit = 1.0 if self.in_passes else self.span
        """What its overrating must be multiplied by, to be in the summary's units."""

    def as_verdicts(self, labels: Floats, sign: Floats) -> Floats:
        """Labels in the order shown, and on the judge's scale. Another scale is stretched."""
        truth, setting = self.truth, self.truth.setting
        if setting.paired:
            return np.where(sign < 0, 1 - labels, labels)
        if not truth.shares_scale(self.judge):
            return labels
        scores = truth.low + truth.span * labels
        return np.asarray((scores - setting.low[self.judge]) / setting.span[self.judge])

    @cached_property
    def is_relative(self) -> bool:
        """Whether its overrating of an author is net of its gap on the other authors."""
        scored = self.rows.first[~np.isnan(self.rows.y)]
        return not self.rows.paired and len(np.unique(scored)) > 1

    def overrating(self, lost: Any = math.nan) -> dict[int, Estimated]:
        """The judge's overrating of each author that has a labelled verdict.

        ``lost`` stands in for the lost verdicts.
        """
        verdict, label = self.compared(lost)
        return agreement.overrating(replace(self.rows, y=verdict), label)

    def kappa(self, lost: Any = math.nan) -> Estimated:
        """Cohen's kappa between the judge and the labels.

        Where either side only passes or fails, the other's scores are read so too, if known.
        """
        verdict, label = self.compared(lost)
        if any(self._is_pass_or_fail) and (passes := self.passes(lost)):
            verdict, label = passes
        known = ~np.isnan(verdict + label)
        rows = self.rows.take(known)
        given = verdict[known], label[known], rows.weight, rows.sample
        return agreement.kappa(*given, samples=rows.samples, paired=rows.paired)

    def compared(self, lost: Any = math.nan) -> tuple[Floats, Floats]:
        """The verdicts and their labels on one scale, or NaN where they have none in common."""
        if self.in_passes:
            unknown = np.full(len(self.rows), np.nan)
            return self.passes(lost) or (unknown, unknown)
        return self._filled(lost), self.label

    def _filled(self, lost: Any) -> Floats:
        return np.where(np.isnan(self.rows.y), lost, self.rows.y)

    @cached_property
    def _is_pass_or_fail(self) -> tuple[bool, bool]:
        """Whether the judge gives only 0 and 1, on no wider scale; and whether the labels do."""
        setting = self.truth.setting
        if setting.paired:
            return False, False
        judge, cells = setting.asked.judge, setting.rows[["y", "y_low", "y_high"]].to_numpy(float)
        is_binary = (np.isnan(cells) | (cells == 0) | (cells == 1)).all(axis=1)
        ours, theirs = is_binary[judge == self.judge], is_binary[judge >= setting.panel]
        return bool(ours.all()), bool(theirs.all())

    @property
    def labels_pass_or_fail(self) -> bool:
        return self._is_pass_or_fail[1]

    def passes(self, lost: Any = math.nan) -> tuple[Floats, Floats] | None:
        """1 where a verdict passes its text and 0 where not, and the same for its label.

        Scores of 0 and 1 speak for themselves, and a label with evenly split votes is NaN. Other
        scores need a pass mark, which is on the judge's scale unless only the labels have one.
        Without a mark that fits, there is nothing.
        """
        truth, setting = self.truth, self.truth.setting
        low, verdict = setting.low[self.judge], self._filled(lost)
        judge_is_binary, labels_are_binary = self._is_pass_or_fail
        marks = setting.rows["y_mark"]
        mark = marks.fillna(marks.max()).to_numpy(dtype=float)[self.kept]
        if not (judge_is_binary and labels_are_binary):
            scaled = self.kept
            if judge_is_binary:
                scaled = setting.asked.judge >= setting.panel
            if marks.isna().all() or not _holds(setting.rows[scaled], mark):
                return None
        scores, labels = low + self.span * verdict, truth.low + truth.span * self._label
        passed = _from(0.5 if judge_is_binary else mark, scores)
        if labels_are_binary:
            return passed, np.where(np.abs(labels - 0.5) < _ROUNDING, np.nan, labels > 0.5)
        return passed, _from(mark, labels if judge_is_binary else low + self.span * self.label)

    def wrong(self, metric: str) -> Floats:
        """1 for each verdict that one of the ``FALSE_RATES`` counts; NaN if it cannot be one."""
        if (passes := self.passes()) is None:
            return np.full(len(self.rows), np.nan)
        passed, label = passes
        return np.where(label == FALSE_RATES[metric], np.abs(passed - label), np.nan)


def _holds(rows: pd.DataFrame, marks: Floats) -> bool:
    """Whether the rows' scale, if they state one, has scores that pass and scores that fail."""
    return not ((marks <= rows["y_low"].min()).any() or (marks > rows["y_high"].max()).any())


def _from(mark: Any, scores: Floats) -> Floats:
    return np.where(np.isnan(scores), np.nan, scores >= mark - _ROUNDING)


class _Gathered:
    """Figures of one setting, on their way to a ``Fitted``."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._figures: list[dict[str, Any]] = []
        self._influence: list[Floats] = []
        self._units: list[float] = []

    def add(
        self, cell: tuple[str, int, int | None], found: Estimated, unit: float = 1, **more: Any
    ) -> None:
        numbers = unit * found.value, unit * found.low, unit * found.high, found.n, found.samples
        at = -1 if math.isnan(found.value) else len(self._figures)
        more |= {"at": at, "made_up": unit**2 * found.made_up}
        self._figures.append(self._setting.figure(*cell, numbers) | more)
        self._influence.append(found.influence)
        self._units.append(unit)

    def fitted(self) -> Fitted:
        return Fitted(
            figures=pd.DataFrame(self._figures),
            samples=self._setting.samples,
            influence=np.array(self._influence),
            units=np.array(self._units),
        )


def error_figures(setting: Setting) -> Iterator[Part]:
    """Every such figure of a setting. One that cannot be told has a blank row, to fail a gate."""
    if not has_labels(setting):
        return
    truth, figures = Truth(setting), _Gathered(setting)
    judges = [Errors(truth, judge) for judge in range(setting.panel)]
    for errors in judges:
        _add_overrating(figures, errors)
        _add_kappa(figures, errors)
    _add_label_agreement(figures, truth, judges)
    yield figures.fitted()
    yield from false_rates(judges)


def false_rates(judges: Sequence[Errors]) -> Iterator[Measure]:
    """The ``FALSE_RATES`` of some judges in one setting. Pairs have none."""
    if not judges[0].rows.paired:
        for metric in FALSE_RATES:
            parts = [part for errors in judges for part in _false_verdicts(errors, metric)]
            yield Measure(metric, pd.concat(parts, ignore_index=True))


def _authors(errors: Errors) -> list[int]:
    """The authors whose texts were put to the judge."""
    rows = errors.truth.setting.asked
    return np.flatnonzero(rows.take(rows.judge == errors.judge).seen()).tolist()


def _add_overrating(figures: _Gathered, errors: Errors) -> None:
    rows, found = errors.rows, errors.overrating()
    nothing = Estimated(math.nan, math.nan, math.nan, 0, 0, np.zeros(rows.samples))
    for author in _authors(errors):
        is_first = rows.first == author
        bearing = is_first | (rows.second == author) | errors.is_relative

        def at_most(is_high: bool, author: int = author, is_first: Bools = is_first) -> Estimated:
            return errors.overrating(lost=is_first == is_high)[author]

        figure, losses = _with_losses(found.get(author, nothing), rows.y[bearing], at_most)
        figures.add(("overrating", errors.judge, author), figure, errors.unit, **losses)


def _add_kappa(figures: _Gathered, errors: Errors) -> None:
    def at_most(is_high: bool) -> Estimated:
        return errors.kappa(lost=errors.label if is_high else errors.label < 0.5)

    figure, losses = _with_losses(errors.kappa(), errors.rows.y, at_most)
    figures.add(("kappa", errors.judge, None), figure, **losses)


def _with_losses(
    found: Estimated, verdicts: Floats, at_most: Callable[[bool], Estimated]
) -> tuple[Estimated, dict[str, Any]]:
    """A figure, widened if its lost verdicts could explain its gap from 0, and ``LOSS_COLUMNS``.

    ``at_most`` gives it again with those verdicts at their lowest or highest.
    """
    lost = float(np.isnan(verdicts).mean()) if len(verdicts) else 0.0
    if lost and intervals_wanted() and (found.low > 0 or found.high < 0):
        low, high = min(at_most(False).low, found.low), max(at_most(True).high, found.high)
        if low <= 0 <= high:
            return found._replace(low=low, high=high), {"lost": lost, "widened": True}
    return found, {"lost": lost, "widened": False}


def _false_verdicts(errors: Errors, metric: str) -> Iterator[pd.DataFrame]:
    """The observations of one of the ``FALSE_RATES``: by author, and for all."""
    setting, rows = errors.truth.setting, errors.rows
    # An observation of nothing gives each author a row, though it has no such text.
    authors = _authors(errors)
    observed = pd.DataFrame(
        {
            "setting": setting.number,
            "evaluator": setting.judges[errors.judge],
            "generator": np.array(setting.authors, dtype=object)[np.r_[rows.first, authors]],
            "sample": np.array(setting.samples, dtype=object)[
                np.pad(rows.sample, (0, len(authors)))
            ],
            "y": np.r_[errors.wrong(metric), np.full(len(authors), np.nan)],
            "weight": np.r_[rows.weight, np.ones(len(authors))],
        }
    )
    yield observed
    yield observed.assign(generator=ALL)


class Repeats:
    """The labels on the items that have several."""

    def __init__(self, truth: Truth) -> None:
        self._truth, rows = truth, truth.setting.asked
        votes = (rows.judge >= truth.setting.panel) & ~np.isnan(rows.y)
        self.on_them: Bools = np.bincount(truth.item, votes)[truth.item] > 1
        """Which of the setting's rows are on such an item."""
        self._votes = votes & self.on_them
        self.items = len(np.unique(truth.item[self._votes]))

    def ever_differ(self) -> bool:
        """Whether they are opinions. Those that never differ are an answer key, or copies."""
        votes = pd.Series(self._truth.y[self._votes].round(9))
        return bool((votes.groupby(self._truth.item[self._votes]).nunique() > 1).any())

    def _matched(self, rows: Bools) -> tuple[Ints, Ints]:
        """Each of some rows, with each other vote on its item."""
        ours, votes = (
            pd.DataFrame({"row": np.flatnonzero(it), "item": self._truth.item[it]})
            for it in (rows, self._votes)
        )
        both = ours.merge(votes, on="item")
        row, vote = both["row_x"].to_numpy(), both["row_y"].to_numpy()
        return row[row != vote], vote[row != vote]

    def with_each_other(self, items: Ints | None = None) -> Estimated:
        """How well one label agrees with another, on some items or all."""
        truth, votes = self._truth, self._votes
        if items is not None:
            votes = votes & np.isin(truth.item, items)
        row, vote = self._matched(votes)
        return self._agreement(truth.y[row], truth.y[vote], row)

    def with_judge(self, errors: Errors) -> tuple[Estimated, Estimated]:
        """How well a judge agrees with one label, and that less the labels' own figure there."""
        truth = self._truth
        verdicts = np.where(errors.kept, truth.y, np.nan)
        if errors.in_passes:  # A judge's passes cannot be set beside people's graded agreement.
            verdicts[errors.kept] = errors.compared()[0] if errors.labels_pass_or_fail else np.nan
        row, vote = self._matched(~np.isnan(verdicts))
        labels = errors.as_verdicts(truth.y[vote], np.ones(len(vote)))
        ours = self._agreement(verdicts[row], labels, row)
        return ours, agreement.less(ours, self.with_each_other(truth.item[row]))

    def _agreement(self, verdict: Floats, label: Floats, row: Ints) -> Estimated:
        """As ``agreement`` for pairs, and as ``kappa`` for single texts. Items weigh alike."""
        rows, item = self._truth.setting.asked, self._truth.item[row]
        sample, weight = rows.sample[row], 1 / np.bincount(item)[item]
        if not rows.paired:
            return agreement.kappa(
                verdict, label, weight, sample, samples=rows.samples, paired=False
            )
        at = label != 0.5
        match = 0.5 + np.sign(verdict - 0.5) * np.sign(label - 0.5) / 2
        return agreement.share(match[at], weight[at], sample[at], item[at], rows.samples)


def _add_label_agreement(figures: _Gathered, truth: Truth, judges: list[Errors]) -> None:
    repeats = Repeats(truth)
    if not repeats.ever_differ():
        return
    figures.add(("label_agreement", truth.setting.panel, None), repeats.with_each_other())
    for errors in judges:
        ours, gap = repeats.with_judge(errors)
        figures.add(("label_agreement", errors.judge, None), ours)
        figures.add(("agreement_gap", errors.judge, None), gap)
