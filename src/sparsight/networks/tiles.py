"""Images as channels-last features in which each square tile of pixels is one position."""

import torch
from torch import Tensor

# Where no gradient is needed, a tile's row moves as one wide number, which is several times faster.
_WIDE = {2: torch.complex64, 4: torch.complex128}


def to_tiles(images: list[Tensor], side: int) -> Tensor:
    """n × (B, H, W) → (B, n side², H / side, W / side)."""
    rows = [_rows(image.unflatten(2, (-1, side)).unflatten(1, (-1, side))).transpose(2, 3) for image in images]
    return _numbers(torch.cat(rows, dim=3)).flatten(3).permute(0, 3, 1, 2)


def from_tiles(tiles: Tensor, side: int) -> Tensor:
    """(B, side², h, w) → (B, h side, w side)."""
    rows = _rows(tiles.permute(0, 2, 3, 1).unflatten(3, (side, side))).transpose(2, 3).contiguous()
    return _numbers(rows).flatten(3).flatten(1, 2)


def _rows(numbers: Tensor) -> Tensor:
    if numbers.dtype == torch.float32 and torch.is_inference_mode_enabled():
        return numbers.contiguous().view(_WIDE[numbers.shape[-1]])
    return numbers


def _numbers(rows: Tensor) -> Tensor:
    return rows.view(torch.float32) if rows.is_complex() else rows
