"""Fixed linear maps: the constants they hold, their products, and their gradients."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.compiler import is_exporting

Map = Callable[[Tensor], Tensor]


class Constant:
    """An array that meets each input in the input's own precision and on its device."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self._copies: dict[tuple[torch.dtype, torch.device], Tensor] = {}

    def like(self, other: Tensor) -> Tensor:
        if (copy := self._copies.get(key := (other.dtype, other.device))) is not None:
            return copy
        if is_exporting():
            return torch.tensor(self.array, dtype=other.dtype if self.array.dtype.kind == "f" else None)
        # A copy made during inference must still be usable in a later backward pass.
        with torch.inference_mode(False):
            source = torch.from_numpy(np.require(self.array, requirements=["C", "W"]))
            self._copies[key] = source.to(other.device, other.dtype if source.is_floating_point() else None)
        return self._copies[key]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: Map, adjoint: Map) -> Tensor:
        ctx.maps = (adjoint, forward)
        # Detached, because autograd forbids in-place changes to a view made inside a custom function.
        return forward(x).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return apply_linear(gradient.resolve_conj(), *ctx.maps), None, None


def apply_linear(x: Tensor, forward: Map, adjoint: Map) -> Tensor:
    """`forward(x)`, differentiable to any order with nothing stored: the gradient of a linear map is its adjoint."""
    if torch.is_autocast_enabled(x.device.type):
        with torch.autocast(x.device.type, enabled=False):
            return apply_linear(x, forward, adjoint)
    return _Linear.apply(x, forward, adjoint) if x.requires_grad and torch.is_grad_enabled() else forward(x)


def transposed(forward: Map, zeros: Tensor) -> Map:
    """The adjoint of a linear torch function, by autograd, for inputs like `zeros`. It may be called many times."""
    with torch.inference_mode(False), torch.enable_grad():
        x = zeros.clone().requires_grad_()
        y = forward(x)

    def adjoint(values: Tensor) -> Tensor:
        with torch.inference_mode(False):
            return torch.autograd.grad(y, x, values.to(y.dtype, copy=True), retain_graph=True)[0]

    return adjoint


def probe_generator() -> torch.Generator:
    """A seeded source of random probes, so that results repeat.

    The seed is not a common one, since probes must be independent of a user's own random masks and matrices.
    """
    return torch.Generator().manual_seed(0x5BA25167)


def power(values: Tensor) -> Tensor:
    """|values|², several times faster than through `abs`."""
    return (values * values.conj()).real


def is_broad(response: Tensor) -> bool:
    """Whether more than a quarter of a row or column of an operator's matrix is within 40 dB of its peak."""
    return bool((response.abs() > response.abs().max() / 100).float().mean() > 0.25)


def real_rows(values: Tensor) -> Tensor:
    """Rows (B, M) as real numbers: complex values give (B, 2M), with each real part before its imaginary one."""
    return torch.view_as_real(values).flatten(1) if values.is_complex() else values


def complex_rows(rows: Tensor) -> Tensor:
    """The complex values of `real_rows`, (B, 2M) → (B, M)."""
    return torch.view_as_complex(rows.contiguous().view(len(rows), -1, 2))


class SparseMatrix:
    """A real sparse matrix applied to the rows of a dense table, (columns, D) → (rows, D), without a gradient."""

    def __init__(self, matrix: scipy.sparse.sparray) -> None:
        self.matrix = scipy.sparse.csr_array(matrix)
        index = np.int32 if max(self.matrix.nnz, *self.matrix.shape) < 2**31 else np.int64
        self._columns = Constant(self.matrix.indices.astype(index, copy=False))
        self._starts = Constant(self.matrix.indptr.astype(index, copy=False))
        self._weights = Constant(self.matrix.data)

    def __call__(self, table: Tensor) -> Tensor:
        if is_exporting():
            return self._portable(table)
        # A weighted bag of embeddings is a CSR product, and its kernels are the faster ones for narrow tables.
        columns, starts, weights = self._columns.like(table), self._starts.like(table), self._weights.like(table)
        # They need a stride of 1 even along an axis of length 1, which `contiguous` does not promise.
        if table.stride() != (table.shape[1], 1):
            table = table.contiguous().view(-1).view(table.shape)
        return torch.embedding_bag(table, columns, starts, False, 0, False, weights, True)[0]

    def _portable(self, table: Tensor) -> Tensor:
        """By gathers and sums alone. Rows are cut into pieces of one length, and then the pieces are added up."""
        matrix = self.matrix
        counts = np.diff(matrix.indptr)
        length = int(max(1, counts.max() if counts.max() * len(counts) <= 2 * matrix.nnz + 64 else counts.mean() + 2))
        pieces = np.maximum(1, -(-counts // length))
        firsts, rows = np.concatenate([[0], pieces.cumsum()]), np.repeat(np.arange(len(counts)), counts)
        places = firsts[rows] * length + np.arange(matrix.nnz) - matrix.indptr[rows]
        columns, weights = np.zeros(firsts[-1] * length, np.int64), np.zeros(firsts[-1] * length, np.float32)
        columns[places], weights[places] = matrix.indices, matrix.data
        # A sum over the first axis, of factors with one shape, is several times faster in onnxruntime than any other.
        columns, weights = (each.reshape(-1, length).T.ravel() for each in (columns, weights))
        gathered = table.index_select(0, torch.tensor(columns))
        products = gathered * torch.tensor(weights)[:, None].expand(gathered.shape)
        sums = products.view(length, -1).sum(0).view(-1, table.shape[1])
        if len(sums) == len(counts):
            return sums
        owners = torch.tensor(np.repeat(np.arange(len(counts)), pieces))[:, None].expand(sums.shape)
        return sums.new_zeros(len(counts), sums.shape[1]).scatter_add(0, owners, sums)

    @cached_property
    def T(self) -> "SparseMatrix":
        return SparseMatrix(self.matrix.T)
