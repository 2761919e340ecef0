"""Limits of memory and disks are kept, no run replaces another's work, and slips in settings are refused."""

import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

import sparsight as ss
from sparsight import memory
from sparsight.cli import main

CAMERA = ss.SinglePixel(shape=(16, 16), count=64)
IMAGES = np.random.default_rng(0).random((12, 4, 4)).repeat(4, 1).repeat(4, 2)
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@linux
@pytest.mark.parametrize("limit", ["-v", "-d"])
@pytest.mark.parametrize(("side", "command"), [(16384, "inspect big.toml"), (4096, "reconstruct a.npy -o b.npy")])
def test_a_job_beyond_the_limit_of_the_process_is_refused(limit, side, command):
    Path("big.toml").write_text(f'kind = "single-pixel"\nshape = [{side}, {side}]\ncount = 1000')
    np.save("a.npy", np.random.default_rng(0).normal(size=1000))
    options = " --instrument big.toml" if command.startswith("reconstruct") else ""
    line = f'ulimit {limit} 3000000; exec "$0" -m sparsight {command}{options}'
    done = subprocess.run(["sh", "-c", line, sys.executable], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "GB is free" in done.stderr


@linux
@pytest.mark.parametrize("limited", ["", "job", "job/step"])
@pytest.mark.parametrize(
    ("line", "folder", "files", "cached", "unlimited"),
    [
        ("0::/job/step", "", ("memory.max", "memory.current"), "inactive_file", "max"),
        (
            "4:memory:/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes"),
            "total_active_file",
            2**63,
        ),
    ],
)
def test_a_container_leaves_its_limit_less_what_it_cannot_free(
    monkeypatch, limited, line, folder, files, cached, unlimited
):
    Path("own").write_text(f"3:cpu:/\n{line}\n")
    Path("groups", folder, "job/step").mkdir(parents=True)
    for group in ("", "job", "job/step"):
        Path("groups", folder, group, files[0]).write_text(f"{9000 if group == limited else unlimited}\n")
        Path("groups", folder, group, files[1]).write_text("5000\n")
        Path("groups", folder, group, "memory.stat").write_text(f"anon 3000\n{cached} 2000\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", Path("own"))
    monkeypatch.setattr(memory, "_GROUP_ROOT", Path("groups"))
    assert memory.available_bytes() == 6000


@pytest.mark.parametrize("empty", [np.empty, torch.empty])
def test_an_allocation_that_fails_is_bad_input(empty, monkeypatch, capsys):
    monkeypatch.setattr("sparsight.workflows.patterns.place", lambda *_: empty(2**55))
    assert main(["patterns", "-o", "a"]) == 2
    assert "not enough memory" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--blanks 1000000000000", "blanks"),
        ("--blanks 100000000 --display 4000x4000 --bits 8 --format bmp", "its disk"),
    ],
)
def test_patterns_that_no_disk_holds_are_refused(options, cause, capsys):
    assert main(["patterns", *options.split(), "-o", "a"]) == 2
    assert cause in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("code", "status"), [(errno.ENOSPC, 2), (errno.EPIPE, 0), (errno.EINVAL, 0)])
def test_results_on_a_full_disk_fail_and_on_a_closed_pipe_do_not(code, status, monkeypatch):
    def fail():
        raise OSError(code, os.strerror(code))

    with Path("out").open("w") as output, monkeypatch.context() as patch:
        patch.setattr(output, "flush", fail)
        patch.setattr(sys, "stdout", output)
        assert main(["patterns", "--shape", "2", "2", "-o", "a"]) == status


def test_outputs_are_checked_without_tempfile_which_hangs_in_read_only_folders_on_windows(monkeypatch):
    monkeypatch.setattr(tempfile, "_get_candidate_names", None)
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    ss.patterns("a", shape=(2, 2))
    ss.write("a.npz", ss.simulate(CAMERA, IMAGES))


@pytest.mark.parametrize("command", ["train", "evaluate", "design"])
def test_a_second_run_with_the_same_output_is_refused(command):
    spider = ss.Spider(spokes=5, lenslets=8, bins=2, shape=(16, 16))
    run = {
        "train": lambda **more: ss.train(IMAGES, CAMERA, steps=1, output="a.safetensors", **more),
        "evaluate": lambda **more: ss.evaluate(IMAGES[:2], CAMERA, "wiener", output="a", **more),
        "design": lambda **more: ss.design([spider], IMAGES[:2], sweep=("spokes", [5, 7]), output="a", **more),
    }[command]
    refusals = []

    def start_another(*progress):
        with pytest.raises(ss.InputError, match="another run is writing there") as refusal:
            run()
        refusals.append(refusal)

    run(progress=start_another)
    assert refusals and not list(Path().rglob("*.lock"))


def test_the_recipe_decides_the_precision_whatever_the_launcher_says(monkeypatch):
    plain = ss.train(IMAGES, CAMERA, steps=1, precision="float32", keep="last").model
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    launched = ss.train(IMAGES, CAMERA, steps=1, precision="float32", keep="last").model
    assert launched.training["precision"] == "float32"
    assert all(np.allclose(weights, launched.weights[name], atol=1e-5) for name, weights in plain.weights.items())


@pytest.mark.parametrize(
    "make",
    [
        lambda: ss.Spider(spokes=True),
        lambda: ss.Spider(dead_lenslets=[[1, False]]),
        lambda: ss.SinglePixel(perturbation=True),
        lambda: ss.Reconstructor(CAMERA, "lsqr", iterations=True),
        lambda: ss.train(IMAGES, CAMERA, steps=True),
        lambda: ss.patterns("a", scale=True),
    ],
)
def test_true_is_not_a_number(make):
    with pytest.raises(ss.InputError, match="not true or false"):
        make()


@pytest.mark.parametrize("device", ["mps", "meta", "hpu", "cuda:99", "graphics", 1.5])
def test_a_device_that_cannot_serve_is_refused_at_once(device):
    with pytest.raises(ss.InputError, match="use 'cpu'"):
        ss.Reconstructor(CAMERA, device=device)


def test_a_device_without_float64_is_refused_at_once(monkeypatch):
    def refuse(tensor):
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype")

    monkeypatch.setattr(torch.Tensor, "double", refuse)
    with pytest.raises(ss.InputError, match="no float64"):
        ss.Reconstructor(CAMERA)
