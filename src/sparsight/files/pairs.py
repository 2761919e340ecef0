"""Pairs are measurements together with the images that they were taken of."""

import hashlib
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsight.errors import InputError
from sparsight.files.arrays import Misfit
from sparsight.files.images.input import list_images, read_image
from sparsight.files.images.pixels import to_unit
from sparsight.files.lab.corrections import correct
from sparsight.files.lab.detector_log import read_scans
from sparsight.files.lab.log_options import NO_OPTIONS, LogOptions
from sparsight.files.lab.pair_sums import sums_are_steady
from sparsight.files.lab.scans import Scans, Sheet, find_frames, find_scans
from sparsight.files.npy import StoredArray, archive_members
from sparsight.files.reading import PathLike, first_bytes, reading
from sparsight.files.recording import whole
from sparsight.instruments.base import Instrument, to_numpy
from sparsight.instruments.learned import Learned
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.memory import require_memory


@dataclass(frozen=True)
class Log:
    """A log is a file of measurements, and how to read it."""

    path: PathLike
    options: LogOptions = NO_OPTIONS


PairSource = PathLike | tuple[ArrayLike | PathLike | Log, ArrayLike | PathLike]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs are `measurements` (n, ...) as recorded, float32 `images` (n, H, W), and the `files` that held them.

    `scan` has the keys of `Scan` by which a log's readings became the measurements.
    """

    measurements: np.ndarray
    images: np.ndarray
    files: list[Path]
    scan: dict[str, Any] = field(default_factory=dict)

    @property
    def instrument(self) -> Learned:
        frames = self.measurements
        is_complex = frames.dtype.kind == "c"
        return Learned(shape=self.images.shape[1:], frame=frames.shape[1:], complex_frames=is_complex, **self.scan)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.measurements.tobytes() + self.images[:, ::4, ::4].tobytes()).hexdigest()[:16]


def read_pairs(
    source: PairSource, on_image: Callable[[float], None] = lambda _: None, instrument: Instrument | None = None
) -> Pairs:
    """Read an .npz file of `measurements` and `images`; or the two apart, each an array or an .npy file.

    The images may also be a folder, in natural order (2 before 10). `on_image` is told the share that has been read.
    A file of measurements may be any detector's log, which is read as its `instrument` says.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        with reading(path, "file of pairs"):
            first_bytes(path)
            members = archive_members(path)
            if missing := [name for name in ("measurements", "images") if name not in members]:
                raise InputError(
                    f"it has no {missing[0]!r} among {list(members)[:8]}: "
                    "save it with numpy.savez(file, measurements=..., images=...)"
                )
            arrays = (StoredArray.from_archive(path, members[name]).read() for name in ("measurements", "images"))
            return Pairs(*_checked(*arrays), [path])
    if not isinstance(source, tuple | list) or len(source) != 2:
        raise InputError(f"pairs is a {type(source).__name__}: give an .npz file, or (measurements, images)")
    files: list[Path] = []
    given, images = source[0], _array(source[1], files, on_image)
    if not isinstance(given, str | os.PathLike | Log):
        return Pairs(*_checked(_array(given, files, on_image), images), files)
    log = given if isinstance(given, Log) else Log(given)
    path = Path(log.path)
    with reading(path, f"{path.suffix} file"):
        first_bytes(path)
        measurements, scan = _logged(path, log.options, log.options.applied(instrument), len(np.atleast_1d(images)))
    return Pairs(*_checked(measurements, images), [path, *files], scan)


def _logged(
    path: Path, options: LogOptions, instrument: Instrument | None, frames: int
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the frames in a file, and the keys of `Scan` that they were prepared by."""

    def find(sheet: Sheet) -> Scans:
        if not isinstance(instrument, SinglePixel) or sheet.values.ndim > 2:
            return find_frames(sheet, frames, options)
        square = path.suffix.lower() == ".npy" and sheet.values.shape == (frames, frames) and not options.frames
        scans = Scans(sheet.values) if square else find_scans(sheet, instrument, instrument.count, options)
        if (found := len(np.atleast_2d(scans.readings))) != frames:
            raise Misfit(f"there are {found:,} scans and {frames:,} images: give one scan for each image")
        return scans

    scans = read_scans(path, options, find)
    if scans.readings.ndim != 2 or scans.readings.dtype.kind not in "iuf":
        if options.scan_fields:
            raise InputError(f"its frames are not series of real readings: leave out --{options.stated[0]}")
        return scans.readings, {}
    length, scan = scans.readings.shape[1], options.scan_fields
    count = (length // (options.repeats or 1) - (options.blanks or 0)) // (1 + options.paired)
    if isinstance(instrument, SinglePixel):
        count, scan = instrument.count, instrument.scan_fields
        if instrument.paired:
            scan["drift"] = sums_are_steady(instrument)
        # Patterns without a sign are their own positive halves.
        if instrument.readings == "positive" and not instrument.signed:
            scan["readings"] = "single"
    # A model does not keep the patterns, and has to read later logs exactly as it does this one.
    learned = Learned(shape=(2, 2), frame=(max(count, 1),), **scan)
    if learned.scan_length(learned.count) != length:
        raise InputError(
            f"a scan has {length:,} readings, where {learned.scan_length(learned.count):,} would fit: check the "
            "instrument, --readings, --blanks and --repeats"
        )
    found = correct(path, scans, learned, options)
    for text in found.warnings:
        warnings.warn(f"{path}: {text}", stacklevel=4)
    return whole(found.values), scan


def _array(given: ArrayLike | PathLike, files: list[Path], on_image: Callable[[float], None]) -> np.ndarray:
    if not isinstance(given, str | os.PathLike):
        try:
            return to_numpy(given)
        except ValueError:
            raise InputError("the images, or the measurements, have mixed sizes: give them all one shape") from None
    if not (path := Path(given)).is_dir():
        files.append(path)
        with reading(path, ".npy file"):
            first_bytes(path)
            return StoredArray.from_file(path).read()
    files += (paths := list_images(path))
    first = read_image(paths[0])
    require_memory(first.nbytes * len(paths), f"holding {len(paths):,} images", "use fewer or smaller ones")
    images = np.empty((len(paths), *first.shape), np.float32)
    for index, each in enumerate(paths):
        if (image := read_image(each)).shape != first.shape:
            raise InputError(
                f"{each}: it has shape {image.shape}, but {paths[0].name} has {first.shape}: resize them to one"
            )
        images[index] = image
        on_image((index + 1) / len(paths))
    return images


def _checked(measurements: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if images.ndim != 3 or min(images.shape[1:]) < 2:
        raise InputError(f"the images have shape {images.shape}: give a stack of grey ones, (n, H, W)")
    if measurements.dtype.kind not in "cfiu" or not measurements.ndim or not measurements.size:
        raise InputError(
            f"the measurements are {measurements.dtype} of shape {measurements.shape}: give numbers, (n, ...)"
        )
    if len(measurements) != len(images):
        remedy = "transpose them" if len(images) in measurements.shape else "give one frame for each image"
        raise InputError(f"there are {len(measurements):,} frames of measurements and {len(images):,} images: {remedy}")
    measurements, images = measurements[:, None] if measurements.ndim == 1 else measurements, to_unit(images)
    for name, array in (("measurements", measurements), ("image", images)):
        if not (finite := np.isfinite(array).reshape(len(array), -1).all(axis=1)).all():
            raise InputError(f"pair {finite.argmin()} has NaN or infinite values in its {name}: remove that pair")
        if (array == array[0]).all():
            raise InputError(f"every pair has the same {name}, so there is nothing to learn: check the recording")
    return measurements, images
