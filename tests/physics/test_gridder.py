import numpy as np
import pytest
import torch

import sparsight as ss
from sparsight.methods.primal_dual import problem
from sparsight.physics.fourier import nufft
from sparsight.physics.fourier.gridder import Gridder


@pytest.mark.parametrize(("shape", "threads"), [((33, 47), 1), ((4, 2), 3), ((200, 64), 2)])
def test_both_directions_equal_the_direct_sum(direct_sum, monkeypatch, shape, threads):
    monkeypatch.setattr("sparsight.physics.fourier.gridder._PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    generator = np.random.default_rng(0)
    uv = generator.uniform(-np.pi, np.pi, (300, 2))
    uv[:5] = [[0, 0], [np.pi, -np.pi], [-0.0, 1], [-np.pi, np.pi], [1, 0]]
    operator, matrix = Gridder(uv, shape, 1.5, 8), direct_sum(uv, shape)
    images, values = generator.normal(size=(2, *shape)), generator.normal(size=(2, 300, 2)) @ [1, 1j]
    for found, exact in (
        (operator(images.astype("f4")), images.reshape(2, -1) @ matrix.T),
        (operator.adjoint(values.astype("c8")).flatten(1), (values @ matrix.conj()).real),
    ):
        assert np.linalg.norm(found.numpy() - exact) < 1e-5 * np.linalg.norm(exact)


def test_the_gradient_is_the_adjoint():
    operator = Gridder(np.random.default_rng(0).uniform(-3, 3, (9, 2)), (3, 4), 2, 6)
    assert torch.autograd.gradcheck(operator, torch.rand(3, 4, dtype=torch.float64, requires_grad=True))


def test_many_samples_give_the_same_image_without_the_operator_in_the_loop(monkeypatch):
    generator = np.random.default_rng(0)
    array = ss.Interferometer(generator.normal(0, 0.5, (3000, 2)), (32, 41))
    sky = np.zeros((2, 32, 41))
    sky[:, 8:14, 20:30], sky[1, 25, 5] = 1, 6
    observation = ss.simulate(array, sky, snr=10, seed=0)
    observation.sigma = observation.sigma * generator.uniform(0.8, 1.3, 3000)
    observation.flags = generator.random((2, 3000)) < 0.1
    usual = ss.reconstruct(observation, tolerance=1e-3)

    monkeypatch.setattr(problem, "_MANY_SAMPLES", 1000)
    monkeypatch.setattr(nufft, "_MANY_SAMPLES", 1000)
    imager, calls = ss.Reconstructor(array, tolerance=1e-3), []
    assert isinstance(imager.operator, Gridder)
    imager.operator.register_forward_hook(lambda *_: calls.append(1))
    found = imager(observation)
    assert found.converged.all()
    assert np.linalg.norm(found.image - usual.image) < 0.02 * np.linalg.norm(usual.image)
    assert len(calls) < 10
