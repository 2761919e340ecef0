"""`sparsight simulate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from sparsight.cli.console import counted, progress, say
from sparsight.cli.options import Output, Snr, Spec, parse_settings
from sparsight.errors import InputError

if TYPE_CHECKING:
    from sparsight.data.observation import Observation

_PIXELS_PER_PART = 2**23
_MAX_NOTES = 10


def simulate(
    images: Annotated[list[Path], Parameter(name="IMAGE")],
    /,
    *,
    output: Output,
    instrument: Spec = "spider",
    snr: Snr = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    cell: str | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
) -> None:
    """Make noisy measurements of images.

    Args:
        images: PNG, JPEG, TIFF, FITS or .npy files, or folders of them. Each image becomes one frame.
        output: The observation file to write (.npz, or .uvfits for one frame of an interferometer).
        cell: For an interferometer: the pixel size on the sky, such as 1arcsec, which the file then records.
        seed: The same seed gives the same noise.
        settings: transform, oversampling or kernel_width, as KEY=VALUE; repeat for more.
    """
    import numpy as np

    from sparsight.data.sky import Sky, read_angle
    from sparsight.files.atomic import check_output, require_space
    from sparsight.files.images.input import fit_image, gather_images, read_image
    from sparsight.files.instrument_spec import instrument_files, read_instrument
    from sparsight.files.observations import WRITERS, write_parts
    from sparsight.instruments.interferometer import Interferometer
    from sparsight.memory import require_memory

    chosen = read_instrument(instrument)
    if cell is not None and not isinstance(chosen, Interferometer):
        raise InputError("--cell is for an interferometer that is given by its uv coverage: leave it out")
    sky = None if cell is None else Sky(cell=read_angle(cell))
    snr = chosen.usual_snr if snr is None else snr
    paths = gather_images(images)
    check_output(output, [*paths, *instrument_files(instrument)], WRITERS)
    require_space(output, 8 * len(paths) * chosen.count)
    pixels = chosen.shape[0] * chosen.shape[1]
    require_memory(32 * pixels, f"simulating an image of shape {chosen.shape}", "give the instrument a smaller shape")
    count = max(1, _PIXELS_PER_PART // max(pixels, chosen.count))
    fitted: dict[str, list[Path]] = {}

    def scene(path: Path) -> np.ndarray:
        image, note = fit_image(read_image(path), chosen.shape)
        if note is not None:
            fitted.setdefault(note, []).append(path)
        return image

    def parts() -> Iterator["Observation"]:
        generator = np.random.default_rng(seed)
        for first in range(0, len(paths), count):
            scenes = scene(paths[0]) if len(paths) == 1 else np.stack([scene(p) for p in paths[first : first + count]])
            # torch loads only once the first images have been read, so a bad one is reported at once.
            from sparsight.physics.simulate import simulate as observe

            part = observe(chosen, scenes, snr, generator, **parse_settings(settings, observe))
            part.sky = sky
            yield part
            done = min(first + count, len(paths))
            update(done, f"{done:,} of {len(paths):,} images")

    with progress("Simulating", len(paths)) as update:
        write_parts(output, (chosen.count,) if len(paths) == 1 else (len(paths), chosen.count), parts())

    groups = list(fitted.items())
    for note, same in groups[:_MAX_NOTES]:
        say(f"{same[0]}{f' and {len(same) - 1:,} more' if same[1:] else ''}: {note}")
    if others := sum(len(same) for _, same in groups[_MAX_NOTES:]):
        say(f"{counted(others, 'more image')} of other sizes: centre-cropped and resized in the same way")
    noise = "without noise" if snr == np.inf else f"at {snr:g} dB"
    if chosen.usual_snr == np.inf:
        noise = "with photon noise" + ("" if snr == np.inf else f", and more {noise}")
    say(f"Wrote {output}: {counted(len(paths), 'frame')} of {chosen.count:,} samples {noise}")
