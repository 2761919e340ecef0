"""The images of a study, and their measurements."""

import hashlib
from pathlib import Path

import numpy as np
import torch

from sparsight.errors import InputError
from sparsight.files.images.input import fit_image, list_images, read_image
from sparsight.files.images.pixels import to_unit
from sparsight.files.reading import first_bytes, reading
from sparsight.instruments.base import Instrument
from sparsight.physics.simulate import noise_level, simulate, unit_noise
from sparsight.training.scenes import Scenes


class Material:
    """`folder` holds train/ and test/, or train.npz and test.npz with an array of `images` each.

    Photographs are cut into as many training scenes as are wanted. Arrays of small images, such as digits, are used as
    they are, in the middle of a black field.
    """

    def __init__(self, folder: Path, shape: tuple[int, int], pairs: int) -> None:
        if (folder / "train.npz").exists():
            training, self.test = (_padded(folder / f"{split}.npz", shape) for split in ("train", "test"))
            if len(training) < pairs:
                raise InputError(
                    f"{folder}: it has {len(training):,} training images: set the recipe's pairs to no more"
                )
            self.training = training[:pairs]
        elif not ((folder / "train").is_dir() and (folder / "test").is_dir()):
            raise InputError(
                f"{folder}: a study needs a split: give a folder with train/ and test/, or with train.npz and test.npz"
            )
        else:
            self.test = np.stack([fit_image(read_image(path), shape)[0] for path in list_images(folder / "test")])
            scenes = Scenes.read(list_images(folder / "train"), shape, 0, 0, lambda _: None)
            self.training = np.stack([scenes.draw(position, 0, shape, 0) for position in range(pairs)])

    def digest(self, pairs: int) -> str:
        return hashlib.sha256(self.training[:pairs].tobytes() + self.test.tobytes()).hexdigest()


def _padded(path: Path, shape: tuple[int, int]) -> np.ndarray:
    with reading(path, ".npz file of images"):
        first_bytes(path)
        with np.load(path) as archive:
            images = archive["images"]
        spare = np.subtract(shape, images.shape[1:])
        if spare.min() < 0:
            raise InputError(f"its images are larger than the field, {shape}: give folders of images instead")
        return np.stack([np.pad(to_unit(image), np.stack([spare // 2, spare - spare // 2], 1)) for image in images])


def measure(instrument: Instrument | None, images: np.ndarray, snr: float, seed: int) -> np.ndarray:
    """With no instrument, each image's autocorrelation at the lags that its symmetry does not repeat."""
    if instrument is not None:
        return simulate(instrument, images, snr, seed).values
    height, width = images.shape[1:]
    size = (2 * height - 1, 2 * width - 1)
    clean = torch.fft.irfft2(torch.fft.rfft2(torch.from_numpy(images), size).abs().square(), size)[:, :height]
    noise = unit_noise(np.random.default_rng(seed), clean.shape, is_complex=False)
    return clean.numpy() + noise_level(clean.flatten(1), snr).numpy()[..., None] * noise
