"""Noisy measurements of known images."""

import math
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sparsight.data.observation import Observation
from sparsight.errors import InputError
from sparsight.files.images.pixels import full_scale
from sparsight.instruments.base import Instrument
from sparsight.instruments.learned import Learned
from sparsight.instruments.spider import Spider
from sparsight.instruments.transform import TransformSettings
from sparsight.memory import require_memory
from sparsight.physics.fourier.physics import build_operator

_FRAMES_PER_PART = 64


def noise_level(values: Tensor, snr: Tensor | float) -> Tensor:
    """Each frame's sigma, (..., 1): `10^(−snr/20)` times `‖y‖ / √M` for visibilities, or `mean |y|` for real values."""
    order = 2 if values.is_complex() else 1
    size = torch.linalg.vector_norm(values, order, dim=-1, keepdim=True) / values.shape[-1] ** (1 / order)
    return size * 10 ** (-snr / 20)


def unit_noise(generator: np.random.Generator, shape: tuple[int, ...], is_complex: bool) -> np.ndarray:
    """Gaussian noise with a sigma of 1, which complex values share between their two parts."""
    if not is_complex:
        return generator.standard_normal(shape)
    return generator.standard_normal((*shape, 2)).view(np.complex128)[..., 0] / math.sqrt(2)


def _photon_noise(spider: Spider, scenes: np.ndarray) -> np.ndarray | float:
    """Each frame's sigma, (B, 1). A sample's N photons meet four detectors a quarter of a fringe apart.

    Their two differences each have a mean of N/2 times a part of the coherence, and a variance of N/2 + 2 read².
    """
    if spider.photons is None:
        return 0.0
    count = 2 * spider.photons / spider.bins
    flux = np.abs(scenes.sum(axis=(1, 2), dtype=np.float64))[:, None] / math.sqrt(scenes[0].size)
    return flux * math.sqrt(4 * count + 16 * spider.read_noise**2) / count


def _gains(spider: Spider) -> np.ndarray:
    """Each sample's fixed complex gain, (M,): one for all the bins of a baseline, and zero where a lenslet is dead."""
    draws = np.random.default_rng(spider.seed).standard_normal((2, spider.spokes * spider.lenslets // 2))
    gains = (1 + spider.gain_error * draws[0]) * np.exp(1j * np.radians(spider.phase_error) * draws[1])
    return np.pad(gains.repeat(spider.bins), (0, int(spider.total_flux)), constant_values=1) * ~spider.dead


def simulate(
    instrument: Instrument,
    images: ArrayLike,
    snr: float | Literal["usual"] | None = "usual",
    seed: int | np.random.Generator | None = None,
    **settings: Any,
) -> Observation:
    """Observe real images (..., H, W) with Gaussian noise at `snr` dB; None or infinity adds none.

    The usual level is 30 dB. A `Spider` with a photon budget has noise of its own, and by default gets no more.

    8- and 16-bit images are read as 0..1. The keywords are the transform's. A generator as `seed` carries on from
    where it stands, so a long sequence can be made in parts.
    """
    if isinstance(instrument, Learned):
        raise InputError("an instrument that is known only from pairs cannot be simulated: name the instrument")
    forward = build_operator(instrument, TransformSettings(**settings))
    scenes = np.asarray(images)
    if scenes.dtype.kind not in "fiub" or scenes.shape[-2:] != instrument.shape or not scenes.size:
        raise InputError(
            f"the images are {scenes.dtype} of shape {scenes.shape}, but this instrument sees real images of shape "
            f"{instrument.shape}: resize them, or give the instrument their shape"
        )
    if snr == "usual":
        snr = instrument.usual_snr
    if snr is not None and not snr >= -200:
        raise InputError(f"snr is {snr}: give a number of decibels, -200 or more")
    if isinstance(seed, int) and seed < 0:
        raise InputError(f"seed is {seed}: give 0 or more")
    peak = full_scale(scenes.dtype)
    leading, scenes = scenes.shape[:-2], scenes.reshape(-1, *instrument.shape)
    require_memory(8 * len(scenes) * instrument.count, f"simulating {len(scenes):,} frames", "make them in parts")

    generator = np.random.default_rng(seed)
    values = np.empty((len(scenes), instrument.count), np.complex64 if instrument.is_complex else np.float32)
    sigma = np.empty((len(scenes), 1))
    for start in range(0, len(scenes), _FRAMES_PER_PART):
        part = slice(start, start + _FRAMES_PER_PART)
        if not (finite := np.isfinite(scenes[part]).all(axis=(1, 2))).all():
            raise InputError(f"image {start + finite.argmin()} has NaN or infinite pixels: fill them in")
        clean = forward(scenes[part].astype(np.float64) / peak)
        sigma[part] = noise_level(clean, math.inf if snr is None else snr).numpy()
        if isinstance(instrument, Spider):
            sigma[part] = np.hypot(sigma[part], _photon_noise(instrument, scenes[part]) / peak)
            clean *= torch.from_numpy(_gains(instrument))
        values[part] = clean.numpy() + sigma[part] * unit_noise(generator, clean.shape, instrument.is_complex)
    return Observation(values.reshape(*leading, -1), instrument, sigma.reshape((*leading, 1) if leading else ()))
