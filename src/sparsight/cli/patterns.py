"""`sparsight patterns`."""

import re
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from sparsight.cli.console import counted, progress, say
from sparsight.cli.options import Output
from sparsight.errors import InputError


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
    scale: int | None = None,
    offset: tuple[int, int] | None = None,
    bits: Literal[1, 8] | None = None,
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
        scale: Display pixels along one image pixel. The default is the most that fit.
        offset: Display pixels to the left of the patterns and above them. The default centres them.
        bits: The frames' depth. The default is 1, or 8 for grey patterns.
        suffix: The frames' file format.
    """
    from sparsight.files.instrument_spec import read_instrument
    from sparsight.files.lab.pattern_output import FRAMES, INSTRUMENT, SEQUENCE, Show, place, write_show
    from sparsight.instruments.single_pixel import SinglePixel

    given = {"shape": shape, "patterns": family, "count": count, "seed": seed, "blanks": blanks}
    fields: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if instrument is not None:
        if not isinstance(named := read_instrument(instrument), SinglePixel):
            raise InputError(f"{instrument}: it is not a single-pixel camera, so it has no patterns: name one that is")
        # A count that the file left out has to follow a new shape.
        fields = {key: getattr(named, key) for key in named.model_fields_set} | fields
    mode = readings or {"single": "positive", "differences": None}.get(stated := fields.get("readings", ""), stated)
    fields["readings"] = "single" if mode == "positive" else mode or "interleaved"
    camera = SinglePixel(**fields)
    if mode == "positive" and camera.nominal.walsh is not None:
        camera = camera.model_copy(update={"readings": mode})
    placement = place(camera.shape, _size(display), scale, offset and (offset[1], offset[0]))
    show = Show(camera, bits)
    with progress("Writing frames", show.length) as update:
        write_show(output, show, placement, f".{suffix}", update)

    length = counted(camera.scan_length(camera.count), "reading")
    (height, width), (top, left) = placement.size, placement.corner
    say(
        f"Wrote {counted(show.length, 'frame')} of {width}x{height} pixels and {counted(show.bits, 'bit')} to "
        f"{output / FRAMES}, at a scale of {placement.scale} and an offset of {left} {top}"
    )
    say(f"Show them as {output / SEQUENCE} lists them, and log {length} a scan. Then run:")
    say(f"sparsight reconstruct LOG --instrument {output / INSTRUMENT} -o image.png")


def _size(display: str | None) -> tuple[int, int] | None:
    if display is None:
        return None
    if not (match := re.fullmatch(r"(\d+) ?[xX×] ?(\d+)", display)):
        raise InputError(f"--display {display}: this is not a size: write WIDTHxHEIGHT, such as 1920x1080")
    return int(match[2]), int(match[1])
