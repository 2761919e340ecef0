"""How methods, models and settings become the things that are compared."""

from pathlib import Path

import pytest

import sparsight as ss
from sparsight.evaluation.entries import choose_entries


@pytest.fixture(autouse=True)
def model_files(make_model, monkeypatch):
    names = [f"shipped/interferometer/wiener-net.{name}" for name in ("natural", "satellite")]
    names += ["a/net", "b/net", "a/lr=1,batch=2"]
    for seed, name in enumerate(names):
        make_model(f"{name}.safetensors", seed)
    monkeypatch.setattr("sparsight.methods.models.SHIPPED", Path("shipped"))


@pytest.mark.parametrize(
    ("methods", "models", "labels"),
    [
        ([], [], ["pseudo-inverse", "primal-dual", "wiener", "wiener-net (natural)"]),
        (["wiener", "wiener"], ["satellite"], ["wiener", "wiener-net (satellite)"]),
        (["wiener-net"], ["natural", "satellite"], ["wiener-net (natural)", "wiener-net (satellite)"]),
        (["wiener-net,model=satellite", "wiener-net"], [], ["wiener-net (satellite)", "wiener-net (natural)"]),
        (["wiener-net"], ["a/net.safetensors"], ["wiener-net (natural)", "wiener-net (net.safetensors)"]),
        (
            [],
            ["a/net.safetensors", Path("b/net.safetensors")],
            [f"wiener-net ({each}/net.safetensors)" for each in "ab"],
        ),
        ([], ["a/lr=1,batch=2.safetensors"], ["wiener-net (lr=1,batch=2.safetensors)"]),
        ([], ["a/net.safetensors,label=mine"], ["mine"]),
        (["primal-dual", "primal-dual,levels=2"], [], ["primal-dual", "primal-dual (levels=2)"]),
        ([{"method": "dirty", "label": "x"}, "wiener,label=x"], [], ["x", "x #2"]),
    ],
)
def test_every_entry_has_a_label_and_scores_of_its_own(lab, methods, models, labels):
    found = ss.evaluate("photos", lab.spider, methods, models, limit=1)
    assert [row["method"] for row in found.rows] == labels
    assert len({row["psnr"] for row in found.rows}) == len(labels)


def test_a_shared_setting_goes_to_the_methods_that_have_it():
    entries = choose_entries(["wiener", "primal-dual", "primal-dual,iterations=9"], [], {"iterations": 5})
    assert [entry.settings.get("iterations") for entry in entries] == [None, 5, 9]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": "weiner"}, "did you mean 'wiener'"),
        ({"methods": "wiener,iterations=3"}, "unknown setting 'iterations'"),
        ({"methods": "wiener", "iterations": 3}, "none of these methods has a setting 'iterations'"),
        ({"methods": "wiener,model=natural"}, "has no weights"),
        ({"methods": "wiener,model=a/net.safetensors"}, "a model for wiener-net"),
        ({"methods": 3}, "not a method"),
        ({"methods": {"mine": print, "theirs": "wiener"}}, "describes one method"),
        ({"limit": True}, "limit is True"),
        ({"models": "galaxy"}, "no model 'galaxy'"),
        ({"snr": float("nan")}, "snr is nan"),
        ({"snr": []}, "snr is"),
        ({"limit": 0}, "limit is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"instrument": ss.Spider(shape=(6, 6))}, "SSIM needs"),
    ],
)
def test_bad_arguments_are_refused_with_nothing_written(arguments, message):
    with pytest.raises(ss.InputError, match=message):
        ss.evaluate("photos", output="out", **arguments)
    assert not Path("out").exists()


def test_models_of_different_instruments_need_one_named(make_model):
    make_model("other.safetensors", instrument=ss.Spider(spokes=5, shape=(32, 32)))
    with pytest.raises(ss.InputError, match="different instruments"):
        ss.evaluate("photos", models=["a/net.safetensors", "other.safetensors"])
