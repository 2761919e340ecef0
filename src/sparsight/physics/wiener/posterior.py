"""Each frame's brightness, contrast and noise, taken from the frame itself."""

import torch
from torch import Tensor

from sparsight.physics.frames import Frames, power
from sparsight.physics.wiener.filter import WienerStep
from sparsight.physics.wiener.points import noise_beside_points

# With this many spare modes their energy gives sigma to 5 %, whatever the scene.
_ENOUGH_SPARE = 200
# Noise over the mean sample's variance at 30 dB: where searches start, and how samples are first weighted.
_TYPICAL_NOISE = 1e-3
_LEVEL_OVER_CONTRAST = 1.5
_LOCAL_ERROR, _LEAST_SIGMA = 1.08, 1e-9
_TINY = 1e-12


def level_and_rest(step: WienerStep, frames: Frames) -> tuple[Tensor, Tensor]:
    """The flat image that best fits each frame, (B, 1), and the values less its measurements, (B, M).

    This and `contrast` treat samples as independent. The Wiener step repairs what that loses, and in return flagging a
    sample is the same as deleting it.
    """
    flat, variances = step.flat(frames.values), step.variances.like(frames.values.real)
    weights = (variances + _TYPICAL_NOISE * step.mean_variance).reciprocal()
    if frames.sigma is not None and frames.sigma.shape[1] > 1:
        weights = weights * _reliability(frames)
    if frames.unflagged is not None:
        weights = weights * frames.unflagged
    # The 0.01 is a broad prior, for coverage that is blind to a flat image.
    level = ((frames.values * flat.conj()).real * weights).sum(-1, keepdim=True)
    level = level / ((power(flat) * weights).sum(-1, keepdim=True) + 0.01)
    rest = frames.values - level * flat
    return level, rest if frames.unflagged is None else rest * frames.unflagged


def contrast(step: WienerStep, frames: Frames, level: Tensor, rest: Tensor, sigma: Tensor) -> Tensor:
    """The factor on the unit prior, (B, 1), by Fisher scoring of `E|rest_k|² = contrast² variances_k + sigma_k²`.

    A camera's noise may drown all but the level. So there the estimate moves towards the usual contrast of a scene at
    that level, by as much as noise alone could have moved it.
    """
    variances, noise = step.variances.like(sigma), sigma.square()
    observed = power(rest)
    excess = observed - noise
    typical = frames.mean(observed)
    lowest = (1e-2 * noise.mean(1, keepdim=True).minimum(typical) + _TINY) / step.mean_variance
    squared = typical / step.mean_variance + lowest
    for _ in range(2):
        weights = variances / (variances + noise / squared + step.noise_floor).square()
        found = frames.mean(weights * excess) / frames.mean(weights * variances)
        squared = found.maximum(lowest)
    if rest.is_complex():
        return squared.sqrt()
    count = rest.shape[1] if frames.unflagged is None else frames.unflagged.sum(1, keepdim=True)
    doubt = (2 * frames.mean((weights * noise).square()) / count).sqrt() / frames.mean(weights * variances)
    usual = (level / _LEVEL_OVER_CONTRAST).square()
    return usual.clamp(found - 2.5 * doubt, found + doubt).maximum(lowest.minimum(usual + 1e-3 * lowest)).sqrt()


def estimate_sigma(step: WienerStep, frames: Frames, level: Tensor, rest: Tensor) -> Tensor:
    """The noise of a sample, (B, 1), taken to be even."""
    sigma = _sigma_under_prior(step, frames, level, rest)
    if rest.is_complex():
        return sigma
    if step.flat_regions is not None:
        # The prior's estimate is the more precise one where noise dominates, and far the less elsewhere.
        local = step.flat_regions.sigma(rest, frames.unflagged) + _LEAST_SIGMA
        sigma = sigma.where(local.isnan(), sigma.maximum(local / _LOCAL_ERROR).minimum(local * _LOCAL_ERROR))
    if torch.compiler.is_exporting():
        return sigma
    return sigma.minimum(noise_beside_points(step.operator, step.flat(rest), rest, frames.unflagged))


def _sigma_under_prior(step: WienerStep, frames: Frames, level: Tensor, rest: Tensor) -> Tensor:
    if step.modes is not None and step.modes.diagonal:
        return _sigma_from_modes(step, rest, frames.unflagged)
    if frames.unflagged is None:
        direct = _sigma_without_flags(step, rest)
        return _sigma_from_misfit(step, frames, level, rest) if direct is None else direct
    whole, sigma = frames.unflagged.all(1, keepdim=True), _sigma_from_misfit(step, frames, level, rest)
    direct = _sigma_without_flags(step, rest) if whole.any() else None
    return sigma if direct is None else direct.where(whole, sigma)


def _sigma_without_flags(step: WienerStep, rest: Tensor) -> Tensor | None:
    """None where it would take iterations."""
    if step.modes is not None:
        return _sigma_from_modes(step, rest, None)
    few = step.noise_spokes
    if few is None or few.step.modes is None or few.step.modes.spare < _ENOUGH_SPARE:
        return None
    return _sigma_from_modes(few.step, few.subset(rest), None)


def _sigma_from_modes(step: WienerStep, rest: Tensor, unflagged: Tensor | None) -> Tensor:
    modes = step.modes
    assert modes is not None
    if modes.spare >= _ENOUGH_SPARE:
        return (step.parts / modes.spare * modes.spare_energy(rest)).sqrt()

    # The marginal likelihood on a grid of noise-to-signal ratios, with the contrast at its best for each.
    coefficients, grid = modes.project(rest), step.noise_grid
    ratios = grid.ratios.like(coefficients)
    energy = coefficients[:, grid.some].square() @ grid.inverses.like(coefficients)
    if modes.size > coefficients.shape[1]:
        energy = energy + power(rest - modes.expand(coefficients)).sum(1, keepdim=True) / ratios
    volumes, size = grid.volumes.like(coefficients), coefficients.new_full((1, 1), modes.size)
    if unflagged is not None:
        size, kept = unflagged.sum(1, keepdim=True), unflagged[:, grid.some]
        volumes = -(kept @ grid.inverses.like(coefficients).log()) * (modes.size / kept.shape[1])
    scales = energy / size + _TINY / ratios[-1]
    cost = volumes.addcmul(size, scales.log())
    # The posterior mean, with an even prior on sigma, falls smoothly to a safe level where the data cannot tell.
    sigmas = (step.parts * scales * ratios).sqrt()
    return (torch.softmax(sigmas.log() - cost / 2, dim=1) * sigmas).sum(1, keepdim=True)


def _reliability(frames: Frames) -> Tensor:
    """1 for samples with typical noise or less, falling as 1 / sigma² for worse ones."""
    assert frames.sigma is not None
    kept = frames.sigma if frames.unflagged is None else frames.sigma.masked_fill(frames.unflagged == 0, torch.nan)
    typical = kept.nanmedian(1, keepdim=True).values + _TINY
    return (typical / frames.sigma.maximum(typical)).square()


def _sigma_from_misfit(step: WienerStep, frames: Frames, level: Tensor, rest: Tensor) -> Tensor:
    """The fixed point of the marginal likelihood, `sigma² = ‖misfit‖² / tr(I − H)`, H being the step's hat matrix.

    The trace is the expected `p' misfit(p)` of random phases or signs p, which are seeded so that results repeat.
    """
    phases = torch.rand(rest.shape[1], generator=torch.Generator().manual_seed(0)) * 2 * torch.pi
    probe = torch.polar(torch.ones_like(phases), phases)
    probe = (probe if rest.is_complex() else probe.real.sign()).to(rest.device).expand_as(rest)
    sigma = (_TYPICAL_NOISE * frames.mean(power(rest))).sqrt()
    unflagged = None if frames.unflagged is None else frames.unflagged.repeat(2, 1)
    settled = torch.zeros_like(sigma, dtype=torch.bool)
    for _ in range(12):
        scale = contrast(step, frames, level, rest, sigma)
        noise = (sigma / scale).square().clamp(min=step.noise_floor)
        misfit, left = step.misfit(
            torch.cat([rest / scale, probe * noise.sqrt()]), noise.repeat(2, 1), unflagged
        ).chunk(2)
        freedom = ((left * probe.conj()).real.sum(1, keepdim=True) / noise.sqrt()).clamp(min=1)
        better = scale * (power(misfit).sum(1, keepdim=True) / freedom).sqrt()
        sigma, settled = torch.where(settled, sigma, better), settled | ((better - sigma).abs() <= 0.03 * sigma)
        if settled.all():
            break
    return sigma
