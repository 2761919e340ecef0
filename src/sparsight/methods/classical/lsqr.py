"""Least squares by Paige and Saunders's LSQR, one independent problem per frame."""

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import power
from sparsight.linalg.operator import Operator
from sparsight.methods.base import Method
from sparsight.methods.table import LsqrSettings
from sparsight.physics.frames import Estimate, Frames

_TINY = 1e-30


def _unit(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Rows (B, n) at unit length, and their lengths (B, 1)."""
    lengths = power(vectors).sum(1, keepdim=True).sqrt()
    return vectors / (lengths + _TINY), lengths


@torch.no_grad()
def lsqr(operator: Operator, frames: Frames, settings: LsqrSettings) -> tuple[Tensor, Tensor]:
    """The least-norm minimum of `Σ precision |A x − y|² + damping² ‖x‖²`, (B, H, W), and which frames converged.

    A frame stops once its residual is `tolerance³` of its data, or once A' shrinks the residual to `tolerance` of what
    it does to the other vectors of the iteration: what is left then lies in modes too weak to trust.
    """
    weights = frames.precision().sqrt()
    u, beta = _unit(weights * frames.values)
    v, alpha = _unit(operator.adjoint(weights * u).flatten(1))
    # The names are the paper's: phi_bar is the residual's norm, and gain the least that A has shown so far.
    x, direction, phi_bar, rho_bar = torch.zeros_like(v), v, beta, alpha
    gain = torch.full_like(beta, torch.inf)
    goal, active = settings.tolerance**3 * beta, alpha * beta > 0
    for _ in range(settings.iterations):
        if not active.any():
            break
        u, beta = _unit(weights * operator(v.view(-1, *operator.shape)) - alpha * u)
        gain = gain.minimum(alpha.hypot(beta))
        v, alpha = _unit(operator.adjoint(weights * u).flatten(1) - beta * v)
        # One plane rotation removes the damping, and a second the bidiagonal's lower element.
        damped = (rho_bar.square() + settings.damping**2).sqrt() + _TINY
        rho, phi_bar = damped.hypot(beta), phi_bar * rho_bar / damped
        cosine, sine = damped / rho, beta / rho
        x = torch.where(active, x.addcmul(cosine * phi_bar / rho, direction), x)
        direction = v.addcmul(sine * alpha / rho, direction, value=-1)
        rho_bar, phi_bar = -cosine * alpha, sine * phi_bar
        active = active & (phi_bar.abs() > goal) & (rho_bar.abs() > settings.tolerance * gain)
    return x.view(-1, *operator.shape), ~active[:, 0]


class Lsqr(Method):
    settings: LsqrSettings

    def forward(self, frames: Frames) -> Estimate:
        image, converged = lsqr(self.physics.operator, frames, self.settings)
        return Estimate(image, converged=converged)
