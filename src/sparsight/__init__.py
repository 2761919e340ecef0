"""Images from few, noisy measurements, in real time.

Names are imported on first use, so `import sparsight` does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparsight.data.observation import Observation as Observation
    from sparsight.data.result import Result as Result
    from sparsight.data.sky import Sky as Sky
    from sparsight.errors import InputError as InputError
    from sparsight.evaluation.api import evaluate as evaluate
    from sparsight.evaluation.design.api import design as design
    from sparsight.evaluation.study.api import study as study
    from sparsight.files.images.input import read_image as read_image
    from sparsight.files.instrument_spec import read_instrument as read_instrument
    from sparsight.files.observations import read as read
    from sparsight.files.observations import write as write
    from sparsight.instruments.base import Instrument as Instrument
    from sparsight.instruments.convolution import Convolution as Convolution
    from sparsight.instruments.custom import Custom as Custom
    from sparsight.instruments.interferometer import Interferometer as Interferometer
    from sparsight.instruments.kinds import register as register
    from sparsight.instruments.single_pixel import SinglePixel as SinglePixel
    from sparsight.instruments.spider import Spider as Spider
    from sparsight.linalg.operator import Operator as Operator
    from sparsight.live.api import stream as stream
    from sparsight.methods.classical.adjoint import psf as psf
    from sparsight.methods.export import export as export
    from sparsight.methods.reconstructor import Reconstructor as Reconstructor
    from sparsight.methods.reconstructor import load as load
    from sparsight.methods.reconstructor import reconstruct as reconstruct
    from sparsight.physics.api import operator as operator
    from sparsight.physics.api import simulate as simulate
    from sparsight.physics.base import Physics as Physics
    from sparsight.physics.fourier.restoration import restore as restore
    from sparsight.plots.sky_output import write_sky as write_sky
    from sparsight.training.api import train as train
    from sparsight.workflows.demo import demo as demo
    from sparsight.workflows.inspection import inspect as inspect
    from sparsight.workflows.patterns import patterns as patterns
    from sparsight.workflows.reconstruction import reconstruct_file as reconstruct_file
    from sparsight.workflows.simulation import simulate_files as simulate_files

__version__ = "0.1.0"

_HOMES = {
    "Convolution": "instruments.convolution",
    "Custom": "instruments.custom",
    "InputError": "errors",
    "Instrument": "instruments.base",
    "Interferometer": "instruments.interferometer",
    "Observation": "data.observation",
    "Operator": "linalg.operator",
    "Physics": "physics.base",
    "Reconstructor": "methods.reconstructor",
    "Result": "data.result",
    "SinglePixel": "instruments.single_pixel",
    "Sky": "data.sky",
    "Spider": "instruments.spider",
    "demo": "workflows.demo",
    "design": "evaluation.design.api",
    "evaluate": "evaluation.api",
    "export": "methods.export",
    "inspect": "workflows.inspection",
    "load": "methods.reconstructor",
    "operator": "physics.api",
    "patterns": "workflows.patterns",
    "psf": "methods.classical.adjoint",
    "read": "files.observations",
    "read_image": "files.images.input",
    "read_instrument": "files.instrument_spec",
    "reconstruct": "methods.reconstructor",
    "reconstruct_file": "workflows.reconstruction",
    "register": "instruments.kinds",
    "restore": "physics.fourier.restoration",
    "simulate": "physics.api",
    "simulate_files": "workflows.simulation",
    "stream": "live.api",
    "study": "evaluation.study.api",
    "train": "training.api",
    "write": "files.observations",
    "write_sky": "plots.sky_output",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sparsight' has no attribute {name!r}")
    return getattr(import_module(f"sparsight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
