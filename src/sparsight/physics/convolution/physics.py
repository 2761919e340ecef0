"""The physics of a `Convolution`."""

from sparsight.instruments.convolution import Convolution
from sparsight.linalg.operator import Operator
from sparsight.physics.base import Physics
from sparsight.physics.convolution.operator import Blur
from sparsight.physics.convolution.wiener_filter import ConvolutionFilter
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.prior import Prior


class ConvolutionPhysics(Physics):
    instrument: Convolution
    operator: Blur

    def _make_operator(self) -> Operator:
        return Blur(self.instrument.psf, self.instrument.shape)

    def _build_filter(self, prior: Prior, exact: bool) -> WienerFilter:
        return ConvolutionFilter(self.operator, prior)
