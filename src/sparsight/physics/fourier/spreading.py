"""Compiled loops that interpolate samples from a grid, and spread them onto it.

A grid has a row for each u ≥ 0 and a column for each v, and holds real and imaginary parts side by side.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

STEPS = 1024
# `row` and `column` are the first cell that a sample reaches, `down` and `across` its position between two cells in
# steps of the table, and `place` its index among the values. `sign` is −1 if it was mirrored into u ≥ 0.
SAMPLE = np.dtype(
    [("row", "u4"), ("column", "u4"), ("down", "f4"), ("across", "f4"), ("place", "u4"), ("sign", "f4")], align=True
)
_TILE_BITS, _BLOCK = 6, 1024
_compiled = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
# Without fastmath, both halves of the sort round a position alike.
_exact = njit(nogil=True, cache=True, error_model="numpy")
_inlined = njit(inline="always")
_intrinsic: Callable[[Any], Any] = intrinsic(prefer_literal=True)


@_inlined
def _position(u: float, v: float, mapping: np.ndarray) -> tuple[float, float]:
    return abs(u) * mapping[0, 0] + mapping[0, 1], v * np.copysign(mapping[1, 0], u) + mapping[1, 1]


@_inlined
def _tile(row: float, column: float, columns: int) -> int:
    return (int(row) >> _TILE_BITS) * ((columns >> _TILE_BITS) + 1) + (int(column) >> _TILE_BITS)


@_exact
def count_tiles(uv: np.ndarray, mapping: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The first half of a counting sort on tiles, which keeps the cells that follow each other in cache.

    `mapping` holds a scale and an offset for each axis, from radians per pixel to cells.
    """
    counts = np.zeros(_tile(rows, columns, columns) + 1, np.int64)
    for k in range(len(uv)):
        row, column = _position(uv[k, 0], uv[k, 1], mapping)
        counts[_tile(row, column, columns)] += 1
    return counts


@_exact
def place_samples(
    uv: np.ndarray, first: int, mapping: np.ndarray, columns: int, starts: np.ndarray, samples: np.ndarray
) -> None:
    """The second half, for the samples from `first` on. Each tile's go to `samples` from its entry in `starts` on."""
    for k in range(len(uv)):
        row, column = _position(uv[k, 0], uv[k, 1], mapping)
        tile = _tile(row, column, columns)
        sample = samples[starts[tile]]
        starts[tile] += 1
        sample.row, sample.column, sample.place, sample.sign = (
            int(row),
            int(column),
            first + k,
            np.copysign(1.0, uv[k, 0]),
        )
        sample.down, sample.across = (row - int(row)) * STEPS, (column - int(column)) * STEPS


def rows_spanned(samples: np.ndarray) -> tuple[int, int]:
    """Bounds on the `row` of a run of sorted samples."""
    first, last = (int(samples[end]["row"]) >> _TILE_BITS for end in (0, -1))
    return first << _TILE_BITS, (last + 1 << _TILE_BITS) - 1


def kernel_table(weights: np.ndarray) -> np.ndarray:
    """The kernel along both axes at each step between two cells, (2, STEPS + 2, width), with zeros between weights.

    Read from its second number, a row multiplies real parts, and from its first, imaginary ones.
    """
    table = np.zeros((*weights.shape[:2], 2 * weights.shape[2] + 1))
    table[..., 1::2] = weights
    return table


@_intrinsic
def _add(typing: Any, into: Any, start: Any, factor: Any, source: Any, offset: Any, count: Any, keep: Any) -> Any:
    """`into[start:][:count] += factor · source[offset:][:count]` on flat indices, or `=` unless it is to `keep`.

    As one vector instruction it is four times as fast as the loop, which numba unrolls and leaves scalar.
    """

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        vector = ir.VectorType(context.get_value_type(into.dtype), count.literal_value)

        def address(kind: Any, array: Any, index: Any) -> Any:
            first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
            return builder.bitcast(first, vector.as_pointer())

        target, factors = address(into, *given[:2]), vector(None)
        for lane in range(vector.count):
            factors = builder.insert_element(factors, given[2], ir.IntType(32)(lane))
        terms = builder.fmul(factors, builder.load(address(source, *given[3:5]), align=4))
        builder.store(builder.fadd(terms, builder.load(target, align=4)) if keep.literal_value else terms, target, 4)

    return types.void(into, types.int64, into.dtype, source, types.int64, count, keep), generate


@cache
def loops(width: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """`interpolate` and `spread`, with the kernel's width compiled in. The grid is conjugate to the values."""
    lanes, pitch = 2 * width, 2 * width + 1

    @_compiled
    def interpolate(grid: np.ndarray, samples: np.ndarray, table: np.ndarray, values: np.ndarray) -> None:
        down, across, sums = np.empty(lanes, grid.dtype), np.empty(lanes, grid.dtype), np.zeros(lanes, grid.dtype)
        for sample in samples:
            for out, position, first in ((down, sample.down, 0), (across, sample.across, STEPS + 2)):
                rest, start = position - np.floor(position), (first + int(position)) * pitch + 1
                _add(out, 0, 1 - rest, table, start, lanes, False)
                _add(out, 0, rest, table, start + pitch, lanes, True)
            start = sample.row * grid.shape[1] + 2 * sample.column
            _add(sums, 0, down[0], grid, start, lanes, False)
            for j in range(1, width):
                _add(sums, 0, down[2 * j], grid, start + j * grid.shape[1], lanes, True)
            real = imaginary = grid.dtype.type(0)
            for i in range(width):
                real += across[2 * i] * sums[2 * i]
                imaginary -= across[2 * i] * sums[2 * i + 1]
            values[sample.place, 0], values[sample.place, 1] = real, sample.sign * imaginary

    @_compiled
    def spread(grid: np.ndarray, samples: np.ndarray, table: np.ndarray, values: np.ndarray, top: int) -> None:
        """`top` is the first row that `grid` holds."""
        down, run, gathered = (
            np.empty(lanes, grid.dtype),
            np.empty(lanes, grid.dtype),
            np.empty((_BLOCK, 2), grid.dtype),
        )
        for first in range(0, len(samples), _BLOCK):
            block = samples[first : first + _BLOCK]
            # In a loop of their own, these reads from all over memory overlap.
            for k, sample in enumerate(block):
                gathered[k, 0], gathered[k, 1] = values[sample.place, 0], -sample.sign * values[sample.place, 1]
            for k, sample in enumerate(block):
                rest, start = sample.down - np.floor(sample.down), int(sample.down) * pitch + 1
                _add(down, 0, 1 - rest, table, start, lanes, False)
                _add(down, 0, rest, table, start + pitch, lanes, True)
                rest, start = sample.across - np.floor(sample.across), (STEPS + 2 + int(sample.across)) * pitch
                _add(run, 0, gathered[k, 0] * (1 - rest), table, start + 1, lanes, False)
                _add(run, 0, gathered[k, 0] * rest, table, start + pitch + 1, lanes, True)
                _add(run, 0, gathered[k, 1] * (1 - rest), table, start, lanes, True)
                _add(run, 0, gathered[k, 1] * rest, table, start + pitch, lanes, True)
                start = (sample.row - top) * grid.shape[1] + 2 * sample.column
                for j in range(width):
                    _add(grid, start + j * grid.shape[1], down[2 * j], run, 0, lanes, True)

    return interpolate, spread
