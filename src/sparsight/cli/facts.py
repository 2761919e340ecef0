"""What `inspect` finds out about each kind of file."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparsight.data.sky import Sky, angle_text
from sparsight.errors import InputError
from sparsight.files.images.input import IMAGE_SUFFIXES, read_image
from sparsight.files.instrument_spec import NAMES, read_instrument
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.npy import StoredArray
from sparsight.files.observations import READERS, TELESCOPE_SUFFIXES, holds_visibilities, open_recording
from sparsight.files.reading import first_bytes, reading
from sparsight.files.recording import Recording
from sparsight.files.telescope.settings import VisibilitySettings
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import instrument_fields
from sparsight.instruments.interferometer import Interferometric
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.methods.models import find_model, read_model, shipped_models
from sparsight.methods.table import METHODS, default_method


@dataclass(frozen=True, eq=False)
class Findings:
    """`sigma`, `flags` and `values` are those of the first frame, (M,), for its plots."""

    facts: dict[str, Any]
    instrument: Instrument | None = None
    sigma: np.ndarray | None = None
    flags: np.ndarray | None = None
    values: np.ndarray | None = None
    sky: Sky | None = None


def examine(target: str, spec: str | None, log: LogOptions, sky: VisibilitySettings) -> Findings:
    """`spec` names the instrument of bare values."""
    path = Path(target)
    suffix = path.suffix.lower()
    with reading(path, "file"):
        measured = suffix in READERS or holds_visibilities(path, None)
    if measured and (spec is not None or not _is_image(path)):
        return _observation(open_recording(path, None if spec is None else read_instrument(spec), log=log, sky=sky))
    if log.stated:
        raise InputError(
            f"{target}: it is not read as a detector's log: give --instrument, or leave out --{log.stated[0]}"
        )
    if sky.given:
        raise InputError(f"{target}: it holds no visibilities: leave out --{sky.given[0].replace('_', '-')}")
    if spec is not None:
        raise InputError(f"{target}: it holds no measurements, so it takes no instrument: leave out --instrument")
    if target == "methods":
        return _methods()
    if target in NAMES or suffix == ".toml":
        instrument = read_instrument(target)
        return Findings({"type": "instrument", "instrument": _instrument(instrument)}, instrument)
    if suffix == ".safetensors":
        return _model(path)
    if target in shipped_models("wiener-net"):
        return _model(find_model(target, "wiener-net"))
    if suffix in IMAGE_SUFFIXES:
        image = read_image(path)
        values = {"lowest": image.min(), "mean": image.mean(dtype=float), "highest": image.max()}
        return Findings({"type": "image", "shape": image.shape} | {key: float(value) for key, value in values.items()})
    with reading(path, "file"):
        first_bytes(path)
        known = ", ".join(dict.fromkeys([*READERS, *TELESCOPE_SUFFIXES, ".toml", ".safetensors", *IMAGE_SUFFIXES]))
        raise InputError(f"its suffix names no known format: give one of {known}")


def _is_image(path: Path) -> bool:
    """A FITS or .npy file may hold an image or measurements. In .npy those are complex, or pairs of real numbers."""
    if path.suffix.lower() in (".fits", ".fit", ".fts"):
        from sparsight.files.telescope.opening import fits_kind, open_fits

        with reading(path, "FITS file"), open_fits(path) as units:
            return fits_kind(units) is None
    if path.suffix.lower() != ".npy":
        return False
    with reading(path, ".npy file"):
        first_bytes(path)
        stored = StoredArray.from_file(path)
    return stored.dtype.kind != "c" and stored.shape[-1:] != (2,)


def _instrument(instrument: Instrument) -> dict[str, Any]:
    radii = np.hypot(*instrument.uv.T) if isinstance(instrument, Interferometric) else None
    return {key: value for key, value in instrument_fields(instrument)[0].items() if value is not None} | {
        "samples": instrument.count,
        **({} if radii is None else {"uv_radius": (float(radii.min()), float(radii.max()))}),
        **({"default_method": default_method(instrument).name} if instrument.has_physics else {}),
    }


def _observation(recording: Recording) -> Findings:
    used, amplitude, low, high = 0, 0.0, np.inf, -np.inf
    for part in recording.parts():
        good = np.broadcast_to(True if part.flags is None else ~part.flags, part.values.shape)
        used += int(good.sum())
        amplitude += float(np.abs(part.values[good]).sum(dtype=float))
        if part.sigma is not None:
            sigma = np.broadcast_to(part.sigma, good.shape)[good]
            low, high = min(low, sigma.min()), max(high, sigma.max())
    facts: dict[str, Any] = {
        "type": "observation",
        "frames": recording.frames,
        "shape": recording.shape,
        "flagged": recording.frames * recording.instrument.count - used,
        "mean_amplitude": amplitude / used,
        "sigma_range": None if recording.sigma is None else (float(low), float(high)),
        "instrument": _instrument(recording.instrument),
    }
    if (sky := recording.sky) is not None:
        flux = math.sqrt(math.prod(recording.instrument.shape))
        facts["mean_amplitude"] = flux * amplitude / used
        facts["sigma_range"] = None if recording.sigma is None else (float(flux * low), float(flux * high))
        facts |= recording.facts | {"sky": sky.model_dump() | {"cell": sky.cell and angle_text(sky.cell)}}
    first = next(recording.parts(1))
    sigma, flags = (
        None if rows is None else np.broadcast_to(rows, first.values.shape)[0] for rows in (first.sigma, first.flags)
    )
    return Findings(facts, recording.instrument, sigma, flags, first.values[0], sky)


def _model(path: Path) -> Findings:
    model = read_model(path)
    facts = {
        "type": "model",
        "method": model.method,
        "weights": sum(array.size for array in model.weights.values()),
        "settings": model.settings,
        "instrument": _instrument(model.instrument),
        "training": model.training,
    }
    return Findings(facts, model.instrument)


def _methods() -> Findings:
    facts = {}
    for name, method in METHODS.items():
        settings = {
            key: ": ".join(
                filter(None, ("unset" if field.default in (None, ()) else str(field.default), field.description))
            )
            for key, field in method.settings.model_fields.items()
        }
        models = (
            {"models": shipped_models(name), "camera_models": shipped_models(name, SinglePixel())}
            if method.learned
            else {}
        )
        facts[name] = {"summary": method.summary, **models, "settings": settings}
    return Findings(facts)
