"""A run's method, data and starting weights, put together from a folder of images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import instrument_fields
from sparsight.instruments.kinds import build_instrument
from sparsight.instruments.transform import TransformSettings
from sparsight.linalg.linear_maps import real_rows
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory
from sparsight.methods.assembly import assemble
from sparsight.methods.learned.dense_first import DenseFirst, dense_widths, require_dense_memory
from sparsight.methods.learned.unet import whole_scales
from sparsight.methods.models import Model
from sparsight.methods.table import DenseSettings, UNetSettings, find_method
from sparsight.training import first_step
from sparsight.training.batches import Simulated
from sparsight.training.loop import Progress
from sparsight.training.recipe import Recipe
from sparsight.training.scenes import Scenes
from sparsight.training.task import Task

Report = Callable[[Progress], None]

# What the backward pass keeps, for the hungriest method.
_BYTES_PER_PIXEL = 2500
# A dense layer's copies: its gradient, the optimiser's averages, the best so far and the checkpoint's.
_BYTES_PER_WEIGHT = 48


@dataclass(frozen=True, eq=False)
class Lesson:
    """`digest` tells these data from others, and `facts` go in the model's record.

    A model must end with a held-out mean squared error below `to_beat`, if there is one.
    """

    instrument: Instrument
    recipe: Recipe
    settings: TransformSettings
    parent: Model | None
    task: Task
    digest: str
    facts: dict[str, Any] = field(default_factory=dict)
    to_beat: float | None = None


def build(
    instrument: Instrument, recipe: Recipe, parent: Model | None
) -> tuple[TransformSettings, Operator | None, nn.Module]:
    """A method to train, with seeded starting weights. What cannot fit in memory is refused first."""
    pixels = recipe.batch * instrument.shape[0] * instrument.shape[1]
    require_memory(_BYTES_PER_PIXEL * pixels, f"training on batches of {recipe.batch}", "use a smaller batch")
    settings = find_method(recipe.method).settings(**(parent.settings if parent else {}) | recipe.settings)
    if isinstance(settings, UNetSettings):
        _require_unet_memory(instrument.shape, settings, recipe.batch)
    if isinstance(settings, DenseSettings):
        require_dense_memory(dense_widths(instrument, settings), _BYTES_PER_WEIGHT)
        if settings.intermediate:
            raise InputError("intermediate is a setting for looking at a trained model: leave it out of training")
        if recipe.batch < 2 and not settings.closed_form:
            raise InputError(f"{recipe.method} has batch norm on its measurements: use a batch of 2 or more")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        method = assemble(instrument, recipe.method, recipe.settings, parent, transfer=True)
    return method.settings, method.physics.operator if instrument.has_physics else None, method


def _require_unet_memory(shape: tuple[int, int], settings: UNetSettings, batch: int) -> None:
    height, width = whole_scales(shape, settings.depth)
    weights = 40 * (settings.filters * 2**settings.depth) ** 2
    needed = _BYTES_PER_WEIGHT * weights + _BYTES_PER_PIXEL * batch * height * width * settings.filters / 16
    require_memory(needed, f"a U-Net of depth {settings.depth} and {settings.filters} filters", "use a smaller one")


def prepare_dense(method: DenseFirst, rows: Tensor, images: Tensor, fresh: bool) -> first_step.FirstStep | None:
    """Fit what has a closed form. Dense layers that carry on from a model, by descent, keep that model's units."""
    if fresh or method.settings.closed_form:
        first_step.standardise(method, rows, images)
    return first_step.solve(method, rows, images) if method.settings.closed_form else None


def from_images(
    paths: Sequence[Path], instrument: Instrument, recipe: Recipe, parent: Model | None, report: Report
) -> Lesson:
    if not instrument.has_physics:
        raise InputError("the starting model was trained on pairs, so images cannot be simulated: name the instrument")
    if recipe.layouts and find_method(recipe.method).tied:
        raise InputError(f"{recipe.method} serves one instrument only: leave layouts out of the recipe")
    fields, arrays = instrument_fields(instrument)
    layouts = [instrument, *(build_instrument(fields | arrays | changes) for changes in recipe.layouts)]
    settings, operator, method = build(instrument, recipe, parent)

    def on_image(read: int) -> None:
        report(Progress("reading", read / len(paths)))

    widest = max(max(layout.shape) for layout in layouts)
    scenes = Scenes.read(paths, instrument.shape, recipe.validation, recipe.seed, on_image, widest)
    views = []
    for each, module in [(operator, method), *(build(layout, recipe, parent)[1:] for layout in layouts[1:])]:
        assert each is not None
        module.network = method.network
        views.append((each, module))
    source = Simulated(views, scenes, recipe, keep_units=isinstance(method, DenseFirst))
    if isinstance(method, DenseFirst):
        report(Progress("fitting", 0))
        # These scenes come from far along the run's sequence, so step 2 sees others.
        count = recipe.simulated_pairs if method.settings.closed_form else min(recipe.simulated_pairs, 1000)
        require_memory(
            16 * count * instrument.shape[0] * instrument.shape[1],
            f"simulating {count:,} pairs",
            "lower simulated_pairs",
        )
        batch = source.training(2**40, range(count), torch.device("cpu"))
        prepare_dense(method, real_rows(batch.frames.values).double(), batch.truth, parent is None)
    facts = {"training_images": len(scenes.training), "validation_images": len(scenes.validation)}
    return Lesson(instrument, recipe, settings, parent, Task(method, source, source, recipe), scenes.digest, facts)
