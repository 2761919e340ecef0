"""Training knows a method only by the contract of `LearnedMethod`, and simulates as `simulate` does."""

import numpy as np
import pytest
import torch

import sparsight as ss
from sparsight.methods.learned.base import LearnedMethod
from sparsight.methods.table import METHODS, MethodSpec
from sparsight.physics.frames import Estimate

LAYOUT = {"spokes": 5, "lenslets": 8, "bins": 2, "shape": (16, 16)}
IMAGES = np.random.default_rng(0).random((24, 4, 4)).repeat(4, axis=1).repeat(4, axis=2)


@pytest.fixture
def calls(monkeypatch):
    """Adds the method `filtered` to the table, and lists what training asks of it."""
    calls = {"prepare": [], "loss": []}

    class Filtered(LearnedMethod):
        training_stages = 2

        def __init__(self, instrument, physics, settings):
            super().__init__(instrument, physics, settings)
            self.network = torch.nn.Conv2d(1, 1, 3, padding=1)

        @classmethod
        def check_training(cls, instrument, settings, batch_size):
            if batch_size == 7:
                raise ss.InputError("seven is unlucky")

        def examples_to_simulate(self, most):
            return min(most, 13)

        def prepare(self, frames, images, fresh):
            calls["prepare"].append((frames, images, fresh))

        def loss(self, batch, criterion, stage):
            calls["loss"].append((batch, stage))
            return super().loss(batch, criterion, stage)

        def forward(self, frames):
            return Estimate(self.network(self.physics.operator.adjoint(frames.values)[:, None])[:, 0])

    monkeypatch.setattr("sparsight.methods.learned.base.Filtered", Filtered, raising=False)
    row = MethodSpec(
        "filtered",
        "a filtered adjoint",
        "sparsight.methods.learned.base:Filtered",
        recipe={"learning_rate": 0.2},
        tied=True,
    )
    monkeypatch.setitem(METHODS, "filtered", row)
    return calls


def test_a_new_method_is_one_class_and_one_row(calls, tmp_path):
    spider, path = ss.Spider(**LAYOUT), tmp_path / "m.safetensors"
    imager = ss.train(IMAGES, spider, method="filtered", steps=20, output=path, precision="float32")
    assert imager.training["validation_psnr"] > imager.training["starting_psnr"] + 1
    assert [stage for _, stage in calls["loss"]] == [0] * 10 + [1] * 10
    assert [(len(images), fresh) for _, images, fresh in calls["prepare"]] == [(13, True)]
    observation = ss.simulate(spider, IMAGES[0], seed=0)
    np.testing.assert_array_equal(ss.load(path)(observation).image, imager(observation).image)

    ss.train(IMAGES, model=path, steps=1)
    assert calls["prepare"][-1][2] is False
    with pytest.raises(ss.InputError, match="seven is unlucky"):
        ss.train(IMAGES, spider, method="filtered", batch=7)


@pytest.mark.parametrize("source", ["images", "pairs"])
def test_prepare_is_given_images_in_the_units_of_the_frames(source, calls):
    spider = ss.Spider(**LAYOUT)
    data = IMAGES if source == "images" else (ss.simulate(spider, 900 * IMAGES, None).values, 900 * IMAGES)

    def stop(state):
        if state.stage == "training":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ss.train(instrument=spider, method="filtered", snr=np.inf, progress=stop, **{source: data})
    frames, images, _ = calls["prepare"][0]
    np.testing.assert_allclose(ss.simulate(spider, images.numpy(), None).values, frames.values, atol=1e-3)


def first_batch(calls, spider, **options):
    """The values, sigmas and flags of a run's first update, in the units of its scenes, and those scenes."""
    ss.train(IMAGES, spider, method="filtered", steps=1, **options)
    batch, _ = calls["loss"][-1]
    scale, frames = batch.scale[..., 0], batch.frames
    flags = None if frames.unflagged is None else frames.unflagged.cpu().numpy() == 0
    return (frames.values * scale).cpu().numpy(), (frames.sigma * scale).cpu().numpy(), flags, batch.truth.cpu().numpy()


@pytest.mark.parametrize("errors", [{"gain_error": 0.2}, {"phase_error": 30}])
def test_gain_errors_reach_training(errors, calls):
    spider = ss.Spider(**LAYOUT, **errors)
    values, _, _, scenes = first_batch(calls, spider, snr=np.inf)
    np.testing.assert_allclose(values, ss.simulate(spider, scenes, None).values, atol=1e-3)
    assert np.abs(values - ss.simulate(ss.Spider(**LAYOUT), scenes, None).values).max() > 0.1


def test_photon_noise_reaches_training(calls):
    spider = ss.Spider(**LAYOUT, photons=1e4)
    values, sigma, _, scenes = first_batch(calls, spider, snr=np.inf)
    np.testing.assert_allclose(sigma, ss.simulate(spider, scenes).sigma, rtol=1e-3)
    noise = values - ss.simulate(ss.Spider(**LAYOUT), scenes, None).values
    assert np.std(noise / sigma) == pytest.approx(1, abs=0.15)


def test_dead_lenslets_reach_training(calls):
    spider = ss.Spider(**LAYOUT, dead_lenslets=[[0, 1], [3, 2]])
    values, _, flags, _ = first_batch(calls, spider)
    assert (flags == spider.dead).all()
    assert (values[flags] == 0).all()


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("wiener-net", {"stages": 2, "features": 8}),
        ("gunet", {"depth": 1, "filters": 4}),
        ("two-step-dcan", {"simulated_pairs": 100}),
    ],
)
def test_the_methods_learn_on_a_flawed_chip(method, options):
    spider = ss.Spider(**LAYOUT, dead_lenslets=[[0, 1]], photons=1e6, phase_error=5)
    record = ss.train(IMAGES, spider, method=method, steps=30, precision="float32", **options).training
    assert record["validation_psnr"] > record["starting_psnr"]
