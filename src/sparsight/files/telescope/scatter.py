"""The noise of visibilities is estimated here, from how neighbours in the uv plane scatter. It needs no image."""

import numpy as np
import scipy.special
from scipy.spatial import KDTree

# Runs of samples as the file holds them, so that each has its neighbours in time and frequency beside it.
_RUNS, _RUN = 4, 50_000
_CENTRES = 4000
_LEAST_GROUP = 60
_FEWEST_PAIRS = 8
# How many neighbours are fitted by a polynomial of which degree.
_FITS = ((2, 0), (6, 1), (14, 2), (24, 3))


def noise_factor(uv: np.ndarray, values: np.ndarray, sigma: np.ndarray, subsets: bool = True) -> float:
    """Find the factor on `sigma` that explains the scatter about local fits. It is infinite for too few samples.

    Whatever signal a fit misses only adds to the scatter. So the answer is the least of several: for fits of several
    degrees, over all samples and, with `subsets`, the most crowded ones and the longest baselines.
    """
    if len(uv) > _RUNS * _RUN:
        some = (np.linspace(0, len(uv) - _RUN, _RUNS).astype(int)[:, None] + np.arange(_RUN)).ravel()
        uv, values, sigma = uv[some], values[some], sigma[some]
    mirrored = (uv[:, 0] < 0) | ((uv[:, 0] == 0) & (uv[:, 1] < 0))
    uv, values = np.where(mirrored[:, None], -uv, uv), np.where(mirrored, values.conj(), values)
    # A row that is listed twice has no scatter, and sorting makes the answer independent of the rows' order.
    _, distinct = np.unique(np.column_stack([uv, values.real, values.imag]), axis=0, return_index=True)
    uv, values, sigma = uv[distinct], values[distinct], sigma[distinct]
    centres, tree = uv[:: len(uv) // _CENTRES + 1], KDTree(uv)
    overall, crowded, longest = [np.inf, np.inf], [], []
    for count, degree in _FITS:
        if len(uv) < 4 * count:
            break
        distances, near = tree.query(centres, count)
        offsets = (uv[near] - centres[:, None]) / (distances[:, -1:, None] + 1e-300)
        variances = _variances(offsets, values[near], sigma[near], degree)
        overall.append(np.median(variances))
        size = max(_LEAST_GROUP * count // 2, len(centres) // 10)
        crowded.append(np.median(variances[distances[:, -1].argsort()[:size]]))
        longest.append(np.median(variances[np.hypot(*centres.T).argsort()[-size:]]))
    # Calibration may fit the noise of crowded, short baselines away, so they count only where signal hides the rest.
    best, second = sorted(overall)[:2]
    settled = second < 2 * best < 0.5 * np.median(np.square(np.abs(values) / sigma))
    candidates = overall
    if subsets:
        candidates += longest if settled else longest + crowded
    return float(np.sqrt(min(variance for variance in candidates if variance > 0)))


def compare_with_scatter(uv: np.ndarray, values: np.ndarray, sigma: np.ndarray) -> tuple[float, float]:
    """Compare supposed sigmas of a real part with how much nearest neighbours differ.

    This returns their rank correlation in standard errors, and the differences over the sigmas where those are large.
    """
    from scipy.stats import spearmanr

    _, distinct = np.unique(uv[: _RUNS * _RUN], axis=0, return_index=True)
    if len(distinct) < _FEWEST_PAIRS:
        return 0.0, 1.0
    pairs = distinct[KDTree(uv[distinct]).query(uv[distinct[:: len(distinct) // _CENTRES + 1]], 2)[1]]
    differences, products = np.abs(np.diff(values[pairs]))[:, 0], sigma[pairs].prod(axis=1)
    # Data without noise say nothing.
    if not (np.ptp(differences) and np.ptp(products)):
        return 0.0, 1.0
    expected = np.sqrt(2 * np.square(sigma[pairs]).sum(axis=1))
    ratio = np.median((differences / expected)[products >= np.median(products)])
    return float(spearmanr(differences, products).statistic * np.sqrt(len(pairs))), float(ratio)


def _variances(offsets: np.ndarray, values: np.ndarray, sigma: np.ndarray, degree: int) -> np.ndarray:
    """Return each neighbourhood's χ² about its fit, over the median of that for pure noise."""
    powers = [(a, b) for a in range(degree + 1) for b in range(degree + 1 - a)]
    terms = np.stack([offsets[..., 0] ** a * offsets[..., 1] ** b for a, b in powers], axis=-1) / sigma[..., None]
    basis, whitened = np.linalg.qr(terms).Q, (values / sigma)[..., None]
    left = np.square(np.abs(whitened - basis @ (basis.mT @ whitened))).sum(axis=(1, 2))
    return left / scipy.special.gammaincinv(values.shape[1] - len(powers), 0.5)
