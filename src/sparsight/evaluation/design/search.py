"""The search finds the baseline lengths with the lowest expected error, within the limits of the hardware."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy.optimize

from sparsight.evaluation.design.layouts import changed
from sparsight.instruments.spider import Spider
from sparsight.physics.fourier.forecast import Forecast

# Lengths are kept to 10 µm, and limits are tightened by that much so that rounding cannot break them.
_DIGITS = 5
# The first step is about this share of the spacing of the baselines.
_FIRST_STEP = 0.5


def optimise_baselines(spider: Spider, noise: float, rounds: int, report: Callable[[int], None]) -> Spider:
    """Search locally from `spider`, by sequential quadratic programming. Each round factorises one layout.

    No baseline exceeds the longest or falls below a lenslet's diameter, and nested pairs stay a diameter apart.
    """
    count, longest = spider.lenslets // 2, spider.longest_baseline
    # The solver works in units of the baselines' mean spacing.
    unit = longest / count
    shortest = (spider.lenslet_diameter + 10.0**-_DIGITS) / unit
    tried: list[tuple[float, Spider]] = []
    scale = 1.0

    def cost(lengths: np.ndarray) -> tuple[float, np.ndarray]:
        """The logarithm of the expected error and its gradient, scaled so that the first step has the wanted size."""
        nonlocal scale
        if len(tried) == rounds:
            raise StopIteration
        report(len(tried))
        layout = spider
        if tried:
            rounded = np.minimum((lengths * unit).round(_DIGITS), longest)
            layout = changed(spider, "the search", baselines=rounded.tolist())
        forecast = Forecast(layout, noise)
        slope = forecast.gradient()[layout.baseline_lengths.argsort()] * unit / forecast.error
        if not tried:
            scale = _FIRST_STEP / (np.abs(slope[: max(1, count - 1)]).max() + 1e-12)
        tried.append((forecast.error, layout))
        return scale * np.log(forecast.error), scale * slope

    gaps = [scipy.optimize.LinearConstraint(np.diff(np.eye(count), axis=0), 2 * shortest)] if count > 1 else []
    start, bounds = np.sort(spider.baseline_lengths) / unit, [(shortest, count)] * count
    with suppress(StopIteration):
        scipy.optimize.minimize(cost, start, jac=True, method="SLSQP", bounds=bounds, constraints=gaps, tol=1e-3)
    return min(tried, key=lambda each: each[0])[1]
