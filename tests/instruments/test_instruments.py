import subprocess
import sys

import numpy as np
import pytest

import sparsight as ss
from sparsight.instruments.identity import differences, instrument_fields
from sparsight.instruments.kinds import build_instrument

SMALL = ss.Spider(spokes=3, lenslets=4, bins=2, shape=(8, 8))


def test_the_published_layout_runs_by_spoke_then_baseline_then_wavelength():
    expected = [
        2 * np.pi * 0.25e-6 * (baseline / 23 * 0.5) / wavelength * np.array([np.cos(angle), np.sin(angle)])
        for angle in 2 * np.pi * np.arange(37) / 37
        for baseline in range(1, 24, 2)
        for wavelength in np.linspace(500e-9, 900e-9, 10)
    ]
    spider = ss.Spider()
    np.testing.assert_allclose(spider.uv, expected, atol=1e-14)
    assert (spider.count, spider.shape) == (4440, (256, 256))
    assert np.hypot(*spider.uv.T).max() == pytest.approx(np.pi / 2)


@pytest.mark.parametrize(
    ("fields", "factor"),
    [({"longest_baseline": 0.75}, 1.5), ({"pixel_size": 0.125e-6}, 0.5), ({"spectral_range": (1e-6, 1.8e-6)}, 0.5)],
)
def test_coverage_follows_the_hardware(fields, factor):
    np.testing.assert_allclose(ss.Spider(**fields).uv, factor * ss.Spider().uv, atol=1e-14)


def test_listed_baselines_set_the_lenslets():
    spider = ss.Spider(baselines=np.array([0.1, 0.5, 0.25]), bins=1, spokes=1)
    assert (spider.lenslets, spider.longest_baseline) == (6, 0.5)
    np.testing.assert_allclose(spider.uv[:, 0], 2 * np.pi * 0.25e-6 * np.array([0.1, 0.5, 0.25]) / 700e-9)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ss.Spider(spoke=3), "unknown setting 'spoke': did you mean 'spokes'"),
        (lambda: ss.Spider(spokes=0), "spokes"),
        (lambda: ss.Spider(lenslets=7), "multiple of 2"),
        (lambda: ss.Spider(lenslets=100), "overlap"),
        (lambda: ss.Spider(baselines=[0.001]), "overlap"),
        (lambda: ss.Spider(baselines=[0.1], lenslets=8), "disagrees"),
        (lambda: ss.Spider(spectral_range=(500, 900)), "metres"),
        (lambda: ss.Spider(pixel_size=1e-6), "use 5e-07 radians or less"),
        (lambda: ss.Spider(pixel_size=float("nan")), "pixel_size"),
        (lambda: ss.Spider(spokes=10**9), "limit"),
        (lambda: ss.Spider(shape=(10**6, 8)), "16384"),
        (lambda: ss.Interferometer([[0, 2 * np.pi]]), "pixel size at most 0.5 times"),
        (lambda: ss.Interferometer([[0, 1], [np.nan, 0]]), "row 1"),
        (lambda: ss.Interferometer(np.zeros((2, 5))), "one .u, v. row"),
        (lambda: ss.Interferometer(), "'uv' is missing"),
        (lambda: build_instrument({"kind": "spyder"}), "did you mean 'spider'"),
    ],
)
def test_bad_instruments_are_refused_with_the_cause(make, cause):
    with pytest.raises(ss.InputError, match=cause):
        make()


@pytest.mark.parametrize("instrument", [SMALL, ss.Spider(baselines=[0.2, 0.3]), ss.Interferometer(SMALL.uv, (9, 7))])
def test_an_instrument_is_rebuilt_from_its_fields(instrument):
    fields, arrays = instrument_fields(instrument)
    assert build_instrument(fields | arrays) == instrument


def test_an_interferometer_keeps_its_own_copy_of_the_coverage():
    uv = SMALL.uv
    array = ss.Interferometer(uv)
    uv[:] = 0
    np.testing.assert_array_equal(array.uv, SMALL.uv)


def test_differences_ignore_rounding_and_name_the_rest():
    assert differences(SMALL, ss.Interferometer(SMALL.uv.astype(np.float32), (8, 8))) == []
    assert "spokes 37 against 25" in differences(ss.Spider(), ss.Spider(spokes=25))
    assert "apart" in differences(SMALL, ss.Interferometer(SMALL.uv * 1.01, (8, 8)))[-1]


ONES = np.ones((2, 12), complex)
HOLE = np.where(np.arange(24).reshape(2, 12) == 17, np.nan, ONES)


@pytest.mark.parametrize(
    ("values", "extras", "cause"),
    [
        (ONES[:, :11], {}, "takes 12 per frame"),
        (ONES.T, {}, "transpose"),
        (ONES.real, {}, "complex"),
        (ONES[:0], {}, "no values"),
        (np.array(["a"] * 12), {}, "give numbers"),
        ([[1j] * 12, [1j]], {}, "regular"),
        (HOLE, {}, "sample 5 of frame 1 is NaN"),
        (HOLE, {"flags": np.arange(12) == 4}, "sample 5 of frame 1 is NaN"),
        (ONES, {"sigma": -1}, "negative"),
        (ONES, {"sigma": [1, 2]}, r"one per frame \(2, 1\)"),
        (ONES, {"flags": [[False], [True]]}, "every sample of frame 1 is flagged"),
    ],
)
def test_bad_observations_are_refused_with_the_cause(values, extras, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.Observation(values, SMALL, **extras)


def test_a_mask_becomes_flags():
    np.testing.assert_array_equal(ss.Observation(np.ma.masked_invalid(HOLE), SMALL).flags, np.isnan(HOLE))


def test_instruments_need_no_torch():
    code = "import sys, sparsight as ss; ss.Spider().uv; ss.read; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
