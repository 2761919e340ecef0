"""A camera's patterns from a file of arrays, a text table, or a folder of the images that were shown."""

import math
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.images.input import list_images, read_image
from sparsight.files.variables import Misfit, read_named_array
from sparsight.instruments.scan import Scan
from sparsight.memory import require_memory

# Without a stated shape, images up to this side are the patterns as they are, and larger ones a display's frames.
_LARGEST_FIELD = 256


def read_patterns(path: Path, shape: tuple[int, ...] | None, variable: str | None, scan: Scan) -> np.ndarray:
    """A stack (M, H, W), or a matrix of flattened patterns. Frames that include their negatives become differences."""
    if path.is_dir():
        if variable is not None:
            raise InputError(f"{path}: a folder has no variables: leave variable out")
        patterns = _read_folder(path, shape)
    else:
        is_matlab = path.suffix.lower() == ".mat"
        patterns = read_named_array(path, variable, lambda array: _fit(array, shape, is_matlab))
    return _without_negatives(patterns, scan)


def read_order(path: Path, variable: str | None) -> np.ndarray:
    """(M,) or (M, 2)."""

    def fit(array: np.ndarray) -> np.ndarray:
        array = array.ravel() if 1 in array.shape and array.shape != (1, 2) else array
        if array.shape[1:] not in ((), (2,)):
            raise Misfit(f"order has shape {array.shape}: give whole numbers, (M,) or (M, 2)")
        return array

    return read_named_array(path, variable, fit)


def _fit(array: np.ndarray, shape: tuple[int, ...] | None, matlab: bool) -> np.ndarray:
    """The array with its patterns along the first axis. NumPy's stacks have them there, and MATLAB's usually last."""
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


def _read_folder(folder: Path, shape: tuple[int, ...] | None) -> np.ndarray:
    """Frames at a display's size lose their dark border and their scaling. Each is held without its repeated lines."""
    paths = list_images(folder)
    size = read_image(paths[0]).shape
    starts, lit = ([np.zeros(side, bool) for side in size] for _ in range(2))
    frames: list[tuple[np.ndarray, list[np.ndarray]]] = []
    for path in paths:
        if (image := read_image(path)).shape != size:
            raise InputError(f"{path}: it has shape {image.shape}, but {paths[0].name} has {size}: give them one size")
        places = []
        for axis in range(2):
            fresh = np.r_[True, (image[1:] != image[:-1]).any(axis=1)]
            starts[axis] |= fresh
            lit[axis] |= image.any(axis=1)
            places.append(np.cumsum(fresh, dtype=np.int32) - 1)
            image = image[fresh].T
        if len(frames) % 64 == 0:
            require_memory(image.nbytes * (len(paths) - len(frames)), f"holding {len(paths):,} patterns", "use fewer")
        frames.append((image, places))
    if not lit[0].any():
        raise InputError(f"{folder}: every image is black: name the folder of patterns")
    if shape == size or (shape is None and max(size) <= _LARGEST_FIELD):
        lines = [np.arange(side) for side in size]
    else:
        lines = [_grid(folder, starts[axis], lit[axis], shape[axis] if shape else None) for axis in range(2)]
    require_memory(8 * len(paths) * len(lines[0]) * len(lines[1]), f"holding {len(paths):,} patterns", "use fewer")
    return np.stack([image[np.ix_(rows[lines[0]], columns[lines[1]])] for image, (rows, columns) in frames])


def _grid(folder: Path, starts: np.ndarray, lit: np.ndarray, side: int | None) -> np.ndarray:
    """One line of the display for each line of the field, along one axis."""
    first, end = int(lit.argmax()), len(lit) - int(lit[::-1].argmax())
    step = math.gcd(end - first, *np.flatnonzero(starts[first:end]).tolist())
    if side is not None:
        if (end - first) % side or step % ((end - first) // side):
            raise InputError(
                f"{folder}: its images are lit over {end - first} pixels in steps of {step}, which is no whole-number "
                f"scaling of a side of {side}: correct shape, or leave it out"
            )
        step = (end - first) // side
    return np.arange(first, end, step)
