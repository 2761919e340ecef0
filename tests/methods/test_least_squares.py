"""`lsqr`, `twist` and the cameras' Wiener wiener, against SciPy, cvxpy and dense solves."""

import cvxpy
import numpy as np
import pytest
import scipy.sparse.linalg
import torch

import sparsight as ss
from sparsight.physics.hadamard import wiener_filter
from sparsight.physics.hadamard.covariance import WalshCovariance
from sparsight.physics.wiener.prior import Prior

SHAPE = (8, 16)
INSTRUMENTS = {
    "hadamard": ss.SinglePixel(shape=SHAPE, count=50),
    "grey": ss.SinglePixel(shape=SHAPE, patterns="random-grey", count=60),
    "tall": ss.SinglePixel(shape=SHAPE, patterns="random-binary", count=300),
    "array": ss.Interferometer(np.random.default_rng(0).uniform(-3, 3, (30, 2)), SHAPE),
}


@pytest.fixture(params=INSTRUMENTS)
def problem(request, photograph, direct_sum):
    """An observation, with its real matrix, its real values, and each of those values' sigma."""
    instrument = INSTRUMENTS[request.param]
    observation = ss.simulate(instrument, photograph(SHAPE), 40 if request.param == "grey" else 20, seed=0)
    if not instrument.is_complex:
        return observation, instrument.matrix.reshape(instrument.count, -1), observation.values, observation.sigma
    matrix, values = direct_sum(instrument.uv, SHAPE), observation.values
    return observation, np.vstack([matrix.real, matrix.imag]), np.r_[values.real, values.imag], observation.sigma


@pytest.mark.parametrize("settings", [{}, {"damping": 2.0}, {"iterations": 2}])
def test_lsqr_equals_scipys(problem, settings):
    observation, matrix, values, _ = problem
    limits = {"damp": settings.get("damping", 0), "iter_lim": settings.get("iterations", 1000)}
    expected = scipy.sparse.linalg.lsqr(matrix.astype(float), values, atol=1e-12, btol=1e-12, **limits)[0]
    result = ss.reconstruct(observation, "lsqr", **settings)
    assert np.linalg.norm(result.image.ravel() - expected) < 0.01 * np.linalg.norm(expected)
    assert result.converged or "iterations" in settings


@pytest.mark.parametrize("penalty", ["tv", "l1"])
def test_twist_reaches_the_minimum(problem, penalty):
    observation, matrix, values, sigma = problem
    imager = ss.Reconstructor(observation.instrument, "twist", penalty=penalty)
    weight = float(imager.module.weight(torch.full((1, observation.instrument.count), float(sigma) ** -2)))
    x = cvxpy.Variable(SHAPE)
    down, across = (
        cvxpy.vstack([cvxpy.diff(x), np.zeros((1, 16))]),
        cvxpy.hstack([cvxpy.diff(x, axis=1), np.zeros((8, 1))]),
    )
    edges = cvxpy.norm(cvxpy.vstack([down.flatten("C"), across.flatten("C")]), axis=0)
    misfit = cvxpy.sum_squares((matrix @ x.flatten("C") - values) / float(sigma)) / 2
    objective = misfit + weight * cvxpy.sum(edges if penalty == "tv" else cvxpy.abs(x))
    least, result = cvxpy.Problem(cvxpy.Minimize(objective)).solve(), imager(observation)
    x.value = result.image
    assert result.converged
    assert objective.value < 1.02 * least


@pytest.mark.parametrize("noise_kind", ["even", "uneven", "flagged"])
@pytest.mark.parametrize("factorised", [True, False])
@pytest.mark.parametrize("name", ["hadamard", "grey", "tall"])
def test_a_cameras_wiener_filter_equals_a_dense_solve(name, factorised, noise_kind, monkeypatch):
    if not factorised:
        monkeypatch.setattr("sparsight.physics.matrix.MAX_ROWS", 0)
        monkeypatch.setattr("sparsight.physics.hadamard.wiener_filter._FACTORISED", 0)
    camera, generator = INSTRUMENTS[name], np.random.default_rng(1)
    wiener = camera.physics().wiener()
    basis, matrix = np.kron(*wiener.prior.bases), camera.matrix.reshape(camera.count, -1)
    covariance = basis.T * wiener.prior.spectrum.ravel() @ basis
    noise = 0.3 * (generator.uniform(0.3, 9, (1, camera.count)) if noise_kind == "uneven" else np.ones((1, 1)))
    good = generator.random(camera.count) > (0.2 if noise_kind == "flagged" else -1)
    values = matrix @ generator.multivariate_normal(np.zeros(len(covariance)), covariance, method="eigh")
    gram = matrix[good] @ covariance @ matrix[good].T + np.diag(np.broadcast_to(noise[0], good.shape)[good])
    expected = covariance @ matrix[good].T @ np.linalg.solve(gram, values[good])
    flags = torch.tensor(good[None]).float() if noise_kind == "flagged" else None
    found, _ = wiener(torch.tensor(values[None]).float(), torch.tensor(noise).float(), flags)
    assert np.linalg.norm(found.numpy().ravel() - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("shape", "count"), [((16, 16), 7), ((16, 16), 64), ((16, 16), 100), ((8, 32), 256), ((32, 4), 37)]
)
@pytest.mark.parametrize("patterns", ["russian-doll", "cake-cutting", "natural"])
def test_the_covariance_on_the_coarse_grid_is_the_full_one(patterns, shape, count):
    camera, prior = ss.SinglePixel(shape=shape, count=count, patterns=patterns), Prior(shape, (np.pi, np.pi))
    covariance, rows = WalshCovariance(camera.walsh, shape, prior), camera.matrix.reshape(count, -1)
    root = rows @ np.kron(*prior.bases).T * prior.spectrum.ravel() ** 0.5
    np.testing.assert_allclose(covariance(torch.eye(count).double()), root @ root.T, atol=1e-7)
    product = covariance.inverse(torch.tensor(root @ root.T + 0.5 * np.eye(count)), torch.full((count, 1), 0.5))
    assert np.allclose(product, np.eye(count), atol=1e-6) == covariance.complete


@pytest.mark.parametrize("patterns", ["russian-doll", "cake-cutting", "zig-zag", "natural"])
def test_wiener_needs_few_iterations_on_a_large_camera(patterns, photograph, monkeypatch):
    monkeypatch.setattr(wiener_filter, "_ITERATIONS", 40)
    camera = ss.SinglePixel(shape=(128, 128), count=3000, patterns=patterns)
    assert ss.reconstruct(ss.simulate(camera, photograph(camera.shape), 40, seed=0), "wiener").converged
