"""The method `wiener`: the posterior mean under a stationary Gaussian prior."""

from sparsight.instruments.base import Instrument
from sparsight.instruments.transform import TransformSettings
from sparsight.methods.base import Method
from sparsight.methods.wiener.error_map import error_map
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.posterior import Posterior


class Wiener(Method):
    wiener: WienerFilter

    def __init__(self, instrument: Instrument, physics: Physics, settings: TransformSettings) -> None:
        super().__init__(instrument, physics, settings)
        physics.require_accuracy()
        self.wiener = physics.wiener()

    def forward(self, frames: Frames) -> Estimate:
        posterior = Posterior(self.wiener, frames)
        image = posterior.mean()
        measured = self.wiener.degrees_of_freedom(posterior.typical_noise, frames.unflagged)
        return posterior.estimate(image, error_map(image, measured, self.wiener.error_factors))
