"""The Gaussian prior on images that the Wiener step assumes."""

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Constant, apply_linear, probe_generator, real_rows
from sparsight.linalg.operator import Operator
from sparsight.linalg.separable import MatrixAxis, Separable

# The power spectrum is (k² + k₀²)^−SLOPE, with k in cycles per pixel and k₀ = KNEE cycles across the field.
SLOPE = 1.25
KNEE = 1.0
# Puts the variance of a 256×256 image near 1.
_LEVEL = 0.005
# Frequencies beyond this multiple of the longest sample barely touch the data, and are left out.
_BAND_MARGIN = 1.25


def cosine_basis(count: int, side: int) -> np.ndarray:
    """The first rows of the orthonormal cosine transform, (count, side)."""
    basis = np.cos(np.pi * np.outer(np.arange(count), np.arange(side) + 0.5) / side)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


class Prior:
    """A stationary field of zero mean and unit contrast, mirrored at the image's edges.

    Its covariance is `C = D' diag(spectrum) D`, with D the two-dimensional cosine transform. The power law is written
    as a short sum of Gaussians, `spectrum = Σ_j outer(profiles[0][j], profiles[1][j])`, so that C is a sum of separable
    kernels and `A C A'` follows from small matrix products. Axis 0 is vertical and axis 1 horizontal.
    """

    def __init__(self, shape: tuple[int, int], reach: tuple[float, float], slope: float = SLOPE) -> None:
        """`reach` is the highest measured frequency along each axis, in radians per pixel."""
        self.slope, knee = slope, KNEE / max(shape)
        # z^−p ∝ ∫ t^p exp(−t z) d(log t), by the trapezoid rule.
        self._rates = rates = np.exp(np.arange(np.log(0.5), np.log(8 / knee**2), 1.6))[:, None]
        self._amplitudes = np.sqrt(_LEVEL * 1.6 * rates**slope * np.exp(-rates * knee**2))
        self.bases, self.profiles = [], []
        for side, highest in zip(shape, reach, strict=True):
            orders = np.arange(min(side, int(_BAND_MARGIN * side * highest / np.pi) + 4))
            self.bases.append(cosine_basis(len(orders), side))
            self.profiles.append(self._profiles_at(orders / (2 * side)))
        self.spectrum = self.profiles[0].T @ self.profiles[1]
        self._transform = Separable(*(MatrixAxis(basis) for basis in self.bases))
        self._power, self._amplitude = Constant(self.spectrum[..., None]), Constant(np.sqrt(self.spectrum[..., None]))

    def power(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """The power spectrum on a grid of frequencies, in cycles per pixel."""
        return self._profiles_at(down).T @ self._profiles_at(across)

    def _profiles_at(self, frequencies: np.ndarray) -> np.ndarray:
        return self._amplitudes * np.exp(-self._rates * frequencies**2)

    def covariance(self, images: Tensor) -> Tensor:
        """C x, for images (B, H, W)."""
        return apply_linear(images, self._covariance, self._covariance)

    def colour(self, white: Tensor) -> Tensor:
        """`D' √spectrum w`, (B, K) → (B, H, W): white noise becomes a draw from the prior."""
        return apply_linear(white, self._colour, self._colour_adjoint)

    def colour_adjoint(self, images: Tensor) -> Tensor:
        return apply_linear(images, self._colour_adjoint, self._colour)

    def responses(self, operator: Operator, count: int) -> Tensor:
        """The operator's samples of `count` seeded draws from the prior, (count, M)."""
        generator = probe_generator()
        draws = (self.colour(torch.randn(8, self.spectrum.size, generator=generator)) for _ in range(count // 8))
        return torch.cat([operator(images) for images in draws])

    def _covariance(self, images: Tensor) -> Tensor:
        return self._transform.synthesise(self._transform.analyse(images).mul_(self._power.like(images)))

    def _colour(self, white: Tensor) -> Tensor:
        return self._transform.synthesise(
            white.T.contiguous().view(*self.spectrum.shape, -1) * self._amplitude.like(white)
        )

    def _colour_adjoint(self, images: Tensor) -> Tensor:
        return (self._transform.analyse(images) * self._amplitude.like(images)).flatten(0, 1).T


def variances_beside_mean(operator: Operator, root: Tensor) -> np.ndarray:
    """Each sample's variance, (M,), from a real matrix `root` with `A C A' = root root'`, which is used up.

    Patterns without a sign respond to the image's mean far more than to anything else, so that is left out.
    """
    flat = real_rows(operator(np.ones((1, *operator.shape))))[0].float()
    whole = float(root.square().sum(1).mean())
    root.addr_(flat, flat @ root, alpha=-1 / (float(flat.double().square().sum()) + 1e-6 * whole))
    return root.square().reshape(operator.count, -1).sum(1).double().numpy() + 1e-9 * whole
