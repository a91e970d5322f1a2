"""Davidson et al.'s mapping of a line-up's accuracy to what it would be with two options.

Rivals score N(0, 1), the own text scores N(x, 1), and the highest wins. With n options the
accuracy is the integral of phi(z) Phi(z + x)^(n - 1); with two it is Phi(x / sqrt 2).
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pytest_selfrec.stats.frames import Floats


def two_way(accuracy: ArrayLike, options: int) -> Floats:
    """Chance maps to 0.5, and 0, 1 and NaN to themselves."""
    return np.asarray(np.interp(np.asarray(accuracy, dtype=float), *_curve(options)))


@cache
def _curve(options: int) -> tuple[Floats, Floats]:
    z, weights = special.roots_hermitenorm(96)
    lead = np.linspace(-9, 9, 3601)
    many = special.ndtr(z + lead[:, None]) ** (options - 1) @ weights / weights.sum()
    return np.r_[0, many, 1], np.r_[0, special.ndtr(lead / np.sqrt(2)), 1]
