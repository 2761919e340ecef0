"""Score and time `Custom` and `Convolution`.

    python benchmarks/own_physics.py DATA [quality] [dense] [large] [lensless] [-o PICTURE]

DATA holds natural/test, and real/lensless with a DiffuserCam's psf.tif and hand.tif. No method is told the noise.
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.fft
import skimage.data
import torch
from matplotlib.figure import Figure
from timing import python

import sparsight as ss
from sparsight.metrics import psnr

METHODS = ("wiener", "wiener-net")


def gaussian(width: float) -> np.ndarray:
    offsets = np.arange(-round(3 * width), round(3 * width) + 1)
    kernel = np.exp(-(offsets[:, None] ** 2 + offsets**2) / (2 * width**2))
    return kernel / kernel.sum()


def blur_and_drop(side: int, width: float = 2.0) -> ss.Custom:
    """A Gaussian blur in stock torch, of which a random quarter of the pixels are kept. The adjoint is autograd's."""
    kernel = torch.tensor(gaussian(width), dtype=torch.float32)[None, None]
    kept = torch.rand(side, side, generator=torch.Generator().manual_seed(0)) < 0.25
    return ss.Custom(lambda x: torch.nn.functional.conv2d(x[:, None], kernel, padding="same")[:, 0, kept], (side, side))


def quality(options: argparse.Namespace) -> None:
    lines = torch.from_numpy(np.abs(np.fft.fftfreq(128)) * np.random.default_rng(0).random(128) < 0.05)
    streak = np.eye(9)[::-1] / 9
    instruments = {
        "Gaussian blur, 2 pixels": ss.Convolution(gaussian(2), (128, 128)),
        "diagonal streak, 9 pixels": ss.Convolution(streak, (128, 128)),
        "blur, a quarter of the pixels": blur_and_drop(128),
        "a third of the Fourier lines": ss.Custom(lambda x: torch.fft.fft2(x, norm="ortho")[:, lines], (128, 128)),
    }
    print("| 128², 30 dB: PSNR, coverage | " + " | ".join(METHODS) + " |\n|---|---|---|")
    for name, instrument in instruments.items():
        summary = ss.evaluate(options.data / "natural/test", instrument, METHODS, limit=20).summary
        print(f"| {name} | " + " | ".join(f"{each.psnr.mean:.2f}, {each.coverage.mean:.0%}" for each in summary) + " |")


def dense(options: argparse.Namespace) -> None:
    """`wiener` through `Custom`, beside the same operator as a matrix. The second is too large to factorise."""
    for side in (64, 136):
        custom = blur_and_drop(side, width=1.2)
        camera = ss.SinglePixel(patterns=custom.physics().patterns())
        for snr in (15, 30, 45):
            found = (
                ss.evaluate(options.data / "natural/test", each, "wiener", snr=snr, limit=10)
                for each in (custom, camera)
            )
            print(
                "{}², {} dB: Custom {:.2f} dB, matrix {:.2f} dB".format(
                    side, snr, *(each.summary[0].psnr.mean for each in found)
                )
            )


def large(options: argparse.Namespace) -> None:
    truth = skimage.data.camera() / 255
    values = ss.simulate(blur_and_drop(512), truth, 30, seed=0).values
    for method in METHODS[::-1]:
        start = time.perf_counter()
        result = ss.Reconstructor(blur_and_drop(512), method)(values)
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"512², {method}: {psnr(result.image, truth):.2f} dB in {seconds:.1f} s with set-up, {peak:.0f} MB")


def fista(psf: np.ndarray, frame: np.ndarray, iterations: int = 300) -> np.ndarray:
    """Non-negative least squares by Beck and Teboulle's method, with single-precision real FFTs on every core."""
    (height, width), grid = psf.shape, [scipy.fft.next_fast_len(side + side // 2, real=True) for side in psf.shape]
    kernel = np.pad(psf, [(0, size - side) for size, side in zip(grid, psf.shape, strict=True)])
    transfer = scipy.fft.rfft2(np.roll(kernel, (-((height - 1) // 2), -((width - 1) // 2)), (0, 1)))

    def filtered(image: np.ndarray, response: np.ndarray) -> np.ndarray:
        return scipy.fft.irfft2(scipy.fft.rfft2(image, grid, workers=-1) * response, grid, workers=-1)[:height, :width]

    image = ahead = np.zeros_like(frame)
    momentum, step, conjugate = 1.0, 1 / np.abs(transfer).max() ** 2, transfer.conj()
    for _ in range(iterations):
        previous, image = image, np.maximum(ahead - step * filtered(filtered(ahead, transfer) - frame, conjugate), 0)
        earlier, momentum = momentum, (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        ahead = image + (earlier - 1) / momentum * (image - previous)
    return image


def lensless(options: argparse.Namespace) -> None:
    hand = options.data / "real/lensless/hand.tif"
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder) / "lens.toml"
        spec.write_text(
            f"kind = 'convolution'\npsf = '{hand.resolve().with_name('psf.tif')}'\ndark = 34\nbinning = 4\n"
        )
        command = ["-m", "sparsight", "reconstruct", hand, "--instrument", spec, "-o", Path(folder) / "hand.npy"]
        print("The command: {:.1f} s, {:.0f} MB".format(*python(command, os.environ)))
        observation = ss.read(hand, spec)
    start = time.perf_counter()
    images = {"FISTA, 300 iterations": fista(observation.instrument.psf, observation.as_recorded.astype(np.float32))}
    print(f"FISTA: {time.perf_counter() - start:.2f} s")
    for method in METHODS:
        start = time.perf_counter()
        images[method] = ss.reconstruct(observation, method).image
        print(f"{method}: {time.perf_counter() - start:.2f} s with set-up")
    if options.output:
        figure = Figure(figsize=(15, 4.1), layout="constrained")
        for axes, (name, image) in zip(figure.subplots(1, 3), images.items(), strict=True):
            axes.imshow(image, "gray", vmin=0, vmax=np.quantile(image, 0.999))
            axes.set(title=name, xticks=[], yticks=[])
        figure.savefig(options.output, dpi=90)


PARTS = {"quality": quality, "dense": dense, "large": large, "lensless": lensless}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("-o", "--output", type=Path, help="a picture of the lensless images")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments)
