"""Training and scoring every method of a study in every case. Finished work is kept, and shared among studies."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsight import __version__
from sparsight.errors import TrainingError
from sparsight.evaluation.statistics import Mean
from sparsight.evaluation.study.material import Material, measure
from sparsight.evaluation.study.plan import Case, Contender, Plan
from sparsight.files.atomic import atomic_output
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import fingerprint
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.methods.models import DEFAULT_MODEL, find_model, read_model
from sparsight.methods.reconstructor import Reconstructor
from sparsight.methods.table import find_method
from sparsight.metrics import rmse, ssim
from sparsight.training.api import UselessModel, train
from sparsight.training.loop import Progress

METRICS = {"rmse": rmse, "ssim": ssim}
EXAMPLES = 3
_CURVE = ("images", "validation_psnr", "training_psnr")


@dataclass(frozen=True, eq=False)
class Row:
    """A method in a case: `scores` for each test image, the first few images, and the training's `_CURVE`.

    `failure` says what went wrong in training, if anything. Where it gave no model, the scores are NaN.
    """

    label: str
    scores: dict[str, np.ndarray]
    examples: np.ndarray
    curve: np.ndarray
    failure: str

    @property
    def scored(self) -> bool:
        return not (self.failure and np.isnan(self.scores["rmse"]).all())

    def mean(self, metric: str, against: "Row | None" = None) -> Mean:
        return Mean.of(self.scores[metric] - (0 if against is None else against.scores[metric]))


@dataclass(frozen=True, eq=False)
class Outcome:
    """`rows[case]` has a row for each method, followed by one for the image after its dense layers if it has those."""

    plan: Plan
    cases: list[Case]
    rows: list[list[Row]]
    truths: list[np.ndarray]


def run_study(plan: Plan, images: Path, kept: Path, report: Callable[[float, str], None]) -> Outcome:
    cases, rows = plan.cases(), []
    materials = {shape: Material(images, shape, max(c.pairs for c in cases)) for shape in {c.shape for c in cases}}
    runner = _Runner(plan, kept)
    for number, case in enumerate(cases):
        found = []
        for place, contender in enumerate(plan.methods):
            report((number + place / len(plan.methods)) / len(cases), f"{case.name}: {contender.label}")
            found += runner.rows(case, contender, materials[case.shape])
        rows.append(found)
    return Outcome(plan, cases, rows, [materials[case.shape].test for case in cases])


class _Runner:
    def __init__(self, plan: Plan, kept: Path) -> None:
        self._plan, self._kept = plan, kept
        # A model trained on simulated pairs serves every case with the same nominal instrument.
        self._simulated: dict[str, tuple[Reconstructor, np.ndarray, str]] = {}

    def rows(self, case: Case, contender: Contender, material: Material) -> list[Row]:
        options = {} if contender.trained == "no" else self._plan.options(contender)
        what: list[object] = [
            __version__,
            contender.model_dump(exclude={"label"}),
            options,
            material.digest(case.pairs),
        ]
        if contender.method == "wiener-net":
            what.append(
                read_model(find_model(DEFAULT_MODEL, contender.method, case.instrument or SinglePixel())).training
            )
        path = self._kept / f"{_key(*what, case.instrument, case.snr)}.npz"
        if not path.exists():
            found = self._score(case, contender, material, _key(*what, _nominal(case)))
            with atomic_output(path) as temporary, temporary.open("wb") as file:
                np.savez(file, allow_pickle=False, **found)
        with np.load(path) as stored:
            return [
                Row(
                    contender.label + (", dense layer" if stage else ""),
                    {name: stored[name][stage] for name in METRICS},
                    examples,
                    stored["curve"][: 0 if stage else None],
                    str(stored["failure"]),
                )
                for stage, examples in enumerate(stored["examples"])
            ]

    def _score(self, case: Case, contender: Contender, material: Material, key: str) -> dict[str, np.ndarray]:
        values, truths = measure(case.instrument, material.test, case.snr, seed=0), material.test
        dense, curve, failure = find_method(contender.method).needs == "nothing", np.empty((0, len(_CURVE))), ""
        try:
            if contender.trained == "no":
                imager = Reconstructor(_nominal(case), contender.method, **contender.settings)
            else:
                imager, curve, failure = self._simulated.get(key) or self._train(case, contender, material)
                if contender.trained == "simulated":
                    self._simulated[key] = imager, curve, failure
            stages = [imager, Reconstructor(model=imager.model, intermediate=True)] if dense else [imager]
            images = np.stack([stage(values).image for stage in stages])
        except TrainingError as error:
            images, failure = np.full((1 + dense, *truths.shape), math.nan, np.float32), str(error)
        scores = {name: np.stack([metric(each, truths) for each in images]) for name, metric in METRICS.items()}
        examples = np.nan_to_num(images[:, :EXAMPLES])
        return scores | {"examples": examples, "curve": curve, "failure": np.array(failure)}

    def _train(self, case: Case, contender: Contender, material: Material) -> tuple[Reconstructor, np.ndarray, str]:
        scenes, log = material.training[: case.pairs], list[Sequence[Mapping[str, float]]]()
        source, snr = (_nominal(case), math.inf) if contender.trained == "simulated" else (case.instrument, case.snr)

        def watch(progress: Progress) -> None:
            log[:] = [progress.log]

        failure = ""
        try:
            imager = train(
                pairs=(measure(source, scenes, snr, seed=1), scenes),
                instrument=_nominal(case) if contender.nominal else None,
                progress=watch,
                **self._plan.options(contender),
            )
        except UselessModel as error:
            imager, failure = error.imager, "it is no better than the mean image: raise --steps"
        return imager, np.array([[row[name] for name in _CURVE] for row in log[0]]), failure


def _nominal(case: Case) -> Instrument | None:
    return case.instrument.nominal if isinstance(case.instrument, SinglePixel) else case.instrument


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=fingerprint, sort_keys=True).encode()).hexdigest()[:24]
