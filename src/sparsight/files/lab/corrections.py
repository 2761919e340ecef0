"""From a detector's raw readings to one value for each pattern, with its noise and what was found on the way."""

from dataclasses import dataclass, field

import numpy as np

from sparsight.errors import InputError
from sparsight.files.lab.clipping import find_clipped
from sparsight.files.lab.gain_drift import fit_drift, scatter
from sparsight.files.lab.log_layout import Scans, steadiness
from sparsight.files.lab.log_options import LogOptions
from sparsight.instruments.learned import Learned
from sparsight.instruments.single_pixel import SinglePixel

# Fewer patterns than this say too little about noise, drift or the kind of reading.
_TELLING = 16
_NOTABLE_DRIFT = 0.01
# Noise below this part of the values is rounding.
_ROUNDING = 1e-6


@dataclass(eq=False)
class Prepared:
    """`values` and `flags` (..., M), and each frame's `sigma` (..., 1) where the log shows it."""

    values: np.ndarray
    sigma: np.ndarray | None = None
    flags: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def prepare(scans: Scans, camera: SinglePixel | Learned, options: LogOptions) -> Prepared:
    """Average repeats, remove the dark level and the drift, and combine the halves."""
    work = _Preparation(camera, list(scans.notes))
    readings = scans.readings.reshape(-1, scans.readings.shape[-1]).astype(np.float64)
    reached = work.reached(readings, options.partial)
    parts = [work.run(readings[reached == stop, :stop]) for stop in sorted(set(reached[reached > 0]), reverse=True)]
    values, sigma, flags = (np.concatenate(each) for each in zip(*parts, strict=True))
    if flags.all(axis=1).any():
        raise InputError(f"every reading of scan {flags.all(axis=1).argmax() + 1} is clipped: check the saturation")
    leading = scans.readings.shape[:-1] if reached.all() else values.shape[:1]
    if options.average and len(values) > 1:
        work.notes.append(f"averaged {len(values):,} scans, and took the noise from their scatter")
        values, sigma, flags, leading = *_averaged(values, flags), ()
    sigma = np.where(sigma < _ROUNDING * np.abs(values).mean(axis=1, keepdims=True), 0, sigma)
    # A fitted instrument's own errors add to the detector's noise.
    known = isinstance(camera, SinglePixel) and np.isfinite(sigma).all()
    return Prepared(
        values.reshape(*leading, -1),
        sigma.reshape(*leading, -1) if known else None,
        flags.reshape(*leading, -1) if flags.any() else None,
        list(dict.fromkeys(work.notes)),
        list(dict.fromkeys(work.warnings)),
    )


def sums_are_steady(camera: SinglePixel | Learned) -> bool:
    """Whether a pair's halves add up to the whole field. Those of grey patterns with a sign often do not."""
    if camera.drift is not None:
        return camera.drift
    if isinstance(camera, Learned) or isinstance(camera.patterns, str) or camera.patterns.min() >= 0:
        return True
    return bool(np.ptp(np.abs(camera.patterns)) == 0)


def _averaged(values: np.ndarray, flags: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    taken = (~flags).sum(axis=0, keepdims=True)
    mean = np.where(flags, 0, values).sum(axis=0, keepdims=True) / np.maximum(taken, 1)
    freedom = np.maximum(taken - 1, 0).sum()
    variance = np.square(np.where(flags, 0, values - mean)).sum() / freedom if freedom else np.nan
    sigma = np.sqrt(variance / np.maximum(taken, 1))
    return mean, sigma[:, :1] if np.ptp(taken) == 0 else sigma, taken == 0


class _Preparation:
    def __init__(self, camera: SinglePixel | Learned, notes: list[str]) -> None:
        self.camera, self.notes = camera, notes
        self.warnings: list[str] = []
        walsh = camera.nominal.walsh if isinstance(camera, SinglePixel) else None
        self._hadamard = walsh is not None
        # The pattern that is light all over.
        self._white: np.ndarray = np.zeros(camera.count, bool) if walsh is None else walsh.sum(axis=1) == 0

    def reached(self, readings: np.ndarray, partial: bool) -> np.ndarray:
        """How many readings of each scan count: 0 for a last one that stopped before its first pattern was done."""
        length, camera = readings.shape[1], self.camera
        reached = length - np.isnan(readings)[:, ::-1].argmin(axis=1) if partial else np.full(len(readings), length)
        # A program that fills an array of zeros leaves those when it is stopped.
        zeros = int((readings[-1, ::-1] == 0).argmin())
        if zeros >= _TELLING / 2 and np.count_nonzero(readings[-1] == 0) - zeros <= (camera.blanks or 0) + 1:
            if partial:
                reached[-1] -= zeros
            else:
                self.warnings.append(
                    f"its last {zeros:,} readings are 0: if the scan stopped early, use `reconstruct --partial`"
                )
        if (bad := ~np.isfinite(readings) & (np.arange(length) < reached[:, None])).any():
            scan, place = divmod(int(bad.argmax()), length)
            raise InputError(
                f"reading {place + 1:,} of scan {scan + 1:,} is NaN or infinite: correct it, or use "
                "`reconstruct --partial` if the scan stopped there"
            )
        if (np.diff(reached) > 0).any():
            raise InputError(f"scan {(np.diff(reached) > 0).argmax() + 1:,} stops early but is not the last: remove it")
        reached -= reached % (camera.repeats or 1)
        first = camera.scan_length(0) + (camera.repeats or 1) * (
            camera.halves(camera.count)[1].start * camera.paired + 1
        )
        if reached[0] < first:
            raise InputError("the scan stopped before any pattern had all its readings: record it again")
        if reached[-1] < first:
            self.warnings.append("the last scan stopped before any pattern had all its readings, and is left out")
        return np.where(reached < first, 0, reached)

    def run(self, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values (n, M), sigma (n, 1) or NaN, and flags (n, M), for scans that all have the same length."""
        camera, repeats, blanks = self.camera, self.camera.repeats or 1, self.camera.blanks or 0
        shown = readings.reshape(len(readings), -1, repeats)
        dark = self._dark(shown[:, :blanks], shown[:, blanks:])
        shown = shown[:, blanks:]
        each = find_clipped(shown.reshape(len(shown), -1), camera.saturation)
        clipped = np.asarray(each.reshape(shown.shape).any(axis=2))
        sigma = np.full((len(shown), 1), np.nan)
        if repeats > 1:
            sigma = np.sqrt(shown.var(axis=2, ddof=1).mean(axis=1, keepdims=True) / repeats)
        light = shown.mean(axis=2) - (0 if dark is None else dark)
        if camera.paired:
            values, from_sums, flags = self._from_pairs(light, clipped, dark is not None)
            sigma = sigma * np.sqrt(2) if from_sums is None else from_sums
        else:
            self._report_clipped(clipped, 0)
            self._check_signs(light)
            # A model that was trained on pairs has seen its detector clip.
            values, flags = light, clipped & isinstance(camera, SinglePixel)
            if camera.readings == "positive" and (self._hadamard or isinstance(camera, Learned)):
                values, sigma = 2 * (light - self._half_light(light)), 2 * sigma
        white = self._white[: values.shape[1]]
        if white.any() and (values[:, white] < -5 * np.nan_to_num(sigma)).all():
            self.warnings.append(
                "the pattern that is light all over reads below zero, so the image is a negative: check the detector's "
                "polarity, and that positive halves come first"
            )
        if (missing := camera.count - values.shape[1]) > 0:
            self.warnings.append(f"a scan stopped early, after {values.shape[1]:,} of {camera.count:,} patterns")
        # Nothing else measures the mean brightness, so a clipped value serves better than none.
        flags, rest = flags & ~white, ((0, 0), (0, missing))
        return np.pad(values, rest), sigma, np.pad(flags, rest, constant_values=True)

    def _dark(self, blank: np.ndarray, lit: np.ndarray) -> np.ndarray | float | None:
        if self.camera.dark is not None or not blank.size:
            return None if self.camera.readings == "differences" else self.camera.dark
        dark = blank.mean(axis=(1, 2))[:, None]
        self.notes.append(f"removed a dark level of {np.median(dark):.4g}, from the blank frames")
        low, high = np.quantile(lit, [0.25, 0.75])
        if (self.camera.paired or self.camera.readings == "positive") and low < np.median(dark) < high:
            self.warnings.append(
                "the blank frames are as bright as the patterns: check that each scan starts with them"
            )
        return dark

    def _check_signs(self, light: np.ndarray) -> None:
        """Readings of 0/1 patterns fit ±1 patterns perfectly, and the other way round, but give a wrong image."""
        camera = self.camera
        if camera.readings is not None or not isinstance(camera, SinglePixel) or light.shape[1] < 2 * _TELLING:
            return
        if camera.balanced and max((light > 0).mean(), (light < 0).mean()) > 0.97:
            raise InputError(
                "its readings have one sign, which ±1 patterns do not give: if only positive halves were shown, "
                "give --readings positive; for pairs, --readings interleaved or blocks; else --readings single"
            )
        if not camera.signed and 0.3 < (light < 0).mean() < 0.7 and (light > 0).any():
            raise InputError(
                "its readings have both signs, which patterns without a sign do not give: if each is a pattern's "
                "reading less its inverse's, give --readings differences; else --readings single"
            )

    def _half_light(self, light: np.ndarray) -> np.ndarray:
        """What a pattern that lets half of the light through reads, (n, 1).

        An error in it is common to all the values and becomes a bright corner. So half of the white pattern's reading
        is used only where it agrees with the median reading, which has little noise and needs no dark level.
        """
        median, white = np.median(light, axis=1, keepdims=True), self._white[: light.shape[1]]
        if not white.any():
            return median
        half = light[:, white] / 2
        error = 1.86 * np.median(np.abs(light - median), axis=1, keepdims=True) / np.sqrt(light.shape[1])
        return np.where((np.abs(half - median) <= 4 * error) | (light.shape[1] < _TELLING), half, median)

    def _from_pairs(
        self, light: np.ndarray, clipped: np.ndarray, dark_known: bool
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Differences, their noise if the sums show it, and flags."""
        camera, clock = self.camera, np.arange(light.shape[1])
        second = clock[camera.halves(camera.count)[1]]
        times = (clock[camera.halves(camera.count)[0]][: len(second)], second)
        (plus, minus), (plus_lost, minus_lost) = ([array[:, each] for each in times] for array in (light, clipped))
        good = ~(plus_lost | minus_lost)
        if len(second) < _TELLING or not sums_are_steady(camera):
            self._report_clipped(clipped, 0)
            return plus - minus, None, ~good
        if len(second) == camera.count:
            self._check_pairing(light[0])
        if dark_known and (np.median(plus + minus, axis=1) < 0).all():
            self.notes.append("light lowers this detector's readings, so their sign was changed")
            plus, minus = -plus, -minus
        total = np.median(plus + minus, axis=1, keepdims=True)
        if (lit := (total > 5 * scatter(plus + minus, good))[:, 0] & (good.mean(axis=1) > 0.5)).any():
            drift = fit_drift(plus[lit], minus[lit], times, good[lit])
            plus[lit] /= drift.plus
            minus[lit] /= drift.minus
            total[lit] = drift.total
            self._report_drift(np.ptp(np.hstack([drift.plus, drift.minus]), axis=1).max(), dark_known)
        sigma = scatter(plus + minus, good)

        # One clipped reading makes no plateau, but it is the highest, and leaves its pair's sum short.
        short = total - plus - minus > 6 * sigma + 1e-3 * np.abs(total)
        if camera.saturation is None:
            highest = np.abs(light) == np.abs(light).max()
            plus_lost, minus_lost = (
                plus_lost | (short & highest[:, times[0]]),
                minus_lost | (short & highest[:, second]),
            )
        wild = np.abs(total - plus - minus) > 8 * sigma + 0.02 * np.abs(total)
        wild &= lit[:, None] & ~(plus_lost | minus_lost)
        self._report_wild(wild)
        mended = (plus_lost ^ minus_lost) & lit[:, None]
        values = np.where(mended, np.where(plus_lost, total - 2 * minus, 2 * plus - total), plus - minus)
        self._report_clipped(np.hstack([plus_lost, minus_lost]), int(mended.sum()))
        # The white pattern is never left out, so there the sum stands in for a wild difference.
        values = np.where(wild, total * self._white[: wild.shape[1]], values)
        return values, sigma, ((plus_lost | minus_lost) & ~mended) | wild

    def _report_wild(self, wild: np.ndarray) -> None:
        if count := int(wild.sum()):
            scan, pattern = divmod(int(wild.argmax()), wild.shape[1])
            self.warnings.append(
                f"{count:,} of {wild.size:,} pairs {'is' if count == 1 else 'are'} left out for a sum far from the "
                f"others', first pattern {pattern + 1:,} of scan {scan + 1:,}: look for a spike or a missed trigger"
            )

    def _check_pairing(self, light: np.ndarray) -> None:
        ratios, stated = steadiness(light), str(self.camera.readings)
        other = "blocks" if stated == "interleaved" else "interleaved"
        if len(ratios) == 2 and ratios[stated] > 0.6 and ratios[other] < ratios[stated] / 3:
            raise InputError(
                f"its pair sums are steady when read as {other}, and not as {stated}: give --readings {other}, or "
                "--no-drift if the halves do not add up to the whole field"
            )

    def _report_drift(self, span: float, dark_known: bool) -> None:
        text = f"corrected a gain drift of {100 * span:.2g} % from the pair sums"
        if span < _NOTABLE_DRIFT:
            self.notes += [text] * bool(span > _ROUNDING)
            return
        if not dark_known:
            text += "; a dark level would hide part of it, so add blank frames or give --dark"
        if self.camera.readings == "blocks":
            text += "; pairs in blocks show only its broad course, so interleave them if you can"
        self.warnings.append(text)

    def _report_clipped(self, clipped: np.ndarray, mended: int) -> None:
        if count := int(clipped.sum()):
            fate = "restored from the pair sums" if mended == count else "not to be trusted"
            fate = f"{mended:,} of them restored from the pair sums" if 0 < mended < count else fate
            self.warnings.append(
                f"{count:,} of {clipped.size:,} readings {'is' if count == 1 else 'are'} clipped ({fate}): lower the "
                "light or the gain, or state the detector's true limit with --saturation"
            )
