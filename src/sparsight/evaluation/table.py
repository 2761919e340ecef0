"""The scores of a comparison, as one array (images, levels, methods), and as a CSV file."""

import csv
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from sparsight.evaluation.names import cell
from sparsight.files.atomic import atomic_output, writing

# ±1.645 standard deviations hold 90 % of Gaussian errors.
COVERAGE_FACTOR = 1.645

_NUMBERS = ("psnr", "ssim", "rmse", "chi2", "coverage", "sigma", "method_sigma", "seconds")
COLUMNS = np.dtype(
    [(name, float) for name in _NUMBERS]
    + [(name, int) for name in ("threads", "forward_calls", "adjoint_calls")]
    + [("converged", bool), ("warnings", object)]
)
_NAMES = tuple(COLUMNS.fields or ())

Place = tuple[int, int, int]


class Table:
    """`scores[name]` is a column of `COLUMNS`, (images, levels, methods), and `done` says which rows are filled."""

    def __init__(self, images: Sequence[str], levels: Sequence[float], labels: Sequence[str]) -> None:
        self.images, self.levels, self.labels = list(images), list(levels), list(labels)
        self.scores = np.zeros((len(images), len(levels), len(labels)), COLUMNS)
        self.done = np.zeros(self.scores.shape, bool)

    def put(self, place: Place, row: Mapping[str, Any]) -> None:
        self.scores[place] = tuple(row[name] for name in _NAMES)
        self.done[place] = True

    def row(self, place: Place) -> dict[str, Any]:
        image, level, method = place
        where = {"image": self.images[image], "method": self.labels[method], "snr": self.levels[level]}
        return where | dict(zip(_NAMES, self.scores[place].item(), strict=True))

    def rows(self) -> Iterator[dict[str, Any]]:
        """The finished rows: by image, then level, then method."""
        return (self.row((i, j, k)) for i, j, k in np.ndindex(self.done.shape) if self.done[i, j, k])

    def write(self, path: Path) -> None:
        # A spreadsheet needs the byte order mark to read UTF-8; ASCII is easier on other readers without it.
        encoding = "utf-8" if all(cell(name).isascii() for name in self.images + self.labels) else "utf-8-sig"
        with atomic_output(path) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
            csv.writer(file).writerow(("image", "method", "snr", *_NAMES))
            for row in self.rows():
                write_row(file, row)

    @contextmanager
    def appending(self, path: Path) -> Iterator[TextIO]:
        """The CSV file with the rows so far, open for `write_row`. It is put in order when the block ends well."""
        self.write(path)
        with writing(path), path.open("a", buffering=1, encoding="utf-8", newline="") as file:
            yield file
        self.write(path)


def write_row(file: TextIO, row: Mapping[str, Any]) -> None:
    """Text is always quoted, so that a spreadsheet which splits at semicolons keeps a name whole."""
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerow(_field(value) for value in row.values())


def _field(value: Any) -> Any:
    if isinstance(value, str):
        return value and cell(value)
    return "" if math.isnan(value) else int(value) if isinstance(value, bool) else value
