"""The symmetry of a real image's spectrum: four real sums at (|u|, |v|) give the samples at (±u, ±v)."""

from dataclasses import dataclass

import numpy as np

# Mirror images computed through cos and sin differ by rounding errors; this is far below any effect on a phase.
_RESOLUTION = 2.0**-36


@dataclass(frozen=True)
class Quadrant:
    """Coverage folded into u, v ≥ 0.

    Name the sums by their vertical, then horizontal factor: `cs = Σ x cos(|v| r) sin(|u| c)`, and so on. A sample with
    signs (su, sv) is then `(cc − su sv ss) − i (su cs + sv sc)`.
    """

    points: np.ndarray  # (U, 2): the distinct (|u|, |v|), in order of v, then u
    owners: np.ndarray  # (M,): each sample's point
    signs: np.ndarray  # (M, 2): su and sv; 0 on an axis

    @classmethod
    def fold(cls, uv: np.ndarray) -> "Quadrant":
        steps = np.round(uv / _RESOLUTION)
        _, first, owners = np.unique(
            np.abs(steps[:, 1]) + 1j * np.abs(steps[:, 0]), return_index=True, return_inverse=True
        )
        return cls(np.abs(uv[first]), owners, np.sign(steps))

    @property
    def mixing(self) -> np.ndarray:
        """(M, 2, 4): the real and imaginary part of each sample from its point's cc, cs, sc and ss."""
        su, sv = self.signs.T
        mixing = np.zeros((len(su), 2, 4))
        mixing[:, 0, 0], mixing[:, 0, 3], mixing[:, 1, 1], mixing[:, 1, 2] = 1, -su * sv, -su, -sv
        return mixing
