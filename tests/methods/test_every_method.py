"""What holds for every row of the table of methods."""

from functools import cache

import numpy as np
import pytest
import torch

import sparsight as ss
from sparsight.methods.assembly import assemble
from sparsight.methods.models import Model
from sparsight.methods.table import METHODS

SPIDER = ss.Spider(spokes=9, lenslets=12, bins=6, shape=(32, 32))
UNTIED = [name for name, method in METHODS.items() if not method.tied]
every_method = pytest.mark.parametrize("method", METHODS)
# The others keep the units of their training data.
with_physics = pytest.mark.parametrize("method", [name for name, each in METHODS.items() if each.needs != "nothing"])


@cache
def imager(method, instrument=SPIDER, **settings):
    """Tied weights are not shipped for small instruments, so those methods get seeded, random ones."""
    if not METHODS[method].tied:
        return ss.Reconstructor(instrument, method, **settings)
    torch.manual_seed(0)
    small = {"depth": 2, "filters": 4} if "depth" in METHODS[method].settings.model_fields else {}
    weights = {name: tensor.numpy() for name, tensor in assemble(instrument, method, small, None).state_dict().items()}
    return ss.Reconstructor(model=Model(method, small, instrument, weights), **settings)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def observation(photograph):
    image = photograph(SPIDER.shape)
    return ss.simulate(SPIDER, np.stack([image, 40 * image.T, image[::-1] ** 3]), seed=0)


@with_physics
@pytest.mark.parametrize("factor", [1e-35, 1e-6, 1e6, 1e60])
def test_data_times_k_give_the_image_times_k(method, factor, observation):
    values = observation.values[0].astype(complex)
    plain, scaled = imager(method)(values), imager(method)(values * factor)
    assert error(scaled.image.astype(float) / factor, plain.image) < 1e-4
    np.testing.assert_allclose([scaled.sigma / factor, scaled.chi2], [plain.sigma, plain.chi2], rtol=1e-3)


@with_physics
@pytest.mark.parametrize("sigma", [None, 0, 0.1])
def test_zero_data_give_a_zero_image(method, sigma):
    assert not imager(method)(np.zeros(SPIDER.count, complex), sigma).image.any()


@every_method
def test_a_batch_equals_a_loop(method, observation):
    values = np.stack([observation.values, 2 * observation.values[::-1]])
    batch = imager(method)(values)
    assert (batch.image.shape, batch.image.dtype, batch.chi2.shape) == ((2, 3, 32, 32), np.float32, (2, 3))
    for index in np.ndindex(2, 3):
        single = imager(method)(values[index])
        assert error(batch.image[index], single.image) < 2e-3
        np.testing.assert_allclose(batch.sigma[index], single.sigma, rtol=1e-3)


@every_method
@pytest.mark.parametrize("convert", [lambda y: y.astype(">c16"), lambda y: np.repeat(y, 2)[::2], torch.tensor, list])
def test_any_layout_of_the_values_gives_the_same_image(method, convert, observation):
    values = observation.values[0]
    np.testing.assert_array_equal(imager(method)(convert(values)).image, imager(method)(values).image)


@every_method
@pytest.mark.parametrize("shape", [(33, 47), (64, 96), (5, 3)])
def test_any_shape_is_kept(method, shape, photograph):
    spider = ss.Spider(spokes=9, lenslets=12, bins=4, shape=shape)
    image = imager(method, spider)(ss.simulate(spider, photograph(shape), seed=0)).image
    assert image.shape == shape
    assert np.isfinite(image).all()


@pytest.mark.parametrize("method", UNTIED)
def test_an_off_centre_source_lands_in_its_place(method, direct_sum):
    spider = ss.Spider(spokes=15, lenslets=12, bins=6, shape=(33, 47))
    values = direct_sum(spider.uv, spider.shape)[:, 8 * 47 + 35]
    image = imager(method, spider)(values, sigma=abs(values[0]) / 30).image
    assert np.unravel_index(image.argmax(), image.shape) == (8, 35)


@pytest.mark.parametrize("method", [name for name in UNTIED if name not in ("primal-dual", "twist", "lsqr")])
@pytest.mark.parametrize("uneven", [False, True])
def test_flagging_a_sample_equals_deleting_it(method, uneven, observation):
    flags = np.random.default_rng(0).random(SPIDER.count) < 0.15
    sigma = observation.sigma[0] * np.linspace(1, 3 if uneven else 1, SPIDER.count)
    poisoned = [np.where(flags, np.nan, array) for array in (observation.values[0], sigma)]
    flagged = imager(method)(*poisoned, flags)
    deleted = imager(method, ss.Interferometer(SPIDER.uv[~flags], SPIDER.shape))(
        observation.values[0, ~flags], sigma[~flags]
    )
    assert error(flagged.image, deleted.image) < 2e-3
    np.testing.assert_allclose([flagged.sigma, flagged.chi2], [deleted.sigma, deleted.chi2], rtol=0.02)


@every_method
def test_chi_squared_is_the_mean_over_unflagged_samples(method, observation, direct_sum):
    flags, sigma = np.arange(SPIDER.count) % 5 == 0, observation.sigma[0] * np.linspace(1, 2, SPIDER.count)
    result = imager(method)(np.where(flags, np.nan, observation.values[0]), sigma, flags)
    residual = observation.values[0] - direct_sum(SPIDER.uv, SPIDER.shape) @ result.image.ravel()
    expected = np.nan if method == "dirty" else np.mean(np.abs(residual / sigma)[~flags] ** 2)
    assert result.chi2 == pytest.approx(expected, rel=1e-3, nan_ok=True)


@pytest.mark.parametrize("method", ["wiener", "wiener-net"])
def test_per_sample_sigmas_tame_very_noisy_samples(method, photograph):
    truth = photograph(SPIDER.shape)
    clean, generator = ss.simulate(SPIDER, truth, seed=0), np.random.default_rng(1)
    sigma = clean.sigma * np.where(generator.random(SPIDER.count) < 0.1, 300, 1)
    values = clean.values + (sigma - clean.sigma) * (generator.standard_normal((SPIDER.count, 2)) @ [1, 1j]) / 2**0.5
    best, told, untold = (error(imager(method)(*given).image, truth) for given in ([clean], [values, sigma], [values]))
    assert told < 1.1 * best < untold / 1.5


@with_physics
def test_the_exact_transform_gives_the_same_image(method, observation):
    exact = imager(method, transform="nudft")(observation.values[0])
    assert 0 < error(exact.image, imager(method)(observation.values[0]).image) < (5e-3 if method == "lsqr" else 2e-3)


@every_method
def test_a_saved_reconstructor_loads_whole(method, observation, tmp_path):
    first = imager(method, kernel_width=7)
    first.save(tmp_path / "model.safetensors")
    second = ss.load(tmp_path / "model.safetensors")
    assert (second.instrument, second.method, second.settings) == (SPIDER, method, first.settings)
    np.testing.assert_array_equal(second(observation).image, first(observation).image)


@every_method
def test_an_unknown_setting_is_refused(method):
    with pytest.raises(ss.InputError, match="unknown setting 'colour'"):
        imager(method, colour=1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@every_method
@pytest.mark.parametrize("flagged", [False, True])
def test_cuda_equals_the_cpu(method, flagged, observation):
    flags = flagged & (np.arange(SPIDER.count) % 5 == 0)
    there, here = (imager(method, device=device)(observation.values, flags=flags).image for device in ("cuda", "cpu"))
    assert error(there, here) < 5e-3


@pytest.mark.parametrize("method", ["wiener", "wiener-net"])
@pytest.mark.parametrize("transform", ["nufft", "radon"])
def test_a_transform_too_rough_for_the_wiener_step_is_refused(method, transform):
    imager(method, transform=transform, oversampling=2, kernel_width=6)
    with pytest.raises(ss.InputError, match="raise kernel_width"):
        imager(method, transform=transform, kernel_width=3)
