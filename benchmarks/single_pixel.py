"""The single-pixel camera of Shang et al.: 64×64 pixels and 1,024 Russian-Doll patterns.

    python benchmarks/single_pixel.py IMAGES [quality] [speed] [pairs] [two-step] [first-step]

IMAGES holds train/ and test/. `pairs` trains twice and `two-step` once, each for `--minutes`.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from speed import PlainUNet
from timing import in_turns

import sparsight as ss
from sparsight.evaluation.study.data_set import DataSet
from sparsight.files.image_set import ImageSet
from sparsight.methods.learned.dense_first import DenseFirst
from sparsight.methods.table import TwoStepSettings
from sparsight.metrics import rmse, ssim
from sparsight.physics.frames import Frames

CAMERA = ss.SinglePixel(count=1024)


def images(folder: Path, count: int | None = None) -> np.ndarray:
    found = ImageSet.of(folder)
    chosen = np.random.default_rng(0).permutation(len(found))[:count]
    return np.stack([found.truth(index, CAMERA.shape) for index in chosen])


def scores(found: np.ndarray, truths: np.ndarray) -> str:
    return f"{rmse(found, truths).mean():.4f} / {ssim(found, truths).mean():.3f}"


def quality(folder: Path, minutes: float) -> None:
    truths, levels = images(folder / "test"), (-5, 0, 10, None)
    observations = [ss.simulate(CAMERA, truths, snr, seed=0) for snr in levels]
    print("| RMSE / SSIM | −5 dB | 0 dB | 10 dB | no noise |\n|---|---|---|---|---|")
    for method, told in (
        ("lsqr", False),
        ("twist", False),
        ("wiener", False),
        ("wiener-net", False),
        ("wiener-net", True),
    ):
        imager = ss.Reconstructor(CAMERA, method)
        cells = [scores(imager(each if told else each.values).image, truths) for each in observations]
        print(f"| `{method}`{', sigma given' * told} | {' | '.join(cells)} |")


def speed(folder: Path, minutes: float) -> None:
    truth, plain = images(folder / "test", 1), PlainUNet().eval()
    values, tensor = ss.simulate(CAMERA, truth[0], 10, seed=0).values, torch.from_numpy(truth)[None]
    learned, linear = (ss.Reconstructor(CAMERA, method, device="cpu") for method in ("wiener-net", "wiener"))
    runs = {"wiener": lambda: linear(values), "wiener-net": lambda: learned(values), "U-Net": lambda: plain(tensor)}
    times = in_turns(runs, rounds=30)
    print(", ".join(f"{name} {taken:.2f} ms" for name, taken in times.items()))
    print(f"wiener-net is {times['U-Net'] / times['wiener-net']:.2f} times as fast as a pass of the plain U-Net")


def pairs(folder: Path, minutes: float) -> None:
    actual, truths = ss.SinglePixel(count=1024, inverted=0.1), images(folder / "test")
    test = ss.simulate(actual, truths, 15, seed=0).values
    for count, nominal in ((800, None), (200, CAMERA)):
        scenes = images(folder / "train", count)
        imager = ss.train(
            pairs=(ss.simulate(actual, scenes, 15, seed=1).values, scenes), instrument=nominal, minutes=minutes
        )
        given = "no instrument" if nominal is None else "the nominal instrument"
        print(f"10 % inverted, 15 dB, {count} pairs, {given}: {imager.method}, {scores(imager(test).image, truths)}")


def two_step(folder: Path, minutes: float) -> None:
    imager, truths = (
        ss.train(folder / "train", CAMERA, method="two-step", snr=-5, minutes=minutes),
        images(folder / "test"),
    )
    print(f"two-step at −5 dB: {scores(imager(ss.simulate(CAMERA, truths, -5, seed=0).values).image, truths)}")


def first_step(folder: Path, minutes: float) -> None:
    """Step 1 on 10,000 pairs at 10 dB: ours, ridge included, and the paper's batch norm and dense layer under Adam."""
    scenes, truths = DataSet.read(folder, CAMERA.shape, 10_000).training, images(folder / "test")
    rows, test = (torch.from_numpy(ss.simulate(CAMERA, each, 10, seed=0).values) for each in (scenes, truths))
    targets, method = torch.from_numpy(scenes), DenseFirst(CAMERA, None, TwoStepSettings(intermediate=True))
    start = time.perf_counter()
    method.prepare(Frames(rows), targets, fresh=True)
    ours = time.perf_counter() - start
    with torch.no_grad():
        print(f"closed form: {ours:.2f} s, {scores(method(Frames(test)).image.numpy(), truths)}")

    layers = torch.nn.Sequential(torch.nn.BatchNorm1d(CAMERA.count), torch.nn.Linear(CAMERA.count, scenes[0].size))
    optimiser, epochs, start = torch.optim.Adam(layers.parameters(), 1e-3), 0, time.perf_counter()
    while epochs < 100 and time.perf_counter() - start < 60 * minutes:
        for batch in torch.randperm(len(rows)).split(50):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(layers(rows[batch]), targets[batch].flatten(1)).backward()
            optimiser.step()
        epochs += 1
    spent, found = time.perf_counter() - start, layers.eval()(test).detach().view(truths.shape).numpy()
    print(f"Adam: {spent / epochs:.2f} s an epoch, and after {epochs} of them {scores(found, truths)}")
    print(f"100 epochs take {100 * spent / epochs / ours:.0f} times as long as the closed form")


PARTS = {"first-step": first_step, "quality": quality, "speed": speed, "pairs": pairs, "two-step": two_step}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--minutes", type=float, default=5)
    options = parser.parse_args()
    for part in options.parts or PARTS:
        PARTS[part](options.images, options.minutes)
