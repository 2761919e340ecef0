"""What one update and one validation see: scenes observed through the instrument, with fresh noise."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sparsight.operators.base import Operator
from sparsight.operators.simulate import noise_level
from sparsight.solvers.frames import Estimate, Frames
from sparsight.training.losses import loss, squared_errors
from sparsight.training.recipe import Recipe
from sparsight.training.scenes import Scenes


class Task(nn.Module):
    """`views` pair an operator with the method built on it; the first is the main instrument's. All share its weights.

    A scene and its noise depend only on the seed and the scene's place in the run, so a resumed run, or one shared
    among processes, sees the same data.
    """

    def __init__(self, views: Sequence[tuple[Operator, nn.Module]], scenes: Scenes, recipe: Recipe) -> None:
        super().__init__()
        self.method = views[0][1]
        for _, other in views[1:]:
            other.network = self.method.network
        self._views, self._scenes, self._recipe = list(views), scenes, recipe

    @property
    def images(self) -> int:
        return len(self._scenes.training)

    def forward(self, step: int, members: range) -> Tensor:
        """The mean loss over some `members` of the batch of update `step`."""
        recipe, chooser = self._recipe, np.random.default_rng([self._recipe.seed, 3, step])
        other = len(self._views) > 1 and chooser.random() < recipe.layout_share
        view = int(chooser.integers(1, len(self._views))) if other else 0
        positions = [step * recipe.batch + member for member in members]
        shape = self._views[view][0].shape
        scenes = np.stack(
            [self._scenes.draw(position, recipe.seed, shape, recipe.dark_scenes) for position in positions]
        )
        generators = [np.random.default_rng([recipe.seed, 4, position]) for position in positions]
        snr = [generator.uniform(*recipe.snr, size=2).mean() for generator in generators]
        return loss(*self._reconstruct(view, scenes, snr, generators), recipe.loss)

    @torch.no_grad()
    def validate(self) -> float:
        """The mean PSNR of the held-out images, at the middle noise level and always with the same noise."""
        self.eval()
        held_out, scores = self._scenes.validation, []
        for start in range(0, len(held_out), self._recipe.batch):
            scenes = held_out[start : start + self._recipe.batch]
            generators = [np.random.default_rng([self._recipe.seed, 5, start + i]) for i in range(len(scenes))]
            estimate, truth = self._reconstruct(0, scenes, [sum(self._recipe.snr) / 2] * len(scenes), generators)
            scores.append(-10 * squared_errors(estimate.image, truth).clamp(min=1e-10).log10())
        self.train()
        return float(torch.cat(scores).mean())

    def _reconstruct(
        self, view: int, scenes: np.ndarray, snr: Sequence[float], generators: Sequence[np.random.Generator]
    ) -> tuple[Estimate, Tensor]:
        operator, method = self._views[view]
        device = next(self.parameters()).device
        truth = torch.from_numpy(scenes).to(device)
        noise = np.stack([generator.standard_normal((operator.count, 2), np.float32) for generator in generators])
        clean = operator(truth)
        sigma = noise_level(clean, truth.new_tensor(snr)[:, None])
        values = clean + sigma / 2**0.5 * torch.view_as_complex(torch.from_numpy(noise)).to(device)
        # As in `Reconstructor`, a method sees each frame divided by its root mean square.
        scale = noise_level(values, 0.0).clamp(min=1e-12)
        estimate = method(Frames(values / scale, (sigma / scale).clamp(min=1e-9)))
        std = None if estimate.std is None else estimate.std * scale[..., None]
        return Estimate(estimate.image * scale[..., None], std), truth
