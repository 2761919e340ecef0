"""Readings at the end of a detector's range."""

import numpy as np

_FULL_SCALES = [2**bits - 1 for bits in (8, 10, 12, 14, 15, 16, 23, 24)]
_PLATEAU = 3
_NEIGHBOURS = 8


def find_clipped(readings: np.ndarray, saturation: float | None) -> np.ndarray:
    """True for each of `readings` (n, L) that reaches `saturation`, or else sits on what looks like a limit.

    That is the log's highest value, or its lowest if negative, where it is a converter's full scale, or where one scan
    meets it far more often than the values next to it.
    """
    if saturation is not None:
        return readings >= saturation if saturation > 0 else readings <= saturation
    clipped = np.zeros(readings.shape, bool)
    for signed in (readings, -readings):
        if (top := signed.max()) > 0:
            at_top = signed == top
            counts = np.unique(signed[at_top.sum(axis=1).argmax()], return_counts=True)[1]
            if len(counts) > _NEIGHBOURS:
                plateau = counts[-1] >= _PLATEAU and counts[-1] > 2 * counts[-1 - _NEIGHBOURS : -1].max()
                clipped |= at_top & (plateau or top in _FULL_SCALES)
    return clipped
