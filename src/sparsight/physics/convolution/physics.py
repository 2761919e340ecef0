"""The physics of a `Convolution`."""

from functools import partial

import numpy as np

from sparsight.instruments.convolution import Convolution
from sparsight.linalg.operator import Operator
from sparsight.physics.base import NonNegativeSolver, Physics
from sparsight.physics.convolution.nonnegative import nonnegative_fit
from sparsight.physics.convolution.operator import Blur
from sparsight.physics.convolution.wiener_filter import ConvolutionFilter
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.prior import Prior


class ConvolutionPhysics(Physics):
    instrument: Convolution
    operator: Blur
    implausible = (
        "there is only noise, or the convolution does not explain the picture (check the point spread function, the "
        "dark level, and light from outside the field)"
    )
    # The level of a picture is the instrument's `dark`.
    sees_offset = False

    def _make_operator(self) -> Operator:
        return Blur(self.instrument.psf, self.instrument.shape)

    def _build_filter(self, prior: Prior, exact: bool) -> WienerFilter:
        return ConvolutionFilter(self.operator, prior)

    @property
    def nonnegative_solver(self) -> NonNegativeSolver | None:
        """A kernel with a sizeable negative part is a filter, and no optics, so its images need not be light."""
        psf = self.instrument.psf
        return partial(nonnegative_fit, self.operator) if psf.sum() > np.abs(psf).sum() / 2 else None
