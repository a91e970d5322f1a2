"""A probit model of the taste that judges share, fitted by maximum likelihood.

    P(judge j picks the evaluator's text) = Phi(s_j d + u_j e_j +- b_j + theta [j is judge 0])

d ~ N(m_rival, 1) is a pair's quality gap, and e_j ~ N(0, 1) is the judge's own reading of the
pair, the same in both orders. Dividing by sqrt(1 + u_j^2) gives the parameters used here: a
slope, a position bias and a lift, with rho_j = u_j^2 / (1 + u_j^2) the correlation of the two
orders given d. So e_j integrates out as a bivariate normal, and d is summed over a grid.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize, special

from pytest_selfrec.stats.frames import Floats, Ints

MISS, HIT, ABSENT = range(3)
"""What a judge did in one order. Its state for a pair is ``3 * own_first + own_second``."""

_GRID = np.linspace(-8, 8, 97)
_NODES, _WEIGHTS = special.roots_legendre(24)
# Each state's probability, as a sum over 1, P(second), P(first) and P(both).
_ONE_ORDER = np.array([[1.0, -1.0], [0.0, 1.0], [1.0, 0.0]])
_STATES = np.kron(_ONE_ORDER, _ONE_ORDER)
_MAX_RHO = 0.98
_FLOOR = 1e-9
# A wide normal prior keeps the fit finite for a judge who never varies.
_RIDGE = 1 / 25


def _density(x: Floats) -> Floats:
    return np.asarray(np.exp(-x * x / 2) / np.sqrt(2 * np.pi))


class SharedPreference:
    """The likelihood of pairs. ``states`` has a row a pair and a column a judge, evaluator first.

    The parameters are, in order: each judge's slope, bias and logit of rho, the lift, and each
    rival's mean gap.
    """

    def __init__(self, states: Ints, rival: Ints) -> None:
        patterns, self._pattern, self._count = np.unique(
            np.c_[rival, states], axis=0, return_inverse=True, return_counts=True
        )
        self._judges, self._rivals = states.shape[1], int(rival.max()) + 1
        self._rival = patterns[:, 0]
        self._marks = np.eye(9)[patterns[:, 1:]].reshape(len(patterns), -1)

    def fit(self) -> Floats:
        start = np.zeros(3 * self._judges + 1 + self._rivals)
        start[: self._judges] = 0.7
        bounds = [(-5, 5)] * (len(start) - self._rivals) + [(-4, 4)] * self._rivals
        options = {"ftol": 1e-13, "gtol": 1e-5, "maxiter": 500, "maxcor": 30}
        found = optimize.minimize(
            self._loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return np.asarray(found.x)

    def advantage(self, x: Floats) -> Floats:
        """For each rival, the evaluator's fitted accuracy less what it would be with no lift."""
        slope, bias, lift = x[0], x[self._judges], x[3 * self._judges]
        centre = slope * x[-self._rivals :, None] + np.array([bias, -bias])
        spread = np.hypot(1, slope)
        gain = special.ndtr((centre + lift) / spread) - special.ndtr(centre / spread)
        return np.asarray(gain.mean(axis=1))

    def covariance(self, x: Floats) -> Floats:
        """The inverse of the loss's curvature."""
        curvature = optimize.approx_fprime(x, lambda at: self._loss(at)[1], 1e-6)
        scales, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        return np.asarray(axes / np.maximum(scales, _RIDGE) @ axes.T)

    def scores(self, x: Floats) -> Floats:
        """The gradient of each pair's log-likelihood."""
        _, posterior, slopes = self._evaluate(x)
        by_state = np.stack([posterior @ part.T * self._marks for part in slopes], axis=1)
        by_judge = by_state.reshape(len(posterior), -1, 9).sum(axis=2)
        gaps = np.eye(self._rivals)[self._rival] * self._gap_scores(x, posterior)[:, None]
        return np.asarray(np.c_[by_judge[:, : 3 * self._judges + 1], gaps][self._pattern])

    def _loss(self, x: Floats) -> tuple[float, Floats]:
        logs, posterior, slopes = self._evaluate(x)
        expected = self._marks.T @ (posterior * self._count[:, None])
        by_judge = (slopes * expected).reshape(4 * self._judges, -1).sum(axis=1)
        gaps = np.bincount(self._rival, self._count * self._gap_scores(x, posterior))
        gradient = np.r_[by_judge[: 3 * self._judges + 1], gaps]
        return float(_RIDGE * x @ x / 2 - logs @ self._count), _RIDGE * x - gradient

    def _gap_scores(self, x: Floats, posterior: Floats) -> Floats:
        return np.asarray(posterior @ _GRID - x[-self._rivals :][self._rival])

    def _evaluate(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Each pattern's log-likelihood and its posterior over the grid, and the derivatives of
        each judge's and state's log-probability by slope, bias, rho's logit and lift."""
        slope, bias, logit = x[: 3 * self._judges].reshape(3, -1, 1)
        centre = slope * _GRID
        centre[0] += x[3 * self._judges]
        share = special.expit(logit)
        chance, by_first, by_second, by_rho = _states(
            centre + bias, centre - bias, _MAX_RHO * share
        )
        chance = np.maximum(chance, 0) + _FLOOR
        by_lift = by_first + by_second
        by_logit = by_rho * (_MAX_RHO * share * (1 - share))[:, None]
        slopes = np.stack([by_lift * _GRID, by_first - by_second, by_logit, by_lift]) / chance
        prior = -((_GRID - x[-self._rivals :, None]) ** 2) / 2
        joint = self._marks @ np.log(chance).reshape(-1, len(_GRID)) + prior[self._rival]
        peak = joint.max(axis=1)
        posterior = np.exp(joint - peak[:, None])
        total = posterior.sum(axis=1)
        return peak + np.log(total), posterior / total[:, None], slopes.reshape(4, -1, len(_GRID))


def _states(h: Floats, k: Floats, rho: Floats) -> list[Any]:
    """The states' probabilities for thresholds h and k, then their derivatives by h, k, rho."""
    first, second, root = special.ndtr(h), special.ndtr(k), np.sqrt(1 - rho**2)
    # Sheppard's formula gives the bivariate normal as an integral over an angle.
    limit = np.arcsin(rho)
    sine = np.sin(limit * (_NODES + 1) / 2)[:, None]
    exponent = ((h * h + k * k)[..., None] / 2 - (h * k)[..., None] * sine) / (1 - sine**2)
    both = first * second + np.exp(-exponent) @ _WEIGHTS * limit / (4 * np.pi)
    given_h, given_k, zero = (k - rho * h) / root, (h - rho * k) / root, np.zeros_like(h)
    terms = (
        (zero + 1, second, first, both),
        (zero, zero, _density(h), _density(h) * special.ndtr(given_h)),
        (zero, _density(k), zero, _density(k) * special.ndtr(given_k)),
        (zero, zero, zero, _density(h) * _density(given_h) / root),
    )
    return [_STATES @ np.stack(term, axis=1) for term in terms]
