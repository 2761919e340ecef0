"""The commands, with a single-pixel camera."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sparsight as ss
from sparsight.metrics import rmse


@pytest.fixture
def bench(desk):
    """camera.toml, and 60 of its pairs: in pairs.npz, and as frames.npy beside scenes/."""
    Path("camera.toml").write_text('kind = "single-pixel"\nshape = [16, 16]\ncount = 64\n')
    Path("scenes").mkdir()
    coarse = np.random.default_rng(0).integers(0, 255, (60, 3, 3), dtype=np.uint8)
    images = np.stack([Image.fromarray(each).resize((16, 16), Image.Resampling.BICUBIC) for each in coarse])
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"scenes/{number}.png")
    values = ss.simulate(ss.SinglePixel(shape=(16, 16), count=64), images, seed=0).values
    np.savez("pairs.npz", measurements=values, images=images)
    np.save("frames.npy", values)
    return images / 255


def test_simulate_then_reconstruct_needs_no_training(bench, run):
    run("simulate scenes --instrument camera.toml --snr 10 -o obs.npz")
    assert json.loads(run("reconstruct obs.npz --json -o out.npy").out)["method"] == "wiener-net"
    assert rmse(np.load("out.npy"), bench).mean() < 0.05
    assert "russian-doll" in run("inspect obs.npz -o patterns.png").out


def test_patterns_and_orders_may_be_files_beside_the_instrument(bench, run):
    camera = ss.SinglePixel(shape=(16, 16), count=64)
    np.save("patterns.npy", camera.matrix.astype(np.int8))
    np.save("order.npy", camera.walsh)
    for keys in ('patterns = "patterns.npy"', 'shape = [16, 16]\norder = "order.npy"'):
        Path("own.toml").write_text(f'kind = "single-pixel"\n{keys}\n')
        run("reconstruct frames.npy --instrument own.toml -o out.npy")
        assert rmse(np.load("out.npy"), bench).mean() < 0.04
    assert "input" in run("reconstruct frames.npy --instrument own.toml -o order.npy", status=2).err


@pytest.mark.parametrize("source", ["--pairs pairs.npz", "--images scenes --measurements frames.npy"])
def test_pairs_give_a_model_that_every_command_takes(source, bench, run):
    printed = run(f"train {source} --set steps=2 -o m.safetensors").out
    assert "A linear model explains 9" in printed
    assert "Chose " in printed
    run("reconstruct frames.npy --model m.safetensors -o out.npy")
    assert rmse(np.load("out.npy"), bench).mean() < 0.03
    assert "unknown" in run("inspect m.safetensors").out
    assert "name the instrument" in run("evaluate --images scenes --model m.safetensors -o a", status=2).err
    run("evaluate --images scenes --instrument camera.toml --model m.safetensors --method wiener-net --limit 2 -o b")
    assert len(Path("b/scores.csv").read_text().splitlines()) == 5


def test_pairs_out_of_step_end_with_status_3(bench, run):
    np.save("frames.npy", np.roll(np.load("frames.npy"), 1, axis=0))
    assert "same order" in run("train --images scenes --measurements frames.npy -o m.safetensors", status=3).err
    assert not Path("m.safetensors").exists()


def test_images_of_mixed_sizes_are_named(bench, run):
    Image.new("L", (9, 9)).save("scenes/7.png")
    assert "7.png" in run("train --images scenes --measurements frames.npy -o m.safetensors", status=2).err
