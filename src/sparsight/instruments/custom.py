"""Any linear operator as an instrument."""

import math
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveInt, PrivateAttr

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument

if TYPE_CHECKING:
    from sparsight.linalg.operator import Operator
    from sparsight.physics.custom.probing import Probed

# Rounding on another device moves a digest by far less than this part of its size.
_DIGEST_TOLERANCE = 1e-4


class Custom(Instrument):
    """An instrument whose physics is the user's own linear operator, on images of `shape`.

    `forward` is a torch function from images (B, H, W) to real or complex frames (B, ...), whose `adjoint` comes from
    autograd unless it is given. It may also be a NumPy function with its `adjoint`, a dense or sparse matrix on images
    flattened by rows, a SciPy `LinearOperator`, an `Operator`, or an object with `A` and `A_adjoint` on images
    (B, C, H, W), as deepinv's are.

    Files store no code. They hold the shape of a `frame`, and a `digest` of the responses to fixed images, by which the
    same operator is recognised later.
    """

    remedy_for_physics: ClassVar[str] = (
        "files hold only a digest of a custom operator, never its code, so give the operator again in Python, as in "
        "Reconstructor(Custom(forward, shape), model=...) or read(path, Custom(forward, shape))"
    )

    kind: Literal["custom"] = "custom"
    frame: tuple[PositiveInt, ...]
    complex_frames: bool
    digest: tuple[float, ...]
    _given: tuple[Any, Any] | None = PrivateAttr(None)
    _probed: "Probed | None" = PrivateAttr(None)

    def __init__(
        self, forward: Any = None, shape: tuple[int, int] | None = None, adjoint: Any = None, **stored: Any
    ) -> None:
        if forward is None and "digest" in stored:
            stored["shape"] = shape
            super().__init__(**stored)
            return
        if forward is None:
            raise InputError("a custom instrument needs its operator: make it in Python, as Custom(forward, shape)")
        # The shape is checked before the user's code is run on it.
        field = Instrument(kind="custom", shape=_own_shape(forward) if shape is None else shape).shape
        probed: Probed = resolve_name("sparsight.physics.custom.probing:probe")(forward, adjoint, field)
        found: dict[str, Any] = {
            "frame": probed.frame,
            "complex_frames": probed.signature.is_complex,
            "digest": probed.digest,
        }
        super().__init__(shape=field, **found | stored)
        self._given, self._probed = (forward, adjoint), probed

    def make_operator(self) -> "Operator":
        if self._probed is None:
            raise InputError(self.remedy_for_physics)
        return self._probed.operator()

    @property
    def has_physics(self) -> bool:
        return self._probed is not None

    @property
    def count(self) -> int:
        return math.prod(self.frame)

    @property
    def is_complex(self) -> bool:
        return self.complex_frames

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.frame

    @property
    def dead(self) -> np.ndarray | None:
        return None if self._probed is None else self._probed.dead

    def sample_differences(self, other: Instrument) -> list[str]:
        if not isinstance(other, Custom) or len(other.digest) != len(self.digest):
            return ["other measurements"]
        gap = np.linalg.norm(np.subtract(self.digest, other.digest))
        return [] if gap <= _DIGEST_TOLERANCE * np.linalg.norm(self.digest) else ["another operator"]

    def stands_for(self, recorded: Instrument) -> bool:
        """A file's copy lacks the code, so the operator that it describes takes its place."""
        return not recorded.has_physics and recorded.shape == self.shape and not self.sample_differences(recorded)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """It never changes, and the user's operator may not allow a copy."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Unlike the standard pickler, cloudpickle takes lambdas and a notebook's functions."""
        import cloudpickle

        try:
            code = cloudpickle.dumps(self._given)
        except Exception as error:
            raise InputError(
                f"the custom operator holds something that cannot be pickled ({error}): make it anew in each process"
            ) from error
        return _unpickled, (code, self.model_dump())

    def __repr_args__(self) -> Any:
        return [("shape", self.shape), ("frame", self.frame)]


def _own_shape(forward: Any) -> Any:
    """The images' shape, which a stack of patterns and an `Operator` know."""
    if getattr(forward, "ndim", None) == 3:
        return tuple(forward.shape[1:])
    if hasattr(forward, "back_project"):
        return forward.shape
    raise InputError("the images' shape is missing: give it, as in Custom(forward, (64, 64))")


def _unpickled(code: bytes, fields: dict[str, Any]) -> Custom:
    import cloudpickle

    forward, adjoint = cloudpickle.loads(code) or (None, None)
    return Custom(forward, adjoint=adjoint, **fields)
