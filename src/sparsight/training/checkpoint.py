"""Everything needed to carry on an interrupted run, in one safetensors file."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output

FORMAT = 1


@dataclass
class State:
    """Where a run stands. Crops and noise follow from the seed and the step, so no random state is kept."""

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_psnr: float = -math.inf
    log: list[dict[str, float]] = field(default_factory=list)


class Checkpoint:
    """`identity` describes the run: only the same run may resume from the file, or replace it."""

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self._identity = path, json.loads(json.dumps(identity))

    def write(
        self, state: State, module: nn.Module, best: dict[str, Tensor], optimisers: Sequence[torch.optim.Optimizer]
    ) -> None:
        groups = {"weights": module.state_dict(), "best": best}
        for number, optimiser in enumerate(optimisers):
            groups |= {f"{number}/{index}": slots for index, slots in optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}:{name}": tensor.detach().cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        header = {"format": FORMAT, "identity": self._identity, "state": asdict(state)}
        with atomic_output(self.path) as temporary:
            temporary.write_bytes(save(tensors, {"sparsight-checkpoint": json.dumps(header)}))

    def restore(
        self, module: nn.Module, optimisers: Sequence[torch.optim.Optimizer]
    ) -> tuple[State, dict[str, Tensor]]:
        """Load the weights and the optimisers in place; returns the state and the best weights so far."""
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                header = json.loads(file.metadata()["sparsight-checkpoint"])
                for key in file.keys():  # noqa: SIM118 (it cannot be iterated)
                    group, name = key.split(":")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
            theirs = header["identity"] | {"format": header["format"]}
        except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path}: not a whole checkpoint ({error}): delete it to start afresh") from None
        if changed := [key for key, value in (self._identity | {"format": FORMAT}).items() if theirs.get(key) != value]:
            raise InputError(
                f"{self.path}: this holds an unfinished run that differs in {', '.join(changed)}: "
                "repeat that run's command to resume it, choose another output, or delete the file to start afresh"
            )
        module.load_state_dict(groups["weights"])
        for number, optimiser in enumerate(optimisers):
            parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
            slots = {
                index: {name: _laid_out_like(parameter, tensor) for name, tensor in groups[f"{number}/{index}"].items()}
                for index, parameter in enumerate(parameters)
                if f"{number}/{index}" in groups
            }
            optimiser.load_state_dict(optimiser.state_dict() | {"state": slots})
        return State(**header["state"]), groups["best"]


def _laid_out_like(parameter: Tensor, tensor: Tensor) -> Tensor:
    """Fused optimisers walk raw memory, so their averages need the strides of their parameter."""
    return torch.empty_like(parameter).copy_(tensor) if tensor.shape == parameter.shape else tensor
