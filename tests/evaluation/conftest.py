"""A small instrument, a folder of images for it, and models of it."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import sparsight as ss
from sparsight.methods.assembly import assemble
from sparsight.methods.models import Model, write_model


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """photos/{0..4}.png, whose pixels are `truths`."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    coarse = np.random.default_rng(1).integers(30, 200, (5, 5, 5), dtype=np.uint8)
    pictures = [Image.fromarray(levels).resize((32, 32), Image.Resampling.BICUBIC) for levels in coarse]
    for name, picture in enumerate(pictures):
        picture.save(f"photos/{name}.png")
    return SimpleNamespace(
        spider=ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 32)), truths=np.stack(pictures) / 255
    )


@pytest.fixture
def make_model(lab):
    """Writes a small wiener-net with random weights."""

    def make(path, seed=0, training=None, instrument=lab.spider):
        module = assemble(instrument, "wiener-net", {"stages": 2}, None)
        generator = np.random.default_rng(seed)
        weights = {
            key: 0.02 * generator.standard_normal(each.shape, np.float32) for key, each in module.state_dict().items()
        }
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_model(
            Path(path), Model("wiener-net", module.settings.model_dump(mode="json"), instrument, weights, training)
        )
        return path

    return make
