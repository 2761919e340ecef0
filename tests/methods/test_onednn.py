"""The methods give the same images with torch's private oneDNN operators and without them."""

from pathlib import Path

import numpy as np
import pytest
import torch

import sparsight as ss
from sparsight.linalg import onednn

SPIDER = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 32))
OPERATORS = [
    "_linear_pointwise",
    "_reorder_convolution_weight",
    "_convolution_pointwise",
    "_convolution_pointwise_",
    "_reorder_convolution_transpose_weight",
    "_convolution_transpose_pointwise",
]


@pytest.fixture(autouse=True)
def fresh_probe():
    onednn.operators_work.cache_clear()
    yield
    onednn.operators_work.cache_clear()


@pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="needs an x86 processor")
def test_this_release_of_torch_has_the_operators():
    assert onednn.enabled()


@pytest.mark.parametrize(
    ("instrument", "method"),
    [(SPIDER, "wiener-net"), (ss.Spider(), "unet"), (ss.Spider(), "gunet"), (ss.SinglePixel(count=1024), "wiener-net")],
)
def test_the_switch_changes_no_image(instrument, method, photograph, monkeypatch):
    observation = ss.simulate(instrument, photograph(instrument.shape), seed=0)
    private = ss.reconstruct(observation, method, device="cpu").image
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    monkeypatch.setattr(torch.ops, "mkldnn", None)
    assert ss.reconstruct(observation, method, device="cpu").image == pytest.approx(private, abs=1e-3)


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_that_has_changed_turns_them_all_off(name, monkeypatch):
    monkeypatch.setattr(torch.ops.mkldnn, name, torch.ops.aten.relu)
    assert not onednn.enabled()
    a, b = np.random.default_rng(0).random((2, 200, 200), np.float32)
    assert onednn.product(torch.tensor(a), torch.tensor(b)).numpy() == pytest.approx(a @ b.T, rel=1e-4)


def test_no_other_module_calls_them():
    sources = Path(ss.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if b"ops.mkldnn" in path.read_bytes()] == ["onednn.py"]
