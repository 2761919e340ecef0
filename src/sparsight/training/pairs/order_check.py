"""This check notices pairs that fall out of step part of the way through, as they do when a frame is dropped."""

import numpy as np

from sparsight.errors import TrainingError

_SHIFTS = (-1, 1, -2, 2, -3, 3)
# A run of pairs must prefer one neighbour by this many standard deviations of chance.
_SIGNIFICANCE = 4.5


def check_in_step(predicted: np.ndarray, targets: np.ndarray, places: np.ndarray) -> None:
    """Raise `TrainingError` if a run of predictions fit a neighbouring pair's target better than their own.

    Each row of `predicted` comes from a fit without its own pair, which stood at `places` in the recording.
    """
    order = places.argsort()
    places = places[order]
    predicted = predicted[order].reshape(len(order), -1).astype(np.float32, copy=False)
    targets = targets[order].reshape(len(order), -1).astype(np.float32, copy=False)
    own_errors = np.square(predicted - targets).sum(axis=1)
    for shift in _SHIFTS:
        # Held-out pairs leave gaps, so not every pair has a neighbour at this shift.
        _, rows, neighbours = np.intersect1d(places + shift, places, return_indices=True)
        neighbour_errors = np.square(predicted[rows] - targets[neighbours]).sum(axis=1)
        preference = np.log((own_errors[rows] + 1e-30) / (neighbour_errors + 1e-30)).clip(-1, 1)
        run = _greatest_run(preference)
        if preference[run].sum() > _SIGNIFICANCE * np.linalg.norm(preference[run]):
            first, last = places[rows[run]][[0, -1]] + 1
            raise TrainingError(
                f"from about pair {first:,} to {last:,}, measurements fit the image {abs(shift)} along better than "
                "their own, so the two are out of step: look for a missing or an extra frame near there"
            )


def _greatest_run(numbers: np.ndarray) -> slice:
    """The run of consecutive numbers with the greatest sum. It is empty if none is positive."""
    sums = np.concatenate([[0], numbers.cumsum()])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    return slice(int(sums[: end + 1].argmin()), end)
