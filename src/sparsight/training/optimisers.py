"""Training uses Muon or Adam, with one schedule for the learning rate."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from sparsight.training.recipe import Recipe

# Adam's rate for what Muon leaves to it, over Muon's.
_ADAM_SHARE = 0.075
_WARM_UP_STEPS = 20
# The share of the budget over which the rate falls to zero.
_DECAY_SHARE = 0.7


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al. 2024) is Nesterov momentum, orthogonalised with each kernel as an (out × rest) matrix.

    torch's own takes only two-dimensional weights, and always works in bfloat16, which most processors emulate slowly.
    """

    def __init__(self, kernels: list[nn.Parameter], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        # Kernels of one shape are orthogonalised together.
        by_shape = defaultdict(list)
        for kernel in group["params"]:
            if kernel.grad is not None:
                by_shape[kernel.shape].append(kernel)
        for kernels in by_shape.values():
            directions = torch.stack([self._direction(kernel, group["momentum"]) for kernel in kernels])
            for kernel, update in zip(kernels, self._orthogonalise(directions), strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"])

    def _direction(self, kernel: Tensor, momentum: float) -> Tensor:
        assert kernel.grad is not None
        average = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
        average.lerp_(kernel.grad, 1 - momentum)
        return kernel.grad.lerp(average, momentum).flatten(1)

    def _orthogonalise(self, matrices: Tensor) -> Tensor:
        """Five Newton-Schulz steps bring every singular value near 1."""
        x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(self._dtype)
        for _ in range(5):
            gram = x @ x.mT
            polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            x = torch.baddbmm(x, polynomial, x, beta=3.4445)
        return x


def build_optimisers(module: nn.Module, recipe: Recipe, rate: float, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Muon takes the hidden kernels. Layers named `output` start near zero and must grow gently, so Adam keeps them."""
    if recipe.optimiser == "adam":
        return [torch.optim.AdamW(module.parameters(), rate, weight_decay=recipe.weight_decay, fused=True)]
    hidden, rest = [], []
    for name, parameter in module.named_parameters():
        if parameter.ndim == 4 and "output" not in name.split("."):
            hidden.append(parameter)
        else:
            rest.append(parameter)
    optimisers: list[torch.optim.Optimizer] = []
    if hidden:
        optimisers.append(Muon(hidden, rate, recipe.weight_decay, dtype))
    if rest:
        optimisers.append(torch.optim.Adam(rest, rate * _ADAM_SHARE, betas=(0.9, 0.99), fused=True))
    return optimisers


def rate_factor(recipe: Recipe, step: int, progress: float) -> float:
    """The factor on the learning rate at update `step`, with the share `progress` of the present stage done."""
    if recipe.schedule == "constant":
        return 1.0
    return min(1.0, (step + 1) / _WARM_UP_STEPS, (1 - progress) / _DECAY_SHARE)
