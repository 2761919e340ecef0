"""Measurements together with the images that they were taken of."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sparsight.errors import InputError
from sparsight.files.images import list_images, read_image
from sparsight.files.npy import StoredArray
from sparsight.files.pixels import to_unit
from sparsight.files.reading import first_bytes, reading
from sparsight.instruments import Unknown
from sparsight.memory import require_memory

PathLike = str | os.PathLike[str]
PairSource = PathLike | tuple[ArrayLike | PathLike, ArrayLike | PathLike]


@dataclass(frozen=True, eq=False)
class Pairs:
    """`measurements` (n, ...) as recorded, float32 `images` (n, H, W), and the `files` that they came from."""

    measurements: np.ndarray
    images: np.ndarray
    files: list[Path]

    @property
    def instrument(self) -> Unknown:
        frames = self.measurements
        return Unknown(shape=self.images.shape[1:], frame=frames.shape[1:], complex_frames=frames.dtype.kind == "c")

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.measurements.tobytes() + self.images[:, ::4, ::4].tobytes()).hexdigest()[:16]


def read_pairs(source: PairSource, on_image: Callable[[float], None] = lambda _: None) -> Pairs:
    """An .npz file of `measurements` and `images`; or the two apart, each an array or an .npy file.

    The images may also be a folder, in natural order (2 before 10). `on_image` is told the share that has been read.
    """
    if isinstance(source, str | os.PathLike):
        with reading(path := Path(source), "file of pairs"):
            first_bytes(path)
            with zipfile.ZipFile(path) as archive:
                members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if missing := [name for name in ("measurements", "images") if name not in members]:
                raise InputError(
                    f"it has no {missing[0]!r} among {list(members)[:8]}: "
                    "save it with numpy.savez(file, measurements=..., images=...)"
                )
            arrays = (StoredArray.from_archive(path, members[name]).read() for name in ("measurements", "images"))
            return Pairs(*_checked(*arrays), [path])
    if not isinstance(source, tuple | list) or len(source) != 2:
        raise InputError(f"pairs is a {type(source).__name__}: give an .npz file, or (measurements, images)")
    files: list[Path] = []
    return Pairs(*_checked(*(_array(each, files, on_image) for each in source)), files)


def _array(given: ArrayLike | PathLike, files: list[Path], on_image: Callable[[float], None]) -> np.ndarray:
    if not isinstance(given, str | os.PathLike):
        try:
            return np.asarray(given)
        except ValueError:
            raise InputError("the images, or the measurements, have mixed sizes: give them all one shape") from None
    if not (path := Path(given)).is_dir():
        files.append(path)
        with reading(path, ".npy file"):
            first_bytes(path)
            return StoredArray.from_file(path).read()
    files += (paths := list_images(path))
    first = read_image(paths[0])
    require_memory(first.nbytes * len(paths), f"holding {len(paths):,} images", "use fewer or smaller ones")
    images = np.empty((len(paths), *first.shape), np.float32)
    for index, each in enumerate(paths):
        if (image := read_image(each)).shape != first.shape:
            raise InputError(
                f"{each}: it has shape {image.shape}, but {paths[0].name} has {first.shape}: resize them to one"
            )
        images[index] = image
        on_image((index + 1) / len(paths))
    return images


def _checked(measurements: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if images.ndim != 3 or min(images.shape[1:]) < 2:
        raise InputError(f"the images have shape {images.shape}: give a stack of grey ones, (n, H, W)")
    if measurements.dtype.kind not in "cfiu" or not measurements.ndim or not measurements.size:
        raise InputError(
            f"the measurements are {measurements.dtype} of shape {measurements.shape}: give numbers, (n, ...)"
        )
    if len(measurements) != len(images):
        remedy = "transpose them" if len(images) in measurements.shape else "give one frame for each image"
        raise InputError(f"there are {len(measurements):,} frames of measurements and {len(images):,} images: {remedy}")
    measurements, images = measurements[:, None] if measurements.ndim == 1 else measurements, to_unit(images)
    for name, array in (("measurements", measurements), ("image", images)):
        if not (finite := np.isfinite(array).reshape(len(array), -1).all(axis=1)).all():
            raise InputError(f"pair {finite.argmin()} has NaN or infinite values in its {name}: remove that pair")
        if (array == array[0]).all():
            raise InputError(f"every pair has the same {name}, so there is nothing to learn: check the recording")
    return measurements, images
