"""The shipped `natural` weights of wiener-net for convolutions and users' own operators.

    python recipes/wiener_net_general.py natural/train wiener-net.natural.safetensors

It starts from the shipped weights for cameras. It is a script because its instruments are code.
"""

import sys
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.sparse
import torch

import sparsight as ss
from sparsight.methods.models import find_model
from sparsight.training.progress import Progress

STEPS = 9000
RANDOM = np.random.default_rng(1)


def gaussian(width: float, stretch: float = 1.0) -> np.ndarray:
    offsets = np.arange(-int(3 * width * stretch), int(3 * width * stretch) + 1)
    return np.exp(-(offsets[:, None] ** 2 + (offsets / stretch) ** 2) / (2 * width**2))


def disc(radius: float) -> np.ndarray:
    offsets = np.arange(-int(radius) - 1, int(radius) + 2)
    return np.clip(radius + 0.5 - np.hypot(offsets[:, None], offsets), 0, 1)


def shake(side: int) -> np.ndarray:
    """The path of a camera that moves during the exposure."""
    path = scipy.ndimage.gaussian_filter1d(RANDOM.standard_normal((2, 500)).cumsum(axis=1), 40)
    path -= path.mean(axis=1, keepdims=True)
    reach = np.abs(path).max()
    return np.histogram2d(*path, bins=side, range=[[-reach, reach]] * 2)[0]


def caustic(side: int, grain: float) -> np.ndarray:
    """The light of a point behind a diffuser, by rays."""
    slopes = np.gradient(scipy.ndimage.gaussian_filter(RANDOM.standard_normal((4 * side, 4 * side)), 4 * grain))
    landed = np.indices(slopes[0].shape) + np.array(slopes) / np.gradient(slopes[0])[0].std()
    return np.histogram2d(*landed.reshape(2, -1), bins=side, range=[[0, 4 * side]] * 2)[0]


def blurred(psf: np.ndarray, side: int, kept: np.ndarray | None = None) -> ss.Custom:
    """A convolution, at the pixels `kept`. As a small `Custom` it is factorised, which makes training quicker."""
    blur = ss.operator(ss.Convolution(psf / psf.sum(), (side, side)))
    places = torch.arange(side * side) if kept is None else torch.from_numpy(np.flatnonzero(kept))
    return ss.Custom(lambda images: blur(images)[:, places], (side, side))


def some(side: int, share: float) -> np.ndarray:
    return RANDOM.random((side, side)) < share


def every(side: int, step: int) -> np.ndarray:
    return (np.indices((side, side)) % step == step // 2).all(axis=0)


def fourier(side: int, share: float, lines: bool) -> ss.Custom:
    """Fourier samples that thin out away from the origin, singly or in whole lines, as in magnetic resonance."""
    down, across = np.abs(np.meshgrid(np.fft.fftfreq(side), np.fft.rfftfreq(side), indexing="ij"))
    ranks = down * RANDOM.random((side, 1)) if lines else np.hypot(down, across) * RANDOM.random(down.shape)
    kept = torch.from_numpy(ranks <= np.quantile(ranks, share))
    return ss.Custom(lambda images: torch.fft.rfft2(images, norm="ortho")[:, kept], (side, side))


def tomography(side: int, views: int) -> ss.Custom:
    """Parallel projections, in which each pixel is shared between two detector cells."""
    rows, columns = np.indices((side, side)).reshape(2, -1) - (side - 1) / 2
    blocks = []
    for angle in np.pi * (np.arange(views) + 0.3) / views:
        position = rows * np.sin(angle) + columns * np.cos(angle)
        cell, part = np.divmod(position - position.min(), 1)
        places = np.r_[cell, cell + 1].astype(int), np.tile(np.arange(side * side), 2)
        blocks.append(scipy.sparse.csr_array((np.r_[1 - part, part], places)))
    matrix = scipy.sparse.vstack(blocks).tocsr()
    return ss.Custom(matrix[matrix.sum(axis=1) > 0], (side, side))


def instruments() -> list[ss.Instrument]:
    point = np.ones((1, 1))
    lenses = [
        (gaussian(1.5), 64),
        (gaussian(0.8), 64),
        (gaussian(2.5), 96),
        (gaussian(1.2, 2), 64),
        (gaussian(1.8), 128),
    ]
    return [
        *(ss.Convolution(psf / psf.sum(), (side, side)) for psf, side in lenses),
        *(blurred(psf, 48) for psf in (point, disc(2), disc(3.5), np.ones((5, 5)), shake(7), shake(11), shake(15))),
        *(blurred(caustic(side, grain), 48) for side, grain in ((24, 1.5), (32, 2), (40, 3), (48, 2))),
        *(blurred(gaussian(width), 80, some(80, 0.25)) for width in (0.8, 1.5, 2.2)),
        *(blurred(psf, 64, some(64, share)) for psf, share in ((point, 0.2), (point, 0.5), (disc(2), 0.4))),
        *(blurred(gaussian(step / 2), side, every(side, step)) for side, step in ((64, 2), (96, 3), (128, 4))),
        *(fourier(64, share, lines) for share, lines in ((0.1, False), (0.3, False), (0.25, True))),
        *(tomography(64, views) for views in (10, 24)),
        *(ss.Custom(RANDOM.standard_normal((count, 48, 48))) for count in (150, 600)),
        ss.Custom(RANDOM.random((600, 48, 48)) < 0.5),
    ]


def report(progress: Progress) -> None:
    if progress.step % 100 == 1:
        print(f"step {progress.step:,} after {progress.seconds:.0f} s: {progress.psnr:.2f} dB", flush=True)


if __name__ == "__main__":
    main, *others = instruments()
    ss.train(
        sys.argv[1],
        main,
        model=find_model("natural", "wiener-net", ss.SinglePixel()),
        output=Path(sys.argv[2]),
        layouts=others,
        layout_share=len(others) / (len(others) + 1),
        steps=STEPS,
        batch=8,
        learning_rate=0.008,
        transfer_factor=0.5,
        snr=(5, 55),
        quiet=0.03,
        dark_scenes=0.12,
        keep="last",
        half=True,
        progress=report,
    )
