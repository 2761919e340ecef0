"""A camera's pictures are read here as frames: in their own counts, less the dark level, binned, and checked."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.images.decoders import open_stack
from sparsight.files.images.input import list_images, only_image
from sparsight.files.images.pixels import luma, require_finite
from sparsight.files.lab.clipping import find_saturated
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.recording import Array, Recording
from sparsight.instruments.base import Instrument
from sparsight.instruments.convolution import Convolution
from sparsight.memory import require_memory

# The floor of a point spread function's picture is measured in this many tiles a side.
_TILES = 16


def picture_shape(instrument: Instrument | None) -> tuple[int, int] | None:
    """Return (H, W) if the instrument's frames are real and two-dimensional, but for leading axes of length 1."""
    if instrument is None or len(instrument.frame_shape) < 2 or instrument.is_complex:
        return None
    *leading, height, width = instrument.frame_shape
    # An instrument that was learned from complex frames has two real samples for each element.
    return (height, width) if math.prod(leading) == 1 and instrument.count == height * width else None


def holds_pictures(instrument: Instrument, values: Array) -> bool:
    """Tell whether an array is meant as pictures from the sensor, and not as finished rows (..., M)."""
    if picture_shape(instrument) is None or len(values.shape) < 2 or values.dtype.kind not in "fiu":
        return False
    binning = instrument.binning if isinstance(instrument, Convolution) else 1
    has_sensor_size = tuple(side // binning for side in values.shape[-2:]) == picture_shape(instrument)
    return 0 not in values.shape and (has_sensor_size or values.shape[-1] != instrument.count)


def open_pictures(path: Path, instrument: Instrument, options: LogOptions) -> Recording:
    """Read one picture, a multi-page TIFF file, a FITS cube, or a folder of any of those."""
    frames = _Frames(instrument, options)
    files = list_images(path) if path.is_dir() else [path]
    for number, file in enumerate(files):
        with open_stack(file) as stack:
            frames.require_room(stack.count + len(files) - number - 1)
            for channels in stack.images():
                require_finite(channels.sum(axis=-1))
                frames.add(channels)
    is_single = len(frames.values) == 1 and not path.is_dir()
    return frames.recording(path, () if is_single else (len(frames.values),))


def open_picture_array(path: Path, instrument: Instrument, pictures: np.ndarray, options: LogOptions) -> Recording:
    """Read an array of grey pictures, (..., rows, columns)."""
    frames = _Frames(instrument, options)
    leading = pictures.shape[:-2]
    frames.require_room(math.prod(leading))
    for index in np.ndindex(leading):
        frames.add(pictures[index][..., None])
    if instrument.holds_frames(pictures.shape, pictures.dtype):
        leading = pictures.shape[: -len(instrument.frame_shape)]
    return frames.recording(path, leading)


class _Frames:
    """This collects one instrument's frames, a picture at a time, and what there is to say about them."""

    def __init__(self, instrument: Instrument, options: LogOptions) -> None:
        # A model that was trained on pairs has seen its sensor's dark level and its clipping.
        options.allow_only(*(() if instrument.from_pairs else ("dark", "saturation")))
        self._instrument, self._saturation = instrument, options.saturation
        self._dark, self._binning = options.dark, 1
        if isinstance(instrument, Convolution):
            self._dark = instrument.dark if options.dark is None else options.dark
            self._binning = instrument.binning
        self.values: list[np.ndarray] = []
        self._flags: list[np.ndarray] = []
        self._had_colour = False

    def require_room(self, frames: int) -> None:
        require_memory(18 * frames * self._instrument.count, f"holding {frames:,} frames", "read fewer at a time")

    def add(self, channels: np.ndarray) -> None:
        """Add a picture (rows, columns, 1 or 3)."""
        self._check_size(*channels.shape[:2])
        self._had_colour |= channels.shape[-1] > 1
        saturated = find_saturated(channels.max(axis=-1), self._saturation)
        self._flags.append(_binned(saturated, self._binning) > 0)
        counts = luma(channels).astype(np.result_type(channels, np.float32), copy=False)
        self.values.append(_binned(counts, self._binning) - (self._dark or 0))

    def recording(self, path: Path, leading: tuple[int, ...]) -> Recording:
        values = np.stack(self.values).reshape(*leading, -1)
        flags = np.stack(self._flags).reshape(values.shape)
        is_flagged = flags.any() and not self._instrument.from_pairs
        alerts = []
        if flags.any():
            alerts.append(
                f"{flags.sum():,} of {flags.size:,} pixels are saturated ({'left out' if is_flagged else 'kept'}): "
                "shorten the exposure, or state the sensor's true limit with --saturation"
            )
        return Recording(
            path,
            self._instrument,
            values,
            flags=flags if is_flagged else None,
            notes=tuple(self._notes()),
            warnings=tuple(alerts),
        )

    def _notes(self) -> Iterator[str]:
        if self._had_colour:
            yield "turned colour into grey (luma)"
        if self._dark:
            yield f"removed a dark level of {self._dark:g}"
        if self._binning > 1:
            yield f"averaged squares of {self._binning}×{self._binning} pixels"

    def _check_size(self, rows: int, columns: int) -> None:
        height, width = self._instrument.frame_shape[-2:]

        def binned_size(binning: int) -> tuple[int, int]:
            return rows // binning, columns // binning

        if binned_size(self._binning) == (height, width):
            return
        remedies = []
        if binned_size(self._binning) == (width, height):
            remedies.append("transpose or turn the frames")
        if isinstance(self._instrument, Convolution):
            binning = min(rows // height, columns // width)
            if binning and binned_size(binning) == (height, width):
                remedies.append(f"set binning = {binning} if the psf's pixels are {binning} times the frame's")
            remedies.append(f"set shape = {list(binned_size(self._binning))} if the psf is at the frame's own scale")
        after = " ({}×{} after binning)".format(*binned_size(self._binning)) if self._binning > 1 else ""
        raise InputError(
            f"a frame is {rows}×{columns}{after}, but this instrument takes {height}×{width} per frame, and frames are "
            f"never resampled: {', or '.join(remedies) or 'name the instrument that took these data'}"
        )


def _binned(picture: np.ndarray, binning: int) -> np.ndarray:
    """Average squares of `binning` pixels a side. A remainder at the far edges is cut."""
    if binning == 1:
        return picture
    height, width = (side // binning for side in picture.shape)
    return picture[: height * binning, : width * binning].reshape(height, binning, width, binning).mean(axis=(1, 3))


def read_psf_picture(path: Path, dark: float | None, binning: int) -> np.ndarray:
    """Read a frame that was taken of a point as a point spread function, which sums to 1."""
    with open_stack(path) as stack:
        channels = only_image(stack)
        counts = luma(channels)
        require_finite(counts)
        if min(counts.shape) < binning:
            raise InputError(f"it is {counts.shape[0]}×{counts.shape[1]}, less than binning = {binning}: lower that")
        if dark is None:
            _refuse_pedestal(counts)
        psf = _binned(counts, binning).astype(np.float64) - (dark or 0)
        if psf.sum() <= 0:
            remedy = "lower dark" if dark else "give a picture of a bright point"
            raise InputError(f"it holds no light, as its mean is {counts.mean():.4g}: {remedy}")
    # A drawn kernel, such as a disc or a line, has a flat top on a background of exactly 0.
    if counts.min() > 0 and find_saturated(channels.max(axis=-1), None).any():
        warnings.warn(f"{path}: the point spread function is saturated: take it with a shorter exposure", stacklevel=4)
    return psf / psf.sum()


def _refuse_pedestal(counts: np.ndarray) -> None:
    """A pedestal is a flat floor, far below the peak, that holds much of the total. It would blur over the field."""
    bands = np.array_split(counts, min(_TILES, counts.shape[0]))
    levels = [np.median(tile) for band in bands for tile in np.array_split(band, min(_TILES, counts.shape[1]), axis=1)]
    floor, lower_quartile = np.quantile(levels, [0.1, 0.25], method="lower")
    is_flat = lower_quartile <= 1.25 * floor
    if is_flat and 0 < counts.mean() / 4 < floor < counts.max() / 4:
        raise InputError(
            f"it stands on a floor of about {floor:.4g} counts, which holds {min(floor / counts.mean(), 1):.0%} of its "
            f"total: add the line `dark = {floor:.4g}` to the instrument file if that is the sensor's reading without "
            "light, or `dark = 0` if it belongs to the point spread function"
        )
