"""The NU-Radon operator, its spokes, its projection and its pseudo-inverse."""

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
import skimage.transform
import torch

import sparsight as ss
from sparsight.errors import InputError
from sparsight.physics.fourier.projection import Detector, Projection
from sparsight.physics.fourier.spokes import Spokes
from sparsight.physics.fourier.weights import RampWeights

SPIDER = ss.Spider(spokes=11, lenslets=8, bins=4, shape=(32, 32))


def star(angles, radii):
    return np.stack([np.outer(np.cos(angles), radii).ravel(), np.outer(np.sin(angles), radii).ravel()], axis=1)


def ragged(rng, spokes, reach):
    """Shuffled rows, with any angles, either sign and uneven counts."""
    rays = [star([rng.uniform(0, 2 * np.pi)], rng.uniform(-reach, reach, rng.integers(2, 12))) for _ in range(spokes)]
    return rng.permutation(np.concatenate(rays))


def waves(uv, shape):
    """The matrix of the direct sum, (M, H, W)."""
    rows, columns = np.indices(shape)
    phase = uv[:, 0, None, None] * (columns - shape[1] // 2) + uv[:, 1, None, None] * (rows - shape[0] // 2)
    return np.exp(-1j * phase) / np.sqrt(rows.size)


def direct(uv, images):
    return np.tensordot(images, waves(uv, images.shape[-2:]), axes=([-2, -1], [1, 2]))


def radon(uv, shape, **settings):
    return ss.operator(ss.Interferometer(uv, shape), transform="radon", **settings)


def error(found, expected):
    found, expected = (part.numpy(force=True) if torch.is_tensor(part) else part for part in (found, expected))
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def blob(shape, row, column, size):
    rows, columns = np.indices(shape)
    return np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * size**2))


@pytest.mark.parametrize("seed", range(30))
def test_any_size_and_spokes_give_the_direct_sum_and_an_exact_adjoint(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(int(side) for side in rng.integers(2, [8, 50, 90][seed % 3], 2))
    uv = ragged(rng, rng.integers(1, 12), reach=rng.choice([0.3, 1.5, np.pi]))
    images = rng.standard_normal((3, *shape))
    values = rng.standard_normal((3, len(uv))) + 1j * rng.standard_normal((3, len(uv)))
    operator = radon(uv, shape)
    measured, dirty = operator(images).numpy(), operator.adjoint(values).numpy()
    assert error(measured, direct(uv, images)) < 2e-5
    assert error(dirty, np.tensordot(values, waves(uv, shape).conj(), 1).real) < 2e-5
    assert np.vdot(measured, values).real == pytest.approx(np.vdot(images, dirty), rel=1e-10)


COVERAGES = {
    "spider": (SPIDER.uv, 11),
    "opposite spokes": (ss.Spider(spokes=8, lenslets=8, bins=2).uv, 4),
    "float32": (ss.Spider(spokes=12, lenslets=8, bins=2).uv.astype(np.float32), 6),
    "six decimals": (SPIDER.uv.round(6), 11),
    "through the origin to the band edge": (star(np.arange(6) * np.pi / 6, np.linspace(-np.pi, np.pi, 9)), 6),
    "corners of the band": (star([np.pi / 4, -np.pi / 4], np.linspace(0.1, np.pi * np.sqrt(2), 9)), 2),
    "either side of the u axis": (np.array([[1, 1e-9], [2, -1e-9], [-3, 1e-9], [-0.5, -1e-9]]), 1),
    "close spokes": (star([1, 1.001], [0.5, 1, 2]), 2),
    "one ring": (ss.Spider(lenslets=2, bins=1).uv, 37),
    "only the origin": (np.zeros((3, 2)), 1),
    "a stray sample": (np.vstack([SPIDER.uv, [[0.3, 0.71]]]), 12),
}


@pytest.mark.parametrize("name", COVERAGES)
def test_spokes_are_found_and_float32_stays_accurate(name):
    uv, spokes = COVERAGES[name]
    image = np.random.default_rng(0).random((33, 47), dtype=np.float32)
    operator = radon(uv, image.shape)
    assert len(operator.spokes.angles) == spokes
    assert operator(image).dtype == torch.complex64
    assert error(operator(image), direct(uv, image)) < 2e-5


@pytest.mark.parametrize(
    ("oversampling", "width", "bound"), [(1.5, 2, 0.2), (2, 4, 2e-3), (1.125, 12, 1e-6), (2, 12, 1e-10), (4, 16, 1e-13)]
)
def test_the_kernel_sets_the_accuracy(oversampling, width, bound):
    image = np.random.default_rng(0).standard_normal((32, 32))
    operator = radon(SPIDER.uv, image.shape, oversampling=oversampling, kernel_width=width)
    assert bound / 1000 < error(operator(image), direct(SPIDER.uv, image)) < bound


def test_a_corner_pixel_of_a_large_field_keeps_its_phase():
    uv = star([0.1, 0.7, 1.3, 2.2, 3.0], np.linspace(0.2, 3, 7))
    image = np.zeros((1024, 900), np.float32)
    image[0, -1] = np.sqrt(image.size)
    operator, expected = radon(uv, image.shape), np.exp(-1j * uv @ [449, -512])
    assert error(operator(image), expected) < 3e-5
    assert operator.adjoint(expected.astype(np.complex64))[0, -1] * image[0, -1] == pytest.approx(len(uv), rel=1e-4)


def test_a_batch_equals_a_loop():
    operator = ss.operator(SPIDER, transform="radon")
    images = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0)).mT
    values = operator(images)
    assert error(values[1, 2], operator(images[1, 2].contiguous())) < 1e-6
    assert error(operator.adjoint(values)[1, 2], operator.adjoint(values[1, 2])) < 1e-6
    assert operator(images[:0]).shape == (0, 3, SPIDER.count)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    operator = radon(ragged(rng, 3, 3.0), (5, 4))
    image = torch.tensor(rng.standard_normal((5, 4)), requires_grad=True)
    assert torch.autograd.gradcheck(operator, image)
    assert torch.autograd.gradcheck(operator.adjoint, operator(image).detach().requires_grad_())


@pytest.mark.parametrize("reach", [1.0, 3.0])
def test_projections_match_scikit_image(reach):
    image, angles = blob((65, 65), 24, 38, 5), np.array([0, 0.4, 1.1, np.pi / 2, 2.5, 3.0])
    detector = Detector(angles, np.full(6, reach), image.shape, 1.5, 4)
    found = Projection(detector).project(torch.tensor(image)[None])[:, 0].numpy() * detector.kernel.taper(np.zeros(1))
    # Its angles turn the other way, as its rows run downwards.
    expected = skimage.transform.radon(image, -np.degrees(angles), circle=False).T
    bins = np.arange(expected.shape[1]) - expected.shape[1] // 2
    for cells, pitch, projection in zip(found, detector.pitches, expected, strict=True):
        positions = (np.arange(detector.length) - detector.length // 2) * pitch
        # Our pixels are points, which a detector finer than they are would resolve.
        smooth = scipy.ndimage.gaussian_filter1d(cells, 0.6 / abs(pitch))
        assert error(smooth / abs(pitch), np.interp(positions, bins, projection)) < 0.02


SCATTER = np.random.default_rng(0).uniform(-2, 2, (100, 2))


@pytest.mark.parametrize(
    "uv",
    [
        SCATTER,
        np.concatenate([SCATTER, -SCATTER, SCATTER]),
        np.stack(np.meshgrid(*2 * [np.arange(-16, 16) * np.pi / 16]), axis=-1).reshape(-1, 2),
        SPIDER.uv + np.array([0.01, 0.02]),
    ],
    ids=["scattered", "mirrored and repeated", "grid", "off centre"],
)
def test_coverage_that_is_not_radial_is_refused(uv):
    with pytest.raises(InputError, match=r"'radon' needs radial coverage.*use transform='nufft'"):
        radon(uv, (32, 32))


def test_a_job_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match=r"NU-Radon.*20,001 spokes needs .* GB.*transform='nufft'"):
        ss.operator(ss.Spider(spokes=20_001, lenslets=4, bins=1, shape=(16_384, 16_384)), transform="radon")


@pytest.mark.parametrize("method", ["dirty", "pseudo-inverse"])
def test_an_off_centre_source_lands_where_it_should(method):
    image = np.zeros((33, 47))
    image[7, 35] = 1
    observation = ss.Observation(direct(SPIDER.uv, image), ss.Interferometer(SPIDER.uv, image.shape))
    assert ss.reconstruct(observation, method, transform="radon").image.argmax() == image.argmax()


@pytest.mark.parametrize(("method", "snr"), [("dirty", 30), ("wiener", 30), ("wiener", None), ("primal-dual", 30)])
def test_methods_give_the_nuffts_image_of_a_filled_field(method, snr):
    observation = ss.simulate(SPIDER, skimage.data.camera()[::16, ::16], snr, seed=0)
    found, expected = (ss.reconstruct(observation, method, transform=name).image for name in ("radon", "nufft"))
    assert error(found, expected) < 1e-3


@pytest.mark.parametrize("shape", [(32, 32), (27, 40)])
@pytest.mark.parametrize(
    ("radii", "bound"),
    [(np.arange(-24, 25) * np.pi / 32, 0.04), (np.r_[np.linspace(0, 2.4, 60), SCATTER[:30, 0] / 2], 0.1)],
    ids=["even", "uneven"],
)
def test_the_pseudo_inverse_of_full_coverage_is_the_image_at_unit_gain(shape, radii, bound):
    uv, image = star(np.pi * (np.arange(45) / 45) ** 1.3, radii), blob(shape, 12, 19, 2)
    observation = ss.Observation(direct(uv, image), ss.Interferometer(uv, shape))
    found = ss.reconstruct(observation, "pseudo-inverse", transform="radon").image
    assert error(found, image) < bound
    assert np.vdot(found, image) == pytest.approx(np.vdot(image, image), rel=0.02)


def ramp(uv, precision):
    return RampWeights(Spokes.find(uv, (32, 32)), (32, 32))(torch.tensor(precision)[None])[0].numpy()


def test_evenly_spaced_samples_get_the_textbook_ramp():
    cells = np.arange(1, 13)
    weights = ramp(star(np.arange(9) * np.pi / 9, cells * 2 * np.pi / 32), np.ones(9 * 12))
    np.testing.assert_allclose(weights, np.tile(2 * cells * np.pi / 9, 9), rtol=1e-9)


def test_repeats_share_their_weight_by_precision():
    alone = ramp(SPIDER.uv, np.ones(SPIDER.count))
    shared = ramp(np.concatenate([SPIDER.uv, -SPIDER.uv]), np.repeat([3e-12, 1e-12], SPIDER.count))
    np.testing.assert_allclose(shared, np.concatenate([0.75 * alone, 0.25 * alone]), rtol=1e-9)


def test_spokes_do_not_stand_in_for_a_missing_wedge():
    weights = ramp(star(np.linspace(0, 1, 30), [0.5, 1.0]), np.ones(60))[::2]
    assert weights[0] / weights[15] == pytest.approx((1 / 29 + 3 * np.pi / 30) / 2 * 29)


def test_flagging_samples_and_whole_spokes_equals_deleting_them():
    rng = np.random.default_rng(0)
    values = ss.simulate(SPIDER, rng.random((2, 32, 32)), seed=0).values
    sigma, flags = rng.uniform(0.1, 1, values.shape), rng.random(values.shape) < 0.2
    flags[0, :16] = flags[1, 32:64] = True
    flagged = ss.Observation(np.where(flags, np.nan, values), SPIDER, sigma, flags)
    images = ss.reconstruct(flagged, "pseudo-inverse", transform="radon").image
    for frame, kept in enumerate(~flags):
        rest = ss.Observation(values[frame, kept], ss.Interferometer(SPIDER.uv[kept], (32, 32)), sigma[frame, kept])
        assert error(images[frame], ss.reconstruct(rest, "pseudo-inverse", transform="radon").image) < 1e-4


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu():
    images = np.random.default_rng(0).random((3, 32, 32), dtype=np.float32)
    assert error(ss.operator(SPIDER, transform="radon").cuda()(images), direct(SPIDER.uv, images)) < 2e-5
    observation = ss.simulate(SPIDER, images, seed=0)
    found, expected = (
        ss.reconstruct(observation, "pseudo-inverse", transform="radon", device=name).image for name in ("cuda", "cpu")
    )
    assert error(found, expected) < 1e-4
