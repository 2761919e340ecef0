"""A method as one ONNX file, from raw measurements to the image.

The graph is traced from the method itself, for one frame, and scanned over the frames.
"""

import logging
import os
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sparsight import __version__
from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output, check_output
from sparsight.linalg.linear_maps import complex_rows
from sparsight.methods.reconstructor import Reconstructor
from sparsight.methods.table import METHODS, find_method
from sparsight.physics.frames import Frames, divide_by_rms

_OPSET = 18
# Protocol buffers end at 2 GB.
_MAX_BYTES = 2**31 - 2**24


class _OneFrame(nn.Module):
    """What `Reconstructor` does around a method, for finite float32 values with no sigma and no flags."""

    def __init__(self, imager: Reconstructor) -> None:
        super().__init__()
        self.method = imager.module

    def forward(self, frame: Tensor) -> Tensor:
        instrument, rows, scale = self.method.instrument, frame.reshape(1, -1).clone(), frame.new_ones(1, 1)
        if instrument.offset_and_gain is not None:
            offset, gain = map(torch.tensor, instrument.offset_and_gain)
            rows = ((rows.double() - offset) * gain).float()
        if not self.method.keeps_units:
            scale = divide_by_rms(rows, instrument.count, torch)
        return self.method(Frames(complex_rows(rows) if instrument.is_complex else rows)).image[0] * scale


def export(imager: Reconstructor, path: str | os.PathLike[str]) -> None:
    """Write `imager` as ONNX. Its input is float32, (frames, M), or (frames, M, 2) for complex data."""
    if not isinstance(imager, Reconstructor):
        raise InputError(f"this is a {type(imager).__name__}: give a Reconstructor(instrument, method)")
    check_output(path := Path(path), suffixes=[".onnx"])
    _require_direct(imager)
    try:
        import onnx
        import onnxscript  # noqa: F401 (torch's exporter needs it)
    except ImportError:
        raise InputError("export needs onnx: run pip install 'sparsight[export]'") from None

    if imager.device.type != "cpu":
        imager = Reconstructor(model=imager.as_model(), device="cpu")
    instrument, module = imager.instrument, _OneFrame(imager).eval()
    pairs = np.iscomplexobj(
        instrument.as_recorded(np.zeros(instrument.count, complex if instrument.is_complex else float))
    )
    count = instrument.count * (1 + instrument.is_complex)
    frame = torch.randn((count // 2, 2) if pairs else (count,), generator=torch.Generator().manual_seed(0))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Whatever the method makes on first use must exist before it is traced.
        module(frame)
        try:
            # The exporter's own optimiser would drop the tiny terms that keep blank frames finite.
            program = torch.onnx.export(
                module, (frame,), dynamo=True, opset_version=_OPSET, optimize=False, verbose=False
            )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(
                f"this {instrument.kind} instrument's operator has steps that ONNX cannot hold: give it as a dense "
                "matrix, or run the Reconstructor in Python"
            ) from error
    assert program is not None
    if sum(getattr(each.const_value, "nbytes", 0) for each in program.model.graph.initializers.values()) > _MAX_BYTES:
        raise InputError("this model needs more than the 2 GB of one ONNX file: use fewer pixels or samples")

    model, make = program.model_proto, onnx.helper
    for part in (model.graph, *model.graph.node, *model.graph.value_info):
        # These hold the paths of the source files.
        del part.metadata_props[:]
    # onnxruntime cannot fold a CastLike of constants, and prints a warning for each.
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    for node in model.graph.node:
        if node.op_type == "CastLike" and types.get(node.input[1]):
            node.op_type = "Cast"
            node.attribute.append(make.make_attribute("to", types[node.input.pop()]))
    scan = make.make_node("Scan", ["measurements"], ["images"], body=model.graph, num_scan_inputs=1)
    ends = [
        [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["frames", *shape])]
        for name, shape in (("measurements", frame.shape), ("images", instrument.shape))
    ]
    model.graph.CopyFrom(make.make_graph([scan], imager.method, ends[0], ends[1]))
    model.producer_name, model.producer_version = "sparsight", __version__
    with atomic_output(path) as temporary:
        temporary.write_bytes(model.SerializeToString())


def _require_direct(imager: Reconstructor) -> None:
    if not find_method(imager.method).exports:
        able = ", ".join(name for name, method in METHODS.items() if method.exports)
        raise InputError(f"{imager.method} cannot be exported: choose from {able}")
    if imager.instrument.dead is not None:
        raise InputError(
            "dead lenslets, or samples that respond to nothing, need an iterative solve, which cannot be exported: "
            "leave them out"
        )
    if imager.module.wiener is not None and not imager.module.wiener.direct:
        raise InputError(
            f"for this {imager.instrument.kind} instrument {imager.method} needs an iterative solve, which cannot be "
            "exported: use fewer samples, wiener-net for Hadamard patterns, or Custom for a small convolution"
        )
