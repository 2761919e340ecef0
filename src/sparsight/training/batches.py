"""Where training's examples come from: scenes observed with fresh noise, or recorded pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from sparsight.data.observation import Observation
from sparsight.linalg.linear_maps import power
from sparsight.linalg.operator import Operator
from sparsight.physics.base import noise_level, unit_noise
from sparsight.physics.frames import Frames, normalise
from sparsight.training.recipe import Recipe
from sparsight.training.scenes import MAX_VALIDATION, Scenes, shuffled

# In dB. Less noise than this is the same as none.
_SILENCE = 70.0


@dataclass(frozen=True)
class Batch:
    """`method(frames).image × scale` should equal `truth`, which has a peak of about 1.

    `first`, where it is given, stands in for the output of the method's dense layers.
    """

    method: nn.Module
    frames: Frames
    scale: Tensor
    truth: Tensor
    first: Tensor | None = None


class Source(Protocol):
    """An example depends only on the seed and its place in the run, so a resumed run, or one shared among processes,
    sees the same data.
    """

    @property
    def size(self) -> int:
        """Distinct training images."""

    @property
    def held_out(self) -> int: ...

    def training(self, step: int, members: range, device: torch.device) -> Batch:
        """Some `members` of the batch of update `step`."""

    def validation(self, device: torch.device) -> Iterator[Batch]: ...

    def repeated(self, device: torch.device) -> Iterator[Batch]:
        """Some of the examples that training sees again and again, if there are such."""


class Simulated:
    """`views` pair an operator with the method built on it; the first is the main instrument's."""

    def __init__(
        self, views: Sequence[tuple[Operator, nn.Module]], scenes: Scenes, recipe: Recipe, keep_units: bool
    ) -> None:
        self._views, self._scenes, self._recipe, self._keep_units = views, scenes, recipe, keep_units
        self.size, self.held_out = len(scenes.training), len(scenes.validation)

    def training(self, step: int, members: range, device: torch.device) -> Batch:
        recipe, chooser = self._recipe, np.random.default_rng([self._recipe.seed, 3, step])
        other = len(self._views) > 1 and chooser.random() < recipe.layout_share
        view = int(chooser.integers(1, len(self._views))) if other else 0
        positions = [step * recipe.batch + member for member in members]
        shape = self._views[view][0].shape
        scenes = [self._scenes.draw(position, recipe.seed, shape, recipe.dark_scenes) for position in positions]
        generators = [np.random.default_rng([recipe.seed, 4, position]) for position in positions]
        snr = [self._level(generator) for generator in generators]
        return self._observed(view, np.stack(scenes), snr, generators, chooser.random() >= recipe.unknown_noise, device)

    def validation(self, device: torch.device) -> Iterator[Batch]:
        """At the middle noise level, and always with the same noise."""
        held_out, recipe = self._scenes.validation, self._recipe
        for start in range(0, len(held_out), recipe.batch):
            scenes = held_out[start : start + recipe.batch]
            generators = [np.random.default_rng([recipe.seed, 5, start + i]) for i in range(len(scenes))]
            snr = [sum(recipe.snr) / 2] * len(scenes)
            yield self._observed(0, scenes, snr, generators, recipe.unknown_noise < 0.5, device)

    def repeated(self, device: torch.device) -> Iterator[Batch]:
        return iter(())

    def _level(self, generator: np.random.Generator) -> float:
        low, high = self._recipe.snr
        if self._recipe.quiet and generator.random() < self._recipe.quiet:
            return generator.uniform(min(high, _SILENCE), _SILENCE)
        return high if low == high else generator.uniform(low, high, size=2).mean()

    def _observed(
        self,
        view: int,
        scenes: np.ndarray,
        snr: Sequence[float],
        generators: Sequence[np.random.Generator],
        told: bool,
        device: torch.device,
    ) -> Batch:
        operator, method = self._views[view]
        truth = torch.from_numpy(scenes).to(device)
        clean = operator(truth)
        noise = np.stack([unit_noise(generator, (operator.count,), operator.is_complex) for generator in generators])
        sigma = noise_level(clean, truth.new_tensor(snr)[:, None])
        values = clean + sigma * torch.from_numpy(noise).to(device, clean.dtype)
        # As in `Reconstructor`, a method sees each frame divided by its root mean square.
        scale = (
            torch.ones_like(sigma) if self._keep_units else power(values).mean(1, keepdim=True).sqrt().clamp(min=1e-12)
        )
        return Batch(
            method, Frames(values / scale, (sigma / scale).clamp(min=1e-9) if told else None), scale[..., None], truth
        )


@dataclass(eq=False)
class Recorded:
    """Frames (n, M) with their `images` (n, H, W), of which the first `size` are for training and the rest held out.

    `first` may hold the output of the method's dense layers for each training pair.
    """

    method: nn.Module
    observation: Observation
    images: np.ndarray
    size: int
    peak: float
    recipe: Recipe
    keep_units: bool
    first: np.ndarray | None = None

    @property
    def held_out(self) -> int:
        return len(self.images) - self.size

    def training(self, step: int, members: range, device: torch.device) -> Batch:
        rows = [shuffled(step * self.recipe.batch + member, self.size, self.recipe.seed) for member in members]
        return self._batch(np.array(rows), device, self.first)

    def validation(self, device: torch.device) -> Iterator[Batch]:
        return self._batches(self.size, len(self.images), device)

    def repeated(self, device: torch.device) -> Iterator[Batch]:
        return self._batches(0, min(self.size, MAX_VALIDATION), device)

    def _batches(self, first: int, end: int, device: torch.device) -> Iterator[Batch]:
        for start in range(first, end, self.recipe.batch):
            yield self._batch(np.arange(start, min(start + self.recipe.batch, end)), device, None)

    def _batch(self, rows: np.ndarray, device: torch.device, first: np.ndarray | None) -> Batch:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device, torch.float32)

        frames, scale = normalise(self.observation, rows, device, self.keep_units)
        scale, truth = scale[..., None] / self.peak, self.images[rows] / self.peak
        return Batch(self.method, frames, tensor(scale), tensor(truth), None if first is None else tensor(first[rows]))
