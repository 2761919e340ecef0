"""The sparsity penalty `Σ w |Ψ' x|` on the SARA dictionary, and its weights."""

from collections.abc import Iterator, Sequence

import numpy as np
import pywt
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.wavelets import Band, Sara

# In an extended scene, the weight of the pixels and the coarsest bands, which are not sparse there.
_DENSE_WEIGHT = 1 / 64


class Sparsity:
    """For a compact scene every weight is 1 but the pixels'. On a non-negative image their term is the total flux,
    which keeps the sky empty.

    That would darken an `extended` scene, whose mean the data may barely fix. There the dictionary sees the image less
    its mean, the pixels and coarsest bands count little, and dbN's details count 1 / N, which suits sharp edges.

    Coefficients and weights are one array per band, broadcasting to (*band.shape, B).
    """

    def __init__(self, shape: tuple[int, int], levels: int, extended: bool, pixel_weight: float = 1.0) -> None:
        self.dictionary, self._extended = Sara(shape, levels), extended
        weights = [
            _extended_weights(band) if extended else np.full(1, pixel_weight if band.kind == "pixels" else 1.0)
            for band in self.dictionary.bands
        ]
        self._weights = [Constant(weight) for weight in weights]
        # What the bases together charge for one fine feature.
        self.fine_weight = sum(
            float(weight.mean()) * max(1, len(band.wavelets))
            for band, weight in zip(self.dictionary.bands, weights, strict=True)
            if band.kind != "coarse" and band.level <= 1
        )

    def weights(self, like: Tensor) -> list[Tensor]:
        return [weight.like(like) for weight in self._weights]

    def reweighted(self, images: Tensor, softness: float) -> list[Tensor]:
        """`w δ / (δ + |c|)` for the images' coefficients c, δ being `softness` times a band's largest.

        Each band is then scaled to charge these images what it did before. Otherwise it would let more noise in.
        """
        weights = []
        for weight, band in zip(self.weights(images), self.analyse(images), strict=True):
            sizes = band.abs() + 1e-30
            knee = softness * sizes.amax((-3, -2), keepdim=True)
            factors = knee / (knee + sizes)
            before, after = (each.sum((-3, -2), keepdim=True) for each in (sizes, factors * sizes))
            weights.append(weight * factors * (before / after))
        return weights

    def analyse(self, images: Tensor) -> Iterator[Tensor]:
        for band, flat in zip(self.dictionary.bands, self.dictionary.analyse(self._centre(images)), strict=True):
            yield flat.view(*band.shape, -1)

    def synthesise(self, coefficients: Sequence[Tensor]) -> Tensor:
        return self._centre(self.dictionary.synthesise([band.flatten(0, -2) for band in coefficients]))

    def value(self, images: Tensor, weights: Sequence[Tensor]) -> Tensor:
        """The penalty, (B, 1)."""
        return total(*(band.abs_().mul_(w) for band, w in zip(self.analyse(images), weights, strict=True)))

    def _centre(self, images: Tensor) -> Tensor:
        return images - images.mean((1, 2), keepdim=True) if self._extended else images


class CoefficientDuals:
    """The dual variable u of the penalty in a primal-dual iteration: one array for each band, within ±w."""

    def __init__(self, sparsity: Sparsity, weights: Sequence[Tensor], like: Tensor) -> None:
        self._sparsity, self._weights, self._negated = sparsity, weights, [-weight for weight in weights]
        self._bands = [band.zero_() for band in sparsity.analyse(like)]
        # The greatest squared norm that u can have, (B, 1).
        self.largest = total(*(w.square().expand_as(u) for w, u in zip(weights, self._bands, strict=True)))

    def gradient(self) -> Tensor:
        """Ψ u, (B, H, W)."""
        return self._sparsity.synthesise(self._bands)

    def ascend(self, images: Tensor, relaxation: float) -> None:
        """The relaxed proximal step `u ← clip(u + Ψ' x, −w, w)`, for images that are already scaled by the step."""
        bands = self._sparsity.analyse(images)
        for u, band, low, high in zip(self._bands, bands, self._negated, self._weights, strict=True):
            # Two one-sided clamps are vectorised where a two-sided one with broadcast limits is not.
            u.lerp_(band.add_(u).clamp_min_(low).clamp_max_(high), relaxation)

    def penalty_and_gap(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The images' penalty, and by how much it exceeds `⟨u, Ψ' x⟩` (zero at the solution), each (B, 1)."""
        penalty, aligned = torch.zeros_like(self.largest), torch.zeros_like(self.largest)
        for u, band, weight in zip(self._bands, self._sparsity.analyse(images), self._weights, strict=True):
            aligned += total(u * band)
            penalty += total(band.abs_().mul_(weight))
        return penalty, (penalty - aligned).abs()


def total(*bands: Tensor) -> Tensor:
    """Each frame's sum over the bands, (B, 1)."""
    return torch.stack([band.sum(tuple(range(band.ndim - 1))) for band in bands], dim=1).sum(1, keepdim=True)


def _extended_weights(band: Band) -> np.ndarray:
    if band.kind != "details":
        return np.full(1, _DENSE_WEIGHT)
    return np.array([2 / pywt.Wavelet(name).dec_len for name in band.wavelets]).reshape(-1, 1, 1, 1)
