"""Images as channels-last features in which each square tile of pixels is one position."""

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from sparsight.linalg.linear_maps import apply_linear

# A tile's row moves as one wide number, which is several times faster than pixel by pixel.
_WIDE = {2: torch.complex64, 4: torch.complex128}


def padded(images: Tensor, size: Sequence[int]) -> Tensor:
    """(B, H, W) grown to `size`, a whole number of tiles, by repeating the last row and column."""
    margins = (0, size[1] - images.shape[2], 0, size[0] - images.shape[1])
    return functional.pad(images, margins, "replicate") if any(margins) else images


def to_tiles(images: list[Tensor], side: int) -> Tensor:
    """n × (B, H, W) → (B, n side², H / side, W / side), in float32."""
    if torch.compiler.is_exporting():
        return functional.pixel_unshuffle(torch.stack(images, dim=1), side)
    if not torch.is_grad_enabled():
        return _tile(images, side)
    return apply_linear(torch.stack(images), partial(_tile, side=side), partial(_untile, side=side))


def from_tiles(tiles: Tensor, side: int) -> Tensor:
    """(B, side², h, w) → (B, h side, w side), in float32."""
    if torch.compiler.is_exporting():
        return functional.pixel_shuffle(tiles, side)[:, 0]
    return apply_linear(tiles.float(), partial(_untile, side=side), partial(_tile, side=side))[0]


def _tile(images: Iterable[Tensor], side: int) -> Tensor:
    rows = [_as(image, _WIDE[side]) for image in images]
    planes = [image[:, row::side] for image in rows for row in range(side)]
    return _as(torch.stack(planes, dim=-1), torch.float32).permute(0, 3, 1, 2)


def _untile(tiles: Tensor, side: int) -> Tensor:
    rows = _as(tiles.permute(0, 2, 3, 1), _WIDE[side]).unflatten(3, (-1, side))
    return _as(rows.permute(3, 0, 1, 4, 2), torch.float32).flatten(2, 3)


def _as(numbers: Tensor, dtype: torch.dtype) -> Tensor:
    """The same bytes as another type. Going through one axis also serves a last axis of length 1 with any stride."""
    if min((numbers := numbers.contiguous()).shape[1:]) > 1 and numbers.stride(0) % 4 == 0:
        return numbers.view(dtype)
    return numbers.view(-1).view(dtype).view(*numbers.shape[:-1], -1)
