"""A run's method, data and starting weights, put together from pairs of measurements and images."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from sparsight.data.observation import Observation
from sparsight.errors import InputError, TrainingError
from sparsight.files.pairs import Pairs
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import differences, fingerprint
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.methods.learned.dense_first import DenseFirst
from sparsight.methods.models import DEFAULT_MODEL, Model, find_model, read_model
from sparsight.methods.reconstructor import Reconstructor
from sparsight.methods.table import find_method
from sparsight.physics.api import operator
from sparsight.training.batches import Recorded, Simulated
from sparsight.training.forward_fit import ForwardFit, explained, fit_forward
from sparsight.training.lessons import Lesson, Report, build, prepare_dense
from sparsight.training.loop import Progress
from sparsight.training.pair_order import check_in_step
from sparsight.training.recipe import Recipe, resolve_recipe
from sparsight.training.scenes import Scenes
from sparsight.training.task import Task

MIN_PAIRS = 20
_HELD_OUT = (4, 500)
# A method has learned something if its squared error is below this part of the mean image's.
_LEARNED = 0.95
# In dB, around the level that the fit's errors have on average.
_SNR_SPREAD = 8
NOTHING_LEARNED = (
    "nothing that was learned beats the mean image on held-out pairs: check that measurements and images are in the "
    "same order, with none missing"
)


class PairLessons:
    """Splits the pairs once, and makes each linear fit at most once."""

    def __init__(self, pairs: Pairs, nominal: Instrument | None, recipe: Recipe, report: Report) -> None:
        count, self._blank = len(pairs.images), pairs.instrument
        if count < MIN_PAIRS:
            raise InputError(f"{count} pairs are too few to train and validate on: give at least {MIN_PAIRS}")
        if nominal is not None and (found := differences(self._blank, nominal)):
            raise InputError(f"the pairs do not fit the instrument ({'; '.join(found)}): name the one that took them")
        if isinstance(nominal, SinglePixel):
            self._blank = self._blank.model_copy(update={"design": nominal.design_digest})
        if recipe.layouts:
            raise InputError("pairs come from one instrument: leave layouts out of the recipe")
        self._nominal, self._report = nominal if nominal is not None and nominal.has_physics else None, report
        self._digest = pairs.digest + (fingerprint(nominal) if nominal is not None else "")
        self._size = count - int(np.clip(round(recipe.validation * count), _HELD_OUT[0], min(_HELD_OUT[1], count // 2)))
        self._order = order = np.random.default_rng(recipe.seed).permutation(count)
        self._frames, self._images = pairs.measurements[order], pairs.images[order]
        self._rows = self._blank.rows(self._frames).astype(np.float64)
        self._training = torch.from_numpy(self._rows[: self._size]), torch.from_numpy(self._images[: self._size])
        peak = float(np.abs(self._images).max())
        self._peak = 1.0 if 0.5 < peak <= 1 else peak
        self._facts: dict[str, Any] = {
            "training_images": self._size,
            "validation_images": count - self._size,
            "peak": self._peak,
            "notes": [],
        }
        self._plain_error = self._error(self._images[: self._size].mean(axis=0))
        report(Progress("fitting", 0))

    def best(self, recipe_for: Callable[[str], Recipe]) -> Lesson:
        """`wiener-net` on the fitted instrument, or `two-step`: whichever has the better linear stage."""
        try:
            dense = self._dense(recipe_for("two-step"), None)
        except TrainingError:
            if self._nominal is None:
                raise
            self._note("Chose wiener-net: two-step's dense layer learned nothing from these pairs.")
            return self.lesson(recipe_for("wiener-net"), None)
        inverse = float(dense.task.held_out_errors().mean())
        forward = self._error(
            Reconstructor(self._fit.instrument, "wiener", device="cpu")(self._rows[self._size :]).image
        )
        linear = forward < inverse and self._facts["explained"] >= 1 - _LEARNED
        self._note(
            f"Chose {'wiener-net' if linear else 'two-step'}: on the held-out pairs, wiener on the fitted "
            f"instrument has an RMSE of {self._peak * forward**0.5:.4g}, "
            f"and two-step's dense layer {self._peak * inverse**0.5:.4g}."
        )
        return self.lesson(recipe_for("wiener-net"), None) if linear else dense

    def lesson(self, recipe: Recipe, parent: Model | None) -> Lesson:
        method = find_method(recipe.method)
        if method.needs == "nothing":
            return self._dense(recipe, parent)
        if not method.tied:
            return self._on_fitted_instrument(recipe, parent)
        if self._nominal is None:
            raise InputError(
                f"{method.name} starts from a model of the instrument: name the instrument, or use two-step"
            )
        settings, _, module = build(self._nominal, recipe, parent)
        rows = self._rows.view(np.complex128) if self._nominal.is_complex else self._rows
        source = self._recorded(module, Observation(rows, self._nominal), recipe)
        return self._lesson(self._nominal, recipe, settings, parent, Task(module, source, source, recipe))

    def _dense(self, recipe: Recipe, parent: Model | None) -> Lesson:
        settings, _, module = build(self._blank, recipe, parent)
        assert isinstance(module, DenseFirst)
        source = self._recorded(module, Observation(self._rows, self._blank), recipe)
        if (first := prepare_dense(module, *self._training, parent is None)) is not None:
            targets = (self._training[1] - module.level) / module.unit
            check_in_step(first.outputs.numpy(), targets.numpy(), self._order[: self._size])
            if first.error > _LEARNED:
                raise TrainingError(f"{NOTHING_LEARNED}; a nonlinear instrument needs two-step with hidden=[1024]")
            source = replace(source, first=first.outputs.numpy())
        return self._lesson(self._blank, recipe, settings, parent, Task(module, source, source, recipe))

    def _on_fitted_instrument(self, recipe: Recipe, parent: Model | None) -> Lesson:
        """The fit nearly repeats its own pairs, so the network trains on fresh scenes simulated through it."""
        instrument, snr, _ = self._fit
        if self._facts["explained"] < 1 - _LEARNED:
            raise TrainingError(NOTHING_LEARNED)
        parent = parent or read_model(find_model(DEFAULT_MODEL, recipe.method, instrument))
        levels = (round(snr - _SNR_SPREAD, 1), round(snr + _SNR_SPREAD, 1))
        usual, own = resolve_recipe({}, {}, recipe.method, True), {"snr": levels, "quiet": 0.0, "unknown_noise": 1.0}
        recipe = recipe.model_copy(update={k: v for k, v in own.items() if getattr(recipe, k) == getattr(usual, k)})
        settings, fitted, module = build(instrument, recipe, parent)
        assert fitted is not None
        scenes = Scenes(list(self._images[: self._size] / self._peak), self._images[:0], self._digest)
        source = Simulated([(fitted, module)], scenes, recipe, keep_units=False)
        held_out = self._recorded(module, Observation(self._rows, instrument), recipe)
        return self._lesson(instrument, recipe, settings, parent, Task(module, source, held_out, recipe))

    @cached_property
    def _fit(self) -> ForwardFit:
        fit = fit_forward(self._blank, *self._training, None if self._nominal is None else operator(self._nominal))
        size, usual = self._size, self._rows[: self._size].mean(axis=0)
        weighted = (self._rows[:size] - usual) * fit.instrument.gain
        check_in_step(weighted - fit.errors * fit.instrument.gain, weighted, self._order[:size])
        self._facts["explained"] = share = round(
            explained(fit.instrument, self._rows[size:], self._images[size:], usual), 6
        )
        self._note(
            f"A linear model explains {max(share, 0):.2%} of the held-out measurements' variance; "
            f"the rest counts as noise, at {fit.snr:.1f} dB."
        )
        if dead := int(np.sum(fit.instrument.gain == 0)):
            self._note(f"{dead:,} of {fit.instrument.count:,} channels never change, and are ignored.")
        return fit

    def _recorded(self, module: nn.Module, observation: Observation, recipe: Recipe) -> Recorded:
        return Recorded(
            module, observation, self._images, self._size, self._peak, recipe, isinstance(module, DenseFirst)
        )

    def _lesson(
        self, instrument: Instrument, recipe: Recipe, settings: Any, parent: Model | None, task: Task
    ) -> Lesson:
        return Lesson(
            instrument, recipe, settings, parent, task, self._digest, self._facts, _LEARNED * self._plain_error
        )

    def _error(self, found: np.ndarray) -> float:
        """The mean squared error on the held-out pairs, with their peak as 1."""
        return float(np.square((found - self._images[self._size :]) / self._peak).mean())

    def _note(self, text: str) -> None:
        self._facts["notes"].append(text)
        self._report(Progress("fitting", 0.5, note=text))
