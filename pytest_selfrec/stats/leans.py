"""How far each judge of a panel leans towards each author, and whether a lean is unusual.

A judge's verdicts less the others' on the same texts are fitted by generalised least squares:

    difference = leniency + sharpness * the others' view + length + taste for the author + noise

Tastes are random effects. An author's lean is what is left of its verdicts when all the rest is
fitted without them. The leans towards strangers are the placebo: their spread, beyond sampling
error, is how large a judge's taste ordinarily is, and it joins the interval of a bias.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import special

from pytest_selfrec.stats.consensus import Consensus, Items
from pytest_selfrec.stats.estimates import t_quantile
from pytest_selfrec.stats.frames import Floats, Ints
from pytest_selfrec.stats.judgments import TINY, Bools, Design, Judgments
from pytest_selfrec.stats.length import LengthFit

FEWEST_JUDGES = 3
FEWEST_SPARE = 3
"""The strangers' cells that must be left over, after the fit, to measure taste by."""
FEWEST_SAMPLES = 5

_DOUBT = 0.3
"""How far a slope between authors may be from the one between texts, as a share of the latter."""
_UNKNOWN_LENGTH = 0.25
"""The doubt about a doubling of length, where no author's lengths vary."""
_BORROWED = 6
"""The panel's spread of tastes counts as so many of a judge's own leans."""
_KINSHIP = 0.5
"""The correlation of a judge's tastes for two authors of one family."""
_USUAL_TASTE = 0.03
_FREE = 1e3
"""The variance of an effect about which nothing is assumed."""


@dataclass(frozen=True, kw_only=True)
class Leans:
    """Leans of judges towards authors or groups of them, on a scale from 0 to 1."""

    judge: Ints
    target: Ints
    """The author or family, or -1 for the judge's own texts or relatives."""
    value: Floats
    sampling: Floats
    """The variance over samples."""
    doubt: Floats
    """The variance due to not knowing the judge's sharpness and taste for length."""
    tastes: Floats
    """The variance due to tastes, if each has variance 1."""
    samples: Ints

    def take(self, rows: Any) -> Leans:
        return Leans(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @staticmethod
    def join(parts: Sequence[Leans]) -> Leans:
        names = [field.name for field in fields(Leans)]
        return Leans(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})

    def margin(self) -> Floats:
        """Half the width of the 95% interval over samples."""
        return np.asarray(t_quantile(self.samples) * np.sqrt(self.sampling))


@dataclass(frozen=True, kw_only=True)
class Tested:
    """Leans with 95% margins that cover ordinary taste. Those towards strangers are placebos."""

    leans: Leans
    margin: Floats
    detectable: Floats
    """The smallest bias that would be found four times in five."""
    p: Floats


class _Judge:
    """One judge's differences from the panel, reduced to the sums that every lean needs."""

    def __init__(
        self, number: int, rows: Judgments, view: Consensus, at: Ints, stretch: Floats
    ) -> None:
        self.number, self.samples = number, rows.seen()
        sharpness, others = view.sharpness[number], view.value[at]
        gap = view.calibrated[at] - sharpness * others
        length = np.nan_to_num(rows.length - (0 if rows.paired else _typical(rows.length)))
        authors = Design(rows, rows.offset)
        levels = [column - authors.least_squares(column)[1] for column in (others, length)]
        design = Design(rows, rows.offset, *levels)
        self.sharpness_variance = view.sharpness_variance[number]
        self.doubts = np.array([_FREE, (_DOUBT * max(sharpness, 1)) ** 2, 0])
        self.gram, self.total = design.gram(rows.weight), design.total(rows.weight * gap)
        residual = authors.least_squares(gap)[1] * stretch[at]
        free = max(len(rows) - int(np.count_nonzero(self.samples)) - rows.paired, 1)
        unshared = 1 + np.average(view.unshared[at], weights=rows.weight)
        # One made-up verdict that is half the scale out keeps a constant judge from seeming exact.
        self.noise = unshared * (rows.weight @ residual**2 + 0.25) / free
        moved = design.by_sample(rows.weight * residual)
        self.scatter = moved.T @ moved * unshared * len(rows) / free

    def leans(self, targets: Bools, names: Ints, free: Bools, kin: Floats, taste: float) -> Leans:
        """The lean towards each row of ``targets``. The ``free`` authors are left out of the fit.

        Tastes have the variance ``taste`` and the correlations ``kin``. A lean that the verdicts
        cannot tell from leniency or position is dropped.
        """
        count, size = len(free), len(self.gram)
        prior = np.diag(np.r_[_FREE * free, self.doubts])
        prior[:count, :count] += max(taste, 1e-5) * kin
        wanted = np.zeros((size, len(targets)))
        wanted[:count] = targets.T
        weights = np.linalg.solve(self.noise * np.eye(size) + prior @ self.gram, wanted)
        loads = self.gram @ weights
        scale = np.maximum((loads * wanted).sum(axis=0), TINY)
        weights, loads = weights / scale, loads / scale
        unfitted = np.r_[free, True, False, False][:, None] & (wanted == 0)
        samples = (targets * self.samples).max(axis=1, initial=0)
        robust = ((self.scatter @ weights) * weights).sum(axis=0)
        modelled = self.noise * (loads * weights).sum(axis=0)
        sampling = (samples * robust + 3 * modelled) / (samples + 2)
        found = Leans(
            judge=np.full(len(targets), self.number),
            target=names,
            value=self.total @ weights,
            sampling=sampling + self.sharpness_variance * loads[count + 1] ** 2,
            doubt=self.doubts[1:] @ loads[count + 1 :] ** 2,
            tastes=((kin @ loads[:count]) * loads[:count]).sum(axis=0),
            samples=samples,
        )
        apart = np.abs(loads * unfitted).max(axis=0) < 0.01
        return found.take((samples > 0) & (found.tastes > TINY) & apart)


def _typical(length: Floats) -> float:
    return 0.0 if np.isnan(length).all() else float(np.nanmean(length))


class Panel:
    """Judges compared with one another. Verdicts are on a scale from 0 to 1.

    ``own`` and ``relatives`` mark, for each judge, the authors that are no strangers to it.
    """

    def __init__(self, rows: Judgments, own: Bools, relatives: Bools) -> None:
        self.rows, self.own, self.relatives = rows, own, relatives & ~own
        self.close = own | relatives
        self.stranger = ~(self.close[rows.judge, rows.first] | self.close[rows.judge, rows.second])
        self.items = Items(rows, self.stranger)
        self.view = self.items.consensus(rows.y)
        self.plain = self.adjusted = self._judges(self.view, np.ones(len(rows)))

    def _judges(self, view: Consensus, stretch: Floats) -> list[_Judge]:
        judge = np.where(self.items.shared, self.rows.judge, -1)
        places = {int(n): np.flatnonzero(judge == n) for n in np.unique(judge[judge >= 0])}
        return [_Judge(n, self.rows.take(at), view, at, stretch) for n, at in places.items()]

    def allow_for_length(self, fits: Sequence[LengthFit | None]) -> None:
        """Have biases measured at equal length, given each judge's fit to its own verdicts."""
        rows = self.rows
        explained, stretch = np.zeros(len(rows)), np.ones(len(rows))
        effect, moved = np.zeros(len(fits)), np.zeros((rows.samples, len(fits)))
        for number, fit in enumerate(fits):
            if fit is not None:
                mine = rows.judge == number
                explained[mine], stretch[mine] = fit.explained, fit.stretch
                effect[number], moved[:, number] = fit.effect.value[0], fit.effect.influence[:, 0]
        view = self.items.consensus(rows.y - explained) if explained.any() else self.view
        self.adjusted = self._judges(view, stretch)
        fitted = np.array([fit is not None for fit in fits])
        for judge in self.adjusted:
            others = fitted & (np.arange(len(fits)) != judge.number)
            contrast = -view.sharpness[judge.number] * others / max(others.sum(), 1)
            contrast[judge.number] = 1
            variance = ((moved @ contrast) ** 2).sum() + (_DOUBT * effect @ contrast) ** 2
            judge.doubts[2] = variance if fitted[judge.number] else _UNKNOWN_LENGTH**2

    def impartial(self) -> Judgments:
        """The verdicts on strangers, as a judge of usual leniency and sharpness would give them.

        Otherwise an author would gain by the absence of its own judge, if that is a strict one.
        """
        rows, sharpness = self.rows, self.view.sharpness[self.rows.judge]
        centre = np.average(rows.y - self.view.calibrated, weights=rows.weight)
        y = (0.5 if rows.paired else centre) + self.view.calibrated / sharpness
        return replace(rows, y=y, weight=rows.weight * sharpness).take(self.stranger)

    def leans(self) -> Leans | None:
        """Every judge's lean towards every author, or None if no two judges can be compared."""
        if not self.plain:
            return None
        authors = np.arange(self.rows.authors)
        taste, single = self._tastes(self.plain, authors)[0], np.eye(len(authors))
        return Leans.join(
            [
                judge.leans(single > 0, authors, self.close[judge.number], single, variance)
                for judge, variance in zip(self.plain, taste, strict=True)
            ]
        )

    def self_bias(self) -> Tested | None:
        return self._test(np.arange(self.rows.authors), self.own, self.relatives)

    def family_bias(self, family: Ints) -> Tested | None:
        """``family`` numbers each author's family; an author of none has a number to itself."""
        return self._test(family, self.relatives, self.own)

    def _placebos(self, judges: list[_Judge], group: Ints, taste: Floats) -> Leans:
        names = np.unique(group)
        members, kin = group == names[:, None], _kinship(group)
        parts = []
        for judge, variance in zip(judges, taste, strict=True):
            close = self.close[judge.number]
            distant = ~(members & close).any(axis=1)
            parts.append(judge.leans(members[distant], names[distant], close, kin, variance))
        return Leans.join(parts)

    def _tastes(self, judges: list[_Judge], group: Ints) -> tuple[Floats, Leans]:
        """Each judge's variance of tastes, from a first fit, and the placebos fitted with it."""
        rough = self._placebos(judges, group, np.full(len(judges), _USUAL_TASTE**2))
        numbers = np.array([judge.number for judge in judges])
        taste = _Spread(rough, len(self.own)).of(numbers)[0]
        return taste, self._placebos(judges, group, taste)

    def _test(self, group: Ints, suspects: Bools, left_out: Bools) -> Tested | None:
        if len(self.adjusted) < FEWEST_JUDGES:
            return None
        taste, placebos = self._tastes(self.adjusted, group)
        spread = _Spread(placebos, len(self.own))
        if spread.spare < FEWEST_SPARE:
            return None
        kin = _kinship(group)
        real = [
            judge.leans(suspects[[judge.number]], np.array([-1]), left_out[judge.number], kin, t)
            for judge, t in zip(self.adjusted, taste, strict=True)
        ]
        leans = Leans.join([placebos, *real])
        variance, freedom = spread.of(leans.judge, leave_out=True)
        error = np.sqrt(variance * leans.tastes + leans.doubt + leans.sampling)
        # Satterthwaite: a taste that the placebos' sampling error may hide weighs more here.
        freedom *= np.minimum(error**2 / (leans.tastes * (variance + spread.noise)), 1) ** 2
        freedom = np.clip(np.minimum(freedom, leans.samples - 1), 2, None)
        margin = special.stdtrit(freedom, 0.975) * error
        kept = leans.samples >= FEWEST_SAMPLES
        return Tested(
            leans=leans.take(kept),
            margin=margin[kept],
            detectable=(margin + special.stdtrit(freedom, 0.8) * error)[kept],
            p=2 * special.stdtr(freedom, -np.abs(leans.value) / error)[kept],
        )


def _kinship(group: Ints) -> Floats:
    return np.asarray(_KINSHIP * (group == group[:, None]) + (1 - _KINSHIP) * np.eye(len(group)))


class _Spread:
    """The variance of tastes: how far placebos scatter beyond their sampling error."""

    def __init__(self, placebos: Leans, judges: int) -> None:
        self.judge, self.judges = placebos.judge, judges
        noise = placebos.sampling / placebos.tastes
        self.excess = placebos.value**2 / placebos.tastes - noise
        unsure = noise + placebos.doubt / placebos.tastes
        variance = _USUAL_TASTE**2
        for _ in range(3):
            level = variance + (np.median(unsure) if len(unsure) else 0)
            # A lean counts as one observation, less what the fit used and its want of precision.
            self.weight = np.minimum(level / (variance + unsure + TINY), 1) ** 2 / np.maximum(
                placebos.tastes, 1
            )
            variance = max(self.weight @ self.excess / max(self.weight.sum(), TINY), 0)
        self.noise = float(self.weight @ noise / max(self.weight.sum(), TINY))
        self.fitted = max(len(np.unique(placebos.target)) - 1, 0)
        self.spare = len(self.judge) - len(np.unique(self.judge)) - self.fitted
        self.freedom = np.minimum(1 / placebos.tastes, 1)

    def of(self, judge: Ints, *, leave_out: bool = False) -> tuple[Floats, Floats]:
        """The variance for each of some judges, and its degrees of freedom.

        With ``leave_out``, the first of them stand for the placebos themselves, each of which is
        measured against the others alone, as a judge's lean towards itself is.
        """
        count = len(self.judge) * leave_out
        gone, squares = np.zeros(len(judge)), np.zeros(len(judge))
        gone[:count] = (self.weight / self.freedom)[:count]
        squares[:count] = gone[:count] * self.excess[:count]
        mass = np.bincount(self.judge, self.weight, self.judges)
        sums = np.bincount(self.judge, self.weight * self.excess, self.judges)
        panel = np.maximum(sums.sum() - squares, 0) / np.maximum(mass.sum() - gone, TINY)
        own = np.maximum(mass[judge] - gone, 0)
        variance = (sums[judge] - squares + _BORROWED * panel) / (own + _BORROWED)
        freedom = self.freedom.sum() - self.fitted - (gone > 0)
        return np.maximum(variance, panel / 4), np.clip(freedom, 1, _BORROWED + own)
