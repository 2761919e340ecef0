"""The settings of the methods that need no training. Nothing here imports torch."""

from typing import Literal

from pydantic import Field

from sparsight.instruments.transform import TransformSettings


class DirtySettings(TransformSettings):
    weighting: Literal["natural", "uniform", "robust"] = Field("natural", description="how samples are weighted")
    robust: float = Field(0.0, ge=-5, le=5, description="for robust weights: −2 is near uniform, 2 near natural")
