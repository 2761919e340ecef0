"""`Reconstructor`: a method set up once for an instrument, then called on frames."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from sparsight.data.observation import Observation
from sparsight.data.result import Result
from sparsight.errors import InputError
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.instruments.identity import differences
from sparsight.instruments.kinds import is_hadamard
from sparsight.instruments.learned import Learned
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory
from sparsight.methods.assembly import assemble
from sparsight.methods.models import DEFAULT_MODEL, Model, find_model, is_name, read_model, write_model
from sparsight.methods.replay import Replay
from sparsight.methods.table import UNetSettings, default_method, find_method
from sparsight.methods.wiener.data_check import (
    CAUSES,
    HADAMARD_CAUSES,
    check_frames,
    has_cheap_check,
    residual_is_noise,
)
from sparsight.physics.fourier.physics import operator
from sparsight.physics.frames import Estimate, Frames, normalise, power
from sparsight.physics.hadamard.wiener_filter import build_step
from sparsight.physics.wiener.filter import WienerStep

ModelSource = str | os.PathLike[str] | Model

# Frames per pass are chosen to make about this many pixels: more only adds memory traffic.
_PIXELS_PER_PASS = {"cpu": 2**18, "cuda": 2**22}


class Reconstructor:
    """Turns an instrument's frames into images.

    `model` is the name of shipped weights or a model file; a file also supplies the method and the instrument where
    those are not given. `device` defaults to CUDA if there is one. Without `check`, the data are
    not tested against the instrument. Other keywords are the method's settings.
    """

    def __init__(
        self,
        instrument: Instrument | None = None,
        method: str | None = None,
        model: ModelSource | None = None,
        *,
        device: str | torch.device | None = None,
        check: bool = True,
        **settings: Any,
    ) -> None:
        if instrument is not None:
            require_instrument(instrument)
        stored = _stored_model(instrument, method, model)
        if stored is not None:
            instrument, method = _served(instrument, stored), stored.method
        if instrument is None:
            raise InputError("no instrument is given: name one, or a model file that holds one")
        self.instrument = instrument
        self.method = method or default_method(instrument).name
        self.device = _choose_device(device)
        try:
            self.settings, self.operator, self.module = assemble(instrument, self.method, settings, stored)
        except InputError as error:
            if isinstance(model, str | os.PathLike) and not is_name(model):
                raise InputError(f"{model}: {error}") from None
            raise
        if self.operator is not None:
            self.operator.to(self.device)
        self._keeps_units = find_method(self.method).needs == "nothing"
        self.module.to(self.device).eval()
        step = getattr(self.module, "step", None)
        # Cameras and optics branch on their data, and an iterative step decides when to stop.
        fixed = step is not None and step.direct and instrument.is_complex and not instrument.optics
        self._run = Replay(self.module) if fixed and self.device.type == "cuda" else self.module
        self._check = find_method(self.method).check if check else "none"
        self._step: WienerStep | None = None
        if self._check == "separate" and has_cheap_check(instrument):
            step = build_step(instrument, operator(instrument), exact=False)
            self._step = None if step.modes is None else step
        self.model = stored
        # How the weights were made; None for a method that has none.
        self.training = None if stored is None else stored.training

    def __call__(
        self, values: Observation | ArrayLike, sigma: ArrayLike | None = None, flags: ArrayLike | None = None
    ) -> Result:
        """One frame (M,), a batch (..., M), or an `Observation`. Without a `sigma`, methods estimate what they need."""
        start = time.perf_counter()
        observation = self._observation(values, sigma, flags)
        count, shape, leading = observation.frames, self.instrument.shape, observation.values.shape[:-1]
        pixels = shape[0] * shape[1]
        require_memory(8 * count * pixels, f"{count:,} images", "pass fewer frames a call, or use the command line")

        size = self.frames_per_pass
        columns: dict[str, np.ndarray] = {}
        for first in range(0, count, size):
            part = slice(first, first + size)
            for name, rows in self._solve(observation, part).items():
                if name not in columns:
                    columns[name] = rows if count <= size else np.empty((count, *rows.shape[1:]), rows.dtype)
                if count > size:
                    columns[name][part] = rows

        warnings = self.warnings(columns["converged"], columns["fits"], columns["plausible"])
        fields: dict[str, Any] = {name: rows.reshape((*leading, *rows.shape[1:])) for name, rows in columns.items()}
        fields = {"std": None} | {name: rows if rows.ndim else rows.item() for name, rows in fields.items()}
        fields["weighting"] = getattr(self.module, "weighting", None)
        return Result(**fields, warnings=warnings, seconds=time.perf_counter() - start, method=self.method)

    def warnings(self, converged: np.ndarray, fits: np.ndarray, plausible: np.ndarray) -> tuple[str, ...]:
        """The texts for some frames' verdicts."""
        warnings, count = [], converged.size
        if failed := np.count_nonzero(~converged & fits):
            remedy = "raise iterations" if hasattr(self.settings, "iterations") else "check the flags and sigmas"
            warnings.append(f"{self.method} stopped before it converged ({remedy}) on {failed} of {count} frames")
        if failed := np.count_nonzero(~fits):
            warnings.append(
                f"{self.method} found no image that fits the data (check sigma, the instrument and the calibration) "
                f"on {failed} of {count} frames"
            )
        if failed := np.count_nonzero(~plausible):
            finding = (
                f"the readings are unlike those of an ordinary scene (check {HADAMARD_CAUSES})"
                if is_hadamard(self.instrument)
                else f"the instrument's model does not explain the data (check {CAUSES})"
            )
            warnings.append(f"{finding} on {failed} of {count} frames")
        return tuple(warnings)

    @property
    def frames_per_pass(self) -> int:
        """How many frames of a batch are solved together. A U-Net keeps more for each pixel, so it takes fewer."""
        pixels = _PIXELS_PER_PASS.get(self.device.type, 0) // (2 if isinstance(self.settings, UNetSettings) else 1)
        return max(1, pixels // (self.instrument.shape[0] * self.instrument.shape[1]))

    @property
    def operators(self) -> set[Operator]:
        """Every operator that the method applies at the image's full size, rough ones included."""
        every = (self.operator, *self.module.modules())
        return {each for each in every if isinstance(each, Operator) and each.shape == self.instrument.shape}

    def save(self, path: str | os.PathLike[str], half: bool = False) -> None:
        """Write the method, its settings, its weights and the instrument to one file, which `load` reads."""
        weights = {} if self.model is None else self.model.weights
        model = Model(self.method, self.settings.model_dump(mode="json"), self.instrument, weights, self.training)
        write_model(Path(path), model, half)

    def _observation(
        self, values: Observation | ArrayLike, sigma: ArrayLike | None, flags: ArrayLike | None
    ) -> Observation:
        if not isinstance(values, Observation):
            on_host = values.numpy(force=True) if isinstance(values, torch.Tensor) else values
            return Observation(on_host, self.instrument, sigma, flags)
        same = values.instrument is self.instrument or self.instrument.stands_for(values.instrument)
        if not same and (found := differences(values.instrument, self.instrument)):
            raise InputError(f"the observation is from another instrument ({'; '.join(found)}): set up for that one")
        if sigma is None and flags is None and not isinstance(self.instrument, Learned):
            return values
        sigma, flags = values.sigma if sigma is None else sigma, values.flags if flags is None else flags
        return Observation(values.values, self.instrument, sigma, flags)

    @torch.inference_mode()
    def _solve(self, observation: Observation, part: slice) -> dict[str, np.ndarray]:
        frames, scale = normalise(observation, part, self.device, self._keeps_units)
        estimate: Estimate = self._run(frames)
        sigma, chi2, plausible = self._goodness(
            frames, estimate, exact=observation.sigma is not None and not observation.sigma.any()
        )
        if isinstance(self.instrument, Learned):
            sigma = sigma / self.instrument.typical_gain
        found = {"sigma": sigma * scale[:, 0], "chi2": np.where(scale[:, 0] == 0, 0 * chi2, chi2)}
        for name, verdicts in (("converged", estimate.converged), ("fits", estimate.fits), ("plausible", plausible)):
            found[name] = np.ones(len(scale), bool) if verdicts is None else verdicts.cpu().numpy()
        # Images are float32 unless their units lie outside its range.
        in_range = ((scale == 0) | (np.abs(np.log10(scale + 1e-300)) < 30)).all()
        factor = scale[..., None].astype(np.float32 if in_range else np.float64)
        for name, maps in (("image", estimate.image), ("std", estimate.std)):
            if maps is not None:
                found[name] = maps.cpu().numpy() * factor
        return found

    def _goodness(
        self, frames: Frames, estimate: Estimate, exact: bool
    ) -> tuple[np.ndarray, np.ndarray, torch.Tensor | None]:
        """Each frame's sigma, chi-squared and plausibility. Noise-free data are judged by the assumed noise."""
        plausible = None if self._step is None else check_frames(self._step, frames)
        sigma = estimate.sigma if frames.sigma is None or exact else frames.sigma
        if sigma is None:
            return np.full(len(frames.values), np.nan), np.full(len(frames.values), np.nan), plausible
        if (residual := estimate.residual) is None:
            residual = frames.values - (torch.nan if self.operator is None else self.operator(estimate.image))
        chi2 = frames.mean(power(residual) / sigma.square())
        if self._check == "own" and (plausible := estimate.plausible) is None and estimate.sigma is not None:
            plausible = residual_is_noise(frames, residual, estimate.sigma)
            if not plausible.all() and isinstance(step := self.module.step, WienerStep):
                # The misfit may be the method's own.
                plausible |= check_frames(step, frames)
        typical = sigma if sigma.shape[1] == 1 else frames.mean(sigma.square()).sqrt()
        return typical[:, 0].double().cpu().numpy(), chi2[:, 0].double().cpu().numpy(), plausible

    def __repr__(self) -> str:
        return f"Reconstructor({self.instrument!r}, method={self.method!r})"


def _stored_model(instrument: Instrument | None, method: str | None, model: ModelSource | None) -> Model | None:
    """The weights that the arguments ask for, or None if the method has none."""
    if isinstance(model, Model) or (model is not None and not is_name(model)):
        stored = model if isinstance(model, Model) else read_model(Path(model))
        if method is not None and find_method(method).name != stored.method:
            raise InputError(f"{model}: it is a model for {stored.method}, not {method}: leave the method out")
        return stored
    if method is not None:
        chosen = find_method(method)
    else:
        chosen = default_method(instrument) if model is None and instrument is not None else find_method("wiener-net")
    if instrument is not None:
        chosen.require(instrument)
    if chosen.learned and (model is not None or instrument is not None):
        return read_model(find_model(model or DEFAULT_MODEL, chosen.name, instrument))
    if model is not None:
        raise InputError(f"{chosen.name} has no weights, so it cannot use model {model!r}: leave the model out")
    return None


def _served(instrument: Instrument | None, stored: Model) -> Instrument:
    """A model that has learned its instrument from pairs knows it better than a description does."""
    if instrument is None or (find_method(stored.method).tied and stored.instrument.stands_for(instrument)):
        return stored.instrument
    if not isinstance(stored.instrument, Learned):
        return instrument
    if found := differences(stored.instrument, instrument):
        raise InputError(f"this model was learned for another instrument ({'; '.join(found)}): train one for this one")
    return stored.instrument


def _choose_device(device: str | torch.device | None) -> torch.device:
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=chosen).cpu()
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"device {device!r} is not available here: use 'cpu', or 'cuda' with a CUDA build of torch"
        ) from error
    return chosen


def reconstruct(
    observation: Observation,
    method: str | None = None,
    model: ModelSource | None = None,
    *,
    sigma: ArrayLike | None = None,
    flags: ArrayLike | None = None,
    **settings: Any,
) -> Result:
    """The images of an observation. For many calls on one instrument, set up a `Reconstructor` once."""
    if not isinstance(observation, Observation):
        raise InputError(
            f"this is a {type(observation).__name__}: give an Observation(values, instrument), or `read` a file"
        )
    return Reconstructor(observation.instrument, method, model, **settings)(observation, sigma, flags)


def load(path: str | os.PathLike[str], **settings: Any) -> Reconstructor:
    """The `Reconstructor` in a model file, or a shipped `wiener-net` by name, with the instrument it was made for."""
    return Reconstructor(model=path, **settings)
