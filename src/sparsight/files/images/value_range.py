"""An image file's type either fixes its range of values, or leaves the pixels in units of their own."""

from pathlib import Path

from sparsight.files.images.decoders import open_stack


def has_own_units(path: Path) -> bool:
    """Tell from the header whether `read_image` keeps the file's values, as for floats, and does not make them 0..1."""
    with open_stack(path) as stack:
        return stack.white is None
