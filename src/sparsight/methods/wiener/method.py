"""The method `wiener`: the posterior mean under a stationary Gaussian prior."""

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.methods.base import Method
from sparsight.methods.table import WienerSettings
from sparsight.methods.wiener.error_map import error_map
from sparsight.methods.wiener.nonnegative import nonnegative_estimate
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.posterior import Posterior


class Wiener(Method):
    settings: WienerSettings
    wiener: WienerFilter

    def __init__(self, instrument: Instrument, physics: Physics, settings: WienerSettings) -> None:
        super().__init__(instrument, physics, settings)
        self._solver = physics.nonnegative_solver if settings.nonnegative else None
        if settings.nonnegative and self._solver is None:
            raise InputError("nonnegative is a setting for a convolution of light: use primal-dual, or leave it out")
        physics.require_accuracy()
        self.wiener = physics.wiener()

    def forward(self, frames: Frames) -> Estimate:
        posterior = Posterior(self.wiener, frames)
        if self._solver is not None:
            return nonnegative_estimate(self._solver, posterior)
        image = posterior.mean()
        return posterior.estimate(image, error_map(image, posterior.error_budget))
