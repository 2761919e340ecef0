"""The posterior's variance, averaged over the pixels, and split by cause.

The Wiener filter's error on scenes that are drawn from its own prior is a draw from its posterior, less the mean. So
the variance comes from filtering a few seeded scenes, and a few frames of pure noise.
"""

import copy
import hashlib
import math
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparsight.files.cache import cached_arrays
from sparsight.linalg.linear_maps import Constant, probe_generator, real_rows
from sparsight.physics.frames import Frames
from sparsight.physics.wiener.hyperparameters import subtract_level
from sparsight.physics.wiener.prior import Prior

if TYPE_CHECKING:
    from sparsight.physics.wiener.filter import WienerFilter

# An error is broad if it survives averaging over cells of so many pixels a side. No detail in the image hints at it.
BROAD = 8
# The most draws, and about how many pixels or samples they hold in all. A solve that iterates takes an eighth of them.
_MOST_DRAWS, _VOLUME = 32, 2**20
# The table reaches this many times the mean sample's variance, where noise leaves nothing of the scene.
_MOST_NOISE = 1e4
# With a preconditioner from a factorisation, this is close enough for a variance.
_TOLERANCE = 0.1
# So many simulations of other noise are remembered.
_KEPT = 64
_NOISE_SEED = 0x4E015E
# Part of the cache key: raise it when `_simulate` changes.
_REVISION = 1


class ErrorBudget(NamedTuple):
    """Three parts of a pixel's variance under the unit prior, each (B, 1).

    They are the `broad` error, of any cause; the fine detail that is `lost`; and the fine `noise` that gets through.
    """

    broad: Tensor
    lost: Tensor
    noise: Tensor

    @property
    def fine(self) -> Tensor:
        return self.lost + self.noise


class ErrorSimulation:
    """The budgets of one filter. Its results repeat, and do not depend on what it was asked before."""

    def __init__(self, wiener: "WienerFilter") -> None:
        self._wiener, self._kept = copy.copy(wiener), dict[bytes, np.ndarray]()
        if wiener.direct:
            self._wiener.tolerance = _TOLERANCE
        operator = wiener.operator
        self._draws = min(_MOST_DRAWS, math.ceil(_VOLUME / max(math.prod(operator.shape), operator.count)))
        self._lowest = math.log10(wiener.least_noise)

    def tabulated(self, noise: Tensor) -> Tensor:
        """The budget for even noise, (B, 1) → (B, 3), between those of whole decades. The filter must be direct."""
        table = self._table.like(noise)
        places = (noise.log10() - self._lowest).clamp(0.0, len(table) - 1.0)
        shares = (1 - (places - self._rows.like(noise)).abs()).clamp(min=0)
        return (shares @ table).exp()

    def simulated(self, noise: Tensor, unflagged: Tensor | None) -> Tensor:
        """The budget for one frame's noise, (1,) or (M,), and flags, as (3,). The noise is rounded, to be met again."""
        typical = noise.median()
        level, pattern = typical.log().round(), (noise / typical).log().mul(4).round().div(4)
        flags = None if unflagged is None or unflagged.all() else unflagged[None]
        parts = [level, pattern if pattern.any() else None, flags]
        key = hashlib.sha256(
            b"|".join(b"" if each is None else each.cpu().numpy().tobytes() for each in parts)
        ).digest()
        if key not in self._kept:
            if len(self._kept) == _KEPT:
                self._kept.clear()
            rounded = (level + (pattern if pattern.any() else pattern[:1])).exp()
            self._kept[key] = self._simulate(math.ceil(self._draws / 8), rounded[None], flags)
        return torch.tensor(self._kept[key]).to(noise)

    @cached_property
    def _table(self) -> Constant:
        wiener = self._wiener
        decades = np.arange(self._lowest, math.log10(_MOST_NOISE * wiener.mean_variance) + 0.5)

        def tabulate() -> dict[str, np.ndarray]:
            return {
                "parts": np.stack([self._simulate(self._draws, torch.tensor([[10**each]]).float()) for each in decades])
            }

        key = hashlib.sha256(repr((_REVISION, type(wiener).__name__, wiener.prior.slope, self._draws)).encode())
        key.update(real_rows(wiener.operator(self._scenes(1))).cpu().numpy().tobytes())
        return Constant(np.log(cached_arrays(key.hexdigest()[:32], tabulate)["parts"] + 1e-20))

    @cached_property
    def _rows(self) -> Constant:
        return Constant(np.arange(len(self._table.array), dtype=float))

    @cached_property
    def _whole_prior(self) -> Prior:
        """The filter's own prior ends near the longest sample, and what lies beyond is lost too."""
        return Prior(self._wiener.operator.shape, (math.pi, math.pi), self._wiener.prior.slope)

    def _scenes(self, count: int) -> Tensor:
        """Draws in which every cosine has exactly its expected power, which lowers the scatter of their errors."""
        prior = self._whole_prior
        return prior.colour(torch.randn(count, prior.spectrum.size, generator=probe_generator()).sign())

    @torch.no_grad()
    def _simulate(self, draws: int, noise: Tensor, unflagged: Tensor | None = None) -> np.ndarray:
        """The three parts, for `noise` of shape (1, 1) or (1, M)."""
        scenes = self._scenes(draws)
        signals = self._wiener.operator(scenes)
        noise = noise.to(signals.device)
        noises = torch.randn(signals.shape, dtype=signals.dtype, generator=torch.Generator().manual_seed(_NOISE_SEED))
        values = torch.cat([signals, noises.to(signals.device) * noise.sqrt()])
        flags = None if unflagged is None else unflagged.to(signals.device).expand(len(values), -1)
        noise = noise.expand(len(values), -1)
        level, centred = subtract_level(self._wiener, Frames(values, noise.sqrt(), flags))
        images = (level[..., None] + self._wiener(centred, noise, flags).image).cpu()
        errors = torch.stack([images[:draws] - scenes, images[draws:]])
        whole = errors.square().mean((1, 2, 3))
        broad = functional.avg_pool2d(errors, min(BROAD, *scenes.shape[1:])).square().mean((1, 2, 3)).minimum(whole)
        return np.array([broad.sum(), *(whole - broad)])
