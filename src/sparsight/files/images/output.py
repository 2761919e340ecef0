"""Images are written here, as they are made. Arrays keep their row order in every format."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output, require_space, writing
from sparsight.files.images.pixels import to_float32
from sparsight.files.npy import write_header

_FITS_BLOCK = 2880


def allocate_npy(path: Path, shape: tuple[int, ...]) -> tuple[int, str]:
    """Start a float32 .npy file, and return the offset and the type of its pixels."""
    with path.open("wb") as file:
        write_header(file, shape, "<f4")
        return file.tell(), "<f4"


def allocate_tiff(path: Path, shape: tuple[int, ...]) -> tuple[int, str]:
    """Make a float32 TIFF file with a page per frame, and return the offset and the type of its pixels."""
    from tifffile import imwrite

    placed = imwrite(path, shape=shape, dtype="<f4", byteorder="<", photometric="minisblack", returnoffset=True)
    assert placed is not None
    return placed[0], "<f4"


def allocate_fits(path: Path, shape: tuple[int, ...], extension: str | None = None) -> tuple[int, str]:
    """Add a float32 image, the primary one or a named `extension`, and return the offset and the type of its pixels.

    The header is written without astropy, whose import would slow every `reconstruct` to FITS.
    """
    axes = {f"NAXIS{axis}": length for axis, length in enumerate(reversed(shape), 1)}
    layout = {"BITPIX": -32, "NAXIS": len(shape), **axes}
    if extension is None:
        cards = {"SIMPLE": "T", **layout, "EXTEND": "T"}
    else:
        # Texts are quoted and start on the left, and all other values end on the right.
        kind, name = (f"'{text:<8}'".ljust(20) for text in ("IMAGE", extension))
        cards = {"XTENSION": kind, **layout, "PCOUNT": 0, "GCOUNT": 1, "EXTNAME": name}
    header = "".join(f"{key:<8}= {value:>20}".ljust(80) for key, value in cards.items()) + "END"
    with path.open("ab") as file:
        file.write(header.ljust(_whole_blocks(len(header))).encode("ascii"))
        offset = file.tell()
        file.truncate(offset + _whole_blocks(4 * math.prod(shape)))
    return offset, ">f4"


def _whole_blocks(length: int) -> int:
    return length + -length % _FITS_BLOCK


_ALLOCATORS = {".npy": allocate_npy, ".fits": allocate_fits, ".tif": allocate_tiff, ".tiff": allocate_tiff}
OUTPUT_SUFFIXES = (*_ALLOCATORS, ".png")


def output_paths(path: Path, frames: int) -> list[Path]:
    """List the files that `frames` images make: `path` itself, except that PNG takes one numbered file a frame."""
    if path.suffix.lower() != ".png" or frames == 1:
        return [path]
    digits = max(4, len(str(frames - 1)))
    return [path.with_stem(f"{path.stem}-{frame:0{digits}}") for frame in range(frames)]


@contextmanager
def image_output(path: Path, shape: tuple[int, ...], stretch: bool = False) -> Iterator["ArrayOutput | PngOutput"]:
    """Open an output for images of `shape`, (..., H, W), whose files appear when the block ends well.

    `stretch` makes PNG files span their own values even where those lie in 0..1.
    """
    png = path.suffix.lower() == ".png"
    require_space(path, math.prod(shape) * (1 if png else 4))
    with ExitStack() as files:
        yield PngOutput(path, shape, files, stretch) if png else ArrayOutput(path, shape, files)


class ArrayOutput:
    """This output is one float32 file for all frames. A FITS file also takes the error map, as extension STD."""

    def __init__(self, path: Path, shape: tuple[int, ...], files: ExitStack) -> None:
        self._path, self._shape = path, shape
        self._temporary = files.enter_context(atomic_output(path))
        self._places = [_ALLOCATORS[path.suffix.lower()](self._temporary, shape)]
        self._written = 0

    def add(self, images: np.ndarray, std: np.ndarray | None = None) -> None:
        """Append frames (n, H, W)."""
        planes = [images, std] if std is not None and self._path.suffix.lower() == ".fits" else [images]
        try:
            planes = [to_float32(plane) for plane in planes]
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None
        with writing(self._path):
            if len(planes) > len(self._places):
                require_space(self._path, 8 * math.prod(self._shape))
                self._places.append(allocate_fits(self._temporary, self._shape, "STD"))
            with self._temporary.open("r+b") as file:
                for plane, (offset, dtype) in zip(planes, self._places, strict=True):
                    file.seek(offset + self._written)
                    file.write(np.ascontiguousarray(plane, dtype).data)
        self._written += 4 * images.size

    def describe(self) -> str:
        extension = ", with the error map in extension STD" if len(self._places) > 1 else ""
        return f"{self._path}: float32, {'×'.join(map(str, self._shape))}{extension}"


class PngOutput:
    """This output is one 8-bit file a frame, which shows 0..1 if the image roughly lies there, or else its range."""

    def __init__(self, path: Path, shape: tuple[int, ...], files: ExitStack, stretch: bool) -> None:
        self._paths = output_paths(path, math.prod(shape[:-2]))
        self._files, self._stretch = files, stretch
        self._ranges: list[tuple[float, float]] = []

    def add(self, images: np.ndarray, std: np.ndarray | None = None) -> None:
        """Append frames (n, H, W). A PNG file has no place for `std`."""
        for image in images:
            unit = not self._stretch and _roughly_unit(image)
            black, white = (0.0, 1.0) if unit else (float(image.min()), float(image.max()))
            levels = np.clip((image.astype(np.float64) - black) / ((white - black) or 1), 0, 1)
            temporary = self._files.enter_context(atomic_output(self._paths[len(self._ranges)]))
            Image.fromarray(np.rint(255 * levels).astype(np.uint8)).save(temporary, "PNG")
            self._ranges.append((black, white))

    def describe(self) -> str:
        stretched = [span for span in self._ranges if span != (0, 1)]
        if not stretched:
            scale = "black is 0 and white is 1"
        elif len(self._paths) == 1:
            scale = f"stretched, so black is {stretched[0][0]:.4g} and white is {stretched[0][1]:.4g}"
        elif len(stretched) == len(self._paths):
            scale = "each stretched from its lowest value to its highest"
        else:
            scale = f"{len(stretched):,} stretched from their lowest value to their highest, the rest shown as 0..1"
        names = str(self._paths[0]) if len(self._paths) == 1 else f"{self._paths[0]} to {self._paths[-1].name}"
        return f"{names}: 8-bit, {scale}"


def _roughly_unit(image: np.ndarray) -> bool:
    """Tell whether 0..1 shows the image well. Ringing at edges is allowed, but not a black or burnt-out picture."""
    outside = np.count_nonzero((image < -0.1) | (image > 1.1))
    return bool(image.min() >= -0.5 and 0.1 <= image.max() <= 1.5 and outside <= 0.05 * image.size)
