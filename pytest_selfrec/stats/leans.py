"""Step 2 of the test for bias: how far each judge of a panel leans towards each author.

    figure = the judge's leniency + its sharpness * the author's quality + taste

This is fitted by weighted least squares to the cells in which judge and author are strangers. A
lean is how far a cell lies from what the fit predicts without it. So every lean is a weighted
sum of cells, and its variances follow from those weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from pytest_selfrec.stats.consensus import Cells, Consensus
from pytest_selfrec.stats.frames import Floats, Ints, number_groups
from pytest_selfrec.stats.judgments import TINY, Bools, Design, Judgments, inverse
from pytest_selfrec.stats.length import LengthFit, fit_length
from pytest_selfrec.stats.losses import Losses

FEWEST_JUDGES = 3
FEWEST_SPARE = 2
"""The placebos that must be left over, after the fit, to measure taste by."""
FEWEST_SAMPLES = 5
USUAL_TASTE = 0.03
"""The size of taste by which cells and placebos are weighed. No interval assumes it."""
DOUBT = 0.3
"""How far a slope between authors may be from the one between texts, as a share of the latter."""
UNKNOWN_LENGTH = 0.25
"""The doubt about a doubling of length, where no author's lengths vary."""
UNKNOWN_SLOPE = 0.5
"""The doubt about how a judge's figures follow a quality that is given from outside."""
KINSHIP = 0.5
"""The correlation of a judge's tastes for two authors of one family."""
CLEAR_AGREEMENT = 2.6
"""The standard errors by which other judges must agree, to stand in for a judge's placebos."""

PLACEBO, REAL, SIBLING, PANEL, EACH_RIVAL = range(5)
"""The kinds of lean: towards a stranger; towards a judge's own or its relatives' texts; that,
measured against judges with the same own texts; the panel's mean; and against one rival."""


@dataclass(frozen=True, kw_only=True)
class Leans:
    """Leans of judges towards authors or groups of them, on a scale from 0 to 1."""

    kind: Ints
    judge: Ints
    """-1 for the panel."""
    target: Ints
    """The stranger or its family, the siblings' own author, or the rival; else -1."""
    value: Floats
    influence: Floats
    """How far each lean (row) is moved by each sample (column)."""
    doubt: Floats
    """The variance due to not knowing the judges' sharpness and taste for length."""
    tastes: Floats
    """The variance due to tastes, if each has variance 1."""
    samples: Ints
    lost: Floats
    """For each lean, what ``Losses.reach`` gives."""

    def take(self, rows: Any) -> Leans:
        return Leans(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @staticmethod
    def join(parts: Sequence[Leans]) -> Leans:
        names = [field.name for field in fields(Leans)]
        return Leans(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})

    def scaled(self, factor: Floats) -> Leans:
        return replace(
            self,
            value=self.value * factor,
            influence=self.influence * factor[:, None],
            doubt=self.doubt * factor**2,
            lost=self.lost * factor[:, None, None],
        )

    def sampling(self) -> Floats:
        """The variance over samples."""
        squares = (self.influence**2).sum(axis=1)
        return np.asarray(squares * self.samples / np.maximum(self.samples - 1, 1))


@dataclass(frozen=True, kw_only=True)
class _Fit:
    """The model of one table, as the weights of the cells in any lean."""

    cells: Cells
    weight: Floats
    """Each cell's weight in the fit; 0 for one that is left out."""
    free: Floats
    """The columns about whose coefficients nothing is assumed: qualities and leniencies."""
    doubtful: Floats
    """The columns of slopes that are known roughly, scaled so that each has a variance of 1."""

    @cached_property
    def _solution(self) -> tuple[Floats, Floats]:
        columns = np.hstack([self.free, self.doubtful])
        prior = np.r_[np.zeros(self.free.shape[1]), np.full(self.doubtful.shape[1], USUAL_TASTE**2)]
        weighted = columns * self.weight[:, None]
        return columns, weighted @ inverse(columns.T @ weighted + np.diag(prior))

    def coefficients(self) -> Floats:
        return self.cells.value @ self._solution[1]

    def unexplained(self, sums: Floats) -> Floats:
        """The cells' weights in each sum of cells (a column) less its prediction."""
        columns, solved = self._solution
        used = sums.any(axis=1)
        return sums - solved @ (columns[used].T @ sums[used])

    def left_out(self, groups: Bools) -> Floats:
        """The cells' weights in the lean of each group of fitted cells, as if it were not fitted.

        They are zero for a group without which the fit could not be made.
        """
        weights = self.unexplained(groups * self.weight[:, None])
        scale = (weights * groups).sum(axis=0)
        return np.asarray(weights / np.where(scale > 1e-7, scale, np.inf))

    def can_tell(self, weights: Floats) -> Bools:
        """Whether each lean is free of the qualities and leniencies."""
        return np.asarray(np.abs(self._free_by_column @ weights).max(axis=0, initial=0) < 1e-5)

    @cached_property
    def _free_by_column(self) -> Any:
        """Sparse, as each cell is in only its own author's column and its judge's."""
        return sparse.csr_array(self.free.T)


class Panel:
    """Judges compared with one another, on a scale from 0 to 1.

    A ``y`` of NaN in ``asked`` is a verdict that was lost. ``own`` and ``relatives`` mark, for
    each judge, the authors that are no strangers to it. ``lengths`` are the judges' tastes for
    length, where they have been fitted already. The authors' ``quality`` may be given, for when
    there are too few judges to tell it.
    """

    def __init__(
        self,
        asked: Judgments,
        own: Bools,
        relatives: Bools,
        *,
        lengths: Sequence[LengthFit | None] = (),
        quality: Floats | None = None,
    ) -> None:
        self.asked, self.quality = asked, quality
        self.rows = rows = asked.take(~np.isnan(asked.y))
        self.lengths = lengths or [fit_length(rows.take(rows.judge == n)) for n in range(len(own))]
        self.close = close = own | relatives
        self.stranger = ~(close[rows.judge, rows.first] | close[rows.judge, rows.second])
        self.table = table = Consensus(rows, len(own))
        self.own = own[table.judge, table.author]
        """Whether each cell is a judge's own. ``related`` and ``fitted`` are by cell too."""
        self.related = close[table.judge, table.author] & ~self.own
        strangers = ~self.own & ~self.related
        unwatched = ~np.isin(table.author, table.author[strangers]) & (quality is None)
        siblings = np.bincount(table.author, self.own)[table.author] >= FEWEST_JUDGES
        self.fitted = strangers | (self.own & unwatched & siblings)

    @cached_property
    def _plain(self) -> _Fit:
        rows = self.table.rows
        return self._fit(self.table.cells(rows.y, np.ones(len(rows))), [])

    @cached_property
    def _at_equal_length(self) -> _Fit:
        table, rows = self.table, self.rows
        if np.isnan(rows.length).all():
            return self._plain
        explained, stretch = np.zeros(len(rows)), np.ones(len(rows))
        effect, moved = np.zeros(table.judges), np.zeros((rows.samples, table.judges))
        for number, fit in enumerate(self.lengths):
            if fit is not None:
                mine = rows.judge == number
                explained[mine], stretch[mine] = fit.explained, fit.stretch
                effect[number], moved[:, number] = fit.effect.value[0], fit.effect.influence[:, 0]
        cells = table.cells((rows.y - explained)[table.kept], stretch[table.kept])
        centre = 0 if rows.paired else np.nanmean(rows.length)
        length = table.figures(np.nan_to_num(table.rows.length - centre))
        cells = replace(cells, influence=cells.influence - moved[:, table.judge] * length)
        known = np.array([fit is not None for fit in self.lengths])
        others = (effect.sum() - effect) / max(known.sum() - 1, 1)
        doubt = np.where(known, DOUBT * np.abs(effect - cells.sharpness * others), UNKNOWN_LENGTH)
        return self._fit(cells, [length * doubt[table.judge]])

    def _fit(self, cells: Cells, doubtful: list[Floats]) -> _Fit:
        """The model, in which each judge has a slope on each of the ``doubtful`` traits."""
        table = self.table
        weight = self.fitted * USUAL_TASTE**2 / (USUAL_TASTE**2 + cells.noise)
        free = linalg.block_diag(*(fit.unknown for fit in table.fits.values()))
        if self.quality is None:
            authors = table.author[:, None] == np.arange(self.rows.authors)
            free = np.hstack([authors * cells.sharpness[table.judge, None], free])
            first = _Fit(cells=cells, weight=weight, free=free, doubtful=free[:, :0])
            doubt = np.sqrt(
                (DOUBT * np.maximum(cells.sharpness, 1)) ** 2 + cells.sharpness_variance
            )
            trait = first.coefficients()[table.author] * doubt[table.judge]
        else:
            trait = self.quality[table.author] * UNKNOWN_SLOPE
        judges = table.judge[:, None] == np.array(list(table.fits))
        slopes = np.hstack([judges * each[:, None] for each in (trait, *doubtful)])
        return _Fit(cells=cells, weight=weight, free=free, doubtful=slopes)

    def others_agree(self, judge: int) -> bool:
        """Whether the other judges share a taste, by which this one's sharpness can be told."""
        return self.table.agreement(self.table.rows.judge != judge) >= CLEAR_AGREEMENT

    def impartial(self) -> Judgments:
        """The verdicts on strangers, as a judge of usual leniency and sharpness would give them.

        Otherwise an author would gain by the absence of its own judge, if that is a strict one.
        """
        rows = self.rows.take(self.stranger)
        sharpness = self._plain.cells.sharpness[rows.judge]
        quality = Design(rows).times(self._plain.coefficients()[: rows.authors])
        y, mass = rows.y - 0.5 * rows.paired, rows.weight * rows.offset
        totals = np.bincount(rows.judge, mass * (y - sharpness * quality))
        leniency = totals / np.maximum(np.bincount(rows.judge, mass), TINY)
        y = (y - leniency[rows.judge] * rows.offset) / sharpness
        weight = rows.weight * sharpness
        if rows.paired:
            return replace(rows, y=y + 0.5, weight=weight)
        centre = np.average(rows.y, weights=rows.weight) - np.average(y, weights=weight)
        return replace(rows, y=y + centre, weight=weight)

    def leans(self) -> Leans:
        """Every judge's lean towards every author, with no allowance for length."""
        fit, table, parts = self._plain, self.table, []
        for judge in table.fits:
            at = np.flatnonzero(table.judge == judge)
            cells = np.arange(len(table.judge))[:, None] == at
            weights = np.where(self.fitted[at], fit.left_out(cells), fit.unexplained(1.0 * cells))
            parts.append(self._leans(fit, weights, cells, table.author[at], PLACEBO))
        return Leans.join(parts)

    def self_bias(self, *, units: Floats | None = None, by_rival: bool = False) -> Leans:
        """The judges' leans towards their own texts, the panel's mean of them, and the placebos.

        In that mean, each judge's lean is multiplied by its entry in ``units``.
        With ``by_rival``, also each judge's lean towards itself against each stranger alone.
        """
        fit, table = self._at_equal_length, self.table
        weights, cells, siblings = self._towards(self.own)
        own = np.where(siblings, table.author[cells.argmax(axis=0)], -1)
        parts = [
            self._placebos(np.arange(self.rows.authors)),
            self._leans(fit, weights, cells, own, np.where(siblings, SIBLING, REAL)),
        ]
        counted = ~siblings & ((cells * table.samples[:, None]).max(axis=0) >= FEWEST_SAMPLES)
        if counted.sum() > 1:
            scaled = (
                weights if units is None else weights * units[table.judge[cells.argmax(axis=0)]]
            )
            mean = scaled[:, counted].mean(axis=1)
            everyone = np.asarray(cells[:, counted].any(axis=1))
            parts.append(self._leans(fit, mean[:, None], everyone[:, None], -1, PANEL))
        if not by_rival:
            return Leans.join(parts)
        for mine in cells.T:
            at = np.flatnonzero((table.judge == table.judge[mine][0]) & self.fitted)
            rivals = np.arange(len(mine))[:, None] == at
            gaps = fit.unexplained(mine[:, None] / mine.sum() - rivals)
            parts.append(self._leans(fit, gaps, rivals, table.author[at], EACH_RIVAL))
        return Leans.join(parts)

    def family_bias(self, family: Ints) -> Leans:
        """The leans towards relatives, and the placebos. ``family`` numbers each author's."""
        weights, cells, _ = self._towards(self.related)
        real = self._leans(self._at_equal_length, weights, cells, -1, REAL, family)
        return Leans.join([self._placebos(family), real])

    def _towards(self, suspects: Bools) -> tuple[Floats, Bools, Bools]:
        """A column for each judge whose lean towards its ``suspects`` cells can be told.

        Returns the cells' weights in it, the cells that it is about, and whether it can only be
        told against siblings.
        """
        fit, table = self._at_equal_length, self.table
        judges = table.judge[:, None] == np.array(list(table.fits))
        at = np.flatnonzero(suspects & ~self.fitted)
        each = fit.unexplained(1.0 * (np.arange(len(suspects))[:, None] == at))
        told = np.zeros(len(suspects), dtype=bool)
        told[at] = fit.can_tell(each)
        siblings = ~judges[told].any(axis=0)
        cells = judges & np.where(siblings, (suspects & self.fitted)[:, None], told[:, None])
        share = cells * (1 / (USUAL_TASTE**2 + fit.cells.noise))[:, None]
        predicted = fit.unexplained(share / np.maximum(share.sum(axis=0), TINY))
        weights = np.where(siblings, fit.left_out(cells), predicted)
        kept = np.asarray(weights.any(axis=0))
        alone = judges[self.fitted & ~self.own].sum(axis=0) < 2
        for number in np.flatnonzero(kept & alone):
            kept[number] = self.others_agree(list(table.fits)[number])
        return weights[:, kept], cells[:, kept], siblings[kept]

    def _placebos(self, group: Ints) -> Leans:
        """Each judge's lean towards each group of authors that are all strangers to it."""
        fit, table, parts = self._at_equal_length, self.table, []
        for judge in table.fits:
            mine = table.judge == judge
            names = np.setdiff1d(group[table.author[mine]], group[self.close[judge]])
            cells = mine[:, None] & (group[table.author, None] == names)
            parts.append(self._leans(fit, fit.left_out(cells), cells, names, PLACEBO, group))
        found = Leans.join(parts)
        return found.take(found.samples >= FEWEST_SAMPLES)

    def _leans(
        self,
        fit: _Fit,
        weights: Floats,
        cells: Bools,
        target: Ints | int,
        kind: Ints | int,
        family: Ints | None = None,
    ) -> Leans:
        """The leans with these ``weights``, each about some ``cells``, but for any that the
        verdicts cannot tell."""
        table, count = self.table, weights.shape[1]
        tastes = (weights**2).sum(axis=0)
        if family is not None and len(np.unique(family)) < len(family):
            alike = number_groups(table.judge, family[table.author])[0]
            sums = np.zeros((alike.max() + 1, count))
            np.add.at(sums, alike, weights)
            tastes = (1 - KINSHIP) * tastes + KINSHIP * (sums**2).sum(axis=0)
        kinds = np.broadcast_to(kind, count)
        lost = np.zeros((count, 2, 2))
        for at in np.flatnonzero(kinds != PLACEBO):
            lost[at] = self._losses.reach(weights[:, at], table.judge[cells[:, at]])
        found = Leans(
            kind=kinds,
            judge=np.where(kinds == PANEL, -1, table.judge[cells.argmax(axis=0)]),
            target=np.broadcast_to(target, count),
            value=fit.cells.value @ weights,
            influence=weights.T @ fit.cells.influence.T,
            doubt=((fit.doubtful.T @ weights) ** 2).sum(axis=0),
            tastes=tastes,
            samples=(cells * table.samples[:, None]).max(axis=0),
            lost=lost,
        )
        return found.take((tastes > TINY) & fit.can_tell(weights))

    @cached_property
    def _losses(self) -> Losses:
        return Losses(self.asked, self.table)
