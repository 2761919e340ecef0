"""What holds for every method that is given a camera's patterns."""

from functools import cache

import numpy as np
import pytest

import sparsight as ss
from sparsight.metrics import rmse

CAMERAS = {
    "hadamard": ss.SinglePixel(shape=(16, 32), count=200),
    "grey": ss.SinglePixel(shape=(15, 22), patterns="random-grey", count=200),
}
METHODS = ["pseudo-inverse", "lsqr", "twist", "primal-dual", "wiener", "wiener-net"]
every_method = pytest.mark.parametrize("method", METHODS)
imager = cache(ss.Reconstructor)


@pytest.fixture(params=CAMERAS)
def lab(request, photograph):
    camera = CAMERAS[request.param]
    truths = np.stack([photograph(camera.shape), photograph(camera.shape)[::-1] ** 2])
    return camera, truths, ss.simulate(camera, truths, 50 if request.param == "grey" else 15, seed=0)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@every_method
def test_images_beat_a_flat_one_at_any_scale_and_in_any_batch(method, lab):
    camera, truths, observation = lab
    result = imager(camera, method)(observation.values)
    assert result.converged.all()
    assert (rmse(result.image, truths) < 0.7 * truths.std(axis=(1, 2))).all()
    for factor in (1e-20, 1e20):
        assert (
            error(imager(camera, method)(observation.values[1].astype(float) * factor).image / factor, result.image[1])
            < 5e-3
        )
    assert not imager(camera, method)(np.zeros(camera.count)).image.any()


@pytest.mark.parametrize("method", ["dirty", *METHODS])
def test_what_lies_under_a_flag_does_not_matter(method, lab):
    camera, _, observation = lab
    flags = np.arange(camera.count) % 7 == 3
    first, second = (
        imager(camera, method)(np.where(flags, each, observation.values[0]), flags=flags) for each in (np.nan, 1e9)
    )
    np.testing.assert_array_equal(first.image, second.image)
    assert np.isfinite(first.image).all()


def test_detector_counts_equal_floats():
    camera = CAMERAS["hadamard"]
    counts = np.random.default_rng(0).integers(-3000, 3000, camera.count)
    images = [imager(camera, "wiener")(counts.astype(kind)).image for kind in (">i2", np.int64, np.float32)]
    np.testing.assert_array_equal(images[0], images[1])
    np.testing.assert_array_equal(images[0], images[2])


@pytest.mark.parametrize(
    ("side", "count", "snr"), [(64, 1024, -5), (64, 1024, 10), (32, 300, 0), (128, 2000, 5), (64, 1, 9)]
)
def test_shipped_wiener_net_beats_wiener_and_finds_the_noise(side, count, snr, photograph):
    camera, truth = ss.SinglePixel(shape=(side, side), count=count), photograph((side, side))
    observation = ss.simulate(camera, truth, snr, seed=0)
    learned, linear = (ss.Reconstructor(camera, method)(observation.values) for method in (None, "wiener"))
    assert learned.method == "wiener-net"
    assert rmse(learned.image, truth) < (0.97 if count > 1 else 1.3) * rmse(linear.image, truth)
    assert count == 1 or learned.sigma == pytest.approx(observation.sigma, rel=0.45)


@pytest.mark.parametrize("method", ["lsqr", "wiener", "wiener-net"])
def test_a_whole_basis_without_noise_gives_the_scene(method, photograph):
    truth = photograph((32, 32))
    assert rmse(ss.reconstruct(ss.simulate(ss.SinglePixel(shape=(32, 32)), truth, None), method).image, truth) < 2e-3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda camera: ss.Reconstructor(camera, "gunet"), "interferometers only"),
        (lambda camera: ss.Reconstructor(camera, "unet"), "sparsight train"),
        (lambda camera: ss.Reconstructor(camera, "two-step"), "sparsight train"),
        (lambda camera: ss.Reconstructor(camera, transform="radon"), "interferometers only"),
        (lambda camera: ss.Reconstructor(camera, "dirty", weighting="uniform"), "interferometers only"),
        (lambda camera: ss.Reconstructor(camera, model=ss.load("natural").model), "another kind of instrument"),
        (lambda camera: ss.Reconstructor(camera)(np.ones(camera.count, complex)), "are complex"),
        (lambda camera: ss.operator(camera).adjoint(np.ones(camera.count, complex)), "real values"),
        (lambda camera: ss.operator(camera, scale=1), "only an interferometer"),
        (lambda camera: ss.psf(camera), "only an interferometer"),
    ],
)
def test_what_does_not_suit_a_camera_is_refused(call, cause):
    with pytest.raises(ss.InputError, match=cause):
        call(CAMERAS["hadamard"])


@every_method
@pytest.mark.parametrize("peak", [1e-5, 65535])
def test_the_patterns_units_do_not_matter(method, peak, photograph):
    camera = CAMERAS["grey"]
    values = ss.simulate(camera, photograph(camera.shape), 50, seed=0).values
    scaled = ss.Reconstructor(ss.SinglePixel(patterns=camera.matrix * peak), method)(values * peak)
    assert error(scaled.image, imager(camera, method)(values).image) < 5e-3


@pytest.mark.parametrize("snr", [10, -5])
def test_data_that_noise_drowns_give_about_the_flat_image(photograph, snr):
    camera = CAMERAS["grey"]
    truths = np.stack([photograph(camera.shape)] * 8)
    found = imager(camera, "wiener")(ss.simulate(camera, truths, snr, seed=0).values).image
    assert rmse(found, truths).max() < 1.25 * truths.std()


@pytest.mark.parametrize(
    ("camera", "method"),
    [(ss.SinglePixel(shape=(16, 16)), "wiener"), (ss.SinglePixel(shape=(16, 16)), "wiener-net")]
    + [(ss.SinglePixel(shape=(16, 16), patterns=p, count=90), "primal-dual") for p in ("random-binary", "random-grey")],
)
def test_bright_points_are_not_taken_for_noise(camera, method):
    truth = np.zeros((16, 16))
    truth[[3, 8, 12], [4, 13, 7]] = 1, 0.8, 0.6
    observation = ss.simulate(camera, truth, 30, seed=0)
    result = imager(camera, method)(observation.values)
    assert result.sigma == pytest.approx(observation.sigma, rel=0.3)
    assert np.abs(result.image - truth).max() < 0.15


@pytest.mark.parametrize("patterns", ["russian-doll", "random-binary"])
def test_a_flag_barely_moves_the_noise_estimate_and_leaves_other_frames_alone(photograph, patterns):
    camera = ss.SinglePixel(shape=(32, 32), patterns=patterns, count=128)
    values = ss.simulate(camera, np.stack([photograph((32, 32))] * 4), -5, seed=0).values
    flags = np.zeros(values.shape, bool)
    flags[3, 40] = True
    clean, flagged = (imager(camera, "wiener")(values, flags=each).sigma for each in (None, flags))
    assert flagged[:3] == pytest.approx(clean[:3], rel=1e-3)
    assert flagged[3] == pytest.approx(clean[3], rel=0.2)
