"""Training on recorded pairs, and the methods that begin with a dense layer."""

import numpy as np
import pytest
import skimage.data
import torch
from skimage.metrics import structural_similarity

import sparsight as ss
from sparsight.errors import TrainingError
from sparsight.linalg.ridge import Ridge
from sparsight.metrics import rmse
from sparsight.training.losses import similarity

NOMINAL = ss.SinglePixel(shape=(16, 16), count=64)
REAL = ss.SinglePixel(shape=(16, 16), count=64, inverted=0.1)
QUICK = {"steps": 4, "precision": "float32"}
FAST = {"steps": 60, "learning_rate": 0.08}
UNET = {"depth": 1, "filters": 4}


@pytest.fixture(scope="module")
def data():
    """300 pairs to train on, then 40 to test on."""
    whole = skimage.data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3)) / 255
    corners = np.random.default_rng(0).integers(0, 112, (340, 2))
    images = np.stack([np.rot90(whole[r : r + 16, c : c + 16], r % 4) for r, c in corners])
    values = ss.simulate(REAL, images, 25, seed=0).values
    return values[:300], images[:300], values[300:], images[300:]


def score(imager, values, images):
    """The error over that of the mean image."""
    return rmse(imager(values).image, images).mean() / rmse(images.mean(axis=0) + 0 * images, images).mean()


@pytest.mark.parametrize(("count", "width"), [(12, 30), (20, 15), (40, 6)])
def test_ridge_equals_refitting_without_each_row(count, width):
    generator = np.random.default_rng(0)
    features, targets = generator.normal(3, 1, (count, width)), generator.normal(size=(count, 2))

    def fit(rows):
        x, y = features[rows] - features[rows].mean(0), targets[rows] - targets[rows].mean(0)
        return np.linalg.solve(x.T @ x + 0.7 * np.eye(width), x.T @ y)

    others = [np.arange(count) != row for row in range(count)]
    left = [
        targets[i] - targets[o].mean(0) - (features[i] - features[o].mean(0)) @ fit(o) for i, o in enumerate(others)
    ]
    ridge = Ridge(torch.tensor(features))
    np.testing.assert_allclose(ridge.fit(torch.tensor(targets), 0.7)[0], fit(slice(None)), atol=1e-5)
    np.testing.assert_allclose(ridge.residuals(torch.tensor(targets), 0.7), left, atol=1e-5)


def test_the_losss_ssim_is_scikit_images():
    first, second = np.random.default_rng(0).random((2, 12, 17))
    found = similarity(torch.tensor(first[None]), torch.tensor(second[None] * 0.3 + first))
    assert float(found) == pytest.approx(structural_similarity(first, second * 0.3 + first, data_range=1))


@pytest.mark.parametrize(
    ("method", "options", "most"),
    [
        ("two-step", UNET, 0.35),
        ("two-step-dcan", {}, 0.35),
        ("two-step", UNET | FAST | {"first_step": "descent", "steps": 100}, 0.8),
        ("one-step", UNET | FAST, 0.8),
        ("one-step", UNET | FAST | {"auxiliary": 1.0}, 0.8),
        ("dcan", FAST, 0.8),
        ("wiener-net", {}, 0.35),
    ],
)
def test_pairs_alone_give_a_model_that_loads_whole(method, options, most, data, tmp_path):
    imager = ss.train(pairs=data[:2], method=method, output=tmp_path / "m.safetensors", **QUICK | options)
    assert score(imager, *data[2:]) < most
    loaded = ss.load(tmp_path / "m.safetensors")
    np.testing.assert_array_equal(loaded(data[2]).image, imager(data[2]).image)
    # An observation's own description of the camera must not replace what was learned.
    found = ss.reconstruct(ss.Observation(data[2], NOMINAL), model=tmp_path / "m.safetensors")
    np.testing.assert_array_equal(found.image, imager(data[2]).image)


def test_the_dense_layer_stays_frozen_and_its_image_can_be_seen(data, tmp_path):
    images = []
    for steps in (1, 30):
        ss.train(pairs=data[:2], method="two-step", output=tmp_path / "m.safetensors", **UNET, steps=steps)
        images += [ss.load(tmp_path / "m.safetensors", intermediate=each)(data[2]).image for each in (True, False)]
    np.testing.assert_array_equal(images[0], images[2])
    assert rmse(images[3], data[3]).mean() < rmse(images[2], data[3]).mean()


@pytest.mark.parametrize("method", ["two-step", "wiener-net"])
def test_units_offsets_shapes_and_dead_channels_do_not_matter(method, data):
    def recorded(values):
        return np.c_[values.astype(float) * 1e-9 + 3e-3, np.full((len(values), 8), 7.0)].reshape(-1, 8, 9)

    options = QUICK | {"method": method, "steps": 1}
    plain = ss.train(pairs=data[:2], **options)(data[2]).image
    found = ss.train(pairs=(recorded(data[0]), data[1] * 5000), **options)(recorded(data[2])).image
    assert rmse(found / 5000, data[3]).mean() < 1.1 * rmse(plain, data[3]).mean()


@pytest.mark.parametrize("method", ["two-step", "wiener-net", "unet"])
def test_visibilities_serve_as_pairs(method, data):
    spider = ss.Spider(spokes=5, lenslets=8, bins=2, shape=(16, 16))
    train, test = (ss.simulate(spider, images, seed=0) for images in (data[1], data[3]))
    options = UNET | {"steps": 60} if method == "unet" else {}
    imager = ss.train(pairs=(train.values, data[1]), instrument=spider, method=method, **QUICK | options)
    assert score(imager, test, data[3]) < 0.7


def test_the_nominal_instrument_helps_few_pairs(data):
    few = data[0][:30], data[1][:30]
    blind, guided = (ss.train(pairs=few, instrument=each, method="wiener-net", **QUICK) for each in (None, NOMINAL))
    assert score(guided, *data[2:]) < 0.9 * score(blind, *data[2:])
    assert guided.training["explained"] > blind.training["explained"] > 0.5


def test_a_fit_without_noise_recovers_the_matrix_and_the_offset():
    images = np.random.default_rng(0).random((150, 8, 8))
    camera = ss.SinglePixel(shape=(8, 8), patterns="random-grey", count=20)
    fitted = ss.train(pairs=(ss.operator(camera)(images).numpy() + 5, images), method="wiener-net", **QUICK).instrument
    np.testing.assert_allclose(fitted.matrix / fitted.gain[:, None, None], camera.matrix, atol=1e-3)
    np.testing.assert_allclose(fitted.offset, 5, atol=1e-2)


def test_the_choice_of_method_follows_the_held_out_error_and_says_so(data):
    notes = []
    imager = ss.train(pairs=data[:2], instrument=NOMINAL, progress=lambda state: notes.append(state.note), **QUICK)
    assert f"Chose {imager.method}: " in " ".join(notes)
    # Scenes that mix a few fixed pictures suit a learned prior, and no stationary one.
    generator = np.random.default_rng(0)
    images = np.tensordot(generator.random((100, 5)), generator.random((5, 16, 16)) / 5, 1)
    values = images[:, ::4, ::4] + generator.normal(0, 0.003, (100, 4, 4))
    assert ss.train(pairs=(values, images), **QUICK).method == "two-step"


def test_hidden_layers_learn_a_nonlinear_instrument():
    heights = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    images = np.repeat(heights**2, 8, axis=1).reshape(-1, 4, 4)
    with pytest.raises(TrainingError, match="hidden"):
        ss.train(pairs=(heights, images), **QUICK)
    imager = ss.train(
        pairs=(heights, images), method="two-step-dcan", hidden=[32], steps=300, batch=64, learning_rate=0.1
    )
    assert score(imager, heights, images) < 0.4


@pytest.mark.parametrize("method", [None, "two-step", "wiener-net", "dcan", "unet"])
def test_pairs_that_are_out_of_step_give_no_model(method, data, tmp_path):
    with pytest.raises(TrainingError, match="same order"):
        ss.train(
            pairs=(data[0][1:], data[1][:-1]),
            instrument=NOMINAL,
            method=method,
            output=tmp_path / "m.safetensors",
            **QUICK,
        )
    assert not (tmp_path / "m.safetensors").exists()
    assert not (tmp_path / "m.checkpoint").exists()


@pytest.mark.parametrize(
    ("method", "options"), [("two-step", UNET), ("two-step", UNET | {"first_step": "descent"}), ("wiener-net", {})]
)
def test_a_resumed_run_equals_an_unbroken_one(method, options, data, tmp_path):
    def stop(state):
        if state.step == 25:
            raise KeyboardInterrupt

    def run(name, **more):
        budget = QUICK | {"steps": 40, "batch": 8, "learning_rate": 0.05}
        return ss.train(
            pairs=data[:2], method=method, output=tmp_path / f"{name}.safetensors", **budget, **options, **more
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sparsight.training.loop._VALIDATIONS", 1)
        with pytest.raises(KeyboardInterrupt):
            run("broken", progress=stop)
        np.testing.assert_allclose(run("broken")(data[2]).image, run("whole")(data[2]).image, atol=1e-5)


@pytest.mark.parametrize(
    ("method", "instrument"),
    [("two-step", NOMINAL), ("unet", NOMINAL), ("two-step", ss.Spider(spokes=5, bins=2, shape=(16, 16)))],
)
def test_images_and_an_instrument_serve_in_place_of_pairs(method, instrument, scene_folder, data):
    imager = ss.train(
        scene_folder, instrument, method=method, **UNET, **QUICK | {"steps": 60 if method == "unet" else 2}
    )
    assert score(imager, ss.simulate(instrument, data[3], seed=0), data[3]) < 0.7


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda y, x: (y[:-1], x), {}, "299 frames of measurements and 300 images"),
        (lambda y, x: (y.T, x), {}, "transpose"),
        (lambda y, x: (y[:2], [x[0], x[1, :8]]), {}, "mixed sizes"),
        (lambda y, x: (y[:9], x[:9]), {}, "too few"),
        (lambda y, x: (y, x.reshape(300, -1)), {}, "stack of grey"),
        (lambda y, x: (np.where(np.arange(300)[:, None] == 5, np.nan, y), x), {}, "pair 5 has NaN"),
        (lambda y, x: (0 * y, x), {}, "nothing to learn"),
        (lambda y, x: y, {}, "measurements, images"),
        (lambda y, x: (y, x), {"instrument": ss.SinglePixel(shape=(16, 16), count=65)}, "64 against 65"),
        (lambda y, x: (y, x), {"method": "unet"}, "name the instrument"),
        (lambda y, x: (y, x), {"method": "gunet", "instrument": NOMINAL}, "interferometers only"),
        (lambda y, x: (y, x), {"method": "two-step", "hidden": [10**6, 10**6]}, "dense layer of .* needs"),
        (lambda y, x: (y, x), {"method": "two-step", "hidden": [9], "first_step": "ridge"}, "no closed form"),
        (lambda y, x: (y, x), {"images": "photos"}, "one of them"),
    ],
)
def test_bad_pairs_are_refused_before_training(change, options, cause, data):
    with pytest.raises(ss.InputError, match=cause):
        ss.train(pairs=change(*data[:2]), **options)


@pytest.mark.parametrize("fault", ["spike", "junk channel", "clock"])
def test_one_bad_reading_or_channel_does_not_spoil_good_pairs(data, fault):
    values, images = np.concatenate([data[0], data[2]]), data[1]
    if fault == "spike":
        values[::20, 5] = 1000
    else:
        values[:, 5] = np.arange(340) * 10 if fault == "clock" else np.random.default_rng(0).normal(0, 300, 340)
    assert score(ss.train(pairs=(values[:300], images), **QUICK), values[300:], data[3]) < 0.6


@pytest.mark.parametrize("method", [None, "wiener-net", "two-step-dcan"])
def test_a_frame_that_was_dropped_midway_is_found(data, method):
    with pytest.raises(TrainingError, match=r"from about pair 1[789]\d to (29\d), .* out of step"):
        ss.train(pairs=(np.delete(data[0], 180, axis=0), data[1][:-1]), method=method, **QUICK)


def test_a_model_refuses_a_camera_of_another_design(data, tmp_path):
    ss.train(pairs=data[:2], instrument=NOMINAL, snr=40, **QUICK).save(tmp_path / "m.safetensors")
    imager = ss.load(tmp_path / "m.safetensors")
    assert imager.training["recipe"]["snr"] == [40, 40]
    assert imager(ss.Observation(data[2], REAL)).image.shape == data[3].shape
    with pytest.raises(ss.InputError, match="other patterns"):
        imager(ss.Observation(data[2], ss.SinglePixel(shape=(16, 16), count=64, patterns="cake-cutting")))


def test_a_network_too_large_for_memory_is_refused(data):
    with pytest.raises(ss.InputError, match="a U-Net of depth 8"):
        ss.train(pairs=data[:2], method="two-step", depth=8, filters=256)


def test_a_model_for_the_nominal_camera_takes_data_with_simulated_errors(data):
    imager = ss.train(pairs=data[:2], instrument=NOMINAL, method="unet", **QUICK, **UNET)
    found = ss.reconstruct(ss.Observation(data[2], REAL), model=imager.model)
    assert np.array_equal(found.image, imager(data[2]).image)


def test_a_run_that_writes_among_its_images_can_be_repeated(data, tmp_path):
    for number, image in enumerate(data[1][:40]):
        np.save(tmp_path / f"{number}.npy", image)
    for _ in range(2):
        imager = ss.train(pairs=(data[0][:40], tmp_path), output=tmp_path / "m.safetensors", **QUICK)
        assert imager.training["training_images"] == 36
