"""The table of methods and their settings. It drives the API, the command line and the tests, and needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.instruments.transform import TransformSettings
from sparsight.settings import suggest


class DirtySettings(TransformSettings):
    weighting: Literal["natural", "uniform", "robust"] = Field(
        default="natural", description="how samples are weighted"
    )
    robust: float = Field(
        default=0.0, ge=-5, le=5, description="for robust weights: −2 is near uniform, 2 near natural"
    )


class WienerSettings(TransformSettings):
    nonnegative: bool = Field(default=False, description="for a convolution: the most probable non-negative image")


class PrimalDualSettings(TransformSettings):
    form: Literal["constrained", "unconstrained"] | None = Field(
        default=None,
        description="add the misfit to the penalty (the default for an Interferometer), or bound it (the rest)",
    )
    scene: Literal["compact", "extended"] | None = Field(
        default=None,
        description="a source on an empty sky (the default for an Interferometer), or a filled field (the rest)",
    )
    filled_fields: Literal["primal-dual", "wiener"] = Field(
        default="primal-dual",
        description="without a scene, what images a frame that fills the field; wiener if no method is named",
    )
    strength: float = Field(
        default=1.0,
        ge=1e-3,
        le=1e3,
        description="a factor on the misfit's bound or the penalty's weight; more is smoother",
    )
    pixel_weight: float | None = Field(
        default=None, gt=0, le=1e3, description="compact: the weight on the total flux; 8 if unconstrained, else 1"
    )
    adaptive: bool | None = Field(
        default=None,
        description="compact, unconstrained: keep noise out of the sky, and retry a poor fit; as stop_early",
    )
    gain_error: float = Field(
        default=0.02, ge=0, le=1, description="the part of each amplitude that a retry adds to sigma"
    )
    levels: int = Field(default=4, ge=1, le=12, description="the depth of the wavelet transforms")
    reweightings: int = Field(
        default=0, ge=0, le=20, description="further solves, each sparing the last's large coefficients"
    )
    iterations: int = Field(default=2000, ge=1, description="the most iterations of a solve")
    tolerance: float = Field(default=0.01, gt=0, lt=1, description="the relative duality gap that counts as converged")
    stop_early: bool = Field(default=True, description="stop on convergence; if false, run exactly `iterations`")
    max_chi2: float = Field(
        default=10.0,
        gt=0,
        description="unconstrained: a reduced chi-squared above this means that no image fits the data",
    )


class LsqrSettings(TransformSettings):
    iterations: int = Field(default=300, ge=1, description="the most iterations")
    tolerance: float = Field(
        default=0.01, ge=0, lt=1, description="modes weaker than this part of the others are left out"
    )
    damping: float = Field(default=0.0, ge=0, description="adds damping² ‖x‖² to the misfit")


class TwistSettings(TransformSettings):
    penalty: Literal["tv", "l1"] = Field(default="tv", description="total variation, or the pixels' absolute values")
    strength: float = Field(
        default=1.0, ge=1e-3, le=1e6, description="a factor on the penalty's weight; more is smoother"
    )
    iterations: int = Field(default=2000, ge=1, description="the most iterations")
    tolerance: float = Field(
        default=2e-4, ge=0, lt=1, description="the relative fall in 20 iterations that counts as converged"
    )


_LIMITS = "the range of this input that the networks were trained on (fixed by the model)"


class WienerNetSettings(TransformSettings):
    stages: int = Field(5, ge=2, le=32, description="networks in a row (fixed by the model)")
    features: int = Field(16, ge=4, le=512, description="channels of each network (fixed by the model)")
    core: int | None = Field(
        None, ge=1, description="about how many of the shortest samples start from the exact Wiener filter; default all"
    )
    prior_slope: float = Field(
        1.25, gt=0.5, le=3, description="the exponent of the prior's spectrum (fixed by the model)"
    )
    own_error: float = Field(
        0.1, gt=0, description="the error that the networks add to an exact image, over its contrast"
    )
    brightness_limits: tuple[float, float] = Field((-1.2, 2.0), description=_LIMITS)
    noise_limits: tuple[float, float] | None = Field(None, description=_LIMITS)
    coverage_limits: tuple[float, float] | None = Field(None, description=_LIMITS)


class UNetSettings(TransformSettings):
    depth: int = Field(4, ge=1, le=8, description="halvings of the image (fixed by the model)")
    filters: int = Field(16, ge=2, le=256, description="channels at full size (fixed by the model)")


class PostProcessingSettings(UNetSettings):
    start: Literal["pseudo-inverse", "lsqr"] = Field("pseudo-inverse", description="the image that is cleaned up")
    dropout: float = Field(0.0, ge=0, lt=1, description="the share of each block's channels dropped in training")


class DenseSettings(TransformSettings):
    """What the methods that begin with a dense layer share. `staged` ones train it first, and then freeze it."""

    staged: ClassVar[bool] = False

    hidden: tuple[PositiveInt, ...] = Field(
        (), description="widths of further dense layers, for a nonlinear instrument"
    )
    intermediate: bool = Field(False, description="give the image after the dense layers")

    @property
    def closed_form(self) -> bool:
        return False


class _Together(DenseSettings):
    auxiliary: float = Field(0.0, ge=0, description="the weight of a loss on the image after the dense layers")


class _Staged(DenseSettings):
    staged: ClassVar[bool] = True

    first_step: Literal["ridge", "descent"] | None = Field(
        None, description="closed form (the default without hidden layers), or the paper's batch norm and Adam"
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hidden and self.first_step == "ridge":
            raise ValueError("hidden layers have no closed form: leave first_step out")
        return self

    @property
    def closed_form(self) -> bool:
        return not self.hidden and self.first_step != "descent"


class RefinerSettings(UNetSettings):
    dropout: float = Field(0.05, ge=0, lt=1, description="the share of each block's channels dropped in training")


class TwoStepSettings(RefinerSettings, _Staged):
    pass


class OneStepSettings(RefinerSettings, _Together):
    pass


class TwoStepDcanSettings(_Staged):
    pass


class DcanSettings(_Together):
    pass


@dataclass(frozen=True)
class MethodSpec:
    """A row of the table, which says what can be known of a method without loading it.

    - `builder` names its subclass of `Method`, which is imported on use.
    - A learned method has a `recipe`, the settings that its training starts from. `camera_recipe` changes them for
      instruments of that `weights_family`. Weights that are `tied` serve only the instrument they were trained for.
    - It `needs` the instrument's physics, or coarser scales too, or nothing because it learns the instrument.
    - Its data are `checked` against the physics, and it `exports` to ONNX, or not.
    """

    name: str
    summary: str
    builder: str
    settings: type[TransformSettings] = TransformSettings
    recipe: Mapping[str, Any] | None = None
    tied: bool = False
    camera_recipe: Mapping[str, Any] = field(default_factory=dict)
    needs: Literal["scales", "physics", "nothing"] = "physics"
    checked: bool = True
    exports: bool = False

    @property
    def learned(self) -> bool:
        return self.recipe is not None

    def require(self, instrument: Instrument) -> None:
        """Refuse an instrument that lacks what the method needs."""
        if self.needs != "nothing" and not instrument.has_physics:
            raise InputError(f"{self.name} needs a model of the instrument: {instrument.remedy_for_physics}")
        if self.needs == "scales" and not instrument.has_coarser_scales:
            raise InputError(f"{self.name} is for interferometers only, without taper or smearing: use wiener-net")


_UNET = {"learning_rate": 0.01, "weight_decay": 0.05, "snr": 30}
_DENSE = {"learning_rate": 0.01, "weight_decay": 0.05, "snr": 30, "batch": 16, "loss": "rmse-dssim"}


def _dense(name: str, summary: str, settings: type[TransformSettings]) -> MethodSpec:
    return MethodSpec(
        name,
        summary,
        "sparsight.methods.learned.dense_first:DenseFirst",
        settings,
        _DENSE,
        tied=True,
        needs="nothing",
        checked=False,
        exports=True,
    )


METHODS = {
    method.name: method
    for method in (
        MethodSpec(
            "dirty", "the weighted adjoint", "sparsight.methods.classical.adjoint:Dirty", DirtySettings, checked=False
        ),
        MethodSpec(
            "pseudo-inverse",
            "the adjoint with uniform weights, or least squares",
            "sparsight.methods.classical.adjoint:PseudoInverse",
        ),
        MethodSpec("lsqr", "least squares, by LSQR", "sparsight.methods.classical.lsqr:Lsqr", LsqrSettings),
        MethodSpec(
            "twist",
            "least squares with a total variation or ℓ1 penalty",
            "sparsight.methods.classical.twist:Twist",
            TwistSettings,
        ),
        MethodSpec(
            "primal-dual",
            "the sparsest non-negative image, in pixels and eight wavelet bases, that fits the data",
            "sparsight.methods.primal_dual.method:PrimalDual",
            PrimalDualSettings,
        ),
        MethodSpec(
            "wiener",
            "the best linear estimate under a Gaussian prior",
            "sparsight.methods.wiener.method:Wiener",
            WienerSettings,
            exports=True,
        ),
        MethodSpec(
            "wiener-net",
            "`wiener`, then small networks that alternate with steps back to the data",
            "sparsight.methods.learned.wiener_net:WienerNet",
            WienerNetSettings,
            recipe={"learning_rate": 0.015, "weight_decay": 0.02},
            camera_recipe={"learning_rate": 0.008, "batch": 16, "snr": (-15, 25), "quiet": 0.15, "unknown_noise": 0.7},
            exports=True,
        ),
        MethodSpec(
            "unet",
            "a U-Net on the pseudo-inverse",
            "sparsight.methods.learned.unet:PostProcessing",
            PostProcessingSettings,
            _UNET,
            tied=True,
            camera_recipe=_DENSE,
        ),
        MethodSpec(
            "gunet",
            "a U-Net that is shown the data's gradients at every scale",
            "sparsight.methods.learned.gunet:GradientUNet",
            UNetSettings,
            _UNET,
            tied=True,
            needs="scales",
        ),
        _dense("two-step", "a dense layer, trained first and frozen, then a U-Net", TwoStepSettings),
        _dense("one-step", "a dense layer and a U-Net, trained together", OneStepSettings),
        _dense("dcan", "a dense layer and three convolutions, trained together", DcanSettings),
        _dense(
            "two-step-dcan", "a dense layer, trained first and frozen, then three convolutions", TwoStepDcanSettings
        ),
    )
}


def find_method(name: str) -> MethodSpec:
    if name not in METHODS:
        remedy = "primal-dual takes its place" if str(name).lower() == "clean" else suggest(str(name), list(METHODS))
        raise InputError(f"unknown method {name!r}: {remedy}")
    return METHODS[name]
