"""Two CPU processes, as torchrun starts them."""

import csv
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import torch

import sparsight as ss
from sparsight.cli.app import main

SPIDER = 'kind = "spider"\nspokes = 7\nlenslets = 8\nbins = 3\nshape = [16, 16]'
# The command line, with a checkpoint at every step.
EAGER = "import sys, sparsight.training.loop as loop; loop._CHECKPOINT_SECONDS = 0\n" + (
    "from sparsight.cli.app import main; sys.exit(main())"
)


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(SPIDER)
    (tmp_path / "eager.py").write_text(EAGER)

    def start(*arguments):
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
        command += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1", "eager.py", *arguments]
        # `accelerate launch` may name a precision, which must not override the recipe's.
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        environment["ACCELERATE_MIXED_PRECISION"] = "bf16"
        return psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return start


def test_a_run_that_loses_a_process_resumes_to_the_weights_of_one_process(launch, scene_folder, tmp_path):
    settings = ["steps=60", "stages=2", "features=4", "precision=float32", "optimiser=adam", "learning_rate=1e-3"]
    arguments = ["train", "--images", str(scene_folder), "--instrument", "s.toml"]
    arguments += [word for each in settings for word in ("--set", each)]
    with launch(*arguments, "-o", "two.safetensors") as first:
        while not (tmp_path / "two.checkpoint").exists():
            assert first.poll() is None, first.communicate()[0]
            time.sleep(0.01)
        first.children()[-1].kill()
        first.communicate()
    assert not (tmp_path / "two.safetensors").exists()
    with launch(*arguments, "-o", "two.safetensors") as second:
        text = second.communicate()[0]
    assert (text.count("Resuming at step"), text.count("Wrote two.safetensors")) == (1, 1), text

    assert main([*arguments, "-o", "one.safetensors"]) == 0
    one, two = (ss.load(f"{name}.safetensors").model for name in ("one", "two"))
    assert (two.training["processes"], two.training["best_step"]) == (2, one.training["best_step"])
    assert one.training["best_step"] > 0
    for name, weights in one.weights.items():
        assert two.weights[name] == pytest.approx(weights, abs=2e-3 if torch.cuda.is_available() else 2e-4), name


def test_processes_share_a_method_whose_stages_train_different_layers(launch, scene_folder):
    settings = ["steps=6", "first_step=descent", "simulated_pairs=50", "batch=4"]
    arguments = ["train", "--images", str(scene_folder), "--instrument", "s.toml", "--method", "two-step-dcan"]
    arguments += [word for each in settings for word in ("--set", each)]
    with launch(*arguments, "-o", "two.safetensors") as run:
        text = run.communicate()[0]
    assert (text.count("Trained two-step-dcan for 6 steps"), run.returncode) == (1, 0), text


def test_every_image_is_scored_once_and_as_by_one_process(launch, scene_folder, tmp_path):
    arguments = ["evaluate", "--images", str(scene_folder), "--instrument", "s.toml", "--method", "wiener"]
    assert main([*arguments, "--limit", "3", "--device", "cpu", "-o", "two"]) == 0
    with launch(*arguments, "-o", "two") as run:
        text = run.communicate()[0]
    assert (text.count("Wrote two"), run.returncode) == (1, 0), text
    rows = list(csv.DictReader((tmp_path / "two" / "scores.csv").read_text().splitlines()))
    expected = {row["image"]: row["psnr"] for row in ss.evaluate(scene_folder, "s.toml", "wiener").rows}
    assert len(rows) == 12
    assert {row["image"]: float(row["psnr"]) for row in rows} == pytest.approx(expected, abs=0.01)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", ["wiener", "wiener-net"])
def test_replayed_single_frames_equal_a_batch(method, photograph):
    spider = ss.Spider(spokes=15, shape=(64, 64))
    values = np.stack([ss.simulate(spider, photograph((64, 64)), snr, seed=0).values for snr in (10, 30, 50)])
    imager = ss.Reconstructor(spider, method, device="cuda")
    assert np.stack([imager(frame).image for frame in values]) == pytest.approx(imager(values).image, abs=5e-3)
    assert imager._run._recorded is not None
