"""`sparsight demo`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sparsight.cli.console import progress_callback, say
from sparsight.cli.options import Device, OptionalSpec, Output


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
        snr: Signal-to-noise ratio in dB. The default is 10 for a single-pixel camera, and else 30.
    """
    from sparsight.workflows.demo import demo

    with progress_callback("Reconstructing") as progress:
        figures = demo(output, instrument, snr=snr, device=device, progress=progress)
    for path, scores in figures.items():
        for score in scores:
            say(f"{score.method:<15} {score.psnr:5.1f} dB {1000 * score.seconds:7.1f} ms a frame")
        say(f"Wrote {path}")
