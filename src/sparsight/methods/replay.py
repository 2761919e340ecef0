"""One frame on a GPU as a recorded CUDA graph, which spares the launch of each small kernel."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from sparsight.physics.frames import Estimate, Frames


class Replay:
    """For single frames with no sigma and no flags. If the method cannot be recorded, it runs as usual."""

    def __init__(self, module: nn.Module) -> None:
        self._module, self._tried = module, False
        self._recorded: tuple[torch.cuda.CUDAGraph, Tensor, Estimate] | None = None

    def __call__(self, frames: Frames) -> Estimate:
        if len(frames.values) > 1 or frames.sigma is not None or frames.unflagged is not None:
            return self._module(frames)
        with torch.cuda.device(frames.values.device):
            if not self._tried:
                self._tried = True
                self._record(frames.values.clone())
            if self._recorded is None:
                return self._module(frames)
            graph, values, estimate = self._recorded
            values.copy_(frames.values)
            graph.replay()
        tensors: dict[str, Any] = {
            name: part.clone() for name, part in vars(estimate).items() if isinstance(part, Tensor)
        }
        return replace(estimate, **tensors)

    def _rehearse(self, values: Tensor) -> Tensor:
        """The image, after moving every constant to the device, which a recording may not do."""
        # Data that no image fits take every branch.
        self._module(Frames(values.flip(1) + 1, values.real.new_full((1, 1), 1e-6)))
        return self._module(Frames(values)).image

    def _record(self, values: Tensor) -> None:
        expected, graph = self._rehearse(values), torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph):
                estimate = self._module(Frames(values))
            graph.replay()
        except RuntimeError:
            return
        if (estimate.image - expected).norm() <= 1e-3 * expected.norm():
            self._recorded = graph, values, estimate
