"""What a reconstruction returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class Result:
    """Images (..., H, W) and how well they fit their data.

    `sigma`, `chi2`, `converged`, `fits` and `plausible` hold one entry per frame: plain values for one frame, else
    arrays with the values' leading axes. `sigma` is the noise that was given (its root mean square, if uneven) or
    estimated; `chi2` is the mean of |residual / sigma|² over unflagged samples. Both are NaN where the method neither
    was given a sigma nor estimates one. `fits` is false where the method found that no image explains the data.
    `seconds` is the time of the whole call. `plausible` is false where the data are unlike any that the instrument
    would give, or carry no image. It is None if they were not checked.

    An image that is only a weighted adjoint has its `weighting` and robustness. `sigma_source` says where sigma came
    from: "given", or the name of the estimator.

    With several channels `cube` is (..., channels, H, W), `image` is its mean, and the entries for each frame have a
    last axis of channels. `gains` and `outliers`, each (..., M), each frame's `offset`, and `notes` hold what was found
    in the data. They are None if the method does not look.
    """

    image: np.ndarray
    std: np.ndarray | None
    sigma: float | np.ndarray
    chi2: float | np.ndarray
    converged: bool | np.ndarray
    warnings: tuple[str, ...]
    seconds: float
    method: str
    fits: bool | np.ndarray = True
    plausible: bool | np.ndarray | None = None
    weighting: tuple[Literal["natural", "uniform", "robust"], float] | None = None
    sigma_source: str | None = None
    cube: np.ndarray | None = None
    gains: np.ndarray | None = None
    outliers: np.ndarray | None = None
    offset: float | np.ndarray | None = None
    notes: tuple[str, ...] | None = None


def fault_notes(fields: Mapping[str, Any]) -> tuple[str, ...]:
    """What the `outliers` and the `offset` among the fields of a `Result` amount to, in words."""
    if fields.get("offset") is None:
        return ()
    notes, outliers, offsets = [], np.ravel(fields["outliers"].sum(axis=-1)), np.ravel(fields["offset"])
    if frames := np.count_nonzero(outliers):
        notes.append(f"left out {outliers.sum():,} of the samples as outliers, in {frames} of {len(outliers)} frames")
    if frames := np.count_nonzero(offsets):
        typical = np.median(offsets[offsets != 0])
        notes.append(f"took an offset of {typical:.3g}, such as ambient light, from {frames} of {len(offsets)} frames")
    return tuple(notes)
