"""The forms in which users bring an operator, each as a pair of torch functions."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import torch
from torch import Tensor

from sparsight.errors import InputError
from sparsight.linalg.dense import Dense
from sparsight.linalg.linear_maps import Map
from sparsight.linalg.operator import Operator


class Functions(NamedTuple):
    """`forward` maps images (B, H, W) to frames (B, ...), and `adjoint`, if there is one, maps them back.

    Where they stand for a dense matrix, `patterns` holds it, (M, H, W).
    """

    forward: Callable[[Tensor], Any]
    adjoint: Callable[[Tensor], Any] | None
    patterns: np.ndarray | None = None


def as_functions(given: Any, adjoint: Any, shape: tuple[int, int]) -> list[Functions]:
    """The ways to call any of the forms that `Custom` takes, likeliest first. An `adjoint` replaces the form's own."""
    if adjoint is not None and not callable(adjoint):
        raise InputError(
            f"adjoint is a {type(adjoint).__name__}: give a function from frames to images, or leave it out"
        )
    if isinstance(given, Tensor) and given.layout != torch.strided:
        entries = given.detach().cpu().to_sparse_coo().coalesce()
        given = scipy.sparse.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), given.shape)

    if isinstance(given, np.ndarray | Tensor | list):
        ways = [_from_dense(given, shape)]
    elif isinstance(given, Operator):
        if given.shape != shape:
            raise InputError(f"the operator takes images of shape {given.shape}, not {shape}: leave shape out")
        ways = [Functions(given, given.adjoint)]
    elif scipy.sparse.issparse(given):
        ways = [_from_sparse(given, shape)]
    elif hasattr(given, "matvec"):
        ways = [_from_linear_operator(scipy.sparse.linalg.aslinearoperator(given), shape)]
    elif callable(getattr(given, "A", None)):
        ways = _from_deepinv(given.A, getattr(given, "A_adjoint", None))
    elif callable(given):
        ways = [Functions(given, None), Functions(_on_arrays(given), None)]
    else:
        raise InputError(
            f"the operator is a {type(given).__name__}: give a torch function, a matrix, a SciPy LinearOperator, an "
            "Operator, or an object with A and A_adjoint"
        )
    if adjoint is None:
        return ways
    return [Functions(way.forward, each) for way in ways for each in (adjoint, _on_arrays(adjoint))]


def _on_arrays(function: Callable[[np.ndarray], Any]) -> Callable[[Tensor], Any]:
    """A function that is written for NumPy's arrays, as one of tensors."""
    return lambda batch: function(batch.numpy())


def _from_deepinv(forward: Map, adjoint: Map | None) -> list[Functions]:
    """Its images have one channel or, as for MRI, two: the real part, and an imaginary part that is zero here."""
    return [
        Functions(lambda images: forward(images[:, None]), adjoint),
        Functions(
            lambda images: forward(torch.stack([images, torch.zeros_like(images)], 1)),
            None if adjoint is None else lambda frames: adjoint(frames)[:, 0],
        ),
    ]


def _require_columns(size: tuple[int, ...], shape: tuple[int, int]) -> None:
    if size[1:] not in ((math.prod(shape),), shape) or not size[0]:
        remedy = "transpose it" if size[:1] == (math.prod(shape),) else "correct shape"
        raise InputError(
            f"the matrix has shape {size}, but needs a row for each sample and a column for each of "
            f"{shape[0]}×{shape[1]} pixels: {remedy}"
        )


def _from_dense(given: Any, shape: tuple[int, int]) -> Functions:
    if isinstance(given, Tensor):
        given = given.to(torch.complex64 if given.is_complex() else torch.float32).numpy(force=True)
    try:
        matrix = np.asarray(given)
    except ValueError:
        raise InputError("the matrix is not a regular array: give every row the same length") from None
    if matrix.dtype.kind not in "biufc":
        raise InputError(f"the matrix holds {matrix.dtype}: give numbers")
    _require_columns(matrix.shape, shape)
    patterns = matrix.astype(np.complex64 if matrix.dtype.kind == "c" else np.float32).reshape(-1, *shape)
    operator = Dense(patterns)
    return Functions(operator, operator.adjoint, patterns)


def _from_sparse(given: scipy.sparse.sparray, shape: tuple[int, int]) -> Functions:
    _require_columns(given.shape, shape)
    matrix = scipy.sparse.csr_array(given)
    adjoint = matrix.conj(copy=False).T
    return Functions(
        lambda images: (matrix @ images.flatten(1).numpy().T).T, lambda frames: (adjoint @ frames.numpy().T).T
    )


def _from_linear_operator(matrix: scipy.sparse.linalg.LinearOperator, shape: tuple[int, int]) -> Functions:
    """It is given one flat vector at a time, since most `matvec` functions fail on the columns that `matmat` passes."""
    _require_columns(tuple(matrix.shape), shape)

    def adjoint(frames: Tensor) -> np.ndarray:
        try:
            return np.stack([matrix.rmatvec(frame) for frame in frames.numpy()])
        except NotImplementedError:
            raise InputError(
                "the LinearOperator has no rmatvec, which is its adjoint: add it, or give adjoint="
            ) from None

    return Functions(lambda images: np.stack([matrix.matvec(image) for image in images.flatten(1).numpy()]), adjoint)
