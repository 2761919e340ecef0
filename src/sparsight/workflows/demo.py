"""The demonstration: three photographs, observed and then reconstructed by three methods."""

from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparsight.files.atomic import check_output, output_folder
from sparsight.files.figures import write_figure
from sparsight.files.images.input import fit_image, read_image
from sparsight.files.reading import PathLike
from sparsight.instruments.base import Instrument, require_grey
from sparsight.instruments.kinds import default_instrument
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.workflows.arguments import InstrumentSource, Progress, as_instrument, input_files, no_progress

# These are inside scikit-image's wheel; some of its other samples are downloaded on first use.
_PHOTOGRAPHS = ("astronaut.png", "camera.png", "coffee.png")
_METHODS = ("pseudo-inverse", "wiener", "wiener-net")
_TIMED_ROUNDS = 3


class Score(NamedTuple):
    """A method's score is its mean PSNR in dB, and its median time for one frame once it is set up."""

    method: str
    psnr: float
    seconds: float


def demo(
    output: PathLike = "demo",
    instrument: InstrumentSource | None = None,
    *,
    snr: float | None = None,
    device: str | None = None,
    progress: Progress = no_progress,
) -> dict[Path, list[Score]]:
    """Draw several methods' reconstructions of three photographs side by side, and return each figure's scores.

    The folder `output` gets demo.png. Without an `instrument` that shows SPIDER, and single-pixel.png shows a camera.
    `snr`, in dB, defaults to the instrument's `demo_snr`.
    """
    folder = Path(output)
    if instrument is None:
        shown = {folder / "demo.png": default_instrument(), folder / "single-pixel.png": SinglePixel(count=1024)}
    else:
        shown = {folder / "demo.png": as_instrument(instrument)}
    with output_folder(folder):
        for path in shown:
            check_output(path, input_files(instrument))
        return {path: _compare(each, snr, device, path, progress) for path, each in shown.items()}


def _compare(
    instrument: Instrument, snr: float | None, device: str | None, path: Path, progress: Progress
) -> list[Score]:
    from sparsight.methods.reconstructor import Reconstructor
    from sparsight.metrics import psnr
    from sparsight.physics.api import simulate
    from sparsight.plots.comparison import Column, comparison_figure
    from sparsight.workflows.instrument_plot import instrument_plot

    require_grey(instrument, "the demonstration")
    snr = instrument.demo_snr if snr is None else snr
    photographs = [read_image(str(files("skimage") / "data" / name)) for name in _PHOTOGRAPHS]
    truths = np.stack([fit_image(photograph, instrument.shape)[0] for photograph in photographs])
    frames = simulate(instrument, truths, snr, seed=0).values
    columns = []
    for done, method in enumerate(_METHODS):
        progress(done, len(_METHODS), f"{method} for {path.name}")
        imager = Reconstructor(instrument, method, device=device)
        # The first call gives the images, and warms the method up for the timed ones.
        result = imager(frames)
        seconds = np.median([imager(frame).seconds for _ in range(_TIMED_ROUNDS) for frame in frames])
        columns.append(Column(method, result.image, float(seconds), result.std))

    progress(len(_METHODS), len(_METHODS), f"drawing {path.name}")
    caption = (
        f"{instrument.count:,} {instrument.sample_name} at {snr:g} dB\n"
        f"for {truths.shape[1]}×{truths.shape[2]} pixels.\n\n"
        "No method is told the noise.\nScores are PSNR. Times are for\n"
        f"one frame, once set up ({imager.device.type.upper()})."
    )
    write_figure(path, comparison_figure(truths, columns, instrument_plot(instrument), caption))
    return [Score(column.method, float(psnr(column.images, truths).mean()), column.seconds) for column in columns]
