"""A detector's slow changes of gain, and its noise, from the sums of complementary pairs."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.ndimage import median_filter

# Halves that lie half a scan apart show only the broad course of the gain.
_DEGREES = {"near": 48, "apart": 3}
_BASIS_ELEMENTS = 2**23
_PASSES = 4
_OUTLIER = 5
_WINDOW = 9


@dataclass(frozen=True, eq=False)
class Drift:
    """The gains at the times of each half, (n, M), relative to the scan's start, and the sum at a gain of 1, (n, 1)."""

    plus: np.ndarray
    minus: np.ndarray
    total: np.ndarray


def fit_drift(plus: np.ndarray, minus: np.ndarray, times: tuple[np.ndarray, np.ndarray], good: np.ndarray) -> Drift:
    """Finds a smooth gain g with `plus / g(times[0]) + minus / g(times[1])` constant over the `good` pairs, (n, M).

    The halves are free of dark, and their sums are well above zero. log g is a polynomial in time, whose degree the
    Bayesian information criterion chooses for each scan, so that a steady detector is left exactly as it is.
    """
    count = plus.shape[1]
    most = _DEGREES["near" if times[1][0] - times[0][0] == 1 else "apart"]
    degree = min(most, count // 8, int(2 * np.sqrt(count)), max(1, _BASIS_ELEMENTS // count))
    at_plus, at_minus = (legvander(2 * each / times[1][-1] - 1, degree) for each in times)
    basis, triangle = np.linalg.qr((at_plus + at_minus) / 2)
    logs = [np.zeros_like(plus), np.zeros_like(plus)]
    level = np.log(np.median(plus + minus, axis=1, keepdims=True))
    for _ in range(_PASSES):
        sums = plus * np.exp(-logs[0]) + minus * np.exp(-logs[1])
        left = np.where(good, np.log(np.maximum(sums, np.exp(level - 5))) - level, 0)
        # A polynomial would bend to one bad pair, most of all at its ends.
        local = median_filter(left, (1, _WINDOW), mode="mirror")
        left = local + _without_outliers(np.where(good, left - local, 0))
        target = left + (logs[0] + logs[1]) / 2
        weights = target @ basis
        unexplained = np.square(target).sum(axis=1, keepdims=True) - np.square(weights).cumsum(axis=1)
        cost = count * np.log(np.maximum(unexplained / count, 1e-18)) + np.arange(degree + 1) * np.log(count) * 2
        weights *= np.arange(degree + 1) <= cost.argmin(axis=1)[:, None]
        coefficients = np.linalg.solve(triangle, weights.T).T
        start = coefficients @ at_plus[:1].T
        logs, level = [coefficients @ each.T - start for each in (at_plus, at_minus)], level + start
    return Drift(np.exp(logs[0]), np.exp(logs[1]), np.exp(level))


def scatter(sums: np.ndarray, good: np.ndarray) -> np.ndarray:
    """The noise of a sum, which is also that of a difference, (n, 1). Steps between neighbours ignore what drifts."""
    both = good[:, 1:] & good[:, :-1]
    steps = _without_outliers(np.where(both, np.diff(sums), 0))
    return np.sqrt(np.square(steps).sum(axis=1, keepdims=True) / (2 * np.maximum(both.sum(axis=1, keepdims=True), 1)))


def _without_outliers(errors: np.ndarray) -> np.ndarray:
    # A high quantile, since a coarse converter makes most errors exactly zero.
    limit = _OUTLIER / 1.645 * np.quantile(np.abs(errors), 0.9, axis=1, keepdims=True)
    return np.where(np.abs(errors) > limit, 0, errors)
