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
from sparsight.linalg.operator import Operator


class Functions(NamedTuple):
    """`forward` maps images (B, H, W) to frames (B, ...), and `adjoint`, if there is one, maps them back."""

    forward: Callable[[Tensor], Any]
    adjoint: Callable[[Tensor], Any] | None


def as_functions(given: Any, adjoint: Any, shape: tuple[int, int]) -> Functions:
    """Any of the forms that `Custom` takes. An `adjoint` that is given replaces the operator's own."""
    if adjoint is not None and not callable(adjoint):
        raise InputError(
            f"adjoint is a {type(adjoint).__name__}: give a function from frames to images, or leave it out"
        )
    if isinstance(given, Tensor) and given.layout != torch.strided:
        entries = given.detach().cpu().to_sparse_coo().coalesce()
        given = scipy.sparse.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), given.shape)
    if isinstance(given, np.ndarray | Tensor | list):
        given = _dense(given, shape)

    if isinstance(given, Operator):
        if given.shape != shape:
            raise InputError(f"the operator takes images of shape {given.shape}, not {shape}: leave shape out")
        functions = Functions(given, given.adjoint)
    elif scipy.sparse.issparse(given) or hasattr(given, "matvec"):
        functions = _from_scipy(scipy.sparse.linalg.aslinearoperator(given), shape)
    elif callable(getattr(given, "A", None)):
        functions = Functions(lambda images: given.A(images[:, None]), getattr(given, "A_adjoint", None))
    elif callable(given):
        functions = Functions(given, None)
    else:
        raise InputError(
            f"the operator is a {type(given).__name__}: give a torch function, a matrix, a SciPy LinearOperator, an "
            "Operator, or an object with A and A_adjoint"
        )
    return functions if adjoint is None else functions._replace(adjoint=adjoint)


def _require_columns(size: tuple[int, ...], shape: tuple[int, int]) -> None:
    if size[1:] not in ((math.prod(shape),), shape) or not size[0]:
        remedy = "transpose it" if size[:1] == (math.prod(shape),) else "correct shape"
        raise InputError(
            f"the matrix has shape {size}, but needs a row for each sample and a column for each of "
            f"{shape[0]}×{shape[1]} pixels: {remedy}"
        )


def _dense(given: Any, shape: tuple[int, int]) -> Operator:
    matrix = given.numpy(force=True) if isinstance(given, Tensor) else np.asarray(given)
    if matrix.dtype.kind not in "biufc":
        raise InputError(f"the matrix holds {matrix.dtype}: give numbers")
    _require_columns(matrix.shape, shape)
    return Dense(matrix.astype(np.complex64 if matrix.dtype.kind == "c" else np.float32).reshape(-1, *shape))


def _from_scipy(matrix: scipy.sparse.linalg.LinearOperator, shape: tuple[int, int]) -> Functions:
    _require_columns(tuple(matrix.shape), shape)
    return Functions(
        lambda images: matrix.matmat(images.flatten(1).numpy().T).T,
        lambda frames: matrix.rmatmat(frames.numpy().T).T,
    )
