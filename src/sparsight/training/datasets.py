"""A data set gives a method its batches: scenes that are observed with fresh noise, or recorded pairs.

An example depends only on the seed and its place in the run, so a resumed run, or one that is shared among processes,
sees the same data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from sparsight.data.observation import Observation
from sparsight.memory import require_memory
from sparsight.methods.learned.base import Batch, LearnedMethod
from sparsight.physics.frames import normalise
from sparsight.training.recipe import Recipe
from sparsight.training.scenes import MAX_VALIDATION, Scenes, shuffled

CPU = torch.device("cpu")
# In dB. Less noise than this is the same as none.
_SILENCE = 70.0
# These numbers follow the seed, and keep the random streams apart. `scenes` has taken 1 and 2.
_UPDATE_STREAM, _NOISE_STREAM, _VALIDATION_STREAM = 3, 4, 5
# The examples for `prepare` come from this update, which no run reaches, so that descent sees other scenes.
_PREPARATION_STEP = 2**40


class Dataset(Protocol):
    """A data set has `training_size` distinct images to train on, and `validation_size` that are held out."""

    @property
    def training_size(self) -> int: ...

    @property
    def validation_size(self) -> int: ...

    def training_batch(self, step: int, members: range, device: torch.device) -> tuple[LearnedMethod, Batch]:
        """Some `members` of the batch of update `step`, and the method for the instrument that took them."""

    def validation_batches(self, device: torch.device) -> Iterator[Batch]:
        """The held-out examples, which are the same each time."""

    def repeated_batches(self, device: torch.device) -> Iterator[Batch]:
        """Some of the examples that training sees again and again, if there are such."""


class SimulatedData:
    """Simulated data are `scenes`, observed by the physics of one of `methods`.

    The first method is that of the main instrument, and any others are those of the recipe's `layouts`.
    """

    def __init__(self, methods: Sequence[LearnedMethod], scenes: Scenes, recipe: Recipe) -> None:
        self._methods, self._scenes, self._recipe = methods, scenes, recipe
        self.training_size, self.validation_size = len(scenes.training), len(scenes.validation)

    def prepare_method(self, fresh: bool) -> None:
        """Simulate the examples that the method asks for, if any, and let it fit what has a closed form."""
        method = self._methods[0]
        count = method.examples_to_simulate(self._recipe.simulated_pairs)
        if not count:
            return
        height, width = method.instrument.shape
        require_memory(16 * count * height * width, f"simulating {count:,} pairs", "lower simulated_pairs")
        batch = self._simulate_update(method, _PREPARATION_STEP, range(count), True, CPU)
        method.prepare(batch.frames, batch.truth.div_(batch.scale), fresh)

    def training_batch(self, step: int, members: range, device: torch.device) -> tuple[LearnedMethod, Batch]:
        generator = self._generator(_UPDATE_STREAM, step)
        method = self._methods[0]
        if len(self._methods) > 1 and generator.random() < self._recipe.layout_share:
            method = self._methods[int(generator.integers(1, len(self._methods)))]
        known_noise = generator.random() >= self._recipe.unknown_noise
        return method, self._simulate_update(method, step, members, known_noise, device)

    def validation_batches(self, device: torch.device) -> Iterator[Batch]:
        """They are observed at the middle noise level, and always with the same noise."""
        recipe = self._recipe
        known_noise = recipe.unknown_noise < 0.5
        for start in range(0, self.validation_size, recipe.batch):
            scenes = self._scenes.validation[start : start + recipe.batch]
            generators = [self._generator(_VALIDATION_STREAM, start + index) for index in range(len(scenes))]
            snr = np.full(len(scenes), np.mean(recipe.snr))
            yield _observed(self._methods[0], scenes, snr, generators, known_noise, device)

    def repeated_batches(self, device: torch.device) -> Iterator[Batch]:
        return iter(())

    def _simulate_update(
        self, method: LearnedMethod, step: int, members: range, known_noise: bool, device: torch.device
    ) -> Batch:
        recipe, shape = self._recipe, method.instrument.shape
        positions = [step * recipe.batch + member for member in members]
        scenes = np.stack(
            [self._scenes.draw(position, recipe.seed, shape, recipe.dark_scenes) for position in positions]
        )
        generators = [self._generator(_NOISE_STREAM, position) for position in positions]
        snr = np.array([self._draw_snr(generator) for generator in generators])
        return _observed(method, scenes, snr, generators, known_noise, device)

    def _draw_snr(self, generator: np.random.Generator) -> float:
        low, high = self._recipe.snr
        if self._recipe.quiet and generator.random() < self._recipe.quiet:
            return generator.uniform(min(high, _SILENCE), _SILENCE)
        # The mean of two draws makes the middle of the range the commonest.
        return high if low == high else generator.uniform(low, high, size=2).mean()

    def _generator(self, stream: int, position: int) -> np.random.Generator:
        return np.random.default_rng([self._recipe.seed, stream, position])


def _observed(
    method: LearnedMethod,
    scenes: np.ndarray,
    snr: np.ndarray,
    generators: list[np.random.Generator],
    known_noise: bool,
    device: torch.device,
) -> Batch:
    """The batch that the method's instrument makes of some scenes. Without `known_noise` it holds no sigma."""
    truth = _tensor(scenes, device)
    observation = method.physics.observe(truth, snr, generators)
    frames, scale = normalise(observation, slice(None), device, method.keeps_units)
    if not known_noise:
        frames = replace(frames, sigma=None)
    return Batch(frames, _tensor(scale[..., None], device), truth)


@dataclass(eq=False)
class RecordedData:
    """Recorded data are frames (n, M) with their `images` (n, H, W), whose brightest pixel is about `peak`.

    The first `training_size` pairs are for training, and the rest are held out.
    """

    method: LearnedMethod
    observation: Observation
    images: np.ndarray
    training_size: int
    peak: float
    recipe: Recipe
    _left_out: Tensor | None = None

    @property
    def validation_size(self) -> int:
        return len(self.images) - self.training_size

    def prepare_method(self, fresh: bool) -> np.ndarray | None:
        """Let the method fit what has a closed form. Returns its leave-one-out images, if it has any."""
        part = slice(self.training_size)
        frames, scale = normalise(self.observation, part, CPU, self.method.keeps_units)
        scale = np.where(scale > 0, scale, 1)[..., None].astype(np.float32)
        self._left_out = self.method.prepare(frames, _tensor(self.images[part] / scale, CPU), fresh)
        return None if self._left_out is None else self._left_out.numpy() * scale

    def training_batch(self, step: int, members: range, device: torch.device) -> tuple[LearnedMethod, Batch]:
        recipe = self.recipe
        rows = np.array([shuffled(step * recipe.batch + member, self.training_size, recipe.seed) for member in members])
        left_out = None if self._left_out is None else self._left_out[rows].to(device)
        return self.method, replace(self._batch(rows, device), left_out=left_out)

    def validation_batches(self, device: torch.device) -> Iterator[Batch]:
        return self._batches(self.training_size, len(self.images), device)

    def repeated_batches(self, device: torch.device) -> Iterator[Batch]:
        return self._batches(0, min(self.training_size, MAX_VALIDATION), device)

    def _batches(self, first: int, end: int, device: torch.device) -> Iterator[Batch]:
        for start in range(first, end, self.recipe.batch):
            yield self._batch(np.arange(start, min(start + self.recipe.batch, end)), device)

    def _batch(self, rows: np.ndarray, device: torch.device) -> Batch:
        frames, scale = normalise(self.observation, rows, device, self.method.keeps_units)
        return Batch(
            frames, _tensor(scale[..., None] / self.peak, device), _tensor(self.images[rows] / self.peak, device)
        )


def _tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, torch.float32)
