"""`sparsight patterns`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from sparsight.cli.console import counted, progress_callback, say
from sparsight.cli.options import Flag, Output


def patterns(
    *,
    output: Output,
    instrument: str | None = None,
    shape: tuple[int, int] | None = None,
    family: Annotated[str | None, Parameter(name="--patterns")] = None,
    count: int | None = None,
    seed: int | None = None,
    readings: Literal["interleaved", "blocks", "positive"] | None = None,
    blanks: int | None = None,
    display: str | None = None,
    scale: str | None = None,
    offset: tuple[int, int] | None = None,
    bits: Literal[1, 8] | None = None,
    pack: Flag = False,
    suffix: Annotated[Literal["png", "bmp", "tif"], Parameter(name="--format")] = "png",
) -> None:
    """Write the frames for a DMD or an SLM to show, and the instrument file that reads their log.

    Args:
        output: A folder for frames/, sequence.csv and instrument.toml.
        instrument: A single-pixel camera's TOML file, whose keys the other options replace.
        shape: The image's rows and columns. The default is 64 64.
        family: russian-doll (the default), natural, sequency, cake-cutting, zig-zag, random-binary or random-grey.
        count: How many patterns. The default is one for each pixel.
        seed: Fixes random patterns.
        readings: Each pattern and then its negative (the default), all the negatives last, or no negatives.
        blanks: Black frames at the start, which measure the dark level. The default is none.
        display: The device's size as WIDTHxHEIGHT, such as 1920x1080. The default is the size of the patterns.
        scale: Display pixels along one image pixel, or ACROSSxDOWN, such as 8x16. The default is the most that fit.
        offset: Display pixels to the left of the patterns and above them. The default centres them.
        bits: The frames' depth. The default is 1, or 8 for grey patterns.
        pack: Put 24 frames of 1 bit, or 3 of 8 bits, into each colour image, as a LightCrafter takes them.
        suffix: The frames' file format.
    """
    from sparsight.workflows.patterns import patterns

    with progress_callback("Writing frames") as progress:
        files = patterns(
            output,
            instrument,
            shape=shape,
            patterns=family,
            count=count,
            seed=seed,
            readings=readings,
            blanks=blanks,
            display=display,
            scale=scale,
            offset=offset,
            bits=bits,
            pack=pack,
            format=suffix,
            progress=progress,
        )
    (height, width), (top, left) = files.placement.size, files.placement.corner
    say(
        f"Wrote {counted(files.frame_count, 'frame')} of {width}x{height} pixels and {counted(files.bits, 'bit')} to "
        f"{files.frames}, at a scale of {files.placement.scale_text} and an offset of {left} {top}"
    )
    if pack:
        say(f"They are packed into {counted(files.file_count, 'colour image')}, green's lowest bit first")
    say(f"Show them as {files.sequence} lists them, and log {counted(files.scan_length, 'reading')} a scan. Then run:")
    say(f"sparsight reconstruct LOG --instrument {files.instrument} -o image.png")
