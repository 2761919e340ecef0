"""The straight lines through the origin on which radial coverage lies."""

from dataclasses import dataclass

import numpy as np

from sparsight.errors import InputError

# A sample may lie off its line by a few float32 roundings of its radius, plus what turns a corner's phase this far.
_ROUNDING = 2.0**-22
_PHASE = 2e-4
# Any coverage lies on one line per sample. It is radial if the lines hold this many distinct radii on average,
# or if all of them share a few radii.
_LEAST_RADII = 2
_FEW_RADII = 4


@dataclass(frozen=True)
class Spokes:
    """Sample k lies at `radii[k] · (cos, sin)` of `angles[owners[k]]`. Opposite spokes count as one."""

    angles: np.ndarray  # (P,): rising, and less than π from first to last
    owners: np.ndarray  # (M,)
    radii: np.ndarray  # (M,): signed, in radians per pixel

    @classmethod
    def find(cls, uv: np.ndarray, shape: tuple[int, int]) -> "Spokes":
        """The fewest lines that pass through every sample. Raises `InputError` if the coverage is not radial."""
        lengths = np.hypot(*uv.T)
        margin = _PHASE / (np.hypot(*shape) / 2)
        directions = np.arctan2(uv[:, 1], uv[:, 0])
        # Every line passes through the origin, so a sample there may join any.
        directions = _unwrap(np.where(lengths > margin, directions, directions[lengths.argmax()]))
        slack = _ROUNDING + margin / np.maximum(lengths, margin)
        owners, least, most = _pierce(directions - slack, directions + slack)
        leverage = slack**-2
        angles = np.clip(np.bincount(owners, leverage * directions) / np.bincount(owners, leverage), least, most)
        radii = uv[:, 0] * np.cos(angles)[owners] + uv[:, 1] * np.sin(angles)[owners]

        # No radius reaches 8, so the first key keeps the lines apart.
        distinct, rings = (
            1 + np.count_nonzero(np.diff(np.sort(key)) > 2 * margin + 4 * _ROUNDING)
            for key in (8.0 * owners + lengths, lengths)
        )
        if distinct < _LEAST_RADII * len(angles) and rings > _FEW_RADII:
            raise InputError(
                f"transform 'radon' needs radial coverage, with {_LEAST_RADII} or more radii to a spoke, but "
                f"{distinct:,} distinct samples lie on {len(angles):,} lines through the origin: use "
                f"transform='nufft', or, if uv was rounded, give it to within {margin / 2:.0e} radians per pixel"
            )
        return cls(angles, owners, radii)


def _unwrap(directions: np.ndarray) -> np.ndarray:
    """Angles modulo π, cut in their widest gap so that no line's samples fall at both ends."""
    ordered = np.sort(directions % np.pi)
    gaps = np.diff(ordered, append=ordered[0] + np.pi)
    cut = ordered[gaps.argmax()] + gaps.max() / 2 - np.pi
    return cut + (directions - cut) % np.pi


def _pierce(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort intervals into the fewest groups that each share a range: every interval's group, and the ranges' ends."""
    order = np.argsort(lower)
    lower = lower[order]
    first_end = np.minimum.accumulate(upper[order][::-1])[::-1]
    following = np.searchsorted(lower, first_end, side="right")
    starts = [0]
    while starts[-1] < len(order):
        starts.append(following[starts[-1]])
    bounds = np.array(starts)
    owners = np.empty_like(order)
    owners[order] = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    return owners, lower[bounds[1:] - 1], first_end[bounds[:-1]]
