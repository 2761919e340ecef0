"""This is the one training loop, for every method and any number of processes."""

import math
import time
from functools import partial

import torch
from torch import Tensor

from sparsight import processes
from sparsight.errors import InputError, TrainingError
from sparsight.training.checkpoint import Checkpoint, RunState
from sparsight.training.losses import image_loss
from sparsight.training.optimisers import build_optimisers, rate_factor
from sparsight.training.progress import Progress, ProgressCallback
from sparsight.training.run_files import RunFiles
from sparsight.training.setup import TrainingSetup

_CHECKPOINT_SECONDS = 20
# Validation comes this many times in a run, but only after this many training images for each that it scores.
# Neither rule looks at the clock, so a run with a budget in steps repeats exactly.
_VALIDATIONS, _IMAGES_BETWEEN = 25, 3
# A fall of the validation PSNR below its best, in dB, that no healthy run shows.
_COLLAPSE = 20
_MAX_GRADIENT_NORM = 1.0


class TrainingLoop:
    """The loop trains a set-up to the end of its recipe, and resumes from the `checkpoint` if that exists.

    `best_weights` are those with the highest validation score so far. Several processes each take some members of a
    batch, and average their gradients, so that their weights stay the same.
    """

    def __init__(self, setup: TrainingSetup, checkpoint: Checkpoint | None) -> None:
        recipe, count = setup.recipe, processes.process_count()
        if recipe.batch % count:
            raise InputError(f"{count} processes cannot share a batch of {recipe.batch}: change one")
        processes.join()
        # Some solvers need sparse products that Apple's GPUs lack, so anything but CUDA trains on the CPU.
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.compute_type = _compute_type(recipe.precision, self.device)
        self._setup, self._recipe, self._checkpoint = setup, recipe, checkpoint
        self._method = setup.method.to(self.device).train()
        self._members = range(processes.process_index(), recipe.batch, count)
        self._criterion = partial(image_loss, kind=recipe.loss, dssim_weight=recipe.dssim_weight)

        rate = recipe.learning_rate * (recipe.transfer_factor if setup.parent else 1)
        self._optimisers = build_optimisers(self._method, recipe, rate, self.compute_type)
        self._peak_rates = [optimiser.param_groups[0]["lr"] for optimiser in self._optimisers]
        self.state, self.best_weights = RunState(), self._weights()
        if checkpoint is not None and checkpoint.path.exists():
            self.state, self.best_weights = checkpoint.restore(self._method, self._optimisers)

    def run(self, progress: ProgressCallback, files: RunFiles | None) -> None:
        """Train until the budget is spent. The log goes to `files` after each validation."""
        state = self.state
        losses: list[float] = []
        start, saved_at = time.monotonic() - state.seconds, state.seconds
        try:
            while True:
                done = self._share_done()
                if self._validation_is_due(done):
                    self._validate(done, losses)
                    losses = []
                    if files is not None:
                        files.write_log(state.log)
                psnr = state.log[-1]["validation_psnr"]
                progress(Progress("training", done, state.step, state.seconds, psnr, log=state.log))
                if done == 1:
                    return
                losses.append(self._update(done))
                state.step += 1
                state.seconds = self._mean_over_processes(time.monotonic() - start)
                if state.seconds - saved_at >= _CHECKPOINT_SECONDS:
                    self._save()
                    saved_at = state.seconds
        except (KeyboardInterrupt, SystemExit):
            self._save()
            raise

    def _share_done(self) -> float:
        """The share of the budget that is spent. However short it is, a run makes one update."""
        if self.state.step == 0:
            return 0.0
        return self._recipe.progress(self.state.step, self.state.seconds, self._setup.training_data.training_size)

    def _validation_is_due(self, done: float) -> bool:
        if not self.state.log:
            return True
        last = self.state.log[-1]
        images_since = (self.state.step - last["step"]) * self._recipe.batch
        if done == 1:
            return images_since > 0
        enough_images = images_since >= _IMAGES_BETWEEN * self._setup.validation_data.validation_size
        return enough_images and done >= last["done"] + 1 / _VALIDATIONS

    def _update(self, done: float) -> float:
        """Take one step of descent, and return its loss."""
        stages = self._method.training_stages
        stage = int(done * stages)
        loss = self._loss(stage)
        self._method.zero_grad()
        loss.backward()
        processes.average([weight.grad for weight in self._method.parameters() if weight.grad is not None])
        if not torch.nn.utils.clip_grad_norm_(self._method.parameters(), _MAX_GRADIENT_NORM).isfinite():
            raise self._diverged("the gradient is no longer finite")
        factor = rate_factor(self._recipe, self.state.step, done * stages - stage)
        for optimiser, rate in zip(self._optimisers, self._peak_rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * factor
            optimiser.step()
        return self._mean_over_processes(float(loss.detach()))

    def _loss(self, stage: int) -> Tensor:
        """The loss on this process's members of the present step's batch."""
        step = self.state.step
        method, batch = self._setup.training_data.training_batch(step, self._members, self.device)
        autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=self.compute_type == torch.bfloat16)
        with autocast, torch.random.fork_rng(devices=[]):
            # Dropout follows from the step, as the data do, and leaves the caller's random numbers alone.
            torch.default_generator.manual_seed(hash((self._recipe.seed, step, self._members.start)) % 2**63)
            return method.loss(batch, self._criterion, stage)

    def _validate(self, done: float, losses: list[float]) -> None:
        """Score the present weights, keep them if they are the best, and add a row to the log."""
        state = self.state
        # Batch norm's statistics differ among processes, and the first one's are those that are written.
        psnr = processes.from_all(_mean_psnr(self._setup.validation_errors()))[0]
        if not psnr > state.best_psnr - _COLLAPSE:
            raise self._diverged(f"the validation PSNR fell from {state.best_psnr:.1f} to {psnr:.1f} dB")
        if psnr > state.best_psnr or (done == 1 and self._recipe.keep == "last"):
            state.best_psnr, state.best_step, self.best_weights = psnr, state.step, self._weights()
        state.log.append(
            {
                "step": state.step,
                "images": state.step * self._recipe.batch,
                "seconds": state.seconds,
                "done": done,
                "loss": sum(losses) / len(losses) if losses else math.nan,
                "validation_psnr": psnr,
                "training_psnr": _mean_psnr(self._setup.training_errors()),
            }
        )

    def _save(self) -> None:
        if self._checkpoint is not None and processes.process_index() == 0:
            self._checkpoint.write(self.state, self._method, self.best_weights, self._optimisers)

    def _mean_over_processes(self, number: float) -> float:
        """All the processes get the same number, and so take the same decisions."""
        if processes.process_count() == 1:
            return number
        mean = torch.tensor(number, device=self.device)
        processes.average([mean])
        return float(mean)

    def _weights(self) -> dict[str, Tensor]:
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in self._method.state_dict().items()}

    def _diverged(self, cause: str) -> TrainingError:
        return TrainingError(f"training diverged at step {self.state.step}, where {cause}: lower learning_rate")


def _compute_type(precision: str, device: torch.device) -> torch.dtype:
    """The type in which the networks train. `auto` is bfloat16 where the device has it."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # This test is private to torch, and float32 serves if it goes.
        native = hasattr(torch.cpu, "_is_avx512_bf16_supported") and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def _mean_psnr(errors: Tensor) -> float:
    """The mean PSNR of images with these mean squared errors, or NaN if there are none."""
    return float(-10 * errors.clamp(min=1e-10).log10().mean())
