"""`sparsight simulate`."""

import math
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from sparsight.cli.console import counted, progress_callback, say
from sparsight.cli.options import Output, Snr, Spec, parse_settings

_MAX_NOTES = 10


def simulate(
    images: Annotated[list[Path], Parameter(name="IMAGE")],
    /,
    *,
    output: Output,
    instrument: Spec = "spider",
    snr: Snr = None,
    seed: int = 0,
    cell: str | None = None,
    variable: str | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
) -> None:
    """Make noisy measurements of images.

    Args:
        images: PNG, JPEG, TIFF, FITS, .npy, .npz, .mat or .csv files, or folders of them. Each image becomes one frame.
        output: The observation file to write (.npz, or .uvfits for one frame of an interferometer).
        cell: For an interferometer: the pixel size on the sky, such as 1arcsec, which the file then records.
        variable: The image's name, in a .mat or .npz file that has several.
        seed: The same seed gives the same noise.
        settings: transform, oversampling or kernel_width, as KEY=VALUE; repeat for more.
    """
    from sparsight.workflows.simulation import simulate_files

    level: float | Literal["usual"] = "usual" if snr is None else snr
    options = parse_settings(settings, simulate_files)
    with progress_callback("Simulating") as progress:
        done = simulate_files(
            images, output, instrument, snr=level, seed=seed, cell=cell, variable=variable, progress=progress, **options
        )

    groups = list(done.fitted.items())
    for note, names in groups[:_MAX_NOTES]:
        more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        say(f"{names[0]}{more}: {note}")
    others = sum(len(names) for _, names in groups[_MAX_NOTES:])
    if others:
        say(f"{counted(others, 'more image')} of other sizes: centre-cropped and resized in the same way")
    if done.instrument.photon_noise:
        noise = "with photon noise" if done.snr == math.inf else f"with photon noise, and more at {done.snr:g} dB"
    else:
        noise = "without noise" if done.snr == math.inf else f"at {done.snr:g} dB"
    say(f"Wrote {output}: {counted(done.frames, 'frame')} of {done.instrument.count:,} samples {noise}")
