"""A study's recipe. Nothing here imports torch."""

import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from sparsight.errors import InputError
from sparsight.evaluation.names import level_name
from sparsight.files.instrument_spec import read_toml
from sparsight.files.reading import reading
from sparsight.instruments.base import Instrument
from sparsight.instruments.kinds import build_instrument
from sparsight.methods.table import find_method
from sparsight.settings import Settings
from sparsight.training.recipe import BUDGETS, resolve_recipe

# The paper gives each step its epochs, and a network with a dense layer has two steps' worth, trained apart or not.
_STEPS_WITH_DENSE_LAYER = 2


class Contender(Settings):
    """`trained` on the case's own pairs, on noise-free ones from the nominal instrument, or not at all."""

    label: str
    method: str
    trained: Literal["measured", "simulated", "no"] = "measured"
    nominal: bool = Field(False, description="give training the instrument without its errors")
    settings: dict[str, Any] = Field({})


@dataclass(frozen=True)
class Case:
    """`instrument` is None where the measurement is the image's autocorrelation."""

    name: str
    instrument: Instrument | None
    shape: tuple[int, int]
    snr: float
    pairs: int


class Plan(Settings):
    """`vary` lists alternatives, as changes to `case`; every combination of one from each list is run."""

    title: str
    case: dict[str, Any]
    vary: tuple[tuple[dict[str, Any], ...], ...] = ()
    training: dict[str, Any]
    paper: dict[str, Any] = Field({})
    methods: tuple[Contender, ...] = Field(min_length=1)

    def cases(self) -> list[Case]:
        found = []
        for choice in product(*self.vary):
            changes = {key: value for each in choice for key, value in each.items()}
            name = ", ".join(level_name(value) if key == "snr" else f"{key} {value}" for key, value in changes.items())
            fields = self.case | changes
            snr, pairs = float(fields.pop("snr", math.inf)), int(fields.pop("pairs", 10_000))
            instrument = None if fields.get("kind") == "autocorrelation" else build_instrument(fields)
            shape = instrument.shape if instrument else (int(fields["shape"][0]), int(fields["shape"][1]))
            found.append(Case(name or "as stated", instrument, shape, snr, pairs))
        return found

    def options(self, contender: Contender) -> dict[str, Any]:
        """The keywords of `train`. Settings of the schedule that this method lacks are left out."""
        method, options = find_method(contender.method), dict(self.training)
        if "first_step" not in method.settings.model_fields:
            options.pop("first_step", None)
        if options.pop("epochs_per_step", False) and method.needs == "nothing":
            options["epochs"] *= _STEPS_WITH_DENSE_LAYER
        return options | contender.settings | {"method": method.name}


def read_plan(path: Path, paper: bool = False, budget: dict[str, Any] | None = None) -> Plan:
    """The study with its own schedule or the `paper`'s, under `budget` if there is one. All of it is checked."""
    fields = read_toml(path)
    with reading(path, "study"):
        plan = Plan(**fields)
        training = plan.training
        if paper:
            if "recipe" not in plan.paper:
                raise InputError("it has no [paper] table with a recipe: add one, or use its own schedule")
            training = read_toml(path.parent / plan.paper["recipe"]) | plan.paper | {"epochs_per_step": True}
            del training["recipe"]
        if budget:
            training = {key: value for key, value in training.items() if key not in (*BUDGETS, "epochs_per_step")}
        plan = plan.model_copy(update={"training": training | (budget or {})})
        if len({each.label for each in plan.methods}) < len(plan.methods):
            raise InputError("two methods have the same label: rename one")
        blind = any(case.instrument is None for case in plan.cases())
        for each in plan.methods:
            if blind and (each.trained != "measured" or each.nominal):
                raise InputError(f"{each.label} needs an instrument, and an autocorrelation has none: remove it")
            settings = each.settings if each.trained == "no" else resolve_recipe({}, plan.options(each), None).settings
            find_method(each.method).settings(**settings)
    return plan
