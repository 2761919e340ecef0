"""The covariance of an interferometer's samples under the prior, `A C A'`, split into independent blocks."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from sparsight.linalg.operator import Operator
from sparsight.physics.fourier.quadrant import Quadrant
from sparsight.physics.wiener.prior import Prior

# Indices into (cos, sin) for the vertical and the horizontal factor of cc, cs, sc and ss.
_SUMS = ((0, 0), (0, 1), (1, 0), (1, 1))
_SHORTEST_RAY = 16


def _responses(prior: Prior, axis: int, frequencies: np.ndarray) -> Tensor:
    """(2, n, K): the cosine and sine sums, about the middle of the axis, of each of the prior's K basis vectors."""
    basis = torch.from_numpy(prior.bases[axis])
    side = basis.shape[1]
    phase = torch.outer(torch.tensor(frequencies), torch.arange(side, dtype=torch.float64) - (side - 1) / 2)
    return torch.stack([phase.cos(), phase.sin()]) @ basis.T / side**0.5


def sample_variances(uv: np.ndarray, prior: Prior) -> np.ndarray:
    """E|y_k|² under the prior, (M,). Each axis's factor is smooth, so it is tabulated at 8 points per resolved cell."""
    factors = []
    for axis, frequencies in enumerate(np.abs(uv.T[::-1])):
        side = prior.bases[axis].shape[1]
        table = np.arange(int(frequencies.max() * 4 * side / np.pi) + 2) * np.pi / (4 * side)
        powers = (_responses(prior, axis, table).square().sum(0) @ torch.from_numpy(prior.profiles[axis]).T).numpy()
        factors.append([np.interp(frequencies, table, power) for power in powers.T])
    return np.einsum("jm,jm->m", *factors)


class Gram:
    """With the phase centre in the middle of the image, the sums cc, cs, sc and ss are independent under the prior.

    Real parts hold cc and ss and imaginary parts cs and sc, which makes two blocks. Where the coverage is its own
    mirror image, as SPIDER's is, sums and differences of mirrored samples separate all four.

    `rotation` takes the 2M real numbers of a frame to the `blocks × rows` coordinates; its rows are orthonormal or
    zero. Where the coverage is made of equal rays, each run of `ray` coordinates lies on one; else `ray` is 0.
    """

    def __init__(self, uv: np.ndarray, shape: tuple[int, int]) -> None:
        self._measured: tuple[Operator, np.ndarray] | None = None
        quadrant = Quadrant.fold(uv)
        mirrored = not np.bincount(quadrant.owners, quadrant.signs.prod(axis=1)).any()
        if mirrored:
            points, owners = quadrant.points, quadrant.owners
            mixing = quadrant.mixing
            self._terms = [[term] for term in _SUMS]
        else:
            points, owners = uv, np.arange(len(uv))
            mixing = np.broadcast_to(np.eye(2), (len(uv), 2, 2))
            self._terms = [[_SUMS[0], _SUMS[3]], [_SUMS[1], _SUMS[2]]]
        self.blocks, self.rows = len(self._terms), len(points)

        _, rays, lengths = np.unique(
            np.arctan2(points[:, 1], points[:, 0]).round(5), return_inverse=True, return_counts=True
        )
        self.ray = int(lengths[0]) if lengths.min() == lengths.max() >= _SHORTEST_RAY else 0
        order = np.argsort(rays, kind="stable")
        # The normalised sum of n mirrored samples is √n times their point's own sum.
        gains = np.sqrt(np.bincount(owners))
        self._points, self._gains = points[order], torch.from_numpy(gains[order])

        shift = uv @ ((np.array(shape[::-1]) - 1) / 2 - np.array(shape[::-1]) // 2)
        recentre = np.array([[np.cos(shift), -np.sin(shift)], [np.sin(shift), np.cos(shift)]])
        weights = np.einsum("mpb,pqm->mqb", mixing, recentre) / gains[owners, None, None]
        rows = np.argsort(order)[owners, None, None] + self.rows * np.arange(self.blocks)
        rows, columns = np.broadcast_arrays(rows, np.arange(2 * len(uv)).reshape(-1, 2, 1))
        self.rotation = scipy.sparse.csr_array(
            (weights.ravel(), (rows.ravel(), columns.ravel())), shape=(self.blocks * self.rows, 2 * len(uv))
        )

    def measure_with(self, operator: Operator, groups: np.ndarray) -> None:
        """Take A from an operator that has the Fourier sum's symmetries, and is quickest on one group at a time."""
        self._measured = operator, groups

    def _measured_matrices(self, prior: Prior, operator: Operator, groups: np.ndarray) -> Iterator[Tensor]:
        for number, terms in enumerate(self._terms):
            rotation = self.rotation[number * self.rows : (number + 1) * self.rows]
            order = np.argsort(groups[rotation.indices[rotation.indptr[:-1]] // 2], kind="stable")
            parities = np.zeros(prior.spectrum.shape, bool)
            for vertical, horizontal in terms:
                parities[vertical::2, horizontal::2] = True
            root = torch.empty(self.rows, int(parities.sum()), dtype=torch.float64)
            for rows in np.array_split(order, self.rows // 16 + 1):
                values = torch.view_as_complex(
                    torch.from_numpy(rotation[rows].toarray()).float().view(len(rows), -1, 2)
                )
                root[rows] = prior.colour_adjoint(operator.adjoint(values))[:, parities.ravel()].double()
            yield root @ root.T

    def matrices(self, prior: Prior) -> Iterator[Tensor]:
        """Each block of `A C A'`, (rows, rows) in float64."""
        return (
            self._fourier_matrices(prior) if self._measured is None else self._measured_matrices(prior, *self._measured)
        )

    def _fourier_matrices(self, prior: Prior) -> Iterator[Tensor]:
        responses = [_responses(prior, axis, self._points[:, 1 - axis]) for axis in (0, 1)]
        responses[0] *= self._gains[:, None]

        def kernel(axis: int, parity: int, profile: np.ndarray) -> Tensor:
            # Even basis vectors have only cosine sums, and odd ones only sine sums.
            factor = (responses[axis][parity] * torch.from_numpy(profile).sqrt())[:, parity::2].contiguous()
            return torch.mm(factor, factor.T, out=scratch[axis])

        scratch = torch.empty(2, self.rows, self.rows, dtype=torch.float64)
        for terms in self._terms:
            matrix = torch.zeros_like(scratch[0])
            for vertical, horizontal in terms:
                for down, across in zip(*prior.profiles, strict=True):
                    matrix.addcmul_(kernel(0, vertical, down), kernel(1, horizontal, across))
            yield matrix
