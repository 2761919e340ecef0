"""Time every method and operator, through Python and the command line, from 32² to 1024², then each peer's benchmark.

    python benchmarks/survey.py [--peers IMAGES] [CASE ...]

Learned methods without shipped weights for a case get random ones, which take the same time. The command line's time
and peak memory are those of a fresh process on one frame, with the factorisation cached.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import skimage.data
from timing import in_turns, python

import sparsight as ss
from sparsight.files.images.input import fit_image
from sparsight.instruments.base import Instrument
from sparsight.methods.assembly import assemble
from sparsight.methods.models import Model
from sparsight.methods.table import METHODS

# An instrument, and the frames in its long batch.
CASES = {
    "spider-32": (ss.Spider(spokes=11, lenslets=8, bins=4, shape=(32, 32)), 1000),
    "spider-256": (ss.Spider(spokes=35), 20),
    "spider-256-x10": (ss.Spider(spokes=111, lenslets=40, bins=20), 1),
    "spider-1024": (ss.Spider(spokes=35, shape=(1024, 1024)), 1),
    "camera-32": (ss.SinglePixel(shape=(32, 32), count=300), 1000),
    "camera-256": (ss.SinglePixel(shape=(256, 256), count=20_000), 20),
    "camera-1024": (ss.SinglePixel(shape=(1024, 1024), count=200_000), 1),
}
ITERATIVE, MOST_DENSE_WEIGHTS = ("lsqr", "twist", "primal-dual"), 2**26
# Iterative methods are timed for a fixed count, since the count that they need depends on the scene.
ITERATIONS = 20


def set_up(instrument: Instrument, name: str) -> ss.Reconstructor:
    if name in ITERATIVE:
        return ss.Reconstructor(instrument, name, iterations=ITERATIONS, device="cpu")
    if not METHODS[name].tied:
        return ss.Reconstructor(instrument, name, device="cpu")
    weights = {key: value.numpy() for key, value in assemble(instrument, name, {}, None).state_dict().items()}
    return ss.Reconstructor(model=Model(name, {}, instrument, weights), device="cpu")


def survey(case: str, folder: Path, commands: bool) -> None:
    instrument, frames = CASES[case]
    scene = fit_image(skimage.data.coins() / np.float32(255), instrument.shape)[0]
    values = ss.simulate(instrument, scene, 20, seed=0).values
    np.save(folder / "values.npy", values)
    print(f"\n{case}, {instrument.count:,} samples")
    print(f"| | set-up, s | one frame, ms | each of {frames:,}, ms | command, s | peak, MB |\n" + "|---" * 6 + "|")
    for transform in ("nufft", "nudft", "radon")[: 3 if instrument.is_complex and scene.size < 2**20 else 1]:
        start, operator = time.perf_counter(), ss.operator(instrument, transform=transform)
        ready = time.perf_counter() - start
        taken = in_turns({"": lambda operator=operator: operator.adjoint(operator(scene))}, 1, 2)[""]
        print(f"| {type(operator).__name__}, both ways | {ready:.2f} | {taken:.3g} | | | |")
    for name, method in METHODS.items():
        dense = method.needs == "nothing" and instrument.count * scene.size > MOST_DENSE_WEIGHTS
        if dense or (method.needs == "scales" and not instrument.has_coarser_scales):
            continue
        start, imager = time.perf_counter(), set_up(instrument, name)
        one = imager(values).seconds
        ready = time.perf_counter() - start - one
        one = min(imager(values).seconds for _ in range(3 if one < 0.5 else 1))
        many = f"{1e3 * imager(np.tile(values, (frames, 1))).seconds / frames:.3g}" if frames > 1 else ""
        command = " | "
        if commands:
            imager.save(folder / "model.safetensors")
            arguments = ["-m", "sparsight", "reconstruct", folder / "values.npy", "--device", "cpu"]
            arguments += ["--model", folder / "model.safetensors", "-o", folder / "image.npy"]
            command = "{:.1f} | {:.0f}".format(*python(arguments, os.environ))
        print(f"| `{name}` | {ready:.2f} | {1e3 * one:.3g} | {many} | {command} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--no-commands", action="store_true", help="time Python alone")
    parser.add_argument("--peers", type=Path, help="a folder with train/ and test/: also run the peers' benchmarks")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPARSIGHT_CACHE"] = scratch
        for chosen in options.cases or CASES:
            survey(chosen, Path(scratch), not options.no_commands)
    if images := options.peers:
        peers = [["speed"], ["stream"], ["hadamard"], ["telescope_files", "--speed"], ["primal_dual", images / "test"]]
        for script, *rest in [*peers, ["single_pixel", images, "speed", "first-step"]]:
            subprocess.run([sys.executable, Path(__file__).with_name(f"{script}.py"), *rest], check=False)
