"""PNG, JPEG and BMP, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from sparsight.files.images.pixels import check_size, stack_error, to_grey, to_unit, upright

_PNG_DEPTH_BYTE = 24
_MODELS = {"1": "L", "L": "L", "CMYK": "CMYK"}

# Files are opened by their format's class, since `Image.open` applies a size limit of its own that is process-wide.


def read_png(path: Path) -> np.ndarray:
    with PngImageFile(path) as picture:
        check_size(picture.height, picture.width, 4)
        if picture.n_frames > 1:
            raise stack_error(picture.n_frames)
        if (data := path.read_bytes())[_PNG_DEPTH_BYTE] < 16:
            return _grey(picture)
        # Pillow keeps only the high byte of 16-bit colour.
        from imagecodecs import png_decode

        orientation = picture.getexif().get(ExifTags.Base.Orientation)
        channels = np.atleast_3d(png_decode(data))
        return upright(to_grey(to_unit(channels), ("L", "LA", "RGB", "RGBA")[channels.shape[2] - 1]), orientation)


def read_jpeg(path: Path) -> np.ndarray:
    with JpegImageFile(path) as picture:
        check_size(picture.height, picture.width, len(picture.getbands()))
        return _grey(picture)


def read_bmp(path: Path) -> np.ndarray:
    with BmpImageFile(path) as picture:
        check_size(picture.height, picture.width, 4)
        return _grey(picture)


def _grey(picture: Image.Image) -> np.ndarray:
    model = "RGBA" if picture.has_transparency_data else _MODELS.get(picture.mode, "RGB")
    grey = to_grey(to_unit(np.atleast_3d(np.asarray(picture.convert(model)))), model)
    return upright(grey, picture.getexif().get(ExifTags.Base.Orientation))


def write_png(path: Path, image: np.ndarray, black: float, white: float) -> None:
    """8-bit grey, linear from `black` to `white` and clipped beyond them."""
    levels = np.clip((image.astype(np.float64) - black) / ((white - black) or 1), 0, 1)
    Image.fromarray(np.rint(255 * levels).astype(np.uint8)).save(path, "PNG")
