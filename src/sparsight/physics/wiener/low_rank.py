"""Low-rank updates of a factorised filter, for the few samples that are flagged or unlike the rest."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import Map, complex_rows
from sparsight.linalg.onednn import product

if TYPE_CHECKING:
    from sparsight.physics.wiener.eigen_filter import Modes

# The modes are orthonormal only to float32's precision, so smaller eigenvalues than this are not trusted.
_JITTER = 1e-5
# Where flags leave a direction of the null space with less than this share of its energy, it no longer counts.
_RIDGE = 1e-8


class OddSamples:
    """Some `samples` of an instrument, (f,), as the modes see them. Fixed flags use one of these for every frame."""

    def __init__(self, modes: "Modes", samples: Tensor, count: int, is_complex: bool) -> None:
        self.samples, self._modes, self._count, self._is_complex = samples, modes, count, is_complex

    def _applied(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """A linear function of frames, on a unit in each real number of these samples."""
        reals = 1 + self._is_complex
        places = (reals * self.samples[:, None] + torch.arange(reals, device=self.samples.device)).view(-1, 1)
        with torch.inference_mode(False), torch.no_grad():
            units = torch.zeros(len(places), reals * self._count, device=places.device).scatter_(1, places.clone(), 1)
            return function(complex_rows(units) if self._is_complex else units)

    @cached_property
    def _rows(self) -> Tensor:
        """Their rows of the matrix of modes, V_F."""
        return self._applied(self._modes.project)

    def preconditioner(self, usual: Tensor, weights: Tensor) -> Map:
        """The inverse of `I + L' W L` for one frame, by Woodbury's identity.

        All samples have the `usual` weight but these, which have `weights`, (f,). With `D = I + usual Λ` and
        `U = V_F √Λ`, the matrix is `D + U' diag(weights − usual) U`.
        """
        variances = self._modes.variances.like(self._rows)
        diagonal = 1 + usual * variances
        changes = (weights - usual).repeat_interleave(1 + self._is_complex).double()
        # Samples that outweigh the rest leave a small difference of large terms, which needs double precision.
        dtype = torch.float64 if (changes > 0).any() else torch.float32
        scales, roots = (variances / diagonal).sqrt().to(dtype), diagonal.rsqrt().to(dtype)
        scaled = self._rows.to(dtype) * scales
        capacitance = product(scaled, scaled).double() + torch.diag((1 + _JITTER * (changes < 0)) / changes)
        factors = torch.linalg.lu_factor_ex(capacitance)[:2]

        def inverse(residual: Tensor) -> Tensor:
            balanced = residual * roots
            amounts = torch.linalg.lu_solve(*factors, (scaled @ balanced)[:, None].double())[:, 0]
            return ((balanced - amounts.to(dtype) @ scaled) * roots).to(residual.dtype)

        return inverse

    @cached_property
    def _null_space(self) -> tuple[Tensor, Tensor, float]:
        """Their coordinates in the null space, the inverse of their Gram matrix, and their rank."""
        rows = self._applied(self._modes.null_coordinates).double()
        gram = rows @ rows.T
        gram.diagonal().add_(_RIDGE)
        inverse = torch.linalg.inv(gram)
        return rows, inverse, len(rows) - _RIDGE * float(inverse.trace())

    @property
    def null_dimensions(self) -> float:
        """How many dimensions of the null space are left without these samples."""
        return self._modes.null_dimensions - self._null_space[2]

    def null_space_variance(self, values: Tensor) -> Tensor:
        """The mean square in the null space, (B, 1), with these samples set to whatever makes it least."""
        rows, inverse, _ = self._null_space
        coordinates = self._modes.null_coordinates(values).double()
        left = coordinates - coordinates @ rows.T @ inverse @ rows
        return (left.square().sum(1, keepdim=True) / self.null_dimensions).float()
