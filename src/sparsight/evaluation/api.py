"""`evaluate`: from a folder of images to scores and a report."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparsight import processes
from sparsight.errors import InputError
from sparsight.evaluation.entries import Entry, choose_entries
from sparsight.evaluation.record import Folder, Plan
from sparsight.evaluation.result import Evaluation
from sparsight.evaluation.table import Place, Table
from sparsight.evaluation.truths import Survey
from sparsight.files.images.input import list_images
from sparsight.files.instrument_spec import instrument_files, read_instrument
from sparsight.files.reading import PathLike
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.instruments.identity import differences
from sparsight.instruments.learned import Learned
from sparsight.instruments.spider import Spider
from sparsight.metrics import ssim

if TYPE_CHECKING:
    import torch

    from sparsight.evaluation.entries import Choice


# In dB. Measurements are float32, whose rounding outweighs any weaker noise.
_MAX_SNR = 120


class Progress(NamedTuple):
    """`done` of the `total` images, methods or rows of a stage: reading, setting up, scoring or reporting."""

    stage: str
    done: int
    total: int


def evaluate(
    images: PathLike,
    instrument: Instrument | PathLike | None = None,
    methods: "Choice | Sequence[Choice]" = (),
    models: "Choice | Sequence[Choice]" = (),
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
) -> Evaluation:
    """Score methods on the same simulated measurements of a folder of `images`, at each noise level in `snr`.

    A method is a name, a text such as "primal-dual,strength=2,label=smooth", a mapping of the same keys, or a
    `Reconstructor`. `models` are files, or shipped names for the learned methods. With neither, the baselines and the
    shipped models are compared. Other keywords are settings, for every method that has them. The instrument defaults to
    that of the model files, or else to `Spider()`.

    An `output` folder gets scores.csv and report.html, which quotes `command`. A call that repeats or adds to an
    earlier one keeps its finished rows; any other is refused, unless it may `overwrite` them.
    """
    levels, methods, models = _levels(snr), _listed(methods), _listed(models)
    for name, value, least in (("seed", seed, 0), ("limit", 1 if limit is None else limit, 1)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} is {value!r}: give a whole number, {least} or more")
    spec = os.fspath(instrument) if isinstance(instrument, str | os.PathLike) else None
    named = read_instrument(instrument) if isinstance(instrument, str | os.PathLike) else instrument
    if named is not None:
        require_instrument(named)
    entries, paths = choose_entries(methods, models, settings, named), list_images(images)
    chosen = _instrument(named, entries)
    if named is None and not chosen.is_complex:
        entries = choose_entries(methods, models, settings, chosen)
    inputs = [*paths, *(entry.file for entry in entries if entry.file), *(instrument_files(spec) if spec else [])]
    paths = paths[:limit]
    if command is None:
        asked = {"methods": methods, "models": models, "snr": levels, "seed": seed, "limit": limit}
        asked |= {"give_sigma": give_sigma, "device": device, **settings}
        command = _call_text(images, spec or chosen, asked)

    with ExitStack() as stack:
        if folder := (None if output is None or processes.process_index() else Folder(Path(output), overwrite)):
            stack.enter_context(folder.claim(inputs))
        survey = Survey()
        for done, path in enumerate(paths):
            progress(Progress("reading", done, len(paths)))
            survey.add(path)
        digests = survey.digests()

        # torch loads only once the images have been read, so a bad one is reported at once.
        from sparsight.evaluation.comparison import Comparison

        processes.join()
        run = Comparison(paths, chosen, levels, int(seed), give_sigma)
        for done, entry in enumerate(entries):
            progress(Progress("setting up", done, len(entries)))
            run.add(entry, device)
        entries = list(run.runners)
        table = Table(list(digests), levels, [entry.label for entry in entries])
        plan = Plan(run.conditions(), digests, levels, {entry.key: entry.label for entry in entries})

        with ExitStack() as files:
            keep = folder and files.enter_context(folder.keeping(plan, table, [entry.key for entry in entries]))
            table.scores, table.done = processes.from_all((table.scores, table.done))[0]
            kept = done = int(table.done.sum())

            def on_row(place: Place) -> None:
                nonlocal done
                if keep:
                    keep(place)
                progress(Progress("scoring", done := done + 1, table.done.size))

            progress(Progress("scoring", done, table.done.size))
            run.fill(table, on_row)

        notes = run.notes + _seen_in_training(entries, Path(images))
        evaluation = Evaluation(table, run.setups(), chosen, int(seed), give_sigma, run.device, command, kept, notes)
        if folder:
            from sparsight.evaluation.report import write_report

            progress(Progress("reporting", 0, 1))
            write_report(folder.report, evaluation, run.examples(table))
    return evaluation


def _listed(choices: "Choice | Sequence[Choice]") -> list["Choice"]:
    return list(choices) if isinstance(choices, Sequence) and not isinstance(choices, str) else [choices]


def _levels(snr: float | Sequence[float]) -> list[float]:
    """Distinct and rising. None means no noise, as it does for `simulate`."""
    try:
        levels = sorted({math.inf if each is None else float(each) for each in np.ravel(snr)})
    except (TypeError, ValueError):
        levels = []
    if not levels or not all(abs(each) <= _MAX_SNR or each == math.inf for each in levels):
        raise InputError(f"snr is {snr}: give decibels from -{_MAX_SNR} to {_MAX_SNR}, or inf for no noise")
    return levels


def _instrument(given: Instrument | None, entries: Sequence[Entry]) -> Instrument:
    if given is None:
        own = [(entry.label, entry.model.instrument) for entry in entries if entry.model and not entry.shipped]
        given = own[0][1] if own else Spider()
        for label, other in own[1:]:
            if found := differences(given, other):
                raise InputError(
                    f"{own[0][0]} and {label} were made for different instruments ({'; '.join(found)}): "
                    "name the instrument to compare them on"
                )
    if isinstance(given, Learned):
        raise InputError("a model that was trained on pairs does not say how to simulate images: name the instrument")
    for entry in entries:
        if (peak := ((entry.model and entry.model.training) or {}).get("peak", 1)) != 1:
            raise InputError(
                f"{entry.label} was trained on images that reach {peak:.4g}, and scores need 0..1: "
                "divide its images and measurements by that, and train again"
            )
    # An empty batch, so that a field too small to score is refused now.
    ssim(*np.empty((2, 0, *given.shape)))
    return given


def _seen_in_training(entries: Sequence[Entry], images: Path) -> list[str]:
    """A model's record holds the last two names of its folder of training images."""
    data = "/".join(images.resolve().parts[1:][-2:])
    return [
        f"{entry.label} was trained on a folder named {data}: if these are its images, its scores are too good"
        for entry in entries
        if entry.model and (entry.model.training or {}).get("data") == data
    ]


def _call_text(images: PathLike, instrument: object, keywords: Mapping[str, Any]) -> str:
    given = [f"{key}={value!r}" for key, value in keywords.items() if value is not None and value != []]
    return f"sparsight.evaluate({', '.join([repr(os.fspath(images)), repr(instrument), *given])})"
