"""`evaluate` takes images and methods, and gives their scores and a report."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparsight import processes
from sparsight.errors import InputError
from sparsight.evaluation.arguments import call_text, noise_levels, require_whole
from sparsight.evaluation.entries import Choice, Entry, choose_entries, default_entries
from sparsight.evaluation.record import OutputFolder, Plan, row_key
from sparsight.evaluation.score_table import Row, score_table
from sparsight.files.image_set import ImageSet, ImageSource
from sparsight.files.instrument_spec import instrument_files, read_instrument
from sparsight.files.reading import PathLike
from sparsight.instruments.base import Instrument, require_grey, require_instrument
from sparsight.instruments.identity import differences
from sparsight.instruments.kinds import default_instrument
from sparsight.metrics import ssim

if TYPE_CHECKING:
    import torch

    from sparsight.evaluation.comparison import Comparison
    from sparsight.evaluation.result import Evaluation

_MAX_FAULTS_NAMED = 10


class Progress(NamedTuple):
    """Progress is `done` of the `total` images, methods or rows of a stage: reading, setting up, scoring, reporting."""

    stage: str
    done: int
    total: int


def evaluate(
    images: ImageSource,
    instrument: Instrument | PathLike | None = None,
    methods: Choice | Sequence[Choice] = (),
    models: Choice | Sequence[Choice] = (),
    *,
    snr: float | Sequence[float] = 30.0,
    seed: int = 0,
    limit: int | None = None,
    give_sigma: bool = False,
    device: "str | torch.device | None" = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    command: str | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
    **settings: Any,
) -> "Evaluation":
    """Score methods on the same simulated measurements of `images`, a folder or arrays, at each level in `snr`.

    A method is a name, a text such as "primal-dual,strength=2,label=smooth", a mapping of the same keys, a
    `Reconstructor`, or a function from an `Observation` of one frame to an image. `models` are files, or shipped names
    for the learned methods. With neither, the baselines and the shipped models are compared. Other keywords are
    settings, for every method that has them. The instrument defaults to that of the model files, or else to `Spider()`.

    An `output` folder gets scores.csv and report.html, which quotes `command`. A call that repeats or adds to an
    earlier one keeps its finished rows, except a function's; any other is refused, unless it may `overwrite` them.
    """
    levels, methods, models = noise_levels(snr), _listed(methods), _listed(models)
    seed = require_whole("seed", seed, 0)
    if limit is not None:
        limit = require_whole("limit", limit, 1)
    named = read_instrument(instrument) if isinstance(instrument, str | os.PathLike) else instrument
    if named is not None:
        require_instrument(named)
    if methods or models:
        entries = choose_entries(methods, models, settings)
    else:
        entries = default_entries(named or default_instrument(), settings)
    chosen = named or _models_instrument(entries)
    _check_can_score(chosen, entries)
    every_image = ImageSet.of(images)
    truths = every_image.first(limit)

    inputs = every_image.files + [entry.file for entry in entries if entry.file]
    if isinstance(instrument, str | os.PathLike):
        inputs += instrument_files(os.fspath(instrument))
    if command is None:
        asked = {"methods": methods, "models": models, "snr": levels, "seed": seed, "limit": limit}
        asked |= {"give_sigma": give_sigma, "device": device, **settings}
        command = call_text(images, instrument or chosen, asked)
    folder = None if output is None or processes.process_index() else OutputFolder(Path(output), overwrite)

    with folder.claim(inputs) if folder else nullcontext():
        digests = _read_every_image(truths, progress)

        # torch and pandas load only once the images have been read, so a bad one is reported at once.
        from sparsight.evaluation.comparison import Comparison
        from sparsight.evaluation.result import Evaluation

        processes.join()
        comparison = Comparison(truths, chosen, levels, seed, give_sigma)
        for done, entry in enumerate(entries):
            progress(Progress("setting up", done, len(entries)))
            comparison.add(entry, device)
        plan = Plan(comparison.conditions(), digests, levels, comparison.digests())
        rows, kept = _score(comparison, plan, folder, progress)

        evaluation = Evaluation(
            scores=score_table(rows),
            images=truths.names,
            levels=levels,
            methods=comparison.setups,
            instrument=chosen,
            seed=seed,
            sigma_given=give_sigma,
            device=comparison.device,
            command=command,
            kept=kept,
            notes=comparison.notes + _seen_in_training(comparison, truths),
        )
        if folder:
            from sparsight.evaluation.report import write_report

            progress(Progress("reporting", 0, 1))
            write_report(folder.report, evaluation, comparison)
    return evaluation


def _listed(choices: Choice | Sequence[Choice]) -> list[Choice]:
    return list(choices) if isinstance(choices, Sequence) and not isinstance(choices, str) else [choices]


def _models_instrument(entries: Sequence[Entry]) -> Instrument:
    """The instrument that the user's own models share, or the default if there are none."""
    own = [(entry.label, entry.model.instrument) for entry in entries if entry.model]
    if not own:
        return default_instrument()
    first_label, first = own[0]
    for label, other in own[1:]:
        if found := differences(first, other):
            raise InputError(
                f"{first_label} and {label} were made for different instruments ({'; '.join(found)}): "
                "name the instrument to compare them on"
            )
    return first


def _check_can_score(instrument: Instrument, entries: Sequence[Entry]) -> None:
    if instrument.from_pairs:
        raise InputError("a model that was trained on pairs does not say how to simulate images: name the instrument")
    if not instrument.has_physics:
        raise InputError(
            f"files hold no code, so this {instrument.kind} instrument cannot simulate: give the instrument"
        )
    require_grey(instrument, "evaluate")
    for entry in entries:
        entry.check(instrument)
        training = entry.model.training if entry.model else None
        if training and training.get("peak", 1) != 1:
            raise InputError(
                f"{entry.label} was trained on images that reach {training['peak']:.4g}, and scores need 0..1: "
                "divide its images and measurements by that, and train again"
            )
    # An empty batch, so that a field too small to score is refused now.
    ssim(*np.empty((2, 0, *instrument.shape)))


def _read_every_image(images: ImageSet, progress: Callable[[Progress], None]) -> dict[str, str]:
    """Give a digest of each image's pixels, by name. All the unreadable ones are named before any long work."""
    digests, faults = {}, []
    for index, name in enumerate(images.names):
        progress(Progress("reading", index, len(images)))
        try:
            image = images.truth(index)
        except InputError as error:
            faults.append(str(error))
        else:
            digests[name] = hashlib.sha256(repr(image.shape).encode() + image.tobytes()).hexdigest()[:16]
    if len(faults) == 1:
        raise InputError(faults[0])
    if faults:
        listed = "; ".join(faults[:_MAX_FAULTS_NAMED])
        if len(faults) > _MAX_FAULTS_NAMED:
            listed += f"; and {len(faults) - _MAX_FAULTS_NAMED:,} more"
        raise InputError(f"{len(faults):,} images cannot be read: {listed}")
    return digests


def _score(
    comparison: "Comparison", plan: Plan, folder: OutputFolder | None, progress: Callable[[Progress], None]
) -> tuple[list[Row], int]:
    """Give all the rows in order, and the number that were kept from an earlier run."""
    rows = processes.from_all(folder.finished_rows(plan) if folder else {})[0]
    kept, total = len(rows), len(plan.rows())
    with folder.appending(plan, list(rows.values())) if folder else nullcontext() as append:
        progress(Progress("scoring", kept, total))
        for row in comparison.missing_rows(set(rows)):
            rows[row_key(row)] = row
            if append:
                append(row)
            progress(Progress("scoring", len(rows), total))
    ordered = [rows[key] for key in plan.rows()]
    if folder:
        folder.write_scores(plan, ordered)
    return ordered, kept


def _seen_in_training(comparison: "Comparison", images: ImageSet) -> list[str]:
    return [
        f"{each.label} was trained on a folder named {images.label}: if these are its images, its scores are too good"
        for each in comparison.setups
        if images.files and each.training and each.training.get("data") == images.label
    ]
