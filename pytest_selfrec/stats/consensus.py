"""What the rest of a panel made of the texts in each verdict, on one common scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_selfrec.stats.frames import Floats, Ints, number_groups
from pytest_selfrec.stats.judgments import TINY, Bools, Judgments, group_means

_ENOUGH_SHARED = 10
"""So many samples in common let a judge be compared with the others text by text."""
_SHARPNESS = (0.2, 5.0)
_ROUNDS = 100


@dataclass(frozen=True, kw_only=True)
class Consensus:
    """For each verdict, the view of the other judges that are strangers to its authors."""

    value: Floats
    """NaN where there is no such judge."""
    sharpness: Floats
    """For each judge, how far its verdicts move when the panel's move by 1."""
    sharpness_variance: Floats
    unshared: Floats
    """The sampling variance of ``value`` as a multiple of the judge's own, where the others saw
    different samples. It is 0 where they saw the same, as the differences then show it."""
    calibrated: Floats
    """The verdict itself, less its judge's leniency or liking for the first place."""


class Items:
    """Verdicts grouped by what they are about: the same texts, or else just the same authors."""

    def __init__(self, rows: Judgments, stranger: Bools) -> None:
        self.rows, self.sign, self.vote = rows, rows.sign(), rows.weight * stranger
        self.judges = int(rows.judge.max()) + 1
        self._number(rows.sample)
        self.by_text = self._mostly_shared()
        if not self.by_text:
            self._number(0 * rows.sample)

    def _number(self, sample: Ints) -> None:
        self.item = number_groups(sample, *self.rows.contestants())[0]
        self.turn = number_groups(self.item, self.rows.judge)[0]
        self.votes = self._others(self.vote)
        self.shared = self.votes > 1e-9

    def _mostly_shared(self) -> bool:
        rows = self.rows
        visit, first = number_groups(rows.judge, rows.sample)
        shared = np.bincount(rows.judge[first], np.bincount(visit, self.shared) > 0)
        seen = np.bincount(rows.judge[first])
        return bool(np.mean((shared >= np.minimum(_ENOUGH_SHARED, seen / 2))[seen > 0]) > 0.5)

    def _others(self, values: Floats) -> Floats:
        whole = np.bincount(self.item, values)[self.item]
        return np.asarray(whole - np.bincount(self.turn, values)[self.turn])

    def _view(self, calibrated: Floats, sharpness: Floats) -> Floats:
        total = self._others(self.vote * self.sign * calibrated)
        mass = self._others(self.vote * sharpness[self.rows.judge])
        return np.asarray(self.sign * total / np.where(self.shared, mass, np.inf))

    def consensus(self, y: Floats) -> Consensus:
        """Fit each judge's leniency and sharpness to the others', in turn, until they settle."""
        rows = self.rows
        y = y - (0.5 if rows.paired else np.average(y, weights=rows.weight))
        leniency, sharpness = np.zeros(self.judges), np.ones(self.judges)
        for _ in range(_ROUNDS):
            calibrated = y - leniency[rows.judge] * rows.offset
            view = self._view(calibrated, sharpness)
            level, slope, variance = self._lines(y, view)
            drift = level - leniency
            drift -= slope * drift.mean() / slope.mean()
            moved = max(np.abs(drift).max(), np.abs(slope - sharpness).max() / 10)
            leniency, sharpness = leniency + 0.7 * drift, sharpness + 0.7 * (slope - sharpness)
            if moved < 1e-4:
                break
        own = np.bincount(self.turn, rows.weight)[self.turn]
        return Consensus(
            value=np.where(self.shared, view, np.nan),
            sharpness=sharpness,
            sharpness_variance=variance,
            unshared=(not self.by_text) * own / np.where(self.shared, self.votes, np.inf),
            calibrated=calibrated,
        )

    def _lines(self, y: Floats, view: Floats) -> tuple[Floats, Floats, Floats]:
        """Each judge's level and slope on the others' view of strangers, and the slope's variance.

        Noise in the view flattens every slope, so a slope counts relative to those of the judges
        that saw the same texts. It is drawn towards 1 as far as it is uncertain.
        """
        judge, offset, weight = self.rows.judge, self.rows.offset, self.vote * self.shared

        def total(values: Floats) -> Floats:
            return np.bincount(judge, weight * values, self.judges).astype(float)

        mass = np.maximum(total(offset), TINY)
        mean_x, mean_y = total(offset * view) / mass, total(offset * y) / mass
        xx = np.maximum(total(view * view) - mass * mean_x**2, TINY)
        xy = total(view * y) - mass * mean_x * mean_y
        yy = np.maximum(total(y * y) - mass * mean_y**2, 0)
        pooled = max(xy.sum() / xx.sum(), TINY)
        count = np.maximum(np.bincount(judge, weight > 0, self.judges), 1)
        variance = (yy + yy.sum() / count.sum() * 10 + TINY) / count / xx / pooled**2
        slope = np.clip(1 + (xy / xx / pooled - 1) / (1 + 4 * variance), *_SHARPNESS)
        company = total(group_means(self.item, slope[judge], self.vote))
        slope *= (total(np.ones(len(y))) + TINY) / (company + TINY)
        return mean_y - slope * mean_x, slope, variance / (1 + 4 * variance) ** 2
