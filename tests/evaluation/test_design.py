import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch

import sparsight as ss
from sparsight.cli.app import main
from sparsight.evaluation.design.search import optimise_baselines
from sparsight.physics.fourier.forecast import Forecast
from sparsight.physics.wiener.prior import Prior

SMALL = {"spokes": 9, "lenslets": 8, "bins": 4, "shape": (32, 32)}
TOML = 'kind = "spider"\nlenslets = 8\nbins = 4\nshape = [32, 32]\nspokes = {}\n'


@pytest.mark.parametrize(
    "changes", [{}, {"dead_lenslets": [[0, 3], [2, 1]]}, {"taper": True, "lenslet_diameter": 0.07}]
)
def test_the_forecast_is_the_dense_posteriors(changes):
    spider, noise = ss.Spider(**SMALL, **changes), 0.02
    basis = torch.eye(1024, dtype=torch.float64).view(-1, 32, 32)
    covariance = Prior((32, 32), (np.pi, np.pi)).covariance(basis).flatten(1).numpy()
    matrix = ss.operator(spider)(basis).numpy().T[slice(None) if spider.dead is None else ~spider.dead]
    matrix = np.vstack([matrix.real, matrix.imag])
    seen = matrix @ covariance
    posterior = covariance - seen.T @ np.linalg.solve(seen @ matrix.T + noise / 2 * np.eye(len(matrix)), seen)
    forecast = Forecast(spider, noise)
    assert forecast.error == pytest.approx(np.trace(posterior) / 1024, rel=0.04)
    if not spider.dead_lenslets:
        assert forecast.modes == pytest.approx((np.linalg.eigvalsh(seen @ matrix.T) > noise / 2).sum(), abs=3)


def test_the_gradient_is_the_change_in_the_forecast():
    layout, lengths = {key: SMALL[key] for key in ("spokes", "bins", "shape")}, np.array([0.08, 0.2, 0.33, 0.5])
    step = np.array([2e-3, -1e-3, 1e-3, 0])
    errors = [Forecast(ss.Spider(**layout, baselines=lengths + sign * step), 0.02).error for sign in (1, -1)]
    slope = Forecast(ss.Spider(**layout, baselines=lengths), 0.02).gradient()
    assert slope @ step == pytest.approx((errors[0] - errors[1]) / 2, rel=0.05)


def test_the_search_mends_a_poor_layout_within_the_hardware():
    poor = ss.Spider(spokes=9, bins=4, shape=(32, 32), baselines=[0.44, 0.46, 0.48, 0.5])
    found = optimise_baselines(poor, 0.02, 12, lambda _: None)
    assert Forecast(found, 0.02).error < 0.6 * Forecast(poor, 0.02).error
    assert (found.lenslets, found.lenslet_diameter) == (8, 8.75e-3)
    assert found.longest_baseline <= 0.5


def test_the_guide_runs_and_notices_an_even_number_of_spokes(scene_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("even.toml").write_text(TOML.format(10))
    Path("=odd.toml").write_text(TOML.format(9))
    guide = (Path(__file__).parents[2] / "docs" / "design.md").read_text()
    for line in re.search(r"```sh\n(.*?)```", guide, re.DOTALL)[1].splitlines():
        line = line.replace(" spider ", " =odd.toml ").replace("scenes/", str(scene_folder)).replace("25,36,37", "5,10")
        assert main([*shlex.split(line)[1:], "--rounds", "3"]) == 0
    assert "10 spokes give only 5 directions" in capsys.readouterr().err
    odd, even = csv.DictReader(Path("compared/layouts.csv").read_text().splitlines())
    assert (odd["layout"], even["directions"]) == ("'=odd", "5")
    assert float(even["psnr_gain_high"]) < 0
    assert float(even["expected_psnr"]) < float(odd["expected_psnr"])
    assert int(even["modes"]) < int(odd["modes"])
    assert len(Path("swept/scores.csv").read_text().splitlines()) == 25
    assert ss.read_instrument("searched/optimised.toml").lenslets == 8


def test_layouts_share_one_angular_scale_and_more_bins_cost_light(scene_folder):
    layouts = [ss.Spider(**SMALL, photons=1e5), ss.Spider(**SMALL | {"bins": 16, "shape": (40, 40)}, photons=1e5)]
    found = ss.design(layouts, scene_folder, limit=3)
    few, many = found.layouts
    assert many.spider.shape == (32, 32)
    assert "first layout's pixel size" in found.warnings[0]
    assert few.snr - many.snr == pytest.approx(6, abs=0.6)


def test_arrays_give_the_scores_of_their_folder(scene_folder):
    arrays = [ss.read_image(scene_folder / f"{number}.png") for number in range(3)]
    from_files, from_arrays = (ss.design([ss.Spider(**SMALL)], images, limit=3) for images in (scene_folder, arrays))
    assert list(from_arrays.scores) == ["layout", "image", "psnr", "ssim"]
    assert from_arrays.summary.equals(from_files.summary)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["single-pixel"], "compares SPIDER layouts"),
        (["--sweep", "spokes"], "a key and its values"),
        (["--sweep", "spoks=3,5"], "did you mean 'spokes'"),
        (["--sweep", "lenslets=24,200"], "lenslets = 200: lenslets of"),
        (["spider", "spider", "--sweep", "bins=3"], "one layout"),
        (["--limit", "0"], "limit is 0"),
    ],
)
def test_bad_requests_are_refused(scene_folder, tmp_path, capsys, arguments, cause):
    assert main(["design", *arguments, "--images", str(scene_folder), "-o", str(tmp_path / "out")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_results_of_evaluate_are_not_overwritten(scene_folder, tmp_path):
    ss.evaluate(scene_folder, ss.Spider(**SMALL), ["dirty"], limit=1, output=tmp_path)
    before = (tmp_path / "scores.csv").read_bytes()
    with pytest.raises(ss.InputError, match="results of `evaluate`"):
        ss.design([ss.Spider(**SMALL)], scene_folder, output=tmp_path)
    assert (tmp_path / "scores.csv").read_bytes() == before
