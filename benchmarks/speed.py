"""Time the SPIDER methods and the NUFFT beside their peers, and the command line's start and memory.

    pip install ducc0
    python benchmarks/speed.py [networks] [nufft] [commands] [long-file]

Everything runs on the CPU, with torch's default number of threads. `long-file` needs 3 GB of disk and some minutes.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import torch
from timing import in_turns, python
from torch import Tensor, nn

import sparsight as ss

SPIDER = ss.Spider()
SCENE = skimage.data.camera()[::2, ::2].astype(np.float32) / 255


class PlainUNet(nn.Module):
    """The paper's U-Net in stock torch layers, as the yardstick: depth 4, 16 filters, 2.16 M weights."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128, 256)) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Sequential:
            first, second = (nn.Conv2d(n, outputs, 3, padding=1) for n in (inputs, outputs))
            return nn.Sequential(first, nn.BatchNorm2d(outputs), nn.ReLU(), second, nn.BatchNorm2d(outputs), nn.ReLU())

        self.down = nn.ModuleList(map(block, (1, *widths), widths))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 3, 2, 1, 1) for n in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * n, n) for n in widths[-2::-1])
        self.output = nn.Conv2d(widths[0], 1, 1)

    @torch.inference_mode()
    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(features := block(nn.functional.max_pool2d(features, 2) if skips else features))
        for enlarge, block, skip in zip(self.enlarge, self.up, skips[-2::-1], strict=True):
            features = block(torch.cat([enlarge(features), skip], dim=1))
        return self.output(features)


def networks() -> None:
    values, plain = ss.simulate(SPIDER, SCENE, seed=0).values, PlainUNet().eval()
    image = torch.from_numpy(SCENE)[None, None]
    methods = ("pseudo-inverse", "wiener", "wiener-net", "unet", "gunet")
    imagers = {method: ss.Reconstructor(SPIDER, method, device="cpu") for method in methods}
    runs = {method: lambda imager=imager: imager(values) for method, imager in imagers.items()}
    times = in_turns(runs | {"plain U-Net": lambda: plain(image)})
    print("One frame through Reconstructor, sigma not given; the plain U-Net is a forward pass alone")
    for name, taken in times.items():
        print(f"  {name:<16}{taken:7.2f} ms")
    print(f"  wiener-net is {times['plain U-Net'] / times['wiener-net']:.2f} times as fast as the plain U-Net")
    print(f"  gunet takes {times['gunet'] / times['unet']:.2f} times as long as unet")


def nufft() -> None:
    import ducc0

    print("NUFFT, forward plus adjoint of one image, in ms. ducc0 has epsilon 2e-5, and its plan is made beforehand")
    print(f"  {'coverage':<28}{'ours':>8}{'error':>9}{'ducc0':>8}{'error':>9}{'ratio':>7}")
    generator = np.random.default_rng(0)
    cases = {"SPIDER": SPIDER} | {
        f"{count:,} random, {side}²": ss.Interferometer(generator.uniform(-np.pi, np.pi, (count, 2)), (side, side))
        for side, count in ((64, 1000), (256, 44_400), (1024, 100_000))
    }
    for name, instrument in cases.items():
        image = generator.random(instrument.shape, np.float32) - 0.5
        operator, tensor, grid = ss.operator(instrument), torch.from_numpy(image), image.astype(np.complex64)
        points = np.ascontiguousarray(instrument.uv[:, ::-1], np.float32)
        # ducc0 is given its best: one thread or all.
        plans = [
            ducc0.nufft.plan(nu2u=False, coord=points, grid_shape=instrument.shape, epsilon=2e-5, nthreads=threads)
            for threads in {1, torch.get_num_threads()}
        ]
        runs = {
            f"ducc0 {i}": lambda plan=plan, grid=grid: plan.nu2u(
                points=plan.u2nu(grid=grid, forward=True), forward=False
            )
            for i, plan in enumerate(plans)
        }
        times = in_turns(runs | {"ours": lambda operator=operator, x=tensor: operator.adjoint(operator(x))}, rounds=5)
        ours, theirs = times.pop("ours"), min(times.values())
        few = ss.Interferometer(instrument.uv[:: instrument.count // 200], instrument.shape)
        exact = ss.operator(few, transform="nudft")(image.astype(float)).numpy()
        errors = [
            np.linalg.norm(found[:: instrument.count // 200] - exact) / np.linalg.norm(exact)
            for found in (operator(image).numpy(), plans[0].u2nu(grid=grid, forward=True) / image.size**0.5)
        ]
        print(f"  {name:<28}{ours:>8.2f}{errors[0]:>9.0e}{theirs:>8.2f}{errors[1]:>9.0e}{theirs / ours:>7.2f}")


def _reconstruct(folder: Path, frames: int) -> tuple[list[object], dict[str, str]]:
    one = ss.simulate(SPIDER, SCENE, seed=0).values
    ss.write(folder / "obs.npz", ss.Observation(np.broadcast_to(one, (frames, len(one))), SPIDER))
    arguments = ["-m", "sparsight", "reconstruct", folder / "obs.npz", "--device", "cpu", "-o", folder / "out.npy"]
    return arguments, os.environ | {"SPARSIGHT_CACHE": str(folder / "cache")}


def commands() -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments, environment = _reconstruct(Path(folder), 1)
        print("Fresh processes; all but the first are the best of five")
        print("  {:<28}{:6.2f} s{:7.0f} MB".format("reconstruct, empty cache", *python(arguments, environment)))
        runs = {"reconstruct": arguments, "import torch": ["-c", "import torch"], "--help": [*arguments[:2], "--help"]}
        rounds = [[python(each, environment) for each in runs.values()] for _ in range(5)]
        for name, found in zip(runs, zip(*rounds, strict=True), strict=True):
            print("  {:<28}{:6.2f} s{:7.0f} MB".format(name, *min(found)))


def long_file() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(
            "10,000 frames in one file, empty cache: {:.0f} s, {:.0f} MB".format(
                *python(*_reconstruct(Path(folder), 10_000))
            )
        )


PARTS = {"networks": networks, "nufft": nufft, "commands": commands, "long-file": long_file}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for part in parser.parse_args().parts or PARTS:
        PARTS[part]()
