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
