"""The operator of an instrument."""

from functools import partial
from typing import Any

from sparsight.errors import InputError
from sparsight.instruments import Instrument
from sparsight.instruments.transform import TransformSettings
from sparsight.operators.base import Operator
from sparsight.operators.nudft import NUDFT
from sparsight.operators.nufft import NUFFT
from sparsight.operators.radon import NURadon
from sparsight.operators.sub_scale import SubScale


def operator(instrument: Instrument, *, scale: int = 0, **settings: Any) -> Operator:
    """A torch module with `forward(images)` and `adjoint(values)`. The keywords are those of `TransformSettings`.

    A `scale` above 0 gives the `SubScale` operator on pixels 2^scale times as wide.
    """
    build = partial(build_operator, settings=TransformSettings(**settings))
    if scale not in range(15):
        raise InputError(f"scale is {scale!r}: give a whole number of halvings, from 0 to 14")
    return SubScale(instrument, scale, build) if scale else build(instrument)


def build_operator(instrument: Instrument, settings: TransformSettings) -> Operator:
    if not isinstance(instrument, Instrument):
        raise InputError(f"the instrument is a {type(instrument).__name__}: give a Spider or an Interferometer")
    if settings.transform == "nudft":
        return NUDFT(instrument.uv, instrument.shape)
    kind = NURadon if settings.transform == "radon" else NUFFT
    return kind(instrument.uv, instrument.shape, settings.oversampling, settings.kernel_width)


def rough_operator(instrument: Instrument) -> Operator:
    """A cheaper operator with an error under 1 %, for hints to a network and for small changes to an image."""
    return NUFFT(instrument.uv, instrument.shape, oversampling=1.25, width=4)
