"""Telling a fault from an unusual scene, by the images with and without it.

Where no other sample measures the same thing, only the prior objects to a sample. A fence or a test chart is then as
surprising as a spike. Taking out part of a scene does great harm, so any doubt leaves the data as they are.
"""

import torch
from torch import Tensor
from torch.nn import functional

from sparsight.linalg.linear_maps import is_broad

# Less of an image's energy than this below zero is ringing or noise. Above the second share, it is not light at all.
_RINGING, _NOT_LIGHT = 0.06, 0.1
# A sinusoid on a pedestal has this rank.
_STRIPES_RANK = 3
# Spikes in an ordinary scene leave at least this share of its variance.
_LEAST_LEFT = 0.15
# The side of a window, and a factor on the fall of its slopes that leaves room for chance.
_WINDOW, _SPARSER = 4, 0.7
# So many tiles a side, in each of which chance leaves a squared correlation of up to this many over the samples.
_TILES, _CHANCE = 4, 60
# More samples than this do not lower it further.
_MANY = 4096


def _negative_energy(image: Tensor) -> Tensor:
    return image.clamp(max=0).square().sum()


def is_stripes(pattern: Tensor) -> bool:
    """Whether a pattern is broad and regular, as Hadamard and Fourier patterns are. No scene follows a random one."""
    strengths = torch.linalg.svdvals(pattern).square()
    return is_broad(pattern) and bool(strengths[:_STRIPES_RANK].sum() > 0.99 * strengths.sum())


def is_light(image: Tensor) -> bool:
    return bool(_negative_energy(image) <= _NOT_LIGHT * image.square().sum())


def restores_light(before: Tensor, after: Tensor) -> bool:
    """Whether the image had negative light, which no scene has, and has now lost most of it."""
    negative = _negative_energy(before)
    return bool(negative > _RINGING * before.square().sum() and _negative_energy(after) < negative / 3)


def lost_only_ripples(before: Tensor, after: Tensor, samples: int) -> bool:
    """Whether the image has lost what spikes would add: patterns of one strength all over, unrelated to the scene."""
    darker = _negative_energy(after) > 1.1 * _negative_energy(before) + 1e-5 * before.square().sum()
    if darker or after.var() < _LEAST_LEFT * before.var():
        return False
    # Without ripples, flat regions are flat again: the slopes of a typical window fall at least as fast as all do.
    old, new = _slopes(before), _slopes(after)
    windows = max(1, before.shape[0] // _WINDOW), max(1, before.shape[1] // _WINDOW)
    rough, smooth = (_pooled(each * each, windows) for each in (old, new))
    if (smooth / rough).log().mean() >= _SPARSER * (smooth.sum() / rough.sum()).log().clamp(max=0):
        return False
    # Stripes in a scene are stronger in some tiles than in others, so what is left of them still follows the pattern.
    lost = old - new
    along, size = (_pooled(each, (_TILES, _TILES)) for each in (new * lost, new * new))
    return bool((along.square() / size).mean() < _CHANCE / min(samples, _MANY) * lost.square().sum(0).mean())


def lost_only_a_bright_pixel(before: Tensor, after: Tensor) -> bool:
    """Whether the change is a point that could be part of the scene. Hadamard patterns read a corner as an offset."""
    change = (before - after).flatten()
    change = change - change.median()
    is_point = change.abs().max() > 5 * change.square().mean().sqrt()
    return bool(is_point and before.max() < 1.2 * after.max() and before.min() > after.min() - 0.1 * after.max())


def _pooled(products: Tensor, grid: tuple[int, int]) -> Tensor:
    """The mean of products of slopes, (2, H, W), in each cell of a grid."""
    return functional.adaptive_avg_pool2d(products.sum(0)[None], grid) + 1e-30


def _slopes(image: Tensor) -> Tensor:
    return torch.stack([image.diff(dim=0)[:, :-1], image.diff(dim=1)[:-1]])
