"""A folder with a small instrument, images and an observation, and the command line run in it."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import sparsight as ss
from sparsight.cli import main


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """Holds small.toml, photos/{1,2,10}.png, their observation obs.npz, and its bare values.npy."""
    monkeypatch.chdir(tmp_path)
    Path("small.toml").write_text('kind = "spider"\nspokes = 9\nlenslets = 12\nbins = 4\nshape = [32, 32]\n')
    spider = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 32))
    Path("photos").mkdir()
    coarse = np.random.default_rng(0).integers(40, 220, (3, 4, 4), dtype=np.uint8)
    pictures = [Image.fromarray(levels).resize((32, 32), Image.Resampling.BICUBIC) for levels in coarse]
    for name, picture in zip((1, 2, 10), pictures, strict=True):
        picture.save(f"photos/{name}.png")
    images = np.stack(pictures) / 255
    observation = ss.simulate(spider, images, seed=0)
    ss.write("obs.npz", observation)
    np.save("values.npy", observation.values)
    return SimpleNamespace(spider=spider, images=images, observation=observation)


@pytest.fixture
def run(capsys):
    """Runs a command line in this process, checks its exit status, and returns what it printed."""

    def run(line, status=0):
        found = main(shlex.split(line))
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run
