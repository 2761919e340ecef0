"""A slice of benchmarks/sweep.py: the default is never worse than a simpler method, and its error map holds."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

import sparsight as ss

sweep = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "sweep.py"))
NAMES = ("camera", "coins", "astronaut", "chelsea", "coffee", "rocket")


def photographs(shape):
    return np.stack([Image.fromarray(getattr(skimage.data, name)()).convert("L").resize(shape) for name in NAMES]) / 255


@pytest.mark.parametrize(
    ("name", "conditions", "excepted"),
    [
        ("hadamard-4096", [(30, "none"), (0, "uneven sigmas"), (20, "sigma given"), (np.inf, "sigma given")], []),
        ("hadamard-4096", [(30, "first flagged"), (30, "second flagged"), (30, "10 % flagged")], ["text", "points"]),
        ("hadamard-1024", [(0, "none"), (30, "second flagged"), (10, "uneven sigmas")], ["text"]),
        ("random-binary", [(20, "none"), (40, "2 % flagged")], []),
        ("spider-64", [(10, "none"), (40, "10 % flagged")], []),
    ],
)
def test_the_default_is_never_behind(name, conditions, excepted):
    instrument = sweep["INSTRUMENTS"][name]()
    truths, kinds = sweep["scenes"](photographs(instrument.shape), 1)
    # A smooth prior misjudges the excepted scenes where readings are missing: see the sweep in docs/results.md.
    kept = ~np.isin(kinds, excepted)
    cells = list(sweep["cells"](instrument, truths[kept], kinds[kept], conditions))
    assert [cell for cell in cells if cell["lead"] < -sweep["MARGIN"]] == []


@pytest.mark.parametrize("method", ["wiener", "wiener-net"])
@pytest.mark.parametrize(
    ("instrument", "snr", "defect"),
    [
        (ss.Spider(spokes=5, shape=(96, 96)), 30, "none"),
        (ss.Spider(lenslets=8, shape=(96, 96)), 30, "none"),
        (ss.Spider(bins=1, shape=(96, 96)), 30, "none"),
        (ss.SinglePixel(count=1024), -5, "none"),
        (ss.SinglePixel(count=1024), 40, "10 % flagged"),
        (ss.SinglePixel(), 30, "sigma given"),
    ],
)
def test_the_interval_holds_nine_pixels_in_ten(instrument, snr, defect, method):
    truths = photographs(instrument.shape)
    result = ss.reconstruct(sweep["observe"](instrument, truths, snr, defect), method)
    # Six photographs leave a few points of scatter, and these are smoother than most.
    assert 0.85 < np.mean(np.abs(result.image - truths) <= 1.645 * result.std) < 0.97


def test_a_flagged_white_pattern_shows_in_the_error_map():
    truths, camera = photographs((64, 64)), ss.SinglePixel()
    result = ss.reconstruct(sweep["observe"](camera, truths, 30, "first flagged"))
    assert np.mean(np.abs(result.image - truths) <= 1.645 * result.std) > 0.8
    assert np.abs(result.image - truths).mean() < 0.15
