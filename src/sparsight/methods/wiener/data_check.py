"""Whether the instrument's model can explain a frame, even if sigma was estimated from that same frame.

An estimate of sigma absorbs the mean of the squared residuals, but not their shape: a wrong model leaves most of its
misfit in the few strongest samples. So the test is on the mean of their fourth powers.
"""

from torch import Tensor

from sparsight.instruments.base import Instrument
from sparsight.instruments.kinds import is_hadamard
from sparsight.instruments.spider import Spider
from sparsight.methods.wiener.method import Posterior
from sparsight.physics.frames import Frames, power
from sparsight.physics.hadamard.wiener_filter import HadamardStep
from sparsight.physics.wiener.filter import WienerStep

# Over the fourth moment of pure noise. A sigma that is given may be a little off.
_ESTIMATED, _GIVEN = 1.3, 3.0
# A fit that assumes this much less noise also takes in scenes far from the prior, such as rows of crops or of roofs.
# With flags or uneven noise the fit iterates, and so close a one would take too long.
_CLOSER, _CLOSER_BY_ITERATION = 5e-4, 0.03

CAUSES = "the order of the samples, the instrument's layout, the phase calibration, outliers, and sigma"
HADAMARD_CAUSES = "the order of the patterns and the sign of the readings; a test chart or a few points can do this too"


def residual_is_noise(frames: Frames, residual: Tensor, sigma: Tensor) -> Tensor:
    """(B,), for the residual of the Wiener estimate or a closer fit."""
    moment = frames.mean((power(residual) / sigma.square()).square())[:, 0] / (2 if residual.is_complex() else 3)
    return ~(moment > (_ESTIMATED if frames.sigma is None else _GIVEN) + 15 / residual.shape[1] ** 0.5)


def has_cheap_check(instrument: Instrument) -> bool:
    """For other instruments, setting up the Wiener step would cost more than most methods do."""
    return isinstance(instrument, Spider) or is_hadamard(instrument)


def check_frames(step: WienerStep, frames: Frames) -> Tensor:
    """(B,): the test on a Wiener fit of its own, for methods whose residual need not look like noise."""
    posterior = Posterior(step, frames)
    if isinstance(step, HadamardStep):
        return posterior.likely_scene()
    closer = posterior.noise * (_CLOSER if frames.even and step.modes is not None else _CLOSER_BY_ITERATION)
    left = step.misfit(posterior.values, closer.clamp(min=step.noise_floor / 10), frames.unflagged)
    # A close fit takes away part of the noise too, and the test's limit falls with what is left.
    spare = 1 - step.freedom(closer, frames.unflagged) / (step.parts * left.shape[1])
    return residual_is_noise(frames, left, posterior.noise.sqrt() * spare.clamp(min=0.5) ** 0.25)
