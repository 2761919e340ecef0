"""A detector's raw readings become one value for each pattern here, with its noise and a report of what was found."""

from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.lab.clipping import find_clipped, replace_overloads, report_clipped
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.lab.pair_sums import FEWEST_PATTERNS, ROUNDING, Camera, Values, combine_pairs
from sparsight.files.lab.scans import Scans
from sparsight.files.recording import Recording, Report
from sparsight.instruments.learned import Learned
from sparsight.instruments.single_pixel import SinglePixel

# A program that fills an array of zeros leaves at least this many when it is stopped.
_FEWEST_ZEROS = 8
_FEWEST_BLANKS = 4


def correct(path: Path, scans: Scans, camera: Camera, options: LogOptions) -> Recording:
    """Average the repeats, remove the dark level and the drift, and combine the halves."""
    if not scans.readings.size:
        raise InputError(f"there are no values (shape {scans.readings.shape}): give at least one scan")
    report = Report(notes=list(scans.notes))
    readings = scans.readings.reshape(-1, scans.readings.shape[-1]).astype(np.float64)
    lengths = _usable_lengths(readings, camera, options.partial, report)
    # Scans of one length are corrected together, and only the last ones can be shorter.
    distinct = sorted(set(lengths[lengths > 0]), reverse=True)
    groups = [_correct_scans(readings[lengths == length, :length], camera, report) for length in distinct]
    values, sigma, flags = (np.concatenate(arrays) for arrays in zip(*groups, strict=True))
    if flags.all(axis=1).any():
        raise InputError(f"every reading of scan {flags.all(axis=1).argmax() + 1} is clipped: check the saturation")

    leading = scans.readings.shape[:-1] if lengths.all() else values.shape[:1]
    if options.average and len(values) > 1:
        report.note(f"averaged {len(values):,} scans, and took the noise from their scatter")
        values, sigma, flags = _averaged(values, flags)
        leading = ()
    sigma = np.where(sigma < ROUNDING * np.abs(values).mean(axis=1, keepdims=True), 0, sigma)
    # A fitted instrument's own errors add to the detector's noise.
    noise_is_known = not camera.from_pairs and np.isfinite(sigma).all()
    return Recording(
        path,
        camera,
        values.reshape(*leading, -1),
        sigma.reshape(*leading, -1) if noise_is_known else None,
        flags.reshape(*leading, -1) if flags.any() else None,
        notes=tuple(report.notes),
        warnings=tuple(report.warnings),
    )


def _usable_lengths(readings: np.ndarray, camera: Camera, partial: bool, report: Report) -> np.ndarray:
    """Count each scan's usable readings. A last scan that stopped before its first pattern was done has none."""
    full_length, repeats = readings.shape[1], camera.repeats or 1
    lengths = np.full(len(readings), full_length)
    if partial:
        lengths -= _trailing(np.isnan(readings))
    is_zero = readings[-1] == 0
    last_zeros = int(_trailing(is_zero))
    if last_zeros >= _FEWEST_ZEROS and is_zero.sum() - last_zeros <= (camera.blanks or 0) + 1:
        if partial:
            lengths[-1] -= last_zeros
        else:
            report.warn(
                f"its last {last_zeros:,} readings are 0: if the scan stopped early, use `reconstruct --partial`"
            )

    bad = np.isnan(readings) & (np.arange(full_length) < lengths[:, None])
    if bad.any():
        scan, place = np.argwhere(bad)[0]
        raise InputError(
            f"reading {place + 1:,} of scan {scan + 1:,} is NaN: correct it, or use "
            "`reconstruct --partial` if the scan stopped there"
        )
    is_outlasted = np.diff(lengths) > 0
    if is_outlasted.any():
        raise InputError(f"scan {is_outlasted.argmax() + 1:,} stops early but is not the last: remove it")

    lengths -= lengths % repeats
    _, negative_halves = camera.halves(camera.count)
    frames_for_one_pattern = negative_halves.start + 1 if camera.paired else 1
    shortest = camera.scan_length(0) + repeats * frames_for_one_pattern
    if lengths[0] < shortest:
        raise InputError("the scan stopped before any pattern had all its readings: record it again")
    if lengths[-1] < shortest:
        report.warn("the last scan stopped before any pattern had all its readings, and is left out")
    return np.where(lengths < shortest, 0, lengths)


def _trailing(marks: np.ndarray) -> np.ndarray:
    """Count the true elements at the end of the last axis. A row that is true throughout counts 0."""
    return marks[..., ::-1].argmin(axis=-1)


def _correct_scans(readings: np.ndarray, camera: Camera, report: Report) -> Values:
    """Correct scans (n, L) that all have the same length."""
    repeats, blanks = camera.repeats or 1, camera.blanks or 0
    frames, overloaded = replace_overloads(readings.reshape(len(readings), -1, repeats))
    if overloaded[:, :blanks].any() and camera.dark is None:
        raise InputError("a blank frame's reading is beyond the detector's range: give the dark level with --dark")
    blank, shown, overloaded = frames[:, :blanks], frames[:, blanks:], overloaded[:, blanks:]
    dark = _dark_level(blank, shown, camera, report)
    light = shown.mean(axis=2) - (0 if dark is None else dark)
    has_no_value = np.asarray(overloaded.any(axis=2))
    # The stand-ins for overloads would pass for a plateau.
    searched = np.where(overloaded, np.median(shown), shown) if has_no_value.any() else shown
    clipped_readings = find_clipped(searched.reshape(len(shown), -1), camera.saturation)
    clipped = has_no_value | clipped_readings.reshape(shown.shape).any(axis=2)
    sigma = np.full((len(shown), 1), np.nan)
    if repeats > 1:
        sigma = np.sqrt(np.where(has_no_value, 0, shown.var(axis=2, ddof=1)).mean(axis=1, keepdims=True) / repeats)

    walsh = camera.nominal.walsh if isinstance(camera, SinglePixel) else None
    is_white = np.zeros(camera.count, bool) if walsh is None else walsh.sum(axis=1) == 0
    if camera.paired:
        dark_error = None if dark is None else _dark_error(blank, camera)
        values, sigma, flags = combine_pairs(Values(light, sigma, clipped), camera, dark_error, is_white, report)
        has_no_value = has_no_value[:, camera.halves(camera.count)[0]][:, : values.shape[1]]
    else:
        report_clipped(clipped, 0, report)
        _check_signs(light, camera)
        # A model that was trained on pairs has seen its detector clip.
        values, flags = light, np.zeros_like(clipped) if camera.from_pairs else clipped
        if camera.readings == "positive" and (walsh is not None or camera.from_pairs):
            values, sigma = 2 * (light - _half_light(light, is_white[: light.shape[1]])), 2 * sigma

    measured = values.shape[1]
    is_white = is_white[:measured]
    # Nothing but the white pattern measures the mean brightness, so there a clipped value serves better than none.
    flags = flags & (has_no_value | ~is_white)
    if is_white.any() and ((values < -5 * np.nan_to_num(sigma)) & ~flags)[:, is_white].all():
        report.warn(
            "the pattern that is light all over reads below zero, so the image is a negative: check the detector's "
            "polarity, and that positive halves come first"
        )
    if measured < camera.count:
        report.warn(f"a scan stopped early, after {measured:,} of {camera.count:,} patterns")
    unmeasured = ((0, 0), (0, camera.count - measured))
    return Values(np.pad(values, unmeasured), sigma, np.pad(flags, unmeasured, constant_values=True))


def _dark_level(blank: np.ndarray, shown: np.ndarray, camera: Camera, report: Report) -> np.ndarray | float | None:
    """Return the stated dark level, or else each scan's own from its blank frames, (n, 1), or None if it is unknown."""
    if camera.dark is not None or not blank.size:
        return None if camera.readings == "differences" else camera.dark
    dark = blank.mean(axis=(1, 2))[:, None]
    report.note(f"removed a dark level of {np.median(dark):.4g}, from the blank frames")
    low, high = np.quantile(shown, [0.25, 0.75])
    if (camera.paired or camera.readings == "positive") and low < np.median(dark) < high:
        report.warn("the blank frames are as bright as the patterns: check that each scan starts with them")
    return dark


def _dark_error(blank: np.ndarray, camera: Camera) -> np.ndarray:
    """Return the standard error of a known dark level, (n, 1). It is NaN where the blank frames are too few to tell."""
    readings = blank.reshape(len(blank), -1)
    if camera.dark is not None or readings.shape[1] < _FEWEST_BLANKS:
        return np.full((len(blank), 1), np.nan if camera.dark is None else 0.0)
    return readings.std(axis=1, ddof=1, keepdims=True) / np.sqrt(readings.shape[1])


def _check_signs(light: np.ndarray, camera: Camera) -> None:
    """Readings of 0/1 patterns fit ±1 patterns perfectly, and the other way round, but give a wrong image."""
    if camera.readings is not None or isinstance(camera, Learned) or light.shape[1] < 2 * FEWEST_PATTERNS:
        return
    positive, negative = (light > 0).mean(), (light < 0).mean()
    if camera.balanced and max(positive, negative) > 0.97:
        raise InputError(
            "its readings have one sign, which ±1 patterns do not give: if only positive halves were shown, "
            "give --readings positive; for pairs, --readings interleaved or blocks; else --readings single"
        )
    if not camera.signed and 0.3 < negative < 0.7 and positive > 0:
        raise InputError(
            "its readings have both signs, which patterns without a sign do not give: if each is a pattern's "
            "reading less its inverse's, give --readings differences; else --readings single"
        )


def _half_light(light: np.ndarray, is_white: np.ndarray) -> np.ndarray:
    """Estimate what a pattern that lets half of the light through reads, (n, 1).

    An error in it is common to all the values and becomes a bright corner. So half of the white pattern's reading is
    used only where it agrees with the median reading, which has little noise and needs no dark level.
    """
    median = np.median(light, axis=1, keepdims=True)
    if not is_white.any():
        return median
    half = light[:, is_white] / 2
    if light.shape[1] < FEWEST_PATTERNS:
        return half
    # The standard error of a Gaussian's median is 1.86 times its median absolute deviation, over √M.
    error = 1.86 * np.median(np.abs(light - median), axis=1, keepdims=True) / np.sqrt(light.shape[1])
    return np.where(np.abs(half - median) <= 4 * error, half, median)


def _averaged(values: np.ndarray, flags: np.ndarray) -> Values:
    """Average the scans' unflagged values, and take their noise from the pooled variance about those means."""
    taken = (~flags).sum(axis=0, keepdims=True)
    mean = np.where(flags, 0, values).sum(axis=0, keepdims=True) / np.maximum(taken, 1)
    degrees_of_freedom = np.maximum(taken - 1, 0).sum()
    squares = np.square(np.where(flags, 0, values - mean)).sum()
    variance = squares / degrees_of_freedom if degrees_of_freedom else np.nan
    sigma = np.sqrt(variance / np.maximum(taken, 1))
    return Values(mean, sigma[:, :1] if np.ptp(taken) == 0 else sigma, taken == 0)
