"""`sparsight demo`."""

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from sparsight.cli.console import progress, say
from sparsight.cli.options import Device, OptionalSpec, Output

if TYPE_CHECKING:
    from sparsight.instruments.base import Instrument

# These are inside scikit-image's wheel; some of its other samples are downloaded on first use.
_PHOTOGRAPHS = ("astronaut.png", "camera.png", "coffee.png")
_METHODS = ("pseudo-inverse", "wiener", "wiener-net")
_TIMED_ROUNDS = 3


def demo(
    *,
    output: Output = Path("demo"),
    instrument: OptionalSpec = None,
    snr: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None,
    device: Device = None,
) -> None:
    """Observe three photographs with SPIDER and with a single-pixel camera, and draw the reconstructions side by side.

    Args:
        output: The folder for demo.png and single-pixel.png; it is made if need be. With --instrument, only demo.png.
        snr: Signal-to-noise ratio in dB. The default is 30 for an interferometer, and 10 for a camera.
    """
    from sparsight.files.atomic import check_output, output_folder
    from sparsight.files.instrument_spec import instrument_files, read_instrument
    from sparsight.instruments.single_pixel import SinglePixel
    from sparsight.instruments.spider import Spider

    shown: dict[Path, Instrument] = {
        output / "demo.png": Spider() if instrument is None else read_instrument(instrument)
    }
    if instrument is None:
        shown[output / "single-pixel.png"] = SinglePixel(count=1024)
    with output_folder(output):
        for path in shown:
            check_output(path, [] if instrument is None else instrument_files(instrument))
        for path, chosen in shown.items():
            _compare(chosen, (30 if chosen.is_complex else 10) if snr is None else snr, device, path)
            say(f"Wrote {path}")


def _compare(instrument: "Instrument", snr: float, device: str | None, path: Path) -> None:
    import numpy as np

    from sparsight.files.figures import write_figure
    from sparsight.files.images.input import fit_image, read_image
    from sparsight.methods.classical.adjoint import psf
    from sparsight.methods.reconstructor import Reconstructor
    from sparsight.metrics import psnr
    from sparsight.physics.simulate import simulate
    from sparsight.plots.comparison import Column, comparison_figure

    photographs = [read_image(str(files("skimage") / "data" / name)) for name in _PHOTOGRAPHS]
    truths = np.stack([fit_image(photograph, instrument.shape)[0] for photograph in photographs])
    frames = simulate(instrument, truths, snr, seed=0).values
    columns: list[Column] = []
    with progress("Reconstructing", len(_METHODS)) as update:
        for method in _METHODS:
            update(len(columns), method)
            imager = Reconstructor(instrument, method, device=device)
            # The first call gives the images, and warms the method up for the timed ones.
            result = imager(frames)
            seconds = np.median([imager(frame).seconds for _ in range(_TIMED_ROUNDS) for frame in frames])
            columns.append(Column(method, result.image, float(seconds), result.std))

    noun, spread = ("visibilities", psf(instrument)) if instrument.is_complex else ("readings", None)
    caption = (
        f"{instrument.count:,} {noun} at {snr:g} dB\nfor {truths.shape[1]}×{truths.shape[2]} pixels.\n\n"
        "No method is told the noise.\nScores are PSNR. Times are for\n"
        f"one frame, once set up ({imager.device.type.upper()})."
    )
    write_figure(path, comparison_figure(truths, columns, instrument, spread, caption))
    for column in columns:
        say(f"{column.method:<15} {psnr(column.images, truths).mean():5.1f} dB {1000 * column.seconds:7.1f} ms a frame")
