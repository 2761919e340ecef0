"""The settings of the learned methods. Nothing here imports torch."""

from typing import ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from sparsight.instruments.transform import TransformSettings


class WienerNetSettings(TransformSettings):
    stages: int = Field(5, ge=2, le=32, description="networks in a row (fixed by the model)")
    features: int = Field(16, ge=4, le=512, description="channels of each network (fixed by the model)")
    core: int | None = Field(
        None, ge=1, description="about how many of the shortest samples start from the exact Wiener step; default all"
    )


class UNetSettings(TransformSettings):
    depth: int = Field(4, ge=1, le=8, description="halvings of the image (fixed by the model)")
    filters: int = Field(16, ge=2, le=256, description="channels at full size (fixed by the model)")


class PostProcessingSettings(UNetSettings):
    start: Literal["pseudo-inverse", "lsqr"] = Field("pseudo-inverse", description="the image that is cleaned up")
    dropout: float = Field(0.0, ge=0, lt=1, description="the share of each block's channels dropped in training")


class DenseSettings(TransformSettings):
    """What the methods that begin with a dense layer share. `staged` ones train it first, and then freeze it."""

    staged: ClassVar[bool] = False

    hidden: tuple[PositiveInt, ...] = Field(
        (), description="widths of further dense layers, for a nonlinear instrument"
    )
    intermediate: bool = Field(False, description="give the image after the dense layers")

    @property
    def closed_form(self) -> bool:
        return False


class _Together(DenseSettings):
    auxiliary: float = Field(0.0, ge=0, description="the weight of a loss on the image after the dense layers")


class _Staged(DenseSettings):
    staged: ClassVar[bool] = True

    first_step: Literal["ridge", "descent"] | None = Field(
        None, description="closed form (the default without hidden layers), or the paper's batch norm and Adam"
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hidden and self.first_step == "ridge":
            raise ValueError("hidden layers have no closed form: leave first_step out")
        return self

    @property
    def closed_form(self) -> bool:
        return not self.hidden and self.first_step != "descent"


class RefinerSettings(UNetSettings):
    dropout: float = Field(0.05, ge=0, lt=1, description="the share of each block's channels dropped in training")


class TwoStepSettings(RefinerSettings, _Staged):
    pass


class OneStepSettings(RefinerSettings, _Together):
    pass


class TwoStepDcanSettings(_Staged):
    pass


class DcanSettings(_Together):
    pass
