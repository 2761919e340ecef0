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
