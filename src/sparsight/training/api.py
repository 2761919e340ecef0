"""`train`: from a folder of images to a `Reconstructor`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from sparsight.errors import InputError, TrainingError
from sparsight.files.atomic import check_output
from sparsight.files.images import list_images
from sparsight.files.instrument_spec import read_toml
from sparsight.instruments import Instrument, Spider, build_instrument, instrument_fields
from sparsight.memory import require_memory
from sparsight.methods.assembly import assemble
from sparsight.methods.models import Model, data_name, find_model, is_name, read_model, write_model
from sparsight.methods.reconstructor import Reconstructor
from sparsight.methods.table import find_method
from sparsight.training.checkpoint import Checkpoint
from sparsight.training.log import RunFiles
from sparsight.training.loop import Loop, Progress
from sparsight.training.recipe import BUDGETS, Recipe, resolve_recipe
from sparsight.training.scenes import Scenes
from sparsight.training.task import Task

PathLike = str | os.PathLike[str]

# What the backward pass keeps, for the hungriest method.
_BYTES_PER_PIXEL = 2500


def train(
    images: PathLike,
    instrument: Instrument | None = None,
    *,
    method: str | None = None,
    model: PathLike | None = None,
    recipe: PathLike | None = None,
    output: PathLike | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
    **options: Any,
) -> Reconstructor:
    """Train a method on a folder of `images`, observed through `instrument` with fresh noise.

    `model` (a shipped name or a file) gives the starting weights, and the method and the instrument if those are left
    out; otherwise the instrument is `Spider()`. `recipe` is a TOML file of `Recipe` keys, and `options` such as
    `minutes=30` override it. With an `output`, the model, a log and a plot are written, and an interrupted run resumes
    when the same call is made again.
    """
    from_file = {} if recipe is None else read_toml(Path(recipe))
    parent = None
    if model is not None:
        parent = read_model(find_model(model, method or from_file.get("method") or "wiener-net"))
    plan = resolve_recipe(from_file, {"method": method, **options}, parent.method if parent else None)
    instrument = instrument or (parent.instrument if parent else Spider())
    paths = list_images(images)
    files = None if output is None else RunFiles(Path(output))
    if files is not None:
        inputs = [*paths, *(Path(path) for path in (recipe, model) if path is not None and not is_name(path))]
        check_output(files.model, inputs, [".safetensors"])
        # A log written among the images would be taken for one of them when the run resumes.
        paths = [path for path in paths if path.resolve() != files.plot.resolve()] or paths
        for path in (files.table, files.plot, files.checkpoint):
            check_output(path, paths)

    pixels = plan.batch * instrument.shape[0] * instrument.shape[1]
    require_memory(_BYTES_PER_PIXEL * pixels, f"training on batches of {plan.batch}", "use a smaller batch")
    scenes = Scenes.read(
        paths,
        instrument.shape,
        plan.validation,
        plan.seed,
        lambda read: progress(Progress("reading", read / len(paths))),
    )
    settings, task = _build_task(instrument, plan, parent, scenes)
    identity = plan.model_dump(mode="json", exclude={*BUDGETS, "half"}) | {
        "instrument": [instrument_fields(instrument)[0], float(abs(instrument.uv).sum())],
        "images": scenes.digest,
        "starting model": parent and parent.training,
    }
    rate = plan.learning_rate * (plan.transfer_factor if parent else 1)
    loop = Loop(task, plan, rate, Checkpoint(files.checkpoint, identity) if files else None)

    def best_model() -> Model:
        weights = {name: tensor.numpy() for name, tensor in loop.best.items()}
        record = _record(loop, plan, Path(images), scenes) | {"parent": parent and parent.training}
        return Model(plan.method, settings, instrument, weights, record)

    writes = files if loop.accelerator.is_main_process else None
    try:
        loop.run(progress, lambda state: writes.write_log(state.log) if writes else None)
    except TrainingError as error:
        if writes is None:
            raise
        write_model(rescued := writes.rescued, best_model(), plan.half)
        writes.checkpoint.unlink(missing_ok=True)
        raise TrainingError(
            f"{error}; the best weights so far, from step {loop.state.best_step}, are in {rescued}"
        ) from None
    if writes:
        write_model(writes.model, best_model(), plan.half)
        writes.checkpoint.unlink(missing_ok=True)
    return Reconstructor(model=best_model())


def _build_task(
    instrument: Instrument, plan: Recipe, parent: Model | None, scenes: Scenes
) -> tuple[dict[str, Any], Task]:
    if plan.layouts and find_method(plan.method).tied:
        raise InputError(f"{plan.method} serves one instrument only: leave layouts out of the recipe")
    fields, arrays = instrument_fields(instrument)
    layouts = [instrument, *(build_instrument(fields | arrays | changes) for changes in plan.layouts)]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(plan.seed)
        built = [assemble(layout, plan.method, plan.settings, parent, transfer=True) for layout in layouts]
    return built[0][0].model_dump(mode="json"), Task(
        [(operator, module) for _, operator, module in built], scenes, plan
    )


def _record(loop: Loop, plan: Recipe, folder: Path, scenes: Scenes) -> dict[str, Any]:
    """What the model's header says of its making."""
    state, accelerator = loop.state, loop.accelerator
    return {
        "data": data_name(folder),
        "training_images": len(scenes.training),
        "validation_images": len(scenes.validation),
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
