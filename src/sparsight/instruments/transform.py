"""How an instrument's measurement sum is computed."""

from typing import Literal

from pydantic import Field

from sparsight.settings import Settings


class TransformSettings(Settings):
    """The settings of `operator`, which every method takes too."""

    transform: Literal["nufft", "nudft", "radon"] = Field(
        default="nufft", description="how the measurement sum is computed"
    )
    oversampling: float = Field(
        default=1.5, ge=1.125, le=4, description="the interpolation grid's size over the least possible"
    )
    kernel_width: int = Field(default=8, ge=2, le=16, description="the interpolation kernel's side, in grid cells")

    @property
    def changed_transform(self) -> list[str]:
        """The names of those of these three settings that are not at their defaults."""
        return [key for key, field in TransformSettings.model_fields.items() if getattr(self, key) != field.default]
