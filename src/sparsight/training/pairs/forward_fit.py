"""An instrument's matrix and a constant offset are learned from pairs, by ridge regression."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from sparsight.linalg.linear_maps import real_rows
from sparsight.linalg.operator import Operator
from sparsight.linalg.ridge import Ridge, mixtures, varying_columns
from sparsight.memory import require_memory

# Priors on a pattern's unknown part: its power falls as frequency to the minus twice one of these.
_SMOOTHNESS = (0.0, 0.5, 1.0)
# The ridge and the nominal instrument's factor are each found this many times, in turn.
_ALTERNATIONS = 3


@dataclass(frozen=True)
class ForwardFit:
    """The fitted model is `(rows − offset) · gain = matrix · image`, with a `matrix` (F, H, W) for frames of F reals.

    The gains even out the channels' errors, bring the matrix near 1, and are zero for channels that never change.
    `residuals`, (n, F), are the errors of each pair when it is left out. They act as noise, at a level of `snr` dB.
    `noise` is the median channel's root mean square of them.
    """

    matrix: np.ndarray
    offset: np.ndarray
    gain: np.ndarray
    residuals: np.ndarray
    snr: float
    noise: float

    def explained(self, rows: np.ndarray, images: np.ndarray, mean_row: np.ndarray) -> float:
        """The share of new measurements' variance about the training pairs' `mean_row` that the model predicts.

        The largest channels are scaled down, and pairs count by the median, so that no junk channel or spike decides.
        """
        varying = self.gain > 0
        predicted = images.reshape(len(images), -1) @ self.matrix.reshape(len(self.matrix), -1).T
        errors = (rows - self.offset)[:, varying] - predicted[:, varying] / self.gain[varying]
        deviations = (rows - mean_row)[:, varying]
        spreads = np.sqrt(np.square(deviations).mean(axis=0))
        sizes = np.maximum(spreads, np.quantile(spreads, 0.9) + 1e-300)
        unexplained = np.median(np.square(errors / sizes).sum(axis=1))
        total = np.median(np.square(deviations / sizes).sum(axis=1))
        return float(1 - unexplained / (total + 1e-300))


@torch.no_grad()
def fit_forward(rows: Tensor, images: Tensor, nominal: Operator | None) -> ForwardFit:
    """Fit `rows ≈ (factor · nominal + D) images + offset` to measurements (n, F) in float64 and images (n, H, W).

    Leave-one-out error chooses the ridge on the correction D, the smoothness that it favours, and the factor.
    """
    require_memory(48 * rows.shape[1] * images[0].numel(), "learning this instrument's matrix", "use smaller images")
    images, varying, spreads = images.double(), varying_columns(rows), rows.std(0)
    # Channels in units far from the others' must not decide the ridge for all.
    sizes = varying * spreads.clamp(min=float(spreads[varying].quantile(0.9)))
    scaling = torch.where(varying, 1 / sizes, 0)
    targets = rows * scaling
    expected = None if nominal is None else real_rows(nominal(images)) * scaling

    candidates = (_regress(images, targets, expected, smoothness) for smoothness in _SMOOTHNESS)
    best = min(candidates, key=lambda candidate: candidate.error)
    weights, residuals = best.regression.fit(best.targets, best.ridge)
    matrix = _smoothed(weights.T.reshape(-1, *images.shape[1:]), best.smoothness) * sizes[:, None, None]
    if nominal is not None:
        matrix += best.factor * varying[:, None, None] * _as_matrix(nominal)
    offset = rows.mean(0) - matrix.flatten(1) @ images.mean(0).flatten()
    residuals = residuals * sizes

    # Without noise the errors are rounding, which says nothing of a channel's worth.
    errors = residuals.square().mean(0).sqrt().clamp(min=1e-4 * float(spreads[varying].median()))
    typical_error = errors[varying].median()
    gain = torch.where(varying, typical_error / errors, 0)
    snr = 20 * (((rows - offset) * gain).abs().mean() / typical_error).log10()
    gain /= (matrix * gain[:, None, None]).square().mean().sqrt() + 1e-300
    matrix *= gain[:, None, None]
    return ForwardFit(matrix.numpy(), offset.numpy(), gain.numpy(), residuals.numpy(), float(snr), float(typical_error))


class _Candidate(NamedTuple):
    """A candidate is the best fit for one smoothness. Its `targets` are what the nominal instrument leaves."""

    error: float
    regression: Ridge
    targets: Tensor
    smoothness: float
    factor: float
    ridge: float


def _regress(images: Tensor, targets: Tensor, expected: Tensor | None, smoothness: float) -> _Candidate:
    """Choose the ridge, and the factor on what the nominal instrument `expected`, by leave-one-out error."""
    regression = Ridge(_smoothed(images, smoothness).flatten(1))
    factor, remainder, ridge = 0.0, targets, regression.choose(targets).ridge
    if expected is not None:
        for _ in range(_ALTERNATIONS):
            # Residuals are linear in the targets, so the best factor is a least-squares slope.
            of_targets = regression.residuals(mixtures(targets), ridge)
            of_expected = regression.residuals(mixtures(expected), ridge)
            factor = float((of_targets * of_expected).sum() / (of_expected.square().sum() + 1e-30))
            remainder = targets - factor * expected
            ridge = regression.choose(remainder).ridge
    error = float(regression.residuals(mixtures(remainder), ridge).square().sum())
    return _Candidate(error, regression, remainder, smoothness, factor, ridge)


def _smoothed(images: Tensor, smoothness: float) -> Tensor:
    """Low-pass filtered images. The filter is symmetric, so it serves the scenes and the patterns fitted to them."""
    if not smoothness:
        return images
    down, across = (np.arange(side) / (2 * side) for side in images.shape[1:])
    gains = (down[:, None] ** 2 + across**2 + max(images.shape[1:]) ** -2.0) ** (-smoothness / 2)
    spectrum = scipy.fft.dctn(images.numpy(), axes=(1, 2), norm="ortho")
    return torch.from_numpy(scipy.fft.idctn(spectrum * gains, axes=(1, 2), norm="ortho"))


def _as_matrix(operator: Operator) -> Tensor:
    """The pattern of each real number in a frame, (F, H, W)."""
    if not operator.is_complex:
        return operator.adjoint(torch.eye(operator.count))
    return operator.adjoint(torch.view_as_complex(torch.eye(2 * operator.count).unflatten(1, (-1, 2))))
