"""Error maps, and the check on the data."""

from functools import cache

import numpy as np
import pytest
import skimage.data
from PIL import Image

import sparsight as ss

SPIDER, CAMERA = ss.Spider(spokes=21, bins=6, shape=(64, 64)), ss.SinglePixel(count=1024)
imager = cache(ss.Reconstructor)


@pytest.fixture(scope="module")
def truths():
    photographs = (getattr(skimage.data, name)() for name in ("camera", "coins", "astronaut", "chelsea"))
    return np.stack([Image.fromarray(each).convert("L").resize((64, 64)) for each in photographs]) / 255


@pytest.mark.parametrize("method", ["wiener", "wiener-net"])
@pytest.mark.parametrize(("instrument", "snr"), [(SPIDER, 30), (CAMERA, 10)], ids=["spider", "camera"])
def test_the_error_map_covers_most_pixels_and_finds_the_worst(truths, method, instrument, snr):
    result = imager(instrument, method)(ss.simulate(instrument, truths, snr, seed=0).values)
    errors = np.abs(result.image - truths).ravel()
    assert 0.83 < np.mean(errors <= 1.645 * result.std.ravel()) < 0.97
    tenths = np.array_split(errors[result.std.argsort(axis=None)], 10)
    assert np.linalg.norm(tenths[-1]) > 2 * np.linalg.norm(tenths[0])


def faulty(fault, truths):
    generator, values = np.random.default_rng(0), ss.simulate(SPIDER, truths, 30, seed=0).values
    if fault == "shuffled":
        return generator.permuted(values, axis=1)
    if fault == "layout":
        return ss.simulate(ss.Spider(spokes=21, lenslets=16, bins=9, shape=(64, 64)), truths, 30, seed=0).values
    return values * np.exp(1j * np.radians(20) * generator.normal(size=(4, 21))).repeat(72, axis=1)


@pytest.mark.parametrize("method", ["wiener", "wiener-net", "lsqr"])
@pytest.mark.parametrize("fault", ["shuffled", "layout", "phases"])
def test_data_that_the_instrument_would_not_give_draw_a_warning(truths, method, fault):
    result = imager(SPIDER, method)(np.vstack([faulty(fault, truths), ss.simulate(SPIDER, truths, 30, seed=1).values]))
    assert result.plausible.tolist() == [False] * 4 + [True] * 4
    assert "does not explain the data (check the order" in result.warnings[-1]


@pytest.mark.parametrize("snr", [5, 60, None])
@pytest.mark.parametrize("instrument", [SPIDER, CAMERA], ids=["spider", "camera"])
def test_clean_data_draw_none(truths, instrument, snr):
    observation = ss.simulate(instrument, truths, snr, seed=0)
    for given in (observation, observation.values):
        assert imager(instrument, "wiener-net")(given).warnings == ()


def test_shuffled_hadamard_readings_are_unlike_a_scene(truths):
    values = np.random.default_rng(0).permuted(ss.simulate(CAMERA, truths, 10, seed=0).values, axis=1)
    assert not imager(CAMERA, "wiener-net")(values).plausible.any()
    assert ss.Reconstructor(CAMERA, "wiener-net", check=False)(values).plausible is None


GHOST = ss.SinglePixel(patterns=np.random.default_rng(0).random((300, 64, 64)) < 0.5)
CHECKED = ["wiener-net", "wiener", "primal-dual", "twist", "lsqr", "pseudo-inverse"]


@pytest.mark.parametrize("method", CHECKED)
@pytest.mark.parametrize("instrument", [GHOST, CAMERA], ids=["ghost", "hadamard"])
def test_readings_that_are_out_of_step_draw_a_warning(truths, instrument, method):
    values = ss.simulate(instrument, truths[0], 50, seed=0).values
    result = imager(instrument, method)(np.stack([values, np.roll(values, 1), np.roll(values, -1)]))
    assert result.plausible.tolist() == [True, False, False]
    assert "readings" in result.warnings[-1] or not result.fits.all()


@pytest.mark.parametrize("method", ["wiener-net", "twist", "pseudo-inverse"])
@pytest.mark.parametrize("instrument", [SPIDER, GHOST, CAMERA], ids=["spider", "ghost", "hadamard"])
def test_pure_noise_and_blank_frames_carry_no_image(instrument, method):
    noise = np.random.default_rng(1).standard_normal((instrument.count, 2)) @ [1, 1j if instrument.is_complex else 0]
    result = imager(instrument, method)(np.stack([noise, 0 * noise]))
    assert not result.plausible.any()
    assert "only noise" in result.warnings[-1]


@pytest.mark.parametrize("method", CHECKED)
def test_a_sigma_that_is_far_too_small_draws_a_warning_on_any_coverage(method, photograph):
    array = ss.Interferometer(np.random.default_rng(0).normal(0, 0.3, (800, 2)), (24, 24))
    observation = ss.simulate(array, photograph((24, 24)), 20, seed=0)
    result = ss.reconstruct(observation, method, sigma=observation.sigma / 30)
    assert result.chi2 > 100 and result.warnings and not result.plausible


def test_what_was_not_checked_is_not_called_plausible(truths):
    values = ss.simulate(CAMERA, truths, 10, seed=0).values
    assert imager(CAMERA, "dirty")(values).plausible is None
    scenes, noise = np.random.default_rng(0).random((2, 60, 4, 4))
    frames = (scenes + noise / 5).reshape(60, -1)
    assert ss.train(pairs=(frames, scenes), method="two-step-dcan", steps=1)(frames).plausible is None


@pytest.mark.parametrize("optics", [{"taper": True}, {"smearing": True}])
def test_a_rough_transform_is_refused_with_optics_too(optics):
    with pytest.raises(ss.InputError, match="the transform's error"):
        ss.Reconstructor(ss.Spider(spokes=5, bins=2, shape=(32, 32), **optics), "wiener", kernel_width=3)


def test_a_learned_diffuser_notices_transposed_frames():
    generator = np.random.default_rng(0)
    picture = skimage.data.camera()[::2, ::2] / 255
    corners = generator.integers(0, 200, (400, 2))
    scenes = np.stack([picture[top : top + 48 : 4, left : left + 48 : 4] for top, left in corners])
    diffuser = ss.Convolution(generator.random((9, 9)) ** 4, (12, 12))
    frames = ss.simulate(diffuser, scenes, 50, seed=0).as_recorded
    learned = ss.train(pairs=(frames[20:], scenes[20:]), method="wiener-net", steps=1)
    assert learned(frames[:20]).plausible.mean() > 0.9
    assert learned(frames[:20].transpose(0, 2, 1)).plausible.mean() < 0.3
