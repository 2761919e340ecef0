"""The commands and their plots, with a convolution, a user's operator and a user's class of instrument."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import torch
from PIL import Image

import sparsight as ss
from sparsight.workflows.instrument_plot import instrument_plot

ROWS = np.random.default_rng(0).normal(size=(2, 90, 256)).astype(np.float32)
PSF = np.outer([1, 4, 2], [1, 2, 5, 2, 0]) / 70


class EveryOtherPixel(ss.Operator):
    is_complex = False

    def measure(self, images):
        return images.flatten(1)[:, ::2]

    def back_project(self, values):
        return torch.stack([values, torch.zeros_like(values)], dim=-1).reshape(-1, *self.shape)


@ss.register
class Sieve(ss.Instrument):
    kind: str = "sieve"

    @property
    def count(self):
        return self.shape[0] * self.shape[1] // 2

    def make_operator(self):
        return EveryOtherPixel(self.shape, self.count)


INSTRUMENTS = {
    "real": lambda: ss.Custom(ROWS[0], (16, 16)),
    "complex": lambda: ss.Custom(ROWS[0] + 1j * ROWS[1], (16, 16)),
    "convolution": lambda: ss.Convolution(PSF, (16, 16)),
    "subclass": lambda: Sieve(shape=(16, 16)),
}


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_every_workflow_takes_it(desk, name):
    instrument = INSTRUMENTS[name]()
    scores = ss.demo("demo", instrument)[Path("demo/demo.png")]
    assert scores[-1].psnr > 15
    ss.simulate_files("photos", "new.npz", instrument)
    assert ss.inspect("new.npz", instrument, output="plot.png")["instrument"]["samples"] == instrument.count
    assert Path("plot.png").exists()
    ss.reconstruct_file("new.npz", "images.npy", instrument, "wiener")
    assert np.abs(np.load("images.npy") - desk.images.reshape(3, 16, 2, 16, 2).mean(axis=(2, 4))).mean() < 0.05


@pytest.mark.parametrize(("name", "rows"), [("real", ROWS[0]), ("complex", ROWS[0]), ("subclass", np.eye(256)[::2])])
def test_patterns_are_the_operators_rows(name, rows):
    np.testing.assert_allclose(instrument_plot(INSTRUMENTS[name]()).first, rows[:64].reshape(64, 16, 16), atol=1e-5)


def test_any_instrument_with_u_and_v_shows_its_coverage_and_dirty_beam(direct_sum):
    uv = np.random.default_rng(0).uniform(-2, 2, (50, 2))
    matrix = direct_sum(uv, (16, 16))

    class Array(ss.Custom):
        def samples(self):
            return {"u": uv[:, 0], "v": uv[:, 1]}

    sigma, flags = np.linspace(1, 3, 50), np.arange(50) < 10
    beam = ((~flags / sigma**2) @ matrix).real.reshape(16, 16)
    for instrument in (Array(matrix, (16, 16)), ss.Interferometer(uv, (16, 16))):
        plot = instrument_plot(instrument, ss.Observation(np.full((1, 50), 2j), instrument, sigma, flags))
        np.testing.assert_array_equal(plot.uv, uv[10:])
        np.testing.assert_array_equal(plot.amplitudes, [2] * 40)
        np.testing.assert_allclose(plot.psf, beam / beam.max(), atol=1e-3)


def test_files_with_only_a_digest_are_described_and_point_to_python(desk, run):
    custom = INSTRUMENTS["real"]()
    ss.simulate_files("photos", "new.npz", custom)
    np.save("bare.npy", ss.read("new.npz").values)
    ss.Reconstructor(custom, "wiener").save("mine.safetensors")
    for name in ("new.npz", "mine.safetensors"):
        facts = json.loads(run(f"inspect {name} --json").out)["instrument"]
        assert (facts["kind"], facts["samples"]) == ("custom", 90)
        assert "leave out -o" in run(f"inspect {name} -o plot.png", status=2).err
    for line in ("reconstruct new.npz -o a.npy", "reconstruct bare.npy --model mine.safetensors -o a.npy"):
        assert "in Python" in run(line, status=2).err
    assert "in Python" in run("stream --simulate --model mine.safetensors", status=2).err


def test_the_commands_take_a_lens_from_a_file_and_its_pictures(desk, run):
    np.save("psf.npy", PSF)
    Path("lens.toml").write_text('kind = "convolution"\npsf = "psf.npy"\nshape = [32, 32]')
    blurred = scipy.signal.fftconvolve(desk.images, PSF[None], "same")
    Image.fromarray(np.rint(65535 * blurred[0]).astype(np.uint16)).save("blurred.png")

    facts = json.loads(run("inspect blurred.png --instrument lens.toml --json -o plot.png").out)
    assert (facts["type"], facts["frames"]) == ("observation", 1)
    assert facts["mean_amplitude"] == pytest.approx(65535 * blurred[0].mean(), rel=1e-3)
    run("reconstruct blurred.png --instrument lens.toml -o sharp.npy")
    sharp = np.load("sharp.npy") / 65535
    assert np.abs(sharp - desk.images[0]).mean() < np.abs(blurred[0] - desk.images[0]).mean() / 2
    assert json.loads(run("inspect photos --instrument lens.toml --json").out)["frames"] == 3
    Path("photos/a-0000.png").write_bytes(Path("photos/1.png").read_bytes())
    for command, output in (("inspect", "photos/1.png"), ("reconstruct", "photos/a.png")):
        assert "never overwritten" in run(f"{command} photos --instrument lens.toml -o {output}", status=2).err
    Path("photos/a-0000.png").unlink()
    run("simulate photos --instrument lens.toml --snr inf -o new.npz")
    np.testing.assert_allclose(ss.read("new.npz").as_recorded, blurred, atol=1e-5)
    assert "3 frames" in run("stream --instrument lens.toml --simulate --rate inf --frames 3").err
    assert "never overwritten" in run("reconstruct blurred.png --instrument lens.toml -o psf.npy", status=2).err
