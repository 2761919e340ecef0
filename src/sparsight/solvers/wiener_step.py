"""The Wiener step `C A' (A C A' + noise)⁻¹ r`: factorised where it can be, else by conjugate gradients."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sparsight.errors import InputError
from sparsight.instruments import Instrument
from sparsight.memory import require_memory
from sparsight.operators.base import Operator
from sparsight.operators.linear import Constant, apply_linear
from sparsight.operators.nudft import NUDFT
from sparsight.solvers.conjugate_gradients import conjugate_gradients
from sparsight.solvers.frames import power
from sparsight.solvers.gram import Gram, sample_variances
from sparsight.solvers.modes import MAX_ROWS, Modes
from sparsight.solvers.prior import Prior

# Noise is never taken as weaker than this part of the mean sample's variance (60 dB): float32 resolves no more.
_NOISE_FLOOR = 1e-6
# At 50 dB, twice this error costs about 0.1 dB, and ten times it ruins the image.
_ROUGHEST = 2e-4
_ITERATIONS = 2000
# In posterior standard deviations per mode, as the preconditioner reckons them; it flatters flagged and unseen modes.
_TOLERANCE = 1e-4


class WienerStep:
    """Everything that depends on the instrument alone. `noise` below is the variance of a sample, for a unit prior.

    Off the fast path the step is solved for white coefficients c, with `A C A' = L L'`:
    `(I + L' W L) c = L' W r`, W being the inverse noise of a real number and zero under a flag. L is the modes times
    their standard deviations, or, past `MAX_ROWS` rows per block, the operator times a square root of the prior.
    """

    def __init__(self, instrument: Instrument, operator: Operator) -> None:
        uv, shape = instrument.uv, instrument.shape
        require_memory(200 * max(shape) ** 2 + 300 * len(uv), "the Wiener step", "use fewer pixels or samples")
        self.operator, self._uv = operator, uv
        self.prior = Prior(shape, tuple(np.abs(uv).max(axis=0)[::-1]))
        variances = sample_variances(uv, self.prior)
        self.variances = Constant(variances)
        self.noise_floor = _NOISE_FLOOR * float(variances.mean())
        # No symmetry leaves fewer than a quarter of the samples in a block, short of repeated ones.
        gram = Gram(uv, shape) if len(uv) <= 4 * MAX_ROWS else None
        fits = gram is not None and gram.rows <= MAX_ROWS
        self.modes = Modes(gram, self.prior, self.noise_floor / 10, uv, shape) if gram and fits else None
        self._flat = Constant(torch.view_as_real(operator(np.ones(shape))).cpu().numpy())

    def require_accuracy(self) -> None:
        """Refuse an operator too rough for the step, which amplifies its error as it does noise."""
        if self.modes is None:
            return
        image = torch.randn(self.operator.shape, generator=torch.Generator().manual_seed(0))
        exact = NUDFT(self._uv[:: len(self._uv) // 64 + 1], self.operator.shape)(image)
        found = self.operator(image).cpu()[:: len(self._uv) // 64 + 1]
        if (error := float(power(found - exact).mean().sqrt())) > _ROUGHEST:
            raise InputError(
                f"at these settings the transform's error is {error:.1e}, and the Wiener step needs {_ROUGHEST:.0e} "
                "or less: raise kernel_width or oversampling"
            )

    def flat(self, like: Tensor) -> Tensor:
        """The measurements of an image of ones, (M,)."""
        return torch.view_as_complex(self._flat.like(like.real))

    def __call__(self, residual: Tensor, noise: Tensor, good: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The correction (B, H, W) for residuals (B, M), and which frames converged if the solve was iterative."""
        if self.modes is not None and good is None and noise.shape[1] == 1:
            gains = torch.add(self.modes.variances.like(noise), noise, alpha=0.5)
            return self._from_modes(self.modes.project(residual) / gains), None
        white, converged = self._solve(residual, self._weights(noise.detach(), good))
        if self.modes is None:
            return self.prior.colour(white), converged
        return self._from_modes(white / self.modes.variances.like(white).sqrt()), converged

    def misfit(self, values: Tensor, noise: Tensor, good: Tensor | None) -> Tensor:
        """What the step leaves unexplained of `values`, (B, M); zero under flags."""
        left = values - self._measure(self._solve(values, self._weights(noise, good))[0])
        return left if good is None else left * good

    def _weights(self, noise: Tensor, good: Tensor | None) -> Tensor:
        return 2 / noise if good is None else 2 * good / noise

    def _from_modes(self, coefficients: Tensor) -> Tensor:
        assert self.modes is not None
        return self.prior.covariance(self.operator.adjoint(self.modes.expand(coefficients)))

    def _measure(self, white: Tensor) -> Tensor:
        """L c."""
        if self.modes is None:
            return self.operator(self.prior.colour(white))
        return self.modes.expand(white * self.modes.variances.like(white).sqrt())

    def _measure_adjoint(self, values: Tensor) -> Tensor:
        if self.modes is None:
            return self.prior.colour_adjoint(self.operator.adjoint(values))
        return self.modes.project(values) * self.modes.variances.like(values.real).sqrt()

    @cached_property
    def _diagonal(self) -> Constant:
        """The diagonal of L' L: exact for modes, else the mean square of L' on seeded noise."""
        if self.modes is not None:
            return self.modes.variances
        generator, probes = torch.Generator().manual_seed(0), 32
        noises = (torch.randn(1, self.operator.count, 2, generator=generator) for _ in range(probes))
        squares = sum(power(self._measure_adjoint(torch.view_as_complex(noise))[0]) for noise in noises)
        return Constant(torch.as_tensor(squares / probes).cpu().numpy())

    def _solve(self, residual: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        diagonal = 1 + self._diagonal.like(weights) * weights.median(1, keepdim=True).values.maximum(
            weights.mean(1, keepdim=True) / 10
        )
        tolerance = weights.new_full((len(weights), 1), _TOLERANCE**2 * min(diagonal.shape[1], 2 * residual.shape[1]))
        outcomes = []

        def inverse(right: Tensor) -> Tensor:
            white, converged = conjugate_gradients(
                lambda c: c + self._measure_adjoint(weights * self._measure(c)), right, diagonal, tolerance, _ITERATIONS
            )
            outcomes.append(converged)
            return white

        return apply_linear(self._measure_adjoint(weights * residual), inverse, inverse), outcomes[0]
