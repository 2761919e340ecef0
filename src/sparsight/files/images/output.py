"""Images out, written as they are made. Arrays keep their row order in every format."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output, require_space, writing
from sparsight.files.images.pixels import to_float32

# Imported on use. Each lays out a float32 file of a given shape, and returns the offset and type of its pixels.
_ALLOCATORS = {
    ".npy": "npy:allocate_npy",
    ".fits": "images.fits:allocate_fits",
    ".tif": "images.tiff:allocate_tiff",
    ".tiff": "images.tiff:allocate_tiff",
}
OUTPUT_SUFFIXES = (*_ALLOCATORS, ".png")


def output_paths(path: Path, frames: int) -> list[Path]:
    """The files that `frames` images make: `path` itself, except that PNG takes one numbered file a frame."""
    if path.suffix.lower() != ".png" or frames == 1:
        return [path]
    digits = max(4, len(str(frames - 1)))
    return [path.with_stem(f"{path.stem}-{frame:0{digits}}") for frame in range(frames)]


@contextmanager
def image_output(path: Path, shape: tuple[int, ...], stretch: bool = False) -> Iterator["ArrayOutput | PngOutput"]:
    """An output for images of `shape`, (..., H, W), whose files appear when the block ends well.

    `stretch` makes PNG files span their own values even where those lie in 0..1.
    """
    png = path.suffix.lower() == ".png"
    require_space(path, math.prod(shape) * (1 if png else 4))
    with ExitStack() as files:
        yield PngOutput(path, shape, files, stretch) if png else ArrayOutput(path, shape, files)


class ArrayOutput:
    """One float32 file for all frames. A FITS file takes the error map too, in an extension named STD."""

    def __init__(self, path: Path, shape: tuple[int, ...], files: ExitStack) -> None:
        self._path, self._shape = path, shape
        self._temporary = files.enter_context(atomic_output(path))
        self._allocate = resolve_name(f"sparsight.files.{_ALLOCATORS[path.suffix.lower()]}")
        self._places = [self._allocate(self._temporary, shape)]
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
                self._places.append(self._allocate(self._temporary, self._shape, "STD"))
            with self._temporary.open("r+b") as file:
                for plane, (offset, dtype) in zip(planes, self._places, strict=True):
                    file.seek(offset + self._written)
                    file.write(np.ascontiguousarray(plane, dtype).data)
        self._written += 4 * images.size

    def describe(self) -> str:
        extension = ", with the error map in extension STD" if len(self._places) > 1 else ""
        return f"{self._path}: float32, {'×'.join(map(str, self._shape))}{extension}"


class PngOutput:
    """One 8-bit file a frame. Each shows 0..1 if its image roughly lies there, and else the image's own range."""

    def __init__(self, path: Path, shape: tuple[int, ...], files: ExitStack, stretch: bool) -> None:
        self._paths = output_paths(path, math.prod(shape[:-2]))
        self._files, self._stretch = files, stretch
        self._ranges: list[tuple[float, float]] = []

    def add(self, images: np.ndarray, std: np.ndarray | None = None) -> None:
        """Append frames (n, H, W). A PNG file has no place for `std`."""
        from sparsight.files.images.pictures import write_png

        for image in images:
            unit = not self._stretch and _roughly_unit(image)
            black, white = (0.0, 1.0) if unit else (float(image.min()), float(image.max()))
            write_png(self._files.enter_context(atomic_output(self._paths[len(self._ranges)])), image, black, white)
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
    """Whether 0..1 shows the image well: it allows for ringing at edges, but not for a black or burnt-out picture."""
    outside = np.count_nonzero((image < -0.1) | (image > 1.1))
    return bool(image.min() >= -0.5 and 0.1 <= image.max() <= 1.5 and outside <= 0.05 * image.size)
