"""The method `primal-dual`: Mars et al.'s eqs. 7 and 8 on the SARA dictionary, with nothing to tune."""

import torch
from torch import Tensor

from sparsight.instruments.base import Instrument
from sparsight.linalg.linear_maps import Constant
from sparsight.memory import require_memory
from sparsight.methods.base import Method
from sparsight.methods.classical.working_sigma import working_sigma
from sparsight.methods.primal_dual.filled_field import filled_field_images
from sparsight.methods.primal_dual.problem import SparseProblem
from sparsight.methods.table import PrimalDualSettings
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames

# A fit that is still far off after this many iterations does not come close with more.
_ENOUGH_TO_JUDGE = 300
_FILLED = "the scene fills the field, so this is the image of wiener: name wiener-net for a sharper one"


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
        sigma, source = working_sigma(self.physics, frames)
        if self.settings.filled_fields == "wiener" and self.settings.scene is None:
            filled, images = filled_field_images(self.physics, frames, sigma)
            if filled.any():
                return self._beside_wiener(frames, sigma, source, filled, images)
        return self._sparse(frames, sigma, source)

    def _beside_wiener(
        self, frames: Frames, sigma: Tensor, source: str | None, filled: Tensor, images: Tensor
    ) -> Estimate:
        """The `filled` frames keep their Wiener `images`, and the others are solved one by one."""
        converged, fits = torch.ones_like(filled), torch.ones_like(filled)
        for row in (~filled).nonzero()[:, 0].tolist():
            sky = self._sparse(frames.row(row), sigma[row, None], source)
            assert sky.converged is not None and sky.fits is not None
            images[row], converged[row], fits[row] = sky.image[0], sky.converged[0], sky.fits[0]
        return Estimate(images, sigma=sigma, sigma_source=source, converged=converged, fits=fits, notes=(_FILLED,))

    def _sparse(self, frames: Frames, sigma: Tensor, source: str | None) -> Estimate:
        settings, problem, values = self.settings, self.problem, frames.values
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
