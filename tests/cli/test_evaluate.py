"""`sparsight evaluate`."""

import csv
import json
from pathlib import Path

import pytest

import sparsight as ss

START = "evaluate --images photos --instrument small.toml"


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    for plot in ("distribution", "noise_curve"):
        monkeypatch.setattr(f"sparsight.evaluation.output.plots.{plot}", lambda *_: "data:,")


def saved():
    with Path("out/scores.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_options_reach_the_run_and_the_quoted_command_repeats_it(desk, run):
    options = "--method wiener --method dirty,robust=1 --set weighting=robust --seed 3 --limit 2 --give-sigma"
    printed = json.loads(run(f"{START} {options} --device cpu --snr inf -5 --snr 10 -o out --json").out)
    expected = ss.evaluate(
        "photos",
        desk.spider,
        ["wiener", "dirty,robust=1,weighting=robust"],
        snr=[-5, 10, None],
        seed=3,
        limit=2,
        give_sigma=True,
    )
    assert [float(row["psnr"]) for row in saved()] == [row["psnr"] for row in expected.rows]
    assert [row["snr"] for row in saved()[:6:2]] == ["-5.0", "10.0", "inf"]
    assert [each["psnr"]["mean"] for each in printed["summary"]] == [each.psnr.mean for each in expected.summary]
    assert printed["command"] in Path("out/report.html").read_text(encoding="utf-8")

    again = run(printed["command"].removeprefix("sparsight ")).out
    assert "Keeping 12 of 12 rows" in again
    assert f"{expected.summary[0].psnr.mean:.2f} ± " in again


def test_an_interrupted_run_keeps_its_rows_and_the_same_command_carries_on(desk, run, monkeypatch):
    call, calls = ss.Reconstructor.__call__, []

    def interrupted(*given):
        calls.append(given)
        # The first call is the warm-up.
        if len(calls) == 4:
            raise KeyboardInterrupt
        return call(*given)

    monkeypatch.setattr(ss.Reconstructor, "__call__", interrupted)
    assert "keeps the 2 finished rows" in run(f"{START} --method dirty -o out", 130).err
    finished = saved()
    assert [row["image"] for row in finished] == ["1.png", "2.png"]
    assert not Path("out/report.html").exists()
    assert "Keeping 2 of 3 rows" in run(f"{START} --method dirty -o out").out
    assert saved()[:-1] == finished


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method dirty --snr=-inf -o out", "snr is"),
        ("--method dirty --snr loud -o out", "loud"),
        ("--method dirty --set iterations=3 -o out", "none of these methods"),
        ("--method dirty --set seed=3 -o out", "not a setting"),
        ("--method dirty --device gpu -o out", "device 'gpu'"),
        ("--model missing.safetensors -o out", "no such file"),
        ("--method dirty -o small.toml", "name a folder"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(desk, run, options, message):
    (line,) = run(f"{START} {options}", 2).err.splitlines()
    assert message in line
    assert not Path("out").exists()
