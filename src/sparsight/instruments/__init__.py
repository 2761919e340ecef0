"""Instruments, observations and results: plain data. Nothing here imports torch."""

from sparsight.instruments.interferometer import Interferometer
from sparsight.instruments.kinds import (
    Instrument,
    Interferometric,
    build_instrument,
    differences,
    fingerprint,
    has_physics,
    instrument_fields,
    is_hadamard,
    optics,
    require_instrument,
    stands_for,
)
from sparsight.instruments.observation import Observation
from sparsight.instruments.result import Result
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.instruments.sky import Sky
from sparsight.instruments.spider import Spider
from sparsight.instruments.unknown import Unknown

__all__ = [
    "Instrument",
    "Interferometer",
    "Interferometric",
    "Observation",
    "Result",
    "SinglePixel",
    "Sky",
    "Spider",
    "Unknown",
    "build_instrument",
    "differences",
    "fingerprint",
    "has_physics",
    "instrument_fields",
    "is_hadamard",
    "optics",
    "require_instrument",
    "stands_for",
]
