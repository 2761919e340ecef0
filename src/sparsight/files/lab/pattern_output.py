"""The frames that a DMD or an SLM shows are written here, with the instrument file that reads their log."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sparsight.errors import InputError
from sparsight.files.atomic import output_folder, writing
from sparsight.files.images.pixels import check_size
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.instruments.walsh import walsh_functions

FRAMES, INSTRUMENT, SEQUENCE = "frames", "instrument.toml", "sequence.csv"
_WHITE = 255


@dataclass(frozen=True)
class Placement:
    """A placement is where a field lies on a display. `size` and `corner` are (down, across), in display pixels."""

    size: tuple[int, int]
    scale: int
    corner: tuple[int, int]


def place(
    field: tuple[int, int], size: tuple[int, int] | None, scale: int | None, corner: tuple[int, int] | None
) -> Placement:
    """By default the field is as large as fits, and centred. Without a `size`, the display ends with the field."""
    if (scale is not None and scale < 1) or min(corner or (0, 0)) < 0:
        raise InputError("the scale must be 1 or more, and the offset 0 or more: correct them, or leave them out")
    top, left = corner or (0, 0)
    height, width = size or (top + field[0] * (scale or 1), left + field[1] * (scale or 1))
    check_size(height, width)
    largest = min((height - top) // field[0], (width - left) // field[1])
    if largest < (scale or 1):
        remedy = f"the largest scale that fits is {largest}" if largest > 0 else "use a smaller shape or offset"
        raise InputError(
            f"{field[0]} rows and {field[1]} columns at a scale of {scale or 1}, {left} pixels from the left and {top} "
            f"from the top, do not fit a display {width} wide and {height} high: {remedy}"
        )
    scale = scale or largest
    centred = ((height - scale * field[0]) // 2, (width - scale * field[1]) // 2)
    return Placement((height, width), scale, corner or centred)


class Show:
    """A show is a camera's scan as 8-bit frames. A pair's halves add up to the whole field, also for grey patterns."""

    def __init__(self, camera: SinglePixel, bits: int | None) -> None:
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

    def sequence(self) -> Iterator[tuple[int | None, str]]:
        """Yield each frame's pattern, from 0, and which half it is."""
        camera = self.camera
        yield from [(None, "blank")] * (camera.blanks or 0)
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
        draft = Path(tempfile.mkdtemp(".partial", ".", folder))
        try:
            _write_frames(draft, show, placement, suffix, on_frame)
            for name, array in arrays.items():
                np.save(draft / keys[name], array)
            (height, width), (top, left) = placement.size, placement.corner
            lines = [f"# Shown on {width}x{height} pixels at a scale of {placement.scale}, offset {left} {top}."]
            lines += [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
            (draft / INSTRUMENT).write_text("\n".join(lines) + "\n", encoding="utf-8")
            for name in names:
                (draft / name).rename(folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _write_frames(folder: Path, show: Show, placement: Placement, suffix: str, on_frame: Callable[[int], None]) -> None:
    (folder / FRAMES).mkdir()
    digits, size = max(4, len(str(show.length - 1))), tuple(placement.scale * side for side in show.camera.shape[::-1])
    canvas = Image.new("1" if show.bits == 1 else "L", placement.size[::-1])
    with (folder / SEQUENCE).open("w", encoding="utf-8") as table:
        table.write("file,pattern,half\n")
        for number, (pattern, half) in enumerate(show.sequence()):
            levels = show.frame(pattern, half)
            field = Image.fromarray(levels > 0 if show.bits == 1 else levels)
            canvas.paste(field.resize((size[0], size[1]), Image.Resampling.NEAREST), placement.corner[::-1])
            canvas.save(folder / FRAMES / (name := f"{number:0{digits}}{suffix}"))
            table.write(f"{name},{'' if pattern is None else pattern},{half}\n")
            on_frame(number + 1)
