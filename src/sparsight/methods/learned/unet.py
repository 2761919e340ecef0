"""The U-Net of Mars et al. (section 5.1), which cleans up the pseudo-inverse."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparsight.instruments.base import Instrument
from sparsight.memory import require_memory
from sparsight.methods.classical.lsqr import lsqr
from sparsight.methods.learned.base import TRAINING_BYTES_PER_PIXEL, TRAINING_BYTES_PER_WEIGHT, LearnedMethod
from sparsight.methods.learned.layers import ChannelDropout, Convolution, NormalisedConvolution, Upsampling
from sparsight.methods.learned.tiles import padded
from sparsight.methods.table import LsqrSettings, PostProcessingSettings, UNetSettings
from sparsight.physics.base import Physics
from sparsight.physics.frames import Estimate, Frames

# Given a scale and an image at it, (B, h, w), the maps (B, n, h, w) that the network is shown there.
Guide = Callable[[int, Tensor], Tensor]


def whole_scales(shape: Sequence[int], depth: int) -> list[int]:
    """The size that images are padded to. Batch norm needs more than one value per channel at the coarsest scale."""
    return [max(2, -(-side // 2**depth)) * 2**depth for side in shape]


def require_unet_memory(shape: tuple[int, int], settings: UNetSettings, batch_size: int) -> None:
    """Refuse a U-Net that is too large to train on batches of images of this `shape`."""
    height, width = whole_scales(shape, settings.depth)
    weights = 40 * (settings.filters * 2**settings.depth) ** 2
    # The figure for a pixel is that of 16 filters.
    features = TRAINING_BYTES_PER_PIXEL * batch_size * height * width * settings.filters / 16
    job = f"a U-Net of depth {settings.depth} and {settings.filters} filters"
    require_memory(TRAINING_BYTES_PER_WEIGHT * weights + features, job, "use a smaller one")


class _Block(nn.Module):
    """Two convolutions over `features` and the skip connection, if there is one.

    With `guides` > 0, that many maps are first widened to as many channels as `features` has, and joined to them.
    """

    def __init__(self, features: int, skip: int, outputs: int, guides: int) -> None:
        super().__init__()
        # The first block is given one image, which would leave the guides a single channel.
        widened = (features if features > 1 else outputs) if guides else 0
        self.widen = NormalisedConvolution(guides, widened) if guides else None
        self.first = NormalisedConvolution(features + skip + widened, outputs)
        self.second = NormalisedConvolution(outputs, outputs)

    def forward(self, features: Tensor, skips: list[Tensor], scale: int, guide: Guide | None) -> Tensor:
        inputs = [features, *skips]
        if self.widen is not None and guide is not None:
            maps = guide(scale, features[:, 0].float()).contiguous(memory_format=torch.channels_last)
            inputs.append(self.widen(maps))
        return self.second(self.first(*inputs))


class UNet(nn.Module):
    """Images (B, H, W) to images. Blocks of two convolutions with batch norm and ReLU, max pooling on the way down,
    transposed convolutions on the way up, and a linear 1×1 output, so that no range of values is assumed.
    """

    def __init__(self, depth: int, filters: int, guides: int = 0, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = ChannelDropout(dropout) if dropout else nn.Identity()
        widths = [filters * 2**scale for scale in range(depth + 1)]
        self.down = nn.ModuleList(_Block(n, 0, m, guides) for n, m in zip([1, *widths], widths, strict=False))
        self.enlarge = nn.ModuleList(Upsampling(2 * width, width, 3) for width in widths[:-1])
        self.up = nn.ModuleList(_Block(width, width, width, guides) for width in widths[:-1])
        self.output = Convolution(filters, 1, 1, gain=0.3)
        # About the mean of a photograph, in the units of `image_unit`.
        nn.init.constant_(self.output.get_parameter("bias"), 0.7)

    def forward(self, images: Tensor, guide: Guide | None = None) -> Tensor:
        depth = len(self.up)
        size = whole_scales(images.shape[1:], depth)
        features, skips = padded(images, size)[..., None].permute(0, 3, 1, 2), []
        for scale, block in enumerate(self.down):
            features = block(functional.max_pool2d(features, 2) if scale else features, [], scale, guide)
            skips.append(features := self.dropout(features))
        for scale in reversed(range(depth)):
            features = self.up[scale](self.enlarge[scale](features), [skips[scale]], scale, guide)
            # Dropping the last block's channels would put noise straight into the image.
            features = self.dropout(features) if scale else features
        return self.output(features)[:, 0, : images.shape[1], : images.shape[2]].float()


class PostProcessing(LearnedMethod):
    """`x = UNet(Φ† y)` (eq. 31). With LSQR for Φ† it is the PPB-DL of Shang et al."""

    memory_factor = 2

    def __init__(self, instrument: Instrument, physics: Physics, settings: PostProcessingSettings) -> None:
        super().__init__(instrument, physics, settings)
        self.network = UNet(settings.depth, settings.filters, dropout=settings.dropout)
        self._density = physics.density if settings.start == "pseudo-inverse" else None

    @classmethod
    def check_training(cls, instrument: Instrument, settings: UNetSettings, batch_size: int) -> None:
        require_unet_memory(instrument.shape, settings, batch_size)

    def forward(self, frames: Frames) -> Estimate:
        operator = self.physics.operator
        if self._density is not None:
            brightness = image_unit(self.instrument)
            start = operator.adjoint(frames.values / brightness * self._density(frames.precision(), "uniform"))
            return Estimate(brightness * self.network(start))
        start = lsqr(operator, frames, LsqrSettings())[0]
        unit = start.square().mean((1, 2), keepdim=True).sqrt() + 1e-30
        return Estimate(unit * self.network(start / unit))


def image_unit(instrument: Instrument) -> float:
    """The brightness of an image whose energy is half that of a frame's values: it keeps the network's near 1."""
    return (instrument.count / (2 * instrument.shape[0] * instrument.shape[1])) ** 0.5
