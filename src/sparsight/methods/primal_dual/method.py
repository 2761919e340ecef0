"""The method `primal-dual`: Mars et al.'s eqs. 7 and 8 on the SARA dictionary, with nothing to tune."""

import torch

from sparsight.instruments.base import Instrument
from sparsight.linalg.linear_maps import Constant
from sparsight.memory import require_memory
from sparsight.methods.base import Method
from sparsight.methods.classical.working_sigma import working_sigma
from sparsight.methods.primal_dual.problem import SparseProblem
from sparsight.methods.table import PrimalDualSettings
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames

# A fit that is still far off after this many iterations does not come close with more.
_ENOUGH_TO_JUDGE = 300


class PrimalDual(Method):
    """It finds the sparsest non-negative image that fits the data, and says so where there is none."""

    settings: PrimalDualSettings
    fits_to_noise = True

    def __init__(self, instrument: Instrument, physics: Physics, settings: PrimalDualSettings) -> None:
        super().__init__(instrument, physics, settings)
        pixels = instrument.shape[0] * instrument.shape[1]
        needed = (450 if settings.reweightings else 300) * pixels + 100 * instrument.count
        require_memory(needed, "primal-dual", "use fewer pixels or samples")
        self.problem = SparseProblem(physics, physics.operator, settings)
        # A response to the mean that all samples share would set the step for everything else. Gathered in one sample,
        # it gets a step of its own.
        self._reflected: tuple[Constant, SparseProblem] | None = None
        if (found := physics.with_mean_in_one_sample()) is not None:
            self._reflected = Constant(found[0]), SparseProblem(physics, found[1], settings)

    @torch.no_grad()
    def forward(self, frames: Frames) -> Estimate:
        settings, problem, values = self.settings, self.problem, frames.values
        sigma, source = working_sigma(self.physics, frames)
        if self._reflected is not None and frames.even:
            normal, problem = self._reflected[0].like(sigma), self._reflected[1]
            values = values - 2 * (values @ normal)[:, None] * normal
        fit = problem.fit(values, frames.inverse_variance(sigma))
        close = fit.chi2[:, 0] <= settings.max_chi2 * max(1, settings.strength) ** 2
        # The unconstrained form has a minimum even for data that no non-negative image explains.
        undecided = ~fit.converged & (settings.iterations < _ENOUGH_TO_JUDGE)
        return Estimate(
            fit.image,
            sigma=sigma,
            sigma_source=source,
            converged=fit.converged & close,
            residual=fit.residual,
            fits=close | undecided,
        )
