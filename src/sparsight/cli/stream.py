"""`sparsight stream`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from sparsight.cli.console import counted, tell, warn
from sparsight.cli.options import DEFAULT_IMAGER, Flag, ImagerOptions

if TYPE_CHECKING:
    from sparsight.live.totals import StreamTotals

Place = Parameter(allow_leading_hyphen=True)


def stream(
    *,
    source: Annotated[str | None, Place, Parameter(name=["--input", "-i"])] = None,
    output: Annotated[str | None, Place, Parameter(name=["--output", "-o"])] = None,
    imager: ImagerOptions = DEFAULT_IMAGER,
    sigma: float | None = None,
    latest: Flag = False,
    follow: Flag = False,
    acknowledge: Flag = False,
    frames: int | None = None,
    simulate: Flag = False,
    rate: float = 30.0,
    view: Flag = False,
    host: str = "127.0.0.1",
    port: int = 8737,
) -> int:
    """Turn frames into images as they come. Each is one .npy record.

    Args:
        source: A folder; a ZeroMQ address to connect to, or with @ in front to listen on; or - (the default).
        output: The same. The default is -, or nowhere with --view or --simulate.
        sigma: The noise of a sample. The default is an estimate from each frame.
        latest: Drop frames that a newer one has overtaken. By default the producer waits.
        follow: Keep watching an input folder for new files.
        acknowledge: Let a ZeroMQ consumer ask for each image with a REQ socket, so that none is lost if it leaves.
        frames: Stop after this many frames.
        simulate: Pan a photograph past the instrument (spider by default), in place of an input.
        rate: The most frames a second that --simulate makes; inf for no limit.
        view: Serve a live page.
        host: The address that the page listens on. Anyone who can reach it can watch.
        port: The page's port; 0 picks a free one.
    """
    from sparsight.live.api import stream

    if source is None and not simulate:
        source = "-"
    if output is None and not (view or simulate):
        output = "-"
    totals = stream(
        source,
        output,
        sigma=sigma,
        latest=latest,
        follow=follow,
        acknowledge=acknowledge,
        frames=frames,
        simulate=simulate,
        rate=rate,
        view=view,
        host=host,
        port=port,
        on_note=tell,
        on_warning=warn,
        progress=lambda totals: tell(_summary(totals)),
        **imager.keywords(stream),
    )
    return 3 if totals.unconfirmed and not latest else 0


def _summary(totals: "StreamTotals") -> str:
    counts = f"{totals.dropped:,} dropped, {totals.bad:,} bad"
    if totals.unconfirmed:
        counts += f", up to {totals.unconfirmed:,} lost"
    if not totals.frames:
        return f"0 frames, {counts}"
    median, worst = (1000 * totals.latency(share) for share in (0.5, 0.99))
    return (
        f"{counted(totals.frames, 'frame')}, {totals.rate:,.1f} frames per second, {counts}; "
        f"latency: median {median:.3g} ms, 99th percentile {worst:.3g} ms"
    )
