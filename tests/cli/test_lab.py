"""The optics lab, end to end. The detector here sees only the image files that `patterns` wrote."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import tifffile
from PIL import Image

import sparsight as ss
from sparsight.files.instrument_spec import read_instrument
from sparsight.metrics import psnr

GUIDE = (Path(__file__).parents[2] / "docs" / "lab.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shown(folder, window=np.s_[:, :]):
    """Every frame from 0 to 1, in the order of the files' names."""
    frames = []
    for path in sorted(Path(folder, "frames").iterdir()):
        with Image.open(path) as picture:
            frames.append(np.asarray(picture.convert("L"))[window] / 255)
    return np.stack(frames)


def detected(frames, scenes, drift=0.0, dark=0.0, sigma=0.0):
    light = np.tensordot(scenes, frames, ((-2, -1), (1, 2)))
    noise = np.random.default_rng(0).normal(0, sigma, light.shape)
    return light * np.linspace(1, 1 + drift, len(frames)) + dark + noise


@pytest.mark.filterwarnings("always::UserWarning")
def test_every_command_of_the_guide(run, photograph):
    first, packed, *commands = re.findall(r"^sparsight (.*)", GUIDE, re.MULTILINE)
    assert "528 frames" in run(first).out
    assert "22 colour images" in run(packed).out
    frames, scene = shown("scan", np.s_[::24, 128:896:24]), photograph((32, 32))
    log = detected(frames, scene, 0.1, 20, 0.3)
    table = pd.DataFrame({"Time (s)": np.arange(528) / 50, "Signal (V)": log})
    Path("log.csv").write_text("Bench 2, run 7\n\n" + table.to_csv(sep=";", decimal=",", index=False), "utf-16")
    table.assign(monitor=log[::-1]).to_csv("two-detectors.csv", index=False)
    table[:401].to_csv("stopped.csv", index=False)

    Path("own.toml").write_text(re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1])
    masks = np.random.default_rng(0).integers(0, 2, (400, 32, 32))
    scipy.io.savemat("masks.mat", {"A": [mask.ravel(order="F") for mask in masks]})
    scipy.io.savemat("readings.mat", {"t": np.arange(400.0), "y": detected(masks, scene, dark=0.2, sigma=0.1)})

    Path("targets").mkdir()
    whole = np.rint(255 * photograph((72, 72))).astype(np.uint8)
    targets = np.stack([whole[top : top + 32, left : left + 32] for top in range(0, 40, 5) for left in range(0, 40, 8)])
    for number, target in enumerate(targets):
        Image.fromarray(target).save(f"targets/{number}.png")
    pd.DataFrame(detected(frames, targets / 255, 0.05, 12, 0.3)).to_csv("scans.csv")

    printed = [run(command.replace("--minutes 5", "--set steps=1")) for command in commands]
    assert re.search(r"gain drift of (9\.\d|10) %", printed[0].err) and "removed a dark level of" in printed[0].out
    assert "after 192 of 256 patterns" in printed[2].err
    with Image.open("image.png") as picture:
        assert psnr(np.asarray(picture) / 255, scene) > 20
    for name in ("signal", "stopped", "own", "learned"):
        assert psnr(tifffile.imread(f"{name}.tif"), scene) > 20, name


@pytest.mark.parametrize("snr", [10, 30])
def test_drift_and_dark_cost_less_than_a_fifth_of_a_decibel(run, photograph, snr):
    run("patterns --shape 16 16 --blanks 16 -o scan")
    frames, scene = shown("scan"), photograph((16, 16))
    sigma = np.abs(ss.simulate(ss.SinglePixel(shape=(16, 16)), scene, None).values).mean() * 10 ** (-snr / 20) / 2**0.5
    scores = []
    for faults, options in (({}, ""), ({"drift": 0.1, "dark": 40}, ""), ({"drift": 0.1, "dark": 40}, "--no-drift")):
        np.savetxt("log.txt", detected(frames, scene, sigma=sigma, **faults))
        run(f"reconstruct log.txt --instrument scan/instrument.toml --method wiener {options} -o out.npy")
        scores.append(psnr(np.load("out.npy"), scene))
    assert scores[0] - scores[1] < 0.2 < scores[0] - scores[2]


@pytest.mark.parametrize("readings", ["interleaved", "blocks", "positive"])
@pytest.mark.parametrize("family", ["cake-cutting", "random-binary", "random-grey"])
def test_the_instrument_file_reads_back_what_was_shown(run, photograph, family, readings):
    run(f"patterns --shape 4 8 --patterns {family} --readings {readings} --blanks 2 --display 40x21 --offset 5 3 -o a")
    frames, scene = shown("a"), photograph((4, 8))
    field = frames[:, 3:19:4, 5:37:4]
    np.testing.assert_array_equal(frames, np.pad(field.repeat(4, 1).repeat(4, 2), ((0, 0), (3, 2), (5, 3))))
    assert not frames[:2].any() and len(pd.read_csv("a/sequence.csv")) == len(frames)
    np.savetxt("log.txt", detected(field, scene, dark=3))
    Path("folder.toml").write_text(
        f'kind = "single-pixel"\npatterns = "a/frames"\nshape = [4, 8]\nblanks = 2\nreadings = "{readings}"'
    )
    for spec in ("a/instrument.toml", "folder.toml"):
        found = ss.read("log.txt", spec)
        np.testing.assert_allclose(found.values, np.tensordot(found.instrument.matrix, scene), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "name", "mode"), [("--format bmp", "0003.bmp", "1"), ("--format tif --bits 8", "0003.tif", "L")]
)
def test_frames_have_the_device_s_size_and_depth(run, options, name, mode):
    run(f"patterns --shape 4 4 --display 300x20 --scale 3 {options} -o a")
    with Image.open(f"a/frames/{name}") as picture:
        assert (picture.size, picture.mode, picture.getbbox()) == ((300, 20), mode, (150, 4, 156, 16))
    Path("a/own.toml").write_text('kind = "single-pixel"\npatterns = "frames"\nreadings = "interleaved"')
    np.testing.assert_array_equal(read_instrument("a/own.toml").matrix, ss.SinglePixel(shape=(4, 4)).matrix)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--display 100x50", "do not fit a display 100 wide and 50 high"),
        ("--display 1024x768 --scale 13", "largest scale that fits is 12"),
        ("--display big", "WIDTHxHEIGHT"),
        ("--scale 0", "1 or more"),
        ("--shape 48 48", "powers of two"),
        ("--shape 4 4 --patterns random-grey --bits 1", "--bits 8"),
        ("--instrument spider", "not a single-pixel camera"),
    ],
)
def test_bad_patterns_leave_nothing_behind(run, options, cause):
    assert cause in run(f"patterns {options} -o a", status=2).err
    assert not list(Path().iterdir())


def test_earlier_patterns_are_kept(run):
    run("patterns --shape 2 2 -o a")
    assert "choose another folder" in run("patterns --shape 4 4 -o a", status=2).err
    assert len(list(Path("a/frames").iterdir())) == 8


@pytest.mark.parametrize(
    "write",
    [
        lambda log: np.savetxt("scans.txt", np.c_[np.arange(40) * 2.5, log]),
        lambda log: np.savetxt("scans.txt", np.c_[np.arange(32) * 0.1, log.T]),
        lambda log: np.savetxt("scans.txt", log.ravel()),
    ],
    ids=["rows", "columns", "series"],
)
def test_training_reads_a_log_without_an_instrument(run, write):
    run("patterns --shape 4 4 -o scan")
    Path("targets").mkdir()
    targets = np.random.default_rng(1).integers(0, 256, (40, 4, 4), np.uint8)
    for number, target in enumerate(targets):
        Image.fromarray(target.repeat(4, 0).repeat(4, 1)).save(f"targets/shot{number}.PNG")
    write(detected(shown("scan"), targets / 255, dark=2, sigma=0.01))
    train = "train --images targets --measurements scans.txt --method two-step-dcan --set steps=1 -o m.safetensors"
    run(f"{train} --readings interleaved")
    assert json.loads(run("reconstruct scans.txt --model m.safetensors --json -o out.npy").out)["frames"] == 40
    assert np.abs(np.load("out.npy")[:, ::4, ::4] - targets / 255).mean() < 0.03
    Path("targets/shot7.PNG").unlink()
    assert "39 images" in run(train, status=2).err


def test_each_axis_has_a_scale_of_its_own(run):
    assert "scale of 3x6 and an offset of 8 3" in run("patterns --shape 4 8 --display 40x30 --scale 3x6 -o a").out
    field = (ss.SinglePixel(shape=(4, 8)).matrix > 0).repeat(6, 1).repeat(3, 2)
    np.testing.assert_array_equal(shown("a")[::2], np.pad(field, ((0, 0), (3, 3), (8, 8))))
    assert "fits is 5x7" in run("patterns --shape 4 8 --display 40x30 --scale 4x8 -o b", status=2).err
    assert "ACROSSxDOWN" in run("patterns --scale 1.5 -o b", status=2).err


@pytest.mark.parametrize(("family", "bits", "files"), [("russian-doll", 1, 2), ("random-grey", 8, 12)])
def test_packed_images_hold_the_same_frames_from_green_to_blue(run, family, bits, files):
    options = f"--shape 4 4 --patterns {family} --blanks 3 --display 14x18 --scale 2x4 --format bmp"
    run(f"patterns {options} -o plain")
    run(f"patterns {options} --pack -o packed")
    planes = []
    for path in sorted(Path("packed/frames").iterdir()):
        with Image.open(path) as picture:
            assert picture.mode == "RGB"
            for colour in "GRB":
                levels = np.asarray(picture.getchannel(colour))
                planes += [levels / 255] if bits == 8 else [levels >> bit & 1 for bit in range(8)]
    assert len(planes) == files * 24 // bits and not np.any(planes[35:])
    np.testing.assert_array_equal(planes[:35], shown("plain"))
    last = pd.read_csv("packed/sequence.csv").iloc[-1]
    assert list(last) == [f"{files - 1:04}.bmp", 15, "negative", "R2" if bits == 1 else "R0"]
    assert read_instrument("packed/instrument.toml") == read_instrument("plain/instrument.toml")
