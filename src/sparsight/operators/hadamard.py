"""The fast Walsh-Hadamard transform, at a camera's own patterns."""

import numpy as np
import scipy.linalg
from torch import Tensor

from sparsight.instruments.walsh import sylvester_rows
from sparsight.memory import require_memory
from sparsight.operators.base import Operator
from sparsight.operators.linear import Constant, product

# Products with Sylvester matrices up to this many bits wide beat butterflies, which are bound by memory.
_FACTOR_BITS = 6


class Hadamard(Operator):
    """`walsh` is (M, 2): each pattern's sign changes down and across. The rows are orthogonal: `A A' = HW · I`.

    Sylvester's matrix of size HW is a Kronecker product of a few small ones. Each product moves its axis to the front,
    so nothing is transposed between them.
    """

    is_complex = False

    def __init__(self, walsh: np.ndarray, shape: tuple[int, int]) -> None:
        super().__init__(shape, len(walsh))
        self._pixels = shape[0] * shape[1]
        require_memory(16 * self._pixels, f"a Hadamard transform of {shape[0]}×{shape[1]} pixels", "use fewer")
        bits = self._pixels.bit_length() - 1
        shares = np.array_split(range(bits), -(-bits // _FACTOR_BITS))
        self._factors = [Constant(scipy.linalg.hadamard(2 ** len(share), float)) for share in shares]
        self._rows = Constant(sylvester_rows(shape[0])[walsh[:, 0]] * shape[1] + sylvester_rows(shape[1])[walsh[:, 1]])

    def _transform(self, lines: Tensor) -> Tensor:
        """(B, ...) → (HW, B)."""
        for factor in self._factors:
            lines = product(factor.like(lines), lines.reshape(-1, len(factor.array)))
        return lines.view(self._pixels, -1)

    def _forward(self, images: Tensor) -> Tensor:
        return self._transform(images).T.gather(1, self._rows.like(images).expand(len(images), -1))

    def _adjoint(self, values: Tensor) -> Tensor:
        rows = self._rows.like(values).expand(len(values), -1)
        spectrum = values.new_zeros(len(values), self._pixels).scatter_(1, rows, values)
        return self._transform(spectrum).T.reshape(-1, *self.shape).contiguous()
