"""`train`: from a folder of images, or from pairs, to a `Reconstructor`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from sparsight.errors import InputError, TrainingError
from sparsight.files.atomic import check_output
from sparsight.files.images.input import list_images
from sparsight.files.instrument_spec import read_toml
from sparsight.files.pairs import PairSource, read_pairs
from sparsight.files.reading import PathLike
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.instruments.identity import fingerprint
from sparsight.instruments.spider import Spider
from sparsight.methods.models import Model, data_name, find_model, is_name, read_model, write_model
from sparsight.methods.reconstructor import Reconstructor
from sparsight.training.checkpoint import Checkpoint
from sparsight.training.lessons import Lesson, Report, from_images
from sparsight.training.log import RunFiles
from sparsight.training.loop import Loop, Progress
from sparsight.training.pair_lessons import NOTHING_LEARNED, PairLessons
from sparsight.training.recipe import BUDGETS, Recipe, resolve_recipe


class UselessModel(TrainingError):
    """Training ended, but its `imager` is no better than the mean image."""

    def __init__(self, imager: Reconstructor) -> None:
        super().__init__(f"{NOTHING_LEARNED}, or train for longer")
        self.imager = imager


def train(
    images: PathLike | None = None,
    instrument: Instrument | None = None,
    *,
    pairs: PairSource | None = None,
    method: str | None = None,
    model: PathLike | None = None,
    recipe: PathLike | None = None,
    output: PathLike | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
    **options: Any,
) -> Reconstructor:
    """Train a method on a folder of `images`, observed through `instrument` with fresh noise, or on recorded `pairs`.

    `pairs` is (measurements, images), or an .npz file of those two. The instrument is then optional, and only nominal.
    Without a `method`, held-out pairs choose between `wiener-net` on a fitted instrument and `two-step`.

    `model` (a shipped name or a file) gives the starting weights, and the method and the instrument if those are left
    out; otherwise the instrument is `Spider()`. `recipe` is a TOML file of `Recipe` keys, and `options` such as
    `minutes=30` override it. With an `output`, the model, a log and a plot are written, and an interrupted run resumes
    when the same call is made again.
    """
    if (images is None) == (pairs is None):
        raise InputError("training takes either a folder of images or pairs: give one of them")
    if instrument is not None:
        require_instrument(instrument)
    from_file = {} if recipe is None else read_toml(Path(recipe))
    named = method or from_file.get("method")
    recorded = (
        None if pairs is None else read_pairs(pairs, lambda done: progress(Progress("reading", done)), instrument)
    )
    kind = recorded.instrument if recorded and (instrument is None or named in (None, "wiener-net")) else instrument
    parent = None if model is None else read_model(find_model(model, named or "wiener-net", kind))
    camera = not (kind or (parent.instrument if parent else Spider())).is_complex

    def recipe_for(name: str | None) -> Recipe:
        return resolve_recipe(from_file, {"method": name, **options}, parent.method if parent else None, camera)

    plan, files = recipe_for(method), None if output is None else RunFiles(Path(output))
    paths = recorded.files if recorded else list_images(images or "")
    if files is not None:
        _check_outputs(files, paths, [Path(path) for path in (recipe, model) if path is not None and not is_name(path)])
    if recorded is None:
        lesson = from_images(paths, instrument or (parent.instrument if parent else Spider()), plan, parent, progress)
        return _run(lesson, data_name(Path(images or "")), files, progress)
    lessons = PairLessons(recorded, instrument, plan, progress)
    lesson = lessons.lesson(plan, parent) if named or parent else lessons.best(recipe_for)
    return _run(lesson, data_name(paths[0]) if paths else "arrays", files, progress)


def _check_outputs(files: RunFiles, data: Sequence[Path], others: Sequence[Path]) -> None:
    check_output(files.model, [*data, *others], [".safetensors"])
    for path in (files.table, files.plot, files.checkpoint):
        check_output(path, data)


def _run(lesson: Lesson, data: str, files: RunFiles | None, report: Report) -> Reconstructor:
    plan, parent = lesson.recipe, lesson.parent
    identity = plan.model_dump(mode="json", exclude={*BUDGETS, "half"}) | {
        "instrument": _identity(lesson.instrument),
        "images": lesson.digest,
        "starting model": parent and parent.training,
    }
    rate = plan.learning_rate * (plan.transfer_factor if parent else 1)
    loop = Loop(lesson.task, plan, rate, Checkpoint(files.checkpoint, identity) if files else None)

    def best_model() -> Model:
        weights = {name: tensor.numpy() for name, tensor in loop.best.items()}
        record = {"data": data} | lesson.facts | _record(loop, plan) | {"parent": parent and parent.training}
        return Model(plan.method, lesson.settings.model_dump(mode="json"), lesson.instrument, weights, record)

    writes = files if loop.accelerator.is_main_process else None
    try:
        loop.run(report, lambda state: writes.write_log(state.log) if writes else None)
    except TrainingError as error:
        if writes is None:
            raise
        write_model(rescued := writes.rescued, best_model(), plan.half)
        writes.checkpoint.unlink(missing_ok=True)
        raise TrainingError(
            f"{error}; the best weights so far, from step {loop.state.best_step}, are in {rescued}"
        ) from None
    lesson.task.method.load_state_dict(loop.best)
    learned = lesson.to_beat is None or lesson.task.held_out_errors().mean() < lesson.to_beat
    if writes:
        if learned:
            write_model(writes.model, best_model(), plan.half)
        writes.checkpoint.unlink(missing_ok=True)
    if not learned:
        raise UselessModel(Reconstructor(model=best_model()))
    return Reconstructor(model=best_model())


def _identity(instrument: Instrument) -> str:
    """A fitted instrument follows from the pairs, and its last digits from the number of threads."""
    return instrument.kind if instrument.kind == "unknown" else fingerprint(instrument)


def _record(loop: Loop, plan: Recipe) -> dict[str, Any]:
    """What the model's header says of its making."""
    state, accelerator = loop.state, loop.accelerator
    return {
        "steps": state.step,
        "images_seen": state.step * plan.batch,
        "minutes": round(state.seconds / 60, 2),
        "device": accelerator.device.type,
        "processes": accelerator.num_processes,
        "threads": torch.get_num_threads(),
        "precision": str(loop.compute_type).removeprefix("torch."),
        "starting_psnr": round(state.log[0]["validation_psnr"], 3) if state.log else None,
        "validation_psnr": round(state.best_psnr, 3) if state.log else None,
        "best_step": state.best_step,
        "recipe": plan.model_dump(mode="json"),
    }
