"""A checkpoint is one safetensors file with everything that is needed to carry on an interrupted run."""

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
from torch.optim import Optimizer

from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import fingerprint, instrument_fields

FORMAT = 1
_HEADER = "sparsight-checkpoint"


@dataclass
class RunState:
    """This is where a run stands. Crops and noise follow from the seed and the step, so no random state is kept."""

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_psnr: float = -math.inf
    log: list[dict[str, float]] = field(default_factory=list)


class Checkpoint:
    """Only the run that wrote a checkpoint may resume from it, or replace it.

    A run is known by its `identity`, and by the `instrument` that it was given, if any.
    """

    def __init__(self, path: Path, identity: dict[str, Any], instrument: Instrument | None) -> None:
        self.path, self._instrument = path, instrument
        identity = identity | {"instrument": "unknown" if instrument is None else fingerprint(instrument)}
        # The identity is compared with one that has been through JSON, which turns tuples into lists.
        self._identity = json.loads(json.dumps(identity))

    def write(
        self, state: RunState, method: nn.Module, best_weights: dict[str, Tensor], optimisers: Sequence[Optimizer]
    ) -> None:
        groups = {"weights": method.state_dict(), "best": best_weights}
        for number, optimiser in enumerate(optimisers):
            for index, averages in optimiser.state_dict()["state"].items():
                groups[f"{number}/{index}"] = averages
        tensors = {
            f"{group}:{name}": tensor.detach().cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        header = {"format": FORMAT, "identity": self._identity, "state": asdict(state)}
        if self._instrument is not None:
            header["instrument"] = instrument_fields(self._instrument)[0]
        with atomic_output(self.path) as temporary:
            temporary.write_bytes(save(tensors, {_HEADER: json.dumps(header)}))

    def restore(self, method: nn.Module, optimisers: Sequence[Optimizer]) -> tuple[RunState, dict[str, Tensor]]:
        """Load the weights and the optimisers in place, and return the state and the best weights so far."""
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                header = json.loads(file.metadata()[_HEADER])
                for key in file.keys():  # noqa: SIM118 (it cannot be iterated)
                    group, name = key.split(":")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
            changed = self._differences(header)
        except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path}: not a whole checkpoint ({error}): delete it to start afresh") from None
        if changed:
            raise InputError(
                f"{self.path}: this holds an unfinished run that differs in {', '.join(changed)}: "
                "repeat that run's command to resume it, choose another output, or delete the file to start afresh"
            )
        method.load_state_dict(groups["weights"])
        for number, optimiser in enumerate(optimisers):
            averages = {}
            for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                if stored := groups.get(f"{number}/{index}"):
                    averages[index] = {name: _laid_out_like(parameter, tensor) for name, tensor in stored.items()}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": averages})
        return RunState(**header["state"]), groups["best"]

    def _differences(self, header: dict[str, Any]) -> list[str]:
        """The keys in which the run that wrote `header` differs from this one."""
        ours, theirs = self._identity | {"format": FORMAT}, header["identity"] | {"format": header["format"]}
        changed = [key for key, value in ours.items() if theirs.get(key) != value]
        if "instrument" in changed and self._is_same_operator(header.get("instrument", {})):
            changed.remove("instrument")
        return changed

    def _is_same_operator(self, fields: dict[str, Any]) -> bool:
        """Whether stored fields hold a digest of this instrument's code. Its last digits vary from run to run."""
        if self._instrument is None:
            return False
        try:
            stored = type(self._instrument)(**fields)
        except InputError:
            return False
        return not stored.has_physics and self._instrument.stands_for(stored)


def _laid_out_like(parameter: Tensor, tensor: Tensor) -> Tensor:
    """Fused optimisers walk raw memory, so their averages need the strides of their parameter."""
    return torch.empty_like(parameter).copy_(tensor) if tensor.shape == parameter.shape else tensor
