"""The statistics of scores are means over images with confidence intervals, and paired differences."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from sparsight.evaluation.score_table import METRICS, SCORES

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Mean:
    """This is the mean of `count` finite values, with its Student's t interval and its two-sided p-value against zero.

    What too few values leave undefined is NaN. `infinite` values are counted apart; if there are no others, the mean
    is infinite too.
    """

    mean: float
    low: float
    high: float
    p: float
    count: int
    infinite: int

    @classmethod
    def of(cls, given: ArrayLike) -> "Mean":
        values = np.asarray(given, float)
        finite, infinite = values[np.isfinite(values)], values[np.isinf(values)]
        counts = len(finite), len(infinite)
        if len(finite) == 0:
            mean = float(infinite[0]) if len(set(infinite)) == 1 else math.nan
            return cls(mean, math.nan, math.nan, math.nan, *counts)
        mean = float(finite.mean())
        if len(finite) == 1:
            return cls(mean, math.nan, math.nan, math.nan, *counts)
        standard_error = finite.std(ddof=1) / math.sqrt(len(finite))
        if np.ptp(finite) == 0 or standard_error == 0:
            return cls(mean, mean, mean, float(mean == 0), *counts)
        # scipy.stats has this test too, but is slow to import.
        freedom = len(finite) - 1
        margin = float(special.stdtrit(freedom, (1 + CONFIDENCE) / 2) * standard_error)
        p = float(2 * special.stdtr(freedom, -abs(mean) / standard_error))
        return cls(mean, mean - margin, mean + margin, p, *counts)


@dataclass(frozen=True, eq=False)
class Scored:
    """These are the `scores` of one method in one case, with a row for each image."""

    scores: pd.DataFrame

    def mean(self, metric: str, against: "Scored | None" = None) -> Mean:
        """The mean of a metric, or of its difference, image by image, from that of other scores."""
        values = self.scores[metric].to_numpy()
        if against is None:
            return Mean.of(values)
        with np.errstate(invalid="ignore"):
            return Mean.of(values - against.scores[metric].to_numpy())


@dataclass(frozen=True)
class Summary:
    """A summary describes one method at one noise level. `seconds` is the median for a frame; the calls are means."""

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
    """A difference is `method` minus `against`, image by image. `wins` counts the images where its PSNR is higher."""

    method: str
    against: str
    snr: float
    psnr: Mean
    ssim: Mean
    rmse: Mean
    chi2: Mean
    wins: int


def summarise(scores: pd.DataFrame) -> list[Summary]:
    """Summarise each method at each level, in the table's order."""
    return [
        Summary(
            method,
            float(snr),
            **{name: Mean.of(rows[name]) for name in SCORES},
            seconds=float(rows["seconds"].median()),
            forward_calls=float(rows["forward_calls"].mean()),
            adjoint_calls=float(rows["adjoint_calls"].mean()),
            converged=int(rows["converged"].sum()),
        )
        for (snr, method), rows in scores.groupby(["snr", "method"], sort=False)
    ]


def compare(scores: pd.DataFrame) -> list[Difference]:
    """Compare every pair of methods at every level, the later minus the earlier."""
    found = []
    for snr, level in scores.groupby("snr"):
        for (against, first), (method, second) in combinations(level.groupby("method", sort=False), 2):
            means = {name: Scored(second).mean(name, Scored(first)) for name in METRICS}
            wins = np.count_nonzero(second["psnr"].to_numpy() > first["psnr"].to_numpy())
            found.append(Difference(method, against, float(snr), **means, wins=int(wins)))
    return found
