"""Compare the NU-Radon operator with the NUFFT: error, pseudo-inverse and speed.

    python benchmarks/radon.py IMAGES

The first two tables are Mars et al.'s figures 3 and 4, for the default SPIDER. All work is in float32 on the CPU, but
for the NUDFT that serves as the truth. Set-up is not timed.
"""

import argparse
import time
import timeit
from collections.abc import Callable
from itertools import product

import numpy as np
import torch

import sparsight as ss
from sparsight.files.images.input import fit_image, list_images, read_image
from sparsight.metrics import psnr

TRANSFORMS = ("nufft", "radon")
WIDTHS = (8, 4, 2)
SIDES, SPOKES, SAMPLES = (64, 256, 1024), (3, 9, 37, 149), (120, 1200, 6000)


def relative(found: torch.Tensor, expected: torch.Tensor) -> float:
    """The mean over frames of ‖found − expected‖ / ‖expected‖."""
    return float(((found - expected).flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1)).mean())


def accuracy(spider: ss.Spider, truths: np.ndarray) -> None:
    side = spider.shape[0]
    aperture = torch.from_numpy(np.hypot(*(np.indices(spider.shape) - side // 2)) <= side / 2)
    exact, scenes = ss.operator(spider, transform="nudft"), torch.from_numpy(truths)
    values, values_inside = exact(scenes.double()), exact(scenes.double() * aperture)
    dirty = exact.adjoint(values)
    print("Relative error against the NUDFT, inside the circular aperture and over the whole field")
    print(
        f"  {'':<16}{'forward':>20}{'dirty image':>20}\n  {'transform  width':<16}" + f"{'inside':>10}{'whole':>10}" * 2
    )
    for width, transform in product(WIDTHS, TRANSFORMS):
        operator = ss.operator(spider, transform=transform, kernel_width=width)
        found = operator.adjoint(values.to(torch.complex64))
        errors = (
            relative(operator(scenes * aperture), values_inside),
            relative(operator(scenes), values),
            relative(found * aperture, dirty * aperture),
            relative(found, dirty),
        )
        print(f"  {transform:<11}{width:>5}" + "".join(f"{error:>10.1e}" for error in errors))


def pseudo_inverses(spider: ss.Spider, truths: np.ndarray, snr: float) -> None:
    print(
        f"\nPSNR of the pseudo-inverse in dB, at {snr:g} dB. SPIDER has no zero-spacing sample, so the mean is missing."
    )
    print(
        "Images are scored as given, then shifted to the truth's mean, then stretched to 0..1 as in the authors' code."
    )
    print(f"  {'transform':<11}{'as given':>10}{'true mean':>11}{'stretched':>11}")
    observation, axes = ss.simulate(spider, truths, snr, seed=0), (1, 2)
    for transform in TRANSFORMS:
        images = ss.reconstruct(observation, "pseudo-inverse", transform=transform, device="cpu").image
        shifted = images + (truths - images).mean(axes, keepdims=True)
        stretched = (images - images.min(axes, keepdims=True)) / np.ptp(images, axes, keepdims=True)
        scores = [psnr(version, truths).mean() for version in (images, shifted, stretched)]
        print(f"  {transform:<11}{scores[0]:>10.2f}{scores[1]:>11.2f}{scores[2]:>11.2f}")


def milliseconds(instrument: ss.Interferometer, transform: str, clock: Callable[[], float]) -> float:
    """The fastest of as many calls as fit in about a tenth of a second, and of at least two."""
    operator, image = ss.operator(instrument, transform=transform), torch.rand(instrument.shape)
    timer = timeit.Timer(lambda: operator.adjoint(operator(image)), timer=clock)
    timer.timeit(1)
    once = timer.timeit(1)
    return 1e3 * min(once, *timer.repeat(1 + int(0.1 / max(once, 1e-3)), 1))


def speed(clock: Callable[[], float]) -> None:
    print(f"\nForward plus adjoint of one frame in ms, NUFFT / NU-Radon, on {torch.get_num_threads()} thread(s).")
    print("Spokes are evenly spread and reach π/2, as SPIDER's do; * marks where NU-Radon is faster.")
    print(f"  {'side':>5}{'spokes':>8}" + "".join(f"{f'{samples} a spoke':>20} " for samples in SAMPLES))
    for side, spokes in product(SIDES, SPOKES):
        angles, cells = 2 * np.pi * np.arange(spokes) / spokes, []
        for samples in SAMPLES:
            points = np.outer(np.exp(1j * angles), np.linspace(0.04, np.pi / 2, samples)).ravel()
            instrument = ss.Interferometer(np.stack([points.real, points.imag], axis=1), (side, side))
            nufft, radon = (milliseconds(instrument, transform, clock) for transform in TRANSFORMS)
            cells.append(f"{nufft:>11.2f} /{radon:>7.2f}{'*' if radon < nufft else ' '}")
        print(f"  {side:>5}{spokes:>8}" + "".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", help="a folder of images")
    parser.add_argument("--count", type=int, default=16, help="how many of them to use")
    parser.add_argument("--snr", type=float, default=30, help="in dB")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="time by the process's clock, on a busy machine")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    spider, paths = ss.Spider(), list_images(options.images)[: options.count]
    truths = np.stack([fit_image(read_image(path), spider.shape)[0] for path in paths])
    print(f"{len(paths)} images from {options.images}\n")
    accuracy(spider, truths)
    pseudo_inverses(spider, truths, options.snr)
    speed(time.process_time if options.cpu_time else time.perf_counter)


if __name__ == "__main__":
    main()
