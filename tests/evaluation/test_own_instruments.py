"""`evaluate` on instruments that users bring: an operator, a point spread function, or a subclass."""

from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import torch

import sparsight as ss

KEPT = np.random.default_rng(0).random((32, 32)) < 0.5
PSF = np.outer([1, 2, 1], [1, 4, 2]) / 28


class Rows(ss.Operator):
    is_complex = False
    gain = 1.0

    def measure(self, images):
        return self.gain * images[:, ::2].flatten(1)

    def back_project(self, values):
        images = values.new_zeros(len(values), *self.shape)
        images[:, ::2] = self.gain * values.view(len(values), -1, self.shape[1])
        return images


class Interlaced(ss.Instrument):
    kind: str = "interlaced"

    @property
    def count(self):
        return self.shape[0] * self.shape[1] // 2

    def make_operator(self):
        return Rows(self.shape, self.count)


def low_frequencies(images):
    return torch.fft.rfft2(images, norm="ortho")[:, :, :5]


# Each instrument, and its measurement of one image with no code of the package.
INSTRUMENTS = {
    "real": (lambda: ss.Custom(lambda images: images[:, torch.from_numpy(KEPT)], (32, 32)), lambda image: image[KEPT]),
    "complex": (lambda: ss.Custom(low_frequencies, (32, 32)), lambda image: np.fft.rfft2(image, norm="ortho")[:, :5]),
    "convolution": (lambda: ss.Convolution(PSF, (32, 32)), lambda image: scipy.signal.fftconvolve(image, PSF, "same")),
    "subclass": (lambda: Interlaced(shape=(32, 32)), lambda image: image[::2]),
}


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_the_default_methods_score_and_the_run_resumes(lab, name):
    make, _ = INSTRUMENTS[name]
    found = ss.evaluate("photos", make(), limit=2, output="out", iterations=50)
    assert found.labels == ["pseudo-inverse", "primal-dual", "wiener", "wiener-net (natural)"]
    assert found.notes == []
    assert min(each.psnr.mean for each in found.summary[2:]) > 28
    assert found.summary[1].adjoint_calls >= 1
    assert ss.evaluate("photos", make(), limit=2, output="out", iterations=50).kept == 8


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_a_function_gets_the_instruments_own_frames(lab, name):
    make, measure = INSTRUMENTS[name]
    seen = []

    def truth(observation):
        seen.append(observation.as_recorded)
        return lab.truths[0]

    (row,) = ss.evaluate("photos", make(), truth, limit=1).rows
    noise = seen[-1].ravel() - measure(lab.truths[0]).ravel()
    assert np.mean(np.abs(noise) ** 2) / row["sigma"] ** 2 == pytest.approx(row["chi2"], rel=1e-3)
    assert row["chi2"] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("name", ["real", "complex"])
def test_a_model_that_was_trained_on_an_operator_needs_the_operator_again(lab, name):
    make, _ = INSTRUMENTS[name]
    imager = ss.train("photos", make(), output="mine.safetensors", steps=2, batch=2, stages=2, features=4)
    from_file, in_memory = ss.evaluate(lab.truths[:1], make(), [Path("mine.safetensors"), imager]).rows
    assert from_file["psnr"] == pytest.approx(in_memory["psnr"], abs=0.01)
    assert ss.evaluate(lab.truths[:1], methods=imager).rows[0]["psnr"] == in_memory["psnr"]
    with pytest.raises(ss.InputError, match=r"files hold no code.*give the instrument"):
        ss.evaluate("photos", models="mine.safetensors")


def test_rows_are_not_kept_once_an_instruments_code_has_changed(lab, monkeypatch):
    ss.evaluate("photos", Interlaced(shape=(32, 32)), "dirty", limit=1, output="out")
    monkeypatch.setattr(Rows, "gain", 2.0)
    with pytest.raises(ss.InputError, match="another operator"):
        ss.evaluate("photos", Interlaced(shape=(32, 32)), "dirty", limit=1, output="out")


class Coloured(Interlaced):
    @property
    def channels(self):
        return 3


@pytest.mark.parametrize(
    "job",
    [
        lambda instrument: ss.evaluate("photos", instrument, "wiener"),
        lambda instrument: ss.train("photos", instrument, steps=1),
        lambda instrument: ss.stream(simulate=True, instrument=instrument, frames=1),
        lambda instrument: ss.demo("demo", instrument),
    ],
    ids=["evaluate", "train", "stream", "demo"],
)
def test_jobs_that_observe_grey_scenes_refuse_several_channels(lab, job):
    with pytest.raises(ss.InputError, match="has 3 channels"):
        job(Coloured(shape=(32, 32)))
