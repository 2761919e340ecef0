"""`sparsight demo`."""

from pathlib import Path

from PIL import Image


def test_the_demo_writes_one_figure_and_scores_each_method(desk, run):
    printed = run("demo --instrument small.toml -o new/folder")
    scores = {line.split()[0]: float(line.split()[1]) for line in printed.out.splitlines()[:3]}
    assert scores["pseudo-inverse"] + 2 < min(scores["wiener"], scores["wiener-net"])
    assert [path.name for path in Path("new/folder").iterdir()] == ["demo.png"]
    with Image.open("new/folder/demo.png") as picture:
        assert picture.width > picture.height > 500


def test_the_default_demo_also_shows_a_camera(desk, run):
    scores = [float(line.split()[1]) for line in run("demo").out.splitlines() if " dB " in line]
    assert sorted(path.name for path in Path("demo").iterdir()) == ["demo.png", "single-pixel.png"]
    assert scores[0] < scores[1] < scores[2]
    assert scores[3] < scores[4] < scores[5]
