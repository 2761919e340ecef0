"""What a subclass of `Operator` gets for writing only `measure`."""

import numpy as np
import pytest
import torch

import sparsight as ss

RANDOM = np.random.default_rng(0)
REAL = RANDOM.standard_normal((12, 20))
COMPLEX = RANDOM.standard_normal((7, 12)) + 1j * RANDOM.standard_normal((7, 12))


class Matrix(ss.Operator):
    def __init__(self, matrix, shape):
        super().__init__(shape, len(matrix), np.iscomplexobj(matrix))
        self.matrix = torch.tensor(matrix)

    def measure(self, images):
        rows = images.flatten(1).to(images.dtype.to_complex() if self.is_complex else images.dtype)
        return rows @ self.matrix.to(rows).T


FIRST, SECOND = Matrix(REAL, (4, 5)), Matrix(COMPLEX, (3, 4))
every_operator = pytest.mark.parametrize(
    ("operator", "matrix"), [(FIRST, REAL), (SECOND, COMPLEX), (SECOND @ FIRST, COMPLEX @ REAL)]
)


@every_operator
@pytest.mark.parametrize("leading", [(), (0,), (2, 3)])
def test_forward_adjoint_and_normal_are_the_matrixs(operator, matrix, leading):
    rows, weights = RANDOM.random((*leading, matrix.shape[1])), RANDOM.random(len(matrix))
    images, values = rows.reshape(*leading, *operator.shape), rows @ matrix.T
    np.testing.assert_allclose(operator(images).numpy(), values)
    for found, weighted in (
        (operator.adjoint(values), values),
        (operator.normal(images), values),
        (operator.normal(images, weights), weights * values),
    ):
        np.testing.assert_allclose(found.numpy(), (weighted @ matrix.conj()).real.reshape(images.shape))


@every_operator
def test_gradients_match_finite_differences(operator, matrix):
    image = torch.tensor(RANDOM.random(operator.shape), requires_grad=True)
    assert torch.autograd.gradcheck(operator.normal, image)
    assert torch.autograd.gradgradcheck(operator, image)


def test_the_adjoint_works_in_inference_mode_and_keeps_the_precision():
    with torch.inference_mode():
        assert SECOND.normal(torch.ones(3, 4), torch.ones(7, dtype=torch.float64)).dtype == torch.float32


class Unflattened(ss.Operator):
    def measure(self, images):
        return images


class Spectrum(ss.Operator):
    def measure(self, images):
        return torch.fft.fft2(images).flatten(1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: FIRST(np.ones((5, 4))), r"shape \(4, 5\)"),
        (lambda: FIRST.adjoint(np.ones(11)), "12 values"),
        (lambda: FIRST.adjoint(np.ones(12, complex)), "real values"),
        (lambda: FIRST @ SECOND, "on the right of @"),
        (lambda: Unflattened((4, 5), 20)(np.ones((4, 5))), r"return \(B, count\)"),
        (lambda: Spectrum((4, 5), 20)(np.ones((4, 5))), "is_complex is False"),
    ],
)
def test_a_misfit_is_refused(call, cause):
    with pytest.raises(ss.InputError, match=cause):
        call()
