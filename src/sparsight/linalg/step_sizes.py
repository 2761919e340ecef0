"""What a first-order method needs to know of an operator, found by applying it to seeded probes."""

import torch
from torch import Tensor

from sparsight.linalg.linear_maps import power, probe_generator
from sparsight.linalg.operator import Operator

_PROBES = 24
_POWER_ITERATIONS = 25
# The power method approaches the norm from below.
_MARGIN = 1.1


def sample_gains(operator: Operator, centred: bool = False) -> Tensor:
    """The mean of |A[k, n]|² over the pixels n, (M,): exact where all entries have one size, else to about 30 %.

    `centred` leaves out each pattern's own mean, which does not help to tell pixels apart.
    """
    generator, pixels = probe_generator(), operator.shape[0] * operator.shape[1]
    points = torch.zeros(4, pixels).scatter_(1, torch.randint(pixels, (4, 1), generator=generator), 1)
    columns = power(operator(points.view(-1, *operator.shape)))
    if columns.min() > 0.9 * columns.max():
        return columns.mean().expand(operator.count)
    signs = (torch.randn(operator.shape, generator=generator).sign() for _ in range(_PROBES))
    return torch.as_tensor(sum(power(operator(image - centred * image.mean())) for image in signs)) / (_PROBES * pixels)


def sample_steps(operator: Operator, gains: Tensor) -> Tensor:
    """A step for each sample, S (M,), with `‖A' S A‖ ≤ 1`.

    `S_k ∝ ‖a_k‖² / Σ_j |⟨a_k, a_j⟩|²` for the rows a of A: one over the number of samples that measure the same thing.
    Without it the crowded centre of an interferometer's coverage would set the step for all the rest.
    """
    generator = probe_generator()
    image = torch.randn(operator.shape, generator=generator)
    dtype, overlaps = operator(image).dtype, torch.zeros_like(gains)
    # Overlaps grow with the fourth power of the operator's gain, which float32 may not hold.
    unit = gains.max()
    for _ in range(_PROBES):
        signs = torch.randn(len(gains), dtype=dtype, generator=generator).sgn()
        overlaps += power(operator(operator.adjoint(signs) / unit))
    # A dead sample has no overlaps, and any step serves it.
    steps = torch.where(gains > 0, gains / overlaps, (gains.sum() / overlaps.sum()))
    steps /= steps.max()
    return steps / squared_norm(operator, steps)


def squared_norm(operator: Operator, weights: Tensor, without: Tensor | None = None) -> float:
    """A little more than `‖A' diag(weights) A‖`, `without` one direction (M,) in the measurements if it is given."""
    image = torch.randn(operator.shape, generator=probe_generator())
    for _ in range(_POWER_ITERATIONS):
        values = operator(image / _length(image))
        if without is not None:
            values = values - without * (values * without.conj()).real.sum() / (power(without).sum() + 1e-30)
        image = operator.adjoint(weights * values)
    return _MARGIN * _length(image)


def _length(image: Tensor) -> float:
    """The norm, which is never zero. Its squares are summed in float64, since they may overflow float32."""
    return float(image.double().norm()) + 1e-30
