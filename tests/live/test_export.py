import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import sparsight as ss
from sparsight.cli.app import main

STORED = Path(__file__).parents[1] / "methods" / "format-1"
SPIDER, CAMERA = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(30, 37)), ss.SinglePixel(shape=(8, 8), count=16)
CASES = {
    "spider": (SPIDER, lambda: ss.Reconstructor(SPIDER, model=STORED / "wiener-net.safetensors")),
    "core": (SPIDER, lambda: ss.Reconstructor(SPIDER, core=100)),
    "camera": (ss.SinglePixel(shape=(32, 32)), lambda: ss.Reconstructor(ss.SinglePixel(shape=(32, 32)), "wiener")),
    "fitted": (CAMERA, lambda: ss.load(STORED / "fitted.safetensors")),
}


@pytest.mark.parametrize("case", CASES)
def test_onnxruntime_agrees_at_any_noise_and_scale(case, photograph, tmp_path, capfd):
    instrument, imager = CASES[case][0], CASES[case][1]()
    ss.export(imager, tmp_path / "m.onnx")
    truth = photograph(instrument.shape)
    values = np.stack(
        [ss.simulate(instrument, truth * k, snr, 0).values for k, snr in ((1, 10), (1e6, 30), (1e-6, 50), (0, 30))]
    )
    frames = values.view(np.float32).reshape(4, -1, 2) if instrument.is_complex else values
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"measurements": frames})
    assert capfd.readouterr() == ("", "")
    expected = imager(values).image
    assert (np.linalg.norm(found - expected, axis=(1, 2)) <= 1e-4 * np.linalg.norm(expected, axis=(1, 2))).all()
    assert str(Path(ss.__file__).parent).encode() not in (tmp_path / "m.onnx").read_bytes()


def test_the_file_runs_without_sparsight_and_torch(tmp_path):
    assert main(["export", "--model", str(STORED / "two-step.safetensors"), "-o", str(tmp_path / "m.onnx")]) == 0
    code = f"""
import sys
sys.modules["torch"] = sys.modules["sparsight"] = None
import numpy, onnxruntime
stored = numpy.load({str(STORED / "camera-images.npz")!r})
(found,) = onnxruntime.InferenceSession({str(tmp_path / "m.onnx")!r}).run(None, dict(measurements=stored["values"]))
print(abs(found - stored["two-step"]).max())
"""
    assert float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout) < 1e-4


@pytest.mark.parametrize(
    ("instrument", "method", "cause"),
    [
        (SPIDER, "primal-dual", "primal-dual cannot be exported"),
        (ss.SinglePixel(count=3000), "wiener", "single-pixel instrument wiener needs an iterative solve"),
        (ss.Spider(spokes=5, shape=(16, 16), dead_lenslets=[[0, 0]]), "wiener", "dead lenslets"),
    ],
)
def test_what_iterates_is_refused_by_name(instrument, method, cause, tmp_path):
    with pytest.raises(ss.InputError, match=cause):
        ss.export(ss.Reconstructor(instrument, method), tmp_path / "m.onnx")


def test_it_agrees_on_the_published_spider_with_little_noise_or_none(photograph, tmp_path):
    spider = ss.Spider()
    imager = ss.Reconstructor(spider, "wiener")
    ss.export(imager, tmp_path / "m.onnx")
    values = np.stack([ss.simulate(spider, photograph(spider.shape), snr, 0).values for snr in (55, None)])
    session, expected = onnxruntime.InferenceSession(tmp_path / "m.onnx"), imager(values).image
    (found,) = session.run(None, {"measurements": values.view(np.float32).reshape(2, -1, 2)})
    assert np.linalg.norm(found - expected) <= 2e-5 * np.linalg.norm(expected)
