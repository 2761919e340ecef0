"""What a user may say about a file of visibilities."""

from typing import Any, Literal

from pydantic import Field, field_validator

from sparsight.instruments.limits import Side
from sparsight.settings import Settings

UvUnit = Literal["lambda", "klambda", "Mlambda", "Glambda", "m", "km", "s", "pixel"]
Errors = Literal["absolute", "relative"]


class VisibilitySettings(Settings):
    """`cell` and `frequency` carry their units, as in "0.05mas" and "43GHz". The last three are for plain tables."""

    cell: Any = None
    size: tuple[Side, Side] | None = None
    source: str | None = None
    errors: Errors | None = None
    uv_unit: UvUnit | None = None
    frequency: Any = None
    sign: Literal["plus", "minus"] | None = Field(default=None, description="of the exponent in the measurement sum")

    @field_validator("size", mode="before")
    @classmethod
    def _one_side_is_a_square(cls, size: object) -> object:
        return size if size is None or isinstance(size, tuple | list) else (size, size)

    @property
    def given(self) -> list[str]:
        return [name for name, value in self if value is not None]


NO_SETTINGS = VisibilitySettings()
