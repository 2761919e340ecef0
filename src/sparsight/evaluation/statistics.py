"""Means over images with their confidence intervals, and paired differences between methods."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import stdtr, stdtrit

from sparsight.evaluation.table import Table

METRICS = ("psnr", "ssim", "rmse", "chi2")
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Mean:
    """The mean of `count` finite values, its Student's t interval, and the two-sided p-value against a mean of zero.

    What too few values leave undefined is NaN. `infinite` values are counted apart; if there are no others, so is the
    mean infinite.
    """

    mean: float
    low: float
    high: float
    p: float
    count: int
    infinite: int

    @classmethod
    def of(cls, values: np.ndarray) -> "Mean":
        finite, infinite = values[np.isfinite(values)], values[np.isinf(values)]
        count = len(finite)
        if count < 2:
            mean = finite[0] if count else infinite[0] if len(set(infinite)) == 1 else math.nan
            return cls(float(mean), math.nan, math.nan, math.nan, count, len(infinite))
        mean, error = float(finite.mean()), float(finite.std(ddof=1)) / math.sqrt(count)
        reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * error
        p = 2 * float(stdtr(count - 1, -abs(mean) / error)) if error else float(mean == 0)
        return cls(mean, mean - reach, mean + reach, p, count, len(infinite))


@dataclass(frozen=True)
class Summary:
    """A method at a noise level. `seconds` is the median for a frame, and the calls are means."""

    method: str
    snr: float
    psnr: Mean
    ssim: Mean
    rmse: Mean
    chi2: Mean
    coverage: Mean
    seconds: float
    forward_calls: float
    adjoint_calls: float
    converged: int


@dataclass(frozen=True)
class Difference:
    """`method` minus `against`, image by image. `wins` counts the images on which its PSNR is the higher."""

    method: str
    against: str
    snr: float
    psnr: Mean
    ssim: Mean
    rmse: Mean
    chi2: Mean
    wins: int


def summarise(table: Table) -> list[Summary]:
    return [
        Summary(
            label,
            snr,
            **{name: Mean.of(rows[name]) for name in (*METRICS, "coverage")},
            seconds=float(np.median(rows["seconds"])),
            forward_calls=float(rows["forward_calls"].mean()),
            adjoint_calls=float(rows["adjoint_calls"].mean()),
            converged=int(rows["converged"].sum()),
        )
        for level, snr in enumerate(table.levels)
        for label, rows in zip(table.labels, table.scores[:, level].T, strict=True)
    ]


def compare(table: Table) -> list[Difference]:
    """Every pair of methods at every level, the later minus the earlier."""
    found = []
    for level, snr in enumerate(table.levels):
        for (against, first), (method, second) in combinations(
            zip(table.labels, table.scores[:, level].T, strict=True), 2
        ):
            with np.errstate(invalid="ignore"):
                means = {name: Mean.of(second[name] - first[name]) for name in METRICS}
            found.append(Difference(method, against, snr, **means, wins=int((second["psnr"] > first["psnr"]).sum())))
    return found
