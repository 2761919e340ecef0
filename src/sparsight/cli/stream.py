"""`sparsight stream`."""

import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from sparsight.cli.console import counted, tell, warn
from sparsight.cli.options import DEFAULT_IMAGER, Flag, ImagerOptions, check_sigma
from sparsight.errors import InputError

if TYPE_CHECKING:
    from sparsight.data.result import Result
    from sparsight.live.loop import Figures

Place = Parameter(allow_leading_hyphen=True)
_SECONDS_PER_LINE = 5.0


def stream(
    *,
    source: Annotated[str | None, Place, Parameter(name=["--input", "-i"])] = None,
    output: Annotated[str | None, Place, Parameter(name=["--output", "-o"])] = None,
    imager: ImagerOptions = DEFAULT_IMAGER,
    sigma: float | None = None,
    latest: Flag = False,
    follow: Flag = False,
    frames: int | None = None,
    simulate: Flag = False,
    rate: float = 30.0,
    view: Flag = False,
    host: str = "127.0.0.1",
    port: int = 8737,
) -> None:
    """Turn frames into images as they come. Each is one .npy record.

    Args:
        source: A folder; a ZeroMQ address to connect to, or with @ in front to listen on; or - (the default).
        output: The same. The default is -, or nowhere with --view or --simulate.
        sigma: The noise of a sample. The default is an estimate from each frame.
        latest: Drop frames that a newer one has overtaken. By default none is lost, and the producer waits.
        follow: Keep watching an input folder for new files.
        frames: Stop after this many frames.
        simulate: Pan a photograph past the instrument (spider by default), in place of an input.
        rate: The most frames a second that --simulate makes; inf for no limit.
        view: Serve a live page.
        host: The address that the page listens on. Anyone who can reach it can watch.
        port: The page's port; 0 picks a free one.
    """
    from sparsight.instruments.spider import Spider
    from sparsight.live.endpoints import open_sink, open_source
    from sparsight.live.loop import Figures, pump

    if simulate and (source is not None or follow):
        raise InputError("--simulate makes its own frames: leave out --input and --follow")
    for name, number in (("rate", rate), ("frames", frames)):
        if number is not None and not number > 0:
            raise InputError(f"--{name} is {number}: give a number above 0")
    check_sigma(sigma)
    instrument = imager.named_instrument() or imager.model_instrument() or (Spider() if simulate else None)
    if instrument is None:
        raise InputError("frames say nothing of their instrument: give --instrument or a --model file")
    figures, viewer, warned, due = Figures(), None, set[str](), time.monotonic() + _SECONDS_PER_LINE

    def on_result(number: int, result: "Result") -> bool:
        nonlocal due
        if viewer is not None:
            viewer.show(number, result)
        for text in {text.rpartition(" on ")[0] for text in result.warnings} - warned:
            warned.add(text)
            warn(f"frame {number}: {text}")
        if time.monotonic() > due:
            tell(_summary(figures))
            warned.clear()
            due = time.monotonic() + _SECONDS_PER_LINE
        return frames is None or figures.frames < frames

    with ExitStack() as stack:
        arrivals = None if simulate else stack.enter_context(open_source(source or "-", follow))
        sink = None if output is None and (view or simulate) else stack.enter_context(open_sink(output or "-"))
        if view:
            try:
                from sparsight.live.viewer import serve
            except ImportError:
                raise InputError("--view needs FastAPI: run pip install 'sparsight[live]'") from None
            viewer = stack.enter_context(serve(host, port))
            tell(f"The live page is at {viewer.url}")
        reconstructor = imager.build(instrument, imager.device)
        if arrivals is None:
            from sparsight.live.panning import pan

            arrivals = pan(instrument, 30 if instrument.is_complex else 10, rate)
        tell(f"Ready: {reconstructor.method}, {instrument.count:,} samples a frame")
        try:
            pump(
                reconstructor,
                arrivals,
                sink,
                figures,
                sigma=sigma,
                latest=latest,
                read_ahead=not simulate,
                on_result=on_result,
                on_fault=warn,
            )
        except BrokenPipeError:
            warn("the reader of the images has gone")
        finally:
            tell(_summary(figures))
    if figures.bad and not figures.frames:
        raise InputError("every record was skipped: check the instrument, and that each frame is one .npy record")


def _summary(figures: "Figures") -> str:
    counts = f"{figures.dropped:,} dropped, {figures.bad:,} bad"
    if not figures.frames:
        return f"0 frames, {counts}"
    median, worst = (1000 * figures.latency(share) for share in (0.5, 0.99))
    return (
        f"{counted(figures.frames, 'frame')}, {figures.rate:,.1f} frames per second, {counts}; "
        f"latency: median {median:.3g} ms, 99th percentile {worst:.3g} ms"
    )
