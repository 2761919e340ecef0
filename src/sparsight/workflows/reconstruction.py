"""A file of measurements, reconstructed to image files a few frames at a time."""

import math
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sparsight.data.observation import Observation
from sparsight.data.result import Result, fault_notes
from sparsight.data.sky import angle_text
from sparsight.errors import InputError
from sparsight.files.atomic import check_output
from sparsight.files.images.output import OUTPUT_SUFFIXES, image_output, output_paths
from sparsight.files.observations import holds_visibilities, open_recording
from sparsight.files.reading import PathLike, as_paths, reading
from sparsight.files.recording import Recording
from sparsight.methods.models import read_model
from sparsight.methods.table import find_method
from sparsight.workflows.arguments import (
    InstrumentSource,
    Progress,
    as_instrument,
    data_files,
    input_files,
    model_file,
    no_progress,
    split_options,
)

_PIXELS_PER_PART = 2**22
_PER_FRAME = {"sigma": float, "chi2": float, "converged": bool, "fits": bool, "plausible": object, "offset": float}


@dataclass(eq=False)
class Totals:
    """The totals of a file are its frames' `Result`s without their images.

    `sigma` to `outlier_count` have an entry for each frame, with the data's leading axes. The last two are NaN and
    None if the method does not look for faults. `notes` say what the reader did to the data and what the method found,
    and `written` has a line about each output. `sigma / sigma_unit` is in the units of the file.
    """

    sigma: np.ndarray
    chi2: np.ndarray
    converged: np.ndarray
    fits: np.ndarray
    plausible: np.ndarray
    offset: np.ndarray
    outlier_count: np.ndarray
    warnings: list[str]
    notes: list[str]
    sigma_unit: float
    method: str = ""
    frames: int = 0
    sigma_source: str | None = None
    seconds: float = 0.0
    written: list[str] = field(default_factory=list)

    def add(self, result: Result) -> None:
        """Take in the result of the next frames, (n, H, W)."""
        first, self.frames = self.frames, self.frames + len(result.image)
        for name in _PER_FRAME:
            getattr(self, name).flat[first : self.frames] = getattr(result, name)
        if result.outliers is not None:
            self.outlier_count.flat[first : self.frames] = result.outliers.sum(axis=-1)
        which = "" if len(result.image) == self.sigma.size else f"frames {first} to {self.frames - 1}: "
        self.warnings += [which + text for text in result.warnings]
        # Faults are counted once, over the whole file.
        left_out = (*self.notes, *fault_notes(vars(result)))
        self.notes += [text for text in result.notes or () if text not in left_out]
        self.method = result.method
        self.sigma_source = self.sigma_source or result.sigma_source
        self.seconds += result.seconds
        if self.frames == self.sigma.size and result.offset is not None:
            self.notes += fault_notes({"outliers": self.outlier_count[..., None], "offset": self.offset})


def reconstruct_file(
    data: PathLike | Sequence[PathLike],
    output: PathLike,
    instrument: InstrumentSource | None = None,
    method: str | None = None,
    model: PathLike | None = None,
    *,
    device: str | None = None,
    sigma: float | None = None,
    estimate_sigma: bool = False,
    std: PathLike | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Totals:
    """Reconstruct the file `data` and write its images to `output` (.npy, .fits, .tif or .png), in constant memory.

    A list of telescopes' files makes one image.
    `sigma` replaces the file's own sigmas, and `estimate_sigma` ignores them. `std` is a file for the error maps.
    Other keywords are those of `read`, for a detector's log or a telescope's file, and the method's settings.
    """
    paths, output = as_paths(data), Path(output)
    std = None if std is None else Path(std)
    recording, settings = _open(paths, instrument, model, sigma, estimate_sigma, options)
    inputs = [file for path in paths for file in data_files(path)] + input_files(instrument, model)
    _check_outputs([output] if std is None else [output, std], recording.frames, inputs)

    leading, count = recording.shape[:-1], recording.frames
    shape = (*leading, *recording.instrument.shape)
    per_frame: dict[str, Any] = {name: np.empty(leading, kind) for name, kind in _PER_FRAME.items()}
    per_frame["outlier_count"] = np.full(leading, None)
    totals = Totals(
        **per_frame, warnings=[*recording.warnings], notes=[*recording.notes], sigma_unit=recording.sigma_unit
    )
    on_sky = recording.sky is not None and count == 1
    with_sky_axes = on_sky and output.suffix.lower() in (".fits", ".png")
    with ExitStack() as files:
        images = None if with_sky_axes else files.enter_context(image_output(output, shape))
        errors = None if std is None else files.enter_context(image_output(std, shape, stretch=True))
        recording.check()
        progress(0, count, "setting up")
        from sparsight.methods.reconstructor import Reconstructor

        imager = Reconstructor(recording.instrument, method, model, device=device, **settings)
        for part in recording.parts(_PIXELS_PER_PART // math.prod(recording.instrument.shape)):
            progress(totals.frames, count, f"{totals.frames:,} of {count:,} frames")
            result = imager(part)
            totals.add(result)
            if errors is not None:
                if result.std is None:
                    raise InputError(
                        f"{std}: {result.method} gives no error map: leave out --std, or use wiener or wiener-net"
                    )
                errors.add(result.std)
            if images is None:
                totals.written.append(_write_with_sky_axes(output, part, result))
            elif on_sky and result.weighting:
                images.add(_in_flux_per_beam(part, result))
            else:
                images.add(result.image, result.std)
        progress(count, count, "saving")

    totals.written += [each.describe() for each in (images, errors) if each is not None]
    if recording.sky is not None and not totals.fits.all():
        totals.warnings.append("the usual causes are uncalibrated phases, and emission beyond the field (raise --size)")
    return totals


def _open(
    paths: list[Path],
    instrument: InstrumentSource | None,
    model: PathLike | None,
    sigma: float | None,
    estimate_sigma: bool,
    options: dict[str, Any],
) -> tuple[Recording, dict[str, Any]]:
    """Open the file with the sigmas that were asked for. The keywords that its reader does not take come back too."""
    if sigma is not None and not 0 <= sigma < math.inf:
        raise InputError(f"--sigma is {sigma}: give 0 or more, or leave it out")
    if sigma is not None and estimate_sigma:
        raise InputError("--sigma and --estimate-sigma contradict each other: give one of them")
    log, sky, settings = split_options(options)
    named = None if instrument is None else as_instrument(instrument)
    weights = model_file(model)
    stored = None if weights is None else read_model(weights)
    of_model = None if stored is None else stored.instrument

    ignore_own_sigmas = sigma is not None or estimate_sigma
    with reading(paths[0], "file"):
        if ignore_own_sigmas and holds_visibilities(paths[0], named or of_model, sky):
            # This spares the reader from scaling them to the scatter.
            sky = sky.model_copy(update={"errors": "absolute"})
    recording = open_recording(paths, named, of_model, log, sky)
    needs_physics = stored is None or (
        find_method(stored.method).needs != "nothing" and not stored.instrument.from_pairs
    )
    if needs_physics and not recording.instrument.has_physics:
        raise InputError(
            f"{paths[0]}: files hold only a digest of its operator, never the code: reconstruct it in Python, as in "
            "sparsight.reconstruct_file(data, output, sparsight.Custom(forward, shape))"
        )
    if ignore_own_sigmas:
        recording = replace(recording, sigma=None if sigma is None else np.array(sigma * recording.sigma_unit))
    return recording, settings


def _check_outputs(outputs: list[Path], frames: int, inputs: list[Path]) -> None:
    taken: set[str] = set()
    for output in outputs:
        for path in output_paths(output, frames):
            check_output(path, inputs, OUTPUT_SUFFIXES)
            place = os.path.realpath(path)
            if place in taken:
                raise InputError(f"{path}: both the images and their error map would go there: give --std another name")
            taken.add(place)


def _in_flux_per_beam(frame: Observation, dirty: Result) -> np.ndarray:
    from sparsight.physics.fourier.restoration import restore

    return restore(frame, dirty).model[None]


def _write_with_sky_axes(path: Path, frame: Observation, result: Result) -> str:
    """Write a telescope's one frame with its coordinates and its restored image, and describe the file."""
    from sparsight.physics.fourier.restoration import restore
    from sparsight.plots.sky_output import write_sky

    image = restore(frame, result)
    write_sky(path, image, result.std)
    if image.dirty:
        content = "a dirty image"
    else:
        content = f"a model with a total flux of {image.model.sum():.4g} {image.sky.unit}".strip()
        if path.suffix.lower() == ".fits":
            content += ", with RESTORED, RESIDUAL and PSF"
    cell = image.sky.cell
    major, minor = (f"{width:.3g} pixels" if cell is None else angle_text(width * cell) for width in image.beam[:2])
    return f"{path}: {content}; the beam is {major} by {minor} at {image.beam.angle:.0f}°"
