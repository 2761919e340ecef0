"""A pattern's two halves add up to the same light every time, so their sums show drift, noise, spikes and clipping."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from sparsight.errors import InputError
from sparsight.files.lab.clipping import report_clipped
from sparsight.files.recording import Report
from sparsight.instruments.learned import Learned
from sparsight.instruments.scan import Scan
from sparsight.instruments.single_pixel import SinglePixel

Camera = SinglePixel | Learned

# Fewer patterns than this say too little about noise, drift or the kind of reading.
FEWEST_PATTERNS = 16
# Noise or drift below this part of the values is rounding.
ROUNDING = 1e-6
_NOTABLE_DRIFT = 0.01
# These are the drift's highest degrees. Halves that lie half a scan apart show only its broad course.
_DEGREE_INTERLEAVED, _DEGREE_BLOCKS = 48, 3
_BASIS_ELEMENTS = 2**23
_PASSES = 4
_OUTLIER_SIGMAS = 5
_AGREEMENT_SIGMAS = 4
_MEDIAN_WINDOW = 9


class Values(NamedTuple):
    """These are scans' `values` and `flags` (n, M), and each scan's `sigma` (n, 1), or NaN where that is unknown."""

    values: np.ndarray
    sigma: np.ndarray
    flags: np.ndarray


def sums_are_steady(camera: Camera) -> bool:
    """Tell whether a pair's halves add up to the whole field. Those of grey patterns with a sign often do not."""
    if camera.drift is not None:
        return camera.drift
    if isinstance(camera, Learned) or isinstance(camera.patterns, str) or camera.patterns.min() >= 0:
        return True
    return bool(np.ptp(np.abs(camera.patterns)) == 0)


def unsteadiness(readings: np.ndarray) -> dict[str, float]:
    """For each way to pair one scan's readings, give the scatter of the sums over that of the differences."""
    pairs, ratios = len(readings) // 2, {}
    if pairs < FEWEST_PATTERNS // 2:
        return {}
    for pairing in ("interleaved", "blocks"):
        plus, minus = (readings[half] for half in Scan(readings=pairing).halves(pairs))
        of_sums, of_differences = np.abs(np.diff(plus + minus)).mean(), np.abs(np.diff(plus - minus)).mean()
        if of_differences > 0:
            ratios[pairing] = float(of_sums / of_differences)
    return ratios


def combine_pairs(
    frames: Values, camera: Camera, dark_error: np.ndarray | None, is_white: np.ndarray, report: Report
) -> Values:
    """Turn the readings of frames, flagged where they are clipped, into each pattern's positive half less its negative.

    `dark_error` (n, 1) is the standard error of the dark level, if that is known. `is_white` (M,) marks the pattern
    that is light all over.
    """
    dark_is_known = dark_error is not None
    light, clipped = frames.values, frames.flags
    plus_times, minus_times = (np.arange(light.shape[1])[half] for half in camera.halves(camera.count))
    pairs = len(minus_times)
    plus_times = plus_times[:pairs]
    plus, minus = light[:, plus_times], light[:, minus_times]
    plus_clipped, minus_clipped = clipped[:, plus_times], clipped[:, minus_times]
    unclipped = ~(plus_clipped | minus_clipped)
    if pairs < FEWEST_PATTERNS or not sums_are_steady(camera):
        report_clipped(clipped, 0, report)
        return Values(plus - minus, frames.sigma * np.sqrt(2), ~unclipped)
    if pairs == camera.count:
        _check_pairing(light[0], str(camera.readings))
    if dark_is_known and (np.median(plus + minus, axis=1) < 0).all():
        report.note("light lowers this detector's readings, so their sign was changed")
        plus, minus = -plus, -minus

    # Only a scan whose sums stand well above their noise shows its gain.
    total = np.median(plus + minus, axis=1, keepdims=True)
    is_lit = (total > 5 * _noise(plus + minus, unclipped))[:, 0] & (unclipped.mean(axis=1) > 0.5)
    if is_lit.any():
        plus_gain, minus_gain, total[is_lit] = fit_drift(
            plus[is_lit], minus[is_lit], plus_times, minus_times, unclipped[is_lit]
        )
        plus[is_lit] /= plus_gain
        minus[is_lit] /= minus_gain
        _report_drift(np.ptp(np.hstack([plus_gain, minus_gain]), axis=1).max(), camera, dark_is_known, report)
    sigma = _noise(plus + minus, unclipped)
    shortfall = total - plus - minus

    if camera.saturation is None:
        # One clipped reading makes no plateau, but it is the highest, and leaves its pair's sum short.
        is_short = shortfall > 6 * sigma + 1e-3 * np.abs(total)
        is_highest = np.abs(light) == np.abs(light).max()
        plus_clipped |= is_short & is_highest[:, plus_times]
        minus_clipped |= is_short & is_highest[:, minus_times]
    either_clipped = plus_clipped | minus_clipped
    is_spike = (np.abs(shortfall) > 8 * sigma + 0.02 * np.abs(total)) & is_lit[:, None] & ~either_clipped
    is_restored = (plus_clipped ^ minus_clipped) & is_lit[:, None]
    _report_spikes(is_spike, report)
    report_clipped(np.hstack([plus_clipped, minus_clipped]), int(is_restored.sum()), report)

    from_other_half = np.where(plus_clipped, total - 2 * minus, 2 * plus - total)
    differences = np.where(is_restored, from_other_half, plus - minus)
    # The white pattern is never left out, so there the usual sum stands in for a spike.
    differences = np.where(is_spike, np.where(is_white[:pairs], total, 0), differences)
    if is_white[:pairs].any():
        white, usable = is_white[:pairs].argmax(), ~(either_clipped | is_spike)
        if dark_error is None:
            # The white pattern's negative half is black. A detector that reads exactly 0 there has no dark level.
            dark_error = np.where(minus[:, [white]] == 0, 0, np.nan)
        differences[:, [white]] = _total_light(differences[:, [white]], plus + minus, usable, sigma, dark_error)
    return Values(differences, sigma, (either_clipped & ~is_restored) | is_spike)


def _total_light(
    white: np.ndarray, sums: np.ndarray, usable: np.ndarray, sigma: np.ndarray, dark_error: np.ndarray
) -> np.ndarray:
    """Weigh the white pattern's value (n, 1) against the mean pair sum, which measures the same light far more often.

    Stray light and a modulator's poor contrast add to the sums alone, so they are used only where the two agree.
    Nor are they used where `dark_error` is NaN.
    """
    count = np.maximum(usable.sum(axis=1, keepdims=True), 1)
    excess = np.where(usable, sums - white, 0).sum(axis=1, keepdims=True) / count
    variance = sigma**2 * (1 + 1 / count) + 4 * dark_error**2
    agrees = excess**2 < _AGREEMENT_SIGMAS**2 * variance
    return white + excess * np.divide(sigma**2, variance, out=np.zeros_like(white), where=agrees)


def fit_drift(
    plus: np.ndarray, minus: np.ndarray, plus_times: np.ndarray, minus_times: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a smooth gain g that makes `plus / g(plus_times) + minus / g(minus_times)` constant over the `usable` pairs.

    The halves (n, M) are free of dark, and their sums are well above zero. log g is a polynomial in time, whose degree
    the Bayesian information criterion chooses for each scan, so that a steady detector is left exactly as it is. This
    returns g at either half's times, (n, M), relative to the scan's start, and the sum at a gain of 1, (n, 1).
    """
    from scipy.ndimage import median_filter

    count = plus.shape[1]
    highest = _DEGREE_INTERLEAVED if minus_times[0] - plus_times[0] == 1 else _DEGREE_BLOCKS
    degree = min(highest, count // 8, int(2 * np.sqrt(count)), max(1, _BASIS_ELEMENTS // count))
    degrees = np.arange(degree + 1)
    plus_terms, minus_terms = (
        legvander(2 * times / minus_times[-1] - 1, degree) for times in (plus_times, minus_times)
    )
    basis, triangle = np.linalg.qr((plus_terms + minus_terms) / 2)

    log_plus_gain, log_minus_gain = np.zeros_like(plus), np.zeros_like(plus)
    log_total = np.log(np.median(plus + minus, axis=1, keepdims=True))
    for _ in range(_PASSES):
        sums = plus * np.exp(-log_plus_gain) + minus * np.exp(-log_minus_gain)
        residual = np.where(usable, np.log(np.maximum(sums, np.exp(log_total - 5))) - log_total, 0)
        # A polynomial would bend to one bad pair, most of all at its ends.
        local = median_filter(residual, (1, _MEDIAN_WINDOW), mode="mirror")
        residual = local + _without_outliers(np.where(usable, residual - local, 0))
        target = residual + (log_plus_gain + log_minus_gain) / 2

        projections = target @ basis
        unexplained = np.square(target).sum(axis=1, keepdims=True) - np.square(projections).cumsum(axis=1)
        criterion = count * np.log(np.maximum(unexplained / count, 1e-18)) + 2 * degrees * np.log(count)
        projections = np.where(degrees <= criterion.argmin(axis=1)[:, None], projections, 0)
        coefficients = np.linalg.solve(triangle, projections.T).T

        at_start = coefficients @ plus_terms[:1].T
        log_plus_gain = coefficients @ plus_terms.T - at_start
        log_minus_gain = coefficients @ minus_terms.T - at_start
        log_total = log_total + at_start
    return np.exp(log_plus_gain), np.exp(log_minus_gain), np.exp(log_total)


def _noise(sums: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Estimate the sigma of a sum, and so of a difference, (n, 1). Steps between neighbours ignore what drifts."""
    both = usable[:, 1:] & usable[:, :-1]
    steps = _without_outliers(np.where(both, np.diff(sums), 0))
    return np.sqrt(np.square(steps).sum(axis=1, keepdims=True) / (2 * np.maximum(both.sum(axis=1, keepdims=True), 1)))


def _without_outliers(errors: np.ndarray) -> np.ndarray:
    # Nine tenths of a Gaussian lie within 1.645 sigmas. A median would fail where a coarse converter gives mostly 0.
    limit = _OUTLIER_SIGMAS / 1.645 * np.quantile(np.abs(errors), 0.9, axis=1, keepdims=True)
    return np.where(np.abs(errors) > limit, 0, errors)


def _check_pairing(light: np.ndarray, stated: str) -> None:
    ratios, other = unsteadiness(light), "blocks" if stated == "interleaved" else "interleaved"
    if len(ratios) == 2 and ratios[stated] > 0.6 and ratios[other] < ratios[stated] / 3:
        raise InputError(
            f"its pair sums are steady when read as {other}, and not as {stated}: give --readings {other}, or "
            "--no-drift if the halves do not add up to the whole field"
        )


def _report_drift(span: float, camera: Camera, dark_is_known: bool, report: Report) -> None:
    text = f"corrected a gain drift of {100 * span:.2g} % from the pair sums"
    if span >= _NOTABLE_DRIFT:
        if not dark_is_known:
            text += "; a dark level would hide part of it, so add blank frames or give --dark"
        if camera.readings == "blocks":
            text += "; pairs in blocks show only its broad course, so interleave them if you can"
        report.warn(text)
    elif span > ROUNDING:
        report.note(text)


def _report_spikes(is_spike: np.ndarray, report: Report) -> None:
    if is_spike.any():
        count, (scan, pattern) = is_spike.sum(), np.argwhere(is_spike)[0]
        report.warn(
            f"{count:,} of {is_spike.size:,} pairs {'is' if count == 1 else 'are'} left out for a sum far from the "
            f"others', first pattern {pattern + 1:,} of scan {scan + 1:,}: look for a spike or a missed trigger"
        )
