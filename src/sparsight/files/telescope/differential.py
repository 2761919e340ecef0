"""Optical arrays often write differential phases as VISPHI, and do not say so. Such phases are recognised here."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

# A triangle's side is a sample's baseline if they differ by less than this part of its length.
_SAME_BASELINE = 0.01
_FEWEST = 8
_MOST_SIGMAS = 3
# In radians. A smaller misfit does not change an image.
_HARMLESS = 0.05


class Triangles(NamedTuple):
    """These are closure `phases` and their `errors` (n,) in radians, on `sides` (n, 3, 2) that add up to zero."""

    sides: np.ndarray
    phases: np.ndarray
    errors: np.ndarray


def fail_to_close(uv: np.ndarray, values: np.ndarray, sigma: np.ndarray, triangles: Triangles) -> bool:
    """Tell whether the phases miss the closure phase around over a quarter of the triangles that have samples."""
    both_ways = np.concatenate([values, values.conj()])
    distances, nearest = KDTree(np.vstack([uv, -uv])).query(triangles.sides)
    is_matched = (distances < _SAME_BASELINE * np.linalg.norm(triangles.sides, axis=-1)).all(axis=1)
    is_matched &= (both_ways[nearest] != 0).all(axis=1)
    if is_matched.sum() < _FEWEST:
        return False
    around, noise = both_ways[nearest[is_matched]], np.tile(sigma, 2)[nearest[is_matched]]
    misfit = np.abs(np.angle(around.prod(axis=1) * np.exp(-1j * triangles.phases[is_matched])))
    # Half of a sample's variance turns its phase.
    variance = np.square(noise / np.abs(around)).sum(axis=1) / 2 + triangles.errors[is_matched] ** 2
    return bool(np.mean(misfit > _MOST_SIGMAS * np.sqrt(variance) + _HARMLESS) > 0.25)


def lack_their_mean(phases: np.ndarray) -> bool:
    """Tell whether the rows of `phases` (rows, channels) have means far nearer to 0 than chance would leave them."""
    phases = phases[np.isfinite(phases).all(axis=1)]
    phases = phases[np.ptp(phases, axis=1) > 0]
    if len(phases) < _FEWEST:
        return False
    standard_errors = phases.std(axis=1, ddof=1) / np.sqrt(phases.shape[1])
    # By chance, the third quartile of this ratio is 1.15 or more.
    return bool(np.quantile(np.abs(phases.mean(axis=1)) / standard_errors, 0.75) < 0.05)
