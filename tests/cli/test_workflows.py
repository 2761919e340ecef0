"""What the commands do, called from Python. None of it prints."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

import sparsight as ss


@pytest.fixture(autouse=True)
def silent(capfd):
    yield
    assert capfd.readouterr() == ("", "")


def test_demo_returns_each_figures_scores(desk):
    steps = []
    figures = ss.demo("new", desk.spider, snr=20, progress=lambda *step: steps.append(step))
    assert list(figures) == list(Path("new").iterdir()) == [Path("new/demo.png")]
    scores = {score.method: score.psnr for score in figures[Path("new/demo.png")]}
    assert scores["pseudo-inverse"] + 2 < min(scores["wiener"], scores["wiener-net"])
    assert [step[:2] for step in steps] == [(0, 3), (1, 3), (2, 3), (3, 3)]


def test_inspect_takes_files_names_and_objects(desk):
    assert ss.inspect(desk.spider) == ss.inspect("small.toml") == ss.inspect(Path("small.toml"))
    assert ss.inspect("spider")["instrument"]["samples"] == 4440
    facts = ss.inspect(desk.observation, output="plot.svg")
    assert facts == ss.inspect("obs.npz") and "<svg" in Path("plot.svg").read_text()
    assert facts["mean_amplitude"] == pytest.approx(np.abs(desk.observation.values).mean())
    assert ss.inspect("values.npy", desk.spider) == facts | {"sigma_range": None}


def test_patterns_writes_frames_and_their_instrument(desk):
    camera, steps = ss.SinglePixel(shape=(4, 8), count=5), []
    files = ss.patterns("scan", camera, blanks=2, display=(40, 20), format="bmp", progress=lambda *s: steps.append(s))
    assert (files.frame_count, files.scan_length, files.placement.scale, steps[-1][:2]) == (12, 12, (5, 5), (12, 12))
    assert ss.read_instrument(files.instrument).count == 5 and len(files.sequence.read_text().splitlines()) == 13
    with Image.open(files.frames / "0004.bmp") as picture:
        np.testing.assert_array_equal(np.asarray(picture)[::5, ::5], camera.matrix[1] > 0)


def test_simulate_files_takes_files_folders_and_arrays_in_order(desk):
    wide = np.full((32, 48, 3), 51, np.uint8)
    done = ss.simulate_files(["photos/10.png", desk.images[:2], wide, "photos"], "new.npz", desk.spider, snr=None)
    assert (done.frames, done.snr, done.fitted) == (7, np.inf, {"32×48, centre-cropped to 32×32": ["image 3"]})
    scenes = [*desk.images[[2, 0, 1]], np.full((32, 32), 0.2), *desk.images]
    np.testing.assert_allclose(ss.read("new.npz").values, ss.simulate(desk.spider, scenes, None).values, atol=1e-4)
    ss.simulate_files(desk.images, "same.npz", "small.toml")
    np.testing.assert_allclose(ss.read("same.npz").values, desk.observation.values, atol=1e-4)


def test_dead_samples_stay_flagged_in_a_file_that_is_simulated_in_parts(desk, monkeypatch):
    monkeypatch.setattr("sparsight.workflows.simulation._PIXELS_PER_PART", 2 * 32 * 32)
    spider = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 32), dead_lenslets=[[1, 0]])
    ss.simulate_files("photos", "new.npz", spider)
    assert ss.inspect("new.npz")["flagged"] == 3 * spider.dead.sum() > 0


def test_reconstruct_file_writes_the_images_and_returns_the_totals(desk):
    steps = []
    totals = ss.reconstruct_file(
        "values.npy", "a.npy", desk.spider, "wiener", std="std.npy", progress=lambda *step: steps.append(step[:2])
    )
    expected = ss.Reconstructor(desk.spider, "wiener")(desk.observation.values)
    np.testing.assert_allclose([np.load("a.npy"), np.load("std.npy")], [expected.image, expected.std], atol=1e-5)
    np.testing.assert_allclose([totals.sigma, totals.chi2], [expected.sigma, expected.chi2], rtol=1e-4)
    assert (totals.method, totals.frames, len(totals.written), steps[-1]) == ("wiener", 3, 2, (3, 3))


def test_reconstruct_file_takes_a_readers_options_beside_the_methods_settings(desk):
    sky = np.zeros((32, 32))
    sky[12, 20] = 2
    array = ss.Interferometer(np.random.default_rng(0).uniform(-2, 2, (400, 2)), (32, 32))
    ss.simulate_files(sky, "sky.uvfits", array, cell="1mas")
    totals = ss.reconstruct_file("sky.uvfits", "a.fits", method="dirty", cell="1mas", size=32, weighting="uniform")
    assert "a dirty image; the beam is" in totals.written[0]
    image = fits.getdata("a.fits").squeeze()
    assert (image.argmax(), image.max()) == (sky.argmax(), pytest.approx(2, rel=0.02))
    assert abs(fits.getheader("a.fits")["CDELT1"]) == pytest.approx(1 / 3.6e6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ss.demo("new", 3), "the instrument is a int"),
        (lambda: ss.inspect(np.ones(3)), "give a file, a name"),
        (lambda: ss.inspect("obs.npz", colum=2), "did you mean 'column'"),
        (lambda: ss.inspect(ss.Spider(), "spider"), "takes no instrument"),
        (lambda: ss.patterns("new", ss.Spider()), "not a single-pixel camera"),
        (lambda: ss.patterns("new", format="gif"), "format = 'gif'"),
        (lambda: ss.patterns("new", readings="both"), "readings = 'both'"),
        (lambda: ss.simulate_files([], "new.npz"), "no images"),
        (lambda: ss.simulate_files(np.full((8, 8), np.nan), "new.npz"), "NaN"),
        (lambda: ss.reconstruct_file("values.npy", "values.npy", "small.toml"), "never overwritten"),
        (lambda: ss.reconstruct_file("obs.npz", "new.npy", sigma=-1), "0 or more"),
    ],
)
def test_bad_arguments_are_refused_and_nothing_is_written(desk, call, words):
    before = set(Path().iterdir())
    with pytest.raises(ss.InputError, match=words):
        call()
    assert set(Path().iterdir()) == before
