"""Time the Hadamard operator beside deepinv's and spyrit's: forward plus adjoint, at a compression of 4.

pip install deepinv spyrit    # in an environment of their own: they need torchvision
python benchmarks/hadamard.py
"""

from unittest import mock

import torch
from deepinv.physics import SinglePixelCamera
from spyrit.core.meas import HadamSplit2d
from timing import in_turns

import sparsight as ss


@torch.inference_mode()
def compare(side: int, frames: int) -> str:
    count, images = side**2 // 4, torch.rand(frames, 1, side, side)
    ours = ss.operator(ss.SinglePixel(shape=(side, side), count=count))
    deepinv = SinglePixelCamera(count, (1, side, side))
    # spyrit reserves a dense matrix that it never uses, 275 GB at 512².
    empty, unused = torch.empty, torch.zeros(()).expand(side**2, side**2)
    with mock.patch("torch.empty", lambda *size, **rest: unused if size == unused.shape else empty(*size, **rest)):
        spyrit = HadamSplit2d(side, count)
    runs = {
        "ours": lambda: ours.adjoint(ours(images)),
        "deepinv": lambda: deepinv.A_adjoint(deepinv.A(images)),
        "spyrit": lambda: spyrit.adjoint_H(spyrit.measure_H(images)),
    }
    times = in_turns(runs, rounds=5)
    return f"| {side}², {frames} | {times['ours']:.3f} | " + " | ".join(
        f"{times[peer] / times['ours']:.1f}×" for peer in ("deepinv", "spyrit")
    )


if __name__ == "__main__":
    print(
        f"{torch.get_num_threads()} threads\n| size, frames | ms | deepinv's time | spyrit's time |\n|---|---|---|---|"
    )
    for side, frames in ((64, 1), (128, 1), (512, 1), (64, 64)):
        print(compare(side, frames), "|")
