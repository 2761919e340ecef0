"""A stand-in for an instrument: a photograph that drifts past it."""

import math
import time
from collections.abc import Iterator
from importlib.resources import files
from itertools import count

import numpy as np

from sparsight.files.images.input import fit_image, read_image
from sparsight.instruments.base import Instrument
from sparsight.live.endpoints import Arrival

_FRAMES_PER_TURN = 400


def pan(instrument: Instrument, rate: float) -> Iterator[Arrival]:
    """Simulate at most `rate` frames a second, for ever, of a field that circles over a photograph twice its size.

    The noise is the instrument's own photon noise, or else that of its demonstrations.
    """
    physics, generator = instrument.physics(), np.random.default_rng(0)
    snr = instrument.usual_snr if instrument.photon_noise else instrument.demo_snr
    height, width = instrument.shape
    scene, _ = fit_image(read_image(str(files("skimage") / "data" / "astronaut.png")), (2 * height, 2 * width))
    for number in count():
        due = time.monotonic() + 1 / rate
        angle = 2 * math.pi * number / _FRAMES_PER_TURN
        top, left = round(height / 2 * (1 - math.cos(angle))), round(width / 2 * (1 + math.sin(angle)))
        observation = physics.observe(scene[None, top : top + height, left : left + width], snr, generator)
        yield f"frame {number}", observation.values[0]
        time.sleep(max(0, due - time.monotonic()))
