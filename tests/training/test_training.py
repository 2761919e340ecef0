import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sparsight as ss
from sparsight.errors import TrainingError
from sparsight.files.image_set import ImageSet
from sparsight.files.instrument_spec import read_toml
from sparsight.methods.models import read_model
from sparsight.training import loop
from sparsight.training.recipe import resolve_recipe
from sparsight.training.scenes import Scenes

SPIDER = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 32))
TINY = {
    "wiener-net": {"stages": 2, "features": 8},
    "unet": {"depth": 2, "filters": 4},
    "gunet": {"depth": 2, "filters": 4},
}
RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture
def run(scene_folder, tmp_path):
    def train(method="wiener-net", name="model", **options):
        options = {"steps": 8, "precision": "float32", **TINY[method], **options}
        images = options.pop("images", scene_folder)
        return ss.train(images, SPIDER, method=method, output=name and tmp_path / f"{name}.safetensors", **options)

    return train


def stop_at(step, how=KeyboardInterrupt):
    def progress(state):
        if state.step == step:
            raise how

    return progress


def weights(imager):
    return np.concatenate([array.ravel() for _, array in sorted(imager.model.weights.items())])


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("method", TINY)
def test_training_improves_and_leaves_a_model_a_log_and_a_plot(method, precision, run, tmp_path, photograph):
    imager = run(method, steps=40, precision=precision)
    assert imager.training["validation_psnr"] > imager.training["starting_psnr"] + 0.1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.log.csv", "model.log.png", "model.safetensors"]
    rows = list(csv.DictReader((tmp_path / "model.log.csv").read_text().splitlines()))
    assert (rows[0]["step"], rows[-1]["step"], rows[-1]["images"]) == ("0", "40", "160")
    assert max(float(row["validation_psnr"]) for row in rows) == pytest.approx(
        imager.training["validation_psnr"], abs=1e-3
    )
    observation = ss.simulate(SPIDER, photograph(SPIDER.shape), seed=0)
    np.testing.assert_array_equal(ss.load(tmp_path / "model.safetensors")(observation).image, imager(observation).image)


class Killed(BaseException):
    """Ends a run with no chance to save."""


@pytest.mark.parametrize("optimiser", ["muon", "adam"])
@pytest.mark.parametrize("how", [KeyboardInterrupt, Killed])
def test_a_resumed_run_equals_an_unbroken_one(how, optimiser, run, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0 if how is Killed else 1e9)
    monkeypatch.setattr(loop, "_VALIDATIONS", 1)
    with pytest.raises(how):
        run(steps=24, optimiser=optimiser, progress=stop_at(15, how))
    assert not (tmp_path / "model.safetensors").exists()
    steps = []
    resumed = run(steps=24, optimiser=optimiser, progress=lambda state: steps.append(state.step))
    assert min(step for step in steps if step) == 15
    assert resumed.training["best_step"] == 24
    np.testing.assert_allclose(weights(resumed), weights(run(name=None, steps=24, optimiser=optimiser)), atol=1e-6)


def test_another_run_neither_resumes_nor_replaces_a_checkpoint(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(progress=stop_at(3))
    kept = (tmp_path / "model.checkpoint").read_bytes()
    with pytest.raises(ss.InputError, match="differs in batch, seed"):
        run(batch=2, seed=1)
    assert (tmp_path / "model.checkpoint").read_bytes() == kept
    (tmp_path / "model.checkpoint").write_bytes(kept[:-50])
    with pytest.raises(ss.InputError, match="not a whole checkpoint"):
        run()


def test_a_run_whose_outputs_lie_among_its_images_resumes(run, scene_folder, tmp_path):
    shutil.copytree(scene_folder, tmp_path, dirs_exist_ok=True)
    with pytest.raises(KeyboardInterrupt):
        run(images=tmp_path, progress=stop_at(3))
    assert run(images=tmp_path).training["training_images"] == 11


@pytest.mark.parametrize(
    "change",
    [
        {"batch": 2},
        {"learning_rate": 0.05},
        {"weight_decay": 1},
        {"schedule": "constant"},
        {"loss": "mse"},
        {"snr": 20},
        {"dark_scenes": 0.5},
        {"layouts": [{"spokes": 5, "shape": [24, 24]}], "layout_share": 0.5},
        {"seed": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_each_setting_changes_the_run(change, scene_folder):
    def scores(**options):
        seen = []
        ss.train(
            scene_folder,
            SPIDER,
            steps=4,
            progress=lambda state: seen.append(state.psnr),
            **TINY["wiener-net"],
            **options,
        )
        return seen[-1]

    assert scores(**change) != scores()


@pytest.mark.parametrize(("budget", "steps"), [({"epochs": 2, "batch": 2}, 11), ({"minutes": 1e-9}, 1)])
def test_budgets(budget, steps, run):
    assert run(name=None, steps=None, **budget).training["steps"] == steps


def test_transfer_starts_from_the_parent_and_records_it(run, scene_folder, tmp_path):
    parent = run("unet", steps=30)
    child = ss.train(scene_folder, model=tmp_path / "model.safetensors", steps=1, precision="float32")
    assert (child.method, child.instrument, child.training["parent"]) == ("unet", SPIDER, parent.training)
    assert child.training["starting_psnr"] == parent.training["validation_psnr"]


@pytest.mark.parametrize("earlier", [False, True])
def test_divergence_stops_with_the_cause_and_keeps_the_best_weights(earlier, run, tmp_path):
    if earlier:
        (tmp_path / "model.safetensors").write_bytes(b"an earlier model")
    name = "model.best.safetensors" if earlier else "model.safetensors"
    with pytest.raises(TrainingError, match=rf"diverged at step \d+.*lower learning_rate.*{name}"):
        run(steps=50, learning_rate=1e4)
    assert read_model(tmp_path / name).training["best_step"] == 0
    assert not earlier or (tmp_path / "model.safetensors").read_bytes() == b"an earlier model"


def test_an_unreadable_image_is_named_before_training(run, scene_folder, tmp_path):
    folder = shutil.copytree(scene_folder, tmp_path / "images")
    (folder / "9.png").write_bytes((folder / "9.png").read_bytes()[:200])
    with pytest.raises(ss.InputError, match=r"9\.png"):
        run(images=folder)
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("collect", [np.stack, list])
def test_arrays_train_as_the_folder_that_holds_them(collect, run, scene_folder):
    arrays = collect([np.asarray(Image.open(scene_folder / f"{number}.png")) for number in range(12)])
    from_arrays = run(images=arrays)
    assert from_arrays.training["data"] == "arrays"
    np.testing.assert_array_equal(weights(from_arrays), weights(run()))


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (np.ones((40, 40)), "one image cannot be split"),
        (np.full((3, 8, 8), np.nan), "image 0 has NaN"),
        ([], "no images"),
    ],
)
def test_bad_arrays_are_refused(images, cause, run):
    with pytest.raises(ss.InputError, match=cause):
        run(images=images)


def test_blank_tiny_and_bright_images_train(run, tmp_path):
    folder, generator = tmp_path / "images", np.random.default_rng(0)
    folder.mkdir()
    for number, image in enumerate(
        [np.zeros((40, 40)), np.ones((40, 40)), generator.random((5, 90)), *(1e9 * generator.random((3, 300, 200)))]
    ):
        np.save(folder / f"{number}.npy", image)
    assert np.isfinite(weights(run(images=folder, steps=12, dark_scenes=0.5))).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "wiener"}, "nothing to train"),
        ({"epoch": 3}, "did you mean 'epochs'"),
        ({"minutes": 0}, "minutes"),
        ({"snr": True}, "snr"),
        ({"snr": (30, 10)}, "lower level first"),
        ({"method": "unet", "layouts": [{"spokes": 5}]}, "one instrument only"),
        ({"recipe": "missing.toml"}, "missing.toml"),
        ({"output": "model.pt"}, "safetensors"),
    ],
)
def test_bad_options_are_refused(options, cause, scene_folder):
    with pytest.raises(ss.InputError, match=cause):
        ss.train(scene_folder, SPIDER, **options)


def test_scenes_come_in_all_eight_orientations_and_never_from_validation(tmp_path):
    ramp = np.add.outer(2 * np.arange(16), np.arange(16))
    for number in range(4):
        Image.fromarray((ramp + 60 * number).astype(np.uint8)).save(tmp_path / f"{number}.png")
    scenes = Scenes.read(ImageSet.of(tmp_path), (16, 16), 0.25, 0, lambda _: None)
    drawn = np.rint(255 * np.stack([scenes.draw(position, 0, (16, 16), 0) for position in range(120)]))
    floors = drawn.min(axis=(1, 2))
    assert len(np.unique(drawn - floors[:, None, None], axis=0)) == 8
    assert np.unique(floors, return_counts=True)[1].tolist() == [40, 40, 40]
    assert round(255 * scenes.validation.min()) not in floors


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_every_recipe_is_valid_and_yields_to_a_given_budget(path):
    recipe = resolve_recipe(read_toml(path), {"steps": 3}, None)
    assert (recipe.steps, recipe.minutes, recipe.epochs) == (3, None, None)
