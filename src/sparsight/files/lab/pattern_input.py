"""A camera's patterns are read here from a file of arrays, a text table, or the images that were shown."""

import math
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.arrays import Misfit, read_named_array
from sparsight.files.images.input import PICTURE_SUFFIXES, list_images, read_images
from sparsight.instruments.scan import Scan
from sparsight.memory import require_memory

# Without a stated shape, images up to this side are the patterns as they are, and larger ones a display's frames.
_LARGEST_FIELD = 256


def read_patterns(path: Path, shape: tuple[int, ...] | None, variable: str | None, scan: Scan) -> np.ndarray:
    """Read a stack (M, H, W), or a matrix of flattened patterns. Frames with their negatives become differences."""
    if path.is_dir() or path.suffix.lower() in PICTURE_SUFFIXES:
        if variable is not None:
            raise InputError(
                f"{path}: a {'folder' if path.is_dir() else 'picture'} has no variables: leave variable out"
            )
        patterns = _read_pictures(path, shape)
    else:
        is_matlab = path.suffix.lower() == ".mat"
        patterns = read_named_array(path, variable, lambda array: _fit(array, shape, is_matlab))
    return _without_negatives(patterns, scan)


def read_order(path: Path, variable: str | None) -> np.ndarray:
    """Read a list of Hadamard patterns, (M,) or (M, 2)."""

    def fit(array: np.ndarray) -> np.ndarray:
        array = array.ravel() if 1 in array.shape and array.shape != (1, 2) else array
        if array.shape[1:] not in ((), (2,)):
            raise Misfit(f"order has shape {array.shape}: give whole numbers, (M,) or (M, 2)")
        return array

    return read_named_array(path, variable, fit)


def _fit(array: np.ndarray, shape: tuple[int, ...] | None, matlab: bool) -> np.ndarray:
    """Put the patterns along the first axis. NumPy's stacks have them there, and MATLAB's usually last."""
    if array.ndim == 2 and (shape is None or math.prod(shape) in array.shape):
        return array if shape is None or array.shape[1] == math.prod(shape) else array.T
    if array.ndim != 3 or (shape is not None and shape not in (array.shape[1:], array.shape[:2])):
        size = "" if shape is None else f" of {'×'.join(map(str, shape))} pixels"
        raise Misfit(f"the array has shape {array.shape}: give patterns{size}, as a stack or one in each row")
    if shape is None:
        first, last = array.shape[1] == array.shape[2], array.shape[0] == array.shape[1]
    else:
        first, last = array.shape[1:] == shape, array.shape[:2] == shape
    if first == last and matlab:
        remedy = "reshape it to a matrix with a pattern in each row" if first else "add shape = [H, W]"
        raise InputError(f"the stack has shape {array.shape}, so its first or its last axis could count them: {remedy}")
    return np.moveaxis(array, 2, 0) if last and not first else array


def _without_negatives(frames: np.ndarray, scan: Scan) -> np.ndarray:
    if scan.blanks and len(frames) > scan.blanks and not frames[: scan.blanks].any():
        frames = frames[scan.blanks :]
    if not scan.paired or len(frames) % 2 or frames.dtype.kind not in "biuf" or frames.min() < 0:
        return frames
    plus, minus = (frames[half].astype(np.float32) for half in scan.halves(len(frames) // 2))
    # An 8-bit half and its inverse may be rounded the same way.
    return plus - minus if np.ptp(plus + minus) <= 0.01 * frames.max() else frames


class _DisplayFrame:
    """A frame at a display's size is held without its repeated rows and columns, which saves most of the memory."""

    def __init__(self, image: np.ndarray) -> None:
        self.new_rows = np.r_[True, (image[1:] != image[:-1]).any(axis=1)]
        image = image[self.new_rows]
        self.new_columns = np.r_[True, (image[:, 1:] != image[:, :-1]).any(axis=0)]
        self.distinct = image[:, self.new_columns]

    def pixels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the frame's values where these rows and columns of the display cross."""
        return self.distinct[np.ix_(self.new_rows.cumsum()[rows] - 1, self.new_columns.cumsum()[columns] - 1)]


def _read_pictures(source: Path, shape: tuple[int, ...] | None) -> np.ndarray:
    """Read a folder's images, or a file's pages. A display's frames lose their dark border and their scaling."""
    paths = list_images(source) if source.is_dir() else [source]
    size = next(read_images(paths[0])).shape
    frames, ever_lit = [], np.zeros(size, bool)
    for number, path in enumerate(paths):
        for image in read_images(path):
            if image.shape != size:
                raise InputError(
                    f"{path}: it has shape {image.shape}, but {paths[0].name} has {size}: give them one size"
                )
            ever_lit |= image != 0
            frames.append(_DisplayFrame(image))
        if number % 64 == 0:
            require_memory(frames[-1].distinct.nbytes * (len(paths) - number), "holding the patterns", "use fewer")
    if not ever_lit.any():
        raise InputError(f"{source}: every image is black: name the images of the patterns")
    if shape == size or (shape is None and max(size) <= _LARGEST_FIELD):
        rows, columns = np.arange(size[0]), np.arange(size[1])
    else:
        height, width = shape or (None, None)
        rows = _field_lines(source, [frame.new_rows for frame in frames], ever_lit.max(axis=1), height)
        columns = _field_lines(source, [frame.new_columns for frame in frames], ever_lit.max(axis=0), width)
    require_memory(8 * len(frames) * len(rows) * len(columns), f"holding {len(frames):,} patterns", "use fewer")
    return np.stack([frame.pixels(rows, columns) for frame in frames])


def _field_lines(source: Path, new_lines: list[np.ndarray], is_lit: np.ndarray, side: int | None) -> np.ndarray:
    """Pick one row of the display for each row of the field, or likewise for columns.

    The scale divides the lit length, and every distance from its start to a line at which some frame changes.
    """
    first, last = np.flatnonzero(is_lit)[[0, -1]]
    length = last + 1 - first
    changes = np.flatnonzero(np.any(new_lines, axis=0)[first : last + 1])
    scale = math.gcd(length, *changes)
    if side is not None:
        if length % side or scale % (length // side):
            raise InputError(
                f"{source}: its images are lit over {length} pixels in steps of {scale}, which is no whole-number "
                f"scaling of a side of {side}: correct shape, or leave it out"
            )
        scale = length // side
    return np.arange(first, last + 1, scale)
