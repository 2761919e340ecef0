"""Image files are decoded here, by Pillow (PNG, JPEG, BMP), tifffile, astropy (FITS) and NumPy."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.FitsImagePlugin import FitsImageFile
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from sparsight.errors import InputError
from sparsight.files.images.pixels import check_size, full_scale, over_black, to_float32
from sparsight.files.npy import StoredArray
from sparsight.files.reading import decoding, first_bytes, reading
from sparsight.memory import require_memory

if TYPE_CHECKING:
    from astropy.io.fits import HDUList, ImageHDU
    from tifffile import TiffPageSeries

FORMAT_NAMES = "PNG, JPEG, BMP, TIFF, FITS or .npy"
# Files are opened by their format's class, since `Image.open` applies a size limit of its own that is process-wide.
_PILLOW_CLASSES = {
    str(each.format): each for each in (PngImageFile, JpegImageFile, BmpImageFile, TiffImageFile, FitsImageFile)
}

# tifffile logs what it finds in a damaged file; without a handler, that would be printed beside our own error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Stack:
    """A stack is what an open image file holds: `count` images, which `decode` gives as (count, H, W, channels).

    The channels are grey or else red, green and blue, perhaps followed by straight alpha. `white` is the value that
    stands for 1, or None if the pixels have units of their own. `orientation` gives that of EXIF, from 1 to 8, which
    a PNG file may hold after its pixels.
    """

    count: int
    white: int | None
    decode: Callable[[], np.ndarray]
    orientation: Callable[[], int] = lambda: 1

    def images(self) -> Iterator[np.ndarray]:
        """Yield each image in the file's own counts, upright and laid over black, as float32 (H, W, 1 or 3)."""
        for samples in self.decode():
            channels = over_black(to_float32(samples), self.white or 1)
            if self.orientation() != 1:
                channels = np.dstack([self._upright(channel) for channel in np.moveaxis(channels, -1, 0)])
            yield channels

    def _upright(self, channel: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(channel)
        picture.getexif()[ExifTags.Base.Orientation] = self.orientation()
        return np.asarray(ImageOps.exif_transpose(picture))


def image_format(path: Path) -> str:
    """Name the format that a file's first bytes belong to."""
    start = first_bytes(path)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return ".npy"
    for name in _PILLOW_CLASSES:
        _, recognises = Image.OPEN[name]
        if recognises is not None and recognises(start):
            return name
    raise InputError(f"it is not a {FORMAT_NAMES} image: convert it to one of those")


@contextmanager
def open_stack(path: Path) -> Iterator[Stack]:
    """Open an image file and read its header. Refusals within the block get the file's name."""
    with reading(path, "image"):
        name = image_format(path)
    with reading(path, f"{name} image"), np.errstate(invalid="ignore", over="ignore"), path.open("rb") as file:
        if name == ".npy":
            yield _npy_stack(StoredArray.from_file(path))
        elif name == "FITS":
            from sparsight.files.fits import open_fits

            with open_fits(path) as units:
                yield _fits_stack(units)
        elif name == "TIFF":
            yield _tiff_stack(path, file)
        else:
            # Pillow reads every PNG file, but not every kind of JPEG or BMP.
            with decoding() if name == "PNG" else nullcontext():
                picture = _PILLOW_CLASSES[name](file)
            yield _pillow_stack(path, picture)


def _pillow_stack(path: Path, picture: ImageFile) -> Stack:
    check_size(picture.height, picture.width, 4)
    if isinstance(picture, PngImageFile) and picture.n_frames > 1:
        raise InputError(f"it is an animation, a stack of {picture.n_frames:,} images: save each as a file of its own")
    is_deep = picture.format == "PNG" and ";16" in str(picture.tile[0].args)

    @decoding()
    def decode() -> np.ndarray:
        if not is_deep:
            return _converted(picture)[None]
        # Pillow keeps only the high byte of 16-bit colour.
        from imagecodecs import png_decode

        return np.atleast_3d(png_decode(path.read_bytes()))[None]

    return Stack(1, 2**16 - 1 if is_deep else 255, decode, lambda: picture.getexif().get(ExifTags.Base.Orientation, 1))


def _converted(picture: Image.Image) -> np.ndarray:
    """Let Pillow turn palettes, CMYK and transparent colours into 8-bit channels, (H, W, channels)."""
    if picture.has_transparency_data:
        return np.asarray(picture.convert("RGBA"))
    return np.atleast_3d(np.asarray(picture.convert("L" if picture.mode in ("1", "L") else "RGB")))


def _tiff_stack(path: Path, file: IO[bytes]) -> Stack:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

    tiff = TiffFile(file)
    page, size = tiff.pages.first, path.stat().st_size
    check_size(page.imagelength, page.imagewidth, page.samplesperpixel)
    if max(np.add(page.dataoffsets, page.databytecounts)) > size:
        raise EOFError("it ends before its pixels do")
    full_size = [series for series in tiff.series if not series.keyframe.is_reduced]
    count = sum(series.size // series.keyframe.size for series in full_size) * page.imagedepth
    if page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR):
        return Stack(count, 255, partial(_converted_pages, path, count))
    if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB):
        raise InputError(f"its colours are {PHOTOMETRIC(page.photometric).name}: save it as grey or RGB")

    white = _white(np.dtype(page.dtype))
    if white is not None and isinstance(page.bitspersample, int):
        white = 2**page.bitspersample - 1
    colours = 3 if page.photometric == PHOTOMETRIC.RGB else 1
    # A grey page's further samples are bands, as in a multispectral file, unless there is just one and it is alpha.
    has_bands = colours == 1 and not (page.samplesperpixel == 2 and any(page.extrasamples))
    # Associated alpha is already multiplied in.
    has_alpha = not has_bands and page.extrasamples[:1] == (EXTRASAMPLE.UNASSALPHA,)

    def decode() -> np.ndarray:
        samples = _tiff_samples(full_size)
        if has_bands:
            samples = np.moveaxis(samples, -1, 1).reshape(-1, *samples.shape[1:3], 1)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            samples[..., 0] = (white or 1) - samples[..., 0]
        return samples[..., : colours + has_alpha]

    bands = page.samplesperpixel if has_bands else 1
    return Stack(count * bands, white, decode, lambda: page.tags.valueof("Orientation", 1))


def _tiff_samples(every_series: list["TiffPageSeries"]) -> np.ndarray:
    """Decode all the pages, (pages, H, W, samples)."""
    if len({(series.keyframe.shaped, series.dtype) for series in every_series}) > 1:
        raise InputError("its pages differ in size or type: save frames that are all alike")
    _require_room(sum(series.nbytes for series in every_series))
    # The axes are (page, separate samples, depth, rows, columns, interleaved samples).
    pages = np.concatenate([series.asarray().reshape(-1, *series.keyframe.shaped) for series in every_series])
    _, separate, _, height, width, interleaved = pages.shape
    return np.moveaxis(pages, 1, -1).reshape(-1, height, width, separate * interleaved)


def _converted_pages(path: Path, count: int) -> np.ndarray:
    """Decode a TIFF file with Pillow, which also turns its pages upright."""
    pages = []
    with path.open("rb") as file, TiffImageFile(file) as picture:
        _require_room(4 * count * picture.height * picture.width)
        for number in range(count):
            picture.seek(number)
            pages.append(_converted(picture))
    return np.stack(pages)


def first_image(units: "HDUList") -> "ImageHDU":
    """Find a FITS file's first image or cube."""
    for unit in units:
        if unit.is_image and not unit.header.get("GROUPS") and unit.shape and all(unit.shape):
            return unit
    raise InputError("it holds no image, or ends before the image starts: give a whole FITS image")


def _fits_stack(units: "HDUList") -> Stack:
    """The stack is the file's first image or cube, in physical values if it has BSCALE or BZERO."""
    unit = first_image(units)
    shape = _stack_shape(unit.shape, 1)

    def decode() -> np.ndarray:
        _require_room(8 * math.prod(shape))
        with decoding():
            return unit.data.reshape(shape)

    # The type depends on BSCALE and BZERO, and one decoded pixel tells it.
    with decoding():
        corner = unit.section[(slice(1),) * len(unit.shape)]
    return Stack(shape[0], _white(corner.dtype), decode)


def _npy_stack(stored: StoredArray) -> Stack:
    is_colour = sum(side != 1 for side in stored.shape) == 3 and stored.shape[-1] in (3, 4)
    shape = _stack_shape(stored.shape[:-1], stored.shape[-1]) if is_colour else _stack_shape(stored.shape, 1)
    return Stack(shape[0], _white(stored.dtype), lambda: stored.read().reshape(shape))


def _stack_shape(shape: tuple[int, ...], channels: int) -> tuple[int, int, int, int]:
    """Return (count, H, W, channels) for an array of images, whatever axes of length 1 surround them."""
    sides = shape if len(shape) == 2 else tuple(side for side in shape if side != 1)
    if len(sides) < 2:
        raise InputError(f"it holds an array of shape {shape}, which is no image: give rows and columns")
    *leading, height, width = sides
    check_size(height, width, channels)
    return math.prod(leading), height, width, channels


def _white(dtype: np.dtype) -> int | None:
    return full_scale(dtype) if dtype.kind == "b" or full_scale(dtype) > 1 else None


def _require_room(nbytes: int) -> None:
    require_memory(2 * nbytes, "reading this stack of images", "split the file")
