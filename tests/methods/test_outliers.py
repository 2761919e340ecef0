"""Outliers and offsets are found, left out and reported, and clean data lose nothing."""

from functools import cache

import numpy as np
import pytest

import sparsight as ss
from sparsight.metrics import psnr

SHAPE = (32, 32)
RANDOM = np.random.default_rng(0)
_phases = 2 * np.pi * np.tensordot(np.argwhere(np.ones((6, 11))) - (0, 5), np.indices(SHAPE) / 32, 1)
INSTRUMENTS = {
    "spider": ss.Spider(spokes=15, bins=6, shape=SHAPE),
    "hadamard": ss.SinglePixel(shape=SHAPE, count=256),
    "binary": ss.SinglePixel(patterns=RANDOM.random((400, *SHAPE)) < 0.5),
    "sinusoids": ss.SinglePixel(patterns=np.concatenate([np.cos(_phases + k * np.pi / 2) + 1 for k in range(4)]) / 2),
    "custom": ss.Custom(RANDOM.standard_normal((400, *SHAPE))),
    "blur": ss.Convolution(np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256, SHAPE),
}
ARRAY = ss.Interferometer(RANDOM.normal(0, 0.7, (1500, 2)).clip(-3, 3), (64, 64))
METHODS = ["wiener-net", "wiener", "primal-dual", "twist", "lsqr", "pseudo-inverse"]


@cache
def imager(name, method=None):
    return ss.Reconstructor(INSTRUMENTS[name], method)


def stars(count, seed):
    generator, sky = np.random.default_rng(seed), np.zeros((64, 64))
    sky[tuple(generator.integers(2, 62, (2, count)))] = generator.uniform(0.1, 1, count)
    return sky


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, method) for name in ("spider", "hadamard", "binary") for method in METHODS]
    + [(name, method) for name in ("custom", "blur") for method in METHODS[:2]],
)
def test_spikes_give_the_image_that_flagging_them_gives(name, method, photograph):
    values = ss.simulate(INSTRUMENTS[name], photograph(SHAPE), 35, seed=0).values
    spikes = np.isin(np.arange(len(values)), [101, 170, 231])
    result = imager(name, method)(values + spikes * 15 * np.abs(values).mean())
    np.testing.assert_array_equal(result.outliers, spikes)
    np.testing.assert_allclose(result.image, imager(name, method)(values, flags=spikes).image, atol=1e-3)
    assert result.notes == ("left out 3 of the samples as outliers, in 1 of 1 frames",)
    assert result.plausible


@pytest.mark.parametrize("size", [1e2, 1e5, -9.9e37])
@pytest.mark.parametrize("given", [False, True])
def test_a_spike_of_any_size_changes_no_other_frame(size, given, photograph):
    observation = ss.simulate(INSTRUMENTS["custom"], np.stack([photograph(SHAPE)] * 3), 30, seed=0)
    values, sigma = observation.values.copy(), observation.sigma if given else None
    values[1, 7] = size
    result, clean = (imager("custom", "wiener")(each, sigma) for each in (values, observation.values))
    assert np.argwhere(result.outliers).tolist() == [[1, 7]]
    np.testing.assert_allclose(result.image[::2], clean.image[::2], atol=1e-5)
    assert psnr(result.image[1], photograph(SHAPE)) > psnr(clean.image[1], photograph(SHAPE)) - 0.2


def unusual_scenes():
    rows, columns = np.indices(SHAPE)
    return [columns // 4 % 2, (rows // 8 + columns // 8) % 2, rows > 15, stars(30, 0)[:32, :32], rows * 0 + 1]


@pytest.mark.parametrize("snr", [10, 40, None])
@pytest.mark.parametrize("name", INSTRUMENTS)
def test_clean_data_are_left_as_they_are(name, snr, photograph):
    scenes = np.stack([photograph(SHAPE), *unusual_scenes()])
    observation = ss.simulate(INSTRUMENTS[name], scenes, snr, seed=0)
    result = imager(name, "wiener")(observation)
    assert not result.outliers.any() and not result.offset.any() and result.notes is None
    np.testing.assert_array_equal(result.image, ss.reconstruct(observation, "wiener", check=False).image)


@pytest.mark.parametrize("method", [None, "wiener", "lsqr"])
@pytest.mark.parametrize("name", ["binary", "sinusoids"])
def test_ambient_light_is_fitted_with_the_image(name, method, photograph):
    scene = photograph(SHAPE)
    values = ss.simulate(INSTRUMENTS[name], scene, 55, seed=0).values
    lit, dark = (imager(name, method)(values + share * values.mean()) for share in (0.1, 0))
    assert lit.offset == pytest.approx(0.1 * values.mean(), rel=0.15)
    assert "ambient light" in lit.notes[0]
    assert psnr(lit.image, scene) > psnr(dark.image, scene) - 0.2


@pytest.mark.parametrize("size", [30, 1e4])
def test_a_spike_does_not_dim_a_star_field(size):
    observation = ss.simulate(ARRAY, sky := stars(8, 1), 30, seed=0)
    values = observation.values + size * observation.sigma * (np.arange(1500) == 700)
    result = ss.Reconstructor(ARRAY)(values, observation.sigma)
    assert np.flatnonzero(result.outliers).tolist() == [700]
    assert np.linalg.norm(result.image - sky) < 0.1 * np.linalg.norm(sky)


def test_a_crowded_star_field_stays_sharp():
    result = ss.reconstruct(ss.simulate(ARRAY, sky := stars(25, 2), 30, seed=0))
    assert result.chi2 > 1.15
    assert np.linalg.norm(result.image - sky) < 0.15 * np.linalg.norm(sky)


def test_the_default_tells_a_filled_field_from_an_empty_sky(photograph):
    observation = ss.simulate(ARRAY, np.stack([photograph((64, 64)), stars(8, 1)]), 5, seed=0)
    default, sparse, linear = (ss.reconstruct(observation, method) for method in (None, "primal-dual", "wiener"))
    np.testing.assert_allclose(default.image, [linear.image[0].clip(0), sparse.image[1]], atol=0.01)
    assert "fills the field" in default.notes[0] and sparse.notes is None


@pytest.mark.parametrize("count", [1024, 4096])
def test_fences_gratings_and_ramps_are_not_taken_for_spikes(count, photograph):
    rows, columns = np.indices((64, 64))
    radii, photo = np.hypot(rows - 31.5, columns - 31.5), photograph((64, 64))
    fringes = np.exp(-(radii**2) / 500) * np.cos(columns / 2) ** 2
    barcode = np.tile(np.random.default_rng(0).integers(0, 2, 32).repeat(2), (64, 1))
    corner = (rows + columns == 0) * 1.0
    scenes = [(radii < 30) * (columns // 4 % 2), photo * (columns % 8 > 1), fringes, columns / 63, barcode, corner]
    result = ss.reconstruct(ss.simulate(ss.SinglePixel(count=count), np.stack(scenes), 40, seed=0), "wiener")
    assert result.notes is None


@pytest.mark.parametrize("spike", [1e4, 9.9e37])
def test_a_burst_of_overloads_is_left_out_of_a_complete_scan(spike, photograph):
    camera, burst = ss.SinglePixel(shape=SHAPE), np.arange(1024) // 10 == 30
    values = ss.simulate(camera, photograph(SHAPE), 40, seed=0).values + spike * burst
    np.testing.assert_array_equal(ss.Reconstructor(camera, "wiener")(values).outliers, burst)


def test_the_restored_image_leaves_the_outliers_out_too():
    clean = ss.simulate(ARRAY, stars(4, 1), 30, seed=0)
    spiked = ss.Observation(clean.values + 1e5 * clean.sigma * (np.arange(1500) == 700), ARRAY, clean.sigma)
    found, expected = (ss.restore(each, ss.reconstruct(each)).restored for each in (spiked, clean))
    np.testing.assert_allclose(found, expected, atol=0.02 * expected.max())
