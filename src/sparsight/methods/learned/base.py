"""`LearnedMethod` is the contract between a method that has weights and the code that trains it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from sparsight.instruments.base import Instrument
from sparsight.methods.base import Method
from sparsight.physics.frames import Estimate, Frames

# A criterion is the recipe's loss: one number from an estimate and the true images, both with a peak of about 1.
Criterion = Callable[[Estimate, Tensor], Tensor]

# Training needs this much for each pixel of a batch, for what the backward pass of the hungriest method keeps.
TRAINING_BYTES_PER_PIXEL = 2500
# A weight comes with its gradient, the optimiser's averages, the best value so far and the checkpoint's copies.
TRAINING_BYTES_PER_WEIGHT = 48


@dataclass(frozen=True)
class Batch:
    """A batch holds normalised `frames` and their true images, `truth` (B, H, W), which have a peak of about 1.

    A method's images times `scale`, (B, 1, 1), should equal `truth`. For recorded pairs, `left_out` holds their rows of
    what `LearnedMethod.prepare` returned.
    """

    frames: Frames
    scale: Tensor
    truth: Tensor
    left_out: Tensor | None = None

    def scaled(self, estimate: Estimate) -> Estimate:
        """An estimate from these frames, in the units of `truth`."""
        std = None if estimate.std is None else estimate.std * self.scale
        return Estimate(estimate.image * self.scale, std)


class LearnedMethod(Method):
    """A learned method has weights, which training fits through the members below and nothing else.

    A subclass needs only a `network` and `forward`. Training calls `check_training`, builds the method, calls `prepare`
    once, and then descends on `loss`. It scores the method by `forward`, and stores its `state_dict`.

    A method whose weights are not tied to one instrument keeps them all in `network`, which training shares among the
    copies that it builds for a recipe's `layouts`.
    """

    network: nn.Module

    @classmethod
    def check_training(cls, instrument: Instrument, settings: Any, batch_size: int) -> None:
        """Raise `InputError` if these settings cannot be trained, or would not fit in memory. Nothing is built yet."""

    @property
    def training_stages(self) -> int:
        """The number of stages of descent. Each has an equal share of the budget, and a schedule of its own."""
        return 1

    def examples_to_simulate(self, most: int) -> int:
        """How many examples to simulate for `prepare`, if the recipe allows `most`. With none, it is not called."""
        return 0

    def prepare(self, frames: Frames, images: Tensor, fresh: bool) -> Tensor | None:
        """Fit whatever has a closed form to examples on the CPU: simulated ones, or all the recorded training pairs.

        `images`, (n, H, W), are what `forward` should give for the `frames`. `fresh` is false if the weights come from
        a starting model.

        A fit may return its estimate of each image when that example is left out, (n, H, W). Training then checks by
        them that recorded pairs are in step, and hands them back as `Batch.left_out`.
        """
        return None

    def loss(self, batch: Batch, criterion: Criterion, stage: int) -> Tensor:
        """The number that an update lowers, in a `stage` that is counted from 0.

        Weights that it does not depend on stay as they are. They must be the same ones in every process.
        """
        return criterion(batch.scaled(self(batch.frames)), batch.truth)
