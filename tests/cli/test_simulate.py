"""`sparsight simulate`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sparsight as ss


def direct_sum(uv, images):
    rows, columns = np.indices(images.shape[-2:]) - 16
    phases = uv[:, 0, None, None] * columns + uv[:, 1, None, None] * rows
    return np.einsum("krc,...rc->...k", np.exp(-1j * phases), images) / 32


@pytest.mark.parametrize(("images", "frames"), [("photos", [0, 1, 2]), ("photos/10.png photos/1.png", [2, 0])])
def test_frames_are_the_direct_sum_of_the_images_in_order(desk, run, images, frames):
    run(f"simulate {images} --instrument small.toml --snr inf -o new.npz")
    found = ss.read("new.npz")
    assert found.instrument == desk.spider
    np.testing.assert_allclose(found.values, direct_sum(desk.spider.uv, desk.images[frames]), atol=2e-4)


@pytest.mark.parametrize("snr", [-5, 20])
def test_the_noise_has_the_level_asked_for(desk, run, snr):
    run(f"simulate photos --instrument small.toml --snr {snr} -o new.npz")
    clean = direct_sum(desk.spider.uv, desk.images)
    noise = ss.read("new.npz").values - clean
    assert 20 * np.log10(np.linalg.norm(clean) / np.linalg.norm(noise)) == pytest.approx(snr, abs=0.7)


def test_the_seed_alone_decides_the_noise(desk, run, monkeypatch):
    run("simulate photos --instrument small.toml --seed 4 -o a.npz")
    run("simulate photos --instrument small.toml --seed 5 -o b.npz")
    monkeypatch.setattr("sparsight.workflows.simulation._PIXELS_PER_PART", 2 * 32 * 32)
    run("simulate photos --instrument small.toml --seed 4 -o in-parts.npz")
    first, other, in_parts = (ss.read(name) for name in ("a.npz", "b.npz", "in-parts.npz"))
    np.testing.assert_allclose(in_parts.values, first.values, atol=1e-5)
    np.testing.assert_allclose(in_parts.sigma, first.sigma)
    assert not np.allclose(other.values, first.values, atol=1e-3)


def test_one_image_gives_one_frame_and_says_how_it_was_fitted(desk, run):
    Image.new("RGB", (90, 60), "red").save("[bold]wide.jpg")
    printed = run("simulate [bold]wide.jpg --instrument small.toml -o new.npz")
    assert "[bold]wide.jpg: 60×90, centre-cropped to 60×60, then resized to 32×32" in printed.out
    assert ss.read("new.npz").values.shape == (desk.spider.count,)


def test_a_setting_reaches_the_operator(desk, run):
    run("simulate photos --instrument small.toml -o a.npz")
    run("simulate photos --instrument small.toml -o b.npz --set kernel-width=2")
    assert Path("a.npz").read_bytes() != Path("b.npz").read_bytes()
