"""Instruments, observations and results: plain data. Nothing here imports torch."""

from sparsight.instruments.interferometer import Interferometer
from sparsight.instruments.kinds import Instrument, build_instrument, differences, instrument_fields
from sparsight.instruments.observation import Observation
from sparsight.instruments.result import Result
from sparsight.instruments.spider import Spider

__all__ = [
    "Instrument",
    "Interferometer",
    "Observation",
    "Result",
    "Spider",
    "build_instrument",
    "differences",
    "instrument_fields",
]
