"""The data set of a study is its training and test images, on the field of each case."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeGuard

import numpy as np

from sparsight.errors import InputError
from sparsight.files.image_set import ImageSet, ImageSource
from sparsight.files.reading import PathLike, first_bytes, reading
from sparsight.training.scenes import Scenes

SplitSource = PathLike | Sequence[ImageSource] | Mapping[str, ImageSource]

_SPLITS = ("train", "test")


@dataclass(frozen=True, eq=False)
class DataSet:
    """A data set holds `training` scenes and `test` images, each (n, H, W)."""

    training: np.ndarray
    test: np.ndarray

    @classmethod
    def read(cls, source: SplitSource, shape: tuple[int, int], pairs: int) -> "DataSet":
        """Read a folder that holds a split, or a pair (train, test) of folders or arrays, or a mapping of the two.

        Photographs are cut into as many training scenes as there are `pairs`. The images of .npz files, and arrays
        that are smaller than the field, such as digits, are used as they are, in the middle of a black field.
        """
        parts = _split(source)
        train, test = (_read_archive(Path(part)) if _is_archive(part) else ImageSet.of(part) for part in parts)
        if any(map(_is_archive, parts)) or (_are_small_arrays(train, shape) and _are_small_arrays(test, shape)):
            if len(train) < pairs:
                raise InputError(f"there are {len(train):,} training images: set the recipe's pairs to no more")
            return cls(_padded(train.first(pairs), shape), _padded(test, shape))
        truths = np.stack([test.truth(index, shape) for index in range(len(test))])
        scenes = Scenes.read(train, shape, 0, 0, lambda _: None)
        return cls(np.stack([scenes.draw(position, 0, shape, 0) for position in range(pairs)]), truths)

    def digest(self, pairs: int) -> str:
        return hashlib.sha256(self.training[:pairs].tobytes() + self.test.tobytes()).hexdigest()


def _split(source: SplitSource) -> list[ImageSource]:
    if isinstance(source, str | os.PathLike):
        folder = Path(source)
        if (folder / "train.npz").exists():
            return [folder / f"{split}.npz" for split in _SPLITS]
        if all((folder / split).is_dir() for split in _SPLITS):
            return [folder / split for split in _SPLITS]
        raise InputError(
            f"{folder}: a study needs a split: give a folder with train/ and test/, or with train.npz and test.npz"
        )
    if isinstance(source, Mapping) and all(split in source for split in _SPLITS):
        return [source[split] for split in _SPLITS]
    if isinstance(source, tuple | list) and len(source) == len(_SPLITS):
        return list(source)
    raise InputError("a study needs a split: give the images as (train, test), or as a mapping with those two keys")


def _is_archive(part: ImageSource) -> TypeGuard[PathLike]:
    return isinstance(part, str | os.PathLike) and Path(part).suffix == ".npz"


def _read_archive(path: Path) -> ImageSet:
    with reading(path, ".npz file of images"):
        first_bytes(path)
        with np.load(path) as archive:
            return ImageSet.of(archive["images"])


def _are_small_arrays(images: ImageSet, shape: tuple[int, int]) -> bool:
    if images.files:
        return False
    margins = (np.subtract(shape, images.read(index).shape) for index in range(len(images)))
    return all(margin.min() >= 0 and margin.max() > 0 for margin in margins)


def _padded(images: ImageSet, shape: tuple[int, int]) -> np.ndarray:
    fields = np.zeros((len(images), *shape), np.float32)
    for index, field in enumerate(fields):
        image = images.truth(index)
        top, left = np.subtract(shape, image.shape) // 2
        if min(top, left) < 0:
            raise InputError(
                f"an .npz file's images are larger than the field, {shape}: give folders of images instead"
            )
        field[top : top + image.shape[0], left : left + image.shape[1]] = image
    return fields
