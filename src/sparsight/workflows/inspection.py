"""The facts about measurements, an instrument, a model or an image, and the plot of their instrument."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparsight.data.observation import Observation
from sparsight.data.sky import angle_text
from sparsight.errors import InputError
from sparsight.files.atomic import check_output
from sparsight.files.figures import FIGURE_SUFFIXES, write_figure
from sparsight.files.images.input import IMAGE_SUFFIXES, read_image
from sparsight.files.instrument_spec import NAMES, read_instrument
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.npy import StoredArray
from sparsight.files.observations import READERS, TELESCOPE_SUFFIXES, holds_visibilities, open_recording
from sparsight.files.reading import PathLike, as_paths, first_bytes, format_suffix, joint_name, reading
from sparsight.files.recording import Recording
from sparsight.files.telescope.settings import VisibilitySettings
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import instrument_fields
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.methods.models import find_model, read_model, shipped_models
from sparsight.methods.table import METHODS
from sparsight.settings import refuse_unknown
from sparsight.workflows.arguments import InstrumentSource, as_instrument, data_files, input_files, split_options


class _Findings(NamedTuple):
    """These are the facts about a target, with its instrument and its first frame for the plot."""

    facts: dict[str, Any]
    instrument: Instrument | None = None
    frame: Observation | None = None


def inspect(
    target: PathLike | Sequence[PathLike] | Instrument | Observation,
    instrument: InstrumentSource | None = None,
    *,
    output: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Return the facts about a file, an instrument, an observation, shipped weights, or the word "methods".

    A list of telescopes' files is described as one observation.
    `instrument` is that of bare values, and other keywords are those of `read`. `output` (.png, .pdf or .svg) gets a
    plot of the instrument: its uv coverage, its point spread function, or else its first patterns.
    """
    refuse_unknown(options, VisibilitySettings, LogOptions)
    log, sky, _ = split_options(options)
    paths = as_paths(target) if isinstance(target, list | tuple) else []
    if paths:
        name, inputs = str(joint_name(paths)), [file for path in paths for file in data_files(path)]
    elif isinstance(target, str | os.PathLike):
        name = target = os.fspath(target)
        inputs = input_files(target) if target.lower().endswith(".toml") else data_files(Path(target))
    else:
        name, inputs = type(target).__name__, []
    if output is not None:
        check_output(Path(output), inputs + input_files(instrument), FIGURE_SUFFIXES)

    if isinstance(target, str) and _holds_measurements(Path(target), instrument is not None or sky.columns is not None):
        paths = [Path(target)]
    if paths:
        named = None if instrument is None else as_instrument(instrument)
        found = _recording(open_recording(paths, named, log=log, sky=sky, facts_only=True))
    else:
        _refuse_options(name, instrument, log, sky)
        found = _named(target) if isinstance(target, str) else _object(target)

    if output is not None:
        if found.instrument is None or not found.instrument.has_physics:
            raise InputError(f"{name}: it has no instrument whose physics is known, so there is no plot: leave out -o")
        from sparsight.workflows.instrument_plot import instrument_plot

        title = Path(name).name.encode(errors="replace").decode()
        write_figure(Path(output), instrument_plot(found.instrument, found.frame).figure(title))
    return found.facts


def _holds_measurements(path: Path, has_instrument: bool) -> bool:
    """Whether a file is read as measurements. With an instrument, pictures and their folders are read as frames."""
    suffix = path.suffix.lower()
    with reading(path, f"{suffix} file"):
        if has_instrument and (suffix in IMAGE_SUFFIXES or path.is_dir()):
            return True
        if suffix == ".npy":
            first_bytes(path)
            stored = StoredArray.from_file(path)
            return stored.dtype.kind == "c" or stored.shape[-1:] == (2,)
        if suffix in (".fits", ".fit", ".fts"):
            from sparsight.files.fits import fits_kind, open_fits

            with open_fits(path) as units:
                return fits_kind(units) is not None
        return suffix not in IMAGE_SUFFIXES and (format_suffix(path) in READERS or holds_visibilities(path, None))


def _refuse_options(name: str, instrument: object, log: LogOptions, sky: VisibilitySettings) -> None:
    if log.stated:
        raise InputError(
            f"{name}: it is not read as a detector's log: give --instrument, or leave out --{log.stated[0]}"
        )
    if sky.given:
        raise InputError(f"{name}: it is not a telescope's file: leave out --{sky.given[0].replace('_', '-')}")
    if instrument is not None:
        raise InputError(f"{name}: it is no file of measurements, so it takes no instrument: leave out --instrument")


def _named(target: str) -> _Findings:
    """Examine a name, or a file that holds no measurements."""
    path = Path(target)
    suffix = path.suffix.lower()
    if target == "methods":
        return _Findings({name: _method_facts(name) for name in METHODS})
    if target in NAMES or suffix == ".toml":
        return _object(read_instrument(target))
    if suffix == ".safetensors" or target in shipped_models("wiener-net"):
        return _model(find_model(target, "wiener-net"))
    if suffix in IMAGE_SUFFIXES:
        image = read_image(path)
        lowest, mean, highest = float(image.min()), float(image.mean(dtype=float)), float(image.max())
        return _Findings({"type": "image", "shape": image.shape, "lowest": lowest, "mean": mean, "highest": highest})
    with reading(path, "file"):
        first_bytes(path)
        known = ", ".join(dict.fromkeys([*READERS, *TELESCOPE_SUFFIXES, ".toml", ".safetensors", *IMAGE_SUFFIXES]))
        raise InputError(f"its suffix names no known format: give one of {known}")


def _object(target: object) -> _Findings:
    if isinstance(target, Instrument):
        return _Findings({"type": "instrument", "instrument": _instrument_facts(target)}, target)
    if isinstance(target, Observation):
        arrays = target.values, target.sigma, target.flags
        return _recording(Recording(Path("Observation"), target.instrument, *arrays, sky=target.sky))
    raise InputError(f"this is a {type(target).__name__}: give a file, a name, an instrument or an Observation")


def _recording(recording: Recording) -> _Findings:
    used, amplitudes, lowest, highest = 0, 0.0, math.inf, -math.inf
    for part in recording.parts():
        unflagged = np.broadcast_to(True if part.flags is None else ~part.flags, part.values.shape)
        used += int(unflagged.sum())
        amplitudes += float(np.abs(part.values[unflagged]).sum(dtype=float))
        if part.sigma is not None:
            sigma = np.broadcast_to(part.sigma, unflagged.shape)[unflagged]
            lowest, highest = min(lowest, float(sigma.min())), max(highest, float(sigma.max()))
    instrument, sky = recording.instrument, recording.sky
    # A visibility in the sky's flux units is √(HW) times a sample.
    unit = 1.0 if sky is None else math.sqrt(math.prod(instrument.shape))
    facts = {
        "type": "observation",
        "frames": recording.frames,
        "shape": recording.shape,
        "flagged": recording.frames * instrument.count - used,
        "mean_amplitude": unit * amplitudes / used,
        "sigma_range": None if recording.sigma is None else (unit * lowest, unit * highest),
        "instrument": _instrument_facts(instrument),
    }
    if sky is not None:
        facts |= recording.facts
        facts["sky"] = sky.model_dump() | {"cell": None if sky.cell is None else angle_text(sky.cell)}
    return _Findings(facts, instrument, next(recording.parts(1)))


def _model(path: Path) -> _Findings:
    model = read_model(path)
    facts = {
        "type": "model",
        "method": model.method,
        "weights": sum(array.size for array in model.weights.values()),
        "settings": model.settings,
        "instrument": _instrument_facts(model.instrument),
        "training": model.training,
    }
    return _Findings(facts, model.instrument)


def _instrument_facts(instrument: Instrument) -> dict[str, Any]:
    fields, _ = instrument_fields(instrument)
    facts = {key: value for key, value in fields.items() if value is not None}
    facts["samples"] = instrument.count
    samples = instrument.samples()
    if "u" in samples and "v" in samples:
        radii = np.hypot(samples["u"], samples["v"])
        facts["uv_radius"] = (float(radii.min()), float(radii.max()))
    if instrument.has_physics:
        facts["default_method"] = instrument.default_method
    return facts


def _method_facts(name: str) -> dict[str, Any]:
    method = METHODS[name]
    facts: dict[str, Any] = {"summary": method.summary}
    if method.learned:
        facts |= {"models": shipped_models(name), "camera_models": shipped_models(name, SinglePixel())}
    facts["settings"] = {}
    for key, field in method.settings.model_fields.items():
        default = "unset" if field.default in (None, ()) else str(field.default)
        facts["settings"][key] = f"{default}: {field.description}" if field.description else default
    return facts
