"""A `Study` is what `study` returns."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sparsight.errors import visible
from sparsight.evaluation.statistics import Scored
from sparsight.evaluation.study.recipe import StudyRecipe

METRICS = ("rmse", "ssim")
# A report shows this many test images.
EXAMPLES = 3
CURVE_COLUMNS = ("images", "validation_psnr", "training_psnr")


@dataclass(frozen=True, eq=False)
class MethodResult(Scored):
    """This is one method in one case: its `scores`, its first few images, and its learning `curve`.

    `failure` says what went wrong in training, if anything. Where training gave no model, the scores are NaN.
    """

    label: str
    examples: np.ndarray
    curve: np.ndarray
    failure: str

    @property
    def has_scores(self) -> bool:
        return not (self.failure and self.scores["rmse"].isna().all())


@dataclass(frozen=True, eq=False)
class CaseResult:
    """This is one case, with its first few `truths`. The image after a method's dense layers counts as a method."""

    name: str
    truths: np.ndarray
    methods: list[MethodResult]


@dataclass(frozen=True, eq=False)
class Study:
    """A study holds its recipe and the results of each case. `files` are its page and CSV file, if it wrote them."""

    recipe: StudyRecipe
    cases: list[CaseResult]
    files: list[Path]

    @property
    def scores(self) -> pd.DataFrame:
        """The table of the CSV file, with a row for each case, method and test image."""
        tables = [
            method.scores.assign(case=visible(case.name), method=visible(method.label), image=method.scores.index)
            for case in self.cases
            for method in case.methods
        ]
        return pd.concat(tables, ignore_index=True)[["case", "method", "image", *METRICS]]

    @property
    def warnings(self) -> list[str]:
        return [
            f"{case.name}, {method.label}: {method.failure}"
            for case in self.cases
            for method in case.methods
            if method.failure
        ]
