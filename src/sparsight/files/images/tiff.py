"""TIFF images, through tifffile."""

import logging
import math
from pathlib import Path

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from sparsight.errors import InputError
from sparsight.files.images.pixels import check_size, stack_error, to_grey, to_unit, upright

# tifffile logs what it finds in a damaged file; without a handler, that would be printed beside our own error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_MODELS = {
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.PALETTE: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
}


def read_tiff(path: Path) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        height, width = page.imagelength, page.imagewidth
        check_size(height, width, page.samplesperpixel)
        # The JPEG decoder turns YCbCr into RGB by itself.
        jpeg_colour = page.photometric == PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
        if (model := "RGB" if jpeg_colour else _MODELS.get(PHOTOMETRIC(page.photometric))) is None:
            raise InputError(f"its colours are {PHOTOMETRIC(page.photometric).name}: save it as grey or RGB")
        full_size = (series for series in file.series if not series.keyframe.is_reduced)
        if (count := sum(math.prod(series.shape) // series.keyframe.size for series in full_size)) > 1:
            raise stack_error(count)
        if (planes := page.imagedepth * (page.samplesperpixel if _has_bands(page, model) else 1)) > 1:
            raise stack_error(planes)
        ends = (start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > file.filehandle.size:
            raise EOFError("it ends before its pixels do")
        # Without squeezing, the axes are (separate samples, depth, rows, columns, interleaved samples).
        samples = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1).reshape(height, width, -1)
        channels = to_unit(samples, page.bitspersample if isinstance(page.bitspersample, int) else None)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            channels[..., 0] = 1 - channels[..., 0]
        elif page.photometric == PHOTOMETRIC.PALETTE:
            colours = to_unit(np.asarray(page.colormap).T)[samples[..., 0].astype(np.intp)]
            channels, model = np.dstack([colours, channels[..., 1:]]), "RGB"
        # Associated alpha is already multiplied in.
        alpha = "A" if page.extrasamples[:1] == (EXTRASAMPLE.UNASSALPHA,) else ""
        return upright(to_grey(channels, model + alpha), page.tags.valueof("Orientation"))


def _has_bands(page: tifffile.TiffPage, model: str) -> bool:
    """Whether a grey page has further samples that are not its alpha, as multispectral files do."""
    return model == "L" and not (page.samplesperpixel == 2 and any(page.extrasamples))


def allocate_tiff(path: Path, shape: tuple[int, ...]) -> tuple[int, str]:
    """Make a float32 file with a page per frame, as BigTIFF past 4 GB. Returns the offset and type of its pixels."""
    placed = tifffile.imwrite(
        path, shape=shape, dtype="<f4", byteorder="<", photometric="minisblack", returnoffset=True
    )
    assert placed is not None
    return placed[0], "<f4"
