"""The frames that a DMD or an SLM shows for a single-pixel camera, written to a folder."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sparsight.errors import InputError
from sparsight.files.lab.pattern_output import FRAMES, INSTRUMENT, SEQUENCE, Placement, Show, place, write_show
from sparsight.files.reading import PathLike
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.settings import Settings
from sparsight.workflows.arguments import InstrumentSource, Progress, as_instrument, no_progress


@dataclass(frozen=True)
class PatternFiles:
    """These are the files that `patterns` wrote: the folder of `frames`, their `sequence` and the `instrument` file.

    There are `frame_count` frames of `bits` bits in `file_count` files. One scan logs `scan_length` readings.
    """

    frames: Path
    sequence: Path
    instrument: Path
    frame_count: int
    file_count: int
    bits: int
    placement: Placement
    scan_length: int


class _Display(Settings):
    """These settings say how the patterns are shown. Pairs of numbers are (across, down), as displays are described."""

    readings: Literal["interleaved", "blocks", "positive"] | None
    display: tuple[int, int] | None
    scale: tuple[int, int] | None
    offset: tuple[int, int] | None
    bits: Literal[1, 8] | None
    format: Literal["png", "bmp", "tif"]


def patterns(
    output: PathLike,
    instrument: InstrumentSource | None = None,
    *,
    shape: tuple[int, int] | None = None,
    patterns: str | None = None,
    count: int | None = None,
    seed: int | None = None,
    readings: Literal["interleaved", "blocks", "positive"] | None = None,
    blanks: int | None = None,
    display: str | tuple[int, int] | None = None,
    scale: int | str | tuple[int, int] | None = None,
    offset: tuple[int, int] | None = None,
    bits: Literal[1, 8] | None = None,
    pack: bool = False,
    format: Literal["png", "bmp", "tif"] = "png",
    progress: Progress = no_progress,
) -> PatternFiles:
    """Write a camera's frames to the folder `output`, with the instrument file that reads their log.

    `shape` to `blanks` replace the keys of any `instrument`. `display` is "1920x1080" or (1920, 1080), `scale` the
    display pixels along one image pixel, or across and down it, and `offset` those to the left of the patterns and
    above them. `pack` puts 24 frames of 1 bit, or 3 of 8 bits, into each colour image.
    """
    shown = _Display(
        readings=readings, display=_size(display), scale=_scale(scale), offset=offset, bits=bits, format=format
    )
    given = {"shape": shape, "patterns": patterns, "count": count, "seed": seed, "blanks": blanks}
    camera = _camera(instrument, {key: value for key, value in given.items() if value is not None}, readings)
    placement = place(camera.shape, _down_across(shown.display), _down_across(shown.scale), _down_across(shown.offset))
    show, folder = Show(camera, bits, pack), Path(output)
    write_show(folder, show, placement, f".{format}", lambda done: progress(done, show.length, ""))
    paths = folder / FRAMES, folder / SEQUENCE, folder / INSTRUMENT
    return PatternFiles(*paths, show.length, show.file_count, show.bits, placement, camera.scan_length(camera.count))


def _camera(instrument: InstrumentSource | None, fields: dict[str, Any], readings: str | None) -> SinglePixel:
    if instrument is not None:
        named = as_instrument(instrument)
        if not isinstance(named, SinglePixel):
            raise InputError(f"{instrument}: it is not a single-pixel camera, so it has no patterns: name one that is")
        # A count that was left out has to follow a new shape.
        fields = {key: getattr(named, key) for key in named.model_fields_set} | fields
    readings = readings or fields.get("readings")
    if readings not in ("single", "positive"):
        fields["readings"] = "blocks" if readings == "blocks" else "interleaved"
        return SinglePixel(**fields)
    # No negatives are shown. Only Hadamard patterns are rebuilt from halves; the others are saved as they are shown.
    fields["readings"] = "single"
    camera = SinglePixel(**fields)
    return camera.model_copy(update={"readings": "positive"}) if camera.nominal.is_hadamard else camera


def _size(display: str | tuple[int, int] | None) -> tuple[int, int] | None:
    if not isinstance(display, str):
        return display
    match = re.fullmatch(r"(\d+) ?[xX×] ?(\d+)", display)
    if match is None:
        raise InputError(f"--display {display}: this is not a size: write WIDTHxHEIGHT, such as 1920x1080")
    return int(match[1]), int(match[2])


def _scale(scale: int | str | tuple[int, int] | None) -> tuple[int, int] | None:
    if isinstance(scale, int | np.integer):
        return scale, scale
    if not isinstance(scale, str):
        return scale
    match = re.fullmatch(r"(-?\d+)(?: ?[xX×] ?(-?\d+))?", scale)
    if match is None:
        raise InputError(f"--scale {scale}: this is not a scale: write a whole number, or ACROSSxDOWN, such as 8x16")
    return int(match[1]), int(match[2] or match[1])


def _down_across(pair: tuple[int, int] | None) -> tuple[int, int] | None:
    return None if pair is None else (pair[1], pair[0])
