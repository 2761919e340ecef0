"""One pass of a `Reconstructor`: some frames are scaled, solved and checked, and solved again without their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparsight.data.observation import Observation
from sparsight.linalg.linear_maps import power
from sparsight.methods.base import Method
from sparsight.methods.checks.api import Check, Findings
from sparsight.methods.checks.outliers import MOST_OUTLIERS
from sparsight.physics.frames import Estimate, Frames, normalise

# A frame is solved again at most so many times.
_RETRIES = 6
# An estimate of sigma that is this many times the instrument's usual noise has absorbed a misfit.
_MOST_OVER_USUAL = 2.5


@dataclass
class Solved:
    """The array fields of a `Result`, by name and with a row for each frame, and what else the method said."""

    columns: dict[str, np.ndarray]
    notes: tuple[str, ...]
    sigma_source: str | None

    def put(self, rows: slice | np.ndarray | list[int], other: "Solved") -> None:
        """Overwrite some rows."""
        for name, found in other.columns.items():
            self.columns[name] = self.columns[name].astype(np.result_type(self.columns[name], found), copy=False)
            self.columns[name][rows] = found
        self.notes += other.notes


class _Found(NamedTuple):
    """One frame's share of `Findings`, with its offset in the observation's units."""

    outliers: np.ndarray
    offset: float
    doubtful: bool


def _by_row(findings: Findings, scales: np.ndarray) -> dict[int, _Found]:
    if findings.outliers is None:
        return {}
    outliers = findings.outliers.cpu().numpy()
    offsets = 0 * scales if findings.offsets is None else scales * findings.offsets.cpu().numpy()
    return {
        row: _Found(outliers[row], offsets[row], findings.doubtful is not None and bool(findings.doubtful[row]))
        for row in np.flatnonzero(outliers.any(axis=1) | (offsets != 0)).tolist()
    }


class Solver:
    """`run` calls the `method`, and `check` is None if the data are taken as they are."""

    def __init__(
        self, method: Method, run: Callable[[Frames], Estimate], check: Check | None, device: torch.device
    ) -> None:
        self._method, self._run, self._check, self._device = method, run, check, device

    @torch.inference_mode()
    def __call__(self, observation: Observation, part: slice | np.ndarray) -> Solved:
        solved, faults = self._once(observation, part)
        for row, found in faults.items():
            frame = observation.frame(np.arange(observation.frames)[part][row])
            if (again := self._without_faults(frame, found)) is not None:
                solved.put([row], again)
        return solved

    def _without_faults(self, frame: Observation, found: _Found) -> Solved | None:
        """One frame without the faults that were found, nor those that they hid, or None if they have no end."""
        for _ in range(_RETRIES):
            if found.outliers.mean() > MOST_OUTLIERS:
                break
            solved, more = self._once(frame.without(found.outliers, found.offset), slice(None))
            if not more:
                solved.columns["outliers"][0] |= found.outliers
                solved.columns["offset"][0] = found.offset
                if found.doubtful and "plausible" in solved.columns:
                    solved.columns["plausible"][0] = False
                return solved
            found = _Found(found.outliers | more[0].outliers, found.offset + more[0].offset, more[0].doubtful)
        return None

    def _once(self, observation: Observation, part: slice | np.ndarray) -> tuple[Solved, dict[int, _Found]]:
        """The solution, and the faults that the check then found, by row."""
        frames, scale = normalise(observation, part, self._device, self._method.keeps_units)
        estimate = self._run(frames)
        # Noise-free data are judged by the noise that the method assumed.
        noise_free = observation.sigma is not None and not observation.sigma.any()
        sigma = estimate.sigma if frames.sigma is None or noise_free else frames.sigma
        residual = None if sigma is None else self._residual(frames, estimate)
        findings = Findings(None) if self._check is None else self._check(frames, estimate, residual)

        columns = {"sigma": np.full(len(scale), np.nan), "chi2": np.full(len(scale), np.nan)}
        if sigma is not None and residual is not None:
            chi2 = frames.mean(power(residual) / sigma.square())[:, 0].double().cpu().numpy()
            typical = sigma if sigma.shape[1] == 1 else frames.mean(sigma.square()).sqrt()
            columns["sigma"] = typical[:, 0].double().cpu().numpy() * scale[:, 0] / observation.instrument.typical_gain
            columns["chi2"] = np.where(scale[:, 0] == 0, 0 * chi2, chi2)
        for name, verdicts in (("converged", estimate.converged), ("fits", estimate.fits)):
            columns[name] = np.ones(len(scale), bool) if verdicts is None else verdicts.cpu().numpy()
        if self._check is not None:
            columns |= {"outliers": np.zeros(frames.values.shape, bool), "offset": np.zeros(len(scale))}
        found = {"plausible": findings.plausible, "gains": estimate.gains, "outliers": estimate.outliers}
        columns |= {name: rows.cpu().numpy() for name, rows in found.items() if rows is not None}
        if "plausible" in columns and frames.sigma is None and (usual := observation.instrument.usual_noise):
            # Its errors grow with the exposure, and the images that it learned from had a peak of 1.
            exposure = (scale[:, 0] * estimate.image.amax((1, 2)).cpu().numpy()).clip(min=1)
            columns["plausible"] &= ~(columns["sigma"] > _MOST_OVER_USUAL * usual * exposure)
        # Images are float32 unless their units lie outside its range.
        in_range = ((scale == 0) | (np.abs(np.log10(scale + 1e-300)) < 30)).all()
        factor = scale[..., None].astype(np.float32 if in_range else np.float64)
        for name, maps in (("image", estimate.image), ("std", estimate.std)):
            if maps is not None:
                columns[name] = maps.cpu().numpy() * factor

        return Solved(columns, estimate.notes, estimate.sigma_source), _by_row(findings, scale[:, 0])

    def _residual(self, frames: Frames, estimate: Estimate) -> Tensor:
        if estimate.residual is not None:
            return estimate.residual
        has_physics = self._method.instrument.has_physics
        return frames.values - (self._method.physics.operator(estimate.image) if has_physics else torch.nan)
