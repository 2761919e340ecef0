"""`design` compares layouts side by side, on the same scenes and with the same weights."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsight.errors import InputError
from sparsight.evaluation.arguments import MAX_SNR, require_whole
from sparsight.evaluation.design.layouts import Spec, choose_layouts
from sparsight.evaluation.entries import choose_entries
from sparsight.evaluation.record import OutputFolder
from sparsight.files.atomic import check_output, exclusive, output_folder
from sparsight.files.image_set import ImageSet, ImageSource
from sparsight.files.reading import PathLike
from sparsight.memory import require_memory

if TYPE_CHECKING:
    from sparsight.evaluation.design.result import Design

# Scoring a layout takes about as long as this many rounds of the search.
_ROUNDS_PER_LAYOUT = 3


def design(
    layouts: Sequence[Spec] | Mapping[str, Spec],
    images: ImageSource,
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
    progress: Callable[[int, int, str], None] = lambda done, total, status: None,
) -> "Design":
    """Compare SPIDER `layouts` (objects, "spider" or TOML files), or a `sweep` of one's key, on a folder or arrays.

    Every sample has the noise that gives the first layout `snr` dB, unless its layout has a photon budget. `optimise`
    adds the best baselines that a search from the first layout finds in `rounds` trials.
    """
    spiders, notes = choose_layouts(layouts, sweep)
    first = next(iter(spiders.values()))
    if not -60 <= snr <= MAX_SNR:
        raise InputError(f"snr is {snr}: give -60 to {MAX_SNR} dB")
    limit = require_whole("limit", limit, 1)
    rounds = require_whole("rounds", rounds, 2)
    seed = require_whole("seed", seed, 0)
    (entry,) = choose_entries([], [{"model": model}], {})
    if entry.method != "wiener-net":
        raise InputError(f"{model}: it is a model for {entry.method}: give weights of wiener-net")
    entry.check(first)
    scenes = ImageSet.of(images).first(limit)

    specs = layouts.values() if isinstance(layouts, Mapping) else layouts
    inputs = scenes.files + [Path(each) for each in (*specs, model) if isinstance(each, str | os.PathLike)]
    with nullcontext() if output is None else _claim(Path(output), optimise, inputs):
        truths = _read_truths(scenes, first.shape)

        # torch and pandas load only once the images have been read, so a bad one is reported at once.
        from sparsight.evaluation.design.result import Design
        from sparsight.evaluation.design.scoring import LayoutScorer
        from sparsight.evaluation.design.search import optimise_baselines

        scorer = LayoutScorer(first, truths, snr, seed, entry, device)
        before_search = _ROUNDS_PER_LAYOUT * len(spiders)
        total = before_search + (rounds + _ROUNDS_PER_LAYOUT if optimise else 0)
        found = []
        for number, (name, spider) in enumerate(spiders.items()):
            progress(_ROUNDS_PER_LAYOUT * number, total, name)
            found.append(scorer.score(name, spider))
        if optimise:
            noise = scorer.relative_noise(found[0].scores["sigma"])
            best = optimise_baselines(
                first, noise, rounds, lambda done: progress(before_search + done, total, "searching")
            )
            name = "optimised (found)" if "optimised" in spiders else "optimised"
            progress(before_search + rounds, total, name)
            found.append(scorer.score(name, best))

        notes += [f"{layout.name}: {text}" for layout in found for text in layout.scores["warnings"].unique() if text]
        result = Design(found, scenes.names, truths[scenes.names[0]], snr, os.fspath(model), notes)
        if output is not None:
            from sparsight.evaluation.design.report import write_design

            write_design(Path(output), result, optimise)
    return result


def output_names(optimise: bool) -> list[str]:
    """The files that `design` writes."""
    names = ["report.html", "layouts.csv", "scores.csv"]
    return [*names, "optimised.toml"] if optimise else names


@contextmanager
def _claim(folder: Path, optimise: bool, inputs: Sequence[Path]) -> Iterator[None]:
    """Make the output folder, check that its files may be written, and keep other runs out of it."""
    with output_folder(folder):
        if OutputFolder(folder).record.exists():
            raise InputError(
                f"{folder}: it holds the results of `evaluate`, which would be lost: choose another folder"
            )
        for name in output_names(optimise):
            check_output(folder / name, inputs)
        with exclusive(folder, OutputFolder(folder).lock):
            yield


def _read_truths(scenes: ImageSet, shape: tuple[int, int]) -> dict[str, np.ndarray]:
    require_memory(64 * len(scenes) * math.prod(shape), f"scoring {len(scenes):,} images", "lower the limit")
    truths = {name: scenes.truth(index, shape) for index, name in enumerate(scenes.names)}
    if not any(np.ptp(truth) for truth in truths.values()):
        source = scenes.files[0].parent if scenes.files else scenes.label
        raise InputError(f"{source}: every image is flat, so no layout can do better than another: give scenes")
    return truths
