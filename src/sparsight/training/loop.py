"""The one training loop."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from accelerate import Accelerator
from torch import Tensor

from sparsight import processes
from sparsight.errors import InputError, TrainingError
from sparsight.training.checkpoint import Checkpoint, State
from sparsight.training.optimisers import build_optimisers, rate_factor
from sparsight.training.recipe import Recipe
from sparsight.training.task import Task

_CHECKPOINT_SECONDS = 20
# Validation comes this many times in a run, but only after this many training images for each that it scores.
# Neither rule looks at the clock, so a run with a budget in steps repeats exactly.
_VALIDATIONS, _IMAGES_BETWEEN = 25, 3
# A fall of the validation PSNR below its best, in dB, that no healthy run shows.
_COLLAPSE = 20


@dataclass(frozen=True)
class Progress:
    """What a callback is told: `stage` is "reading", "fitting" or "training", and `done` runs from 0 to 1 in each.

    A `note` is a finding for the user, and `log` has a row for each validation so far.
    """

    stage: str
    done: float
    step: int = 0
    seconds: float = 0.0
    psnr: float = math.nan
    note: str = ""
    log: Sequence[Mapping[str, float]] = ()


def _compute_type(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return torch.bfloat16 if precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class Loop:
    """Runs `task` to the end of its recipe. `best` holds the weights with the highest validation score so far."""

    def __init__(self, task: Task, recipe: Recipe, rate: float, checkpoint: Checkpoint | None) -> None:
        processes.join()
        # Some solvers need sparse products that Apple's GPUs lack, so anything but CUDA trains on the CPU.
        self.accelerator = accelerator = Accelerator(cpu=not torch.cuda.is_available())
        if recipe.batch % accelerator.num_processes:
            raise InputError(
                f"{accelerator.num_processes} processes cannot share a batch of {recipe.batch}: change one"
            )
        self._task, self._recipe, self._checkpoint = task.to(accelerator.device).train(), recipe, checkpoint
        self.compute_type = _compute_type(recipe.precision, accelerator.device)
        self._optimisers = build_optimisers(task, recipe, rate, self.compute_type)
        self._rates = [optimiser.param_groups[0]["lr"] for optimiser in self._optimisers]
        self.state, self.best = State(), self._snapshot()
        if checkpoint is not None and checkpoint.path.exists():
            self.state, self.best = checkpoint.restore(task.method, self._optimisers)
        self._shared = accelerator.prepare(task)

    def run(self, report: Callable[[Progress], None], on_validation: Callable[[State], None]) -> None:
        state = self.state
        losses: list[float] = []
        start, saved = time.monotonic() - state.seconds, state.seconds
        gap = _IMAGES_BETWEEN * self._task.held_out_images / self._recipe.batch
        try:
            while True:
                done = self._recipe.progress(state.step, state.seconds, self._task.images) if state.step else 0.0
                last = state.log[-1] if state.log else None
                if last is None or (
                    state.step > last["step"]
                    and (done == 1 or (done >= last["done"] + 1 / _VALIDATIONS and state.step - last["step"] >= gap))
                ):
                    self._validate(done, losses)
                    losses = []
                    if self.accelerator.is_main_process:
                        on_validation(state)
                psnr = state.log[-1]["validation_psnr"]
                report(Progress("training", done, state.step, state.seconds, psnr, log=state.log))
                if done == 1:
                    return
                last_stage, within = self._task.stage(done)
                losses.append(self._update(rate_factor(self._recipe, state.step, within), last_stage))
                state.step, state.seconds = state.step + 1, self._agreed(time.monotonic() - start)
                if state.seconds - saved >= _CHECKPOINT_SECONDS:
                    saved = self.save()
        except (KeyboardInterrupt, SystemExit):
            self.save()
            raise

    def save(self) -> float:
        if self._checkpoint is not None and self.accelerator.is_main_process:
            self._checkpoint.write(self.state, self._task.method, self.best, self._optimisers)
        return self.state.seconds

    def _update(self, factor: float, last_stage: bool) -> float:
        accelerator = self.accelerator
        members = range(accelerator.process_index, self._recipe.batch, accelerator.num_processes)
        narrow = torch.autocast(accelerator.device.type, torch.bfloat16, enabled=self.compute_type == torch.bfloat16)
        with narrow, torch.random.fork_rng(devices=[]):
            # Dropout follows from the step, as the data do, and leaves the caller's random numbers alone.
            torch.default_generator.manual_seed(hash((self._recipe.seed, self.state.step, members.start)) % 2**63)
            loss = self._shared(self.state.step, members, last_stage)
        self._task.zero_grad()
        accelerator.backward(loss)
        if not torch.nn.utils.clip_grad_norm_(self._task.parameters(), 1.0).isfinite():
            raise self._diverged("the gradient is no longer finite")
        for optimiser, rate in zip(self._optimisers, self._rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * factor
            optimiser.step()
        return self._agreed(float(loss.detach()))

    def _validate(self, done: float, losses: list[float]) -> None:
        state, (psnr, repeated) = self.state, self._task.validate()
        psnr = self._agreed(psnr)
        if not psnr > state.best_psnr - _COLLAPSE:
            raise self._diverged(f"the validation PSNR fell from {state.best_psnr:.1f} to {psnr:.1f} dB")
        if psnr > state.best_psnr or (done == 1 and self._recipe.keep == "last"):
            state.best_psnr, state.best_step, self.best = psnr, state.step, self._snapshot()
        state.log.append(
            {
                "step": state.step,
                "images": state.step * self._recipe.batch,
                "seconds": state.seconds,
                "done": done,
                "loss": sum(losses) / len(losses) if losses else math.nan,
                "validation_psnr": psnr,
                "training_psnr": repeated,
            }
        )

    def _agreed(self, number: float) -> float:
        """The processes' mean, so that all of them take the same decisions."""
        if self.accelerator.num_processes == 1:
            return number
        return float(self.accelerator.reduce(torch.tensor(number, device=self.accelerator.device), "mean"))

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in self._task.method.state_dict().items()}

    def _diverged(self, cause: str) -> TrainingError:
        return TrainingError(f"training diverged at step {self.state.step}, where {cause}: lower learning_rate")
