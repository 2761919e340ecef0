"""The runner measures images in each case, gives the same measurements to every method, and scores the results."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch

from sparsight.data.observation import Observation
from sparsight.data.result import Result
from sparsight.errors import InputError
from sparsight.evaluation.methods import Method
from sparsight.evaluation.score_table import COVERAGE_FACTOR, SCORES, Row, score_table
from sparsight.files.image_set import as_array
from sparsight.metrics import psnr, rmse, ssim
from sparsight.physics.base import Physics


@dataclass(frozen=True, eq=False)
class Case:
    """A case is one way to measure the images: an instrument's `physics`, with noise at `snr` dB.

    The noise of a batch is one sequence from `seed`. With `noise_by_name`, an image's noise depends on the seed and on
    its name alone. `sigma`, (images, 1), replaces the level that `snr` gives.
    """

    name: str
    physics: Physics
    snr: float
    seed: int
    noise_by_name: bool = False
    sigma: np.ndarray | None = None

    def observe(self, names: Sequence[str], truths: np.ndarray) -> Observation:
        """Measurements (B, M) of truths (B, H, W), which are computed in double precision."""
        generator: np.random.Generator | list[np.random.Generator] = np.random.default_rng(self.seed)
        if self.noise_by_name:
            digests = [hashlib.sha256(os.fsencode(name)).digest() for name in names]
            generator = [np.random.default_rng([int.from_bytes(digest), self.seed]) for digest in digests]
        return self.physics.observe(truths.astype(np.float64), self.snr, generator, self.sigma)


@dataclass(frozen=True, eq=False)
class Example:
    """An example is a reconstructed image (H, W) that is kept for a report, with its error map if it has one."""

    image: np.ndarray
    std: np.ndarray | None


def run(
    cases: Iterable[Case], methods: Mapping[str, Method], images: Mapping[str, np.ndarray], **options: Any
) -> pd.DataFrame:
    """Score every method on every image in every case, with a row for each. The options are those of `run_rows`."""
    return score_table(run_rows(cases, methods, images, **options))


def run_rows(
    cases: Iterable[Case],
    methods: Mapping[str, Method],
    images: Mapping[str, np.ndarray],
    *,
    one_by_one: bool = False,
    give_sigma: bool = False,
    examples: int = 0,
    is_done: Callable[[str, Case, str], bool] = lambda image, case, method: False,
) -> Iterator[Row]:
    """Yield the rows of `run` as they are finished. `methods` are keyed by label, and the true `images` by name.

    A method gets all the images as one batch, or else `one_by_one`. The rows of the first few images, as many as
    `examples`, also hold an `example`. A row that `is_done` is left out.
    """
    batches = [[name] for name in images] if one_by_one else [list(images)]
    truths = [np.stack([images[name] for name in names]) for names in batches]
    shown = list(images)[:examples]
    for case in cases:
        observations = list(map(case.observe, batches, truths))
        for (label, method), (names, observation) in product(methods.items(), zip(batches, observations, strict=True)):
            if all(is_done(name, case, label) for name in names):
                continue
            try:
                result = method(_for_method(observation, one_by_one, give_sigma))
            except InputError as error:
                where = f"{label}, on {names[0]}" if one_by_one else label
                raise InputError(f"{where}: {error}") from error.__cause__
            calls = dict(method.operator_calls)
            for index, name in enumerate(names):
                image, std = _frame_of(result, index)
                row: Row = {"case": case.name, "image": name, "method": label, "snr": case.snr}
                row |= _scores(image, std, images[name], observation, index, case.physics)
                row |= _diagnostics(result, index, len(names)) | calls
                if name in shown:
                    row["example"] = Example(np.nan_to_num(image, posinf=0, neginf=0), std)
                yield row


def _for_method(observation: Observation, one_frame: bool, give_sigma: bool) -> Observation:
    """Each method gets a copy of its own, so that it cannot affect another."""
    instrument, values = observation.instrument, observation.values.copy()
    sigma = np.array(observation.sigma) if give_sigma else None
    if one_frame:
        return Observation(values[0], instrument, None if sigma is None else sigma.item())
    return Observation(values, instrument, sigma)


def _frame_of(result: Result, index: int) -> tuple[np.ndarray, np.ndarray | None]:
    shape = (-1, *result.image.shape[-2:])
    std = None if result.std is None else result.std.reshape(shape)[index].copy()
    return result.image.reshape(shape)[index].astype(np.float64), std


def _scores(
    image: np.ndarray, std: np.ndarray | None, truth: np.ndarray, observation: Observation, index: int, physics: Physics
) -> Row:
    """Score one frame. Chi-squared takes the true sigma, whatever the method assumed. What does not exist is NaN."""
    values, sigma = observation.values[index], float(np.asarray(observation.sigma).ravel()[index])
    row: Row = dict.fromkeys(SCORES, math.nan)
    row |= {"sigma": sigma, "signal": float(np.sqrt(np.mean(np.abs(values) ** 2)))}
    if not np.isfinite(image).all():
        return row
    row |= {metric.__name__: float(metric(image, truth)) for metric in (psnr, ssim, rmse)}
    if sigma > 0:
        residual = (values - as_array(physics.operator(image))) / sigma
        if observation.instrument.dead is not None:
            residual = residual[~observation.instrument.dead]
        row["chi2"] = float(np.mean(np.abs(residual) ** 2))
    if std is not None:
        row["coverage"] = float(np.mean(np.abs(image - truth) <= COVERAGE_FACTOR * std))
    return row


def _diagnostics(result: Result, index: int, frames: int) -> Row:
    """What the method says of one of the `frames` of its call. The time and the warnings are those of the call."""
    warnings = "; ".join(text.removesuffix(" on 1 of 1 frames") for text in result.warnings)
    if not np.isfinite(result.image.reshape(frames, -1)[index]).all():
        warnings = "the image has NaN or infinite pixels, so it has no scores"
    return {
        "method_sigma": float(np.ravel(result.sigma)[index]),
        "seconds": result.seconds / frames,
        "threads": torch.get_num_threads(),
        "converged": bool(np.ravel(result.converged)[index]),
        "warnings": warnings,
    }
