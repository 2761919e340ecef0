"""Exit statuses, messages, and what a failed run leaves behind."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sparsight as ss
from sparsight.errors import TrainingError

DIRTY = "reconstruct obs.npz --method dirty"
SMALL = "--instrument small.toml"


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def clutter(desk):
    values = desk.observation.values
    np.save("short.npy", values[:, 1:])
    np.save("nan.npy", np.where(np.arange(values.size).reshape(values.shape) == 500, np.nan, values))
    np.save("uv.npy", desk.spider.uv)
    Path("array.toml").write_text('kind = "interferometer"\nuv = "uv.npy"\nshape = [32, 32]')
    Path("cut.npz").write_bytes(Path("obs.npz").read_bytes()[:900])
    Path("cut.png").write_bytes(Path("photos/1.png").read_bytes()[:90])
    Path("empty.npz").touch()
    Path("model.pt").write_bytes(pickle.dumps({}))
    Path("old.npy").write_text("an earlier result")
    Path("old.npz").write_text("an earlier result")
    ss.Reconstructor(desk.spider, "dirty").save("mine.safetensors")
    Path("soft.npy").symlink_to("obs.npz")
    Path("frames-0002.png").symlink_to("obs.npz")
    Path("toml.npz").symlink_to("small.toml")
    os.link("mine.safetensors", "hard.tif")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("recon", "reconstruct"),
        ("reconstruct obs.npz", "--output"),
        (f"{DIRTY} -o old.npy --colour", "--colour"),
        (f"{DIRTY} -o old.npy --sigma loud", "loud"),
        (f"{DIRTY} -o old.npy --sigma -1", "--sigma is -1"),
        (f"{DIRTY} -o old.npy --sigma nan", "--sigma is nan"),
        (f"{DIRTY} -o old.npy --sigma 1 --estimate-sigma", "give one of them"),
        (f"{DIRTY} -o old.npy --set wieghting=uniform", "did you mean 'weighting'"),
        (f"{DIRTY} -o old.npy --set robust=99", "robust = 99"),
        (f"{DIRTY} -o old.npy --set robust", "KEY=VALUE"),
        (f"{DIRTY} -o old.npy --set device=cpu", "not a setting"),
        (f"{DIRTY} -o old.npy --set cell=1mas", "not a setting"),
        (f"{DIRTY} -o old.npy --size big", "error: --size big: give a number of pixels"),
        (f"{DIRTY} -o old.npy --blanks -1", "error: setting blanks = '-1'"),
        (f"{DIRTY} -o old.npy --device abacus", "abacus"),
        (f"{DIRTY} -o old.npy --instrument spider", "obs.npz: its own instrument differs"),
        (f"{DIRTY} -o old.npy --std std.npy", "std.npy: dirty gives no error map"),
        (f"{DIRTY} -o old.npy --std photos/../old.npy", "another name"),
        (f"{DIRTY} -o a.jpg", "a.jpg: its suffix"),
        (f"{DIRTY} -o photos", "photos: it is a folder"),
        (f"{DIRTY} -o ''", "it is a folder"),
        (f"{DIRTY} -o absent/a.npy", "absent/a.npy: cannot be written"),
        (f"{DIRTY} -o soft.npy", "never overwritten"),
        (f"{DIRTY} -o frames.png", "never overwritten"),
        (f"{DIRTY} -o old.npy --std soft.npy", "never overwritten"),
        ("reconstruct obs.npz --model mine.safetensors -o hard.tif", "never overwritten"),
        ("reconstruct values.npy --instrument array.toml -o uv.npy", "never overwritten"),
        (f"reconstruct values.npy {SMALL} -o values.npy", "never overwritten"),
        ("reconstruct obs.npz --method weiner -o old.npy", "did you mean 'wiener'"),
        ("reconstruct obs.npz --model model.pt -o old.npy", "model.pt: not a whole sparsight model"),
        ("reconstruct obs.npz --model mine -o old.npy", "give mine.safetensors"),
        ("reconstruct obs.npz --model unet -o old.npy", "is a method"),
        ("reconstruct photos/1.png -o old.npy", "sparsight simulate"),
        ("reconstruct values.npy -o old.npy", "--instrument"),
        (f"reconstruct short.npy {SMALL} -o old.npy", "takes 216 per frame"),
        (f"reconstruct nan.npy {SMALL} -o old.npy", "nan.npy: sample 68 of frame 2 is NaN"),
        ("reconstruct cut.npz -o old.npy", "cut.npz: not a whole"),
        ("reconstruct empty.npz -o old.npy", "empty.npz: the file is empty"),
        ("reconstruct '[/red]\x1b\n.npz' -o old.npy", r"[/red]\x1b\n.npz: no such file"),
        (f"simulate photos cut.png {SMALL} -o old.npz", "cut.png: not a whole"),
        (f"simulate photos absent.png {SMALL} -o old.npz", "absent.png: no such file"),
        (f"simulate photos {SMALL} -o photos/1.png", "never overwritten"),
        (f"simulate photos {SMALL} -o toml.npz", "never overwritten"),
        (f"simulate photos {SMALL} -o a.npy", "end it in .npz"),
        (f"simulate photos {SMALL} -o old.npz --snr nan", "snr is nan"),
        (f"simulate photos {SMALL} -o old.npz --seed -1", "--seed"),
        (f"simulate photos {SMALL} -o old.npz --set snr=3", "not a setting"),
        ("simulate photos --instrument spidr -o old.npz", "did you mean 'spider'"),
        ("inspect absent", "absent: no such file"),
        ("inspect photos/1.png --column 2", "leave out --column"),
        ("inspect model.pt", "pickle"),
        ("inspect values.npy", "--instrument"),
        ("inspect photos/1.png -o plot.png", "leave out -o"),
        ("inspect obs.npz -o frames-0002.png", "never overwritten"),
        ("demo -o obs.npz", "obs.npz: cannot be written"),
        (f"demo {SMALL} -o new/folder --device abacus", "abacus"),
    ],
)
def test_bad_input_gives_one_message_and_changes_nothing(clutter, run, line, words):
    before = snapshot()
    printed = run(line, status=2)
    assert printed.out == "" and printed.err.startswith("error: ") and printed.err.count("\n") == 1
    assert words in printed.err
    assert snapshot() == before


def test_a_job_too_large_for_memory_says_what_it_needs(desk, run, monkeypatch):
    monkeypatch.setattr("sparsight.memory.available_bytes", lambda: 10**9)
    Path("vast.toml").write_text('kind = "spider"\nshape = [16384, 16384]')
    assert "GB of memory" in run("simulate photos --instrument vast.toml -o a.npz", status=2).err


def test_a_reader_that_leaves_early_is_no_failure():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        command = [sys.executable, "-m", "sparsight", "inspect", "spider"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def learn_nothing():
    raise TrainingError("nothing was learned")


@pytest.mark.parametrize(
    ("event", "status"),
    [
        (lambda: signal.default_int_handler(signal.SIGINT, None), 130),
        (lambda: signal.raise_signal(signal.SIGTERM), 143),
        (learn_nothing, 3),
    ],
)
def test_a_run_that_is_stopped_midway_changes_nothing(clutter, run, monkeypatch, event, status):
    monkeypatch.setattr("sparsight.workflows.reconstruction.Totals.add", lambda *_: event())
    before = snapshot()
    assert run(f"{DIRTY} -o old.npy", status).err.count("\n") == 1
    assert snapshot() == before and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.parametrize(
    ("line", "status", "words", "unwanted"),
    [
        ("--help", 0, "reconstruct", {"torch", "numpy"}),
        ("--version", 0, ss.__version__, {"torch", "numpy"}),
        ("inspect spider", 0, "4440", {"torch", "matplotlib"}),
        ("reconstruct absent.npz -o a.npy", 2, "", {"torch", "astropy"}),
        ("simulate absent.png -o a.npz", 2, "", {"torch", "astropy"}),
        ("stream --simulate --frames 0", 2, "", {"torch", "astropy"}),
        ("demo --instrument absent.toml", 2, "", {"torch", "matplotlib"}),
        ("inspect single-pixel -o a.png", 0, "Wrote a.png", {"torch"}),
    ],
)
def test_quick_commands_load_no_slow_library(tmp_path, line, status, words, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "sparsight", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    loaded = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert done.returncode == status and words in done.stdout
    assert "cyclopts" in loaded and not loaded & unwanted
