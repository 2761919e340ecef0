"""Each effect against a direct calculation."""

import numpy as np
import pytest
import scipy.spatial
import scipy.special
import torch

import sparsight as ss

SMALL = {"spokes": 5, "lenslets": 6, "bins": 3, "shape": (20, 27), "pixel_size": 2.4e-6, "longest_baseline": 0.1}


@pytest.fixture(scope="module")
def scene():
    return np.random.default_rng(0).random(SMALL["shape"])


@pytest.mark.parametrize(("taper", "smearing"), [(True, False), (False, True), (True, True)])
def test_taper_and_smearing_equal_the_direct_sum(direct_sum, scene, taper, smearing):
    spider = ss.Spider(**SMALL, taper=taper, smearing=smearing)
    rows, columns = np.indices((20, 27)).reshape(2, -1) - np.array([[9.5], [13]])
    waves = np.tile([500e-9, 700e-9, 900e-9], 15)[:, None]
    x = np.pi * 8.75e-3 * 2.4e-6 * np.hypot(rows, columns) / waves
    phases = spider.uv @ [columns, rows]
    matrix = direct_sum(spider.uv, (20, 27))
    matrix = (
        matrix * (2 * scipy.special.j1(x) / x) ** (2 * taper) * np.sinc(smearing * 200e-9 / waves * phases / 2 / np.pi)
    )
    operator, values = ss.operator(spider), matrix @ scene.ravel()
    assert operator(scene).numpy() == pytest.approx(values, abs=1e-5 * np.abs(values).max())
    assert operator.adjoint(values).numpy().ravel() == pytest.approx((values @ matrix.conj()).real, abs=1e-4)
    assert torch.allclose(operator(np.stack([scene, 2 * scene]))[1], 2 * operator(scene))


@pytest.mark.parametrize("method", ["wiener", "wiener-net", "primal-dual"])
def test_methods_undo_the_optics(photograph, method):
    layout = {"spokes": 13, "lenslets": 12, "bins": 6, "shape": (32, 32), "pixel_size": 1e-6, "longest_baseline": 0.15}
    spider, truth = ss.Spider(**layout, taper=True, smearing=True), photograph((32, 32))
    observation = ss.simulate(spider, truth, 35, seed=0)
    aware, unaware = (ss.Reconstructor(each, method)(observation.values) for each in (spider, ss.Spider(**layout)))
    assert aware.sigma == pytest.approx(observation.sigma, rel=0.1)
    assert np.std(aware.image - truth) < 0.9 * np.std(unaware.image - truth)
    assert aware.plausible
    with pytest.raises(ss.InputError, match="other optics"):
        ss.Reconstructor(ss.Spider(**layout), method)(observation)


@pytest.mark.parametrize(("bins", "read"), [(2, 0), (8, 0), (8, 20)])
def test_photon_noise_is_that_of_counting_on_four_detectors(scene, bins, read):
    spider, generator = ss.Spider(**SMALL | {"bins": bins}, photons=4000, read_noise=read), np.random.default_rng(0)
    count = 2 * 4000 / bins
    means = count / 4 * (1 + 0.3 * np.cos(1 + np.pi / 2 * np.arange(4)))
    a, b, c, d = (generator.poisson(means, (40_000, 4)) + generator.normal(0, read, (40_000, 4))).T
    expected = np.std((a - c + 1j * (b - d)) / (count / 2)) * scene.sum() / scene.size**0.5
    found = ss.simulate(spider, np.stack([scene] * 100), seed=0)
    assert found.sigma == pytest.approx(expected, rel=0.02)
    assert np.std(found.values - ss.operator(spider)(scene).numpy()) == pytest.approx(expected, rel=0.04)


def test_gain_and_phase_errors_are_fixed_for_each_baseline(scene):
    layout = SMALL | {"spokes": 101}
    clean = ss.simulate(ss.Spider(**layout), scene, None).values
    ratios = (ss.simulate(ss.Spider(**layout, gain_error=0.1, phase_error=20), scene, None).values / clean).reshape(
        -1, 3
    )
    assert ratios == pytest.approx(ratios[:, :1] * np.ones(3), abs=1e-4)
    assert (np.abs(ratios).std(), np.angle(ratios, deg=True).std()) == pytest.approx((0.1, 20), rel=0.12)


def test_a_dead_lenslet_flags_its_baseline_and_the_flux_channel_sums_the_scene(scene):
    spider = ss.Spider(**SMALL, dead_lenslets=[[1, 0], [4, 3]], total_flux=True)
    observation = ss.simulate(spider, scene, None)
    assert np.flatnonzero(observation.flags).tolist() == [15, 16, 17, 36, 37, 38]
    assert observation.values[-1] == pytest.approx(scene.sum() / scene.size**0.5, rel=1e-5)
    junk = np.where(observation.flags, np.nan, observation.values)
    imager = ss.Reconstructor(spider, "wiener")
    assert np.array_equal(imager(junk).image, imager(observation.values).image)
    assert imager(junk).image.mean() == pytest.approx(scene.mean(), rel=0.01)


@pytest.mark.parametrize("layout", [{}, {"spokes": 75}, {"baselines": [0.3, 0.00875, 0.02625]}, {"spokes": 1}])
def test_lenslets_make_their_baselines_and_never_overlap(layout):
    spider = ss.Spider(**layout)
    places = spider.lenslet_positions
    assert scipy.spatial.distance.pdist(places.reshape(-1, 2)).min() >= 8.75e-3 - 1e-9
    assert np.hypot(*places.T).min() >= 0.052 - 1e-9
    lengths = np.linalg.norm(places - places[:, ::-1], axis=-1)[0, spider.lenslets // 2 :]
    assert lengths == pytest.approx(np.sort(spider.baseline_lengths))


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"inner_radius": 0.04}, "overlap"),
        ({"baselines": [0.1, 0.11]}, "overlap"),
        ({"dead_lenslets": [[37, 0]]}, "no lenslet"),
        ({"read_noise": 2}, "give photons"),
    ],
)
def test_impossible_hardware_is_refused(layout, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.Spider(**layout)
