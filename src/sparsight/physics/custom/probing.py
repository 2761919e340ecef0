"""What is found out about a user's operator by applying it: its frames, its faults, and a digest."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsight.errors import InputError
from sparsight.instruments.limits import GAIN_RANGE, MAX_SAMPLES
from sparsight.linalg.dense import Dense
from sparsight.linalg.linear_maps import complex_rows, power, real_rows
from sparsight.linalg.operator import Operator
from sparsight.physics.custom.adapters import Functions, as_functions
from sparsight.physics.custom.operator import FunctionOperator, Signature, call

_PROBES = 4
# The relative error that the tests allow, which is far above float32's rounding.
_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Probed:
    """An operator that has passed its tests. `dead` marks the samples that respond to nothing, (M,), if any."""

    functions: Functions
    signature: Signature
    digest: tuple[float, ...]
    dead: np.ndarray | None

    @property
    def frame(self) -> tuple[int, ...]:
        """The shape of a frame, without leading axes of length 1, such as deepinv's channel."""
        frame = self.signature.frame
        while frame[:1] == (1,):
            frame = frame[1:]
        return frame or (1,)

    def operator(self) -> Operator:
        if self.functions.patterns is not None:
            return Dense(self.functions.patterns)
        return FunctionOperator(self.functions, self.signature)


def probe(forward: Any, adjoint: Any, shape: tuple[int, int]) -> Probed:
    """Test that `forward` is linear and that its adjoint is right, on seeded images."""
    # NumPy's legacy generator gives the same numbers in every release, so stored digests stay valid.
    generator = np.random.RandomState(0)
    images = torch.from_numpy(generator.standard_normal((_PROBES, *shape))).float()
    ways = as_functions(forward, adjoint, shape)
    functions, signature = _find_signature(ways, images)
    functions = _find_adjoint([way for way in ways if way.forward is functions.forward], signature)
    operator = FunctionOperator(functions, signature)

    responses = operator.measure(images)
    _require_usable(responses)
    _require_linear(operator, images, responses)
    rows = torch.from_numpy(generator.standard_normal(real_rows(responses).shape)).float()
    products = _inner(real_rows(responses), rows)
    _require_adjoint(operator, images, rows, products, given=functions.adjoint is not None)
    dead = (responses == 0).all(0).numpy()
    return Probed(functions, signature, tuple(products.flatten().tolist()), dead if dead.any() else None)


def _find_signature(ways: list[Functions], images: Tensor) -> tuple[Functions, Signature]:
    """A function's own tensors may be in either precision and on either device, so each is tried in turn."""
    shape, failures = (images.shape[1], images.shape[2]), []
    devices = ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",)
    for functions, device, dtype in itertools.product(ways, devices, (torch.float32, torch.float64)):
        signature = Signature(shape, dtype, torch.device(device))
        try:
            frames, one = (call(functions.forward, each, signature.device, dtype) for each in (images, images[:1]))
        except InputError:
            raise
        except Exception as error:
            failures.append(error)
            continue
        if frames.shape[:1] != (len(images),) or one.shape != (1, *frames.shape[1:]):
            raise InputError(
                f"the operator maps images {tuple(images.shape)} to {tuple(frames.shape)}, and one image to "
                f"{tuple(one.shape)}: return one tensor, and keep the first axis, which numbers the images"
            )
        return functions, replace(signature, frame=tuple(frames.shape[1:]), is_complex=frames.is_complex())
    raise InputError(
        f"the operator fails on a batch of real images, a tensor of shape {tuple(images.shape)} "
        f"({_described(failures[0])}): check shape, and return one array for the batch; if it takes one image, wrap it "
        "in torch.vmap, and if it needs channels, add them in a function such as lambda x: operator(x[:, None])"
    ) from failures[0]


def _find_adjoint(ways: list[Functions], signature: Signature) -> Functions:
    """The first of the ways whose adjoint runs. If none does, the dot test reports the failure of the likeliest."""
    dtype = signature.dtype.to_complex() if signature.is_complex else signature.dtype
    frames = torch.ones(1, *signature.frame)
    for functions in ways:
        with suppress(Exception):
            if functions.adjoint is not None:
                call(functions.adjoint, frames, signature.device, dtype)
            return functions
    return ways[0]


def _require_usable(responses: Tensor) -> None:
    if not 0 < responses.shape[1] <= MAX_SAMPLES:
        raise InputError(f"the operator gives {responses.shape[1]:,} samples: give 1 to {MAX_SAMPLES:,}")
    if not responses.isfinite().all():
        raise InputError(
            "the operator gives NaN or infinite values for images with both signs: it must be linear, with finite "
            "coefficients; for a nonlinear instrument, train two-step on pairs"
        )
    lowest, highest = GAIN_RANGE
    if not lowest <= (gain := float(responses.abs().max())) <= highest:
        raise InputError(
            f"the operator's response to pixels of about 1 reaches {gain:.3g}: scale it into {lowest:g} to {highest:g}"
        )


def _require_linear(operator: Operator, images: Tensor, responses: Tensor) -> None:
    if _differs(operator.measure(images), responses):
        raise InputError("the operator gives other values each time: leave noise and random choices out of it")
    if _differs(operator.measure(images[:1]), responses[:1]):
        raise InputError("an image's values depend on the other images in its batch: treat each image on its own")
    if _norm(operator.measure(torch.zeros_like(images[:1]))) > 1e-6 * _norm(responses[:1]):
        raise InputError(
            "the operator is not linear, since an empty image gives values: leave any noise, offset or bias out of it, "
            "and subtract an offset from the data"
        )
    # Large and small factors bring out saturation and rounding, and negative ones rectification.
    mixing = torch.tensor([[0.7, -1.3, 0, 0], [0, 0, 300, 100], [1e-3, 0, 0, -1e-3]])
    found = operator.measure(torch.tensordot(mixing, images, 1))
    if any(map(_differs, found, mixing.to(responses.dtype) @ responses)):
        raise InputError(
            "the operator is not linear, since f(a x + b y) is not a f(x) + b f(y): leave out any abs, clamp, power or "
            "normalisation; for a nonlinear instrument, train two-step on pairs"
        )


def _require_adjoint(operator: Operator, images: Tensor, rows: Tensor, products: Tensor, given: bool) -> None:
    """The dot test: `products` holds `⟨A x, y⟩` for each of the images x and real `rows` y, and must be `⟨x, A' y⟩`."""
    if given:
        name, remedy = "the adjoint", "correct it, or give only a torch function, whose adjoint comes from autograd"
    else:
        name, remedy = "the adjoint from autograd", "use only torch's tensors and functions, or give adjoint="
    try:
        back = operator.back_project(complex_rows(rows) if operator.is_complex else rows)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} fails, or gives no images of {operator.shape} ({_described(error)}): {remedy}"
        ) from error
    if _differs(_inner(images, back), products):
        raise InputError(f"{name} is wrong, since it {_adjoint_fault(operator, images, rows, back)}: {remedy}")


def _adjoint_fault(operator: Operator, images: Tensor, rows: Tensor, back: Tensor) -> str:
    """How the images `back`, which a wrong adjoint made of `rows`, fail the dot test."""
    (height, width), found = operator.shape, _inner(images, back)
    expected = _inner(real_rows(operator.measure(images)), rows)
    factor = float((found * expected).sum() / expected.square().sum())
    if not _differs(factor * expected, found):
        return f"is {factor:.4g} times the true one"
    if not _differs(_inner(images, back.reshape(-1, width, height).mT), expected):
        return "gives transposed images"
    middle = torch.zeros_like(images)
    inside = np.s_[:, height // 4 : height - height // 4, width // 4 : width - width // 4]
    middle[inside] = images[inside]
    if not _differs(_inner(middle, back), _inner(real_rows(operator.measure(middle)), rows)):
        return "differs near the image's edges, as another padding or boundary rule would"
    mismatch = _norm(found - expected) / _norm(expected)
    return f"misses ⟨A x, y⟩ = ⟨x, A' y⟩ by {mismatch:.1%} (is a kernel not flipped, or a factor not conjugated?)"


def _inner(first: Tensor, second: Tensor) -> Tensor:
    """The inner product of each of the `first` with each of the `second`."""
    return first.flatten(1).double() @ second.flatten(1).double().T


def _differs(found: Tensor, expected: Tensor) -> bool:
    return not _norm(found - expected) <= _TOLERANCE * _norm(expected)


def _norm(values: Tensor) -> float:
    return float(power(values.to(torch.complex128)).sum().sqrt())


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
