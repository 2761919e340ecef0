"""Visibilities in the sky's own units, before a pixel size is chosen."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from sparsight.data.sky import Sky
from sparsight.errors import InputError
from sparsight.instruments.limits import MAX_SAMPLES
from sparsight.memory import require_memory
from sparsight.settings import suggest

_STOKES = {
    1: "I",
    2: "Q",
    3: "U",
    4: "V",
    -1: "RR",
    -2: "LL",
    -3: "RL",
    -4: "LR",
    -5: "XX",
    -6: "YY",
    -7: "XY",
    -8: "YX",
}
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Visibilities:
    """Unflagged samples `V = Σ I exp(+2πi (u l + v m))`, l east and m north, with `uv` (M, 2) in wavelengths.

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


def check_size(samples: int) -> None:
    if samples > MAX_SAMPLES:
        raise InputError(f"it has {samples:,} samples and the limit is {MAX_SAMPLES:,}: average in time or frequency")
    require_memory(150 * samples, f"reading {samples:,} visibilities", "average in time or frequency")


def choose_source(present: Mapping[T, tuple[str, Hashable]], wanted: str | None) -> list[T]:
    """The keys of the source that is `wanted`, or of the only one, from each key's name and place.

    Keys with one name and one place are one source. Where a name has several places, the second is NAME#2, and so on.
    """
    sources: dict[str, list[T]] = {}
    places: dict[str, list[Hashable]] = {}
    for key, (name, place) in present.items():
        known = places.setdefault(name, [])
        known += [place] * (place not in known)
        sources.setdefault(f"{name}#{known.index(place) + 1}".removesuffix("#1"), []).append(key)
    if wanted is None and len(sources) > 1:
        raise InputError(f"it holds several sources ({', '.join(sources)}): choose one with --source")
    for name, keys in sources.items():
        if wanted is None or name.casefold() == wanted.strip().casefold():
            return keys
    raise InputError(f"it has no source {wanted!r}: {suggest(wanted or '', list(sources))}")


def flux_scale(unit: object, convention: object, codes: Sequence[int]) -> tuple[float, str]:
    """The factor on a correlator's values, and their unit then. AIPS marks calibrated janskys as UNCALIB too."""
    name = str(unit or "").strip().lower()
    hands = 2.0 if str(convention).strip().lower() == "sum" and codes[0] < 0 else 1.0
    return hands * (1e-3 if name == "mjy" else 1), "Jy" if name in ("", "jy", "mjy", "uncalib") else ""


def from_correlations(
    uvw: np.ndarray,
    frequencies: np.ndarray,
    codes: Sequence[int],
    values: Sequence[np.ndarray],
    weights: Sequence[np.ndarray],
    sky: Mapping[str, Any],
    facts: Mapping[str, Any],
    flux: tuple[float, str],
    **rest: Any,
) -> Visibilities:
    """Stokes I from the `parallel_hands` of a correlator's output, each (rows, channels), with `uvw` in seconds.

    A weight is one over the variance of a real or an imaginary part, and flags its sample unless it is positive.
    """
    goods = [weight > 0 for weight in weights]
    for hand, weight, good in zip(values, weights, goods, strict=True):
        if (bad := good & ~(np.isfinite(hand) & np.isfinite(weight) & np.isfinite(uvw).all(axis=1)[:, None])).any():
            raise InputError(f"row {bad.any(axis=1).argmax() + 1} has NaN or infinity under no flag: flag or remove it")
    hands = np.asarray(np.sum(goods, axis=0, dtype=np.uint8))
    # One circular hand is I but for a rarely seen V. One linear hand holds Q too, and serves only as a last resort.
    kept = hands >= (max(1, hands.max(initial=0)) if codes[0] <= -5 else 1)
    if not kept.any():
        raise InputError("every visibility is flagged: check the flags, and that the weights are positive")
    rows, channels = kept.nonzero()
    parts = [np.where(good[kept], hand[kept], 0) for hand, good in zip(values, goods, strict=True)]
    variances = [
        np.where(g[kept], 2 / np.maximum(w[kept], 1e-38, dtype=float), 0) for w, g in zip(weights, goods, strict=True)
    ]
    ceiling, both = np.inf, np.flatnonzero(hands[kept] == 2)[:1_000_000]
    if len(both) >= 50:
        scatter = np.abs(parts[0][both] - parts[1][both]) ** 2 / (variances[0][both] + variances[1][both])
        ceiling = float(np.median(scatter) / np.log(2)) ** 0.5 or np.inf
    hertz = np.broadcast_to(frequencies, kept.shape)[rows, channels]
    return Visibilities(
        uvw[rows, :2] * hertz[:, None],
        flux[0] * sum(parts) / hands[kept],
        flux[0] * np.sqrt(sum(variances)) / hands[kept],
        Sky(**sky, unit=flux[1], frequencies=(hertz.min(), hertz.max())),
        depth=float(np.abs(uvw[rows, 2] * hertz).max()),
        ceiling=ceiling,
        facts={"rows": len(uvw), "channels": kept.shape[1], "hands": [_STOKES[code] for code in codes], **facts}
        | {"flagged": int(kept.size - len(rows))},
        **{"absolute": False, **rest},
    )


def parallel_hands(codes: Sequence[int]) -> list[int]:
    """Where, among a file's Stokes codes, Stokes I is to be had."""
    for wanted in ((1,), (-1, -2), (-5, -6)):
        if found := [place for place, code in enumerate(codes) if code in wanted]:
            return found
    names = ", ".join(_STOKES.get(code, str(code)) for code in codes)
    raise InputError(f"it holds only {names}, from which Stokes I cannot be made: export I, RR and LL, or XX and YY")
