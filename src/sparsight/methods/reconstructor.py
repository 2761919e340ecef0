"""`Reconstructor`: a method set up once for an instrument, then called on frames."""

import os
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from sparsight.data.observation import Observation
from sparsight.data.result import Result, fault_notes
from sparsight.errors import InputError
from sparsight.instruments.base import Instrument, require_instrument, to_numpy
from sparsight.instruments.identity import differences
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory
from sparsight.methods.assembly import assemble
from sparsight.methods.checks.api import MOST_CHI2, choose_check
from sparsight.methods.devices import choose_device
from sparsight.methods.models import DEFAULT_MODEL, Model, find_model, is_name, read_model, write_model
from sparsight.methods.replay import Replay
from sparsight.methods.solver import Solved, Solver
from sparsight.methods.table import find_method

ModelSource = str | os.PathLike[str] | Model

# Frames per pass are chosen to make about this many pixels: more only adds memory traffic.
_PIXELS_PER_PASS = {"cpu": 2**18, "cuda": 2**22}


class Reconstructor:
    """Turns an instrument's frames into images.

    `model` is the name of shipped weights or a model file; a file also supplies the method and the instrument where
    those are not given. `device` defaults to CUDA if there is one. Without `check`, the data are taken as they
    are, with no search for outliers or an offset. Other keywords are the method's settings.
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
        self.method = method or instrument.default_method
        if method is None:
            settings = {**instrument.default_settings, **settings}
        self.device = choose_device(device)
        try:
            self.module = assemble(instrument, self.method, settings, stored).to(self.device).eval()
        except InputError as error:
            if isinstance(model, str | os.PathLike) and not is_name(model):
                raise InputError(f"{model}: {error}") from None
            raise
        self.settings, self.model = self.module.settings, stored
        self.physics = self.module.physics if instrument.has_physics else None
        self.operator = None if self.physics is None else self.physics.operator
        # How the weights were made; None for a method that has none.
        self.training = None if stored is None else stored.training
        replayable = self.module.wiener is not None and self.module.wiener.replayable
        run = Replay(self.module) if replayable and self.device.type == "cuda" else self.module
        self._check = check and find_method(self.method).checked
        self._solver = Solver(self.module, run, choose_check(self.module) if self._check else None, self.device)

    def __call__(
        self, values: Observation | ArrayLike, sigma: ArrayLike | None = None, flags: ArrayLike | None = None
    ) -> Result:
        """Reconstruct one frame, a batch of them, or an `Observation`. Without a `sigma`, the method estimates one."""
        start = time.perf_counter()
        observation = self._observation(values, sigma, flags)
        count, pixels = observation.frames, self.instrument.shape[0] * self.instrument.shape[1]
        require_memory(8 * count * pixels, f"{count:,} images", "pass fewer frames a call, or use the command line")
        first, *others = self._parts(observation)
        solved = self._solver(observation, first)
        if others:
            empty = {name: np.zeros((count, *rows.shape[1:]), rows.dtype) for name, rows in solved.columns.items()}
            whole = Solved(empty, (), solved.sigma_source)
            whole.put(first, solved)
            for part in others:
                whole.put(part, self._solver(observation, part))
            solved = whole

        return Result(
            **self._shaped(solved.columns, observation.values.shape[:-1]),
            warnings=self.warnings(solved.columns),
            notes=(*dict.fromkeys(solved.notes), *fault_notes(solved.columns)) or None,
            sigma_source=solved.sigma_source if observation.sigma is None else "given",
            weighting=self.module.weighting,
            method=self.method,
            seconds=time.perf_counter() - start,
        )

    def _parts(self, observation: Observation) -> list[slice | np.ndarray]:
        """The frames of each pass. Those with flags or uneven sigmas take other solvers, so they go apart."""
        count, size = observation.frames, self.frames_per_pass
        if count == 1 or (uneven := observation.uneven).all() or not uneven.any():
            return [slice(first, first + size) for first in range(0, count, size)]
        groups = np.flatnonzero(~uneven), np.flatnonzero(uneven)
        return [rows[first : first + size] for rows in groups for first in range(0, len(rows), size)]

    def _shaped(self, columns: dict[str, np.ndarray], leading: tuple[int, ...]) -> dict[str, Any]:
        """The fields of a `Result`, from arrays with a row for each frame and channel."""
        fields: dict[str, Any] = {"std": None}
        for name, rows in columns.items():
            shaped = rows.reshape((*leading, *rows.shape[1:]))
            fields[name] = shaped if shaped.ndim else shaped.item()
        if self.instrument.channels > 1:
            fields["cube"], fields["image"] = fields["image"], fields["image"].mean(axis=-3)
            # The channels see much the same scene, so their errors do not average out.
            fields["std"] = None if fields["std"] is None else fields["std"].mean(axis=-3)
        return fields

    def warnings(self, verdicts: Mapping[str, np.ndarray]) -> tuple[str, ...]:
        """The texts for some frames, from the array fields of their `Result`."""
        converged, fits = verdicts["converged"], verdicts["fits"]
        warnings, count = [], converged.size
        if failed := np.count_nonzero(~converged & fits):
            remedy = "raise iterations" if hasattr(self.settings, "iterations") else "check the flags and sigmas"
            warnings.append(f"{self.method} stopped before it converged ({remedy}) on {failed} of {count} frames")
        if failed := np.count_nonzero(~fits):
            warnings.append(
                f"{self.method} found no image that fits the data (check sigma, the instrument and the calibration) "
                f"on {failed} of {count} frames"
            )
        if "plausible" in verdicts:
            if (failed := np.count_nonzero(~verdicts["plausible"] & fits)) and self.physics is not None:
                warnings.append(f"{self.physics.implausible} on {failed} of {count} frames")
        elif self._check and (failed := np.count_nonzero(verdicts["chi2"] > MOST_CHI2)):
            warnings.append(
                f"the {self.method} image misses the data by far more than sigma (check sigma and the instrument, or "
                f"try another method) on {failed} of {count} frames"
            )
        return tuple(warnings)

    @property
    def frames_per_pass(self) -> int:
        """How many frames of a batch are solved together."""
        pixels = _PIXELS_PER_PASS.get(self.device.type, 0) // self.module.memory_factor
        return max(1, pixels // (self.instrument.shape[0] * self.instrument.shape[1]))

    @property
    def operators(self) -> set[Operator]:
        """Every operator that the method applies at the image's full size, rough ones included."""
        every = (self.operator, *self.module.modules())
        return {each for each in every if isinstance(each, Operator) and each.shape == self.instrument.shape}

    def as_model(self) -> Model:
        """The method, its settings, its weights and the instrument."""
        weights = {} if self.model is None else self.model.weights
        return Model(self.method, self.settings.model_dump(mode="json"), self.instrument, weights, self.training)

    def save(self, path: str | os.PathLike[str], half: bool = False) -> None:
        """Write its model to one file, which `load` reads. `half` stores the weights as float16."""
        write_model(Path(path), self.as_model(), half)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is set up afresh from the model, since kernels that are packed for one processor cannot be copied."""
        return partial(Reconstructor, model=self.as_model(), device=str(self.device), check=self._check), ()

    def _observation(
        self, values: Observation | ArrayLike, sigma: ArrayLike | None, flags: ArrayLike | None
    ) -> Observation:
        if not isinstance(values, Observation):
            return Observation(values, self.instrument, sigma, flags)
        own = values.instrument is self.instrument
        if own and sigma is None and flags is None:
            return values
        recognised = own or self.instrument.stands_for(values.instrument)
        if not recognised and (found := differences(values.instrument, self.instrument)):
            raise InputError(f"the observation is from another instrument ({'; '.join(found)}): set up for that one")
        # Sigmas and flags may come in the shape of a recorded frame, such as a picture's.
        sigma, flags = (self._as_rows(each) for each in (sigma, flags))
        sigma, flags = values.sigma if sigma is None else sigma, values.flags if flags is None else flags
        return Observation(values.values, self.instrument, sigma, flags)

    def _as_rows(self, given: ArrayLike | None) -> ArrayLike | None:
        frame = self.instrument.frame_shape
        recorded = given is not None and len(frame) > 1 and np.shape(given)[-len(frame) :] == frame
        return self.instrument.rows(to_numpy(given)) if recorded else given

    def __repr__(self) -> str:
        return f"Reconstructor({self.instrument!r}, method={self.method!r})"


def _stored_model(instrument: Instrument | None, method: str | None, model: ModelSource | None) -> Model | None:
    """The weights that the arguments ask for, or None if the method has none."""
    if isinstance(model, Model) or (model is not None and not is_name(model)):
        stored = model if isinstance(model, Model) else read_model(Path(model))
        if method is not None and find_method(method).name != stored.method:
            raise InputError(f"{model}: it is a model for {stored.method}, not {method}: leave the method out")
        return stored
    if method is None:
        method = instrument.default_method if model is None and instrument is not None else "wiener-net"
    chosen = find_method(method)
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
    if not stored.instrument.from_pairs:
        return instrument
    if found := differences(stored.instrument, instrument):
        raise InputError(f"this model was learned for another instrument ({'; '.join(found)}): train one for this one")
    return stored.instrument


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
