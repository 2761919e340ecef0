"""The one table of methods. It drives the API, the command line, the docs and the shared tests, and needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from sparsight.errors import InputError
from sparsight.instruments import Instrument, Spider
from sparsight.instruments.transform import TransformSettings
from sparsight.networks.settings import UNetSettings, WienerNetSettings
from sparsight.settings import suggest
from sparsight.solvers.settings import DirtySettings, PrimalDualSettings


@dataclass(frozen=True)
class Method:
    """`builder` names a torch module, imported on use: made from (instrument, operator, settings), it maps `Frames` to
    an `Estimate`. A learned method has a `recipe`, the settings that its training starts from. Weights that are `tied`
    serve only the instrument that they were trained for.
    """

    name: str
    summary: str
    builder: str
    settings: type[TransformSettings] = TransformSettings
    recipe: Mapping[str, Any] | None = None
    tied: bool = False

    @property
    def learned(self) -> bool:
        return self.recipe is not None

    def build(self, instrument: Instrument, operator: object, settings: TransformSettings) -> Any:
        return resolve_name(f"sparsight.{self.builder}")(instrument, operator, settings)


_UNET = {"learning_rate": 0.01, "weight_decay": 0.05, "snr": 30}

METHODS = {
    method.name: method
    for method in (
        Method("dirty", "the weighted adjoint", "solvers.pseudo_inverse:Dirty", DirtySettings),
        Method(
            "pseudo-inverse", "the adjoint with uniform weights, at unit gain", "solvers.pseudo_inverse:PseudoInverse"
        ),
        Method(
            "primal-dual",
            "the sparsest non-negative image, in pixels and eight wavelet bases, that fits the data",
            "solvers.primal_dual:PrimalDual",
            PrimalDualSettings,
        ),
        Method("wiener", "the best linear estimate under a Gaussian prior", "solvers.wiener:Wiener"),
        Method(
            "wiener-net",
            "`wiener`, then small networks that alternate with steps back to the data",
            "networks.wiener_net:WienerNet",
            WienerNetSettings,
            recipe={"learning_rate": 0.015, "weight_decay": 0.02},
        ),
        Method("unet", "a U-Net on the pseudo-inverse", "networks.unet:PostProcessing", UNetSettings, _UNET, tied=True),
        Method(
            "gunet",
            "a U-Net that is shown the data's gradients at every scale",
            "networks.gunet:GradientUNet",
            UNetSettings,
            _UNET,
            tied=True,
        ),
    )
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}: {suggest(str(name), list(METHODS))}")
    return METHODS[name]


def default_method(instrument: Instrument) -> Method:
    return METHODS["wiener-net" if isinstance(instrument, Spider) else "primal-dual"]
