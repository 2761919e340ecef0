"""The plot that suits an instrument: its uv coverage, its point spread function, or else its first patterns."""

import numpy as np

from sparsight.data.observation import Observation
from sparsight.files.picture_frames import picture_shape
from sparsight.instruments.base import Instrument
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.plots.blur import BlurPlot
from sparsight.plots.comparison import InstrumentPlot
from sparsight.plots.coverage import CoveragePlot
from sparsight.plots.patterns import PATTERNS_SHOWN, PatternPlot


def instrument_plot(instrument: Instrument, frame: Observation | None = None) -> InstrumentPlot:
    """Choose the plot and compute its arrays. A `frame`, (1, M), adds its own values, flags and sigmas."""
    samples = instrument.samples()
    if instrument.is_complex and "u" in samples and "v" in samples:
        return _coverage(instrument, np.stack([samples["u"], samples["v"]], axis=1), frame)
    psf = getattr(instrument, "psf", None)
    if isinstance(psf, np.ndarray) and psf.ndim == 2:
        if frame is None or picture_shape(instrument) is None:
            return BlurPlot(psf, instrument.shape)
        return BlurPlot(psf, instrument.shape, frame.as_recorded.squeeze())
    return PatternPlot(_first_patterns(instrument), instrument.count, instrument.is_complex)


def _coverage(instrument: Instrument, uv: np.ndarray, frame: Observation | None) -> CoveragePlot:
    from sparsight.methods.classical.adjoint import psf

    if frame is None:
        return CoveragePlot(uv, psf(instrument))
    sigma, flags = (
        None if each is None else np.broadcast_to(each, frame.values.shape)[0] for each in (frame.sigma, frame.flags)
    )
    used = slice(None) if flags is None else ~flags
    return CoveragePlot(uv[used], psf(instrument, sigma, flags), np.abs(frame.values[0, used]), frame.sky)


def _first_patterns(instrument: Instrument) -> np.ndarray:
    """The first rows of the operator as images, or their real parts."""
    count = min(PATTERNS_SHOWN, instrument.count)
    if isinstance(instrument, SinglePixel):
        # Its operator would need torch, and may need the whole matrix.
        return instrument.model_copy(update={"count": count}).matrix
    rows_per_sample = 2 if instrument.is_complex else 1
    return instrument.physics().patterns(count * rows_per_sample)[::rows_per_sample]
