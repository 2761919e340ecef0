"""The settings of the methods that need no training. Nothing here imports torch."""

from typing import Literal

from pydantic import Field

from sparsight.instruments.transform import TransformSettings


class DirtySettings(TransformSettings):
    weighting: Literal["natural", "uniform", "robust"] = Field("natural", description="how samples are weighted")
    robust: float = Field(0.0, ge=-5, le=5, description="for robust weights: −2 is near uniform, 2 near natural")


class PrimalDualSettings(TransformSettings):
    form: Literal["constrained", "unconstrained"] | None = Field(
        None, description="bound the misfit (the default for SPIDER), or add it to the penalty (for the rest)"
    )
    scene: Literal["compact", "extended"] | None = Field(
        None, description="a source on an empty sky (the default for an Interferometer), or a filled field (the rest)"
    )
    strength: float = Field(
        1.0, ge=1e-3, le=1e3, description="a factor on the misfit's bound or the penalty's weight; more is smoother"
    )
    levels: int = Field(4, ge=1, le=12, description="the depth of the wavelet transforms")
    reweightings: int = Field(0, ge=0, le=20, description="further solves, each sparing the last's large coefficients")
    iterations: int = Field(1000, ge=1, description="the most iterations of a solve")
    tolerance: float = Field(0.01, gt=0, lt=1, description="the relative duality gap that counts as converged")
    stop_early: bool = Field(True, description="stop on convergence; if false, run exactly `iterations`")
    max_chi2: float = Field(
        25.0, gt=0, description="unconstrained: a reduced chi-squared above this means that no image fits the data"
    )
