import numpy as np
import pytest

import sparsight as ss

SPIDER = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 32))


def full_grid(shape):
    v, u = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(side) for side in shape), indexing="ij")
    return np.stack([u.ravel(), v.ravel()], axis=1)


@pytest.mark.parametrize("shape", [(8, 8), (7, 10)])
@pytest.mark.parametrize("pick", [lambda uv: uv, lambda uv: np.vstack([uv, uv[:9]]), lambda uv: uv[uv[:, 1] <= 0]])
def test_the_pseudo_inverse_inverts_a_sampled_grid_however_often_it_is_sampled(shape, pick):
    image = np.random.default_rng(0).random(shape)
    observation = ss.simulate(ss.Interferometer(pick(full_grid(shape)), shape), image, snr=None)
    np.testing.assert_allclose(ss.reconstruct(observation, "pseudo-inverse").image, image, atol=2e-5)


@pytest.mark.parametrize("uneven", [False, True])
def test_the_dirty_image_is_the_adjoint_with_weights_of_mean_one(uneven, direct_sum, photograph):
    values = ss.simulate(SPIDER, photograph(SPIDER.shape), seed=0).values
    sigma = np.linspace(1, 4 if uneven else 1, SPIDER.count)
    weights = sigma**-2 / np.mean(sigma**-2)
    expected = ((weights * values) @ direct_sum(SPIDER.uv, SPIDER.shape).conj()).real.reshape(SPIDER.shape)
    np.testing.assert_allclose(ss.Reconstructor(SPIDER, "dirty")(values, sigma).image, expected, atol=1e-4)


def test_the_psf_is_the_mean_cosine(direct_sum):
    expected = direct_sum(SPIDER.uv, SPIDER.shape).real.mean(axis=0).reshape(SPIDER.shape) * 32
    np.testing.assert_allclose(ss.psf(SPIDER), expected, atol=1e-5)


def test_robust_weights_run_from_uniform_to_natural():
    natural, uniform = ss.psf(SPIDER), ss.psf(SPIDER, weighting="uniform")
    np.testing.assert_allclose(ss.psf(SPIDER, weighting="robust", robust=4), natural, atol=1e-4)
    np.testing.assert_allclose(ss.psf(SPIDER, weighting="robust", robust=-4), uniform, atol=1e-4)
    assert uniform[16, 18] < ss.psf(SPIDER, weighting="robust", robust=0.5)[16, 18] < natural[16, 18]
