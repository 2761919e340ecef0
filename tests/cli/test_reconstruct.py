"""`sparsight reconstruct`, against the same calls to the library."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

import sparsight as ss


@pytest.fixture
def two_frames_a_part(monkeypatch):
    monkeypatch.setattr("sparsight.workflows.reconstruction._PIXELS_PER_PART", 2 * 32 * 32)


def change_results(monkeypatch, change):
    call = ss.Reconstructor.__call__
    monkeypatch.setattr(ss.Reconstructor, "__call__", lambda *arguments: change(call(*arguments)))


@pytest.mark.parametrize(("name", "load"), [("a.npy", np.load), ("a.fits", fits.getdata), ("a.tif", tifffile.imread)])
def test_images_and_scalars_are_the_librarys(desk, run, two_frames_a_part, name, load):
    printed = run(f"reconstruct obs.npz --method wiener --device cpu --json -o {name}")
    expected, fields = ss.reconstruct(desk.observation, "wiener"), json.loads(printed.out)
    np.testing.assert_allclose(load(name), expected.image, atol=1e-3)
    np.testing.assert_allclose([fields["sigma"], fields["chi2"]], [expected.sigma, expected.chi2], rtol=1e-2)
    assert (fields["method"], fields["converged"], printed.err) == ("wiener", [True] * 3, "")


def test_outliers_are_counted_for_each_frame_and_over_the_whole_file(desk, run, two_frames_a_part):
    values = np.tile(desk.observation.values[0], (4, 1))
    values[[1, 2], 40] += 100 * np.abs(values).max()
    np.save("spiked.npy", values)
    fields = json.loads(run("reconstruct spiked.npy --instrument small.toml --method wiener --json -o a.npy").out)
    counts = ss.Reconstructor(desk.spider, "wiener")(values).outliers.sum(axis=1)
    assert fields["outlier_count"] == counts.tolist()
    assert fields["notes"] == [f"left out {counts.sum()} of the samples as outliers, in 2 of 4 frames"]


@pytest.mark.parametrize("leading", [(), (1,), (3, 2)])
def test_outputs_keep_the_leading_axes(desk, run, leading):
    np.save("shaped.npy", np.broadcast_to(desk.observation.values[0], (*leading, desk.spider.count)))
    fields = json.loads(run("reconstruct shaped.npy --instrument small.toml --method dirty --json -o a.npy").out)
    assert np.load("a.npy").shape == (*leading, 32, 32)
    assert fields["chi2"] == fields["outlier_count"] == np.full(leading, None).tolist()


def test_png_frames_resemble_their_scenes(desk, run):
    printed = run("reconstruct obs.npz --method wiener -o a.png")
    assert "a-0000.png to a-0002.png: 8-bit, black is 0 and white is 1" in printed.out
    for frame, truth in enumerate(desk.images):
        with Image.open(f"a-{frame:04}.png") as picture:
            assert np.abs(np.asarray(picture) / 255 - truth).mean() < 0.05


def test_a_model_file_supplies_instrument_method_and_settings(desk, run):
    imager = ss.Reconstructor(desk.spider, "dirty", weighting="robust", robust=-1)
    imager.save("mine.safetensors")
    run("reconstruct values.npy --model mine.safetensors -o a.npy")
    run("reconstruct values.npy --instrument small.toml --method dirty --set weighting=robust --set robust=-1 -o b.npy")
    for name in ("a.npy", "b.npy"):
        np.testing.assert_allclose(np.load(name), imager(desk.observation.values).image, atol=1e-5)


def test_sigma_comes_from_the_option_the_file_or_the_data(desk, run):
    ss.write("loud.npz", ss.Observation(desk.observation.values, desk.spider, sigma=7))

    def sigma(options):
        return json.loads(run(f"reconstruct loud.npz --method wiener --json -o a.npy {options}").out)["sigma"]

    np.testing.assert_allclose([sigma(""), sigma("--sigma 0.5")], [[7] * 3, [0.5] * 3], rtol=1e-5)
    np.testing.assert_allclose(sigma("--estimate-sigma"), desk.observation.sigma[:, 0], rtol=0.3)


def test_the_source_of_sigma_is_reported(desk, run):
    line = "reconstruct obs.npz --method wiener -o a.npy"
    assert json.loads(run(f"{line} --json").out)["sigma_source"] == "given"
    assert "estimated" not in run(line).out
    estimator = ss.Reconstructor(desk.spider, "wiener")(desk.observation.values).sigma_source
    assert json.loads(run(f"{line} --estimate-sigma --json").out)["sigma_source"] == estimator != "given"
    assert f"(estimated: {estimator})" in run(f"{line} --estimate-sigma").out


def test_the_error_map_goes_to_its_file_and_the_fits_extension(desk, run, monkeypatch, two_frames_a_part):
    change_results(monkeypatch, lambda result: replace(result, std=np.abs(result.image) / 8))
    printed = run("reconstruct obs.npz --method dirty -o a.fits --std std.npy")
    assert "extension STD" in printed.out and "std.npy" in printed.out
    for found in (np.load("std.npy"), fits.getdata("a.fits", "STD")):
        np.testing.assert_array_equal(found, np.abs(fits.getdata("a.fits")) / 8)


def test_warnings_name_their_frames_and_leave_the_json_clean(desk, run, monkeypatch, two_frames_a_part):
    change_results(monkeypatch, lambda result: replace(result, warnings=("[odd]",)))
    printed = run("reconstruct obs.npz --method dirty --json -o a.npy")
    assert printed.err.splitlines()[0] == "warning: obs.npz: frames 0 to 1: [odd]"
    assert len(json.loads(printed.out)["warnings"]) == 2


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_goes_to_standard_error(desk, run, monkeypatch, two_frames_a_part, terminal):
    monkeypatch.setattr("sparsight.cli.console._SECONDS_PER_LINE", 0)
    monkeypatch.setattr("rich.console.Console.is_terminal", terminal)
    monkeypatch.setenv("TERM", "xterm")
    printed = run("reconstruct obs.npz --method dirty -o a.npy")
    assert "100%" in printed.err and ("\x1b" in printed.err) == terminal
    assert "Reconstructing" not in printed.out


def test_the_default_method_gives_an_error_map(desk, run):
    assert run("reconstruct obs.npz -o a.npy --std std.png").out.startswith("wiener-net: 3 frames")
    assert np.abs(np.load("a.npy") - desk.images).mean() < 0.05 and Path("std-0002.png").exists()


def test_data_that_no_image_fits_end_with_status_3_and_keep_the_image(desk, run):
    np.save("negative.npy", -desk.observation.values[0])
    line = "reconstruct negative.npy --instrument small.toml --method primal-dual --set iterations=300 -o a.npy"
    assert "found no image that fits the data" in run(line, status=3).err
    assert np.load("a.npy").shape == (32, 32)
