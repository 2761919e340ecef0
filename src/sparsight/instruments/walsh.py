"""Walsh functions, and the orders in which a camera shows their products.

`w_k` is the Walsh function with k sign changes that starts at +1. Pattern (a, b) is `P[r, c] = w_a[r] w_b[c]`.
"""

from functools import lru_cache
from typing import Literal, get_args

import numpy as np

Ordering = Literal["russian-doll", "natural", "sequency", "cake-cutting", "zig-zag"]
ORDERINGS: tuple[str, ...] = get_args(Ordering)


def sylvester_rows(side: int) -> np.ndarray:
    """For each k, the row of Sylvester's matrix that is `w_k`: k's Gray code, with its bits reversed."""
    gray, bits = np.arange(side) ^ (np.arange(side) >> 1), side.bit_length() - 1
    return sum(((gray >> bit) & 1) << (bits - 1 - bit) for bit in range(bits)) + np.zeros(side, int)


def walsh_functions(orders: np.ndarray, side: int) -> np.ndarray:
    """`w_k` for each k in `orders`, (n, side), as ±1 in int8."""
    return 1 - 2 * (np.bitwise_count(sylvester_rows(side)[orders, None] & np.arange(side)) & 1).astype(np.int8)


def from_natural(rows: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The (a, b) of rows of the HW × HW Sylvester matrix, each laid out row by row."""
    parts = np.divmod(rows, shape[1])
    return np.stack([np.argsort(sylvester_rows(side))[part] for side, part in zip(shape, parts, strict=True)], axis=1)


@lru_cache(maxsize=4)
def ordering(name: str, shape: tuple[int, int]) -> np.ndarray:
    """Every pattern's (a, b), (HW, 2), in the order shown. Ties go to the smaller a."""
    a, b = np.indices(shape).reshape(2, -1)
    blocks = (a + 1) * (b + 1)
    if name == "russian-doll":
        level = np.frexp(np.maximum(a, b))[1]
        half = 2**level // 2
        group = np.where(a < half, 0, np.where(b < half, 1, 2))
        keys = [np.where(group == 1, b, a), blocks, 3 * level + group]
    elif name == "natural":
        keys = [sylvester_rows(shape[0])[a] * shape[1] + sylvester_rows(shape[1])[b]]
    elif name == "sequency":
        # A row with an odd number of sign changes ends at −1, so it also changes sign where `w_a` does not.
        keys = [b * shape[0] + np.where(b % 2, shape[0] - 1 - a, a)]
    else:
        keys = [blocks if name == "cake-cutting" else a + b]
    pairs = np.stack([a, b], axis=1)[np.lexsort(keys)]
    pairs.flags.writeable = False
    return pairs
