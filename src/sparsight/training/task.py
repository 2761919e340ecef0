"""What one update and one validation compute."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from sparsight.methods.learned.dense_first import DenseFirst
from sparsight.physics.frames import Estimate
from sparsight.training.batches import Batch, Source
from sparsight.training.losses import loss, squared_errors
from sparsight.training.recipe import Recipe


class Task(nn.Module):
    """Trains `method` on one source, and scores it on the `held_out` examples of the same or another.

    A method whose dense layers are trained first by descent has two stages, each with half of the budget.
    """

    def __init__(self, method: nn.Module, source: Source, held_out: Source, recipe: Recipe) -> None:
        super().__init__()
        self.method, self._source, self._held_out, self._recipe = method, source, held_out, recipe
        self.images, self.held_out_images = source.size, held_out.held_out
        self.stages = 1 + (
            isinstance(method, DenseFirst) and method.settings.staged and not method.settings.closed_form
        )

    def stage(self, done: float) -> tuple[bool, float]:
        """Whether the run is in its last stage, and how much of the present stage is done."""
        number = min(int(done * self.stages), self.stages - 1)
        return number == self.stages - 1, done * self.stages - number

    def forward(self, step: int, members: range, last_stage: bool) -> Tensor:
        """The mean loss over some `members` of the batch of update `step`."""
        batch = self._source.training(step, members, next(self.parameters()).device)
        if isinstance(batch.method, DenseFirst):
            return self._dense_first_loss(batch.method, batch, last_stage)
        estimate: Estimate = batch.method(batch.frames)
        std = None if estimate.std is None else estimate.std * batch.scale
        return loss(
            Estimate(estimate.image * batch.scale, std), batch.truth, self._recipe.loss, self._recipe.dssim_weight
        )

    def _dense_first_loss(self, method: DenseFirst, batch: Batch, last_stage: bool) -> Tensor:
        def error(standardised: Tensor, kind: str) -> Tensor:
            return loss(
                Estimate(method.in_units(standardised) * batch.scale), batch.truth, kind, self._recipe.dssim_weight
            )

        frozen = method.settings.staged and last_stage
        method.dense.train(not frozen)
        with torch.set_grad_enabled(not frozen):
            first = method.first(batch.frames) if batch.first is None else batch.first
        if not last_stage:
            return error(first, "mse")
        total, auxiliary = error(method.refine(first), self._recipe.loss), getattr(method.settings, "auxiliary", 0)
        return total + auxiliary * error(first, self._recipe.loss) if auxiliary else total

    def held_out_errors(self) -> Tensor:
        """The mean squared error of each held-out image."""
        return self._errors(self._held_out.validation)

    def validate(self) -> tuple[float, float]:
        """The mean PSNR of the held-out images, and of some training pairs (NaN where every scene is fresh)."""
        held_out, repeated = (
            float(-10 * errors.clamp(min=1e-10).log10().mean())
            for errors in (self.held_out_errors(), self._errors(self._source.repeated))
        )
        return held_out, repeated

    @torch.no_grad()
    def _errors(self, examples: Callable[[torch.device], Iterator[Batch]]) -> Tensor:
        self.eval()
        batches = examples(next(self.parameters()).device)
        errors = [squared_errors(each.method(each.frames).image * each.scale, each.truth) for each in batches]
        self.train()
        return torch.cat(errors) if errors else torch.empty(0)
