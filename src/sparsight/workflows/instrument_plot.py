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
    if "u" in samples and "v" in samples:
        return _coverage(instrument, np.stack([samples["u"], samples["v"]], axis=1), frame)
    psf = getattr(instrument, "psf", None)
    if isinstance(psf, np.ndarray) and psf.ndim == 2:
        if frame is None or picture_shape(instrument) is None:
            return BlurPlot(psf, instrument.shape)
        return BlurPlot(psf, instrument.shape, frame.as_recorded.squeeze())
    return PatternPlot(_first_patterns(instrument), instrument.count, instrument.is_complex)


def _coverage(instrument: Instrument, uv: np.ndarray, frame: Observation | None) -> CoveragePlot:
    if frame is None:
        return CoveragePlot(uv, _dirty_beam(instrument, None, None))
    used = slice(None) if frame.flags is None else ~np.broadcast_to(frame.flags, frame.values.shape)[0]
    beam = _dirty_beam(instrument, frame.sigma, frame.flags)
    return CoveragePlot(uv[used], beam, np.abs(frame.values[0, used]), frame.sky)


def _dirty_beam(instrument: Instrument, sigma: np.ndarray | None, flags: np.ndarray | None) -> np.ndarray:
    """The dirty image of a point at the centre, with natural weights and a peak of 1."""
    from sparsight.methods.reconstructor import Reconstructor

    imager = Reconstructor(instrument, "dirty", device="cpu", check=False)
    assert imager.operator is not None
    point = np.zeros((1, *instrument.shape), np.float32)
    point[0, instrument.shape[0] // 2, instrument.shape[1] // 2] = 1
    beam = imager(imager.operator(point), sigma, flags).image[0]
    return beam / (np.abs(beam).max() or 1)


def _first_patterns(instrument: Instrument) -> np.ndarray:
    """The first rows of the operator as images, or their real parts."""
    count = min(PATTERNS_SHOWN, instrument.count)
    if isinstance(instrument, SinglePixel):
        # Its operator would need torch, and may need the whole matrix.
        return instrument.model_copy(update={"count": count}).matrix
    rows_per_sample = 2 if instrument.is_complex else 1
    return instrument.physics().patterns(count * rows_per_sample)[::rows_per_sample]
