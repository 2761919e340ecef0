"""The flag table of a UVFITS file, AIPS FG, is applied here (AIPS Memo 117)."""

from typing import NamedTuple

import numpy as np
from astropy.io import fits

# The table's times are in single precision, which is good to this part of a day.
_TIME_TOLERANCE = 2e-7


class Rows(NamedTuple):
    """These are the facts by which a flag selects rows, each (rows,). `day` counts from the reference date."""

    day: np.ndarray
    first: np.ndarray
    second: np.ndarray
    subarray: np.ndarray
    source: np.ndarray
    setup: np.ndarray


def flagged_by_table(table: fits.FITS_rec, rows: Rows, shape: tuple[int, ...]) -> np.ndarray:
    """Mark the samples (rows, IFs, channels, Stokes codes) that the table flags. In any column, 0 stands for all."""
    flagged = np.zeros(shape, bool)
    order = np.argsort(rows.day)
    days = rows.day[order]
    names = ("TIME RANGE", "ANTS", "IFS", "CHANS", "PFLAGS", "SOURCE", "SUBARRAY", "FREQ ID")
    for times, antennas, bands, channels, hands, *numbers in zip(*(table[name] for name in names), strict=True):
        chosen = order
        if times.any():
            margins = _TIME_TOLERANCE * np.maximum(1, np.abs(times)) * [-1, 1]
            chosen = order[slice(*np.searchsorted(days, times + margins))]
        for number, own in zip(numbers, (rows.source, rows.subarray, rows.setup), strict=True):
            if number > 0:
                chosen = chosen[own[chosen] == number]
        for antenna in antennas[antennas > 0]:
            chosen = chosen[(rows.first[chosen] == antenna) | (rows.second[chosen] == antenna)]
        if antennas[0] == antennas[1] > 0:
            chosen = chosen[rows.first[chosen] == rows.second[chosen]]
        flagged[chosen, _span(bands), _span(channels)] |= hands[: shape[-1]].astype(bool)
    return flagged


def _span(ends: np.ndarray) -> slice:
    """Turn the first and the last number, which count from 1, into a slice."""
    return slice(max(ends[0] - 1, 0), ends[1] if ends[1] > 0 else None)
