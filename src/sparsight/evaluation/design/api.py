"""`design`: layouts side by side, on the same scenes and with the same weights."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparsight.errors import InputError
from sparsight.evaluation.design.layouts import Spec, choose_layouts
from sparsight.evaluation.record import Folder
from sparsight.evaluation.statistics import Mean
from sparsight.evaluation.truths import read_truth
from sparsight.files.atomic import check_output, output_folder
from sparsight.files.images.input import list_images
from sparsight.files.reading import PathLike
from sparsight.instruments.spider import Spider
from sparsight.memory import require_memory

FILES = ("report.html", "layouts.csv", "scores.csv", "optimised.toml")


@dataclass(frozen=True, eq=False)
class Layout:
    """`scores` holds each image's psnr and ssim, and `example` is what became of the first."""

    name: str
    spider: Spider
    snr: float
    modes: int | None
    expected_psnr: float
    scores: dict[str, np.ndarray]
    example: np.ndarray

    def mean(self, metric: str, against: "Layout | None" = None) -> Mean:
        return Mean.of(self.scores[metric] - (0 if against is None else against.scores[metric]))


@dataclass(frozen=True, eq=False)
class Design:
    """The first layout is the one that the others are compared with. `truth` is the first of the `images`."""

    layouts: list[Layout]
    images: list[str]
    truth: np.ndarray
    snr: float
    model: str
    warnings: list[str]


def design(
    layouts: Sequence[Spec] | Mapping[str, Spec],
    images: PathLike,
    *,
    sweep: tuple[str, Sequence[Any]] | None = None,
    optimise: bool = False,
    rounds: int = 25,
    snr: float = 30.0,
    limit: int = 50,
    model: PathLike = "natural",
    seed: int = 0,
    device: str | None = None,
    output: PathLike | None = None,
    progress: Callable[[float, str], None] = lambda done, status: None,
) -> Design:
    """Compare SPIDER `layouts` (objects, "spider" or TOML files), or a `sweep` of one's key, on a folder of `images`.

    Every sample has the noise that gives the first layout `snr` dB, unless its layout has a photon budget. `optimise`
    adds the best baselines that a search from the first layout finds in `rounds` trials.
    """
    chosen, notes = choose_layouts(layouts, sweep)
    if not -60 <= snr <= 120:
        raise InputError(f"snr is {snr}: give -60 to 120 dB")
    for name, number, least in (("limit", limit, 1), ("rounds", rounds, 2), ("seed", seed, 0)):
        if number < least:
            raise InputError(f"{name} is {number}: give {least} or more")
    paths, first = list_images(images)[:limit], next(iter(chosen.values()))
    require_memory(64 * len(paths) * math.prod(first.shape), f"scoring {len(paths):,} images", "lower the limit")
    with ExitStack() as stack:
        if output is not None:
            stack.enter_context(output_folder(Path(output)))
            if Folder(Path(output), overwrite=False).record.exists():
                raise InputError(
                    f"{output}: it holds the results of `evaluate`, which would be lost: choose another folder"
                )
            specs = layouts.values() if isinstance(layouts, Mapping) else layouts
            inputs = [Path(each) for each in (*specs, model) if not isinstance(each, Spider)]
            for name in FILES[: 3 + optimise]:
                check_output(Path(output) / name, inputs)
        truths = np.stack([read_truth(path, first.shape) for path in paths])
        if not np.ptp(truths, axis=(1, 2)).any():
            raise InputError(f"{images}: every image is flat, so no layout can do better than another: give scenes")

        # torch loads only once the images have been read, so a bad one is reported at once.
        from sparsight.evaluation.design.search import optimise_baselines
        from sparsight.evaluation.design.trial import Trial

        trial, searched = Trial(first, truths, snr, seed, model, device), rounds * optimise
        total = searched + 3 * (len(chosen) + optimise)
        if optimise:
            best = optimise_baselines(
                first, trial.noise(first), rounds, lambda done: progress(done / total, "searching")
            )
            chosen["optimised (found)" if "optimised" in chosen else "optimised"] = best
        found = []
        for number, (name, spider) in enumerate(chosen.items()):
            progress((searched + 3 * number) / total, name)
            fields, warnings = trial.run(spider)
            found.append(Layout(name, spider, **fields))
            notes += [f"{name}: {text}" for text in warnings]
        result = Design(found, [path.name for path in paths], truths[0], snr, os.fspath(model), notes)
        if output is not None:
            from sparsight.evaluation.design.report import write_design

            write_design(Path(output), result, optimise)
    return result
