"""Post-hoc calibration: a map from a predictor's probability to the chance of being right."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Calibrator = Callable[[float], float]
_Floats = NDArray[np.float64]
_Features = Callable[[_Floats], _Floats]

_EDGE = 1e-12
"""How near to 0 or 1 a probability may be when its logarithm is taken."""
_KNOTS = 5
_NO_PENALTY = 1e6
_SPLINE_C = 10.0


def fit_calibrator(method: str, p: Sequence[float], right: Sequence[bool]) -> Calibrator:
    """Fit ``platt``, ``isotonic``, ``beta`` or ``spline`` to answers of both classes."""
    x, y = np.asarray(p, dtype=float), np.asarray(right, dtype=float)
    if np.ptp(x) < _EDGE:
        return _constant(float(y.mean()))
    return {"platt": _platt, "isotonic": _isotonic, "beta": _beta, "spline": _spline}[method](x, y)


def _constant(value: float) -> Calibrator:
    return lambda p: value


def _platt(p: _Floats, y: _Floats) -> Calibrator:
    """Logistic in p itself, not in its logit, as Xiao et al. have it."""
    return _logistic(_standardised(lambda p: p[:, None], p), p, y)[0]


def _isotonic(p: _Floats, y: _Floats) -> Calibrator:
    from sklearn.isotonic import IsotonicRegression

    fit = IsotonicRegression(out_of_bounds="clip").fit(p, y)
    return lambda p: float(np.interp(p, fit.X_thresholds_, fit.y_thresholds_))


def _beta(p: _Floats, y: _Floats) -> Calibrator:
    """Logistic in log p and -log(1 - p). A term that would make the map fall is dropped."""
    kept = [0, 1]
    while kept:
        calibrator, slopes = _logistic(_standardised(lambda p: _logs(p)[:, kept], p), p, y)
        if slopes.min() >= 0:
            return calibrator
        del kept[int(slopes.argmin())]
    return _constant(float(y.mean()))


def _spline(p: _Floats, y: _Floats) -> Calibrator:
    """Logistic in a cubic spline of p's rank, which spreads out probabilities that crowd at 1."""
    from sklearn.preprocessing import SplineTransformer

    seen, counts = np.unique(p, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / len(p)
    basis = SplineTransformer(n_knots=_KNOTS).fit([[0.0], [1.0]])

    def features(p: _Floats) -> _Floats:
        return np.asarray(basis.transform(np.interp(p, seen, ranks)[:, None]))

    return _logistic(features, p, y, _SPLINE_C)[0]


def _logs(p: _Floats) -> _Floats:
    p = np.clip(p, _EDGE, 1 - _EDGE)
    return np.column_stack([np.log(p), -np.log1p(-p)])


def _standardised(features: _Features, p: _Floats) -> _Features:
    """So that the fit converges for a predictor whose probabilities all lie close together."""
    centre, scale = features(p).mean(axis=0), np.maximum(features(p).std(axis=0), _EDGE)
    return lambda p: (features(p) - centre) / scale


def _logistic(
    features: _Features, p: _Floats, y: _Floats, c: float = _NO_PENALTY
) -> tuple[Calibrator, Any]:
    """Fitted to Platt's softened labels, which keep it finite where p parts the classes."""
    from scipy.special import expit
    from sklearn.linear_model import LogisticRegression

    right, wrong = y.sum(), len(y) - y.sum()
    soft = np.where(y > 0, (right + 1) / (right + 2), 1 / (wrong + 2))
    x = features(p)
    fit = LogisticRegression(C=c, tol=1e-8, max_iter=1000).fit(
        np.vstack([x, x]), np.repeat([1, 0], len(y)), sample_weight=np.r_[soft, 1 - soft]
    )
    slopes, intercept = fit.coef_[0], fit.intercept_[0]
    return lambda p: float(expit(features(np.array([p]))[0] @ slopes + intercept)), slopes
