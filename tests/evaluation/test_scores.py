"""The rows and statistics of `evaluate`, against independent calculations."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from skimage import metrics

import sparsight as ss
from sparsight.evaluation.statistics import Mean
from sparsight.methods.table import METHODS
from sparsight.physics.fourier.nufft import NUFFT


@pytest.fixture
def calls(monkeypatch):
    """Every call of a `Reconstructor`, as (method, values, sigma, result)."""
    seen, call = [], ss.Reconstructor.__call__

    def spy(self, values, sigma=None):
        seen.append((self.method, values, sigma, call(self, values, sigma)))
        return seen[-1][-1]

    monkeypatch.setattr(ss.Reconstructor, "__call__", spy)
    return seen


def direct_sum(spider, image):
    rows, columns = np.indices(image.shape).reshape(2, -1) - 16
    return np.exp(-1j * spider.uv @ np.stack([columns, rows])) @ image.ravel() / 32


@pytest.mark.parametrize("method", ["pseudo-inverse", "wiener"])
def test_scores_match_scikit_image_and_a_direct_sum(lab, calls, method):
    (row,) = ss.evaluate("photos", lab.spider, method, snr=20, limit=1).rows
    truth, (_, values, told, result) = lab.truths[0], calls[-1]
    image, clean = result.image.astype(float), direct_sum(lab.spider, truth)
    sigma = np.linalg.norm(clean) / math.sqrt(len(clean)) / 10
    assert told is None
    assert np.mean(np.abs(values - clean) ** 2) == pytest.approx(sigma**2, rel=0.25)
    expected = {
        "psnr": metrics.peak_signal_noise_ratio(truth, image, data_range=1),
        "ssim": metrics.structural_similarity(truth, image, data_range=1),
        "rmse": math.sqrt(metrics.mean_squared_error(truth, image)),
        "sigma": sigma,
        "chi2": np.mean(np.abs(values - direct_sum(lab.spider, image)) ** 2) / sigma**2,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert math.isnan(row["coverage"]) == (row["method"] != "wiener")


def test_methods_get_the_same_values_and_the_sigma_if_asked(lab, calls):
    found = ss.evaluate("photos", lab.spider, ["dirty", "wiener,transform=nudft"], limit=1, give_sigma=True)
    assert all(np.array_equal(values, calls[0][1]) for _, values, _, _ in calls)
    assert {float(sigma) for _, _, sigma, _ in calls} == {found.rows[0]["sigma"]}


def test_coverage_is_the_share_of_pixels_within_the_error_map(lab, calls, make_model):
    (row,) = ss.evaluate("photos", models=make_model("net.safetensors"), snr=-5, limit=1).rows
    result = calls[-1][-1]
    assert 0 < row["coverage"] < 1
    assert row["coverage"] == pytest.approx(np.mean(abs(result.image - lab.truths[0]) <= 1.645 * result.std))


def test_an_image_scores_the_same_whatever_else_is_in_the_run(lab):
    whole = ss.evaluate("photos", lab.spider, ["dirty", "wiener"], snr=[-5, 10, math.inf])
    Path("alone").mkdir()
    shutil.copy("photos/3.png", "alone")
    alone, reseeded = (ss.evaluate("alone", lab.spider, "wiener", snr=10, seed=seed).rows[0] for seed in (0, 1))
    assert (
        alone["psnr"]
        == whole.scores.set_index(["image", "snr", "method"])["psnr"]["3.png", 10, "wiener"]
        != reseeded["psnr"]
    )


def test_operator_calls_are_counted(lab, monkeypatch):
    seen = []
    for name in ("forward", "adjoint"):
        apply = getattr(NUFFT, name)
        monkeypatch.setattr(NUFFT, name, lambda self, x, name=name, apply=apply: seen.append(name) or apply(self, x))
    imager = ss.Reconstructor(lab.spider, "primal-dual", iterations=7, stop_early=False)
    rows = ss.evaluate("photos", lab.spider, ["dirty", imager], limit=1).rows
    values = ss.simulate(lab.spider, lab.truths[0], seed=0).values
    imager(values)
    seen.clear()
    imager(values)
    counts = [(row["forward_calls"], row["adjoint_calls"]) for row in rows]
    assert counts == [(0, 1), (seen.count("forward"), seen.count("adjoint"))]
    assert min(counts[1]) >= 7


def test_calls_of_a_methods_rough_operator_count_too(lab):
    (row,) = ss.evaluate("photos", lab.spider, "wiener-net", limit=1).rows
    # The Wiener step, and one step before each later stage.
    assert row["adjoint_calls"] >= ss.Reconstructor(lab.spider).settings.stages == 4


def test_intervals_and_paired_differences_match_scipy(lab):
    found = ss.evaluate("photos", lab.spider, ["pseudo-inverse", "wiener"], snr=[25, 5])
    for metric in ("psnr", "ssim", "rmse", "chi2"):
        first, second = (
            [row[metric] for row in found.rows if (row["method"], row["snr"]) == (method, 25)]
            for method in ("pseudo-inverse", "wiener")
        )
        mean, difference = getattr(found.summary[3], metric), getattr(found.differences[1], metric)
        paired = stats.ttest_rel(second, first)
        assert (mean.low, mean.high) == pytest.approx(stats.ttest_1samp(second, 0).confidence_interval())
        assert (difference.low, difference.high) == pytest.approx(paired.confidence_interval())
        assert difference.p == pytest.approx(paired.pvalue)
    assert (found.differences[1].method, found.differences[1].wins) == ("wiener", 5)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3.0], (3, math.nan, 1, 0)),
        ([2.0, 2.0], (2, 2, 2, 0)),
        ([math.inf, 2.0, 2.0, math.nan], (2, 2, 2, 1)),
        ([math.inf, math.inf], (math.inf, math.nan, 0, 2)),
        ([math.nan], (math.nan, math.nan, 0, 0)),
    ],
)
def test_means_of_few_equal_or_infinite_values(values, expected):
    mean = Mean.of(np.array(values))
    assert (mean.mean, mean.high, mean.count, mean.infinite) == pytest.approx(expected, nan_ok=True)


def test_arrays_score_as_the_same_pictures_in_files_do(lab):
    files, arrays = (ss.evaluate(images, lab.spider, "wiener", snr=None).scores for images in ("photos", lab.truths))
    assert arrays["image"].tolist() == [f"image {index}" for index in range(5)]
    assert arrays["psnr"].tolist() == pytest.approx(files["psnr"].tolist(), abs=1e-3)


def test_a_float_file_is_divided_by_its_peak(lab):
    Path("floats").mkdir()
    np.save("floats/a.npy", 0.5 * lab.truths[0])
    (row,) = ss.evaluate("floats", lab.spider, lambda observation: lab.truths[0] / lab.truths[0].max()).rows
    assert row["rmse"] < 1e-6


def test_a_black_image_is_exact_and_counted_apart(lab):
    Image.new("L", (32, 32)).save("photos/5.png")
    found = ss.evaluate("photos", lab.spider, ["dirty", "pseudo-inverse"])
    psnr = [row["psnr"] for row in found.rows if row["method"] == "dirty"]
    assert psnr[5] == math.inf
    assert (found.summary[0].psnr.mean, found.summary[0].psnr.infinite) == (pytest.approx(np.mean(psnr[:5])), 1)
    assert found.differences[0].psnr.count == found.summary[0].chi2.count == 5


def test_an_image_of_nans_has_no_scores_and_draws_a_warning(lab, monkeypatch):
    call = ss.Reconstructor.__call__
    spoil = {"image": np.full((32, 32), np.nan)}
    monkeypatch.setattr(ss.Reconstructor, "__call__", lambda *given: replace(call(*given), **spoil))
    found = ss.evaluate("photos", lab.spider, "dirty", limit=2, output="out")
    assert found.summary[0].psnr.count == 0
    assert "2 of 2 images, the first 0.png: the image has NaN" in found.warnings[0]


def test_a_refusing_method_is_an_error_if_named_and_left_out_if_not(lab, monkeypatch, make_model):
    make_model("shipped/interferometer/wiener-net.natural.safetensors", instrument=ss.Spider(spokes=5, shape=(32, 32)))
    monkeypatch.setattr("sparsight.methods.models.SHIPPED", Path("shipped"))
    monkeypatch.setitem(METHODS, "wiener-net", replace(METHODS["wiener-net"], tied=True))
    with pytest.raises(ss.InputError, match=r"wiener-net \(natural\): .*spokes 5 against 9"):
        ss.evaluate("photos", lab.spider, ["dirty", "wiener-net"], output="out")
    assert not Path("out").exists()
    found = ss.evaluate("photos", lab.spider, limit=1, iterations=2)
    assert found.labels == ["pseudo-inverse", "primal-dual", "wiener"]
    assert found.warnings[0].startswith("wiener-net (natural) is left out")
