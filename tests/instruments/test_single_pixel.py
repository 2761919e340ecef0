"""Patterns and their operators, against SciPy's Hadamard matrices and direct sums."""

import numpy as np
import pytest
import scipy.linalg
import torch

import sparsight as ss
from sparsight.instruments.identity import differences
from sparsight.instruments.walsh import ORDERINGS

GREY = np.random.default_rng(0).random((7, 5, 3))
CAMERAS = {
    **{name: ss.SinglePixel(shape=(8, 16), patterns=name, count=77) for name in ORDERINGS},
    "tall": ss.SinglePixel(shape=(128, 2), count=3),
    "own order": ss.SinglePixel(shape=(4, 8), order=[9, 0, 31]),
    "binary": ss.SinglePixel(shape=(5, 7), patterns="random-binary", count=50),
    "own matrix": ss.SinglePixel(patterns=GREY),
    "mismatched": ss.SinglePixel(shape=(8, 8), count=20, inverted=0.1, perturbation=0.2),
}
every_camera = pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)


def changes(patterns, axis):
    return (np.diff(patterns, axis=axis) != 0).sum(axis=axis)


def test_russian_doll_starts_as_published():
    patterns = ss.SinglePixel(shape=(8, 8), count=16).matrix
    found = " ".join(f"{a}{b}" for a, b in zip(changes(patterns, 1)[:, 0], changes(patterns, 2)[:, 0], strict=True))
    assert found == "00 01 10 11 02 03 12 13 20 30 21 31 22 23 32 33"


@pytest.mark.parametrize("grid", [(1, 1), (2, 2), (2, 4), (4, 4), (8, 16), (16, 16)])
def test_russian_doll_prefixes_give_block_means(grid):
    image = np.random.default_rng(0).random((16, 16))
    operator = ss.operator(ss.SinglePixel(shape=(16, 16), count=grid[0] * grid[1]))
    means = image.reshape(grid[0], -1, grid[1], 16 // grid[1]).mean(axis=(1, 3))
    expected = np.kron(means, np.ones((16 // grid[0], 16 // grid[1])))
    np.testing.assert_allclose(operator.adjoint(operator(image)) / 256, expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(8, 8), (4, 16), (8, 2)])
def test_each_ordering_is_the_whole_basis_in_its_own_order(shape):
    sylvester = scipy.linalg.hadamard(shape[0] * shape[1])
    found = {name: ss.SinglePixel(shape=shape, patterns=name).matrix for name in ORDERINGS}
    for patterns in found.values():
        np.testing.assert_array_equal(
            np.unique(patterns.reshape(len(patterns), -1), axis=0), np.unique(sylvester, axis=0)
        )
    np.testing.assert_array_equal(found["natural"].reshape(sylvester.shape), sylvester)
    np.testing.assert_array_equal(changes(found["sequency"].reshape(sylvester.shape), 1), np.arange(len(sylvester)))
    for name, key in (("cake-cutting", lambda a, b: (a + 1) * (b + 1)), ("zig-zag", lambda a, b: a + b)):
        assert (np.diff(key(changes(found[name], 1)[:, 0], changes(found[name], 2)[:, 0])) >= 0).all()


def test_a_users_order_is_rows_of_sylvesters_matrix_or_sign_changes():
    np.testing.assert_array_equal(CAMERAS["own order"].matrix.reshape(3, -1), scipy.linalg.hadamard(32)[[9, 0, 31]])
    patterns = ss.SinglePixel(shape=(4, 8), order=[[3, 5]]).matrix
    assert (changes(patterns, 1)[0, 0], changes(patterns, 2)[0, 0]) == (3, 5)


@every_camera
@pytest.mark.parametrize("leading", [(), (1,), (2, 3)])
def test_the_operator_is_the_direct_sum_and_its_transpose(camera, leading):
    generator, operator = np.random.default_rng(1), ss.operator(camera)
    images, values = generator.random((*leading, *camera.shape)), generator.random((*leading, camera.count))
    np.testing.assert_allclose(operator(images), np.tensordot(images, camera.matrix.transpose(1, 2, 0)), atol=1e-10)
    np.testing.assert_allclose(operator.adjoint(values), np.tensordot(values, camera.matrix, 1), atol=1e-10)
    assert operator(images.astype(">f4")).dtype == torch.float32


@pytest.mark.parametrize("name", ["own order", "own matrix"])
def test_gradients(name):
    images = torch.rand(2, *CAMERAS[name].shape, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(ss.operator(CAMERAS[name]), images)


def test_a_million_pixels_need_no_matrix():
    operator, image = ss.operator(ss.SinglePixel(shape=(1024, 1024))), torch.rand(1024, 1024)
    torch.testing.assert_close(operator.adjoint(operator(image)) / 2**20, image, atol=1e-4, rtol=0)


def test_random_patterns_are_fair_seeded_and_nested():
    binary, grey = (ss.SinglePixel(patterns=name, count=64).matrix for name in ("random-binary", "random-grey"))
    assert set(np.unique(binary)) == {-1, 1}
    np.testing.assert_allclose([binary.mean(), grey.mean(), grey.var()], [0, 0.5, 1 / 12], atol=0.006)
    np.testing.assert_array_equal(ss.SinglePixel(patterns="random-grey", count=4).matrix, grey[:4])
    assert not np.array_equal(ss.SinglePixel(patterns="random-grey", count=4, seed=1).matrix, grey[:4])


def test_mismatches_have_their_stated_size():
    nominal = ss.SinglePixel(count=64).matrix
    assert np.mean(ss.SinglePixel(count=64, inverted=0.1).matrix == -nominal) == pytest.approx(0.1, abs=0.003)
    assert np.std(ss.SinglePixel(count=64, perturbation=0.3).matrix - nominal) == pytest.approx(0.3, abs=0.003)
    masks = np.float32(nominal > 0)
    np.testing.assert_array_equal(ss.SinglePixel(patterns=masks, inverted=1).matrix, 1 - masks)


def test_noise_follows_the_mean_reading():
    camera, image = ss.SinglePixel(), np.random.default_rng(0).random((64, 64))
    clean, noisy = (ss.simulate(camera, image, snr, seed=0) for snr in (None, -5))
    assert noisy.sigma == pytest.approx(np.abs(clean.values).mean() * 10**0.25)
    assert np.std(noisy.values - clean.values) == pytest.approx(noisy.sigma, rel=0.04)


@every_camera
def test_an_observation_keeps_its_camera(camera, tmp_path):
    observation = ss.simulate(camera, np.ones((2, *camera.shape)), seed=0)
    ss.write(tmp_path / "obs.npz", observation)
    found = ss.read(tmp_path / "obs.npz", instrument=camera)
    assert (found.instrument, hash(found.instrument)) == (camera, hash(camera))
    np.testing.assert_array_equal(found.values, observation.values)


def test_cameras_differ_by_their_patterns_and_not_by_their_description():
    camera = CAMERAS["zig-zag"]
    assert differences(camera, ss.SinglePixel(patterns=camera.matrix)) == []
    assert differences(camera, ss.SinglePixel(shape=camera.shape, order=camera.walsh)) == []
    assert "patterns zig-zag against natural" in differences(camera, CAMERAS["natural"])
    assert "kind single-pixel against spider" in differences(camera, ss.Spider())


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"shape": (48, 64)}, "powers of two"),
        ({"count": 4097}, "only 4,096 patterns"),
        ({"count": 0}, "count"),
        ({"patterns": "russian doll"}, "did you mean 'russian-doll'"),
        ({"patterns": np.ones((3, 16))}, "stack of images"),
        ({"patterns": GREY, "shape": (3, 5)}, "leave shape out"),
        ({"patterns": GREY * np.nan}, "NaN"),
        ({"patterns": GREY * 1j}, "real numbers"),
        ({"patterns": GREY * 0}, "every pattern is zero"),
        ({"patterns": GREY, "order": [0]}, "not both"),
        ({"patterns": "natural", "order": [0]}, "one of them"),
        ({"order": [1, 4096]}, "beyond the basis"),
        ({"order": [[0, 64]]}, "beyond the basis"),
        ({"order": [1, 1]}, "twice"),
        ({"order": [0.5]}, "whole numbers"),
        ({"inverted": 10}, "inverted"),
    ],
)
def test_bad_cameras_are_refused_with_the_cause(fields, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.SinglePixel(**fields)


def test_walsh_is_the_sequency_ordering():
    signs = ss.SinglePixel(shape=(4, 4), patterns="walsh").matrix.reshape(16, 16)
    assert np.count_nonzero(np.diff(signs), axis=1).tolist() == list(range(16))


def test_a_sensors_picture_holds_one_reading_for_each_of_its_own_patterns():
    generator = np.random.default_rng(0)
    responses, scenes = generator.random((6, 8, 4, 4)), generator.random((2, 4, 4))
    imager = ss.Reconstructor(ss.SinglePixel(patterns=responses.reshape(48, 4, 4)), "lsqr")
    pictures = np.tensordot(scenes, responses, ((1, 2), (2, 3)))
    assert imager(pictures).image == pytest.approx(scenes, abs=0.02)
    pictures[0, 2, 3] = np.nan
    assert imager(pictures[0], flags=np.isnan(pictures[0])).image == pytest.approx(scenes[0], abs=0.02)
    with pytest.raises(ss.InputError, match="flatten them"):
        ss.Observation(scenes[0], ss.SinglePixel(shape=(4, 4)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_that_need_a_gradient_are_read_as_arrays(dtype):
    camera, scene = ss.SinglePixel(shape=(4, 4)), torch.ones(4, 4, dtype=dtype, requires_grad=True)
    assert ss.simulate(camera, scene, None).values == pytest.approx([16] + [0] * 15)
    observation = ss.Observation(scene.flatten(), camera, sigma=scene.flatten() / 2)
    assert (observation.values.sum(), observation.sigma.sum()) == (16, 8)
    assert np.isfinite(ss.Reconstructor(camera, "dirty")(scene.flatten()).image).all()
