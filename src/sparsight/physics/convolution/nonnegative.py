"""The most probable non-negative image behind a convolution, by ADMM (as in Antipa et al. 2018, with our prior).

A real diffuser is never quite its point spread function. A linear filter turns that error into ghosts of both signs all
over the field, and light that cannot be negative rules most of them out.
"""

import numpy as np
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import power
from sparsight.physics.base import NonNegativeFit
from sparsight.physics.convolution.operator import Blur
from sparsight.physics.wiener.posterior import Posterior

_ITERATIONS = 300
# Iterations between tests of convergence, and the relative change that counts as converged.
_PERIOD, _TOLERANCE = 5, 0.02
# The misfit that this tolerance can leave, over the frame's root mean square. It is not the model's fault.
_ACCURACY = 0.003
_RELAXATION = 1.7
# The penalty on the first constraint, over the weight of a sample.
_SENSOR_PENALTY = 0.1


def nonnegative_fit(blur: Blur, posterior: Posterior, frame: int) -> NonNegativeFit:
    """Minimise `Σ precision (v − y)² + ratio x' C⁻¹ x` for one frame, subject to `v = psf * x` and `x = w ≥ 0`.

    On the convolution's periodic grid the update of x is a division of Fourier coefficients, and those of v and w are
    pixel by pixel. The `ratio` is `(sigma / contrast)²`.
    """
    frames, (height, width) = posterior.frames, blur.shape
    values, precision = (blur.on_grid(each[frame]) for each in (frames.values, frames.precision()))
    field = blur.on_grid(torch.ones_like(frames.values[frame]))
    transfer = blur.transfer(values)
    gain, prior_curvature = (
        power(transfer),
        posterior.typical_noise[frame] / _prior_spectrum(blur, posterior).to(values),
    )
    image_penalty = _typical_curvature(gain, prior_curvature)
    curvature = _SENSOR_PENALTY * gain + image_penalty + prior_curvature
    from_blurred, from_image = _SENSOR_PENALTY * transfer.conj() / curvature, image_penalty / curvature
    data_share = precision / (precision + _SENSOR_PENALTY)

    # w and v, and the scaled duals of their constraints.
    image, blurred = torch.zeros_like(values), values.clone()
    image_dual, blurred_dual = torch.zeros_like(values), torch.zeros_like(values)
    checked = image
    for iteration in range(1, _ITERATIONS + 1):
        spectrum = from_blurred * torch.fft.rfft2(blurred - blurred_dual)
        spectrum += from_image * torch.fft.rfft2(image - image_dual)
        free, predicted = (torch.fft.irfft2(each, blur.grid) for each in (spectrum, transfer * spectrum))
        blurred_dual += torch.lerp(blurred, predicted, _RELAXATION)
        blurred = torch.lerp(blurred_dual, values, data_share)
        blurred_dual -= blurred
        image_dual += torch.lerp(image, free, _RELAXATION)
        image = image_dual.clamp(min=0) * field
        image_dual -= image
        if iteration % _PERIOD == 0:
            converged = (image - checked).norm().maximum((image - free).norm()) <= _TOLERANCE * image.norm()
            if converged:
                break
            checked = image
    noise = posterior.typical_noise[frame, 0] * posterior.contrast[frame, 0].square() + _ACCURACY**2
    chi2 = (precision * (predicted - values).square()).sum() / precision.count_nonzero() / noise
    return NonNegativeFit(image[:height, :width], chi2, converged)


def _prior_spectrum(blur: Blur, posterior: Posterior) -> Tensor:
    """The unit prior's power at the grid's frequencies."""
    down, across = np.abs(np.fft.fftfreq(blur.grid[0])), np.fft.rfftfreq(blur.grid[1])
    return torch.from_numpy(posterior.wiener.prior.power(down, across))


def _typical_curvature(gain: Tensor, prior_curvature: Tensor) -> float:
    """The geometric mean of the objective's curvature, over the frequencies at which the data outweigh the prior."""
    measured = gain / (gain + prior_curvature)
    return float(((measured * (gain + prior_curvature).log()).sum() / measured.sum()).exp())
