"""The frames that a DMD or an SLM shows are written here, with the instrument file that reads their log."""

import io
import json
import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sparsight.errors import InputError
from sparsight.files.atomic import output_folder, partial_path, require_space, writing
from sparsight.files.images.pixels import check_size
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.instruments.walsh import walsh_functions

FRAMES, INSTRUMENT, SEQUENCE = "frames", "instrument.toml", "sequence.csv"
_WHITE = 255
# Texas Instruments' controllers number the bit planes of an image from green's lowest bit to blue's highest.
_PLANES, _PLANE_COLOURS = 24, "GRB"
# The least room that a file takes on most disks.
_BLOCK_BYTES = 4096


@dataclass(frozen=True)
class Placement:
    """A placement is where a field lies on a display. Each member is (down, across), in display pixels."""

    size: tuple[int, int]
    scale: tuple[int, int]
    corner: tuple[int, int]

    @property
    def scale_text(self) -> str:
        return _scale_text(self.scale)


def place(
    field: tuple[int, int], size: tuple[int, int] | None, scale: tuple[int, int] | None, corner: tuple[int, int] | None
) -> Placement:
    """By default the field is as large as fits, and centred. Without a `size`, the display ends with the field."""
    (down, across), (top, left) = scale or (1, 1), corner or (0, 0)
    if min(down, across) < 1 or min(top, left) < 0:
        raise InputError("the scale must be 1 or more, and the offset 0 or more: correct them, or leave them out")
    height, width = size or (top + field[0] * down, left + field[1] * across)
    check_size(height, width)
    most_down, most_across = (height - top) // field[0], (width - left) // field[1]
    largest = min(most_down, most_across)
    if down > most_down or across > most_across:
        fitting = _scale_text((largest, largest) if down == across else (most_down, most_across))
        remedy = f"the largest scale that fits is {fitting}" if largest > 0 else "use a smaller shape or offset"
        raise InputError(
            f"{field[0]} rows and {field[1]} columns at a scale of {_scale_text((down, across))}, {left} pixels from "
            f"the left and {top} from the top, do not fit a display {width} wide and {height} high: {remedy}"
        )
    down, across = scale or (largest, largest)
    centred = ((height - down * field[0]) // 2, (width - across * field[1]) // 2)
    return Placement((height, width), (down, across), corner or centred)


def _scale_text(scale: tuple[int, int]) -> str:
    down, across = scale
    return str(down) if down == across else f"{across}x{down}"


class Show:
    """A show is a camera's scan as 8-bit frames. A pair's halves add up to the whole field, also for grey patterns.

    Each frame has a file of its own, unless they are `packed` into the 24 bit planes of colour images.
    """

    def __init__(self, camera: SinglePixel, bits: int | None, packed: bool) -> None:
        self.camera, self._walsh = camera.nominal, camera.nominal.walsh
        self._levels = None
        if self._walsh is None:
            # A pair shows a pattern's sign, and a single frame lifts the pattern above zero.
            matrix = self.camera.matrix
            high = np.abs(matrix).max()
            low = -high if camera.paired or matrix.min() < 0 else 0
            self._levels = np.rint((matrix - low) / (high - low) * _WHITE).astype(np.uint8)
        grey = self._levels is not None and bool((self._levels % _WHITE).any())
        if grey and bits == 1:
            raise InputError("these patterns have grey levels, which 1 bit cannot show: give --bits 8")
        self.bits = bits or (8 if grey else 1)
        self.length = (camera.blanks or 0) + camera.count * (1 + camera.paired)
        self.packed, self.frames_per_file = packed, _PLANES // self.bits if packed else 1
        self.file_count = math.ceil(self.length / self.frames_per_file)

    def sequence(self) -> Iterator[tuple[int | None, str]]:
        """Yield each frame's pattern, from 0, and which half it is."""
        camera = self.camera
        yield from repeat((None, "blank"), camera.blanks or 0)
        halves = ("positive", "negative")[: 1 + camera.paired]
        if camera.readings == "blocks":
            yield from ((pattern, half) for half in halves for pattern in range(camera.count))
        else:
            yield from ((pattern, half) for pattern in range(camera.count) for half in halves)

    def frame(self, pattern: int | None, half: str) -> np.ndarray:
        """Return one frame (H, W), with levels from 0 to 255."""
        if pattern is None:
            return np.zeros(self.camera.shape, np.uint8)
        if self._levels is not None:
            levels = self._levels[pattern]
        else:
            assert self._walsh is not None
            down, across = (
                walsh_functions(self._walsh[pattern, axis, None], side)[0]
                for axis, side in enumerate(self.camera.shape)
            )
            levels = (down[:, None] == across) * np.uint8(_WHITE)
        return levels if half == "positive" else _WHITE - levels

    def description(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the instrument file's keys, and the arrays that it names. Patterns are recorded as they are shown."""
        camera = self.camera
        keys: dict[str, Any] = {"kind": camera.kind, "shape": list(camera.shape)}
        arrays = {}
        if self._levels is not None:
            arrays["patterns"] = self._levels > 0 if self.bits == 1 else self._levels / np.float32(_WHITE)
            if camera.paired:
                arrays["patterns"] = 2 * arrays["patterns"].astype(np.int8 if self.bits == 1 else np.float32) - 1
        elif camera.order is not None:
            arrays["order"] = camera.order[: camera.count]
        else:
            keys |= {"patterns": camera.patterns, "count": camera.count}
        keys |= {name: f"{name}.npy" for name in arrays} | camera.scan_fields
        return keys | ({"drift": True} if camera.paired and camera.drift is None else {}), arrays


def write_show(
    folder: Path, show: Show, placement: Placement, suffix: str, on_frame: Callable[[int], None] = lambda _: None
) -> None:
    """Everything is made in a hidden folder and moved out at the end, the instrument file last."""
    keys, arrays = show.description()
    names = [FRAMES, SEQUENCE, *(keys[name] for name in arrays), INSTRUMENT]
    with output_folder(folder), writing(folder):
        if taken := [name for name in names if (folder / name).exists() or (folder / name).is_symlink()]:
            raise InputError(
                f"{folder}: it already holds {taken[0]}, which earlier logs may depend on: choose another folder"
            )
        require_space(folder / FRAMES, show.file_count * _smallest_file(show, placement, suffix))
        draft = partial_path(folder)
        draft.mkdir()
        try:
            _write_frames(draft, show, placement, suffix, on_frame)
            for name, array in arrays.items():
                np.save(draft / keys[name], array)
            (height, width), (top, left) = placement.size, placement.corner
            lines = [f"# Shown on {width}x{height} pixels at a scale of {placement.scale_text}, offset {left} {top}."]
            lines += [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
            (draft / INSTRUMENT).write_text("\n".join(lines) + "\n", encoding="utf-8")
            for name in names:
                (draft / name).rename(folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _write_frames(folder: Path, show: Show, placement: Placement, suffix: str, on_frame: Callable[[int], None]) -> None:
    (folder / FRAMES).mkdir()
    digits, sequence = max(4, len(str(show.file_count - 1))), show.sequence()
    with (folder / SEQUENCE).open("w", encoding="utf-8") as table:
        table.write("file,pattern,half,plane\n" if show.packed else "file,pattern,half\n")
        for number in range(show.file_count):
            name, entries = f"{number:0{digits}}{suffix}", list(islice(sequence, show.frames_per_file))
            _picture(show, placement, entries).save(folder / FRAMES / name)
            for index, (pattern, half) in enumerate(entries):
                colour, bit = divmod(index * show.bits, 8)
                plane = f",{_PLANE_COLOURS[colour]}{bit}" if show.packed else ""
                table.write(f"{name},{'' if pattern is None else pattern},{half}{plane}\n")
            on_frame(number * show.frames_per_file + len(entries))


def _smallest_file(show: Show, placement: Placement, suffix: str) -> int:
    """The bytes on a disk of a black frame, than which no other is smaller."""
    buffer = io.BytesIO()
    _picture(show, placement, [(None, "blank")]).save(buffer, Image.registered_extensions()[suffix])
    return max(buffer.tell(), _BLOCK_BYTES)


def _picture(show: Show, placement: Placement, entries: list[tuple[int | None, str]]) -> Image.Image:
    """Draw the frames of one file on the whole display."""
    frames = [show.frame(*entry) for entry in entries]
    if show.packed:
        levels: np.ndarray = np.zeros((*show.camera.shape, 3), np.uint8)
        for index, frame in enumerate(frames):
            colour, bit = divmod(index * show.bits, 8)
            levels[..., "RGB".index(_PLANE_COLOURS[colour])] |= frame >> (8 - show.bits) << bit
    else:
        levels = frames[0] > 0 if show.bits == 1 else frames[0]
    field, (down, across) = Image.fromarray(levels), placement.scale
    canvas = Image.new(field.mode, placement.size[::-1])
    enlarged = field.resize((across * field.width, down * field.height), Image.Resampling.NEAREST)
    canvas.paste(enlarged, placement.corner[::-1])
    return canvas
