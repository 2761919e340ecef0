import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

import sparsight as ss
from sparsight.cli.app import main
from sparsight.errors import TrainingError
from sparsight.evaluation.study import training_runs
from sparsight.evaluation.study.data_set import DataSet
from sparsight.evaluation.study.recipe import Autocorrelation, read_recipe
from sparsight.evaluation.study.result import CURVE_COLUMNS
from sparsight.training.api import UselessModel
from sparsight.training.progress import Progress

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
AUTOCORRELATION = 'case = { kind = "autocorrelation", shape = [16, 16] }\n'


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
    monkeypatch.setattr(training_runs, "train", lambda **given: trained.append(given["method"]) or ss.train(**given))
    assert study() == 0
    assert trained == ["two-step-dcan", "unet", "two-step-dcan"]
    table = (tmp_path / "out" / "s.csv").read_text()
    scores = {}
    for row in csv.DictReader(table.splitlines()):
        scores.setdefault((row["case"], row["method"]), []).append(float(row["rmse"]))

    camera, truths = ss.SinglePixel(shape=(16, 16), count=64), DataSet.read(tmp_path, (16, 16), 1).test
    found = ss.simulate(camera, truths, 20, seed=0).values @ np.linalg.pinv(camera.matrix.reshape(64, -1)).T
    expected = np.sqrt(np.square(found - truths.reshape(12, -1)).mean(axis=1))
    assert scores["inverted 0", "lsqr"] == pytest.approx(expected, rel=1e-3)
    assert np.mean(scores["inverted 0.2", "'=dense, dense layer"]) < np.mean(scores["inverted 0.2", "lsqr"])
    assert "A &lt;small&gt; study" in (tmp_path / "out" / "s.html").read_text()

    assert study() == 0
    assert (len(trained), (tmp_path / "out" / "s.csv").read_text()) == (3, table)


def test_python_takes_arrays_and_gives_the_scores_of_their_folders(study, tmp_path, scene_folder):
    assert study(RECIPE.replace("[[{ inverted = 0 }, { inverted = 0.2 }]]", "[]")) == 0
    expected = [float(row["rmse"]) for row in csv.DictReader((tmp_path / "out" / "s.csv").read_text().splitlines())]
    arrays = np.stack([ss.read_image(scene_folder / f"{number}.png") for number in range(12)])
    for images in ((arrays, arrays), {"test": scene_folder, "train": list(arrays)}):
        found = ss.study(tmp_path / "s.toml", images)
        assert list(found.scores) == ["case", "method", "image", "rmse", "ssim"]
        assert found.scores["rmse"].tolist() == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ss.InputError, match="needs a split"):
        ss.study(tmp_path / "s.toml", arrays)


def test_float_files_in_any_unit_train_and_test_on_one_scale(tmp_path):
    image = np.random.default_rng(0).random((16, 16))
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        for number, unit in enumerate((0.3, 7, 4000)):
            np.save(tmp_path / split / f"{number}.npy", unit * image)
    data = DataSet.read(tmp_path, (16, 16), 4)
    for scene in (*data.training, *data.test):
        assert np.sort(scene, None) == pytest.approx(np.sort(image, None) / image.max(), abs=1e-3)


def test_small_images_lie_in_a_black_field_from_arrays_as_from_archives(tmp_path):
    digits = np.random.default_rng(0).integers(1, 256, (6, 5, 8), dtype=np.uint8)
    for split in ("train", "test"):
        np.savez(tmp_path / f"{split}.npz", images=digits)
    expected = np.pad(digits / 255, [(0, 0), (1, 2), (1, 1)])
    for images in (tmp_path, (digits, digits / 255)):
        data = DataSet.read(images, (8, 10), 4)
        np.testing.assert_allclose(data.training, expected[:4], rtol=1e-6)
        np.testing.assert_allclose(data.test, expected, rtol=1e-6)
    with pytest.raises(ss.InputError, match="6 training images"):
        DataSet.read(tmp_path, (8, 10), 7)
    with pytest.raises(ss.InputError, match="larger than the field"):
        DataSet.read(tmp_path, (8, 7), 4)


def test_a_training_that_fails_leaves_the_other_methods_their_scores(study, tmp_path, monkeypatch, capsys):
    def diverge(**given):
        raise TrainingError("the loss is NaN")

    monkeypatch.setattr(training_runs, "train", diverge)
    assert study() == 0
    assert "=dense: the loss is NaN" in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "out" / "s.csv").read_text().splitlines()))
    assert {row["method"] for row in rows if row["rmse"]} == {"lsqr"}


def test_a_model_that_learned_nothing_is_marked(study, tmp_path, monkeypatch, capsys):
    def useless(**given):
        given["progress"](Progress("training", 1, log=[dict.fromkeys(CURVE_COLUMNS, 1.0)]))
        raise UselessModel(ss.Reconstructor(given["instrument"], "dirty"))

    monkeypatch.setattr(training_runs, "train", useless)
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
        (RECIPE[RECIPE.index("case") : RECIPE.index("training")], AUTOCORRELATION, "needs an instrument"),
    ],
)
def test_a_faulty_study_is_refused_before_any_work(study, tmp_path, capsys, old, new, cause):
    assert study(RECIPE.replace(old, new)) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_every_study_has_equal_budgets_and_the_papers_schedule(path):
    short, full = read_recipe(path), read_recipe(path, paper=True)
    assert len({short.options(each)["steps"] for each in short.methods}) == 1
    for each in full.methods:
        options = full.options(each)
        assert options["epochs"] == full.paper["epochs"] * (2 if "step" in each.method or each.method == "dcan" else 1)
        assert options["optimiser"] == "adam"


def test_the_autocorrelation_is_scipys():
    images = np.random.default_rng(0).random((2, 5, 7), np.float32)
    expected = np.fft.ifftshift(scipy.signal.correlate2d(images[1], images[1]))[:5]
    assert ss.simulate(Autocorrelation(shape=(5, 7)), images, None).values[1] == pytest.approx(
        expected.ravel(), abs=1e-5
    )
