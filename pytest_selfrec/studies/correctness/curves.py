"""Drawing the predictors' reliability and risk-coverage curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pytest_selfrec.report.plots import GUIDE, MARKERS, SERIES, canvas, distinct, framed
from pytest_selfrec.stats.reliability import Forecasts, equal_count_bins

_MOST_BINS = 10
_ROWS_A_POINT = 15
_MOST_POINTS = 400


def reliability(series: Mapping[str, Forecasts], title: str) -> Figure:
    """The share of answers that were right against the probability given, in equal-count bins."""
    axes = _square()
    axes.plot([0, 1], [0, 1], **GUIDE)
    for known, colour, marker in zip(series.values(), SERIES, MARKERS, strict=False):
        count = min(_MOST_BINS, max(1, len(known.p) // _ROWS_A_POINT))
        bins = np.unique(equal_count_bins(known.p, count), return_inverse=True)[1]
        x, y = (np.bincount(bins, values) / np.bincount(bins) for values in (known.p, known.right))
        axes.plot(x, y, color=colour, marker=marker, markersize=4.5, linewidth=1.2)
    axes.set(xlabel="probability given", ylabel="share of the answers that were right")
    _key(axes, series)
    return framed(axes, title)


def risk_coverage(series: Mapping[str, Forecasts], title: str, risk: float) -> Figure:
    axes = _square()
    axes.axhline(risk, **GUIDE)
    for known, colour, marker in zip(series.values(), SERIES, MARKERS, strict=False):
        x, y = known.risk_curve()
        shown = np.unique(np.linspace(0, len(x) - 1, _MOST_POINTS).round().astype(int))
        every = max(1, len(shown) // 6)
        look: dict[str, Any] = {"marker": marker, "markevery": every, "markersize": 4.5}
        axes.plot(x[shown], y[shown], color=colour, linewidth=1.2, **look)
    axes.set(xlabel="coverage: share of the answers kept", ylabel="risk: share of those wrong")
    _key(axes, series)
    return framed(axes, title)


def _square() -> Axes:
    axes = canvas(3.8, 3.4)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid()
    return axes


def _key(axes: Axes, series: Mapping[str, Forecasts]) -> None:
    """Under the axes, as the names are long. The first line is the dashed guide."""
    labels = distinct(series, 58)
    axes.legend(axes.lines[1:], labels, loc="upper left", bbox_to_anchor=(-0.15, -0.15))
