import numpy as np
import pytest
import scipy.ndimage
import scipy.optimize
import scipy.signal

import sparsight as ss
from sparsight.metrics import psnr

SHAPE = (64, 80)


@pytest.fixture(scope="module")
def diffuser():
    """Bright spots over the middle of the sensor."""
    generator = np.random.default_rng(0)
    spots = scipy.ndimage.gaussian_filter((generator.random((40, 50)) < 0.03) * 1.0, 0.7)
    return np.pad(spots / spots.sum(), ((12, 12), (15, 15)))


@pytest.fixture(scope="module")
def on_black(photograph):
    rows, columns = np.indices(SHAPE)
    return photograph(SHAPE) * (np.hypot(rows - 32, columns - 40) < 18)


def inexact_frame(scene, psf):
    """Vignetting and stray light, which the point spread function knows nothing of."""
    rows, columns = np.indices(SHAPE)
    frame = scipy.signal.fftconvolve(scene, psf, "same") * (1 - 0.3 * np.hypot(rows - 32, columns - 40) ** 2 / 50**2)
    return frame + frame.mean() * (0.02 + 0.005 * np.random.default_rng(0).standard_normal(SHAPE))


def test_an_inexact_diffuser_gets_a_non_negative_image_by_default_and_a_note(diffuser, on_black):
    lens, frame = ss.Convolution(diffuser), inexact_frame(on_black, diffuser)
    result, linear = ss.Reconstructor(lens)(frame), ss.Reconstructor(lens, "wiener")(frame)
    assert result.image.min() == 0
    assert psnr(result.image, on_black) > psnr(linear.image, on_black) + 2
    assert "non-negative" in result.notes[0]
    assert not result.plausible


@pytest.mark.parametrize("snr", [30, None])
@pytest.mark.parametrize("offset", [0, -0.4])
def test_exact_data_keep_the_networks_even_for_a_scene_with_both_signs(snr, offset, diffuser, photograph):
    lens, scene = ss.Convolution(diffuser), photograph(SHAPE) + offset
    values = ss.simulate(lens, scene, snr, seed=0).values
    result = ss.Reconstructor(lens)(values)
    assert result.notes is None
    assert psnr(result.image, scene) > psnr(ss.Reconstructor(lens, "wiener")(values).image, scene) - 0.2


def test_each_frame_of_a_batch_is_judged_alone(diffuser, on_black, photograph):
    imager = ss.Reconstructor(lens := ss.Convolution(diffuser))
    frames = np.stack([inexact_frame(on_black, diffuser), ss.simulate(lens, photograph(SHAPE), seed=0).as_recorded])
    np.testing.assert_allclose(imager(frames).image, [imager(frame).image for frame in frames], atol=0.02)


def test_the_constrained_image_has_the_points_that_non_negative_least_squares_finds(diffuser):
    lens, scene = ss.Convolution(diffuser[22:42, 30:50], (16, 16)), np.zeros((16, 16))
    scene[4, 5], scene[10, 12] = 1, 0.5
    observation = ss.simulate(lens, scene, 50, seed=0)
    matrix = ss.operator(lens)(np.eye(256).reshape(-1, 16, 16)).numpy().T
    expected = scipy.optimize.nnls(matrix, observation.values.astype(float))[0].reshape(16, 16)
    assert np.abs(ss.reconstruct(observation, "wiener", nonnegative=True).image - expected).max() < 0.1


def test_other_instruments_refuse_the_setting():
    with pytest.raises(ss.InputError, match="nonnegative is a setting for a convolution"):
        ss.Reconstructor(ss.SinglePixel(shape=(8, 8)), "wiener", nonnegative=True)


def test_the_general_weights_beat_wiener_on_a_blur(photograph):
    kernel = scipy.ndimage.gaussian_filter(np.pad([[1.0]], 5), 1.5)
    lens, scene = ss.Convolution(kernel, (96, 96)), photograph((96, 96))
    values = ss.simulate(lens, scene, 30, seed=0).values
    learned, linear = (ss.Reconstructor(lens, method)(values) for method in (None, "wiener"))
    assert psnr(learned.image, scene) > psnr(linear.image, scene) + 1
    assert 0.85 < np.mean(np.abs(learned.image - scene) < 1.645 * learned.std) < 0.97


def test_hot_pixels_behind_a_diffuser_are_left_out(diffuser, on_black):
    frame, hot = inexact_frame(on_black, diffuser), np.zeros(SHAPE, bool)
    hot[[5, 30, 50], [70, 41, 12]] = True
    result = ss.Reconstructor(ss.Convolution(diffuser))(frame + hot * 3 * frame.max())
    np.testing.assert_array_equal(result.outliers.reshape(SHAPE), hot)
