"""Images in: any supported file as one grey float32 plane, fitted to an instrument's field."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
from PIL import Image

from sparsight.errors import InputError
from sparsight.files.reading import first_bytes, reading


class _Format(NamedTuple):
    """Suffixes pick images out of a folder; signatures pick the reader, which is imported on use."""

    name: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    reader: str


_FORMATS = (
    _Format("PNG", (".png",), (b"\x89PNG",), "images.pictures:read_png"),
    _Format("JPEG", (".jpg", ".jpeg"), (b"\xff\xd8\xff",), "images.pictures:read_jpeg"),
    _Format("BMP", (".bmp",), (b"BM",), "images.pictures:read_bmp"),
    _Format("TIFF", (".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "images.tiff:read_tiff"),
    _Format("FITS", (".fits", ".fit", ".fts"), (b"SIMPLE",), "images.fits:read_fits"),
    _Format(".npy", (".npy",), (b"\x93NUMPY",), "npy:read_npy_image"),
)
IMAGE_SUFFIXES = tuple(suffix for entry in _FORMATS for suffix in entry.suffixes)
_NAMES = ", ".join(entry.name for entry in _FORMATS[:-1]) + f" or {_FORMATS[-1].name}"


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Grey float32 (H, W), upright. Unsigned samples of up to 16 bits become 0..1; the rest keep their values."""
    path = Path(path)
    entry = image_format(path)
    reader = resolve_name(f"sparsight.files.{entry.reader}")
    with reading(path, f"{entry.name} image"), np.errstate(invalid="ignore", over="ignore"):
        image = np.require(reader(path), np.float32, ["C", "W"])
        if (bad := ~np.isfinite(image)).any():
            row, column = divmod(int(bad.argmax()), image.shape[1])
            raise InputError(
                f"it has NaN or infinite pixels ({bad.sum():,}, the first at row {row}, column {column}): fill them in"
            )
    return image


def image_format(path: Path) -> _Format:
    with reading(path, "image"):
        start = first_bytes(path)
        for entry in _FORMATS:
            if start.startswith(entry.signatures):
                return entry
        raise InputError(f"it is not a {_NAMES} image: convert it to one of those")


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
    """The images directly in `folder`, in natural order (2 before 10). Hidden files are left out, and so are
    the plots of training runs.
    """
    folder = Path(folder)
    with reading(folder, "folder"):
        if not folder.is_dir():
            cause = "it is a file" if folder.exists() else "no such folder"
            raise InputError(f"{cause}: name a folder of images")
        named = (path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
        named = (path for path in named if not (path.name.endswith(".log.png") and path.with_suffix(".csv").exists()))
        paths = [path for path in named if not path.name.startswith(".") and not path.is_dir()]
        if not paths:
            raise InputError(f"it holds no {_NAMES} images: name the folder that holds them, not one above it")
    return sorted(paths, key=natural_order)


def gather_images(given: Iterable[Path]) -> list[Path]:
    """Files as they are and folders as their images, each checked to start as an image does."""
    paths: list[Path] = []
    for path in given:
        with reading(path, "image"):
            folder = path.is_dir()
        paths += list_images(path) if folder else [path]
    for path in paths:
        image_format(path)
    return paths


def natural_order(path: Path) -> tuple[list[int | str], str]:
    pieces = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name
