"""Readings and pixels at the end of a detector's range are found here."""

import numpy as np

from sparsight.errors import InputError
from sparsight.files.recording import Report
from sparsight.files.tables.loggers import OVERLOAD

_FULL_SCALES = [2**bits - 1 for bits in (8, 10, 12, 14, 15, 16, 23, 24)]
# A plateau is a highest value that occurs this often, and twice as often as each of so many values below it.
_PLATEAU = 3
_NEIGHBOURS = 8


def find_clipped(readings: np.ndarray, saturation: float | None) -> np.ndarray:
    """Mark each of `readings` (n, L) that reaches `saturation`, or else sits on what looks like a limit.

    That is the log's highest value, or its lowest if negative, where it is a converter's full scale, or where one scan
    meets it far more often than the values next to it.
    """
    if saturation is not None:
        return readings >= saturation if saturation > 0 else readings <= saturation
    return _at_upper_limit(readings) | _at_upper_limit(-readings)


def replace_overloads(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put the highest or the lowest true reading in place of each that was beyond the range, and mark those."""
    # Single precision rounds the meter's mark.
    overloaded = np.abs(readings) >= 0.999 * OVERLOAD
    if not overloaded.any():
        return readings, overloaded
    if overloaded.all():
        raise InputError("every reading is beyond the detector's range: lower the light or the gain")
    return np.clip(readings, readings[~overloaded].min(), readings[~overloaded].max()), overloaded


def report_clipped(clipped: np.ndarray, restored: int, report: Report) -> None:
    """Warn of clipped readings, of which so many were `restored`."""
    count = int(clipped.sum())
    if not count:
        return
    if restored == count:
        fate = "restored from the pair sums"
    elif restored:
        fate = f"{restored:,} of them restored from the pair sums"
    else:
        fate = "not to be trusted"
    report.warn(
        f"{count:,} of {clipped.size:,} readings {'is' if count == 1 else 'are'} clipped ({fate}): lower the light or "
        "the gain, or state the detector's true limit with --saturation"
    )


def find_saturated(picture: np.ndarray, saturation: float | None) -> np.ndarray:
    """Mark each pixel of a picture that reaches `saturation`, or else sits on what looks like the sensor's limit.

    Only a sensor's counts are searched, which are whole numbers of more than 8 bits. In a photograph or a simulation,
    a flat top is usually a white area, and a true measurement.
    """
    if saturation is not None:
        return find_clipped(picture, saturation)
    top = picture.max()
    if top == 2**16 - 1:
        return picture == top
    if top > 255 and np.array_equal(picture, np.round(picture)):
        return _at_upper_limit(picture.reshape(1, -1)).reshape(picture.shape)
    return np.zeros(picture.shape, bool)


def _at_upper_limit(readings: np.ndarray) -> np.ndarray:
    top = readings.max()
    at_top = readings == top
    hits = at_top.sum(axis=1)
    if top > 0 and (top in _FULL_SCALES or hits.max() >= _PLATEAU):
        _, counts = np.unique(readings[hits.argmax()], return_counts=True)
        if len(counts) > _NEIGHBOURS and (top in _FULL_SCALES or counts[-1] > 2 * counts[-1 - _NEIGHBOURS : -1].max()):
            return at_top
    return np.zeros(readings.shape, bool)
