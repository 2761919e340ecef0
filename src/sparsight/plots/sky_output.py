"""A telescope's image as a FITS file, or as a picture."""

import os
from pathlib import Path

import numpy as np

from sparsight.data.sky_image import SkyImage
from sparsight.files.atomic import check_output
from sparsight.files.figures import FIGURE_SUFFIXES, write_figure

SKY_SUFFIXES = (".fits", *FIGURE_SUFFIXES)


def write_sky(path: str | os.PathLike[str], image: SkyImage, std: np.ndarray | None = None) -> None:
    """Write what `restore` returns: as .fits with its coordinates, or as a .png, .pdf or .svg picture with sky axes."""
    path = Path(path)
    check_output(path, suffixes=SKY_SUFFIXES)
    if path.suffix.lower() == ".fits":
        from sparsight.files.telescope.sky_fits import write_sky_fits

        write_sky_fits(path, image, std)
    else:
        from sparsight.plots.sky import sky_figure

        write_figure(path, sky_figure(image))
