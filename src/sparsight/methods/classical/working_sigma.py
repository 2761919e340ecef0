"""The noise level that the penalised methods work to."""

from functools import cached_property

from torch import Tensor

from sparsight.instruments.base import Instrument
from sparsight.linalg.operator import Operator
from sparsight.physics.frames import Frames, power
from sparsight.physics.hadamard.wiener_filter import build_step
from sparsight.physics.wiener.filter import WienerStep
from sparsight.solvers import calibration

# Relative to a frame's weighted root mean square (60 dB). A closer fit takes a first-order method too long.
_LEAST_SIGMA = 1e-3


class WorkingSigma:
    """A frame's own sigma, or else the estimate that `wiener` makes, but never too small to reach."""

    def __init__(self, instrument: Instrument, operator: Operator) -> None:
        self._instrument, self._operator = instrument, operator

    def __call__(self, frames: Frames) -> Tensor:
        sigma = frames.sigma
        if sigma is None:
            sigma = calibration.estimate_sigma(self._step, frames, *calibration.level_and_rest(self._step, frames))
        precision, values = frames.precision(), frames.values
        if not values.is_complex():
            # Patterns without a sign share one large response to the mean, which says nothing of the signal.
            values = values - frames.mean(values)
        signal = (frames.mean(precision * power(values)) / frames.mean(precision)).sqrt()
        return sigma.maximum(_LEAST_SIGMA * signal.clamp(min=1e-6))

    @cached_property
    def _step(self) -> WienerStep:
        """Only a frame without a sigma needs it, and it may take a factorisation."""
        return build_step(self._instrument, self._operator, exact=False)
