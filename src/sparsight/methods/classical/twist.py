"""Bioucas-Dias and Figueiredo's two-step iterative shrinkage (TwIST), with a total variation or ℓ1 penalty."""

import torch
from torch import Tensor
from torch.nn import functional

from sparsight.instruments.base import Instrument
from sparsight.linalg.linear_maps import Constant, power
from sparsight.linalg.step_sizes import sample_gains, squared_norm
from sparsight.methods.base import Method
from sparsight.methods.classical.lsqr import lsqr
from sparsight.methods.classical.working_sigma import working_sigma
from sparsight.methods.table import LsqrSettings, TwistSettings
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames, fit_level

# The ratio of the least eigenvalue of A'A to the greatest that the two-step weights are made for.
_CONDITION = 1e-3
_RHO = (1 - _CONDITION) / (1 + _CONDITION)
_ALPHA = 2 / (1 + (1 - _RHO**2) ** 0.5)
_BETA = 2 * _ALPHA / (1 + _CONDITION)
# The penalty's weight, in standard deviations of the noise in the gradient of χ² / 2.
_WEIGHT = {"tv": 0.7, "l1": 1.0}
_DUAL_STEPS = 4
_PERIOD = 20


def _differences(images: Tensor) -> Tensor:
    """(B, H, W) → (B, 2, H, W): down and across, and zero past the last row or column."""
    return torch.stack(
        [functional.pad(images.diff(dim=1), (0, 0, 0, 1)), functional.pad(images.diff(dim=2), (0, 1))], 1
    )


def _divergence(field: Tensor) -> Tensor:
    """Minus the adjoint of `_differences`."""
    total = field.sum(1)
    total[:, 1:] -= field[:, 0, :-1]
    total[:, :, 1:] -= field[:, 1, :, :-1]
    return total


def _lengths(field: Tensor) -> Tensor:
    return torch.addcmul(field[:, :1].square(), field[:, 1:], field[:, 1:]).sqrt_()


class _TotalVariation:
    """Its proximal step is Chambolle's projection, carried on from call to call, since the images change slowly."""

    def __init__(self, images: Tensor) -> None:
        self._dual = torch.zeros_like(_differences(images))

    def value(self, images: Tensor) -> Tensor:
        return _lengths(_differences(images)).sum((1, 2, 3))

    def shrink(self, images: Tensor, threshold: Tensor) -> Tensor:
        scaled = images / threshold
        for _ in range(_DUAL_STEPS):
            self._dual.add_(_differences(_divergence(self._dual).sub_(scaled)), alpha=1 / 4.5)
            self._dual /= _lengths(self._dual).clamp_(min=1)
        return images.addcmul(threshold, _divergence(self._dual), value=-1)


class _Absolute:
    def value(self, images: Tensor) -> Tensor:
        return images.abs().sum((1, 2))

    def shrink(self, images: Tensor, threshold: Tensor) -> Tensor:
        return images - images.clamp(-threshold, threshold)


class Twist(Method):
    """Minimises `χ² / 2 + λ φ(x)`. Where the two-step update would raise that, a frame takes a plain shrinkage step."""

    settings: TwistSettings
    fits_to_noise = True

    def __init__(self, instrument: Instrument, physics: Physics, settings: TwistSettings) -> None:
        super().__init__(instrument, physics, settings)
        operator = physics.operator
        self._gains = Constant(sample_gains(operator, centred=True).cpu().numpy())
        # Total variation leaves the mean free, so that is fitted exactly, and a strong response to it sets no step.
        self._flat = operator(torch.ones(operator.shape)) if settings.penalty == "tv" else None
        self._norm = squared_norm(operator, torch.ones(operator.count), self._flat)

    def weight(self, precision: Tensor) -> Tensor:
        """λ, (B,), for precisions 1 / sigma² that are zero under flags."""
        noise = ((precision * self._gains.like(precision)).sum(1) / (1 + self.physics.operator.is_complex)).sqrt()
        return self.settings.strength * _WEIGHT[self.settings.penalty] * noise

    @torch.no_grad()
    def forward(self, frames: Frames) -> Estimate:
        operator, settings = self.physics.operator, self.settings
        sigma, source = working_sigma(self.physics, frames)
        precision = frames.inverse_variance(sigma)
        weight, step = self.weight(precision), 1 / (self._norm * precision.amax(1, keepdim=True))
        threshold = (weight * step[:, 0])[:, None, None]
        image = best = lsqr(operator, frames, LsqrSettings(iterations=8))[0]
        penalty = _TotalVariation(image) if settings.penalty == "tv" else _Absolute()

        def objective(images: Tensor, residuals: Tensor) -> Tensor:
            return (precision * power(residuals)).sum(1) / 2 + weight * penalty.value(images)

        image, residual = self._levelled(image, frames, precision)
        previous, previous_residual = image, residual
        value = checked_value = objective(image, residual)
        converged = torch.zeros_like(value, dtype=torch.bool)
        for iteration in range(1, settings.iterations + 1):
            # The plain step of iterative shrinkage.
            plain = penalty.shrink(image + operator.adjoint(residual * (precision * step)), threshold)
            plain, plain_residual = self._levelled(plain, frames, precision)
            # The two-step update. Its weights sum to 1, so the same mix of residuals is the mixed image's.
            mixed, mixed_residual = _mix(previous, image, plain), _mix(previous_residual, residual, plain_residual)
            mixed_value = objective(mixed, mixed_residual)
            previous, previous_residual = image, residual
            improves = mixed_value <= value
            if improves.all():
                image, residual, value = mixed, mixed_residual, mixed_value
            else:
                image = torch.where(improves[:, None, None], mixed, plain)
                residual = torch.where(improves[:, None], mixed_residual, plain_residual)
                value = torch.where(improves, mixed_value, objective(plain, plain_residual))
            if iteration % _PERIOD == 0 or iteration == settings.iterations:
                best = torch.where(converged[:, None, None], best, image)
                if iteration % _PERIOD == 0:
                    converged |= (checked_value - value).abs() <= settings.tolerance * value
                checked_value = value
                if converged.all():
                    break
        return Estimate(best, sigma=sigma, sigma_source=source, converged=converged)

    def _levelled(self, images: Tensor, frames: Frames, precision: Tensor) -> tuple[Tensor, Tensor]:
        """The images, at the level that fits best if the penalty leaves it free, and their residuals."""
        residual = frames.values - self.physics.operator(images)
        if self._flat is None:
            return images, residual
        flat = self._flat.to(residual.device)
        level = fit_level(residual, flat, precision, 1e-6 * self._norm * precision.amax(1, keepdim=True))
        return images + level[..., None], residual - level * flat


def _mix(before: Tensor, now: Tensor, shrunk: Tensor) -> Tensor:
    return torch.lerp(before, now, _ALPHA).add_(shrunk - now, alpha=_BETA)
