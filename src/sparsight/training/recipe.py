"""A recipe says how a model is trained. Nothing here imports torch."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, Self

from pydantic import Field, InstanceOf, field_serializer, model_validator

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.methods.table import METHODS, find_method
from sparsight.settings import Settings, refuse_unknown

DEFAULT_METHOD = "wiener-net"
DEFAULT_MINUTES = 30.0
BUDGETS = ("minutes", "steps", "epochs")
# In dB. Float32 holds no less noise than this, which so stands for `inf`.
_MAX_SNR = 120


class Recipe(Settings):
    """A recipe holds the settings of a run, which ends when the first of `minutes`, `steps` and `epochs` is spent."""

    method: str = Field(DEFAULT_METHOD, description="the method to train")
    minutes: float | None = Field(None, gt=0, description=f"time budget; {DEFAULT_MINUTES:g} if there is no other")
    steps: int | None = Field(None, ge=1, description="budget in updates")
    epochs: float | None = Field(None, gt=0, description="budget in passes over the training images")
    batch: int = Field(4, ge=1, le=4096, description="images per update, over all processes")
    optimiser: Literal["muon", "adam"] = Field("muon", description="`muon` leaves biases and output layers to Adam")
    learning_rate: float = Field(0.02, gt=0, description="the optimiser's peak rate")
    transfer_factor: float = Field(0.25, gt=0, description="factor on the rate when starting from a model")
    weight_decay: float = Field(0.0, ge=0, description="shrinkage of the kernels per step, over the rate")
    schedule: Literal["decay", "constant"] = Field("decay", description="`decay` warms up, holds, then falls to zero")
    loss: Literal["log-mse", "mse", "rmse-dssim", "log-mse-dssim"] = Field(
        "log-mse", description="`log-mse` maximises the mean PSNR"
    )
    dssim_weight: float = Field(1.0, ge=0, description="the weight of the SSIM term, in a loss that has one")
    keep: Literal["best", "last"] = Field("best", description="the weights with the best validation PSNR, or the last")
    snr: tuple[float, float] = Field((10.0, 50.0), description="range of noise levels in dB; the middle is commonest")
    quiet: float = Field(0.0, ge=0, le=1, description="share of scenes with less noise than that, down to none")
    unknown_noise: float = Field(
        0.0, ge=0, le=1, description="share of updates in which the method estimates the noise"
    )
    simulated_pairs: int = Field(10_000, ge=10, description="simulated pairs that a dense layer is fitted to")
    dark_scenes: float = Field(0.0, ge=0, le=1, description="share of crops turned into sources on an empty sky")
    layouts: tuple[dict[str, Any] | InstanceOf[Instrument], ...] = Field(
        (), description="other instruments, or changes to the main one"
    )
    layout_share: float = Field(0.2, ge=0, le=1, description="share of updates that use one of `layouts`")
    validation: float = Field(0.1, gt=0, lt=1, description="share held out: at most 64 images, or 500 pairs")
    precision: Literal["auto", "float32", "bfloat16"] = Field("auto", description="`auto`: bfloat16 where it is native")
    seed: int = Field(0, ge=0, lt=2**63, description="fixes the split, the starting weights, the crops and the noise")
    half: bool = Field(False, description="store the weights as float16")
    settings: dict[str, Any] = Field({}, description="the method's own settings")

    @model_validator(mode="before")
    @classmethod
    def _one_snr_is_a_range(cls, fields: dict[str, Any]) -> dict[str, Any]:
        given = fields.get("snr")
        if isinstance(given, bool) or not isinstance(given, Real):
            return fields
        snr = min(float(given), _MAX_SNR)
        return fields | {"snr": (snr, snr)}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.snr[0] > self.snr[1]:
            raise ValueError(f"snr is {self.snr}: give the lower level first")
        return self

    @field_serializer("layouts")
    def _record_layouts(self, layouts: tuple[dict[str, Any] | Instrument, ...]) -> list[dict[str, Any]]:
        """A whole instrument is recorded by its kind and its sizes."""
        return [
            each if isinstance(each, dict) else {"kind": each.kind, "shape": each.shape, "count": each.count}
            for each in layouts
        ]

    def progress(self, step: int, seconds: float, images: int) -> float:
        """The share of the budget that is spent, after `step` updates on a set of `images`."""
        shares = [
            step / self.steps if self.steps else 0,
            step * self.batch / (self.epochs * images) if self.epochs else 0,
            seconds / (60 * self.minutes) if self.minutes else 0,
        ]
        return min(1.0, max(shares))


def resolve_recipe(
    from_file: Mapping[str, Any], given: Mapping[str, Any], parent_method: str | None, family: str | None = None
) -> Recipe:
    """The method's own recipe, overridden by a file's keys and then by keywords.

    `family` is the instrument's `weights_family`, for which the method may have other defaults.

    A budget among the keywords replaces the file's. Keywords that name the method's settings go to `settings`.
    """
    given = {key: value for key, value in given.items() if value is not None}
    method = find_method(given.get("method") or from_file.get("method") or parent_method or DEFAULT_METHOD)
    if method.recipe is None:
        learned = ", ".join(name for name, other in METHODS.items() if other.learned)
        raise InputError(f"{method.name} has nothing to train: choose from {learned}")
    if parent_method not in (None, method.name):
        raise InputError(f"the starting model is for {parent_method}, not {method.name}: leave the method out")
    if given.keys() & BUDGETS:
        from_file = {key: value for key, value in from_file.items() if key not in BUDGETS}
    for_family = method.camera_recipe if family == "camera" else {}
    fields = {**method.recipe, **for_family, **from_file, **given}
    refuse_unknown(fields, Recipe, method.settings)
    settings = {key: fields.pop(key) for key in method.settings.model_fields if key in fields}
    if not fields.keys() & BUDGETS:
        fields["minutes"] = DEFAULT_MINUTES
    recipe = Recipe(**{**fields, "method": method.name})
    return recipe.model_copy(update={"settings": recipe.settings | settings})
