"""`sparsight export`."""

from sparsight.cli.console import progress, say
from sparsight.cli.options import DEFAULT_METHOD, MethodOptions, Output, parse_settings


def export(*, output: Output, imager: MethodOptions = DEFAULT_METHOD) -> None:
    """Write a method, physics included, as one ONNX file that needs neither sparsight nor torch.

    Args:
        output: The .onnx file. Its input is float32, (frames, M), or (frames, M, 2) for complex data.
    """
    from sparsight.files.atomic import check_output
    from sparsight.workflows.arguments import as_instrument, input_files

    check_output(output, input_files(imager.instrument, imager.model), [".onnx"])
    instrument = None if imager.instrument is None else as_instrument(imager.instrument)
    with progress("Exporting", 1):
        from sparsight.methods.export import export
        from sparsight.methods.reconstructor import Reconstructor

        settings = parse_settings(imager.settings, Reconstructor)
        reconstructor = Reconstructor(instrument, imager.method, imager.model, device="cpu", **settings)
        export(reconstructor, output)
    height, width = reconstructor.instrument.shape
    say(f"Wrote {output}: {reconstructor.method}, to {height}×{width} images, {output.stat().st_size / 1e6:.1f} MB")
