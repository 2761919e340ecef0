"""The baseline lengths with the lowest expected error, within the limits of the hardware."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy.optimize

from sparsight.evaluation.design.forecast import Forecast
from sparsight.evaluation.design.layouts import changed
from sparsight.instruments.spider import Spider

# Lengths are kept to 10 µm, and limits are tightened by that much so that rounding cannot break them.
_DIGITS = 5
# The first step is about this share of the spacing of the baselines.
_FIRST_STEP = 0.5


def optimise_baselines(spider: Spider, noise: float, rounds: int, report: Callable[[int], None]) -> Spider:
    """A local search from `spider`, by sequential quadratic programming. Each round factorises one layout.

    No baseline exceeds the longest or falls below a lenslet's diameter, and nested pairs stay a diameter apart.
    """
    count, longest, least = spider.lenslets // 2, spider.longest_baseline, spider.lenslet_diameter + 10.0**-_DIGITS
    unit, tried = longest / count, list[tuple[float, Spider]]()
    scale: list[float] = []

    def cost(lengths: np.ndarray) -> tuple[float, np.ndarray]:
        if len(tried) == rounds:
            raise StopIteration
        report(len(tried))
        listed = np.minimum((lengths * unit).round(_DIGITS), longest).tolist()
        forecast = Forecast(layout := changed(spider, "the search", baselines=listed) if tried else spider, noise)
        tried.append((forecast.error, layout))
        slope = forecast.gradient()[layout.baseline_lengths.argsort()] * unit / forecast.error
        scale[:] = scale or [_FIRST_STEP / (np.abs(slope[: max(1, count - 1)]).max() + 1e-12)]
        return scale[0] * np.log(forecast.error), scale[0] * slope

    gaps = [scipy.optimize.LinearConstraint(np.diff(np.eye(count), axis=0), 2 * least / unit)] if count > 1 else []
    start, bounds = np.sort(spider.baseline_lengths) / unit, [(least / unit, count)] * count
    with suppress(StopIteration):
        scipy.optimize.minimize(cost, start, jac=True, method="SLSQP", bounds=bounds, constraints=gaps, tol=1e-3)
    return min(tried, key=lambda each: each[0])[1]
