import signal
import subprocess
import sys
import time

import sparsight as ss
from sparsight.cli import main


def arguments(scene_folder, tmp_path, *more):
    (tmp_path / "small.toml").write_text('kind = "spider"\nspokes = 9\nlenslets = 12\nbins = 4\nshape = [32, 32]')
    paths = ["--images", scene_folder, "--instrument", tmp_path / "small.toml", "-o", tmp_path / "mine.safetensors"]
    return ["train", *map(str, paths), *more]


def test_transfer_from_shipped_weights(scene_folder, tmp_path, capsys):
    assert main(arguments(scene_folder, tmp_path, "--from", "natural", "--set", "steps=3")) == 0
    assert "Trained wiener-net for 3 steps" in capsys.readouterr().out
    assert ss.load(tmp_path / "mine.safetensors").training["parent"]["data"] == "natural/train"


def test_a_terminated_command_resumes(scene_folder, tmp_path, capsys):
    command = [sys.executable, "-m", "sparsight", *arguments(scene_folder, tmp_path, "--set", "steps=100000")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        while not (tmp_path / "mine.log.png").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert "repeat the command" in process.communicate()[0]
    assert (tmp_path / "mine.checkpoint").exists()
    assert main(arguments(scene_folder, tmp_path, "--set", "steps=2")) == 0
    assert not (tmp_path / "mine.checkpoint").exists()


def test_divergence_exits_with_3_and_bad_input_with_2(scene_folder, tmp_path, capsys):
    assert main(arguments(scene_folder, tmp_path, "--set", "steps=50", "--set", "learning_rate=1e4")) == 3
    assert "diverged" in capsys.readouterr().err
    assert main(arguments(scene_folder, tmp_path, "--set", "rate=1")) == 2
    assert "unknown setting 'rate'" in capsys.readouterr().err


def test_the_starting_model_is_never_overwritten(scene_folder, tmp_path, capsys):
    ss.load("natural").save(tmp_path / "mine.safetensors")
    assert main(arguments(scene_folder, tmp_path, "--from", str(tmp_path / "mine.safetensors"))) == 2
    assert "never overwritten" in capsys.readouterr().err
