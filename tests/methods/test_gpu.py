"""Tensors on a GPU are taken wherever arrays are, and a GPU gives the CPU's results."""

import numpy as np
import pytest
import torch

import sparsight as ss

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

SHAPE = (32, 32)
PSF = np.outer([1, 3, 2, 1, 0.5], [1, 4, 1]) / 45
MATRIX = np.random.default_rng(0).standard_normal((300, 1024)).astype(np.float32) / 32


def matrix_on(device):
    matrix = torch.tensor(MATRIX).to(device)
    return ss.Custom(lambda images: images.flatten(1) @ matrix.T, SHAPE)


INSTRUMENTS = {
    "convolution": lambda: ss.Convolution(PSF, SHAPE),
    "function": lambda: ss.Custom(lambda images: images[:, ::2] + images[:, 1::2], SHAPE),
    "complex function": lambda: ss.Custom(lambda images: torch.fft.fft2(images, norm="ortho")[:, :9], SHAPE),
    "matrix": lambda: ss.Custom(MATRIX, SHAPE),
    "function of a CPU tensor": lambda: matrix_on("cpu"),
    "function of a GPU tensor": lambda: matrix_on("cuda"),
    "camera": lambda: ss.SinglePixel(shape=SHAPE, count=256),
}


@pytest.mark.parametrize("method", ["wiener-net", "wiener", "lsqr", "primal-dual"])
@pytest.mark.parametrize("name", INSTRUMENTS)
def test_cuda_equals_the_cpu_for_any_instrument(name, method, photograph):
    observation = ss.simulate(INSTRUMENTS[name](), photograph(SHAPE), seed=0)
    settings = {"iterations": 20} if method in ("lsqr", "primal-dual") else {}
    there, here = (ss.reconstruct(observation, method, device=device, **settings) for device in ("cuda", "cpu"))
    assert there.image == pytest.approx(here.image, abs=1e-2)


@pytest.mark.parametrize("name", ["convolution", "camera"])
def test_cuda_tensors_serve_as_images_values_sigmas_and_flags(name, photograph):
    instrument, scene = INSTRUMENTS[name](), photograph(SHAPE)
    observation = ss.simulate(instrument, torch.tensor(scene).cuda().requires_grad_(), seed=0)
    assert np.array_equal(observation.values, ss.simulate(instrument, scene, seed=0).values)
    values = observation.as_recorded
    given = values, np.full(values.shape, 0.02), np.random.default_rng(0).random(values.shape) < 0.02
    on_gpu = [torch.tensor(each).cuda() for each in given]
    imager = ss.Reconstructor(instrument, "wiener")
    expected = pytest.approx(imager(*given).image, abs=1e-4)
    assert imager(*on_gpu).image == expected
    assert imager(ss.Observation(on_gpu[0], instrument, *on_gpu[1:])).image == expected
    assert imager(observation, *on_gpu[1:]).image == expected


def test_cuda_tensors_describe_instruments_and_are_scored(photograph):
    assert ss.Convolution(torch.tensor(PSF).cuda(), SHAPE) == ss.Convolution(PSF, SHAPE)
    patterns = MATRIX.reshape(-1, *SHAPE)
    assert ss.SinglePixel(patterns=torch.tensor(patterns).cuda().requires_grad_()) == ss.SinglePixel(patterns=patterns)
    assert len(ss.evaluate(torch.tensor(photograph(SHAPE)).cuda(), INSTRUMENTS["camera"](), "wiener").rows) == 1


def test_cuda_training_with_dropout_repeats():
    images = torch.tensor(np.random.default_rng(0).random((12, 16, 16))).cuda()
    spider = ss.Spider(spokes=5, lenslets=8, bins=2, shape=(16, 16))
    options = {"method": "unet", "steps": 2, "dropout": 0.5, "depth": 1, "filters": 4, "keep": "last"}
    first, second = (ss.train(images, spider, **options).model for _ in range(2))
    assert first.training["device"] == "cuda"
    for name, weights in first.weights.items():
        assert second.weights[name] == pytest.approx(weights, abs=1e-4), name


@pytest.mark.parametrize("name", ["convolution", "function", "function of a GPU tensor"])
def test_cuda_trains_on_any_instrument(name):
    images = np.random.default_rng(0).random((12, *SHAPE))
    assert ss.train(images, INSTRUMENTS[name](), model="natural", steps=1).training["device"] == "cuda"


def test_a_cuda_reconstructor_exports(photograph, tmp_path, monkeypatch):
    # The exporter saves the state of the GPU's random numbers, which a stand-in lacks.
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda *_: torch.get_rng_state())
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda *_: None)
    runtime = pytest.importorskip("onnxruntime")
    imager = ss.Reconstructor(INSTRUMENTS["camera"](), "wiener", device="cuda")
    values = ss.simulate(imager.instrument, photograph(SHAPE)[None], seed=0).values.astype(np.float32)
    ss.export(imager, tmp_path / "a.onnx")
    images = runtime.InferenceSession(tmp_path / "a.onnx").run(None, {"measurements": values})[0]
    assert images == pytest.approx(imager(values).image, abs=1e-3)


@pytest.mark.parametrize("name", ["convolution", "matrix", "camera"])
def test_cuda_finds_the_same_outliers(name, photograph):
    instrument = INSTRUMENTS[name]()
    values = ss.simulate(instrument, photograph(SHAPE), seed=0).values
    values[200] += 20 * np.abs(values).mean()
    there, here = (ss.Reconstructor(instrument, "wiener", device=device)(values) for device in ("cuda", "cpu"))
    assert here.outliers[200] and np.array_equal(there.outliers, here.outliers)
