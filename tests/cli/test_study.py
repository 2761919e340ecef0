import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

import sparsight as ss
from sparsight.cli.app import main
from sparsight.evaluation.study import run
from sparsight.evaluation.study.material import Material, measure
from sparsight.evaluation.study.plan import read_plan
from sparsight.training.loop import Progress

STUDIES = sorted((Path(__file__).parents[2] / "recipes" / "studies").glob("*.toml"))
RECIPE = """
title = "A <small> study"
case = { kind = "single-pixel", shape = [16, 16], count = 64, pairs = 60, snr = 20 }
vary = [[{ inverted = 0 }, { inverted = 0.2 }]]
training = { steps = 2, batch = 4 }
methods = [
    { label = "=dense", method = "two-step-dcan" },
    { label = "lsqr", method = "lsqr", trained = "no" },
    { label = "simulated", method = "unet", trained = "simulated", nominal = true, settings = { depth = 1 } },
]
"""


@pytest.fixture
def study(tmp_path, scene_folder):
    for split in ("train", "test"):
        shutil.copytree(scene_folder, tmp_path / split)

    def start(text=RECIPE):
        (tmp_path / "s.toml").write_text(text)
        return main(["study", str(tmp_path / "s.toml"), "--images", str(tmp_path), "-o", str(tmp_path / "out")])

    return start


def test_a_study_scores_every_case_and_keeps_what_it_finished(study, tmp_path, monkeypatch):
    trained = []
    monkeypatch.setattr(run, "train", lambda **given: trained.append(given["method"]) or ss.train(**given))
    assert study() == 0
    assert trained == ["two-step-dcan", "unet", "two-step-dcan"]
    table = (tmp_path / "out" / "s.csv").read_text()
    scores = {}
    for row in csv.DictReader(table.splitlines()):
        scores.setdefault((row["case"], row["method"]), []).append(float(row["rmse"]))

    camera, truths = ss.SinglePixel(shape=(16, 16), count=64), Material(tmp_path, (16, 16), 1).test
    found = ss.simulate(camera, truths, 20, seed=0).values @ np.linalg.pinv(camera.matrix.reshape(64, -1)).T
    expected = np.sqrt(np.square(found - truths.reshape(12, -1)).mean(axis=1))
    assert scores["inverted 0", "lsqr"] == pytest.approx(expected, rel=1e-3)
    assert np.mean(scores["inverted 0.2", "'=dense, dense layer"]) < np.mean(scores["inverted 0.2", "lsqr"])
    assert "A &lt;small&gt; study" in (tmp_path / "out" / "s.html").read_text()

    assert study() == 0
    assert (len(trained), (tmp_path / "out" / "s.csv").read_text()) == (3, table)


def test_a_model_that_learned_nothing_is_marked(study, tmp_path, monkeypatch, capsys):
    def useless(**given):
        given["progress"](Progress("training", 1, log=[dict.fromkeys(run._CURVE, 1.0)]))
        raise run.UselessModel(ss.Reconstructor(given["instrument"], "dirty"))

    monkeypatch.setattr(run, "train", useless)
    assert study(RECIPE.replace('{ label = "=dense", method = "two-step-dcan" },', "")) == 0
    assert "simulated: it is no better than the mean image" in capsys.readouterr().err
    assert "no better than the mean image" in (tmp_path / "out" / "s.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("depth", "dept", "did you mean 'depth'"),
        ("steps", "stepz", "did you mean 'steps'"),
        ('"simulated", method', '"lsqr", method', "same label"),
        ("count = 64", "count = 999", "999"),
        ('"single-pixel"', '"autocorrelation"', "needs an instrument"),
    ],
)
def test_a_faulty_study_is_refused_before_any_work(study, tmp_path, capsys, old, new, cause):
    assert study(RECIPE.replace(old, new)) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_every_study_has_equal_budgets_and_the_papers_schedule(path):
    short, full = read_plan(path), read_plan(path, paper=True)
    assert len({short.options(each)["steps"] for each in short.methods}) == 1
    for each in full.methods:
        options = full.options(each)
        assert options["epochs"] == full.paper["epochs"] * (2 if "step" in each.method or each.method == "dcan" else 1)
        assert options["optimiser"] == "adam"


def test_the_autocorrelation_is_scipys():
    images = np.random.default_rng(0).random((2, 5, 7), np.float32)
    expected = np.fft.ifftshift(scipy.signal.correlate2d(images[1], images[1]))[:5]
    assert measure(None, images, np.inf, 0)[1] == pytest.approx(expected, abs=1e-5)
