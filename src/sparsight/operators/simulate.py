"""Noisy measurements of known images."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sparsight.errors import InputError
from sparsight.files.pixels import full_scale
from sparsight.instruments import Instrument, Observation
from sparsight.instruments.transform import TransformSettings
from sparsight.memory import require_memory
from sparsight.operators.build import build_operator

_FRAMES_PER_PART = 64


def noise_level(values: Tensor, snr: Tensor | float) -> Tensor:
    """`sigma = ‖y‖ / √M · 10^(−snr/20)` for each frame, (..., 1): the total over the real and imaginary part."""
    return torch.linalg.vector_norm(values, dim=-1, keepdim=True) / values.shape[-1] ** 0.5 * 10 ** (-snr / 20)


def simulate(
    instrument: Instrument,
    images: ArrayLike,
    snr: float | None = 30.0,
    seed: int | np.random.Generator | None = None,
    **settings: Any,
) -> Observation:
    """Observe real images (..., H, W) with Gaussian noise at `snr` dB; None or infinity adds none.

    8- and 16-bit images are read as 0..1. The keywords are the transform's. A generator as `seed` carries on from
    where it stands, so a long sequence can be made in parts.
    """
    forward = build_operator(instrument, TransformSettings(**settings))
    scenes = np.asarray(images)
    if scenes.dtype.kind not in "fiub" or scenes.shape[-2:] != instrument.shape or not scenes.size:
        raise InputError(
            f"the images are {scenes.dtype} of shape {scenes.shape}, but this instrument sees real images of shape "
            f"{instrument.shape}: resize them, or give the instrument their shape"
        )
    if snr is not None and not snr > -math.inf:
        raise InputError(f"snr is {snr}: give a number of decibels")
    if isinstance(seed, int) and seed < 0:
        raise InputError(f"seed is {seed}: give 0 or more")
    peak = full_scale(scenes.dtype)
    leading, scenes = scenes.shape[:-2], scenes.reshape(-1, *instrument.shape)
    require_memory(8 * len(scenes) * instrument.count, f"simulating {len(scenes):,} frames", "make them in parts")

    generator = np.random.default_rng(seed)
    values, sigma = np.empty((len(scenes), instrument.count), np.complex64), np.empty((len(scenes), 1))
    for start in range(0, len(scenes), _FRAMES_PER_PART):
        part = slice(start, start + _FRAMES_PER_PART)
        if not (finite := np.isfinite(scenes[part]).all(axis=(1, 2))).all():
            raise InputError(f"image {start + finite.argmin()} has NaN or infinite pixels: fill them in")
        clean = forward(scenes[part].astype(np.float64) / peak)
        sigma[part] = noise_level(clean, math.inf if snr is None else snr).numpy()
        noise = generator.standard_normal((*clean.shape, 2)).view(np.complex128)[..., 0]
        values[part] = clean.numpy() + sigma[part] / math.sqrt(2) * noise
    return Observation(values.reshape(*leading, -1), instrument, sigma.reshape((*leading, 1) if leading else ()))
