"""The pixel size and the field for a set of visibilities are chosen here."""

import math

import numpy as np
import scipy.fft

from sparsight.data.sky import ANGLES, angle_text, angle_unit
from sparsight.errors import InputError
from sparsight.files.telescope.visibilities import Visibilities
from sparsight.instruments.interferometer import BAND_EDGE

_PIXELS_PER_FRINGE = 4
_SIDES = (64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
# These serve only where no larger field is flat.
_SMALL_SIDES = (16, 24, 32, 48)
# More pixels than this for each sample only add unknowns, once the field has `_AMPLE` on a side.
_PIXELS_PER_SAMPLE, _AMPLE = 16, 256
# Baselines this much shorter than all the rest, as between dishes on one site, see only the total flux.
_GAP = 30
# In radians: the most that the w term may turn a phase at the middle of the field's edge, and the widest flat field.
_WORST_PHASE, _WIDEST = 0.5, 0.35
_SEARCH_SIDE, _SEARCH_SAMPLES = 2048, 200_000


def suggested_cell(data: Visibilities) -> float:
    """Suggest at least four pixels to the finest fringe, rounded down to a plain number."""
    longest = float(np.sqrt(np.square(data.uv).sum(axis=1).max()))
    if not longest:
        raise InputError("every u and v is zero: check the columns and their units")
    cell = 1 / (_PIXELS_PER_FRINGE * longest)
    unit = 1.0 if data.in_pixels else ANGLES[angle_unit(cell)]
    decade = unit * 10.0 ** math.floor(math.log10(cell / unit))
    return decade * max(step for step in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8) if step * decade <= cell * (1 + 1e-9))


def suggested_side(data: Visibilities, cell: float) -> int:
    """Suggest one and a half of the coarsest fringe while the sky is flat, or more to reach the brightest source."""
    for_fringe = 1.5 / (_shortest_baseline(data) * cell)
    for_samples = max(_AMPLE, math.sqrt(_PIXELS_PER_SAMPLE * len(data.uv)))
    flat_sides = [side for side in (*_SMALL_SIDES, *_SIDES) if side * cell <= _flat_field(data)]
    widest_flat = max(flat_sides, default=_SIDES[0])
    side = min(_rounded_up(min(for_fringe, for_samples)), widest_flat)
    distance = _outlying_peak(data, side * cell)
    return max(side, _rounded_up(2.5 * distance / cell)) if distance else side


def _rounded_up(wanted: float) -> int:
    return min((side for side in _SIDES if side >= wanted), default=_SIDES[-1])


def _shortest_baseline(data: Visibilities) -> float:
    """Baselines below a wide gap in length are passed over, unless they are most of them."""
    lengths = np.unique(np.hypot(*data.uv[:: len(data.uv) // _SEARCH_SAMPLES + 1].T))
    lengths = lengths[lengths > 0]
    gaps = np.flatnonzero(lengths[1:] > _GAP * lengths[:-1])
    if len(gaps) and gaps[-1] < len(lengths) / 2:
        return lengths[gaps[-1] + 1]
    return lengths.min(initial=np.inf)


def check_cell(data: Visibilities, cell: float, from_instrument: bool) -> None:
    """Refuse a pixel that is too coarse for the longest baseline."""

    def text(angle: float) -> str:
        return f"{angle:.3g}" if data.in_pixels else angle_text(angle)

    reach = float(np.abs(data.uv).max())
    if 2 * np.pi * cell * reach > BAND_EDGE:
        suggestion = text(suggested_cell(data)).replace(" ", "")
        remedy = "leave the instrument out" if from_instrument else f"try --cell {suggestion}"
        raise InputError(
            f"a pixel of {text(cell)} is too coarse for the longest baseline, which needs {text(0.499 / reach)} or "
            f"less: {remedy}"
        )


def width_fault(data: Visibilities, cell: float, shape: tuple[int, int]) -> str | None:
    """Describe the fault and its remedy, if the field is too wide for a flat sky."""
    field, widest = cell * max(shape), _flat_field(data)
    if field <= widest:
        return None
    remedy = "lower --size or --cell" if widest < _WIDEST else "lower --size or --cell, or check --uv-unit"
    if np.abs(data.uv).max() <= BAND_EDGE:
        remedy += "; for radians per pixel, give --uv-unit pixel"
    return f"a field of {angle_text(field)} is too wide for a flat sky, which holds to {angle_text(widest)}: {remedy}"


def _flat_field(data: Visibilities) -> float:
    """At an angle θ from the centre, the w term turns a phase by π w θ²."""
    return np.inf if data.in_pixels else min(_WIDEST, 2 * math.sqrt(_WORST_PHASE / (np.pi * data.depth + 1e-300)))


def _outlying_peak(data: Visibilities, field: float) -> float:
    """Find how far out, along an axis, a peak lies that outshines all within the `field`. Without one, return 0."""
    some = slice(None, None, len(data.uv) // _SEARCH_SAMPLES + 1)
    uv, weighted = data.uv[some], data.values[some] * np.square(data.sigma.min() / data.sigma[some])
    pixel = 1 / (3 * np.abs(uv).max())
    # Each sample goes to its nearest cell, which dims a source only near the edges of this wide, rough image.
    side = min(_SEARCH_SIDE, scipy.fft.next_fast_len(int(12 * field / pixel)))
    cells = np.round(uv * pixel * side).astype(np.int64) % side @ [1, side]
    grid = np.bincount(cells, weighted.real, side**2) + 1j * np.bincount(cells, weighted.imag, side**2)
    image = scipy.fft.fft2(grid.reshape(side, side).astype(np.complex64)).real
    offsets = np.abs(scipy.fft.fftfreq(side)) * side * pixel
    distances = np.maximum.outer(offsets, offsets)
    peak = np.unravel_index(image.argmax(), image.shape)
    # Sidelobes and noise rarely come near the sum of the amplitudes, as a compact source does.
    real = image[peak] > max(1.2 * image[distances < 0.45 * field].max(), 8 * image.std())
    return float(distances[peak]) if real else 0.0
