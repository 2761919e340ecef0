"""The output folder: what an interrupted run keeps, and what another run may do to it."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sparsight as ss


@pytest.fixture
def evaluate(lab, monkeypatch):
    """Ten rows by default. Reports are slow to draw, and have tests of their own."""
    monkeypatch.setattr("sparsight.evaluation.report.write_report", lambda path, *_: path.write_text("report"))
    usual = {"instrument": lab.spider, "methods": ["dirty", "pseudo-inverse"], "output": "out"}
    return lambda **changes: ss.evaluate("photos", **usual | changes)


def saved(folder="out"):
    with Path(folder, "scores.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def untimed(rows):
    return [row | {"seconds": None} for row in rows]


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def test_a_run_carries_on_from_what_a_kill_leaves(evaluate):
    def snapshot(state):
        if (state.stage, state.done) == ("scoring", 7):
            shutil.copytree("out", "killed")

    evaluate(progress=snapshot)
    finished = saved("killed")
    assert len(finished) == 7
    with Path("killed/record.jsonl").open("a") as record:
        record.write('{"image": "2.png", "meth')
    Path("killed/scores.csv").write_text("image;psnr\n0;1,5\n", encoding="utf-16")

    assert evaluate(output="killed").kept == 7
    assert untimed(saved("killed")) == untimed(saved())
    assert all(row in saved("killed") for row in finished)
    assert evaluate(output="killed").kept == 10


def test_a_run_may_add_images_levels_and_methods(evaluate):
    evaluate(methods="pseudo-inverse,label=old", limit=2)
    assert evaluate(snr=[10, 30]).kept == 2
    evaluate(snr=[10, 30], output="fresh")
    assert untimed(saved()) == untimed(saved("fresh"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "seed 0"),
        ({"snr": 20}, "left out now .30 dB"),
        ({"limit": 4}, "the first 4.png"),
        ({"methods": "dirty"}, "results for pseudo-inverse"),
        ({"weighting": "uniform"}, "dirty with other weights or settings"),
        ({"give_sigma": True}, "sigma not given"),
        ({"instrument": ss.Spider(spokes=7, lenslets=12, bins=4, shape=(32, 32))}, "another instrument"),
    ],
)
def test_another_run_is_refused_unless_it_may_overwrite(evaluate, changes, message):
    evaluate()
    before = contents()
    with pytest.raises(ss.InputError, match=f"{message}.*--overwrite"):
        evaluate(**changes)
    assert contents() == before
    found = evaluate(**changes, overwrite=True)
    assert found.kept == 0
    assert [float(row["psnr"]) for row in saved()] == [row["psnr"] for row in found.rows]


def test_a_changed_function_is_scored_again(evaluate):
    level = 0.25

    def flat(observation):
        return np.full((32, 32), level)

    before = evaluate(methods=["dirty", flat])
    level = 0.5
    after = evaluate(methods=["dirty", flat])
    assert after.kept == 5
    assert after.scores[::2].equals(before.scores[::2])
    assert all(new["psnr"] != old["psnr"] for new, old in zip(after.rows[1::2], before.rows[1::2], strict=True))
    assert [float(row["psnr"]) for row in saved()] == after.scores["psnr"].tolist()
    with pytest.raises(ss.InputError, match="flat, which is left out now"):
        evaluate(methods="dirty")


def test_changed_pixels_and_weights_are_noticed(evaluate, make_model):
    evaluate(methods=[], models=make_model("net.safetensors"), limit=1)
    with pytest.raises(ss.InputError, match="other weights"):
        evaluate(methods=[], models=make_model("net.safetensors", seed=1), limit=1)
    Image.new("L", (32, 32), 9).save("photos/0.png")
    with pytest.raises(ss.InputError, match=r"changed .* 0\.png"):
        evaluate(methods=[], models=make_model("net.safetensors"), limit=1)


@pytest.mark.parametrize("name", ["scores.csv", "report.html", "record.jsonl"])
def test_inputs_and_foreign_files_are_left_alone(evaluate, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    with pytest.raises(ss.InputError, match="--overwrite"):
        evaluate()
    assert Path("out", name).read_text() == "mine"
    Path("out", name).unlink()
    Path("out", name).hardlink_to("photos/4.png")
    with pytest.raises(ss.InputError, match="inputs are never overwritten"):
        evaluate(overwrite=True, limit=1)


def test_two_runs_cannot_share_a_folder(evaluate):
    def intrude(state):
        if (state.stage, state.done) == ("scoring", 1):
            with pytest.raises(ss.InputError, match="another run"):
                evaluate(overwrite=True)

    evaluate(progress=intrude)
    assert len(saved()) == 10


def test_every_unreadable_image_is_named_before_a_method_is_set_up(evaluate):
    for name in ("2.png", "4.png"):
        Path("photos", name).write_bytes(Path("photos", name).read_bytes()[:80])
    stages = set()
    with pytest.raises(ss.InputError, match=r"2 images .*2\.png.*4\.png"):
        evaluate(progress=lambda state: stages.add(state.stage))
    assert stages == {"reading"}
    assert not Path("out").exists()
