"""This module makes training set-ups from pairs of measurements and images, and chooses a method for them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from sparsight.data.observation import Observation
from sparsight.errors import InputError, TrainingError
from sparsight.files.pairs import Pairs
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import differences
from sparsight.methods.learned.base import LearnedMethod
from sparsight.methods.models import DEFAULT_MODEL, Model, find_model, read_model
from sparsight.methods.reconstructor import Reconstructor
from sparsight.methods.table import find_method
from sparsight.training.datasets import Dataset, RecordedData, SimulatedData
from sparsight.training.pairs.forward_fit import ForwardFit, fit_forward
from sparsight.training.pairs.order_check import check_in_step
from sparsight.training.progress import Progress, ProgressCallback
from sparsight.training.recipe import Recipe, resolve_recipe
from sparsight.training.scenes import Scenes
from sparsight.training.setup import TrainingSetup, build_method

_MIN_PAIRS = 20
_MIN_HELD_OUT, _MAX_HELD_OUT = 4, 500
# A fit has learned something if it explains this share of the variance.
_MIN_EXPLAINED = 0.05
# Simulated noise lies within this many dB of the level of the fit's errors.
_SNR_SPREAD = 8
NOTHING_LEARNED = (
    "nothing that was learned beats the mean image on held-out pairs: check that measurements and images are in the "
    "same order, with none missing"
)


def instrument_for(method: str, pairs: Pairs, nominal: Instrument | None) -> Instrument:
    """The instrument whose family of weights and recipes suits a method that is trained on these pairs."""
    return nominal if nominal is not None and find_method(method).tied else pairs.instrument


class PairSetups:
    """This splits pairs once, and makes a set-up on them for any method. Each linear fit is made at most once.

    `nominal` is the instrument that the pairs are said to come from, and `recipe` decides the split.
    """

    def __init__(self, pairs: Pairs, nominal: Instrument | None, recipe: Recipe, progress: ProgressCallback) -> None:
        _check_pairs(pairs, nominal, recipe)
        self._progress, self._digest = progress, pairs.digest
        self._blank = pairs.instrument if nominal is None else pairs.instrument.designed_as(nominal)
        self._nominal = nominal if nominal is not None and nominal.has_physics else None

        count = len(pairs.images)
        held_out = int(np.clip(round(recipe.validation * count), _MIN_HELD_OUT, min(_MAX_HELD_OUT, count // 2)))
        self._training_size = count - held_out
        self._training, self._held_out = slice(self._training_size), slice(self._training_size, None)
        # The pairs are shuffled, and `_places` says where each stood in the recording.
        self._places = np.random.default_rng(recipe.seed).permutation(count)
        self._images = pairs.images[self._places]
        self._rows = self._blank.rows(pairs.measurements[self._places]).astype(np.float64)

        peak = float(np.abs(self._images).max())
        self._peak = 1.0 if 0.5 < peak <= 1 else peak
        self._mean_image = self._images[self._training].mean(axis=0)
        self._record: dict[str, Any] = {"peak": self._peak, "notes": []}
        progress(Progress("fitting", 0))

    def best(self, recipe_for: Callable[[str], Recipe]) -> TrainingSetup:
        """The set-up of `wiener-net` on the fitted instrument, or of `two-step`, whichever starts better."""
        try:
            two_step = self.for_recipe(recipe_for("two-step"), None)
        except TrainingError:
            if self._nominal is None:
                raise
            self._note("Chose wiener-net: two-step's dense layer learned nothing from these pairs.")
            return self.for_recipe(recipe_for("wiener-net"), None)
        dense_error = float(two_step.validation_errors().mean())
        wiener = Reconstructor(self._fitted_instrument, "wiener", device="cpu")
        wiener_error = self._error(wiener(self._rows[self._held_out]).image, self._held_out)
        wiener_wins = wiener_error < dense_error and self._record["explained"] >= _MIN_EXPLAINED
        self._note(
            f"Chose {'wiener-net' if wiener_wins else 'two-step'}: on the held-out pairs, wiener on the fitted "
            f"instrument has an RMSE of {self._peak * wiener_error**0.5:.4g}, "
            f"and two-step's dense layer {self._peak * dense_error**0.5:.4g}."
        )
        return self.for_recipe(recipe_for("wiener-net"), None) if wiener_wins else two_step

    def for_recipe(self, recipe: Recipe, parent: Model | None) -> TrainingSetup:
        """The set-up of the recipe's method. What the method needs of an instrument decides which one it gets."""
        spec = find_method(recipe.method)
        if spec.needs == "nothing":
            return self._on_recorded_frames(self._blank, recipe, parent)
        if not spec.tied:
            return self._on_fitted_instrument(recipe, parent)
        if self._nominal is None:
            raise InputError(f"{spec.name} starts from a model of the instrument: name the instrument, or use two-step")
        return self._on_recorded_frames(self._nominal, recipe, parent)

    def _on_recorded_frames(self, instrument: Instrument, recipe: Recipe, parent: Model | None) -> TrainingSetup:
        method = build_method(instrument, recipe, parent)
        data = self._recorded_data(method, recipe)
        left_out = data.prepare_method(fresh=parent is None)
        if left_out is not None:
            images = self._images[self._training]
            check_in_step(left_out / self._peak, images / self._peak, self._places[self._training])
            if self._error(left_out, self._training) > self._error_to_beat(self._training):
                raise TrainingError(f"{NOTHING_LEARNED}; a nonlinear instrument needs two-step with hidden=[1024]")
        return self._setup(data, data, parent)

    def _on_fitted_instrument(self, recipe: Recipe, parent: Model | None) -> TrainingSetup:
        """The fit nearly repeats its own pairs, so the method trains on fresh scenes that are simulated through it."""
        instrument = self._fitted_instrument
        if self._record["explained"] < _MIN_EXPLAINED:
            raise TrainingError(NOTHING_LEARNED)
        if parent is None:
            parent = read_model(find_model(DEFAULT_MODEL, recipe.method, instrument))
        recipe = _with_noise_near(self._fit.snr, recipe, instrument)
        method = build_method(instrument, recipe, parent)
        scenes = Scenes(list(self._images[self._training] / self._peak), self._images[:0], self._digest)
        simulated = SimulatedData([method], scenes, recipe)
        simulated.prepare_method(fresh=False)
        return self._setup(simulated, self._recorded_data(method, recipe), parent)

    @cached_property
    def _fit(self) -> ForwardFit:
        """The linear model of the instrument. What it explains goes in the record and the notes."""
        rows, images = self._rows[self._training], self._images[self._training]
        nominal = None if self._nominal is None else self._nominal.physics().operator
        fit = fit_forward(torch.from_numpy(rows), torch.from_numpy(images), nominal)
        mean_row = rows.mean(axis=0)
        weighted = (rows - mean_row) * fit.gain
        check_in_step(weighted - fit.residuals * fit.gain, weighted, self._places[self._training])

        explained = fit.explained(self._rows[self._held_out], self._images[self._held_out], mean_row)
        self._record["explained"] = round(explained, 6)
        self._note(
            f"A linear model explains {max(explained, 0):.2%} of the held-out measurements' variance; "
            f"the rest counts as noise, at {fit.snr:.1f} dB."
        )
        constant = np.count_nonzero(fit.gain == 0)
        if constant:
            self._note(f"{constant:,} of {len(fit.gain):,} channels never change, and are ignored.")
        return fit

    @cached_property
    def _fitted_instrument(self) -> Instrument:
        return self._blank.fitted(self._fit.matrix, self._fit.offset, self._fit.gain, self._fit.noise)

    def _recorded_data(self, method: LearnedMethod, recipe: Recipe) -> RecordedData:
        values = self._rows.view(np.complex128) if method.instrument.is_complex else self._rows
        observation = Observation(values, method.instrument)
        return RecordedData(method, observation, self._images, self._training_size, self._peak, recipe)

    def _setup(self, training: Dataset, recorded: RecordedData, parent: Model | None) -> TrainingSetup:
        """Whatever a method trains on, the held-out recorded pairs score it."""
        method, recipe, error_to_beat = recorded.method, recorded.recipe, self._error_to_beat(self._held_out)
        return TrainingSetup(method, recipe, parent, training, recorded, self._digest, self._record, error_to_beat)

    def _error(self, found: np.ndarray, part: slice) -> float:
        """The mean squared error of estimates of a `part` of the images, with their peak as 1."""
        return float(np.square((found - self._images[part]) / self._peak).mean())

    def _error_to_beat(self, part: slice) -> float:
        """An error a little below that of the mean image."""
        return (1 - _MIN_EXPLAINED) * self._error(self._mean_image, part)

    def _note(self, text: str) -> None:
        self._record["notes"].append(text)
        self._progress(Progress("fitting", 0.5, note=text))


def _check_pairs(pairs: Pairs, nominal: Instrument | None, recipe: Recipe) -> None:
    count = len(pairs.images)
    if count < _MIN_PAIRS:
        raise InputError(f"{count} pairs are too few to train and validate on: give at least {_MIN_PAIRS}")
    if nominal is not None and (found := differences(pairs.instrument, nominal)):
        raise InputError(f"the pairs do not fit the instrument ({'; '.join(found)}): name the one that took them")
    if recipe.layouts:
        raise InputError("pairs come from one instrument: leave layouts out of the recipe")


def _with_noise_near(snr: float, recipe: Recipe, instrument: Instrument) -> Recipe:
    """The recipe with unknown noise near `snr`. Those of its keys that the user has changed stay as they are."""
    noise = {"snr": (round(snr - _SNR_SPREAD, 1), round(snr + _SNR_SPREAD, 1)), "quiet": 0.0, "unknown_noise": 1.0}
    default = resolve_recipe({}, {}, recipe.method, instrument.weights_family)
    changes = {key: value for key, value in noise.items() if getattr(recipe, key) == getattr(default, key)}
    return recipe.model_copy(update=changes)
