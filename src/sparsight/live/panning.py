"""A stand-in for an instrument: a photograph that drifts past it."""

import math
import time
from collections.abc import Iterator
from importlib.resources import files
from itertools import count

import numpy as np
import torch

from sparsight.errors import InputError
from sparsight.files.images.input import fit_image, read_image
from sparsight.instruments.base import Instrument
from sparsight.instruments.learned import Learned
from sparsight.live.endpoints import Arrival
from sparsight.physics.fourier.physics import operator
from sparsight.physics.simulate import noise_level, unit_noise

_FRAMES_PER_TURN = 400


def pan(instrument: Instrument, snr: float, rate: float) -> Iterator[Arrival]:
    """At most `rate` frames a second, for ever."""
    if isinstance(instrument, Learned):
        raise InputError("an instrument that is known only from pairs cannot be simulated: leave out --simulate")
    (height, width), transform, generator = instrument.shape, operator(instrument), np.random.default_rng(0)
    scene = fit_image(read_image(str(files("skimage") / "data" / "astronaut.png")), (2 * height, 2 * width))[0]

    def frames() -> Iterator[Arrival]:
        for number in count():
            due, turn = time.monotonic() + 1 / rate, 2 * math.pi * number / _FRAMES_PER_TURN
            top, left = round(height / 2 * (1 - math.cos(turn))), round(width / 2 * (1 + math.sin(turn)))
            clean = transform(scene[top : top + height, left : left + width])
            noise = torch.from_numpy(unit_noise(generator, clean.shape, instrument.is_complex)).to(clean.dtype)
            yield f"frame {number}", (clean + noise_level(clean, snr) * noise).numpy()
            time.sleep(max(0, due - time.monotonic()))

    return frames()
