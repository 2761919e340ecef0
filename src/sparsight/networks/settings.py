"""The settings of the learned methods. Nothing here imports torch."""

from pydantic import Field

from sparsight.instruments.transform import TransformSettings


class WienerNetSettings(TransformSettings):
    stages: int = Field(5, ge=2, le=32, description="networks in a row (fixed by the model)")
    features: int = Field(16, ge=4, le=512, description="channels of each network (fixed by the model)")


class UNetSettings(TransformSettings):
    depth: int = Field(4, ge=1, le=8, description="halvings of the image (fixed by the model)")
    filters: int = Field(16, ge=2, le=256, description="channels at full size (fixed by the model)")
