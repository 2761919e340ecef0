import numpy as np
import pytest

import sparsight as ss

SPIDER = ss.Spider(spokes=21, shape=(24, 20))
IMAGES = np.random.default_rng(0).random((3, 24, 20)) * np.array([1, 1e-6, 1e6])[:, None, None]


@pytest.mark.parametrize("snr", [-5, 30, 60])
def test_noise_follows_each_frame_and_splits_evenly_between_the_parts(snr, direct_sum):
    clean = IMAGES.reshape(3, -1) @ direct_sum(SPIDER.uv, SPIDER.shape).T
    observation = ss.simulate(SPIDER, IMAGES, snr=snr, seed=1)
    sigma = np.linalg.norm(clean, axis=1, keepdims=True) / np.sqrt(SPIDER.count) * 10 ** (-snr / 20)
    np.testing.assert_allclose(observation.sigma, sigma, rtol=1e-5)
    noise = (observation.values - clean) / sigma
    np.testing.assert_allclose([noise.real.std(axis=1), noise.imag.std(axis=1)], np.sqrt(0.5), rtol=0.05)


def test_a_seed_fixes_the_noise_and_a_generator_carries_on():
    whole = ss.simulate(SPIDER, IMAGES, seed=3).values
    generator = np.random.default_rng(3)
    np.testing.assert_allclose(
        [ss.simulate(SPIDER, image, seed=generator).values for image in IMAGES], whole, rtol=1e-6
    )
    assert not np.allclose(ss.simulate(SPIDER, IMAGES, seed=4).values, whole)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_integer_images_are_read_as_0_to_1(dtype):
    white = ss.simulate(SPIDER, np.full(SPIDER.shape, np.iinfo(dtype).max, dtype), snr=None)
    np.testing.assert_allclose(white.values, ss.simulate(SPIDER, np.ones(SPIDER.shape), snr=np.inf).values)
    assert white.sigma == 0


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        (IMAGES[:, 1:], {}, "resize"),
        (IMAGES * [[[1]], [[np.nan]], [[1]]], {}, "image 1 has NaN"),
        (IMAGES, {"snr": np.nan}, "decibels"),
        (IMAGES, {"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_refused(images, options, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.simulate(SPIDER, images, **options)
