"""The GU-Net of Mars et al. (section 5.2): a U-Net that is shown the data's gradients at every scale."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparsight.instruments.interferometer import Interferometric
from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator
from sparsight.methods.learned.unet import Guide, UNet, image_unit
from sparsight.methods.table import UNetSettings
from sparsight.physics.fourier.physics import rough_operator
from sparsight.physics.fourier.sub_scale import SubScale, coarse_shape, samples_within
from sparsight.physics.fourier.toeplitz import Toeplitz
from sparsight.physics.fourier.weights import SampleWeights
from sparsight.physics.frames import Estimate, Frames

_GUIDES = 3
# From an image (B, 1, h, w) to its two gradients, (B, 2, h, w); and the dirty image, (B, h, w).
_Maps = tuple[Callable[[Tensor], Tensor], Tensor]


class _CoarseScale:
    """Below full size the samples far outnumber the work of an FFT, so the gradients are `Φ* W Φ x − Φ* W y`."""

    def __init__(self, instrument: Interferometric, scale: int) -> None:
        self._operator = operator = SubScale(instrument, scale, rough_operator)
        self._kept, self._scale = Constant(operator.kept), operator.gain**-2
        self._normal = Toeplitz(instrument.uv[operator.kept] * 2**scale, operator.shape)
        self._even: Constant | None = None

    def maps(self, weighted: Tensor, weights: Tensor, even: bool) -> _Maps:
        """`weighted` is W y and `weights` is W, each (B, 2, M). `even` weights are the same for every frame."""
        kept = self._kept.like(weights)
        if even and self._even is None:
            self._even = Constant(self._normal.spectrum(weights[:1, :, kept]).cpu().numpy())
        spectrum = self._even.like(weights) if even and self._even else self._normal.spectrum(weights[..., kept])
        dirty = self._operator.adjoint(weighted.gather(2, kept.expand(*weights.shape[:2], -1)) * self._scale)
        return lambda image: self._normal(image, spectrum) - dirty, dirty[:, 0]


class GradientUNet(nn.Module):
    """On entering each scale, down and up, the first channel x gives three maps (eqs. 32 to 34): the gradient
    `Φ*(Φx − y)`, the filtered gradient `Φ* W (Φx − y)` and the dirty image `Φ* y`.

    Both gradients share their work, and each scale's dirty image is made once. The maps are only hints, so they come
    from the rough operator whatever the transform.
    """

    def __init__(self, instrument: Interferometric, operator: Operator, settings: UNetSettings) -> None:
        super().__init__()
        self.network, self.operator = UNet(settings.depth, settings.filters, _GUIDES), operator
        self._weights, self._unit = SampleWeights(instrument.uv, instrument.shape), image_unit(instrument)
        self._rough = rough_operator(instrument)
        scales = [scale for scale in range(1, settings.depth + 1) if len(samples_within(instrument.uv, scale))]
        self._coarse = {scale: _CoarseScale(instrument, scale) for scale in scales}

    def forward(self, frames: Frames) -> Estimate:
        values, precision = frames.values / self._unit, frames.precision()
        uniform = self._weights(precision, "uniform")
        start = self.operator.adjoint(values * uniform)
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
            (gradients, dirty), (height, width) = maps_at(scale), coarse_shape(rough.shape, scale)
            planes = [*gradients(image[:, None, :height, :width]).unbind(1), dirty]
            maps = torch.stack(planes, dim=3).permute(0, 3, 1, 2)
            margins = (0, image.shape[2] - width, 0, image.shape[1] - height)
            return functional.pad(maps, margins) if any(margins) else maps

        return guide
