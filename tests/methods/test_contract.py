"""What passes between instruments, methods and `Result`, and that a `Reconstructor` can always be copied."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import sparsight as ss
from sparsight.methods.assembly import assemble
from sparsight.methods.base import Method
from sparsight.methods.models import Model
from sparsight.methods.table import METHODS, MethodSpec
from sparsight.physics.frames import Estimate

SHAPE = (16, 16)
INSTRUMENTS = {
    "spider": ss.Spider(spokes=5, lenslets=8, bins=3, shape=SHAPE),
    "camera": ss.SinglePixel(shape=SHAPE, count=100),
    "lens": ss.Convolution([[1, 2], [1, 8]], SHAPE),
    "lambda": ss.Custom(lambda x: x[:, ::2] + x[:, 1::2], SHAPE),
}


def set_up(instrument, method):
    """Tied weights are not shipped for small instruments, so those methods get random ones."""
    fields = METHODS[method].settings.model_fields
    settings = {key: value for key, value in {"depth": 2, "filters": 4, "iterations": 40}.items() if key in fields}
    if not METHODS[method].tied:
        return ss.Reconstructor(instrument, method, **settings)
    weights = {key: each.numpy() for key, each in assemble(instrument, method, settings, None).state_dict().items()}
    return ss.Reconstructor(model=Model(method, settings, instrument, weights))


def copies(imager):
    return [pickle.loads(pickle.dumps(imager)), copy.copy(imager), copy.deepcopy(imager)]


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, method) for name in INSTRUMENTS for method in METHODS if name == "spider" or method != "gunet"],
)
def test_a_copy_made_before_or_after_use_gives_the_same_image(name, method, photograph):
    imager = set_up(INSTRUMENTS[name], method)
    observation = ss.simulate(imager.instrument, photograph(SHAPE), seed=0)
    before, expected = copies(imager), imager(observation).image
    for each in before + copies(imager):
        np.testing.assert_allclose(each(observation).image, expected, atol=1e-5 * np.abs(expected).max())


def test_a_lambda_travels_to_a_fresh_process(photograph):
    imager = ss.Reconstructor(INSTRUMENTS["lambda"])
    observation = ss.simulate(imager.instrument, photograph(SHAPE), seed=0)
    expected = imager(observation).image
    code = "import pickle, sys; f, y = pickle.load(sys.stdin.buffer); pickle.dump(f(y), sys.stdout.buffer)"
    sent = pickle.dumps((imager, observation))
    done = subprocess.run([sys.executable, "-c", code], input=sent, stdout=subprocess.PIPE, check=True)
    np.testing.assert_allclose(pickle.loads(done.stdout).image, expected, atol=1e-4)


class EveryOtherRow(ss.Operator):
    def measure(self, images):
        return images[:, ::2].flatten(1)


class Interlaced(ss.Instrument):
    kind: str = "interlaced"
    detectors: int = 1

    @property
    def count(self):
        return self.shape[0] * self.shape[1] // 2

    @property
    def channels(self):
        return self.detectors

    def make_operator(self):
        return EveryOtherRow(self.shape, self.count)


@pytest.mark.parametrize("method", ["lsqr", "wiener", "wiener-net"])
@pytest.mark.parametrize("leading", [(), (2,)])
def test_channels_give_a_cube_whose_mean_is_the_image(method, leading, photograph):
    scene = np.broadcast_to([photograph(SHAPE) ** power for power in (1, 2, 3)], (*leading, 3, *SHAPE))
    observation = ss.simulate(Interlaced(shape=SHAPE, detectors=3), scene, seed=0)
    assert observation.values.shape == (*leading, 3, 128)
    found = ss.reconstruct(observation, method)
    grey = ss.Reconstructor(Interlaced(shape=SHAPE), method)(observation.values, observation.sigma)
    assert grey.cube is None
    np.testing.assert_allclose(found.cube, grey.image, atol=1e-5)
    np.testing.assert_allclose(found.image, grey.image.mean(-3), atol=1e-5)
    assert found.chi2.shape == (*leading, 3)


class Inspector(Method):
    def forward(self, frames):
        image, values = self.physics.operator.adjoint(frames.values), frames.values
        return Estimate(image, gains=torch.full_like(values, 2), outliers=values < 0, notes=("looked",))


@pytest.mark.parametrize("frames_per_pass", [2, 100])
def test_what_a_method_finds_reaches_the_result(frames_per_pass, monkeypatch):
    monkeypatch.setattr("sparsight.methods.base.Inspector", Inspector, raising=False)
    monkeypatch.setitem(METHODS, "inspector", MethodSpec("inspector", "", "sparsight.methods.base:Inspector"))
    monkeypatch.setattr(ss.Reconstructor, "frames_per_pass", frames_per_pass)
    instrument, values = Interlaced(shape=SHAPE), 50 * np.random.default_rng(0).standard_normal((5, 128))
    found = ss.Reconstructor(instrument, "inspector")(values)
    np.testing.assert_allclose(found.image[:, ::2].reshape(5, -1), values, rtol=1e-5)
    np.testing.assert_array_equal(found.gains, np.full((5, 128), 2))
    np.testing.assert_array_equal(found.outliers, values < 0)
    assert found.notes == ("looked", f"left out {np.sum(values < 0)} of the samples as outliers, in 5 of 5 frames")
    plain = ss.Reconstructor(instrument, "dirty")(values)
    assert plain.gains is plain.outliers is plain.notes is None


def test_a_spiders_samples_know_their_baseline_and_wavelength():
    spider = ss.Spider(spokes=3, baselines=[0.1, 0.4], bins=2, spectral_range=(5e-7, 9e-7), total_flux=True)
    facts = spider.samples()
    assert {each.shape for each in facts.values()} == {(13,)}
    assert facts["baseline"].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6]
    np.testing.assert_allclose(facts["wavelength"][:12], [5e-7, 9e-7] * 6)
    radii = 2 * np.pi * spider.pixel_size * np.tile([0.1, 0.1, 0.4, 0.4], 3) / facts["wavelength"][:12]
    expected = radii * np.exp(2j * np.pi * np.repeat([0, 1, 2], 4) / 3)
    np.testing.assert_allclose(facts["u"] + 1j * facts["v"], [*expected, 0], atol=1e-12)


def test_a_convolutions_samples_know_their_pixel():
    lens, image = ss.Convolution([[1]], (3, 5)), np.arange(15.0).reshape(3, 5)
    facts = lens.samples()
    np.testing.assert_allclose(ss.simulate(lens, image, None).values, image[facts["row"], facts["column"]], atol=1e-5)
