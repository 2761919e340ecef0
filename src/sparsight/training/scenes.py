"""Training images: read once, split, and cut into fresh scenes on demand. Nothing here imports torch."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from sparsight.errors import InputError
from sparsight.files.images.input import fit_image, read_image
from sparsight.memory import require_memory

MAX_VALIDATION = 64
# Crops span from half of an image to all of it, since reconstruction fits a whole image to the field.
_MAX_ZOOM = 2.0


@dataclass(frozen=True)
class Scenes:
    """`training` images are float16 of any size; `validation` is (n, H, W), fitted to the field like users' images."""

    training: list[np.ndarray]
    validation: np.ndarray
    digest: str

    @classmethod
    def read(
        cls,
        paths: Sequence[Path],
        shape: tuple[int, int],
        share: float,
        seed: int,
        on_image: Callable[[int], None],
        widest: int = 0,
    ) -> "Scenes":
        """`widest` is the longest side of any other field that scenes will be drawn for."""
        if len(paths) < 2:
            raise InputError(f"{paths[0].parent}: one image cannot be split for training and validation: add more")
        held_out = int(np.clip(round(share * len(paths)), 1, min(MAX_VALIDATION, len(paths) - 1)))
        held = set(np.random.default_rng(seed).permutation(len(paths))[:held_out])
        training, validation, digest, size = [], [], hashlib.sha256(), 0
        for index, path in enumerate(paths):
            image = read_image(path)
            # Scores take 1 as the peak, and float16 holds little outside 0..1.
            if (peak := float(np.abs(image).max())) > 1 or 0 < peak < 1 / 255:
                image = image / peak
            if index in held:
                validation.append(fit_image(image, shape)[0])
            else:
                training.append(_shrunk(image, _MAX_ZOOM * max(*shape, widest)).astype(np.float16))
                size += training[-1].nbytes
                if len(training) == 16:
                    require_memory(size / 16 * len(paths), f"holding {len(paths):,} images", "train on fewer")
            digest.update(image[::16, ::16].tobytes())
            on_image(index + 1)
        return cls(training, np.stack(validation), digest.hexdigest()[:16])

    def draw(self, position: int, seed: int, shape: tuple[int, int], dark_share: float) -> np.ndarray:
        """Scene number `position` of an endless sequence that takes each image once per epoch, (H, W) float32."""
        image = self.training[shuffled(position, len(self.training), seed)]
        generator = np.random.default_rng([seed, 2, position])
        image = np.rot90(image, int(generator.integers(4)))[:: generator.choice([1, -1])]
        scene = _crop(image, shape, generator)
        return _darken(scene, generator) if generator.random() < dark_share else scene


def shuffled(position: int, count: int, seed: int) -> int:
    """The index at `position` in an endless sequence that takes each of `count` once per epoch."""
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
