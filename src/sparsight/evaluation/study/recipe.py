"""A study's recipe lists its cases, its methods and their training. Nothing here imports torch."""

import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from sparsight.errors import InputError
from sparsight.evaluation.output.wording import level_name
from sparsight.files.instrument_spec import read_toml
from sparsight.files.reading import reading
from sparsight.instruments.base import Instrument
from sparsight.instruments.kinds import build_instrument
from sparsight.methods.table import find_method
from sparsight.settings import Settings
from sparsight.training.recipe import BUDGETS, resolve_recipe

if TYPE_CHECKING:
    from sparsight.linalg.operator import Operator

# The paper gives each step its epochs, and a network with a dense layer has two steps' worth, trained apart or not.
_STEPS_WITH_DENSE_LAYER = 2


class Autocorrelation(Instrument):
    """This instrument measures an image's autocorrelation. It is not linear, so methods must learn it from pairs."""

    kind: Literal["autocorrelation"] = "autocorrelation"

    @property
    def count(self) -> int:
        return self.shape[0] * (2 * self.shape[1] - 1)

    def make_operator(self) -> "Operator":
        from sparsight.evaluation.study.autocorrelation import AutocorrelationOperator

        return AutocorrelationOperator(self.shape, self.count)


class StudyMethod(Settings):
    """A study's method is `trained` on the case's own pairs, on noise-free ones from the design, or not at all."""

    label: str
    method: str
    trained: Literal["measured", "simulated", "no"] = "measured"
    nominal: bool = Field(False, description="give training the instrument without its errors")
    settings: dict[str, Any] = Field({})

    @property
    def has_dense_layer(self) -> bool:
        return find_method(self.method).needs == "nothing"


@dataclass(frozen=True)
class StudyCase:
    """A study's case is an instrument, a noise level in dB, and a number of training pairs."""

    name: str
    instrument: Instrument
    snr: float
    pairs: int


class StudyRecipe(Settings):
    """This is a study's TOML file. `vary` lists changes to `case`; every combination of one from each list is run."""

    title: str
    case: dict[str, Any]
    vary: tuple[tuple[dict[str, Any], ...], ...] = ()
    training: dict[str, Any]
    paper: dict[str, Any] = Field({})
    methods: tuple[StudyMethod, ...] = Field(min_length=1)

    def cases(self) -> list[StudyCase]:
        found = []
        for choice in product(*self.vary):
            changes = {key: value for each in choice for key, value in each.items()}
            name = ", ".join(level_name(value) if key == "snr" else f"{key} {value}" for key, value in changes.items())
            fields = self.case | changes
            snr, pairs = float(fields.pop("snr", math.inf)), int(fields.pop("pairs", 10_000))
            nonlinear = fields.get("kind") == "autocorrelation"
            instrument = Autocorrelation(**fields) if nonlinear else build_instrument(fields)
            found.append(StudyCase(name or "as stated", instrument, snr, pairs))
        return found

    def options(self, method: StudyMethod) -> dict[str, Any]:
        """Give the keywords of `train` for a method. Settings of the schedule that it lacks are left out."""
        options = dict(self.training)
        if "first_step" not in find_method(method.method).settings.model_fields:
            options.pop("first_step", None)
        if options.pop("epochs_per_step", False) and method.has_dense_layer:
            options["epochs"] *= _STEPS_WITH_DENSE_LAYER
        return options | method.settings | {"method": method.method}


def read_recipe(path: Path, paper: bool = False, steps: int | None = None) -> StudyRecipe:
    """Read and check a study, with its own schedule or the `paper`'s. `steps` replaces the budget of either."""
    fields = read_toml(path)
    with reading(path, "study"):
        recipe = StudyRecipe(**fields)
        training = recipe.training
        if paper:
            if "recipe" not in recipe.paper:
                raise InputError("it has no [paper] table with a recipe: add one, or use its own schedule")
            training = read_toml(path.parent / recipe.paper["recipe"]) | recipe.paper | {"epochs_per_step": True}
            del training["recipe"]
        if steps is not None:
            training = {key: value for key, value in training.items() if key not in (*BUDGETS, "epochs_per_step")}
            training["steps"] = steps
        recipe = recipe.model_copy(update={"training": training})
        _check_methods(recipe)
    return recipe


def _check_methods(recipe: StudyRecipe) -> None:
    if len({each.label for each in recipe.methods}) < len(recipe.methods):
        raise InputError("two methods have the same label: rename one")
    nonlinear = any(isinstance(case.instrument, Autocorrelation) for case in recipe.cases())
    for each in recipe.methods:
        if nonlinear and (each.trained != "measured" or each.nominal):
            raise InputError(f"{each.label} needs an instrument, and an autocorrelation has none: remove it")
        settings = each.settings if each.trained == "no" else resolve_recipe({}, recipe.options(each), None).settings
        find_method(each.method).settings(**settings)
