"""`Instrument`: what the rest of the package may ask of any instrument."""

import os
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from sparsight.errors import InputError
from sparsight.instruments.limits import Shape
from sparsight.instruments.transform import TransformSettings
from sparsight.settings import Settings

if TYPE_CHECKING:
    from sparsight.linalg.operator import Operator
    from sparsight.physics.base import Physics


class Instrument(Settings):
    """An instrument is a frozen description of how images of `shape` become frames of `count` samples.

    A subclass needs a `kind`, a `count` and `make_operator`. Every other member has a default. Its fields are what
    observation and model files store, so they are numbers, texts, tuples of those, or NumPy arrays.
    """

    kind: str
    shape: Shape

    # The class of its `physics`, which is imported on use because it needs torch.
    physics_class: ClassVar[str] = "sparsight.physics.base:Physics"
    # Whether its scenes are usually compact sources on an empty sky, and not a filled field.
    empty_sky: ClassVar[bool] = False
    # Whether it was learned from pairs, and so stands for any instrument of the same sizes.
    from_pairs: ClassVar[bool] = False
    # What to do where it is needed for its physics, and has none.
    remedy_for_physics: ClassVar[str] = "name the instrument, or use two-step"
    # What its samples are called, and the signal-to-noise ratio in dB at which demonstrations show it.
    sample_name: ClassVar[str] = "samples"
    demo_snr: ClassVar[float] = 30.0

    if TYPE_CHECKING:

        @property
        def count(self) -> int:
            """The number of samples in a frame, M. It may be a field or a property."""

    def make_operator(self) -> "Operator":
        """The linear map from images to samples. A family with a `physics_class` of its own builds it there."""
        raise InputError(f"this {self.kind} instrument has no operator: name one whose physics is known")

    def physics(self, settings: TransformSettings | None = None) -> "Physics":
        """Its operator, its simulator and its Wiener filter. This loads torch."""
        return resolve_name(self.physics_class)(self, settings or TransformSettings())

    @property
    def has_physics(self) -> bool:
        """Whether there is a model of how it measures."""
        return True

    @property
    def has_coarser_scales(self) -> bool:
        """Whether some of its samples measure a downsampled image, as short baselines do."""
        return False

    @property
    def default_method(self) -> str:
        return "wiener-net"

    @property
    def default_settings(self) -> Mapping[str, Any]:
        """The settings that the default method starts from, if no method is named."""
        return {}

    @property
    def weights_family(self) -> Literal["general", "camera", "interferometer"]:
        """Which shipped weights and training recipes suit it."""
        return "general"

    @property
    def is_complex(self) -> bool:
        """Whether its samples are complex numbers."""
        return False

    @property
    def channels(self) -> int:
        """How many detectors take each sample. With several, values are (..., channels, M)."""
        return 1

    def samples(self) -> Mapping[str, np.ndarray]:
        """What is known of each sample, (M,) by name, such as `u`, `v`, `wavelength` and `baseline`."""
        return {}

    @property
    def dead(self) -> np.ndarray | None:
        """Which samples never hold a measurement, (M,), if any. They are always flagged."""
        return None

    @property
    def simulated_gains(self) -> np.ndarray | None:
        """Each sample's gain error, (M,), if any. The simulator applies them, and no method is told."""
        return None

    @property
    def photon_noise(self) -> float:
        """The sigma that its own detectors add, for a scene whose pixels sum to 1."""
        return 0.0

    @property
    def usual_snr(self) -> float:
        """The noise that a simulation adds unless it is told, in dB."""
        return np.inf if self.photon_noise else 30.0

    @property
    def nominal(self) -> Self:
        """The instrument as designed, without simulated errors in its operator."""
        return self

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The shape of one frame as it is recorded, such as a picture's."""
        return (self.count,)

    def holds_frames(self, shape: tuple[int, ...], dtype: np.dtype) -> bool:
        """Whether an array ends in frames as they were recorded, which `rows` still has to flatten."""
        return len(self.frame_shape) > 1 and shape[-len(self.frame_shape) :] == self.frame_shape

    def rows(self, frames: np.ndarray) -> np.ndarray:
        """Recorded frames, or their sigmas or flags, as rows: (..., *frame_shape) → (..., M)."""
        return frames.reshape(*frames.shape[: frames.ndim - len(self.frame_shape)], np.prod(self.frame_shape))

    def as_recorded(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `rows`, for values."""
        return rows.reshape(*rows.shape[:-1], *self.frame_shape)

    @property
    def sigma_unit(self) -> float:
        """The sigma of a row's sample, for a recorded sample whose sigma is 1."""
        return 1.0

    @property
    def offset_and_gain(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Where its operator predicts `(values − offset) · gain` and not the values, those two, each (M,)."""
        return None

    @property
    def typical_gain(self) -> float:
        """The median of those gains."""
        return 1.0

    @property
    def usual_noise(self) -> float | None:
        """The sigma by which its operator missed the frames that it was fitted to, if that is known."""
        return None

    @property
    def design_digest(self) -> str | None:
        """A text that is the same for instruments of one design, by which a model that was trained on pairs knows."""
        return None

    def sample_differences(self, other: "Instrument") -> list[str]:
        """How the measurements of an instrument with as many samples differ from its own, in words."""
        return [] if self == other else ["other measurements"]

    def stands_for(self, recorded: "Instrument") -> bool:
        """Whether it may take the place of the instrument that data were `recorded` with, though the two differ."""
        return False

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(np.array_equal(value, getattr(other, key)) for key, value in self)

    def __hash__(self) -> int:
        return hash(tuple(value.shape if isinstance(value, np.ndarray) else value for _, value in self))

    def __repr_args__(self) -> Any:
        return [
            (key, f"array{value.shape}" if isinstance(value, np.ndarray) else value)
            for key, value in self
            if value is not None and key != "kind"
        ]


def require_instrument(given: object) -> None:
    if isinstance(given, str | os.PathLike):
        raise InputError(f"the instrument is the name {given}: give the object, read_instrument({str(given)!r})")
    if not isinstance(given, Instrument):
        raise InputError(
            f"the instrument is a {type(given).__name__}: give a Spider, an Interferometer, a SinglePixel or a "
            "Convolution, or wrap your own operator as Custom(operator, shape)"
        )


def require_grey(instrument: Instrument, job: str) -> None:
    """Refuse an instrument with several channels, for a `job` that simulates its own grey scenes."""
    if instrument.channels > 1:
        raise InputError(
            f"{job} observes grey scenes, and this {instrument.kind} instrument has {instrument.channels} channels: "
            "give it one, since each channel is reconstructed on its own"
        )


def to_numpy(given: Any) -> np.ndarray:
    """Anything like an array as one, even a tensor that needs a gradient, lies on a GPU, or is bfloat16."""
    if not hasattr(given, "detach"):
        return np.asarray(given)
    narrow = given.is_floating_point() and given.element_size() < 4
    return (given.float() if narrow else given).numpy(force=True)


def finite_array(name: str, given: ArrayLike, dtype: type) -> np.ndarray:
    """A read-only copy of an array of real numbers, for a field."""
    array = to_numpy(given)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} holds {array.dtype}: give real numbers")
    with np.errstate(over="ignore"):
        array = np.array(array, dtype, order="C")
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise ValueError(f"{name} has NaN or infinite elements, the first in row {row}: fill them in")
    array.flags.writeable = False
    return array
