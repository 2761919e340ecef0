import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import sparsight as ss
from sparsight import memory
from sparsight.methods.models import SHIPPED, read_model
from sparsight.metrics import psnr

SMALL = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 32))
FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture(scope="module")
def scene():
    """The shipped weights were not trained on it."""
    return skimage.data.astronaut()[::2, ::2] @ np.array([0.299, 0.587, 0.114]) / 255


@pytest.mark.parametrize(("spokes", "snr", "gain"), [(37, 30, 1.5), (37, 12.5, 0.5), (37, 50, 1.5), (25, 30, 1.5)])
def test_shipped_wiener_net_beats_wiener_and_fits_the_data(spokes, snr, gain, scene):
    spider = ss.Spider(spokes=spokes)
    values = ss.simulate(spider, scene, snr, seed=0).values
    learned, linear = ss.Reconstructor(spider)(values), ss.Reconstructor(spider, "wiener")(values)
    assert psnr(learned.image, scene) > psnr(linear.image, scene) + gain
    # The linear estimate takes in all the noise that its modes can hold.
    assert linear.chi2 < learned.chi2 < 1.3
    assert 0.82 < np.mean(np.abs(learned.image - scene) < 1.645 * learned.std) < 0.97


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("interferometer/*.safetensors")), ids=lambda path: path.stem)
def test_every_shipped_model_is_half_precision_has_its_record_and_works(path, scene):
    method, name = path.stem.split(".")
    model = read_model(path)
    assert {array.dtype for array in model.weights.values() if array.dtype.kind == "f"} == {np.dtype(np.float16)}
    assert model.training["data"] == f"{name}/train"
    assert psnr(ss.reconstruct(ss.simulate(ss.Spider(), scene, seed=0), method, name).image, scene) > 17


def test_shipped_weights_stay_under_25_mb():
    assert 0 < sum(path.stat().st_size for path in SHIPPED.rglob("*")) < 25e6


@pytest.mark.parametrize("method", ["wiener-net", "unet", "gunet"])
def test_format_1_models_open_whole(method):
    """The stored images are what these files gave when the format was released."""
    imager, stored = ss.load(FORMAT_1 / f"{method}.safetensors"), np.load(FORMAT_1 / "images.npz")
    assert (imager.method, imager.instrument, imager.training["steps"]) == (method, SMALL, 30)
    np.testing.assert_allclose(imager(stored["values"]).image, stored[method], atol=2e-3)


@pytest.mark.parametrize("name", ["camera", "fitted", "two-step", "dcan"])
def test_format_1_models_of_cameras_open_whole(name):
    stored = np.load(FORMAT_1 / "camera-images.npz")
    np.testing.assert_allclose(
        ss.load(FORMAT_1 / f"{name}.safetensors")(stored["values"]).image, stored[name], atol=2e-3
    )


def test_a_model_loads_in_a_fresh_process():
    code = f"import sparsight as ss; print(ss.load({str(FORMAT_1 / 'wiener-net.safetensors')!r}).instrument.spokes)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "9\n"


def rewritten(change_header=lambda header: None, change_tensors=lambda tensors: None):
    def write(path):
        source = FORMAT_1 / "wiener-net.safetensors"
        with safe_open(source, "numpy") as file:
            header, tensors = json.loads(file.metadata()["sparsight"]), load_file(source)
        change_header(header)
        change_tensors(tensors)
        save_file(tensors, path, {"sparsight": json.dumps(header)})

    return write


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.write_bytes(b""), "not a whole"),
        (lambda path: path.write_bytes(pickle.dumps({"weights": 1})), "pickles"),
        (lambda path: path.write_bytes((FORMAT_1 / "unet.safetensors").read_bytes()[:-9]), "not a whole"),
        (lambda path: save_file({"w": np.ones(2)}, path), "another program"),
        (rewritten(lambda header: header.update(format=2)), "upgrade"),
        (rewritten(lambda header: header.update(method="magic")), "unknown method"),
        (rewritten(lambda header: header.pop("instrument")), "not a whole"),
        (rewritten(change_tensors=lambda tensors: tensors.popitem()), "do not fit"),
        (rewritten(change_tensors=lambda tensors: tensors["network.steps"].fill(np.nan)), "NaN"),
    ],
)
def test_bad_model_files_are_refused_by_name(write, cause, tmp_path):
    write(tmp_path / "bad.safetensors")
    with pytest.raises(ss.InputError, match=rf"bad\.safetensors: .*{cause}"):
        ss.load(tmp_path / "bad.safetensors")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ss.Reconstructor(ss.Spider(spokes=25), model=FORMAT_1 / "unet.safetensors"), "spokes 9 against 25"),
        (lambda: ss.Reconstructor(SMALL, "wiener", FORMAT_1 / "unet.safetensors"), "model for unet, not wiener"),
        (lambda: ss.Reconstructor(SMALL, "wiener", "natural"), "has no weights"),
        (lambda: ss.Reconstructor(SMALL, model="nature"), "did you mean 'natural'"),
        (lambda: ss.Reconstructor(SMALL, "weiner"), "did you mean 'wiener'"),
        (lambda: ss.Reconstructor(SMALL, stages=3), "leave out stages"),
        (lambda: ss.Reconstructor(SMALL, device="abacus"), "not available"),
        (lambda: ss.Reconstructor(), "no instrument"),
        (lambda: ss.Reconstructor("spider"), "give the object"),
        (lambda: ss.reconstruct(np.ones(3)), "give an Observation"),
        (lambda: ss.Reconstructor(SMALL)(ss.Observation([1j], ss.Interferometer([[1, 1]]))), "another instrument"),
    ],
)
def test_mismatched_arguments_are_refused_with_the_cause(call, cause):
    with pytest.raises(ss.InputError, match=cause):
        call()


def test_a_job_that_cannot_fit_says_what_it_needs(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**9)
    with pytest.raises(ss.InputError, match=r"needs \d+\.\d GB of memory and 1\.0 GB is free"):
        ss.Reconstructor(ss.Spider(shape=(16384, 16384)))


def test_default_methods():
    assert ss.Reconstructor(SMALL).method == "wiener-net"
    assert ss.Reconstructor(ss.Interferometer(SMALL.uv, SMALL.shape)).method == "primal-dual"
