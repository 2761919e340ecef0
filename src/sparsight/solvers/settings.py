"""The settings of the methods that need no training. Nothing here imports torch."""

from typing import Literal

from pydantic import Field

from sparsight.instruments.transform import TransformSettings


class DirtySettings(TransformSettings):
    weighting: Literal["natural", "uniform", "robust"] = Field(
        default="natural", description="how samples are weighted"
    )
    robust: float = Field(
        default=0.0, ge=-5, le=5, description="for robust weights: −2 is near uniform, 2 near natural"
    )


class PrimalDualSettings(TransformSettings):
    form: Literal["constrained", "unconstrained"] | None = Field(
        default=None,
        description="add the misfit to the penalty (the default for an Interferometer), or bound it (the rest)",
    )
    scene: Literal["compact", "extended"] | None = Field(
        default=None,
        description="a source on an empty sky (the default for an Interferometer), or a filled field (the rest)",
    )
    strength: float = Field(
        default=1.0,
        ge=1e-3,
        le=1e3,
        description="a factor on the misfit's bound or the penalty's weight; more is smoother",
    )
    pixel_weight: float | None = Field(
        default=None, gt=0, le=1e3, description="compact: the weight on the total flux; 8 if unconstrained, else 1"
    )
    adaptive: bool | None = Field(
        default=None,
        description="compact, unconstrained: keep noise out of the sky, and retry a poor fit; as stop_early",
    )
    gain_error: float = Field(
        default=0.02, ge=0, le=1, description="the part of each amplitude that a retry adds to sigma"
    )
    levels: int = Field(default=4, ge=1, le=12, description="the depth of the wavelet transforms")
    reweightings: int = Field(
        default=0, ge=0, le=20, description="further solves, each sparing the last's large coefficients"
    )
    iterations: int = Field(default=2000, ge=1, description="the most iterations of a solve")
    tolerance: float = Field(default=0.01, gt=0, lt=1, description="the relative duality gap that counts as converged")
    stop_early: bool = Field(default=True, description="stop on convergence; if false, run exactly `iterations`")
    max_chi2: float = Field(
        default=10.0,
        gt=0,
        description="unconstrained: a reduced chi-squared above this means that no image fits the data",
    )


class LsqrSettings(TransformSettings):
    iterations: int = Field(default=300, ge=1, description="the most iterations")
    tolerance: float = Field(
        default=0.01, ge=0, lt=1, description="modes weaker than this part of the others are left out"
    )
    damping: float = Field(default=0.0, ge=0, description="adds damping² ‖x‖² to the misfit")


class TwistSettings(TransformSettings):
    penalty: Literal["tv", "l1"] = Field(default="tv", description="total variation, or the pixels' absolute values")
    strength: float = Field(
        default=1.0, ge=1e-3, le=1e6, description="a factor on the penalty's weight; more is smoother"
    )
    iterations: int = Field(default=2000, ge=1, description="the most iterations")
    tolerance: float = Field(
        default=2e-4, ge=0, lt=1, description="the relative fall in 20 iterations that counts as converged"
    )
