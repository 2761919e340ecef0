"""Users' own functions as methods of `evaluate`."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import sparsight as ss


def flat(observation, level=0.5):
    return np.full(observation.instrument.shape, level)


class Grey:
    def __call__(self, observation):
        return flat(observation, 0.1)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.level = torch.nn.Parameter(torch.tensor(0.2))

    def forward(self, observation):
        return self.level.expand(1, 1, *observation.instrument.shape)


def test_a_function_scores_as_the_method_that_it_calls(lab):
    imager = ss.Reconstructor(lab.spider, "wiener")

    def whole(observation):
        return imager(observation)

    def image(observation):
        return imager(observation).image

    found = ss.evaluate("photos", lab.spider, ["wiener", whole, image], limit=2, output="out")
    scores = found.scores.set_index("method")
    for column in ("psnr", "ssim", "chi2"):
        assert scores.loc["wiener", column].tolist() == scores.loc["whole", column].tolist()
        assert scores.loc["wiener", column].tolist() == scores.loc["image", column].tolist()
    for column in ("coverage", "method_sigma"):
        assert scores.loc["wiener", column].tolist() == scores.loc["whole", column].tolist()
        assert scores.loc["image", column].isna().all()
    assert math.isnan(found.summary[2].forward_calls)
    assert "methods=[&#39;wiener&#39;, whole, image]" in Path("out/report.html").read_text(encoding="utf-8")


def test_every_kind_of_callable_is_listed_under_a_name_of_its_own(lab):
    methods = {
        "flat": (flat, 0.5),
        "flat (level=0.3)": (partial(flat, level=0.3), 0.3),
        "lambda": (lambda observation: flat(observation, 0.4), 0.4),
        "lambda #2": (lambda observation: np.full((32, 32), 153, np.uint8), 0.6),
        "Grey": (Grey(), 0.1),
        "Network": (Network(), 0.2),
        "mine": ({"method": flat, "label": "mine", "level": 0.7}, 0.7),
    }
    found = ss.evaluate(np.zeros((32, 32)), lab.spider, [method for method, _ in methods.values()] + [flat])
    assert {row["method"]: row["rmse"] for row in found.rows} == pytest.approx(
        {label: level for label, (_, level) in methods.items()}
    )


@pytest.mark.parametrize("give_sigma", [False, True])
def test_a_function_gets_its_own_copy_of_one_frame(give_sigma, lab):
    spider = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 32), dead_lenslets=[[0, 3]])
    seen = []

    def spoil(observation):
        seen.append((observation.values.copy(), observation.sigma, observation.flags.copy()))
        observation.values[:] = 0
        observation.flags[:] = False
        return flat(observation)

    alone = ss.evaluate("photos", spider, "wiener", limit=1, give_sigma=give_sigma).rows[0]
    after = ss.evaluate("photos", spider, [spoil, "wiener"], limit=1, give_sigma=give_sigma).rows[1]
    assert (after["psnr"], after["chi2"]) == (alone["psnr"], alone["chi2"])
    values, sigma, flags = seen[-1]
    assert values.shape == (spider.count,)
    assert sigma == (alone["sigma"] if give_sigma else None)
    np.testing.assert_array_equal(flags, spider.dead)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda observation: np.zeros((16, 64)), r"its image has shape \(16, 64\).*\(32, 32\)"),
        (lambda observation: np.zeros((2, 32, 32)), r"its image has shape \(2, 32, 32\)"),
        (lambda observation: np.zeros((32, 32), complex), "its image is of type complex128"),
        (lambda observation: None, "its image is of type NoneType"),
        (lambda: None, "it raised TypeError"),
    ],
)
def test_a_faulty_function_is_named_before_anything_is_written(lab, function, message):
    with pytest.raises(ss.InputError, match=f"mine, on 0.png: {message}"):
        ss.evaluate("photos", lab.spider, ["dirty", {"method": function, "label": "mine"}], output="out")
    assert not Path("out").exists()


def test_a_later_exception_keeps_its_traceback_and_the_finished_rows(lab):
    calls = []

    def tired(observation):
        calls.append(observation)
        return flat(observation, 1 / (4 - len(calls)))

    with pytest.raises(ss.InputError, match=r"tired, on 2\.png: it raised ZeroDivisionError") as caught:
        ss.evaluate("photos", lab.spider, ["dirty", tired], output="out")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert len(Path("out/scores.csv").read_text().splitlines()) == 1 + 5 + 2
