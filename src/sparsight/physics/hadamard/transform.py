"""The fast Walsh-Hadamard transform, at a camera's own patterns."""

import numpy as np
import scipy.linalg
from torch import Tensor

from sparsight.instruments.walsh import sylvester_rows
from sparsight.linalg.linear_maps import Constant
from sparsight.linalg.onednn import product
from sparsight.linalg.operator import Operator
from sparsight.memory import require_memory

# Products with Sylvester matrices up to this many bits wide beat butterflies, which are bound by memory.
_FACTOR_BITS = 6


class Hadamard(Operator):
    """`walsh` is (M, 2): each pattern's sign changes down and across. The rows are orthogonal: `A A' = HW · I`.

    Sylvester's matrix of size HW is a Kronecker product of a few small ones. Each product moves its axis to the front,
    so nothing is transposed between them. Each keeps only the rows that some pattern needs.
    """

    def __init__(self, walsh: np.ndarray, shape: tuple[int, int]) -> None:
        super().__init__(shape, len(walsh))
        self._pixels = shape[0] * shape[1]
        require_memory(16 * self._pixels, f"a Hadamard transform of {shape[0]}×{shape[1]} pixels", "use fewer")
        bits = self._pixels.bit_length() - 1
        shares = np.array_split(range(bits), -(-bits // _FACTOR_BITS))
        rows = sylvester_rows(shape[0])[walsh[:, 0]] * shape[1] + sylvester_rows(shape[1])[walsh[:, 1]]
        self._factors, self._size, places = [], 1, np.zeros_like(rows)
        for share in shares:
            rows, digits = np.divmod(rows, 2 ** len(share))
            used, digits = np.unique(digits, return_inverse=True)
            self._factors.append(Constant(scipy.linalg.hadamard(2 ** len(share), float)[used]))
            places, self._size = places + digits * self._size, self._size * len(used)
        self._places = Constant(places)

    def measure(self, images: Tensor) -> Tensor:
        lines = images
        for factor in self._factors:
            lines = product(factor.like(lines), lines.reshape(-1, factor.array.shape[1]))
        return lines.view(self._size, -1).T.gather(1, self._places.like(images).expand(len(images), -1))

    def back_project(self, values: Tensor) -> Tensor:
        places = self._places.like(values).expand(len(values), -1)
        lines = values.new_zeros(len(values), self._size).scatter_(1, places, values).T
        for factor in reversed(self._factors):
            lines = lines.reshape(len(factor.array), -1).T @ factor.like(lines)
        return lines.view(-1, *self.shape)
