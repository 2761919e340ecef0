"""Images from few, noisy measurements, in real time.

Names are imported on first use, so `import sparsight` does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparsight.errors import InputError as InputError
    from sparsight.evaluation.api import evaluate as evaluate
    from sparsight.evaluation.design.api import design as design
    from sparsight.files.observations import read as read
    from sparsight.files.observations import write as write
    from sparsight.instruments import Interferometer as Interferometer
    from sparsight.instruments import Observation as Observation
    from sparsight.instruments import Result as Result
    from sparsight.instruments import SinglePixel as SinglePixel
    from sparsight.instruments import Sky as Sky
    from sparsight.instruments import Spider as Spider
    from sparsight.live.export import export as export
    from sparsight.methods.reconstructor import Reconstructor as Reconstructor
    from sparsight.methods.reconstructor import load as load
    from sparsight.methods.reconstructor import reconstruct as reconstruct
    from sparsight.operators.build import operator as operator
    from sparsight.operators.simulate import simulate as simulate
    from sparsight.quality.sky_output import write_sky as write_sky
    from sparsight.solvers.pseudo_inverse import psf as psf
    from sparsight.solvers.restoration import restore as restore
    from sparsight.training.api import train as train

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "Interferometer": "instruments",
    "Observation": "instruments",
    "Reconstructor": "methods.reconstructor",
    "Result": "instruments",
    "SinglePixel": "instruments",
    "Sky": "instruments",
    "Spider": "instruments",
    "design": "evaluation.design.api",
    "evaluate": "evaluation.api",
    "export": "live.export",
    "load": "methods.reconstructor",
    "operator": "operators.build",
    "psf": "solvers.pseudo_inverse",
    "read": "files.observations",
    "reconstruct": "methods.reconstructor",
    "restore": "solvers.restoration",
    "simulate": "operators.simulate",
    "train": "training.api",
    "write": "files.observations",
    "write_sky": "quality.sky_output",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sparsight' has no attribute {name!r}")
    return getattr(import_module(f"sparsight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
