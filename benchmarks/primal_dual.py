"""Time `primal-dual` against optimusprimal, and score its default settings on a folder of images.

    pip install optimusprimal
    python benchmarks/primal_dual.py IMAGES

Both solve the constrained problem with positivity, on the first image, through the same SPIDER operator, with the same
bound, wavelets, depth and threads. Each uses its own code for the wavelets. Set-up is not timed for either.
"""

import argparse
import logging
import time
from collections.abc import Callable

import numpy as np
import torch
from optimusprimal import linear_operators, primal_dual, prox_operators

import sparsight as ss
from sparsight.files.images.input import fit_image, list_images, read_image
from sparsight.linalg.wavelets import WAVELETS
from sparsight.methods.table import PrimalDualSettings
from sparsight.metrics import psnr, ssim


class PeerOperator:
    """Our operator under optimusprimal's names, in float32 as our solver uses it."""

    def __init__(self, operator: torch.nn.Module) -> None:
        self._operator = operator

    def dir_op(self, image: np.ndarray) -> np.ndarray:
        return self._operator(image.real.astype(np.float32)).numpy()

    def adj_op(self, values: np.ndarray) -> np.ndarray:
        return self._operator.adjoint(values.astype(np.complex64)).numpy()


def peer(observation: ss.Observation, iterations: int) -> Callable[[], object]:
    shape, count = observation.instrument.shape, observation.instrument.count
    operator = PeerOperator(ss.operator(observation.instrument))
    bound = float(observation.sigma) * np.sqrt(count + 2 * np.sqrt(count))
    ball = prox_operators.l2_ball(bound, observation.values, operator)
    ball.beta = linear_operators.power_method(operator, np.random.default_rng(0).standard_normal(shape))[0]
    start = operator.adj_op(observation.values) / ball.beta
    dictionary = linear_operators.dictionary(["dirac", *WAVELETS], PrimalDualSettings().levels, shape)
    penalty = prox_operators.l1_norm(1e-2, dictionary)
    options = {"tol": 0, "iter": iterations, "update_iter": -1, "record_iters": False}

    def run() -> None:
        _, found = primal_dual.FBPD(start, options, f=prox_operators.positive_prox(), h=penalty, p=ball)
        if found["max_iter"] + 1 != iterations:
            raise RuntimeError(f"optimusprimal stopped after {found['max_iter'] + 1} of {iterations} iterations")

    return run


def fastest(run: Callable[[], object], repeats: int, clock: Callable[[], float]) -> float:
    times = []
    for _ in range(repeats):
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", help="a folder of images")
    parser.add_argument("--count", type=int, default=8, help="how many of them to score")
    parser.add_argument("--snr", type=float, default=30, help="in dB")
    parser.add_argument("--iterations", type=int, default=300, help="of the timed runs")
    parser.add_argument("--repeats", type=int, default=2, help="timed runs of each solver; the fastest counts")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="time by the process's clock, on a busy machine")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    logging.getLogger("Optimus Primal").setLevel(logging.WARNING)
    clock = time.process_time if options.cpu_time else time.perf_counter

    spider, paths = ss.Spider(), list_images(options.images)[: options.count]
    truths = np.stack([fit_image(read_image(path), spider.shape)[0] for path in paths])
    first = ss.simulate(spider, truths[0], options.snr, seed=0)
    fixed = ss.Reconstructor(spider, "primal-dual", device="cpu", iterations=options.iterations, stop_early=False)
    ours = fastest(lambda: fixed(first), options.repeats, clock)
    theirs = fastest(peer(first, options.iterations), options.repeats, clock)
    print(f"{options.iterations} iterations, {options.threads} thread(s)")
    print(f"  sparsight {ours:.2f} s, optimusprimal {theirs:.2f} s: {theirs / ours:.1f} times as fast")

    values = ss.simulate(spider, truths, options.snr, seed=0).values
    print(f"default settings, {len(paths)} images, {options.snr:g} dB, sigma not given")
    for method in ("primal-dual", "wiener"):
        imager = ss.Reconstructor(spider, method, device="cpu")
        start = clock()
        result = imager(values)
        seconds = (clock() - start) / len(paths)
        print(
            f"  {method:<12}PSNR {psnr(result.image, truths).mean():.2f} dB, "
            f"SSIM {ssim(result.image, truths).mean():.3f}, {result.converged.sum()} converged, {seconds:.2f} s a frame"
        )


if __name__ == "__main__":
    main()
