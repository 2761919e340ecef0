"""These settings are what a user may say about a file of visibilities."""

import re
from typing import Any, Literal

from pydantic import field_validator

from sparsight.instruments.limits import Side
from sparsight.settings import Settings

UvUnit = Literal["lambda", "klambda", "Mlambda", "Glambda", "m", "km", "s", "pixel"]
Errors = Literal["absolute", "relative"]


class VisibilitySettings(Settings):
    """These settings say how a telescope's file is read. They are keywords in Python, and flags on the command line.

    Args:
        cell: The pixel size with its unit, such as 0.05mas, 2uas or 1.5arcsec. The default suits the longest baseline.
        size: The image's side in pixels, or HEIGHTxWIDTH. The default suits the shortest baseline.
        source: The source to image, where the file has several.
        errors: Trust the file's weights or sigmas, or scale them to the scatter (the default for UVFITS and MS).
        columns: For a table: its columns of numbers in order, such as u,v,skip,real,imaginary,weight.
        uv_unit: For a table: the unit of u and v. pixel is radians per pixel. The default is the header's, or lambda.
        frequency: For a table in m, km or s: the observing frequency, such as 1.4GHz.
        sign: For a table: the sign of the exponent. The default is plus, as in UVFITS.
    """

    cell: Any = None
    size: tuple[Side, Side] | None = None
    source: str | None = None
    errors: Errors | None = None
    columns: tuple[str, ...] | None = None
    uv_unit: UvUnit | None = None
    frequency: Any = None
    sign: Literal["plus", "minus"] | None = None

    @field_validator("size", mode="before")
    @classmethod
    def _read_size(cls, size: object) -> object:
        """One side stands for a square, and a text is "256" or "256x512"."""
        if isinstance(size, str):
            match = re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+)\s*)?", size)
            if match is None:
                raise ValueError(f"--size {size}: give a number of pixels, such as 256 or 256x512")
            return int(match[1]), int(match[2] or match[1])
        return size if size is None or isinstance(size, tuple | list) else (size, size)

    @field_validator("columns", mode="before")
    @classmethod
    def _read_columns(cls, columns: object) -> object:
        return tuple(name.strip() for name in columns.split(",")) if isinstance(columns, str) else columns

    @property
    def given(self) -> list[str]:
        return [name for name, value in self if value is not None]


NO_SETTINGS = VisibilitySettings()
