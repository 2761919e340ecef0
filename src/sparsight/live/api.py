"""`stream`: frames in and images out, as they come."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, closing
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sparsight.data.result import Result
from sparsight.errors import InputError
from sparsight.files.reading import PathLike
from sparsight.instruments.base import Instrument, require_grey
from sparsight.instruments.kinds import default_instrument
from sparsight.live.batching import Record, reconstruct_records
from sparsight.live.endpoints import Sink, is_address, open_sink, open_source
from sparsight.live.panning import pan
from sparsight.live.totals import StreamTotals
from sparsight.methods.models import read_model
from sparsight.workflows.arguments import InstrumentSource, as_instrument, model_file

if TYPE_CHECKING:
    from sparsight.live.viewer import Viewer

_SECONDS_PER_REPORT = 5.0


def _ignore(*given: object) -> None:
    """This is the default callback, which does nothing."""


def stream(
    input: PathLike | Iterable[ArrayLike] | None = None,
    output: PathLike | None = None,
    instrument: InstrumentSource | None = None,
    method: str | None = None,
    model: PathLike | None = None,
    *,
    device: str | None = None,
    sigma: float | None = None,
    latest: bool = False,
    follow: bool = False,
    acknowledge: bool = False,
    frames: int | None = None,
    simulate: bool = False,
    rate: float = 30.0,
    view: bool = False,
    host: str = "127.0.0.1",
    port: int = 8737,
    on_result: Callable[[int, Result], object] = _ignore,
    on_note: Callable[[str], object] = _ignore,
    on_warning: Callable[[str], object] = _ignore,
    progress: Callable[[StreamTotals], object] = _ignore,
    **settings: Any,
) -> StreamTotals:
    """Reconstruct frames as they come, until they end, `frames` are done, or `on_result` returns False.

    `input` and `output` are a folder, a ZeroMQ address, or "-" for a standard stream. `input` may also be any iterable
    of frames, which is read ahead on another thread; `simulate` pans a photograph past the instrument in its place.
    `latest` drops frames that a newer one has overtaken, `follow` keeps watching a folder, and `view` serves a page.
    With `acknowledge`, a consumer asks a ZeroMQ output for each image, so that none is lost if it leaves.

    `on_result` gets each record's number and `Result`. Bad records are skipped, and go to `on_warning`. `on_note` gets
    the page's address and word that the method is ready. `progress` gets the totals every five seconds and at the end.
    Other keywords are the method's settings.
    """
    if simulate and (input is not None or follow):
        raise InputError("--simulate makes its own frames: leave out --input and --follow")
    if input is None and not simulate:
        raise InputError("there are no frames: give an input, or simulate=True")
    if acknowledge and not is_address(output):
        raise InputError("--acknowledge is for an output that is a ZeroMQ address: give one, or leave it out")
    for name, number in (("rate", rate), ("frames", frames)):
        if number is not None and not number > 0:
            raise InputError(f"--{name} is {number}: give a number above 0")
    if sigma is not None and not 0 <= sigma < math.inf:
        raise InputError(f"--sigma is {sigma}: give 0 or more, or leave it out")
    chosen = _choose_instrument(instrument, model, simulate)

    totals = StreamTotals()
    reporter = _Reporter(totals, on_warning, progress)
    with ExitStack() as stack:
        arrivals = pan(chosen, rate) if input is None else stack.enter_context(open_source(input, follow))
        sink: Sink = _ignore
        # The last report must follow the sink's end, which may find that its consumer has left.
        last_report = stack.enter_context(ExitStack())
        if output is not None:
            sink = stack.enter_context(open_sink(os.fspath(output), acknowledge, reporter.consumer_left))
        viewer = stack.enter_context(_serve(host, port)) if view else None
        if viewer is not None:
            on_note(f"The live page is at {viewer.url}")
        from sparsight.methods.reconstructor import Reconstructor

        imager = Reconstructor(chosen, method, model, device=device, **settings)
        on_note(f"Ready: {imager.method}, {chosen.count:,} samples a frame")
        batch_limit = 1 if latest or simulate else imager.frames_per_pass
        results = reconstruct_records(imager, arrivals, sigma, batch_limit, totals.drop if latest else None)
        last_report.callback(progress, totals)
        for record, result in stack.enter_context(closing(results)):
            if isinstance(result, InputError):
                reporter.skipped(record, result)
                continue
            try:
                sink(record.number, result.image)
            except BrokenPipeError:
                reporter.warn("the reader of the images has gone")
                break
            if viewer is not None:
                viewer.show(record.number, result)
            reporter.finished(record, result)
            answer = on_result(record.number, result)
            if answer is False or answer is np.False_ or (frames is not None and totals.frames >= frames):
                break
    if totals.bad and not totals.frames:
        raise InputError(f"every record was skipped, so check the instrument and the frames: {totals.warnings[-1]}")
    return totals


def _choose_instrument(given: InstrumentSource | None, model: PathLike | None, simulate: bool) -> Instrument:
    weights = model_file(model)
    if given is not None:
        instrument = as_instrument(given)
    elif weights is not None:
        instrument = read_model(weights).instrument
    elif simulate:
        instrument = default_instrument()
    else:
        raise InputError("frames say nothing of their instrument: give --instrument or a --model file")
    if simulate and instrument.from_pairs:
        raise InputError("an instrument that is known only from pairs cannot be simulated: leave out --simulate")
    if simulate:
        require_grey(instrument, "--simulate")
    return instrument


def _serve(host: str, port: int) -> AbstractContextManager["Viewer"]:
    try:
        from sparsight.live.viewer import serve
    except ImportError:
        raise InputError("--view needs FastAPI: run pip install 'sparsight[live]'") from None
    return serve(host, port)


class _Reporter:
    """A reporter keeps the totals and passes them on every few seconds. In between, a warning about data comes once."""

    def __init__(
        self, totals: StreamTotals, on_warning: Callable[[str], object], progress: Callable[[StreamTotals], object]
    ) -> None:
        self._totals, self._on_warning, self._progress = totals, on_warning, progress
        self._warned: set[str] = set()
        self._due = time.monotonic() + _SECONDS_PER_REPORT

    def warn(self, text: str) -> None:
        self._totals.warnings.append(text)
        self._on_warning(text)

    def skipped(self, record: Record, error: InputError) -> None:
        self._totals.bad += 1
        cause = str(error).removeprefix(f"{record.name}: ")
        self.warn(f"{record.name} is skipped: {cause}")

    def consumer_left(self, count: int, first: int, last: int) -> None:
        self._totals.unconfirmed += count
        self.warn(
            f"a consumer has left, and any of the {count:,} images numbered {first} to {last} that it had not taken "
            "are lost: use --acknowledge to lose none"
        )

    def finished(self, record: Record, result: Result) -> None:
        self._totals.add(math.prod(result.image.shape[:-2]), record.arrived)
        for warning in (*result.warnings, *(result.notes or ())):
            kind = re.sub(r"[\d,.+-]", "", warning)
            if kind not in self._warned:
                self._warned.add(kind)
                text = re.sub(r",? (on|in|from) 1 of 1 frames$", "", warning)
                self.warn(f"frame {record.number}: {text}")
        if time.monotonic() > self._due:
            self._progress(self._totals)
            self._warned.clear()
            self._due = time.monotonic() + _SECONDS_PER_REPORT
