"""Matplotlib figures are written here as files."""

from pathlib import Path
from typing import TYPE_CHECKING

from sparsight.files.atomic import atomic_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def write_figure(path: Path, figure: "Figure") -> None:
    """The suffix of `path` picks the format."""
    with atomic_output(path) as temporary:
        figure.savefig(temporary, dpi=130)
