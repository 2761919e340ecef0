"""How well the error maps are calibrated, and what the check on the data catches. No method is told the noise.

    python benchmarks/trust.py DATA

DATA holds natural/test and satellite/test.
"""

import argparse
from pathlib import Path

import numpy as np
from single_pixel import CAMERA

import sparsight as ss
from sparsight.files.image_set import ImageSet

SPIDER = ss.Spider()


def images(folder: Path, shape: tuple[int, int]) -> np.ndarray:
    found = ImageSet.of(folder)
    return np.stack([found.truth(index, shape) for index in range(len(found))])


def calibration(data: Path) -> None:
    print("| coverage, worst tenth over best, false alarms | `wiener-net` | `wiener` |\n|---|---|---|")
    cases = [(SPIDER, "natural", (20, 30, 40)), (SPIDER, "satellite", (30,)), (CAMERA, "natural", (-5, 10, 40))]
    for instrument, name, levels in cases:
        truths = images(data / name / "test", instrument.shape)
        imagers = [ss.Reconstructor(instrument, method) for method in ("wiener-net", "wiener")]
        for snr in levels:
            cells, values = [], ss.simulate(instrument, truths, snr, seed=0).values
            for result in (imager(values) for imager in imagers):
                errors, std = np.abs(result.image - truths), result.std
                low, high = np.quantile(std.ravel()[::7], [0.1, 0.9])
                ratio = np.sqrt(np.square(errors[std > high]).mean() / np.square(errors[std < low]).mean())
                alarms = np.count_nonzero(~result.plausible)
                cells.append(f"{np.mean(errors <= 1.645 * std):.1%}, {ratio:.1f}×, {alarms} of {len(truths)}")
            print(f"| {instrument.kind}, {name}, {snr} dB | {' | '.join(cells)} |")


def faults(data: Path) -> None:
    count, generator = 50, np.random.default_rng(0)
    turns = np.exp(1j * np.radians(20) * generator.normal(size=(count, SPIDER.spokes))).repeat(120, axis=1)

    def shuffled(values: np.ndarray, kept: int = 0) -> np.ndarray:
        return np.hstack([values[:, :kept], generator.permuted(values[:, kept:], axis=1)])

    cases = {
        "shuffled": (SPIDER, SPIDER, shuffled),
        "20° of phase error per spoke": (SPIDER, SPIDER, lambda values: values * turns),
        "20 lenslets and 12 bins": (SPIDER, ss.Spider(lenslets=20, bins=12), np.asarray),
        "111 spokes and 8 lenslets": (SPIDER, ss.Spider(spokes=111, lenslets=8), np.asarray),
        "a band that ends at 800 nm": (SPIDER, ss.Spider(spectral_range=(500e-9, 800e-9)), np.asarray),
        "every baseline 10 % shorter": (SPIDER, ss.Spider(longest_baseline=0.45), np.asarray),
        "camera, shuffled": (CAMERA, CAMERA, shuffled),
        "camera, shuffled but for the first": (CAMERA, CAMERA, lambda values: shuffled(values, 1)),
        "camera, natural order": (CAMERA, ss.SinglePixel(count=1024, patterns="natural"), np.asarray),
        "camera, cake-cutting order": (CAMERA, ss.SinglePixel(count=1024, patterns="cake-cutting"), np.asarray),
    }
    print(f"\n| frames of {count} that `wiener-net` flags | 15 dB | 30 dB |\n|---|---|---|")
    for name, (assumed, actual, spoil) in cases.items():
        truths, imager = images(data / "natural" / "test", actual.shape)[:count], ss.Reconstructor(assumed)
        found = [imager(spoil(ss.simulate(actual, truths, snr, seed=0).values)).plausible for snr in (15, 30)]
        print(f"| {name} | {' | '.join(str(np.count_nonzero(~each)) for each in found)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    calibration(folder)
    faults(folder)
