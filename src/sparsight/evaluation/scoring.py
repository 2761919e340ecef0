"""One method on one measured frame: its scores, its time and its use of the operator."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsight.data.result import Result
from sparsight.evaluation.entries import Entry
from sparsight.evaluation.table import COVERAGE_FACTOR
from sparsight.evaluation.truths import noise_generator
from sparsight.instruments.base import Instrument
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.methods.reconstructor import Reconstructor
from sparsight.metrics import psnr, rmse, ssim
from sparsight.physics.fourier.physics import operator
from sparsight.physics.simulate import simulate


@dataclass(frozen=True, eq=False)
class Frame:
    """A truth (H, W), its measurements (M,), the true sigma of their noise, and the flags of dead samples."""

    truth: np.ndarray
    values: np.ndarray
    sigma: float
    flags: np.ndarray | None


class Bench:
    """Measures truths and scores images, with an operator that no method's settings can change."""

    def __init__(self, instrument: Instrument, seed: int) -> None:
        self._instrument, self._seed, self._operator = instrument, seed, operator(instrument)

    def measure(self, path: Path, truth: np.ndarray, snr: float) -> Frame:
        observation = simulate(self._instrument, truth, snr, noise_generator(path, self._seed))
        return Frame(truth, observation.values, float(np.asarray(observation.sigma)), observation.flags)

    def score(self, frame: Frame, result: Result) -> dict[str, Any]:
        """Chi-squared takes the true sigma, whatever the method assumed. A score that does not exist is NaN."""
        row = {
            "sigma": frame.sigma,
            "method_sigma": float(result.sigma),
            "seconds": result.seconds,
            "threads": torch.get_num_threads(),
            "converged": bool(result.converged),
            "warnings": "; ".join(text.removesuffix(" on 1 of 1 frames") for text in result.warnings),
        } | dict.fromkeys(("psnr", "ssim", "rmse", "chi2", "coverage"), math.nan)
        image = result.image.astype(np.float64)
        if not np.isfinite(image).all():
            return row | {"warnings": "the image has NaN or infinite pixels, so it has no scores"}
        row |= {metric.__name__: float(metric(image, frame.truth)) for metric in (psnr, ssim, rmse)}
        if frame.sigma > 0:
            residual = (frame.values - self._operator(image).numpy()) / frame.sigma
            row["chi2"] = float(np.mean(np.abs(residual if frame.flags is None else residual[~frame.flags]) ** 2))
        if result.std is not None:
            row["coverage"] = float(np.mean(np.abs(image - frame.truth) <= COVERAGE_FACTOR * result.std))
        return row


class Runner:
    """An entry, set up and warmed on one frame. `calls` counts the last frame's uses of the full-scale operator."""

    def __init__(
        self, entry: Entry, instrument: Instrument, device: str | torch.device | None, give_sigma: bool, first: Frame
    ) -> None:
        start = time.perf_counter()
        # A model for the camera as designed meets the real one's data, as it would in a lab.
        if (
            isinstance(instrument, SinglePixel)
            and entry.model
            and not entry.shipped
            and entry.model.instrument == instrument.nominal
        ):
            instrument = instrument.nominal
        self.imager = Reconstructor(instrument, entry.method, entry.model, device=device, **entry.given)
        self._give_sigma = give_sigma
        self.calls = {"forward_calls": 0, "adjoint_calls": 0}
        # Every use of an operator, by any route, ends in one of these two.
        for each in self.imager.operators:
            for name, column in (("measure", "forward_calls"), ("back_project", "adjoint_calls")):
                setattr(each, name, _counting(getattr(each, name), self.calls, column))
        # Some methods finish setting up on their first frame.
        self(first)
        self.setup_seconds = time.perf_counter() - start

    def __call__(self, frame: Frame) -> Result:
        self.calls.update(forward_calls=0, adjoint_calls=0)
        return self.imager(frame.values.copy(), frame.sigma if self._give_sigma else None)


def _counting(apply: Callable[[Tensor], Tensor], calls: dict[str, int], column: str) -> Callable[[Tensor], Tensor]:
    def counted(batch: Tensor) -> Tensor:
        calls[column] += len(batch)
        return apply(batch)

    return counted
