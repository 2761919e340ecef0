"""`sparsight inspect`."""

import json
from pathlib import Path

import numpy as np
import pytest

import sparsight as ss
from sparsight.methods.table import METHODS


@pytest.mark.parametrize(
    ("target", "expected", "samples"),
    [
        ("obs.npz", {"type": "observation", "frames": 3, "flagged": 0}, 216),
        ("values.npy --instrument small.toml", {"type": "observation", "sigma_range": None}, 216),
        ("spider", {"type": "instrument"}, 4440),
        ("small.toml", {"type": "instrument"}, 216),
        ("mine.safetensors", {"type": "model", "method": "dirty", "weights": 0}, 216),
        ("natural", {"type": "model", "method": "wiener-net"}, 4440),
        ("photos/1.png", {"type": "image", "shape": [32, 32]}, None),
        ("ramp.npy", {"type": "image", "lowest": 0, "mean": 7, "highest": 14}, None),
    ],
)
def test_each_kind_of_file_is_described(desk, run, target, expected, samples):
    ss.Reconstructor(desk.spider, "dirty").save("mine.safetensors")
    np.save("ramp.npy", np.arange(15.0).reshape(3, 5))
    facts = json.loads(run(f"inspect {target} --json").out)
    assert {key: facts[key] for key in expected} == expected
    assert facts.get("instrument", {}).get("samples") == samples
    assert run(f"inspect {target}").out.split()[:2] == ["type", expected["type"]]


def test_flagged_samples_are_counted_and_left_out(desk, run):
    flags = np.arange(216) < 10
    values, sigma = np.where(flags, np.nan, np.full((2, 216), 3 + 4j)), np.where(flags, np.nan, [[1.0], [2.0]])
    ss.write("$a_{$.npz", ss.Observation(values, desk.spider, sigma, flags))
    facts = json.loads(run("inspect $a_{$.npz --json -o plot.pdf").out)
    assert (facts["flagged"], facts["mean_amplitude"], facts["sigma_range"]) == (20, 5, [1, 2])
    assert Path("plot.pdf").read_bytes().startswith(b"%PDF")


def test_a_log_takes_the_options_that_reconstruct_does(desk, run):
    Path("camera.toml").write_text('kind = "single-pixel"\nshape = [4, 4]')
    np.savetxt(
        "log.csv", np.random.default_rng(0).normal([3, 300], 0.1, (16, 2)), delimiter=",", header="a,b", comments=""
    )
    facts = json.loads(run("inspect log.csv --instrument camera.toml --column b --json").out)
    assert (facts["frames"], facts["mean_amplitude"]) == (1, pytest.approx(300, rel=0.01))


def test_every_method_is_listed_with_its_settings(run):
    facts = json.loads(run("inspect methods --json").out)
    assert list(facts) == list(METHODS) and "weighting" in facts["dirty"]["settings"]
