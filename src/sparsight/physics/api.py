"""The public ways into an instrument's physics: `operator` and `simulate`."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sparsight.data.observation import Observation
from sparsight.errors import InputError
from sparsight.files.images.pixels import full_scale
from sparsight.instruments.base import Instrument, require_instrument, to_numpy
from sparsight.instruments.transform import TransformSettings
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory

_IMAGES_PER_PART = 64


def operator(instrument: Instrument, *, scale: int = 0, **settings: Any) -> Operator:
    """The instrument's `Operator`. The keywords are those of `TransformSettings`.

    A `scale` above 0 gives the operator on pixels 2^scale times as wide.
    """
    require_instrument(instrument)
    if scale not in range(15):
        raise InputError(f"scale is {scale!r}: give a whole number of halvings, from 0 to 14")
    physics = instrument.physics(TransformSettings(**settings))
    return physics.coarse_operator(scale) if scale else physics.operator


def simulate(
    instrument: Instrument,
    images: ArrayLike,
    snr: float | Literal["usual"] | None = "usual",
    seed: int | np.random.Generator | None = None,
    **settings: Any,
) -> Observation:
    """Observe real images (..., H, W) with Gaussian noise at `snr` dB. None or infinity adds none.

    The usual level is 30 dB. A `Spider` with a photon budget has noise of its own, and by default gets no more.
    8- and 16-bit images are read as 0..1. The keywords are the transform's. A generator as `seed` carries on from
    where it stands, so a long sequence can be made in parts.
    """
    require_instrument(instrument)
    if instrument.from_pairs:
        raise InputError("an instrument that is known only from pairs cannot be simulated: name the instrument")
    physics = instrument.physics(TransformSettings(**settings))
    scenes = to_numpy(images)
    field = instrument.shape if instrument.channels == 1 else (instrument.channels, *instrument.shape)
    if scenes.dtype.kind not in "fiub" or scenes.shape[-len(field) :] != field or not scenes.size:
        raise InputError(
            f"the images are {scenes.dtype} of shape {scenes.shape}, but this instrument sees real images of shape "
            f"{field}: resize them, or give the instrument their shape"
        )
    level = instrument.usual_snr if snr == "usual" else math.inf if snr is None else snr
    if not level >= -200:
        raise InputError(f"snr is {snr}: give a number of decibels, -200 or more")
    if isinstance(seed, int) and seed < 0:
        raise InputError(f"seed is {seed}: give 0 or more")

    leading, planes = scenes.shape[:-2], scenes.reshape(-1, *instrument.shape)
    require_memory(16 * len(planes) * instrument.count, f"simulating {len(planes):,} frames", "make them in parts")
    generator, size, parts = np.random.default_rng(seed), _IMAGES_PER_PART * instrument.channels, []
    for start in range(0, len(planes), size):
        part = planes[start : start + size].astype(np.float64) / full_scale(scenes.dtype)
        if not (finite := np.isfinite(part).all(axis=(1, 2))).all():
            raise InputError(f"image {start + finite.argmin()} has NaN or infinite pixels: fill them in")
        parts.append(physics.observe(part, level, generator))
    values = np.concatenate([part.values for part in parts]).reshape(*leading, -1)
    sigma = np.concatenate([np.asarray(part.sigma) for part in parts]).reshape((*leading, 1) if leading else ())
    return Observation(values, instrument, sigma)
