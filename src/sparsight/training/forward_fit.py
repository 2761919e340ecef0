"""Learning an instrument from pairs: its matrix and a constant offset, by ridge regression."""

from typing import Any, NamedTuple

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from sparsight.instruments.learned import Learned
from sparsight.linalg.linear_maps import real_rows
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory
from sparsight.training.first_step import live_channels
from sparsight.training.ridge import Ridge, mixtures

# Priors on a pattern's unknown part: its power falls as frequency to the minus twice one of these.
_SMOOTHNESS = (0.0, 0.5, 1.0)


class ForwardFit(NamedTuple):
    """`snr`, in dB, is that of the fitted model's errors on new pairs, which act as noise. `errors` are those of each
    pair when it is left out, (n, F).
    """

    instrument: Learned
    snr: float
    errors: np.ndarray


def fit_forward(blank: Learned, rows: Tensor, images: Tensor, nominal: Operator | None) -> ForwardFit:
    """Fit `rows ≈ (factor · nominal + D) images + offset` to measurements (n, F) in float64 and images (n, H, W).

    Leave-one-out error chooses the ridge on D, the smoothness that it favours, and the factor.
    """
    require_memory(48 * rows.shape[1] * images[0].numel(), "learning this instrument's matrix", "use smaller images")
    live, scenes = live_channels(rows), images.double()
    # Channels in units far from the others' must not decide the ridge for all.
    spreads = rows.std(0)
    targets = rows * (sizes := torch.where(live, 1 / spreads.clamp(min=float(spreads[live].quantile(0.9))), 0))
    expected = torch.zeros_like(rows) if nominal is None else real_rows(nominal(scenes)) * sizes

    best = None
    for smoothness in _SMOOTHNESS:
        fit = Ridge(_smoothed(scenes, smoothness).flatten(1))
        factor, (_, ridge) = 0.0, fit.choose(targets)
        for _ in range(0 if nominal is None else 3):
            left, along = (fit.residuals(mixtures(each), ridge) for each in (targets, expected))
            factor = float((left * along).sum() / (along.square().sum() + 1e-30))
            ridge = fit.choose(targets - factor * expected).ridge
        error = float(fit.residuals(mixtures(targets - factor * expected), ridge).square().sum())
        if best is None or error < best[0]:
            best = error, fit, smoothness, factor, ridge
    assert best is not None
    _, fit, smoothness, factor, ridge = best

    rest, units = targets - factor * expected, torch.where(live, 1 / sizes, 0)
    weights, residuals = fit.fit(rest, ridge)
    matrix = _smoothed(weights.T.reshape(-1, *blank.shape), smoothness) * units[:, None, None]
    if nominal is not None:
        matrix += factor * live[:, None, None] * _matrix(nominal)
    offset = rows.mean(0) - matrix.flatten(1) @ scenes.mean(0).flatten()
    left_out = residuals * units
    errors = left_out.square().mean(0).sqrt()
    # Without noise the errors are rounding, which says nothing of a channel's worth.
    errors = errors.clamp(min=1e-4 * float(spreads[live].median()))
    gain = torch.where(live, (typical := errors[live].median()) / errors, 0)
    snr = 20 * (((rows - offset) * gain).abs().mean() / typical).log10()
    gain /= (matrix * gain[:, None, None]).square().mean().sqrt() + 1e-300
    arrays = {"matrix": matrix * gain[:, None, None], "offset": offset, "gain": gain}
    fields: dict[str, Any] = blank.model_dump() | {name: array.numpy() for name, array in arrays.items()}
    return ForwardFit(Learned(**fields), float(snr), left_out.numpy())


def explained(instrument: Learned, rows: np.ndarray, images: np.ndarray, usual: np.ndarray) -> float:
    """The share of the measurements' variance about their `usual` values that a fitted instrument predicts.

    The largest channels are scaled down, and pairs count by the median, so that no junk channel or spike decides it.
    """
    assert instrument.matrix is not None and instrument.offset is not None and instrument.gain is not None
    predicted = images.reshape(len(images), -1) @ instrument.matrix.reshape(instrument.count, -1).T
    live = instrument.gain > 0
    left, whole = (
        (rows - instrument.offset)[:, live] - predicted[:, live] / instrument.gain[live],
        (rows - usual)[:, live],
    )
    spreads = np.sqrt(np.square(whole).mean(axis=0))
    left, whole = (each / np.maximum(spreads, np.quantile(spreads, 0.9) + 1e-300) for each in (left, whole))
    return float(1 - np.median(np.square(left).sum(axis=1)) / (np.median(np.square(whole).sum(axis=1)) + 1e-300))


def _smoothed(images: Tensor, smoothness: float) -> Tensor:
    """A symmetric filter, so the same one serves the scenes and the patterns that were fitted to them."""
    if not smoothness:
        return images
    down, across = (np.arange(side) / (2 * side) for side in images.shape[1:])
    gains = (down[:, None] ** 2 + across**2 + max(images.shape[1:]) ** -2.0) ** (-smoothness / 2)
    spectrum = scipy.fft.dctn(images.numpy(), axes=(1, 2), norm="ortho")
    return torch.from_numpy(scipy.fft.idctn(spectrum * gains, axes=(1, 2), norm="ortho"))


def _matrix(operator: Operator) -> Tensor:
    """(F, H, W): the pattern of each real number in a frame."""
    basis = torch.eye(operator.count * (1 + operator.is_complex))
    return operator.adjoint(torch.view_as_complex(basis.unflatten(1, (-1, 2))) if operator.is_complex else basis)
