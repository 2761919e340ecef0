import pytest
import torch
from torch.nn import functional

import sparsight as ss
from sparsight.methods.assembly import assemble
from sparsight.networks.tiles import from_tiles, to_tiles
from sparsight.networks.unet import UNet
from sparsight.solvers.frames import Frames

SPIDER = ss.Spider(spokes=9, lenslets=12, bins=4, shape=(32, 40))


@pytest.mark.parametrize("side", [2, 4])
def test_tiles_equal_torchs_pixel_shuffle_and_pass_gradients(side):
    images = torch.rand(3, 2, 8, 12, requires_grad=True)
    tiles = to_tiles(list(images.unbind(1)), side)
    assert torch.equal(tiles, functional.pixel_unshuffle(images, side))
    back = from_tiles(tiles[:, side**2 :], side)
    assert torch.equal(back, images[:, 1])
    back.square().sum().backward()
    assert torch.equal(images.grad, 2 * images.detach() * torch.tensor([0, 1])[:, None, None])


def test_the_unet_has_the_published_size():
    assert round(sum(parameter.numel() for parameter in UNet(4, 16).parameters()), -4) == 2_160_000


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("method", ["wiener-net", "unet", "gunet"])
def test_fused_inference_equals_the_plain_layers_and_every_weight_learns(method, frames):
    torch.manual_seed(0)
    _, operator, module = assemble(SPIDER, method, {}, None)
    batch = Frames(operator(torch.rand(frames, *SPIDER.shape)), torch.full((frames, 1), 0.05))
    estimate = module.train()(batch)
    (estimate.image.square().sum() + (0 if estimate.std is None else estimate.std.sum())).backward()
    assert [name for name, parameter in module.named_parameters() if parameter.grad is None] == []
    with torch.no_grad():
        plain = module.eval()(batch).image
    with torch.inference_mode():
        torch.testing.assert_close(module(batch).image, plain, atol=1e-4, rtol=0)


def test_gunet_is_shown_the_gradients_of_each_scale():
    _, operator, module = assemble(SPIDER, "gunet", {}, None)
    values, weights = operator(torch.rand(1, *SPIDER.shape)), torch.rand(1, SPIDER.count) + 1
    coarse = ss.operator(SPIDER, scale=2)
    image = torch.rand(1, *coarse.shape, requires_grad=True)
    maps = module._guide(values, torch.ones_like(weights), weights)(2, image).detach()
    squares = (coarse(image) - values[:, coarse.kept]).abs().square() / 2 / coarse.gain**2
    for found, factor in ((maps[:, 0], weights.min()), (maps[:, 1], weights[:, coarse.kept])):
        torch.testing.assert_close(found, torch.autograd.grad((factor * squares).sum(), image, retain_graph=True)[0])
    torch.testing.assert_close(maps[:, 2], weights.min() * coarse.adjoint(values[:, coarse.kept]) / coarse.gain**2)
