"""Training images are read once, split, and cut into fresh scenes on demand. Nothing here imports torch."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from PIL import Image

from sparsight.errors import InputError
from sparsight.files.image_set import ImageSet
from sparsight.files.images.input import fit_image
from sparsight.memory import require_memory

MAX_VALIDATION = 64
# Crops span from half of an image to all of it, since reconstruction fits a whole image to the field.
_MAX_ZOOM = 2.0
# The memory that all the images need is estimated from this many.
_IMAGES_FOR_ESTIMATE = 16


@dataclass(frozen=True)
class Scenes:
    """Scenes are the images of a run, split in two, with a `digest` that tells them from other images.

    `training` images are float16 of any size. `validation` is (n, H, W), fitted to the field like users' images.
    """

    training: list[np.ndarray]
    validation: np.ndarray
    digest: str

    @classmethod
    def read(
        cls,
        images: ImageSet,
        shape: tuple[int, int],
        share: float,
        seed: int,
        on_image: Callable[[int], None],
        widest: int = 0,
    ) -> "Scenes":
        """Read every image, and hold a `share` of them out. `on_image` is told how many have been read.

        `widest` is the longest side of any other field that scenes will be drawn for.
        """
        count = len(images)
        if count < 2:
            source = images.files[0].parent if images.files else "the images"
            raise InputError(f"{source}: one image cannot be split for training and validation: add more")
        held_out_count = int(np.clip(round(share * count), 1, min(MAX_VALIDATION, count - 1)))
        held_out = set(np.random.default_rng(seed).permutation(count)[:held_out_count])

        training, validation, digest = [], [], hashlib.sha256()
        for index in range(count):
            image = images.truth(index)
            digest.update(image[::16, ::16].tobytes())
            if index in held_out:
                validation.append(fit_image(image, shape)[0])
            else:
                training.append(_shrunk(image, _MAX_ZOOM * max(*shape, widest)).astype(np.float16))
                if len(training) == _IMAGES_FOR_ESTIMATE:
                    needed = count * float(np.mean([each.nbytes for each in training]))
                    require_memory(needed, f"holding {count:,} images", "train on fewer")
            on_image(index + 1)
        return cls(training, np.stack(validation), digest.hexdigest()[:16])

    def draw(self, position: int, seed: int, shape: tuple[int, int], dark_share: float) -> np.ndarray:
        """Scene number `position` of an endless sequence that takes each image once per epoch, (H, W) float32."""
        image = self.training[shuffled(position, len(self.training), seed)]
        generator = np.random.default_rng([seed, 2, position])
        turns, flip = int(generator.integers(4)), generator.choice([1, -1])
        scene = _crop(np.rot90(image, turns)[::flip], shape, generator)
        return _darken(scene, generator) if generator.random() < dark_share else scene


def shuffled(position: int, count: int, seed: int) -> int:
    """The index at `position` in an endless shuffled sequence that takes each of `count` once per epoch."""
    epoch, place = divmod(position, count)
    return int(_permutation(count, seed, epoch)[place])


@lru_cache(maxsize=4)
def _permutation(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, 1, epoch]).permutation(count)


def _resample(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(image.astype(np.float32)).resize(shape[::-1], Image.Resampling.BICUBIC))


def _shrunk(image: np.ndarray, shortest: float) -> np.ndarray:
    factor = shortest / min(image.shape)
    return image if factor >= 1 else _resample(image, (round(factor * len(image)), round(factor * image.shape[1])))


def _crop(image: np.ndarray, shape: tuple[int, int], generator: np.random.Generator) -> np.ndarray:
    """A window of the field's aspect, at a random place and scale. An image is only enlarged if it is too small."""
    widest = min(image.shape[0] / shape[0], image.shape[1] / shape[1])
    narrowest = min(widest, max(1.0, widest / _MAX_ZOOM))
    # Resampling smooths the finest detail, so a third of the crops take the narrowest scale, often the file's own.
    zoom = narrowest * (widest / narrowest) ** max(0.0, generator.uniform(-0.5, 1))
    height, width = (max(1, int(zoom * side)) for side in shape)
    top, left = generator.integers(len(image) - height + 1), generator.integers(image.shape[1] - width + 1)
    return _resample(image[top : top + height, left : left + width], shape)


def _darken(scene: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Stretch a photograph's tones and fade it out around a random point, like a nebula or a galaxy."""
    distances = [
        ((np.linspace(0, 1, side) - generator.uniform(0.3, 0.7)) / generator.uniform(0.1, 0.5)) ** 2
        for side in scene.shape
    ]
    source = np.abs(scene) ** generator.uniform(1, 4) * np.exp(-np.add.outer(*distances))
    return (source / max(source.max(), 1e-12)).astype(np.float32)
