"""A training set-up is a method with its starting weights and its data. This module makes one from images."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, cast

import torch
from torch import Tensor

from sparsight.errors import InputError
from sparsight.files.image_set import ImageSet
from sparsight.instruments.base import Instrument, require_grey
from sparsight.memory import require_memory
from sparsight.methods.assembly import assemble
from sparsight.methods.learned.base import TRAINING_BYTES_PER_PIXEL, Batch, LearnedMethod
from sparsight.methods.models import Model
from sparsight.methods.table import find_method
from sparsight.training.datasets import Dataset, SimulatedData
from sparsight.training.losses import squared_errors
from sparsight.training.progress import Progress, ProgressCallback
from sparsight.training.recipe import Recipe
from sparsight.training.scenes import Scenes


@dataclass(frozen=True, eq=False)
class TrainingSetup:
    """A set-up trains `method` on one data set, and scores it on the held-out examples of the same or another.

    `parent` is the starting model, `digest` tells these data from others, and `record` goes in the model's header. If
    there is an `error_to_beat`, the model is useless unless its held-out mean squared error ends below it.
    """

    method: LearnedMethod
    recipe: Recipe
    parent: Model | None
    training_data: Dataset
    validation_data: Dataset
    digest: str
    record: dict[str, Any] = field(default_factory=dict)
    error_to_beat: float | None = None

    def validation_errors(self) -> Tensor:
        """The mean squared error of each held-out image."""
        return self._errors(self.validation_data.validation_batches(self._device))

    def training_errors(self) -> Tensor:
        """The mean squared errors of some training pairs. There are none where every scene is fresh."""
        return self._errors(self.training_data.repeated_batches(self._device))

    @property
    def _device(self) -> torch.device:
        return next(self.method.parameters()).device

    @torch.no_grad()
    def _errors(self, batches: Iterable[Batch]) -> Tensor:
        self.method.eval()
        errors = [squared_errors(self.method(batch.frames).image * batch.scale, batch.truth) for batch in batches]
        self.method.train()
        return torch.cat(errors) if errors else torch.empty(0)


def build_method(instrument: Instrument, recipe: Recipe, parent: Model | None) -> LearnedMethod:
    """The recipe's method, with its parent's weights or seeded random ones. What cannot be trained is refused first."""
    pixels = recipe.batch * instrument.shape[0] * instrument.shape[1]
    require_memory(TRAINING_BYTES_PER_PIXEL * pixels, f"training on batches of {recipe.batch}", "use a smaller batch")
    spec = find_method(recipe.method)
    inherited = parent.settings if parent else {}
    method_class: type[LearnedMethod] = resolve_name(spec.builder)
    method_class.check_training(instrument, spec.settings(**inherited | recipe.settings), recipe.batch)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        return cast(LearnedMethod, assemble(instrument, recipe.method, recipe.settings, parent, transfer=True))


def setup_from_images(
    images: ImageSet, instrument: Instrument, recipe: Recipe, parent: Model | None, progress: ProgressCallback
) -> TrainingSetup:
    """The set-up that observes `images` through an instrument, and through the recipe's other layouts of it."""
    if not instrument.has_physics:
        cause = "was trained on pairs" if instrument.from_pairs else "holds only a digest of its operator"
        raise InputError(f"the starting model {cause}, so images cannot be simulated: name the instrument")
    layouts = _layouts(instrument, recipe)
    for each in (instrument, *layouts):
        require_grey(each, "training")
    method = build_method(instrument, recipe, parent)

    def on_image(done: int) -> None:
        progress(Progress("reading", done / len(images)))

    widest = max((max(layout.shape) for layout in layouts), default=0)
    scenes = Scenes.read(images, instrument.shape, recipe.validation, recipe.seed, on_image, widest)
    others = [build_method(layout, recipe, parent) for layout in layouts]
    for other in others:
        other.network = method.network
    data = SimulatedData([method, *others], scenes, recipe)
    if method.examples_to_simulate(recipe.simulated_pairs):
        progress(Progress("fitting", 0))
    data.prepare_method(fresh=parent is None)
    return TrainingSetup(method, recipe, parent, data, data, scenes.digest)


def _layouts(instrument: Instrument, recipe: Recipe) -> list[Instrument]:
    """The recipe's other instruments. Each is given whole, or as changes to the main one's fields."""
    if not recipe.layouts:
        return []
    if find_method(recipe.method).tied:
        raise InputError(f"{recipe.method} serves one instrument only: leave layouts out of the recipe")
    fields = dict(instrument)
    if any(isinstance(each, dict) for each in recipe.layouts) and not type(instrument)(**fields).has_physics:
        raise InputError(
            f"layouts change an instrument's settings, but a {instrument.kind} instrument is made of code, which "
            "settings cannot change: give whole instruments as the layouts"
        )
    layouts = [type(instrument)(**fields | each) if isinstance(each, dict) else each for each in recipe.layouts]
    for layout in layouts:
        if (layout.weights_family == "interferometer") != (instrument.weights_family == "interferometer"):
            raise InputError(f"a {layout.kind} and a {instrument.kind} instrument cannot share weights: leave one out")
    return layouts
