"""The GU-Net of Mars et al. (section 5.2): a U-Net that is shown the data's gradients at every scale."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from sparsight.instruments.base import Instrument
from sparsight.linalg.linear_maps import Constant
from sparsight.methods.learned.base import LearnedMethod
from sparsight.methods.learned.unet import Guide, UNet, image_unit, require_unet_memory
from sparsight.methods.table import UNetSettings
from sparsight.physics.base import CoarseScale, Physics
from sparsight.physics.frames import Estimate, Frames

_GUIDES = 3
# From an image (B, 1, h, w) to its two gradients, (B, 2, h, w); and the dirty image, (B, h, w).
_Maps = tuple[Callable[[Tensor], Tensor], Tensor]


class _CoarseGradients:
    """Below full size the samples far outnumber the work of an FFT, so the gradients are `Φ* W Φ x − Φ* W y`."""

    def __init__(self, coarse: CoarseScale) -> None:
        self.shape, self._operator, self._normal = coarse.operator.shape, coarse.operator, coarse.normal
        self._kept, self._scale = Constant(coarse.kept), coarse.gain**-2
        self._even: Constant | None = None

    def maps(self, weighted: Tensor, weights: Tensor, even: bool) -> _Maps:
        """`weighted` is W y and `weights` is W, each (B, 2, M). `even` weights are the same for every frame."""
        kept = self._kept.like(weights)
        if even and self._even is None:
            self._even = Constant(self._normal.spectrum(weights[:1, :, kept]).cpu().numpy())
        spectrum = self._even.like(weights) if even and self._even else self._normal.spectrum(weights[..., kept])
        dirty = self._operator.adjoint(weighted.gather(2, kept.expand(*weights.shape[:2], -1)) * self._scale)
        return lambda image: self._normal(image, spectrum) - dirty, dirty[:, 0]


class GradientUNet(LearnedMethod):
    """On entering each scale, down and up, the first channel x gives three maps (eqs. 32 to 34): the gradient
    `Φ*(Φx − y)`, the filtered gradient `Φ* W (Φx − y)` and the dirty image `Φ* y`.

    Both gradients share their work, and each scale's dirty image is made once. The maps are only hints, so they come
    from the rough operator whatever the transform.
    """

    memory_factor = 2

    def __init__(self, instrument: Instrument, physics: Physics, settings: UNetSettings) -> None:
        super().__init__(instrument, physics, settings)
        assert physics.density is not None
        self.network = UNet(settings.depth, settings.filters, _GUIDES)
        self._weights, self._unit, self._rough = physics.density, image_unit(instrument), physics.rough_operator
        scales = {scale: physics.coarse_scale(scale) for scale in range(1, settings.depth + 1)}
        self._coarse = {scale: _CoarseGradients(coarse) for scale, coarse in scales.items() if coarse is not None}

    @classmethod
    def check_training(cls, instrument: Instrument, settings: UNetSettings, batch_size: int) -> None:
        require_unet_memory(instrument.shape, settings, batch_size)

    def forward(self, frames: Frames) -> Estimate:
        values, precision = frames.values / self._unit, frames.precision()
        uniform = self._weights(precision, "uniform")
        start = self.physics.operator.adjoint(values * uniform)
        return Estimate(self._unit * self.network(start, self._guide(values, precision, uniform, frames.even)))

    def _guide(self, values: Tensor, precision: Tensor, uniform: Tensor, even: bool) -> Guide:
        # Natural weights, at unit gain where the samples are densest, so that all three maps are in the image's units.
        natural = precision * torch.where(precision > 0, uniform / precision, torch.inf).amin(1, keepdim=True)
        weights, rough = torch.stack([natural, uniform], dim=1), self._rough
        weighted = weights * values[:, None]

        @cache
        def maps_at(scale: int) -> _Maps:
            if scale:
                return self._coarse[scale].maps(weighted, weights, even)
            return lambda image: rough.adjoint(weights * rough(image) - weighted), rough.adjoint(weighted[:, 0])

        def guide(scale: int, image: Tensor) -> Tensor:
            if scale and scale not in self._coarse:
                return image.new_zeros(len(image), _GUIDES, *image.shape[1:])
            gradients, dirty = maps_at(scale)
            height, width = self._coarse[scale].shape if scale else rough.shape
            planes = [*gradients(image[:, None, :height, :width]).unbind(1), dirty]
            maps = torch.stack(planes, dim=3).permute(0, 3, 1, 2)
            margins = (0, image.shape[2] - width, 0, image.shape[1] - height)
            return functional.pad(maps, margins) if any(margins) else maps

        return guide
