"""Training for a user's own operator, point spread function or subclass of `Instrument`."""

import json
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from safetensors import safe_open

import sparsight as ss
from sparsight.instruments import kinds
from sparsight.metrics import rmse

SHAPE = (16, 16)
QUICK = {"steps": 4, "precision": "float32"}
TINY = {"stages": 2, "features": 4}
STORED = Path(__file__).with_name("binned.format1.safetensors")
KEPT = torch.arange(256) % 3 != 1


def binned(images):
    return torch.nn.functional.avg_pool2d(images[:, None], (2, 1))[:, 0]


def low_frequencies(images):
    return torch.fft.fft2(images, norm="ortho").roll((5, 0), (1, 2))[:, :11, :6]


class Masking(ss.Operator):
    """It has a parameter and a buffer, which belong to the instrument and not to the model."""

    is_complex = False

    def __init__(self):
        super().__init__(SHAPE, int(KEPT.sum()))
        self.gain = torch.nn.Parameter(torch.ones(1))
        self.register_buffer("rows", torch.eye(256)[KEPT])

    def measure(self, images):
        return images.flatten(1) @ (self.gain * self.rows.T).to(images)

    def back_project(self, values):
        return (values @ (self.gain * self.rows).to(values)).view(-1, *SHAPE)


class Masked(ss.Instrument):
    kind: str = "masked"
    count: int = int(KEPT.sum())

    def make_operator(self):
        return Masking().requires_grad_(False)


INSTRUMENTS = {
    "real": lambda: ss.Custom(binned, SHAPE),
    "complex": lambda: ss.Custom(low_frequencies, SHAPE),
    "module": lambda: ss.Custom(Masking(), SHAPE),
    "convolution": lambda: ss.Convolution(np.outer([1, 2, 1], [1, 4, 2]) / 28, SHAPE),
    "subclass": lambda: Masked(shape=SHAPE),
}


@pytest.fixture(params=INSTRUMENTS)
def instrument(request, monkeypatch):
    monkeypatch.setitem(kinds.KINDS, "masked", Masked)
    return INSTRUMENTS[request.param]()


@pytest.fixture(scope="module")
def images():
    whole = skimage.data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3)) / 255
    corners = np.random.default_rng(0).integers(0, 112, (60, 2))
    return np.stack([whole[row : row + 16, column : column + 16] for row, column in corners]).astype(np.float32)


def score(imager, instrument, images):
    """The error over that of the mean image."""
    found = imager(ss.simulate(instrument, images, 30, seed=1)).image
    return rmse(found, images).mean() / rmse(images.mean(axis=0) + 0 * images, images).mean()


@pytest.mark.parametrize("start", [TINY, {"model": "natural"}], ids=["afresh", "natural"])
def test_a_model_trained_on_images_opens_with_its_instrument(instrument, start, images, tmp_path):
    path = tmp_path / "m.safetensors"
    imager = ss.train(images[:20], instrument, output=path, **QUICK, **start)
    assert imager.instrument is instrument
    assert score(imager, instrument, images[50:]) < 0.3
    assert all(name.startswith("network.") for name in imager.model.weights)
    observation = ss.simulate(instrument, images[50], seed=0)
    for opened in (ss.Reconstructor(instrument, model=path), ss.load(path, instrument=instrument)):
        np.testing.assert_array_equal(opened(observation).image, imager(observation).image)


@pytest.mark.parametrize(
    ("method", "options"),
    [("unet", {"depth": 1, "filters": 4, "steps": 40, "batch": 4}), ("two-step-dcan", {"simulated_pairs": 300})],
)
def test_the_other_methods_train_too(method, options, instrument, images):
    imager = ss.train(images[:50], instrument, method=method, **QUICK | options)
    assert score(imager, instrument, images[50:]) < 0.9


def test_it_serves_as_the_nominal_instrument_of_pairs(instrument, images):
    pairs = 1.3 * ss.simulate(instrument, images[:30], 45, seed=0).as_recorded, images[:30]
    blind, guided = (
        ss.train(pairs=pairs, instrument=each, method="wiener-net", **QUICK) for each in (None, instrument)
    )
    assert guided.training["explained"] > max(blind.training["explained"], 0.9)
    observation = ss.simulate(instrument, 1.3 * images[50:], 30, seed=0)
    found = guided(observation.as_recorded).image
    assert rmse(found, images[50:]).mean() < 0.05
    np.testing.assert_array_equal(
        guided(observation.as_recorded).image, guided(ss.Observation(observation.values, instrument)).image
    )


def test_a_file_holds_only_the_digest_and_asks_for_the_operator(images, tmp_path):
    path = tmp_path / "m.safetensors"
    ss.train(images[:10], INSTRUMENTS["module"](), output=path, **QUICK, **TINY)
    with safe_open(path, "numpy") as file:
        assert all(name.startswith("network.") for name in list(file.keys()))
        stored = json.loads(file.metadata()["sparsight"])["instrument"]
    assert stored.keys() == {"kind", "shape", "frame", "complex_frames", "digest"}
    with pytest.raises(ss.InputError, match="only a digest"):
        ss.load(path)
    with pytest.raises(ss.InputError, match="only a digest"):
        ss.train(images[:10], model=path)


def test_a_run_resumes_despite_rounding_but_not_with_another_operator(images, tmp_path):
    def run(gain, **more):
        mine = ss.Custom(lambda scenes: gain * binned(scenes), SHAPE)
        return ss.train(images[:10], mine, output=tmp_path / "m.safetensors", **QUICK, **TINY, **more)

    def stop(state):
        if state.step == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(1.0, progress=stop)
    with pytest.raises(ss.InputError, match="differs in instrument"):
        run(1.1)
    steps = []
    run(1.000001, progress=lambda state: steps.append(state.step))
    assert [step for step in steps if step] == [2, 3, 4]


def test_changes_to_an_operator_are_refused_as_layouts(images):
    with pytest.raises(ss.InputError, match="give whole instruments"):
        ss.train(images, ss.Custom(binned, SHAPE), layouts=[{"shape": [8, 8]}])


def test_whole_instruments_serve_as_layouts(images):
    main, other = (ss.Custom(lambda x, step=step: x[:, ::step], (16, 16)) for step in (2, 4))
    imager = ss.train(images, main, layouts=[other], layout_share=1, steps=1, batch=2, stages=2, features=4)
    assert imager.training["recipe"]["layouts"] == [{"kind": "custom", "shape": [16, 16], "count": 64}]


def test_layouts_change_a_point_spread_function(images):
    layouts = [{"psf": [[1, 1], [1, 0]]}, {"shape": [12, 12]}]
    lens = INSTRUMENTS["convolution"]()
    assert ss.train(images[:10], lens, layouts=layouts, layout_share=1, **QUICK, **TINY).instrument is lens


def test_a_stored_model_of_format_1_recognises_its_operator(images):
    """It is a `unet`, whose weights serve only the operator that they were trained for."""
    mine = ss.Custom(binned, SHAPE)
    assert score(ss.load(STORED, instrument=mine), mine, images) < 0.4
    with pytest.raises(ss.InputError, match="another operator"):
        ss.load(STORED, instrument=ss.Custom(lambda scenes: binned(scenes.flip(2)), SHAPE))
