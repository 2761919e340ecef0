"""The default method beside `wiener` and `pseudo-inverse`, over instruments, noise, defects and scenes.

    python benchmarks/sweep.py DATA/natural/test [--instruments hadamard-1024 spider] [--defects none]

A cell misses if the default is more than 0.2 dB below the better of the other two, or if a 90 % interval holds less
than 85 % or more than 95 % of the pixels of its photographs. Everything is seeded.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

import sparsight as ss
from sparsight.files.image_set import ImageSet

MARGIN, COVERAGE = 0.2, (0.85, 0.95)
# An error below this is float32's rounding, and not a method's.
LEAST_ERROR = 1e-5
SNRS = (-10, 0, 10, 20, 30, 50, np.inf)
DEFECTS = ("none", "sigma given", "first flagged", "second flagged", "2 % flagged", "10 % flagged", "uneven sigmas")


def random(seed: int = 0) -> np.random.Generator:
    return np.random.default_rng(seed)


def blur(width: float) -> np.ndarray:
    profile = np.exp(-(np.arange(-4, 5) ** 2) / (2 * width**2))
    return np.outer(profile, profile) / profile.sum() ** 2


INSTRUMENTS: dict[str, Callable[[], ss.Instrument]] = {
    "spider": ss.Spider,
    "spider-64": lambda: ss.Spider(shape=(64, 64), spokes=21, bins=4),
    "spider-5-spokes": lambda: ss.Spider(spokes=5),
    "spider-8-lenslets": lambda: ss.Spider(lenslets=8),
    "spider-1-bin": lambda: ss.Spider(bins=1),
    "interferometer": lambda: ss.Interferometer(random().normal(0, 0.7, (1500, 2)).clip(-np.pi, np.pi), (64, 64)),
    "hadamard-256": lambda: ss.SinglePixel(count=256),
    "hadamard-1024": lambda: ss.SinglePixel(count=1024),
    "hadamard-3000": lambda: ss.SinglePixel(count=3000, patterns="cake-cutting"),
    "hadamard-4096": ss.SinglePixel,
    "random-binary": lambda: ss.SinglePixel(shape=(32, 32), count=400, patterns="random-binary"),
    "blur": lambda: ss.Convolution(blur(1.2), (64, 64)),
    "custom": lambda: ss.Custom(random().standard_normal((400, 32, 32))),
}


def text(side: int, generator: np.random.Generator) -> np.ndarray:
    page, size = Image.new("L", (side, side), 230), max(12, side // 8)
    for top in range(0, side, size + 2):
        letters = "".join(generator.choice(list("ABEGHKMRSWaegmnrstw2358 "), 20))
        ImageDraw.Draw(page).text((1, top), letters, fill=20, font=ImageFont.load_default(size))
    return np.asarray(page) / 255


def chart(side: int, generator: np.random.Generator) -> np.ndarray:
    """Groups of three bars in four widths, upright and level, as on a resolution target."""
    image = np.zeros((side, side))
    for quarter, width in enumerate(generator.permutation([1, 1, 2, 3]) * max(1, side // 64)):
        bars = np.tile(np.arange(5 * width) // width % 2 == 0, (5 * width, 1))
        top, left = np.array(divmod(quarter, 2)) * (side // 2) + generator.integers(0, side // 2 - 5 * width + 1, 2)
        image[top : top + 5 * width, left : left + 5 * width] = bars.T if quarter % 2 else bars
    return image


def points(side: int, generator: np.random.Generator) -> np.ndarray:
    image = np.zeros((side, side))
    image[tuple(generator.integers(2, side - 2, (2, 8)))] = generator.uniform(0.3, 1, 8)
    return image


def pedestal(side: int, generator: np.random.Generator) -> np.ndarray:
    """A disc that is 2 % brighter than its ground."""
    distances = np.hypot(*(np.indices((side, side)) - generator.uniform(0.3, 0.7, (2, 1, 1)) * side))
    return 0.8 + 0.016 * (distances < side / 6)


def images(folder: Path, shape: tuple[int, int], count: int | None = None) -> np.ndarray:
    found = ImageSet.of(folder).first(count)
    return np.stack([found.truth(index, shape) for index in range(len(found))])


def scenes(photographs: np.ndarray, others: int) -> tuple[np.ndarray, np.ndarray]:
    """The images, and the name of each one's kind."""
    makers = [make for make in (text, chart, points, pedestal) for _ in range(others)]
    made = [make(photographs.shape[-1], random(seed)) for seed, make in enumerate(makers)]
    kinds = ["photograph"] * len(photographs) + [make.__name__ for make in makers]
    return np.stack([*photographs, *made]), np.array(kinds)


def observe(instrument: ss.Instrument, truths: np.ndarray, snr: float, defect: str) -> ss.Observation:
    """Sigma is withheld unless the defect names it."""
    noisy, count = ss.simulate(instrument, truths, snr, seed=1), instrument.count
    if defect == "uneven sigmas":
        clean, factors = ss.simulate(instrument, truths, np.inf).values, np.exp(random(2).standard_normal(count))
        return ss.Observation(clean + (noisy.values - clean) * factors, instrument, noisy.sigma * factors)
    flags = {
        "first flagged": np.arange(count) == 0,
        "second flagged": np.arange(count) == 1,
        "2 % flagged": random(3).random(count) < 0.02,
        "10 % flagged": random(4).random(count) < 0.1,
    }
    return ss.Observation(noisy.values, instrument, noisy.sigma if defect == "sigma given" else None, flags.get(defect))


def cells(
    instrument: ss.Instrument, truths: np.ndarray, kinds: np.ndarray, conditions: Iterable[tuple[float, str]]
) -> Iterator[dict]:
    """For each condition and kind of scene: each method's mean PSNR, and the share that its 90 % interval holds."""
    methods = {"default": None, "wiener": "wiener", "pseudo-inverse": "pseudo-inverse"}
    imagers = {name: ss.Reconstructor(instrument, method) for name, method in methods.items()}
    for snr, defect in conditions:
        observation = observe(instrument, truths, snr, defect)
        results = {name: imager(observation) for name, imager in imagers.items()}
        for kind in dict.fromkeys(kinds):
            cell, chosen = {"snr": snr, "defect": defect, "scene": kind}, kinds == kind
            for name, result in results.items():
                errors = np.abs(result.image - truths)[chosen]
                cell[name] = -20 * np.log10(np.sqrt(np.mean(errors**2, (1, 2))).clip(LEAST_ERROR)).mean()
                if result.std is not None and kind == "photograph":
                    cell[f"{name} holds"] = np.mean(errors <= 1.645 * result.std[chosen])
            yield cell | {"lead": cell["default"] - max(cell["wiener"], cell["pseudo-inverse"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("--instruments", nargs="+", default=list(INSTRUMENTS), choices=INSTRUMENTS, metavar="NAME")
    parser.add_argument("--defects", nargs="+", default=DEFECTS, choices=DEFECTS, metavar="DEFECT")
    parser.add_argument("--photographs", type=int, default=16)
    parser.add_argument("--others", type=int, default=1, help="scenes of each other kind")
    parser.add_argument("--output", type=Path, help="a CSV file for every cell")
    options = parser.parse_args()
    tables = []
    for name in options.instruments:
        instrument = INSTRUMENTS[name]()
        photographs = images(options.images, instrument.shape, options.photographs)
        table = pd.DataFrame(cells(instrument, *scenes(photographs, options.others), product(SNRS, options.defects)))
        holds = table.filter(like="holds").dropna()
        behind, uncovered = table.lead < -MARGIN, (holds < COVERAGE[0]) | (holds > COVERAGE[1])
        leads = f"behind in {behind.sum()} of {len(table)} cells, by at most {max(0, -table.lead.min()):.1f} dB"
        held = f"{holds.min(axis=None):.0%} to {holds.max(axis=None):.0%}"
        print(
            f"{name}: {leads}; intervals hold {held}, and miss in {uncovered.to_numpy().sum()} of {holds.size}",
            flush=True,
        )
        tables.append(table.assign(instrument=name))
    if options.output:
        pd.concat(tables).to_csv(options.output, index=False)


if __name__ == "__main__":
    main()
