"""The Wiener filter of an operator that can only be applied."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant, real_rows
from sparsight.linalg.operator import Operator
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.prior import Prior, variances_beside_mean

_DRAWS = 16
# The preconditioner counts on at most this share of the samples to measure cosines of their own.
_MEASURED_SHARE = 0.5


class ProbedFilter(WienerFilter):
    """What it needs to know of the operator comes from the `responses` to seeded draws from the prior, (n, M)."""

    # This leaves an error well below the posterior's own, in far fewer iterations.
    tolerance = 1e-2

    def __init__(self, operator: Operator, prior: Prior, responses: Tensor | None = None) -> None:
        responses = prior.responses(operator, _DRAWS) if responses is None else responses
        root = real_rows(responses).T / len(responses) ** 0.5
        super().__init__(operator, prior, variances_beside_mean(operator, root))
        self._live = Constant((responses != 0).any(0).float().numpy())

    def degrees_of_freedom(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        """Samples may overlap to any degree, so this counts the prior's cosines that stand above the noise."""
        live = self._live.like(noise)[None] if unflagged is None else self._live.like(noise) * unflagged
        signal = self._diagonal.like(noise) * self._typical_weight(self._weights(noise, unflagged))
        return (signal / (1 + signal)).sum(1, keepdim=True).minimum(self.reals_per_sample * live.sum(1, keepdim=True))

    def _typical_weight(self, weights: Tensor) -> Tensor:
        """The mean over the samples that respond at all, in which none counts for more than ten times the median."""
        live = self._live.like(weights)
        median = weights.masked_fill(weights * live == 0, torch.nan).nanmedian(1, keepdim=True).values.nan_to_num(0)
        return (weights.minimum(10 * median) * live).sum(1, keepdim=True) / live.sum()

    @cached_property
    def _largest_weight(self) -> float:
        """The weight at which the diagonal reaches that share.

        Beyond it the diagonal flatters directions that no sample sees, and conjugate gradients are slow to clear them.
        """
        diagonal = self._diagonal.array.astype(float)
        most = _MEASURED_SHARE * self.reals_per_sample * self._live.array.sum()
        weights = np.logspace(-6, 14, 81) / diagonal.max()
        some = diagonal[:: len(diagonal) // 20_000 + 1]
        measured = len(diagonal) * np.array([np.mean(some * each / (1 + some * each)) for each in weights])
        return float(np.interp(most, measured, weights))
