"""What is found out about a user's operator by applying it: its frames, its faults, and a digest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparsight.errors import InputError
from sparsight.instruments.limits import GAIN_RANGE, MAX_SAMPLES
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
        return FunctionOperator(self.functions, self.signature)


def probe(forward: Any, adjoint: Any, shape: tuple[int, int]) -> Probed:
    """Test that `forward` is linear and that its adjoint is right, on seeded images."""
    functions = as_functions(forward, adjoint, shape)
    # NumPy's legacy generator gives the same numbers in every release, so stored digests stay valid.
    generator = np.random.RandomState(0)
    images = torch.from_numpy(generator.standard_normal((_PROBES, *shape))).float()
    signature = _find_signature(functions, images)
    operator = FunctionOperator(functions, signature)

    responses = operator.measure(images)
    _require_usable(responses)
    _require_linear(operator, images, responses)
    rows = torch.from_numpy(generator.standard_normal(real_rows(responses).shape)).float()
    products = real_rows(responses).double() @ rows.double().T
    _require_adjoint(operator, images, rows, products, given=functions.adjoint is not None)
    dead = (responses == 0).all(0).numpy()
    return Probed(functions, signature, tuple(products.flatten().tolist()), dead if dead.any() else None)


def _find_signature(functions: Functions, images: Tensor) -> Signature:
    """A function's own tensors may be in either precision and on either device, so each is tried in turn."""
    shape, failures = (images.shape[1], images.shape[2]), []
    for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
        for dtype in (torch.float32, torch.float64):
            signature = Signature(shape, dtype, torch.device(device))
            try:
                frames, one = (call(functions.forward, each, signature.device, dtype) for each in (images, images[:1]))
            except Exception as error:
                failures.append(error)
                continue
            if frames.shape[:1] != (len(images),) or one.shape != (1, *frames.shape[1:]):
                raise InputError(
                    f"the operator maps images {tuple(images.shape)} to {tuple(frames.shape)}, and one image to "
                    f"{tuple(one.shape)}: keep the first axis, which numbers the images"
                )
            return replace(signature, frame=tuple(frames.shape[1:]), is_complex=frames.is_complex())
    raise InputError(
        f"the operator fails on a batch of images, a tensor of shape {tuple(images.shape)}: {_described(failures[0])}"
    ) from failures[0]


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
    def differs(found: Tensor, expected: Tensor) -> bool:
        return not _norm(found - expected) <= _TOLERANCE * _norm(expected)

    if differs(operator.measure(images), responses):
        raise InputError("the operator gives other values each time: leave noise and random choices out of it")
    if differs(operator.measure(images[:1]), responses[:1]):
        raise InputError("an image's values depend on the other images in its batch: treat each image on its own")
    if _norm(operator.measure(torch.zeros_like(images[:1]))) > 1e-6 * _norm(responses[:1]):
        raise InputError(
            "the operator is not linear, since an empty image gives values: leave the offset out of it, and subtract "
            "that from the data"
        )
    # Large and small factors bring out saturation and rounding, and negative ones rectification.
    mixing = torch.tensor([[0.7, -1.3, 0, 0], [0, 0, 300, 100], [1e-3, 0, 0, -1e-3]])
    found = operator.measure(torch.tensordot(mixing, images, 1))
    if any(map(differs, found, mixing.to(responses.dtype) @ responses)):
        raise InputError(
            "the operator is not linear, since f(a x + b y) is not a f(x) + b f(y): leave out any abs, clamp, power or "
            "normalisation; for a nonlinear instrument, train two-step on pairs"
        )


def _require_adjoint(operator: Operator, images: Tensor, rows: Tensor, products: Tensor, given: bool) -> None:
    """The dot test: `products` holds `⟨A x, y⟩` for each of the images x and real `rows` y, and must be `⟨x, A' y⟩`."""
    remedy = "correct it, or leave it out for autograd's" if given else "write it in torch, or give adjoint="
    name = "the adjoint" if given else "the adjoint from autograd"
    try:
        back = operator.back_project(complex_rows(rows) if operator.is_complex else rows)
    except Exception as error:
        raise InputError(
            f"{name} fails, or gives no images of {operator.shape} ({_described(error)}): {remedy}"
        ) from error
    found = images.flatten(1).double() @ back.flatten(1).double().T
    if (mismatch := _norm(found - products) / _norm(products)) <= _TOLERANCE:
        return
    factor = float((found * products).sum() / products.square().sum())
    scaled = _norm(found - factor * products) <= _TOLERANCE * _norm(found)
    fault = f"is {factor:.4g} times the true one" if scaled else f"misses ⟨A x, y⟩ = ⟨x, A' y⟩ by {mismatch:.1%}"
    raise InputError(f"{name} is wrong, since it {fault}: {remedy}")


def _norm(values: Tensor) -> float:
    return float(power(values.to(torch.complex128)).sum().sqrt())


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
