"""The noise level that the penalised methods work to."""

from torch import Tensor

from sparsight.linalg.linear_maps import power
from sparsight.physics.base import Physics
from sparsight.physics.frames import Frames
from sparsight.physics.wiener.hyperparameters import subtract_level

# Relative to a frame's weighted root mean square (60 dB). A closer fit takes a first-order method too long.
_LEAST_SIGMA = 1e-3


def working_sigma(physics: Physics, frames: Frames) -> tuple[Tensor, str | None]:
    """The frames' own sigma, or else the estimate that `wiener` makes and its name, but never too small to reach."""
    sigma, source = frames.sigma, None
    if sigma is None:
        # Only now is the filter set up, since it may take a factorisation.
        wiener = physics.wiener(exact=False)
        sigma, source, _ = wiener.estimate_noise(frames, *subtract_level(wiener, frames))
    precision, values = frames.precision(), frames.values
    if not values.is_complex():
        # Patterns without a sign share one large response to the mean, which says nothing of the signal.
        values = values - frames.mean(values)
    signal = (frames.mean(precision * power(values)) / frames.mean(precision)).sqrt()
    return sigma.maximum(_LEAST_SIGMA * signal.clamp(min=1e-6)), source
