"""Telling a few bright points from noise. A camera's readings of either are white, so no Gaussian prior can."""

import math

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import complex_rows, real_rows
from sparsight.linalg.operator import Operator
from sparsight.physics.frames import Frames
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.hyperparameters import NoiseEstimate

_STAGES = 12
_MOST_POINTS = 256


class PointSearch(WienerFilter):
    """A filter of patterns, whose estimate of the noise does not take a few bright points for it."""

    def estimate_noise(self, frames: Frames, level: Tensor, centred: Tensor) -> NoiseEstimate:
        return bounded_by_points(super().estimate_noise(frames, level, centred), self, centred, frames.unflagged)


def bounded_by_points(
    found: NoiseEstimate, wiener: WienerFilter, centred: Tensor, unflagged: Tensor | None
) -> NoiseEstimate:
    """The noise that was `found`, or the smaller one that a fit of a few points leaves. An ONNX graph cannot search."""
    if torch.compiler.is_exporting():
        return found
    bound = _noise_beside_points(wiener.operator, wiener.flat(centred)[0], centred, unflagged)
    cautious = None if found.cautious is None else found.cautious.minimum(bound)
    return found._replace(sigma=found.sigma.minimum(bound), cautious=cautious)


@torch.no_grad()
def _noise_beside_points(operator: Operator, flat: Tensor, centred: Tensor, unflagged: Tensor | None) -> Tensor:
    """An upper bound on each frame's sigma, (B, 1), or infinity where no pixel stands out of the back-projection.

    It is what a fit of those pixels and a `flat` image leaves, by stagewise orthogonal matching pursuit.
    """
    pixels = operator.shape[0] * operator.shape[1]
    # Pure noise passes this many standard deviations in a few frames in a hundred.
    threshold = math.sqrt(2 * math.log(pixels)) + 0.3

    def standing_out(residual: Tensor) -> Tensor:
        scores = operator.adjoint(residual).flatten(-2)
        return scores - threshold * torch.linalg.vector_norm(scores, dim=-1, keepdim=True) / math.sqrt(pixels)

    bounds = torch.full_like(centred.real[:, :1], torch.inf)
    for frame in (standing_out(centred).amax(1) > 0).nonzero()[:, 0].tolist():
        kept = torch.ones_like(flat.real) if unflagged is None else unflagged[frame]
        count, residual, columns = int(kept.sum()), centred[frame], (flat * kept)[None]
        for _ in range(_STAGES):
            excess, places = standing_out(residual).topk(min(pixels, _MOST_POINTS // 4, max(1, count // 16)))
            places = places[excess > 0]
            if not len(places) or len(columns) + len(places) > min(_MOST_POINTS, count // 3):
                break
            points = bounds.new_zeros(len(places), pixels).scatter_(1, places[:, None], 1)
            columns = torch.cat([columns, operator(points.view(-1, *operator.shape)) * kept])
            matrix, data = real_rows(columns).double(), real_rows(centred[frame, None])[0].double()
            fluxes = torch.linalg.pinv(matrix @ matrix.T, hermitian=True, rtol=1e-10) @ (matrix @ data)
            rows = (data - fluxes @ matrix).to(bounds.dtype)[None]
            residual = (complex_rows(rows) if centred.is_complex() else rows)[0]
            bounds[frame] = residual.norm() / math.sqrt(count - len(columns))
    return bounds
