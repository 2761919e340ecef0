"""The operator of an instrument."""

from typing import Any

from sparsight.errors import InputError
from sparsight.instruments import Instrument
from sparsight.instruments.transform import TransformSettings
from sparsight.operators.base import Operator
from sparsight.operators.nudft import NUDFT
from sparsight.operators.nufft import NUFFT


def operator(instrument: Instrument, **settings: Any) -> Operator:
    """A torch module with `forward(images)` and `adjoint(values)`. The keywords are those of `TransformSettings`."""
    return build_operator(instrument, TransformSettings(**settings))


def build_operator(instrument: Instrument, settings: TransformSettings) -> Operator:
    if not isinstance(instrument, Instrument):
        raise InputError(f"the instrument is a {type(instrument).__name__}: give a Spider or an Interferometer")
    if settings.transform == "nudft":
        return NUDFT(instrument.uv, instrument.shape)
    return NUFFT(instrument.uv, instrument.shape, settings.oversampling, settings.kernel_width)
