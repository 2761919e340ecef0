"""Noisy measurements of image files or arrays, written to a file a few frames at a time."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sparsight.data.observation import Observation
from sparsight.data.sky import Sky, read_angle
from sparsight.errors import InputError
from sparsight.files.atomic import check_output, require_space
from sparsight.files.image_set import ImageSet, ImageSource
from sparsight.files.images.input import fit_image, gather_images
from sparsight.files.observations import WRITERS, write_parts
from sparsight.files.reading import PathLike
from sparsight.instruments.base import Instrument
from sparsight.instruments.interferometer import Interferometer
from sparsight.memory import require_memory
from sparsight.workflows.arguments import InstrumentSource, Progress, as_instrument, input_files, no_progress

_PIXELS_PER_PART = 2**23


@dataclass(frozen=True)
class Simulation:
    """A simulation wrote so many `frames` of an `instrument`, at `snr` dB.

    `fitted` has an entry for each way in which images were cropped and resized, with the names of those images.
    """

    instrument: Instrument
    frames: int
    snr: float
    fitted: dict[str, list[str]]


def simulate_files(
    images: ImageSource | Sequence[PathLike],
    output: PathLike,
    instrument: InstrumentSource = "spider",
    *,
    snr: float | Literal["usual"] | None = "usual",
    seed: int = 0,
    cell: str | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Simulation:
    """Observe images and write their frames to `output`, an .npz or .uvfits file.

    `images` is a file, a folder, an array, or a list of those. Each image is fitted to the instrument's field and
    becomes one frame. `cell` is an interferometer's pixel size, such as "1arcsec". The rest is as in `simulate`.
    """
    path, chosen = Path(output), as_instrument(instrument)
    if cell is not None and not isinstance(chosen, Interferometer):
        raise InputError("--cell is for an interferometer that is given by its uv coverage: leave it out")
    sky = None if cell is None else Sky(cell=read_angle(cell))
    if seed < 0:
        raise InputError(f"--seed is {seed}: give 0 or more")
    if snr == "usual":
        snr = chosen.usual_snr
    scenes = _gather(images)
    total, pixels = len(scenes), math.prod(chosen.shape)
    check_output(path, [*scenes.files, *input_files(instrument)], WRITERS)
    require_space(path, 8 * total * chosen.count)
    require_memory(32 * pixels, f"simulating an image of shape {chosen.shape}", "give the instrument a smaller shape")
    done = Simulation(chosen, total, math.inf if snr is None else snr, {})

    def fitted(index: int) -> np.ndarray:
        image, note = fit_image(scenes.read(index), chosen.shape)
        if note is not None:
            done.fitted.setdefault(note, []).append(scenes.names[index])
        return image

    def parts() -> Iterator[Observation]:
        generator = np.random.default_rng(seed)
        size = max(1, _PIXELS_PER_PART // max(pixels, chosen.count))
        for first in range(0, total, size):
            end = min(first + size, total)
            batch = np.stack([fitted(index) for index in range(first, end)])
            # torch loads only once the first images have been read, so a bad one is reported at once.
            from sparsight.physics.api import simulate

            part = simulate(chosen, batch[0] if total == 1 else batch, done.snr, generator, **settings)
            part.sky = sky
            yield part
            progress(end, total, f"{end:,} of {total:,} images")

    write_parts(path, (chosen.count,) if total == 1 else (total, chosen.count), parts())
    return done


def _gather(images: Any) -> ImageSet:
    """Put files, the images of folders, and arrays into one set, in the order given. Files go by their paths."""
    found: list[Path | np.ndarray] = []
    names: list[str] = []
    for source in images if isinstance(images, list | tuple) else [images]:
        if isinstance(source, str | os.PathLike):
            paths = gather_images([Path(source)])
            found += paths
            names += map(str, paths)
        else:
            arrays = ImageSet.of(source)._images
            names += [f"image {len(found) + index}" for index in range(len(arrays))]
            found += arrays
    if not found:
        raise InputError("there are no images: give at least one")
    return ImageSet(found, names, "")
