import numpy as np
import pytest
import torch

import sparsight as ss
from sparsight.physics.fourier import physics as fourier
from sparsight.physics.wiener import filter as wiener_filter

RANDOM = np.random.default_rng(0)
# One of each way to factorise: four blocks or two, with or without rays, and with repeated samples.
INSTRUMENTS = {
    "odd spokes": ss.Spider(spokes=7, lenslets=12, bins=5, shape=(20, 17)),
    "even spokes": ss.Spider(spokes=8, lenslets=8, bins=2, shape=(15, 16)),
    "scattered": ss.Interferometer(RANDOM.uniform(-3, 3, (90, 2)), (13, 18)),
    "skew rays": ss.Interferometer(
        np.concatenate([np.outer(np.linspace(0.1, 2, 24), [np.cos(a), np.sin(a)]) for a in (0.3, 1.1, 2.5)]), (16, 16)
    ),
}


@pytest.fixture(params=["factorised", "iterative"])
def solver(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(fourier, "MAX_ROWS", 0)


@pytest.mark.parametrize("noise_kind", ["even", "uneven", "flagged"])
@pytest.mark.parametrize("name", INSTRUMENTS)
def test_the_filter_equals_a_dense_solve(name, noise_kind, solver, direct_sum):
    instrument, generator = INSTRUMENTS[name], np.random.default_rng(1)
    wiener = instrument.physics().wiener()
    basis = np.kron(*wiener.prior.bases)
    covariance = basis.T * wiener.prior.spectrum.ravel() @ basis
    matrix = direct_sum(instrument.uv, instrument.shape)
    np.testing.assert_allclose(
        wiener.variances.array, np.einsum("mi,ij,mj->m", matrix, covariance, matrix.conj()).real, rtol=0.03
    )

    noise = 1e-3 * (generator.uniform(0.3, 9, (1, instrument.count)) if noise_kind == "uneven" else np.ones((1, 1)))
    good = generator.random((1, instrument.count)) > (0.2 if noise_kind == "flagged" else -1)
    values = matrix @ generator.multivariate_normal(np.zeros(len(covariance)), covariance, method="eigh")
    values = values + np.sqrt(noise / 2) * (generator.standard_normal((1, instrument.count, 2)) @ [1, 1j])
    rows = np.vstack([matrix.real[good[0]], matrix.imag[good[0]]])
    variances = np.tile(np.broadcast_to(noise / 2, good.shape)[good], 2)
    data = np.concatenate([values.real[good], values.imag[good]])
    expected = covariance @ rows.T @ np.linalg.solve(rows @ covariance @ rows.T + np.diag(variances), data)

    flags = torch.tensor(good, dtype=torch.float32) if noise_kind == "flagged" else None
    found, converged = wiener(
        torch.tensor(values, dtype=torch.complex64), torch.tensor(noise, dtype=torch.float32), flags
    )
    assert converged is None or converged.all()
    assert np.linalg.norm(found.numpy().ravel() - expected) < 2e-3 * np.linalg.norm(expected)


def test_the_prior_follows_its_power_law():
    prior = ss.Interferometer([[3, 3]], (64, 64)).physics().wiener().prior
    frequencies = np.arange(33) / 128
    ratio = prior.spectrum[:33, :33] * (frequencies[:, None] ** 2 + frequencies**2 + 64.0**-2) ** 1.25
    assert ratio.max() / ratio.min() < 1.15


@pytest.mark.parametrize("flagged", [False, True])
@pytest.mark.parametrize("snr", [10, 30, 50])
def test_noise_is_estimated_where_there_are_spare_modes(snr, flagged, solver, photograph):
    spider = ss.Spider(spokes=11, shape=(32, 32))
    observation = ss.simulate(spider, photograph(spider.shape), snr, seed=0)
    result = ss.Reconstructor(spider, "wiener")(observation.values, flags=flagged & (np.arange(spider.count) % 7 == 0))
    assert result.sigma == pytest.approx(observation.sigma, rel=0.06)
    assert 0.7 < result.chi2 < 1.1


@pytest.mark.parametrize("snr", [10, 55])
def test_the_published_spider_gives_sigma_without_bias(snr, photograph):
    spider = ss.Spider()
    observation = ss.simulate(spider, np.stack([photograph(spider.shape)] * 12), snr, seed=0)
    ratios = ss.Reconstructor(spider, "wiener")(observation.values).sigma / observation.sigma[:, 0]
    assert abs(ratios.mean() - 1) < 0.01
    assert ratios.std() < 0.02


@pytest.mark.parametrize("snr", [10, 30, 50])
def test_a_few_spokes_give_the_noise_of_a_spider_too_large_to_factorise(snr, photograph, monkeypatch):
    monkeypatch.setattr(fourier, "MAX_ROWS", 300)
    monkeypatch.setattr(fourier, "_SAMPLES_FOR_NOISE", 400)
    spider = ss.Spider(spokes=21, shape=(32, 32))
    observation = ss.simulate(spider, photograph(spider.shape), snr, seed=0)
    result = ss.Reconstructor(spider, "wiener")(observation.values)
    assert (result.sigma, result.sigma_source) == (pytest.approx(observation.sigma, rel=0.08), "null space")


@pytest.mark.parametrize("keys", [lambda uv: np.hypot(*uv.T), lambda uv: abs(np.arctan2(*abs(uv.T)) - np.pi / 4)])
@pytest.mark.parametrize("spokes", [36, 37])
def test_subsets_keep_the_mirror_symmetry_that_makes_them_cheap(keys, spokes):
    physics, tapered = (ss.Spider(spokes=spokes, shape=(32, 32), taper=taper).physics() for taper in (False, True))
    part = physics._filter_of_lowest(keys(physics.uv), 1001, 1.25).inner
    assert 1001 <= part.operator.count < 2000
    assert len(part.modes._factors[-1].array) == 4
    assert physics._filter_of_lowest(keys(physics.uv), 4000, 1.25) is None
    assert tapered._filter_of_lowest(keys(physics.uv), 1000, 1.25) is None


@pytest.mark.parametrize("given", ["nothing", "flags", "sigmas", "flags on the core"])
def test_wiener_net_loses_little_by_starting_from_a_core(given, photograph):
    spider, generator = ss.Spider(shape=(64, 64), spokes=21, bins=4), np.random.default_rng(0)
    truth, radii = photograph(spider.shape), np.hypot(*spider.uv.T)
    observation = ss.simulate(spider, truth, 30, seed=0)
    extra = {
        "nothing": {},
        "flags": {"flags": generator.random(spider.count) < 0.2},
        "sigmas": {"sigma": observation.sigma * generator.uniform(1, 2, spider.count)},
        "flags on the core": {"flags": radii < np.median(radii)},
    }[given]
    exact, quick = (ss.Reconstructor(spider, core=core)(observation.values, **extra) for core in (None, 450))
    assert np.allclose(exact.image, quick.image, atol=3e-3) == (given == "flags on the core")
    assert quick.converged
    assert (quick.image - truth).std() < 1.05 * (exact.image - truth).std()


def test_noise_is_estimated_from_the_likelihood_where_no_mode_is_spare(photograph):
    array = ss.Interferometer(np.random.default_rng(2).uniform(-3, 3, (600, 2)) ** 3 / 9, (64, 64))
    array = ss.Interferometer(array.uv[np.abs(array.uv).max(axis=1) > 0.5], array.shape)
    assert array.physics().wiener().modes.nullity < 200
    observation = ss.simulate(array, photograph(array.shape), snr=10, seed=0)
    assert ss.Reconstructor(array, "wiener")(observation.values).sigma == pytest.approx(observation.sigma, rel=0.3)


def test_a_solve_that_runs_out_of_iterations_says_so(monkeypatch, photograph):
    monkeypatch.setattr(wiener_filter, "_ITERATIONS", 2)
    spider = INSTRUMENTS["odd spokes"]
    observation = ss.simulate(spider, photograph(spider.shape), seed=0)
    result = ss.Reconstructor(spider, "wiener")(observation, flags=np.arange(spider.count) < 60)
    assert result.converged is False
    assert "before it converged" in result.warnings[0]


@pytest.fixture(scope="module")
def small_spider(photograph):
    spider = ss.Spider(spokes=11, shape=(32, 32))
    return spider, ss.simulate(spider, photograph(spider.shape), 30, seed=0)


@pytest.mark.parametrize("method", ["wiener", "wiener-net"])
@pytest.mark.parametrize("ratio", [1e4, 1e6])
def test_a_spoke_with_far_more_noise_counts_as_flagged(method, ratio, small_spider):
    spider, observation = small_spider
    spoke, imager = np.arange(spider.count) < 120, ss.Reconstructor(spider, method)
    noise = np.random.default_rng(0).standard_normal((spider.count, 2)) @ [1, 1j] / 2**0.5
    sigma = observation.sigma * np.where(spoke, ratio, 1)
    noisy, flagged = imager(observation.values + spoke * sigma * noise, sigma), imager(observation, flags=spoke)
    assert np.linalg.norm(noisy.image - flagged.image) < 0.02 * np.linalg.norm(flagged.image)


@pytest.mark.parametrize("flagged", ["a few", "a spoke", "nearly all"])
def test_few_flags_or_few_samples_take_few_iterations(flagged, small_spider, monkeypatch):
    spider, observation = small_spider
    draws = np.random.default_rng(0).random(spider.count)
    flags = {"a few": draws < 0.02, "a spoke": np.arange(spider.count) < 120, "nearly all": draws < 0.95}[flagged]
    monkeypatch.setattr(wiener_filter, "_ITERATIONS", 8)
    assert ss.Reconstructor(spider, "wiener")(observation, flags=flags).converged


@pytest.mark.parametrize("snr", [10, 30, 55])
def test_the_null_space_gives_the_noise_of_a_frame_with_flags(snr, photograph):
    spider = ss.Spider(spokes=11, shape=(32, 32))
    observation = ss.simulate(spider, np.stack([photograph(spider.shape)] * 3), snr, seed=0)
    flags = np.random.default_rng(0).random((3, spider.count)) < [[0], [0.02], [0.15]]
    result = ss.Reconstructor(spider, "wiener")(observation.values, flags=flags)
    assert result.sigma_source == "null space"
    assert result.sigma == pytest.approx(observation.sigma[:, 0], rel=0.08)
