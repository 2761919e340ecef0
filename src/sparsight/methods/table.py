"""The one table of methods. It drives the API, the command line, the docs and the shared tests, and needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal

from sparsight.errors import InputError
from sparsight.instruments import Instrument, Interferometer, Interferometric, Spider, has_physics, is_hadamard, optics
from sparsight.instruments.transform import TransformSettings
from sparsight.networks.settings import (
    DcanSettings,
    OneStepSettings,
    PostProcessingSettings,
    TwoStepDcanSettings,
    TwoStepSettings,
    UNetSettings,
    WienerNetSettings,
)
from sparsight.settings import suggest
from sparsight.solvers.settings import DirtySettings, LsqrSettings, PrimalDualSettings, TwistSettings


@dataclass(frozen=True)
class Method:
    """`builder` names a torch module, imported on use: made from (instrument, operator, settings), it maps `Frames` to
    an `Estimate`. A learned method has a `recipe`, the settings that its training starts from, which `camera_recipe`
    changes for real values. Weights that are `tied` serve only the instrument that they were trained for. A method that
    `needs` nothing of the instrument learns it, and keeps the units of its training data. `check` says
    whether the data are checked by the method's own fit, or by one of their own.
    """

    name: str
    summary: str
    builder: str
    settings: type[TransformSettings] = TransformSettings
    recipe: Mapping[str, Any] | None = None
    tied: bool = False
    camera_recipe: Mapping[str, Any] = field(default_factory=dict)
    needs: Literal["coverage", "physics", "nothing"] = "physics"
    check: Literal["own", "separate", "none"] = "separate"
    exports: bool = False

    @property
    def learned(self) -> bool:
        return self.recipe is not None

    def require(self, instrument: Instrument) -> None:
        if self.needs != "nothing" and not has_physics(instrument):
            raise InputError(f"{self.name} needs a model of the instrument: name the instrument, or use two-step")
        if self.needs == "coverage" and (optics(instrument) or not isinstance(instrument, Interferometric)):
            raise InputError(f"{self.name} is for interferometers only, without taper or smearing: use wiener-net")

    def build(self, instrument: Instrument, operator: object, settings: TransformSettings) -> Any:
        return resolve_name(f"sparsight.{self.builder}")(instrument, operator, settings)


_UNET = {"learning_rate": 0.01, "weight_decay": 0.05, "snr": 30}
_DENSE = {"learning_rate": 0.01, "weight_decay": 0.05, "snr": 30, "batch": 16, "loss": "rmse-dssim"}


def _dense(name: str, summary: str, settings: type[TransformSettings]) -> Method:
    return Method(
        name,
        summary,
        "networks.dense_first:DenseFirst",
        settings,
        _DENSE,
        tied=True,
        needs="nothing",
        check="none",
        exports=True,
    )


METHODS = {
    method.name: method
    for method in (
        Method("dirty", "the weighted adjoint", "solvers.pseudo_inverse:Dirty", DirtySettings, check="none"),
        Method(
            "pseudo-inverse",
            "the adjoint with uniform weights, or least squares",
            "solvers.pseudo_inverse:PseudoInverse",
            check="none",
        ),
        Method("lsqr", "least squares, by LSQR", "solvers.lsqr:Lsqr", LsqrSettings),
        Method("twist", "least squares with a total variation or ℓ1 penalty", "solvers.twist:Twist", TwistSettings),
        Method(
            "primal-dual",
            "the sparsest non-negative image, in pixels and eight wavelet bases, that fits the data",
            "solvers.primal_dual:PrimalDual",
            PrimalDualSettings,
        ),
        Method(
            "wiener",
            "the best linear estimate under a Gaussian prior",
            "solvers.wiener:Wiener",
            check="own",
            exports=True,
        ),
        Method(
            "wiener-net",
            "`wiener`, then small networks that alternate with steps back to the data",
            "networks.wiener_net:WienerNet",
            WienerNetSettings,
            recipe={"learning_rate": 0.015, "weight_decay": 0.02},
            camera_recipe={"learning_rate": 0.008, "batch": 16, "snr": (-15, 25), "quiet": 0.15, "unknown_noise": 0.7},
            check="own",
            exports=True,
        ),
        Method(
            "unet",
            "a U-Net on the pseudo-inverse",
            "networks.unet:PostProcessing",
            PostProcessingSettings,
            _UNET,
            tied=True,
            camera_recipe=_DENSE,
        ),
        Method(
            "gunet",
            "a U-Net that is shown the data's gradients at every scale",
            "networks.gunet:GradientUNet",
            UNetSettings,
            _UNET,
            tied=True,
            needs="coverage",
        ),
        _dense("two-step", "a dense layer, trained first and frozen, then a U-Net", TwoStepSettings),
        _dense("one-step", "a dense layer and a U-Net, trained together", OneStepSettings),
        _dense("dcan", "a dense layer and three convolutions, trained together", DcanSettings),
        _dense(
            "two-step-dcan", "a dense layer, trained first and frozen, then three convolutions", TwoStepDcanSettings
        ),
    )
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        remedy = "primal-dual takes its place" if str(name).lower() == "clean" else suggest(str(name), list(METHODS))
        raise InputError(f"unknown method {name!r}: {remedy}")
    return METHODS[name]


def default_method(instrument: Instrument) -> Method:
    if isinstance(instrument, Spider) or is_hadamard(instrument):
        return METHODS["wiener-net"]
    return METHODS["primal-dual" if isinstance(instrument, Interferometer) else "wiener"]
