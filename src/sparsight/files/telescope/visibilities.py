"""Every telescope format is first read into visibilities in the sky's own units, before a pixel size is chosen."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sparsight.data.sky import Sky
from sparsight.errors import InputError
from sparsight.instruments.limits import MAX_SAMPLES
from sparsight.memory import require_memory
from sparsight.settings import suggest

_STOKES = dict(enumerate(["I", "Q", "U", "V"], 1))
_STOKES |= {-code: name for code, name in enumerate(["RR", "LL", "RL", "LR", "XX", "YY", "XY", "YX"], 1)}
_FEWEST_DIFFERENCES, _MOST_DIFFERENCES = 50, 1_000_000
_COUNTS = ("rows", "flagged", "autocorrelations")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Visibilities:
    """These are unflagged samples `V = Σ I exp(+2πi (u l + v m))`, l east and m north, at `uv` (M, 2) in wavelengths.

    `sigma` is each sample's total noise, perhaps only up to a factor, unless `absolute`; `ceiling` bounds that factor,
    if the file allows. `depth` is the largest |w|. `grid` is a pixel size and a shape that the file asks for, and
    `facts` are for `inspect`. Where u and v are `in_pixels`, the unit of angle is one pixel of the table's author.
    """

    uv: np.ndarray
    values: np.ndarray
    sigma: np.ndarray
    sky: Sky
    absolute: bool
    depth: float = 0.0
    ceiling: float = np.inf
    grid: tuple[float, tuple[int, int]] | None = None
    in_pixels: bool = False
    facts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class NoStokesI(InputError):
    """Some correlations give no Stokes I, for they are all flagged or lack the parallel hands."""


def join(parts: Sequence[Visibilities]) -> Visibilities:
    """Put together the samples of one pointing. What is not summed or spanned is that of the largest part."""
    largest = max(parts, key=lambda part: len(part.uv))
    if len(parts) == 1:
        return largest
    check_size(sum(len(part.uv) for part in parts))
    hertz = [frequency for part in parts for frequency in part.sky.frequencies or ()]
    counts = {key: sum(part.facts.get(key, 0) for part in parts) for key in _COUNTS if key in largest.facts}
    return replace(
        largest,
        uv=np.concatenate([part.uv for part in parts]),
        values=np.concatenate([part.values for part in parts]),
        sigma=np.concatenate([part.sigma for part in parts]),
        sky=largest.sky.model_copy(update={"frequencies": (min(hertz), max(hertz)) if hertz else None}),
        depth=max(part.depth for part in parts),
        facts=largest.facts | counts,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def check_size(samples: int) -> None:
    if samples > MAX_SAMPLES:
        raise InputError(f"it has {samples:,} samples and the limit is {MAX_SAMPLES:,}: average in time or frequency")
    require_memory(150 * samples, f"reading {samples:,} visibilities", "average in time or frequency")


def choose_source(present: Mapping[T, tuple[str, Hashable]], wanted: str | None) -> list[T]:
    """Return the keys of the source that is `wanted`, or of the only one, from each key's name and place.

    Keys with one name and one place are one source. Where a name has several places, the second is NAME#2, and so on.
    """
    sources: dict[str, list[T]] = {}
    places: dict[str, list[Hashable]] = {}
    for key, (name, place) in present.items():
        known = places.setdefault(name, [])
        if place not in known:
            known.append(place)
        sources.setdefault(f"{name}#{known.index(place) + 1}".removesuffix("#1"), []).append(key)
    if wanted is None and len(sources) > 1:
        raise InputError(f"it holds several sources ({', '.join(sources)}): choose one with --source")
    for name, keys in sources.items():
        if wanted is None or name.casefold() == wanted.strip().casefold():
            return keys
    raise InputError(f"it has no source {wanted!r}: {suggest(wanted or '', list(sources))}")


class Hand(NamedTuple):
    """A hand is one of a correlator's products, such as RR: its Stokes `code`, and arrays (rows, channels).

    A weight is one over the variance of a real or an imaginary part, and flags its sample unless it is positive.
    """

    code: int
    values: np.ndarray
    weights: np.ndarray


def from_correlations(
    uvw: np.ndarray,
    frequencies: np.ndarray,
    hands: Sequence[Hand],
    *,
    sky: Mapping[str, Any],
    facts: Mapping[str, Any],
    unit: object,
    convention: object,
) -> Visibilities:
    """Make Stokes I from the `parallel_hands` of a correlator's output, with `uvw` (rows, 3) in seconds.

    `unit` and `convention` are the file's flux unit and its polarisation convention, `sum` or `avg`.
    """
    has_coordinates = np.isfinite(uvw).all(axis=1)[:, None]
    for hand in hands:
        bad = (hand.weights > 0) & ~(np.isfinite(hand.values) & np.isfinite(hand.weights) & has_coordinates)
        if bad.any():
            raise InputError(f"row {bad.any(axis=1).argmax() + 1} has NaN or infinity under no flag: flag or remove it")
    unflagged_hands = np.asarray(np.sum([hand.weights > 0 for hand in hands], axis=0, dtype=np.uint8))
    # One circular hand is I but for a rarely seen V. One linear hand holds Q too, and serves only as a last resort.
    is_linear = _STOKES[hands[0].code] in ("XX", "YY")
    kept = unflagged_hands >= (max(1, unflagged_hands.max(initial=0)) if is_linear else 1)
    if not kept.any():
        raise NoStokesI("every visibility is flagged: check the flags, and that the weights are positive")

    values, variances = [], []
    for hand in hands:
        weights = hand.weights[kept]
        values.append(np.where(weights > 0, hand.values[kept], 0))
        variances.append(np.where(weights > 0, 2 / np.maximum(weights, 1e-38, dtype=float), 0))
    rows, channels = kept.nonzero()
    hertz = np.broadcast_to(frequencies, kept.shape)[rows, channels]
    factor, flux_unit = _flux_scale(unit, convention, hands[0].code)
    counts = unflagged_hands[kept]
    return Visibilities(
        uvw[rows, :2] * hertz[:, None],
        factor * sum(values) / counts,
        factor * np.sqrt(sum(variances)) / counts,
        Sky(**sky, unit=flux_unit, frequencies=(hertz.min(), hertz.max())),
        absolute=False,
        depth=float(np.abs(uvw[rows, 2] * hertz).max()),
        ceiling=_noise_ceiling(values, variances, counts == 2),
        facts={
            "rows": len(uvw),
            "channels": kept.shape[1],
            "hands": [_STOKES[hand.code] for hand in hands],
            **facts,
            "flagged": int(kept.size - len(rows)),
        },
    )


def _flux_scale(unit: object, convention: object, code: int) -> tuple[float, str]:
    """Return the factor on the mean of the hands, and its unit then. AIPS marks calibrated janskys as UNCALIB too."""
    name = str(unit or "").strip().lower()
    factor = 1e-3 if name == "mjy" else 1.0
    if str(convention).strip().lower() == "sum" and _STOKES[code] != "I":
        factor *= 2
    return factor, "Jy" if name in ("", "jy", "mjy", "uncalib") else ""


def _noise_ceiling(values: list[np.ndarray], variances: list[np.ndarray], has_both: np.ndarray) -> float:
    """Bound the factor on the sigmas by the difference of the two hands, which is noise and a little polarisation."""
    both = np.flatnonzero(has_both)[:_MOST_DIFFERENCES]
    if len(both) < _FEWEST_DIFFERENCES:
        return np.inf
    power = np.abs(values[0][both] - values[1][both]) ** 2 / (variances[0][both] + variances[1][both])
    # The power of unit complex noise is exponential, with a median of ln 2.
    return float(np.median(power) / np.log(2)) ** 0.5 or np.inf


def parallel_hands(codes: Sequence[int]) -> list[int]:
    """Find the places, among a file's Stokes codes, from which Stokes I is made."""
    for wanted in ((1,), (-1, -2), (-5, -6)):
        found = [place for place, code in enumerate(codes) if code in wanted]
        if found:
            return found
    names = ", ".join(_STOKES.get(code, str(code)) for code in codes)
    raise NoStokesI(f"it holds only {names}, from which Stokes I cannot be made: export I, RR and LL, or XX and YY")
