"""Noisy measurements of image files or arrays, written to a file a few frames at a time."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from sparsight.data.observation import Observation
from sparsight.data.sky import Sky, read_angle
from sparsight.errors import InputError
from sparsight.files.arrays import Misfit, read_named_array
from sparsight.files.atomic import check_output, require_space
from sparsight.files.image_set import ImageSet, ImageSource
from sparsight.files.images.input import fit_image, gather_images, read_image
from sparsight.files.observations import WRITERS, write_parts
from sparsight.files.reading import PathLike, first_bytes, format_suffix, reading
from sparsight.files.tables.reader import TABLE_SUFFIXES
from sparsight.instruments.base import Instrument
from sparsight.instruments.interferometer import Interferometer, Interferometric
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


class _Scene(NamedTuple):
    """A scene is an image that has yet to be read, from a `file` or from an array."""

    name: str
    read: Callable[[], np.ndarray]
    file: Path | None = None


def simulate_files(
    images: ImageSource | Sequence[PathLike],
    output: PathLike,
    instrument: InstrumentSource = "spider",
    *,
    snr: float | Literal["usual"] | None = "usual",
    seed: int = 0,
    cell: str | None = None,
    variable: str | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Simulation:
    """Observe images and write their frames to `output`, an .npz or .uvfits file.

    `images` is a file, a folder, an array, or a list of those. Each image is fitted to the instrument's field and
    becomes one frame. `cell` is an interferometer's pixel size, such as "1arcsec", and `variable` names the image in
    a .mat or .npz file that has several. The rest is as in `simulate`.
    """
    path, chosen = Path(output), as_instrument(instrument)
    if cell is not None and not isinstance(chosen, Interferometer):
        raise InputError("--cell is for an interferometer that is given by its uv coverage: leave it out")
    sky = None if cell is None else Sky(cell=read_angle(cell))
    if seed < 0:
        raise InputError(f"--seed is {seed}: give 0 or more")
    if snr == "usual":
        snr = chosen.usual_snr
    scenes = _gather(images, variable)
    total, pixels = len(scenes), math.prod(chosen.shape)
    check_output(path, [scene.file for scene in scenes if scene.file] + input_files(instrument), WRITERS)
    require_space(path, 8 * total * chosen.count)
    require_memory(32 * pixels, f"simulating an image of shape {chosen.shape}", "give the instrument a smaller shape")
    done = Simulation(chosen, total, math.inf if snr is None else snr, {})

    is_on_sky = isinstance(chosen, Interferometric) and (sky is not None or path.suffix.lower() == ".uvfits")

    def fitted(scene: _Scene) -> np.ndarray:
        image, turned = scene.read(), None
        if is_on_sky and scene.file is not None and _is_fits(scene.file):
            from sparsight.files.telescope.sky_fits import with_east_left

            image, turned = with_east_left(image, scene.file)
        image, resized = fit_image(image, chosen.shape)
        for note in filter(None, (turned, resized)):
            done.fitted.setdefault(note, []).append(scene.name)
        return image

    def parts() -> Iterator[Observation]:
        generator = np.random.default_rng(seed)
        size = max(1, _PIXELS_PER_PART // max(pixels, chosen.count))
        for first in range(0, total, size):
            end = min(first + size, total)
            batch = np.stack([fitted(scene) for scene in scenes[first:end]])
            # torch loads only once the first images have been read, so a bad one is reported at once.
            from sparsight.physics.api import simulate

            part = simulate(chosen, batch[0] if total == 1 else batch, done.snr, generator, **settings)
            part.sky = sky
            yield part
            progress(end, total, f"{end:,} of {total:,} images")

    write_parts(path, (chosen.count,) if total == 1 else (total, chosen.count), parts())
    return done


def _is_fits(file: Path) -> bool:
    with reading(file, "image"):
        return first_bytes(file).startswith(b"SIMPLE")


def _read_array_image(file: Path, variable: str | None) -> np.ndarray:
    """Read the image in a MATLAB file, an archive or a text table."""

    def fit(array: np.ndarray) -> np.ndarray:
        if array.ndim < 2 or 1 in array.shape[:2] or array.shape[2:] not in ((), (3,), (4,)):
            raise Misfit(f"the array has shape {array.shape}: give one image, (H, W) or (H, W, 3)")
        return ImageSet.of([array]).read(0)

    return read_named_array(file, variable, fit, "with --variable NAME")


def _gather(images: Any, variable: str | None) -> list[_Scene]:
    """List files, the images of folders, and arrays, in the order given."""
    scenes, has_variables = [], False
    for source in images if isinstance(images, list | tuple) else [images]:
        if isinstance(source, str | os.PathLike) and format_suffix(Path(source)) in (".mat", ".npz", *TABLE_SUFFIXES):
            scenes.append(_Scene(str(source), partial(_read_array_image, Path(source), variable), Path(source)))
            has_variables = True
            continue
        if isinstance(source, str | os.PathLike):
            scenes += [_Scene(str(file), partial(read_image, file), file) for file in gather_images([Path(source)])]
            continue
        arrays = ImageSet.of(source)
        for index in range(len(arrays)):
            scenes.append(_Scene(f"image {len(scenes)}", partial(arrays.read, index)))
    if variable is not None and not has_variables:
        raise InputError("--variable names an array of a .mat or .npz file, and none is given: leave it out")
    if not scenes:
        raise InputError("there are no images: give at least one")
    return scenes
