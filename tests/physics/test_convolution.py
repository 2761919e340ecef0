"""`Convolution`, against SciPy."""

import numpy as np
import pytest
from scipy.signal import correlate, fftconvolve

import sparsight as ss
from sparsight.instruments.limits import GAIN_RANGE
from sparsight.methods.table import METHODS

SHAPE = (15, 20)
PSF = np.random.default_rng(0).random((3, 4)) ** 4


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("shape", [SHAPE, (2, 2)])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (1, 6), (5, 7), (4, 7), SHAPE, (16, 21), (64, 45), (3, 80)])
def test_a_frame_is_scipys_convolution(size, shape):
    random = np.random.default_rng(0)
    psf, image = random.standard_normal(size), random.random(shape)
    frame = ss.simulate(ss.Convolution(psf, shape), image, snr=None).as_recorded
    assert error(frame, fftconvolve(image, psf, "same")) < 1e-5


def test_the_adjoint_is_the_correlation(photograph):
    psf, frame = PSF[:, :3], photograph(SHAPE)
    found = ss.operator(ss.Convolution(psf, SHAPE)).adjoint(frame.ravel())
    assert error(found.numpy(), correlate(frame, psf, "same")) < 1e-5


def test_the_shape_defaults_to_that_of_the_psf():
    assert ss.Convolution(PSF).shape == PSF.shape


@pytest.mark.parametrize("leading", [(), (2,)])
def test_frames_sigmas_and_flags_may_be_pictures(leading, photograph):
    lens, random = ss.Convolution(PSF, SHAPE), np.random.default_rng(0)
    sigma, flags = random.uniform(0.01, 0.03, SHAPE), random.random(SHAPE) < 0.1
    frames = fftconvolve(photograph(SHAPE), PSF, "same") + sigma * random.standard_normal((*leading, *SHAPE))
    frames[..., flags] = np.nan
    imager = ss.Reconstructor(lens, "wiener")
    expected = imager(frames.reshape(*leading, -1), sigma.ravel(), flags.ravel()).image
    assert error(expected, np.broadcast_to(photograph(SHAPE), frames.shape)) < 0.2
    for found in (
        imager(frames, sigma, flags),
        imager(np.ma.masked_invalid(frames), sigma),
        imager(ss.Observation(frames, lens, sigma, flags)),
        imager(ss.Observation(np.nan_to_num(frames), lens), sigma, flags),
    ):
        assert error(found.image, expected) < 2e-3


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if not method.tied])
def test_a_psf_in_any_unit_gives_the_same_image(method, photograph):
    psf, found = np.array([[0, 1, 0], [1, 10, 2], [0, 1, 1]]) / 16, []
    lowest = GAIN_RANGE[0]
    for gain in (1, 1.01 * lowest, 0.99 * GAIN_RANGE[1]):
        lens = ss.Convolution(gain * psf, SHAPE)
        result = ss.Reconstructor(lens, method)(ss.simulate(lens, photograph(SHAPE), seed=0).values)
        assert not result.warnings
        found.append(result.image / gain**2 if method == "dirty" else result.image)
    assert max(error(each, found[0]) for each in found) < 0.01


def test_a_large_psf_may_be_in_raw_counts():
    assert ss.Convolution(np.full((1000, 1000), 60_000, np.uint16)).psf.max() == 60_000


@pytest.mark.parametrize(
    ("psf", "cause"),
    [
        (None, "missing"),
        (np.ones(5), "one grey picture"),
        (np.ones((5, 5, 3)), "one grey picture"),
        (np.zeros((5, 5)), "sum to 0"),
        (np.full((5, 5), 1e20), "scale it"),
        (np.full((5, 5), np.nan), "NaN"),
        (np.ones((5, 5), complex), "real numbers"),
    ],
)
def test_a_bad_psf_is_refused(psf, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.Convolution(psf, SHAPE)
