"""The settings of the learned methods. They shape the weights, so a model file fixes them. Nothing here imports torch."""

from pydantic import Field

from sparsight.instruments.transform import TransformSettings


class WienerNetSettings(TransformSettings):
    stages: int = Field(6, ge=2, le=32, description="networks in a row (fixed by the model)")
    features: int = Field(16, ge=4, le=512, description="channels of each network (fixed by the model)")
