"""A Hadamard camera's noise, from the flattest parts of its image.

The readings' spectrum cannot tell noise from fine texture. But texture gathers in places, and noise is everywhere. So
the image's finest Haar details are taken as a Gaussian scale mixture: in a small window their variance is
`noise + texture`, and the texture is log-normal from window to window.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.operator import Operator

# A grid serves if it has so many cells a side, and this share of the patterns in each of its finest bands is measured.
_SMALLEST, _MEASURED = 16, 0.1
# So many windows a side give sigma to a few per cent.
_MOST_WINDOWS = 16
# Neighbouring windows and bands share their texture, so each counts as this much of an independent one.
_INDEPENDENCE = 0.5

# The hypotheses. They are the noise, over the mean square of the diagonal details; the logarithm of the texture's mean,
# over what that noise leaves; the deviation of its logarithm; and how much stronger it is in the other details.
_NOISES = np.exp(np.r_[np.arange(-18, -12, 1.0), np.arange(-12, -2, 0.5), np.arange(-2, 0.3, 0.1)])
_MEANS, _DEVIATIONS, _RATIOS = (-1.4, -0.6, 0, 0.7, 1.6), (0.9, 1.5, 2.2, 3, 4.5), (3.5, 6, 11)
_LEAST_TEXTURE = 0.05
# The logarithms of a window's mean square at which the likelihood is tabulated.
_STEP = 0.5
_LEVELS = np.arange(-14, 5.1, _STEP)

_HAAR = Constant(np.array([[1, -1, -1, 1], [1, 1, -1, -1], [1, -1, 1, -1]]).reshape(3, 1, 2, 2))


class FlatRegions:
    """The patterns that fill a `grid` of cells give its diagonal, level and upright details: three `bands`, (3, M)."""

    def __init__(self, operator: Operator, grid: tuple[int, int], bands: np.ndarray) -> None:
        self._operator, self._grid, self._bands = operator, grid, Constant(bands.T.astype(np.float32))
        self._cell = operator.shape[0] // grid[0]
        self._noises, self._log_likelihoods = Constant(_NOISES), Constant(_log_likelihoods())
        self._prior = Constant(np.log(np.gradient(np.sqrt(_NOISES))))

    @classmethod
    def find(cls, operator: Operator, walsh: np.ndarray) -> "FlatRegions | None":
        """For the finest grid that the patterns `walsh` nearly fill, if there is one with enough details."""
        height, width = operator.shape
        while min(height, width) >= _SMALLEST:
            inside = (walsh < (height, width)).all(axis=1)
            down, across = (walsh >= (height // 2, width // 2)).T
            bands = inside & np.stack([down & across, down & ~across, ~down & across])
            if all(len(np.unique(walsh[band] @ [width, 1])) >= _MEASURED * height * width / 4 for band in bands):
                return cls(operator, (height, width), bands)
            height, width = height // 2, width // 2
        return None

    def sigmas(self, values: Tensor, unflagged: Tensor | None) -> Tensor:
        """Each frame's sigma and a cautious one, (2, B, 1), or NaN where too much is flagged.

        Both are posterior means. In the cautious one a hypothesis counts the more, the smaller the image's error would
        be under it, which is the noise plus what was not measured. So for a complete set it is near zero unless the
        data rule that out, since smoothing a clean image could only harm.
        """
        kept = torch.ones_like(values[:1]) if unflagged is None else unflagged
        counts = kept @ self._bands.like(values)
        energies = self._window_energies(values) / counts.clamp(min=1)[..., None]
        unit = energies[:, 0].mean(1, keepdim=True) + 1e-30
        evidence = _histograms(energies / unit[..., None]) @ self._log_likelihoods.like(values)
        posterior = evidence.mul(_INDEPENDENCE).unflatten(1, (len(_NOISES), -1)).logsumexp(2) + self._prior.like(values)
        noises, pixels = self._noises.like(values), self._operator.shape[0] * self._operator.shape[1]
        # Relative to the diagonal details, which are the weakest of three.
        unmeasured = 3 * (pixels / kept.sum(1, keepdim=True) - 1).clamp(min=0)
        weights = torch.stack([posterior, posterior - 1.5 * (noises + unmeasured).log()]).softmax(2)
        sigma = (unit * (weights * noises).sum(2, keepdim=True)).sqrt()
        enough = counts.amin(1, keepdim=True) >= _MEASURED * self._grid[0] * self._grid[1] / 4
        return sigma.where(enough, torch.nan)

    def _window_energies(self, values: Tensor) -> Tensor:
        """Each band's mean square in windows of 2×2 details, (B, 3, n). For noise it is sigma² times its readings."""
        cells = functional.avg_pool2d(self._operator.adjoint(values)[:, None], self._cell)
        details = functional.conv2d(cells, _HAAR.like(values) / 4, stride=2)
        strides = [2 * max(1, side // (4 * _MOST_WINDOWS)) for side in self._grid]
        return functional.avg_pool2d(details.square(), 2, strides).flatten(2)


def _histograms(energies: Tensor) -> Tensor:
    """How many of the diagonal windows lie at each level, and then of the others, shared between neighbours."""
    places = ((energies.clamp(min=1e-30).log() - _LEVELS[0]) / _STEP).clamp(0.0, len(_LEVELS) - 1.001)
    below = places.floor()
    above, counts = places - below, places.new_zeros(*places.shape[:2], len(_LEVELS))
    counts = counts.scatter_add(2, below.long(), 1 - above).scatter_add(2, below.long() + 1, above)
    return torch.cat([counts[:, 0], counts[:, 1] + counts[:, 2]], dim=1)


@cache
def _log_likelihoods() -> np.ndarray:
    """The log probability of each entry of the histograms under each hypothesis, (2 levels, hypotheses)."""
    noise, mean, deviation, ratio = (
        each.ravel()[:, None] for each in np.meshgrid(_NOISES, _MEANS, _DEVIATIONS, _RATIOS, indexing="ij")
    )
    normal = np.linspace(-3.5, 3.5, 19)
    weights = np.exp(-(normal**2) / 2) / np.exp(-(normal**2) / 2).sum()
    texture = (1 - noise).clip(min=_LEAST_TEXTURE) * np.exp(mean + deviation * normal - deviation**2 / 2)
    log_variances = np.arange(-20, 16, _STEP / 5)
    # The mean of four squares of unit variance exceeds x with the probability (1 + 2x) exp(−2x).
    doubled = 2 * np.exp(_LEVELS[:-1, None] + _STEP / 2 - log_variances)
    probabilities = -np.diff((1 + doubled) * np.exp(-doubled), axis=0, prepend=1, append=0).astype(np.float32)
    mixed = []
    for total in (noise + texture, noise + ratio * texture):
        nearest = np.rint((np.log(total) - log_variances[0]) / (_STEP / 5)).astype(int)
        mixed.append(weights.astype(np.float32) @ probabilities.T[nearest])
    return np.log(np.hstack(mixed).T.clip(min=1e-6), order="C")
