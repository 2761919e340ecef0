"""Noticing pairs that fall out of step part of the way through, as they do when a frame is dropped."""

import numpy as np

from sparsight.errors import TrainingError

_SHIFTS = (-1, 1, -2, 2, -3, 3)
# Chance all but never gives this many clear preferences for one neighbour among this many pairs in a row.
_RUN, _WINDOW, _CLEAR = 11, 12, 0.7


def check_in_step(predicted: np.ndarray, targets: np.ndarray, places: np.ndarray) -> None:
    """Each row of `predicted` comes from a fit without its own pair, which stood at `places` in the recording."""
    order = places.argsort()
    predicted, targets, places = (each[order] for each in (predicted, targets, places))
    predicted, targets = (each.reshape(len(each), -1).astype(np.float32) for each in (predicted, targets))
    own = np.square(predicted - targets).sum(axis=1)
    for shift in _SHIFTS:
        other = np.searchsorted(places, places + shift).clip(max=len(places) - 1)
        known = np.flatnonzero(places[other] == places + shift)
        closer = np.square(predicted[known] - targets[other[known]]).sum(axis=1) < _CLEAR * own[known]
        if len(known) >= _WINDOW and (runs := np.convolve(closer, np.ones(_WINDOW), "valid") >= _RUN).any():
            first, last = places[known[np.flatnonzero(runs)[[0, -1]] + [0, _WINDOW - 1]]] + 1
            raise TrainingError(
                f"from about pair {first:,} to {last:,}, measurements fit the image {abs(shift)} along better than "
                "their own, so the two are out of step: look for a missing or an extra frame near there"
            )
