"""A single-pixel camera: one detector behind a sequence of patterns."""

import hashlib
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sparsight.instruments.base import Instrument, finite_array
from sparsight.instruments.identity import differences
from sparsight.instruments.limits import MAX_SAMPLES, Shape
from sparsight.instruments.scan import Scan
from sparsight.instruments.transform import TransformSettings
from sparsight.instruments.walsh import ORDERINGS, from_natural, ordering, walsh_functions
from sparsight.memory import require_memory
from sparsight.settings import suggest

if TYPE_CHECKING:
    from sparsight.physics.base import Physics

RANDOM = ("random-binary", "random-grey")


class SinglePixel(Instrument, Scan):
    """Measures `y_k = Σ pattern_k · x`.

    `patterns` names an ordering of the ±1 Hadamard patterns, or random ones (±1, or grey in 0..1), or is an array
    (M, H, W). `order` lists Hadamard patterns of the user's choice instead: (M,) rows of Sylvester's matrix, or (M, 2)
    numbers of sign changes down and across. `count` keeps the first patterns. A matrix with a pattern in each row needs
    `shape`, and `flatten`: `rows` as NumPy flattens an image, or `columns` as MATLAB does. `walsh` is another name for
    the `sequency` ordering.

    The keywords of `Scan` describe the detector's log. Where that holds pairs or their differences, a pattern P without
    a sign is a positive half, and the camera measures with `P − (peak − P)`.

    To simulate a camera that differs from its design, `inverted` is the share of elements that are reversed, and
    `perturbation` the standard deviation of Gaussian errors in all of them. `seed` fixes whatever is random.
    """

    sample_name: ClassVar[str] = "readings"
    demo_snr: ClassVar[float] = 10.0

    kind: Literal["single-pixel"] = "single-pixel"
    shape: Shape = (64, 64)
    patterns: str | np.ndarray = "russian-doll"
    order: np.ndarray | None = None
    count: int = Field(default=0, ge=1, le=MAX_SAMPLES)
    inverted: float = Field(default=0.0, ge=0, le=1)
    perturbation: float = Field(default=0.0, ge=0)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _read_arrays(cls, given: dict[str, Any]) -> dict[str, Any]:
        fields = {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}
        flatten = fields.pop("flatten", None)
        if flatten is not None and np.ndim(fields.get("patterns", "")) != 2:
            raise ValueError("flatten is for a matrix with a pattern in each row: leave it out")
        if isinstance(fields.get("patterns", ""), str):
            if fields.get("patterns") == "walsh":
                fields["patterns"] = "sequency"
        else:
            patterns = finite_array("patterns", fields["patterns"], np.float32)
            if patterns.ndim == 2:
                patterns = finite_array("patterns", _unflattened(patterns, fields.get("shape"), flatten), np.float32)
            fields["patterns"] = patterns
            if patterns.ndim != 3 or not patterns.size:
                raise ValueError(f"patterns has shape {patterns.shape}: give a stack of images, (M, H, W)")
            fields.setdefault("shape", patterns.shape[1:])
        if "order" in fields:
            order = finite_array("order", fields["order"], np.float64)
            if not order.size or order.shape[1:] not in ((), (2,)) or not order.ndim or (order % 1).any():
                raise ValueError(f"order has shape {order.shape}: give whole numbers, (M,) or (M, 2)")
            fields["order"] = order.astype(np.int64)
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        most = self._check_listed() if isinstance(self.patterns, np.ndarray) else self._check_named(self.patterns)
        if not self.count:
            # The default depends on the other fields, and the model is frozen by now.
            self.__dict__["count"] = min(most, MAX_SAMPLES) if most else self.shape[0] * self.shape[1]
        if most and self.count > most:
            raise ValueError(f"count is {self.count:,}, but there are only {most:,} patterns: lower it")
        if self.readings == "positive" and self.signed and not self.nominal.is_hadamard:
            raise ValueError(
                'readings = "positive" turns only named Hadamard patterns into their halves: give the patterns as they '
                'were shown, from 0 to 1, with readings = "single"'
            )
        return self

    def _check_listed(self) -> int:
        assert isinstance(self.patterns, np.ndarray)
        if self.patterns.shape[1:] != self.shape:
            raise ValueError(f"the patterns have shape {self.patterns.shape[1:]}, not {self.shape}: leave shape out")
        if self.order is not None:
            raise ValueError("order lists Hadamard patterns: give it or an array of patterns, not both")
        if not self.patterns[: self.count or None].any():
            raise ValueError("every pattern is zero: check the array")
        if not 1e-6 <= (peak := np.abs(self.patterns).max()) <= 1e6:
            raise ValueError(f"the patterns reach {peak:.3g}: use units in which that lies between 1e-6 and 1e6")
        return len(self.patterns)

    def _check_named(self, name: str) -> int | None:
        """How many patterns there are; random ones have no end."""
        if name not in (*ORDERINGS, *RANDOM):
            raise ValueError(f"unknown patterns {name!r}: {suggest(name, [*ORDERINGS, *RANDOM])}, or give an array")
        if self.order is not None and name != "russian-doll":
            raise ValueError(f"both order and patterns = {name!r} choose the patterns: give one of them")
        if name in RANDOM:
            return None
        if any(side & (side - 1) for side in self.shape):
            raise ValueError(
                f"shape is {self.shape}, but Hadamard patterns need powers of two: change it, or use random patterns"
            )
        # This is about what the default method takes. Asking now spares ordering the patterns, which may take minutes.
        height, width = self.shape
        require_memory(200 * height * width, f"a camera of {height}×{width} pixels", "give it a smaller shape")
        if self.order is None:
            return height * width
        limits = self.shape if self.order.ndim == 2 else self.shape[0] * self.shape[1]
        if (self.order < 0).any() or (self.order >= limits).any():
            raise ValueError(f"order goes beyond the basis: count from 0, and stay below {limits}")
        if len(np.unique(self.order, axis=0)) < len(self.order):
            raise ValueError("order lists a pattern twice: average its readings, and list it once")
        return len(self.order)

    def physics(self, settings: TransformSettings | None = None) -> "Physics":
        family = "hadamard.physics:HadamardPhysics" if self.is_hadamard else "matrix:MatrixPhysics"
        return resolve_name(f"sparsight.physics.{family}")(self, settings or TransformSettings())

    @property
    def weights_family(self) -> Literal["general", "camera"]:
        return "camera" if self.nominal.is_hadamard else "general"

    @property
    def design_digest(self) -> str:
        nominal = self.nominal
        patterns = nominal.matrix.astype(np.float16) if nominal.walsh is None else nominal.walsh.astype(np.int64)
        return hashlib.sha256(patterns.tobytes()).hexdigest()[:16]

    def holds_frames(self, shape: tuple[int, ...], dtype: np.dtype) -> bool:
        """Readings may come as a picture, row by row, as when each pattern is the response of one pixel of a sensor.

        A square of Hadamard readings is likelier an image or a spectrum, and two rows or columns are likelier pairs.
        """
        is_picture = len(shape) > 1 and min(shape[-2:]) > 2 and shape[-2] * shape[-1] == self.count
        return is_picture and not self.nominal.is_hadamard

    def rows(self, frames: np.ndarray) -> np.ndarray:
        return frames.reshape(*frames.shape[:-2], -1) if self.holds_frames(frames.shape, frames.dtype) else frames

    def sample_differences(self, other: Instrument) -> list[str]:
        if not isinstance(other, SinglePixel):
            return ["other measurements"]
        return [] if self.shape == other.shape and self._has_patterns_of(other) else ["other patterns"]

    def _has_patterns_of(self, other: "SinglePixel") -> bool:
        if self == other:
            return True
        if self.walsh is not None and other.walsh is not None:
            return np.array_equal(self.walsh, other.walsh)
        matrix = self.matrix
        return np.allclose(matrix, other.matrix, rtol=0, atol=1e-5 * np.abs(matrix).max())

    def stands_for(self, recorded: Instrument) -> bool:
        """A camera as designed stands for the same camera with simulated errors."""
        return recorded != recorded.nominal and not differences(self, recorded.nominal)

    @property
    def signed(self) -> bool:
        """Whether the patterns, as they are given, have negative elements."""
        return self.patterns != RANDOM[1] if isinstance(self.patterns, str) else bool(self.patterns.min() < 0)

    @property
    def balanced(self) -> bool:
        """Whether the responses to any even scene have both signs, or are zero, as those of ±1 patterns are."""
        if isinstance(self.patterns, str):
            return self.signed
        return self.signed and bool((self.patterns[: self.count].sum(axis=(1, 2)) <= 0).mean() > 0.25)

    @property
    def nominal(self) -> Self:
        """The camera as designed, without `inverted` and `perturbation`."""
        return self.model_copy(update={"inverted": 0.0, "perturbation": 0.0})

    @property
    def is_hadamard(self) -> bool:
        """Whether its patterns are named Hadamard patterns, without simulated errors."""
        named = isinstance(self.patterns, str) and self.patterns in ORDERINGS
        return named and not self.inverted and not self.perturbation

    @property
    def walsh(self) -> np.ndarray | None:
        """Each pattern's sign changes down and across, (M, 2), if they are exact Hadamard patterns."""
        if not self.is_hadamard:
            return None
        if self.order is None:
            return ordering(str(self.patterns), self.shape)[: self.count]
        return self.order[: self.count] if self.order.ndim == 2 else from_natural(self.order[: self.count], self.shape)

    @property
    def matrix(self) -> np.ndarray:
        """The patterns, (M, H, W), in float32."""
        size = (self.count, *self.shape)
        require_memory(
            16 * np.prod(size, dtype=float), f"a matrix of {self.count:,} patterns", "use fewer or smaller ones"
        )
        # Each draw has a stream of its own, so that fewer patterns are the first of more.
        drawn, flips, errors = (np.random.default_rng([self.seed, stream]) for stream in range(3))
        if isinstance(self.patterns, np.ndarray):
            patterns = self.patterns[: self.count]
        elif (walsh := self.nominal.walsh) is not None:
            down, across = (walsh_functions(orders, side) for orders, side in zip(walsh.T, self.shape, strict=True))
            patterns = np.multiply(down[:, :, None], across[:, None], dtype=np.float32)
        else:
            patterns = drawn.random(size, np.float32)
            if self.patterns == "random-binary":
                patterns = np.where(patterns < 0.5, np.float32(-1), np.float32(1))
        peak = 0 if self.signed else 1 if isinstance(self.patterns, str) else patterns.max()
        if self.inverted:
            # Light and dark swap: −p for patterns with a sign, and peak − p for those without.
            patterns = np.where(flips.random(size, np.float32) < self.inverted, peak - patterns, patterns)
        if peak and (self.paired or self.readings == "differences"):
            patterns = 2 * patterns - peak
        return (
            patterns + self.perturbation * errors.standard_normal(size, np.float32) if self.perturbation else patterns
        )


def _unflattened(matrix: np.ndarray, shape: Any, flatten: object) -> np.ndarray:
    """Either flattening fits the data perfectly, and the wrong one transposes or scrambles the image."""
    if np.shape(shape) != (2,) or flatten not in ("rows", "columns"):
        raise ValueError(
            f"patterns has shape {matrix.shape}: give a stack of images, (M, H, W); or, if each row is a pattern, add "
            'shape = [H, W] and flatten = "rows" (as NumPy flattens an image) or flatten = "columns" (as MATLAB does)'
        )
    if not all(isinstance(side, int | np.integer) and side > 0 for side in shape) or np.prod(shape) != matrix.shape[1]:
        raise ValueError(f"each row of patterns has {matrix.shape[1]:,} elements, and shape is {shape}: correct shape")
    return matrix.reshape(-1, *shape) if flatten == "rows" else matrix.reshape(-1, *shape[::-1]).swapaxes(1, 2)
