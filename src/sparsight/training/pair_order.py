"""Noticing pairs that fall out of step part of the way through, as they do when a frame is dropped."""

import numpy as np

from sparsight.errors import TrainingError

_SHIFTS = (-1, 1, -2, 2, -3, 3)
# In standard deviations of a run's preference for one neighbour, were it chance.
_SURE = 4.5


def check_in_step(predicted: np.ndarray, targets: np.ndarray, places: np.ndarray) -> None:
    """Each row of `predicted` comes from a fit without its own pair, which stood at `places` in the recording."""
    order = places.argsort()
    predicted, targets, places = (each[order] for each in (predicted, targets, places))
    predicted, targets = (each.reshape(len(each), -1).astype(np.float32) for each in (predicted, targets))
    own = np.square(predicted - targets).sum(axis=1)
    for shift in _SHIFTS:
        other = np.searchsorted(places, places + shift).clip(max=len(places) - 1)
        known = np.flatnonzero(places[other] == places + shift)
        theirs = np.square(predicted[known] - targets[other[known]]).sum(axis=1)
        preference = np.log((own[known] + 1e-30) / (theirs + 1e-30)).clip(-1, 1)
        # The run of pairs with the greatest sum.
        sums = np.concatenate([[0], preference.cumsum()])
        end = int((sums - np.minimum.accumulate(sums)).argmax())
        start = int(sums[: end + 1].argmin())
        if sums[end] - sums[start] > _SURE * np.linalg.norm(preference[start:end]):
            raise TrainingError(
                f"from about pair {places[known[start]] + 1:,} to {places[known[end - 1]] + 1:,}, measurements fit the "
                f"image {abs(shift)} along better than their own, so the two are out of step: look for a missing or "
                "an extra frame near there"
            )
