"""The noise level by the marginal likelihood, or evidence, of data whose covariance is diagonal."""

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant
from sparsight.physics.wiener.hyperparameters import NoiseEstimate

# Of more modes than this, an even share stands for all.
_MOST_MODES = 20_000
_TINY = 1e-12


class EvidenceGrid:
    """The evidence of `size` independent real numbers, on a grid of noise-to-signal ratios r.

    The numbers have the variances `s (variances + r)`, and those beyond `variances` have `s r`. At each ratio the scale
    s takes its best value, `Σ y² / (variances + r) / size`, which leaves
    `−2 log p = Σ log(variances + r) + size log s`.
    """

    def __init__(self, variances: np.ndarray, size: int, noise_floor: float, reals_per_sample: int) -> None:
        self._size, self._reals_per_sample = size, reals_per_sample
        self._used = slice(None, None, len(variances) // _MOST_MODES + 1)
        ratios = noise_floor / reals_per_sample * np.logspace(0, 8, 321)
        totals = variances[self._used, None] + ratios
        share = len(variances) / len(totals)
        log_determinants = share * np.log(totals).sum(0) + (size - len(variances)) * np.log(ratios)
        self._ratios, self._inverses = Constant(ratios), Constant(share / totals)
        self._log_determinants = Constant(log_determinants - log_determinants.mean())

    def noise(self, coefficients: Tensor, outside: Tensor | None, unflagged: Tensor | None = None) -> NoiseEstimate:
        """Sigma from the modes' `coefficients`, (B, K), and the energy `outside` them. Flagged ones must be zero.

        It is the posterior mean under an even prior on sigma, which falls smoothly to a safe level where the data
        cannot tell.
        """
        ratios, inverses = self._ratios.like(coefficients), self._inverses.like(coefficients)
        energy = coefficients[:, self._used].square() @ inverses
        if outside is not None:
            energy = energy + outside / ratios
        if unflagged is None:
            size, log_determinants = coefficients.new_full((1, 1), self._size), self._log_determinants.like(energy)
        else:
            size, kept = unflagged.sum(1, keepdim=True), unflagged[:, self._used]
            log_determinants = -(kept @ inverses.log()) * (self._size / kept.shape[1])
        scales = energy / size + _TINY / ratios[-1]
        log_evidence = -log_determinants.addcmul(size, scales.log()) / 2
        sigmas = (self._reals_per_sample * scales * ratios).sqrt()
        probabilities = torch.softmax(sigmas.log() + log_evidence, dim=1)
        return NoiseEstimate((probabilities * sigmas).sum(1, keepdim=True), "evidence")
