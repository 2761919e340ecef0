import pytest
import torch
from torch.nn import functional

import sparsight as ss
from sparsight.methods.assembly import assemble
from sparsight.methods.learned.tiles import from_tiles, to_tiles
from sparsight.methods.learned.unet import UNet
from sparsight.physics.fourier.toeplitz import Toeplitz
from sparsight.physics.frames import Frames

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
@pytest.mark.parametrize(
    ("method", "settings"),
    [("wiener-net", {}), ("wiener-net", {"core": 30}), ("unet", {}), ("gunet", {})],
)
def test_fused_inference_equals_the_plain_layers_and_every_weight_learns(method, settings, frames):
    torch.manual_seed(0)
    module, operator = assemble(SPIDER, method, settings, None), ss.operator(SPIDER)
    batch = Frames(operator(torch.rand(frames, *SPIDER.shape)), torch.full((frames, 1), 0.05))
    estimate = module.train()(batch)
    (estimate.image.square().sum() + (0 if estimate.std is None else estimate.std.sum())).backward()
    assert [name for name, parameter in module.named_parameters() if parameter.grad is None] == []
    with torch.no_grad():
        plain = module.eval()(batch).image
    with torch.inference_mode():
        torch.testing.assert_close(module(batch).image, plain, atol=1e-4, rtol=0)


@pytest.mark.parametrize("even", [False, True])
@pytest.mark.parametrize("scale", [0, 1, 2])
def test_gunet_is_shown_the_gradients_of_each_scale(scale, even):
    torch.manual_seed(0)
    module, operator = assemble(SPIDER, "gunet", {}, None), ss.operator(SPIDER)
    values, weights = operator(torch.rand(1, *SPIDER.shape)), torch.rand(1, SPIDER.count) + 1
    exact = ss.operator(SPIDER, scale=scale, transform="nudft")
    kept, gain = (exact.kept, exact.gain) if scale else (slice(None), 1)
    image = torch.rand(1, *exact.shape, requires_grad=True)
    maps = module._guide(values, torch.ones_like(weights), weights, even)(scale, image).detach()[0]
    squares = (exact(image) - values[:, kept]).abs().square() / 2 / gain**2
    factors = (weights.min(), weights[:, kept])
    expected = [torch.autograd.grad((factor * squares).sum(), image, retain_graph=True)[0][0] for factor in factors]
    expected.append(weights.min() * exact.adjoint(values[0, kept]) / gain**2)
    assert (maps - torch.stack(expected)).norm() < 0.01 * torch.stack(expected).norm()


@pytest.mark.parametrize("shape", [(8, 8), (9, 14)])
def test_the_convolution_equals_the_weighted_normal_operator(shape):
    generator = torch.Generator().manual_seed(0)
    uv = (torch.rand(50, 2, generator=generator).numpy() * 2 - 1) * torch.pi
    weights, images = torch.rand(3, 50, generator=generator), torch.rand(3, *shape, generator=generator)
    exact, normal = ss.operator(ss.Interferometer(uv, shape), transform="nudft"), Toeplitz(uv, shape)
    found = normal(images, normal.spectrum(weights))
    torch.testing.assert_close(found, exact.adjoint(weights * exact(images)), atol=1e-5, rtol=0)
