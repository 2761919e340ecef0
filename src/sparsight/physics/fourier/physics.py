"""The operator of an instrument."""

from functools import partial
from typing import Any

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.instruments.interferometer import Interferometric
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.instruments.spider import Spider
from sparsight.instruments.transform import TransformSettings
from sparsight.linalg.operator import Operator
from sparsight.physics.fourier.nudft import NUDFT
from sparsight.physics.fourier.nufft import nufft
from sparsight.physics.fourier.optics import Optics
from sparsight.physics.fourier.radon import NURadon
from sparsight.physics.fourier.sub_scale import SubScale
from sparsight.physics.hadamard.transform import Hadamard
from sparsight.physics.matrix import Dense


def operator(instrument: Instrument, *, scale: int = 0, **settings: Any) -> Operator:
    """A torch module with `forward(images)` and `adjoint(values)`. The keywords are those of `TransformSettings`.

    A `scale` above 0 gives the `SubScale` operator on pixels 2^scale times as wide.
    """
    build = partial(build_operator, settings=TransformSettings(**settings))
    if scale not in range(15):
        raise InputError(f"scale is {scale!r}: give a whole number of halvings, from 0 to 14")
    if not scale:
        return build(instrument)
    if not isinstance(instrument, Interferometric) or instrument.optics:
        raise InputError("only an interferometer without taper or smearing has coarser scales: leave scale out")
    return SubScale(instrument, scale, build)


def build_operator(instrument: Instrument, settings: TransformSettings) -> Operator:
    require_instrument(instrument)
    if not isinstance(instrument, Interferometric):
        fields = TransformSettings.model_fields
        if changed := [key for key, field in fields.items() if getattr(settings, key) != field.default]:
            raise InputError(f"{changed[0]} is a setting for interferometers only: leave it out")
        if isinstance(instrument, SinglePixel) and (walsh := instrument.walsh) is not None:
            return Hadamard(walsh, instrument.shape)
        if (matrix := instrument.matrix) is None:
            raise InputError("this instrument's physics is unknown, so it has no operator: name the instrument")
        return Dense(matrix)
    if isinstance(instrument, Spider) and instrument.optics:
        if settings.transform != "nufft":
            raise InputError(f"the {settings.transform} transform has no taper or smearing: leave transform out")
        return Optics(instrument, settings.oversampling, settings.kernel_width)
    if settings.transform == "nudft":
        return NUDFT(instrument.uv, instrument.shape)
    kind = NURadon if settings.transform == "radon" else nufft
    return kind(instrument.uv, instrument.shape, settings.oversampling, settings.kernel_width)


def rough_operator(instrument: Interferometric) -> Operator:
    """A cheaper operator with an error under 1 %, for hints to a network and for small changes to an image."""
    return build_operator(instrument, TransformSettings(oversampling=1.25, kernel_width=4))
