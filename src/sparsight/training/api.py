"""`train` turns images, or pairs of measurements and images, into a `Reconstructor`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from sparsight import processes
from sparsight.errors import InputError, TrainingError
from sparsight.files.image_set import ImageSet, ImageSource, data_name
from sparsight.files.instrument_spec import read_toml
from sparsight.files.pairs import PairSource, read_pairs
from sparsight.files.reading import PathLike
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.instruments.kinds import default_instrument
from sparsight.methods.models import Model, find_model, is_name, read_model, write_model
from sparsight.methods.reconstructor import Reconstructor
from sparsight.training.checkpoint import Checkpoint
from sparsight.training.loop import TrainingLoop
from sparsight.training.pairs.setup import NOTHING_LEARNED, PairSetups, instrument_for
from sparsight.training.progress import Progress, ProgressCallback
from sparsight.training.recipe import BUDGETS, DEFAULT_METHOD, Recipe, resolve_recipe
from sparsight.training.run_files import RunFiles
from sparsight.training.setup import TrainingSetup, setup_from_images


class UselessModel(TrainingError):
    """Training ended, but its `imager` is no better than the mean image."""

    def __init__(self, imager: Reconstructor) -> None:
        super().__init__(f"{NOTHING_LEARNED}, or train for longer")
        self.imager = imager


def train(
    images: ImageSource | None = None,
    instrument: Instrument | None = None,
    *,
    pairs: PairSource | None = None,
    method: str | None = None,
    model: PathLike | None = None,
    recipe: PathLike | None = None,
    output: PathLike | None = None,
    progress: ProgressCallback = lambda _: None,
    **options: Any,
) -> Reconstructor:
    """Train a method on `images`, observed through `instrument` with fresh noise, or on recorded `pairs`.

    `images` is a folder, an array (n, H, W), or a list of arrays of any sizes.

    `pairs` is (measurements, images), or an .npz file of those two. The instrument is then optional, and only nominal.
    Without a `method`, held-out pairs choose between `wiener-net` on a fitted instrument and `two-step`.

    `model` (a shipped name or a file) gives the starting weights, and the method and the instrument if those are left
    out; otherwise the instrument is `Spider()`. `recipe` is a TOML file of `Recipe` keys, and `options` such as
    `minutes=30` override it. With an `output`, the model, a log and a plot are written, and an interrupted run resumes
    when the same call is made again. While a run lasts, another with the same output is refused.
    """
    if (images is None) == (pairs is None):
        raise InputError("training takes either images or pairs: give one of them")
    if instrument is not None:
        require_instrument(instrument)
    request = _Request(method, model, recipe, output, options)
    with nullcontext() if request.files is None or processes.process_index() > 0 else request.files.claim():
        if images is not None:
            return _train_on_images(ImageSet.of(images), instrument, request, progress)
        assert pairs is not None
        return _train_on_pairs(pairs, instrument, request, progress)


class _Request:
    """A request holds the arguments of `train` that mean the same for images and for pairs."""

    def __init__(
        self,
        method: str | None,
        model: PathLike | None,
        recipe: PathLike | None,
        output: PathLike | None,
        options: dict[str, Any],
    ) -> None:
        self._model, self._options = model, options
        self._from_file = {} if recipe is None else read_toml(Path(recipe))
        self._inputs = [Path(path) for path in (recipe, model) if path is not None and not is_name(path)]
        self.method: str | None = method or self._from_file.get("method")
        self.files = None if output is None else RunFiles(Path(output))

    def parent(self, instrument: Instrument | None) -> Model | None:
        """The starting model, if there is one. The instrument decides which shipped weights a name means."""
        if self._model is None:
            return None
        return read_model(find_model(self._model, self.method or DEFAULT_METHOD, instrument))

    def recipe(self, method: str | None, instrument: Instrument, parent: Model | None) -> Recipe:
        given = {"method": method, **self._options}
        return resolve_recipe(self._from_file, given, parent.method if parent else None, instrument.weights_family)

    def check_outputs(self, data: list[Path]) -> None:
        if self.files is not None:
            self.files.check(data, self._inputs)


def _train_on_images(
    images: ImageSet, instrument: Instrument | None, request: _Request, progress: ProgressCallback
) -> Reconstructor:
    parent = request.parent(instrument)
    if instrument is None:
        instrument = parent.instrument if parent else default_instrument()
    recipe = request.recipe(request.method, instrument, parent)
    request.check_outputs(images.files)
    setup = setup_from_images(images, instrument, recipe, parent, progress)
    return _run(setup, instrument, images.label, request.files, progress)


def _train_on_pairs(
    source: PairSource, nominal: Instrument | None, request: _Request, progress: ProgressCallback
) -> Reconstructor:
    pairs = read_pairs(source, lambda done: progress(Progress("reading", done)), nominal)
    parent = request.parent(instrument_for(request.method or DEFAULT_METHOD, pairs, nominal))

    def recipe_for(method: str) -> Recipe:
        return request.recipe(method, instrument_for(method, pairs, nominal), parent)

    named = request.method or (parent.method if parent else None)
    recipe = recipe_for(named or DEFAULT_METHOD)
    request.check_outputs(pairs.files)
    setups = PairSetups(pairs, nominal, recipe, progress)
    setup = setups.for_recipe(recipe, parent) if named else setups.best(recipe_for)
    return _run(setup, nominal, data_name(pairs.files[0]) if pairs.files else "arrays", request.files, progress)


def _run(
    setup: TrainingSetup, given: Instrument | None, data: str, files: RunFiles | None, progress: ProgressCallback
) -> Reconstructor:
    """Train a set-up, and write its model. `given` is the caller's instrument, and `data` names the training data."""
    recipe = setup.recipe
    checkpoint = None
    if files is not None:
        identity = recipe.model_dump(mode="json", exclude={*BUDGETS, "half"})
        identity |= {"images": setup.digest, "starting model": setup.parent and setup.parent.training}
        checkpoint = Checkpoint(files.checkpoint, identity, given)
    loop = TrainingLoop(setup, checkpoint)
    # Every process resumes from the checkpoint, but only the first writes.
    if processes.process_index() > 0:
        files = None

    try:
        loop.run(progress, files)
    except TrainingError as error:
        if files is None:
            raise
        rescued = files.rescued
        write_model(rescued, _best_model(setup, loop, data), recipe.half)
        files.checkpoint.unlink(missing_ok=True)
        kept = f"the best weights so far, from step {loop.state.best_step}, are in {rescued}"
        raise TrainingError(f"{error}; {kept}") from None

    model = _best_model(setup, loop, data)
    setup.method.load_state_dict(loop.best_weights)
    useful = setup.error_to_beat is None or setup.validation_errors().mean() < setup.error_to_beat
    if files is not None:
        if useful:
            write_model(files.model, model, recipe.half)
        files.checkpoint.unlink(missing_ok=True)
    imager = Reconstructor(model=model)
    if not useful:
        raise UselessModel(imager)
    return imager


def _best_model(setup: TrainingSetup, loop: TrainingLoop, data: str) -> Model:
    """The best weights so far, with the record of their making."""
    recipe, state, method = setup.recipe, loop.state, setup.method
    record = {
        "data": data,
        "training_images": setup.training_data.training_size,
        "validation_images": setup.validation_data.validation_size,
        **setup.record,
        "steps": state.step,
        "images_seen": state.step * recipe.batch,
        "minutes": round(state.seconds / 60, 2),
        "device": loop.device.type,
        "processes": processes.process_count(),
        "threads": torch.get_num_threads(),
        "precision": str(loop.compute_type).removeprefix("torch."),
        "starting_psnr": round(state.log[0]["validation_psnr"], 3) if state.log else None,
        "validation_psnr": round(state.best_psnr, 3) if state.log else None,
        "best_step": state.best_step,
        "recipe": recipe.model_dump(mode="json"),
        "parent": setup.parent and setup.parent.training,
    }
    weights = {name: tensor.numpy() for name, tensor in loop.best_weights.items()}
    return Model(recipe.method, method.settings.model_dump(mode="json"), method.instrument, weights, record)
