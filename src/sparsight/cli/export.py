"""`sparsight export`."""

from sparsight.cli.console import progress, say
from sparsight.cli.options import DEFAULT_METHOD, MethodOptions, Output


def export(*, output: Output, imager: MethodOptions = DEFAULT_METHOD) -> None:
    """Write a method, physics included, as one ONNX file that needs neither sparsight nor torch.

    Args:
        output: The .onnx file. Its input is float32, (frames, M), or (frames, M, 2) for complex data.
    """
    from sparsight.files.atomic import check_output

    check_output(output, imager.inputs(), [".onnx"])
    with progress("Exporting", 1):
        reconstructor = imager.build(imager.named_instrument(), "cpu")
        from sparsight.methods import export as onnx

        onnx.export(reconstructor, output)
    height, width = reconstructor.instrument.shape
    say(f"Wrote {output}: {reconstructor.method}, to {height}×{width} images, {output.stat().st_size / 1e6:.1f} MB")
