"""A study trains and scores each method in each case. Finished scores are kept in a folder, which studies can share."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sparsight import __version__
from sparsight.errors import TrainingError
from sparsight.evaluation.methods import BuiltInMethod
from sparsight.evaluation.runner import Case, run
from sparsight.evaluation.study.data_set import DataSet
from sparsight.evaluation.study.recipe import StudyCase, StudyMethod, StudyRecipe
from sparsight.evaluation.study.result import CURVE_COLUMNS, EXAMPLES, METRICS, MethodResult
from sparsight.files.atomic import atomic_output
from sparsight.files.reading import reading
from sparsight.instruments.identity import fingerprint
from sparsight.methods.models import DEFAULT_MODEL, Model, find_model, read_model
from sparsight.methods.reconstructor import Reconstructor
from sparsight.physics.api import simulate
from sparsight.training.api import UselessModel, train
from sparsight.training.progress import Progress

_TEST_SEED, _TRAINING_SEED = 0, 1


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """This is what one training gave: a `model` if there is one, a learning curve, and what went wrong."""

    model: Model | None
    curve: np.ndarray = field(default_factory=lambda: np.empty((0, len(CURVE_COLUMNS))))
    failure: str = ""


class TrainingRuns:
    """This class trains and scores the methods of a `recipe`, unless their scores are in the folder `finished`."""

    def __init__(self, recipe: StudyRecipe, finished: Path | None) -> None:
        self._recipe, self._finished = recipe, finished
        # A model that was trained on simulated pairs serves every case with the same nominal instrument.
        self._simulated: dict[str, TrainingRun] = {}

    def results(self, case: StudyCase, method: StudyMethod, data: DataSet) -> list[MethodResult]:
        """Give the method's result, followed by that of the image after its dense layers if it has those."""
        inputs = self._inputs(case, method, data)
        path = self._finished / f"{_digest(*inputs, case.instrument, case.snr)}.npz" if self._finished else None
        if path and path.exists():
            with reading(path, "file of scores"), np.load(path) as stored:
                return _unpack(stored, method.label)

        if method.trained == "no":
            imager = Reconstructor(case.instrument.nominal, method.method, **method.settings)
            trained = TrainingRun(imager.as_model())
        elif method.trained == "simulated":
            key = _digest(*inputs, case.instrument.nominal)
            if key not in self._simulated:
                self._simulated[key] = self._train(case, method, data)
            trained = self._simulated[key]
        else:
            trained = self._train(case, method, data)
        arrays = _score(case, method, trained, data.test)
        if path:
            with atomic_output(path) as temporary, temporary.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
        return _unpack(arrays, method.label)

    def _inputs(self, case: StudyCase, method: StudyMethod, data: DataSet) -> list[object]:
        """List what a method's scores depend on, besides the instrument and the noise."""
        options = {} if method.trained == "no" else self._recipe.options(method)
        inputs: list[object] = [__version__, method.model_dump(exclude={"label"}), options, data.digest(case.pairs)]
        if method.method == "wiener-net":
            inputs.append(read_model(find_model(DEFAULT_MODEL, method.method, case.instrument)).training)
        return inputs

    def _train(self, case: StudyCase, method: StudyMethod, data: DataSet) -> TrainingRun:
        scenes = data.training[: case.pairs]
        if method.trained == "simulated":
            observation = simulate(case.instrument.nominal, scenes, math.inf, _TRAINING_SEED)
        else:
            observation = simulate(case.instrument, scenes, case.snr, _TRAINING_SEED)
        curve, failure = [], ""

        def watch(progress: Progress) -> None:
            nonlocal curve
            curve = [[row[name] for name in CURVE_COLUMNS] for row in progress.log]

        try:
            imager = train(
                pairs=(observation.values, scenes),
                instrument=case.instrument.nominal if method.nominal else None,
                progress=watch,
                **self._recipe.options(method),
            )
        except UselessModel as error:
            imager, failure = error.imager, "it is no better than the mean image: raise --steps"
        except TrainingError as error:
            return TrainingRun(None, failure=str(error))
        return TrainingRun(imager.as_model(), np.reshape(curve, (-1, len(CURVE_COLUMNS))), failure)


def _score(case: StudyCase, method: StudyMethod, trained: TrainingRun, truths: np.ndarray) -> dict[str, np.ndarray]:
    """Score a model, as arrays to store. Their first axis is the stage: the final image, then the dense layers'."""
    stages: dict[str, dict[str, Any]] = {method.label: {}}
    if method.has_dense_layer:
        stages[f"{method.label}, dense layer"] = {"intermediate": True}
    if trained.model is None:
        arrays = {metric: np.full((len(stages), len(truths)), math.nan) for metric in METRICS}
        examples = np.zeros((len(stages), *truths[:EXAMPLES].shape))
    else:
        scores = run(
            [Case(case.name, case.instrument.physics(), case.snr, _TEST_SEED)],
            {
                label: BuiltInMethod(Reconstructor(model=trained.model, **settings))
                for label, settings in stages.items()
            },
            {str(index): truth for index, truth in enumerate(truths)},
            examples=EXAMPLES,
        )
        arrays = {metric: scores[metric].to_numpy().reshape(len(stages), -1) for metric in METRICS}
        examples = np.stack([example.image for example in scores["example"].dropna()])
        examples = examples.reshape(len(stages), -1, *truths.shape[1:])
    return arrays | {"examples": examples, "curve": trained.curve, "failure": np.array(trained.failure)}


def _unpack(arrays: Mapping[str, np.ndarray], label: str) -> list[MethodResult]:
    return [
        MethodResult(
            scores=pd.DataFrame({metric: arrays[metric][stage] for metric in METRICS}),
            label=f"{label}, dense layer" if stage else label,
            examples=examples,
            curve=arrays["curve"][:0] if stage else arrays["curve"],
            failure=str(arrays["failure"]),
        )
        for stage, examples in enumerate(arrays["examples"])
    ]


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=fingerprint, sort_keys=True).encode()).hexdigest()[:24]
