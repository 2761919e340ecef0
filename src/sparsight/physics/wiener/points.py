"""Telling a few bright points from noise. A camera's readings of either are white, so no Gaussian prior can."""

import math

import torch
from torch import Tensor

from sparsight.linalg.operator import Operator

_STAGES = 12
_MOST_POINTS = 256


@torch.no_grad()
def noise_beside_points(operator: Operator, flat: Tensor, rest: Tensor, unflagged: Tensor | None) -> Tensor:
    """An upper bound on each frame's sigma, (B, 1), or infinity where no pixel stands out of the back-projection.

    It is what a fit of those pixels and a `flat` image leaves, by stagewise orthogonal matching pursuit.
    """
    pixels = operator.shape[0] * operator.shape[1]
    # Pure noise passes this many standard deviations in a few frames in a hundred.
    threshold = math.sqrt(2 * math.log(pixels)) + 0.3

    def standing_out(residual: Tensor) -> Tensor:
        scores = operator.adjoint(residual).flatten(-2)
        return scores - threshold * torch.linalg.vector_norm(scores, dim=-1, keepdim=True) / math.sqrt(pixels)

    bounds = torch.full_like(rest[:, :1], torch.inf)
    for frame in (standing_out(rest).amax(1) > 0).nonzero()[:, 0].tolist():
        kept = torch.ones_like(flat) if unflagged is None else unflagged[frame]
        count, residual, columns = int(kept.sum()), rest[frame], (flat * kept)[None]
        for _ in range(_STAGES):
            excess, places = standing_out(residual).topk(min(pixels, _MOST_POINTS // 4, max(1, count // 16)))
            places = places[excess > 0]
            if not len(places) or len(columns) + len(places) > min(_MOST_POINTS, count // 3):
                break
            points = rest.new_zeros(len(places), pixels).scatter_(1, places[:, None], 1)
            columns = torch.cat([columns, operator(points.view(-1, *operator.shape)) * kept])
            wide = columns.double()
            fluxes = torch.linalg.pinv(wide @ wide.T, hermitian=True, rtol=1e-10) @ (wide @ rest[frame].double())
            residual = rest[frame] - (fluxes @ wide).to(rest.dtype)
            bounds[frame] = residual.norm() / math.sqrt(count - len(columns))
    return bounds
