"""Any supported image file is read here as one grey float32 plane, and fitted to an instrument's field."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from sparsight.errors import InputError
from sparsight.files.images.decoders import FORMAT_NAMES, Stack, image_format, open_stack
from sparsight.files.images.pixels import luma, require_finite
from sparsight.files.reading import reading

# Suffixes only pick the images out of a folder. A file's first bytes decide how it is decoded.
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".fits", ".fit", ".fts")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, ".npy")


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Read an image as grey float32 (H, W), upright.

    Unsigned samples of up to 16 bits become 0..1, and the rest keep their values.
    """
    with open_stack(Path(path)) as stack:
        return _grey(only_image(stack), stack.white)


def read_images(path: Path) -> Iterator[np.ndarray]:
    """Yield each page or plane of a file, as `read_image` would give it."""
    with open_stack(path) as stack:
        for channels in stack.images():
            yield _grey(channels, stack.white)


def _grey(channels: np.ndarray, white: int | None) -> np.ndarray:
    image = luma(channels / (white or 1))
    require_finite(image)
    return np.ascontiguousarray(image)


def only_image(stack: Stack) -> np.ndarray:
    """Decode the image of a file that must hold just one, as (H, W, 1 or 3) in its own counts."""
    if stack.count != 1:
        raise InputError(f"it holds a stack of {stack.count:,} images: save each as a file of its own")
    return next(stack.images())


def fit_image(image: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, str | None]:
    """Centre-crop to the aspect of `shape`, then resize (bicubic), and say how; the note is None if it fits already.

    The result stays within the crop's range of values, so a sharp edge cannot ring into negative brightness.
    """
    (height, width), (rows, columns) = image.shape, shape
    if (height, width) == (rows, columns):
        return image, None
    kept_rows = min(height, max(1, round(width * rows / columns)))
    kept_columns = min(width, max(1, round(height * columns / rows)))
    top, left = (height - kept_rows) // 2, (width - kept_columns) // 2
    fitted = np.array(image[top : top + kept_rows, left : left + kept_columns], np.float32, order="C")
    steps = [] if fitted.shape == image.shape else [f"centre-cropped to {kept_rows}×{kept_columns}"]
    if fitted.shape != (rows, columns):
        resized = Image.fromarray(fitted).resize((columns, rows), Image.Resampling.BICUBIC)
        fitted = np.clip(np.asarray(resized), fitted.min(), fitted.max())
        steps.append(f"resized to {rows}×{columns} (bicubic)")
    return fitted, f"{height}×{width}, {', then '.join(steps)}"


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    """List the images directly in `folder`, in natural order (2 before 10)."""
    folder = Path(folder)
    with reading(folder, "folder"):
        if not folder.is_dir():
            cause = "it is a file" if folder.exists() else "no such folder"
            raise InputError(f"{cause}: name a folder of images")
        paths = [path for path in folder.iterdir() if _is_listed(path)]
        if not paths:
            raise InputError(f"it holds no {FORMAT_NAMES} images: name the folder that holds them, not one above it")
    return sorted(paths, key=natural_order)


def _is_listed(path: Path) -> bool:
    """Hidden files are left out, and so are the plots of training runs."""
    if path.suffix.lower() not in IMAGE_SUFFIXES or path.name.startswith(".") or path.is_dir():
        return False
    return not (path.name.endswith(".log.png") and path.with_suffix(".csv").exists())


def gather_images(given: Iterable[Path]) -> list[Path]:
    """List files as they are and folders as their images, and check that each starts as an image does."""
    paths: list[Path] = []
    for path in given:
        with reading(path, "image"):
            is_folder = path.is_dir()
        paths += list_images(path) if is_folder else [path]
    for path in paths:
        with reading(path, "image"):
            image_format(path)
    return paths


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """This sorting key compares the numbers in files' names by their values."""
    pieces = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name
