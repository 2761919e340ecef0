"""The GU-Net of Mars et al. (section 5.2): a U-Net that is shown the data's gradients at every scale."""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparsight.instruments import Instrument
from sparsight.networks.settings import UNetSettings
from sparsight.networks.unet import Guide, PostProcessing
from sparsight.operators.base import Operator
from sparsight.operators.build import build_operator
from sparsight.operators.linear import Constant
from sparsight.operators.sub_scale import SubScale, samples_within


class GradientUNet(PostProcessing):
    """On entering each scale, down and up, the first channel x gives three maps (eqs. 32 to 34): the gradient
    `Φ*(Φx − y)`, the filtered gradient `Φ* W (Φx − y)` and the dirty image `Φ* y`.

    Both gradients share one residual and one batched adjoint, and each scale's dirty image is made once.
    """

    guides = 3

    def __init__(self, instrument: Instrument, operator: Operator, settings: UNetSettings) -> None:
        super().__init__(instrument, operator, settings)
        self._scales: dict[int, tuple[Operator, Constant, float]] = {
            0: (operator, Constant(np.arange(instrument.count)), 1.0)
        }
        for scale in range(1, settings.depth + 1):
            if len(samples_within(instrument.uv, scale)):
                coarse = SubScale(instrument, scale, partial(build_operator, settings=settings))
                self._scales[scale] = coarse, Constant(coarse.kept), coarse.gain

    def _guide(self, values: Tensor, precision: Tensor, uniform: Tensor) -> Guide:
        # Natural weights, at unit gain where the samples are densest, so that all three maps are in the image's units.
        natural = precision * torch.where(precision > 0, uniform / precision, torch.inf).amin(1, keepdim=True)
        both = torch.stack([natural, uniform], dim=1)

        @cache
        def data_at(scale: int) -> tuple[Tensor, Tensor, Tensor]:
            operator, kept, gain = self._scales[scale]
            index = kept.like(precision)
            shared, weights = values[:, None, index], both[..., index] / gain**2
            return shared, weights, operator.adjoint(shared * weights[:, :1])

        def guide(scale: int, image: Tensor) -> Tensor:
            if scale not in self._scales:
                return image.new_zeros(len(image), self.guides, *image.shape[1:])
            operator, (shared, weights, dirty) = self._scales[scale][0], data_at(scale)
            height, width = operator.shape
            gradients = operator.adjoint(weights * (operator(image[:, None, :height, :width]) - shared))
            maps = torch.stack([*gradients.unbind(1), dirty[:, 0]], dim=3).permute(0, 3, 1, 2)
            margins = (0, image.shape[2] - width, 0, image.shape[1] - height)
            return functional.pad(maps, margins) if any(margins) else maps

        return guide
