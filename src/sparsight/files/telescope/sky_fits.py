"""Images of the sky are written here as FITS, with their coordinates, and turned as theirs say when they are read."""

import math
from pathlib import Path

import numpy as np
from astropy.io import fits

from sparsight import __version__
from sparsight.data.sky_image import SkyImage
from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output
from sparsight.files.fits import open_fits
from sparsight.files.images.decoders import first_image
from sparsight.files.images.pixels import to_float32
from sparsight.files.reading import reading

_SKY_AXES = ({"RA", "DEC"}, {"GLON", "GLAT"}, {"EAST", "NORTH"})
# In degrees.
_LEAST_ROTATION = 1.0


def with_east_left(image: np.ndarray, path: Path) -> tuple[np.ndarray, str | None]:
    """Mirror or transpose the image of a FITS file so that east is left and row 0 is south, and say if it was."""
    from astropy.wcs import WCS

    with reading(path, "FITS image"), open_fits(path) as units:
        header = first_image(units).header
        kinds = [str(header.get(f"CTYPE{n}", "")).upper().split("-")[0] for n in (1, 2)]
        if set(kinds) not in _SKY_AXES:
            return image, None
        coordinates = WCS(header, naxis=2)
        # Its rows become east and north, and its columns are the image's columns and rows.
        steps, reference = coordinates.pixel_scale_matrix, coordinates.wcs.crpix
        if kinds[0] in ("DEC", "GLAT", "NORTH"):
            steps = steps[::-1]
        is_transposed = abs(steps[0, 1]) > abs(steps[0, 0])
        if is_transposed:
            image, steps, reference = image.T, steps[:, ::-1], reference[::-1]
        angle = math.degrees(math.atan2(abs(steps[0, 1]), abs(steps[0, 0])))
        if angle > _LEAST_ROTATION:
            raise InputError(f"its axes are turned by {angle:.2g}° from north and east: regrid it with north up")
    mirrored = [axis for axis, is_reversed in enumerate((steps[1, 1] < 0, steps[0, 0] > 0)) if is_reversed]
    for axis in mirrored:
        image, side = np.flip(image, axis), image.shape[axis]
        # A reference pixel at the centre of an even side stays there, and the line at the far edge leaves the field.
        if side % 2 == 0 and reference[1 - axis] == side // 2 + 1:
            image = np.insert(np.delete(image, -1, axis), 0, 0, axis)
    return image, "turned so that east is left and north is up" if mirrored or is_transposed else None


def write_sky_fits(path: Path, image: SkyImage, std: np.ndarray | None = None) -> None:
    """Write the model, then extensions RESTORED, RESIDUAL and PSF, and STD if there is an error map."""
    planes = image.planes() | {"PSF": (image.psf, "")}
    if std is not None:
        planes["STD"] = (std.reshape(image.model.shape), "pixel")
    units = fits.HDUList()
    for name, (plane, per) in planes.items():
        header = _header(image, with_beam=per != "pixel")
        if per and image.sky.unit:
            header["BUNIT"] = f"{image.sky.unit}/{per}"
        pixels = to_float32(plane)
        units.append(fits.ImageHDU(pixels, header, name.upper()) if units else fits.PrimaryHDU(pixels, header))
    with atomic_output(path) as temporary:
        units.writeto(temporary, overwrite=True)


def _header(image: SkyImage, with_beam: bool) -> fits.Header:
    """Without a phase centre the axes are offsets, and without a pixel size, pixels."""
    sky, header = image.sky, fits.Header()
    cell = 1.0 if sky.cell is None else math.degrees(sky.cell)
    placed = sky.centre is not None and sky.cell is not None
    names = ("RA---SIN", "DEC--SIN") if placed else ("EAST", "NORTH")
    for n, side in enumerate(image.model.shape[::-1], 1):
        header[f"CTYPE{n}"], header[f"CRPIX{n}"] = names[n - 1], side // 2 + 1.0
        header[f"CRVAL{n}"] = sky.centre[n - 1] if placed and sky.centre else 0.0
        header[f"CDELT{n}"] = -cell if n == 1 else cell
        if sky.cell is not None:
            header[f"CUNIT{n}"] = "deg"
    if placed:
        # At the pole itself, the standard's default would turn the image by 180°.
        header.update(LONPOLE=180.0, RADESYS=sky.frame, **({"EQUINOX": sky.equinox} if sky.equinox else {}))
    if with_beam and sky.cell is not None:
        header.update(BMAJ=image.beam.major * cell, BMIN=image.beam.minor * cell, BPA=image.beam.angle)
    if sky.frequencies:
        header["FREQ"] = (sum(sky.frequencies) / 2, "[Hz] the middle of the band")
    for card, text in (("OBJECT", sky.source), ("TELESCOP", sky.telescope), ("ORIGIN", f"sparsight {__version__}")):
        if text:
            header[card] = text.encode("unicode_escape").decode()
    return header
