import numpy as np
import pytest
import torch

import sparsight as ss

TRANSFORMS = ["nufft", "nudft"]
SMALL = ss.Spider(spokes=5, lenslets=6, bins=2, shape=(12, 9))


def error(found, expected):
    return np.linalg.norm(np.asarray(found) - np.asarray(expected)) / np.linalg.norm(expected)


def random_case(seed):
    """Sizes on both sides of the switch from matrix products to FFTs, and coverage from a sliver to the band's edge."""
    generator = np.random.default_rng(seed)
    shape = tuple(int(side) for side in generator.choice([2, 3, 8, 33, 47, 64, 96, 255], 2))
    uv = generator.uniform(-1, 1, (generator.integers(1, 90), 2)) * np.pi * generator.choice([0.05, 0.5, 1], 2)
    if seed % 2:
        uv = np.vstack([uv, -uv[:3], uv[:3] * [1, -1], [[0, 0], [np.pi, -np.pi], [-np.pi, 0], [0, np.pi]]])
    images = generator.standard_normal((3, *shape)).astype(np.float32)
    values = (generator.standard_normal((3, len(uv), 2)) @ [1, 1j]).astype(np.complex64)
    return ss.Interferometer(uv, shape), images, values


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("seed", range(24))
def test_forward_and_adjoint_equal_the_direct_sum(seed, transform, direct_sum):
    instrument, images, values = random_case(seed)
    operator, matrix = ss.operator(instrument, transform=transform), direct_sum(instrument.uv, instrument.shape)
    assert error(operator(images), images.reshape(3, -1) @ matrix.T) < 1e-5
    assert error(operator.adjoint(values), (values @ matrix.conj()).real.reshape(images.shape)) < 1e-5


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("seed", range(12))
def test_the_adjoint_is_exact(seed, transform):
    instrument, images, values = random_case(seed)
    operator, images, values = (
        ss.operator(instrument, transform=transform),
        images.astype(float),
        values.astype(complex),
    )
    left = np.vdot(operator(images).numpy(), values).real
    assert left == pytest.approx(np.vdot(images, operator.adjoint(values).numpy()), rel=1e-10)


@pytest.mark.parametrize(
    ("oversampling", "width", "bound"), [(2, 6, 2e-5), (1.25, 4, 2e-2), (1.125, 12, 1e-4), (3, 3, 5e-3), (2, 12, 1e-10)]
)
def test_the_scale_holds_and_the_error_follows_the_kernel(oversampling, width, bound, direct_sum):
    spider = ss.Spider(spokes=5, lenslets=8, bins=3, shape=(40, 33))
    image = np.random.default_rng(0).standard_normal(spider.shape)
    found = ss.operator(spider, oversampling=oversampling, kernel_width=width)(image)
    assert bound / 100 < error(found, direct_sum(spider.uv, spider.shape) @ image.ravel()) < bound


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("side", "row", "column"), [(2048, 0, 2047), (256, 0, 0), (256, 128, 128), (33, 16, 16)])
def test_a_point_has_the_phase_of_its_place(side, row, column, transform):
    uv = np.random.default_rng(1).uniform(-np.pi, np.pi, (50, 2))
    image = np.zeros((side, side), np.float32)
    image[row, column] = side
    expected = np.exp(-1j * uv @ [column - side // 2, row - side // 2])
    assert error(ss.operator(ss.Interferometer(uv, image.shape), transform=transform)(image), expected) < 1e-5


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_gradients_of_first_and_second_order(transform):
    operator = ss.operator(SMALL, transform=transform).double()
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(2, *SMALL.shape, dtype=torch.float64, generator=generator, requires_grad=True)
    values = torch.randn(2, SMALL.count, dtype=torch.complex128, generator=generator, requires_grad=True)
    assert torch.autograd.gradcheck(operator, image, fast_mode=True)
    assert torch.autograd.gradcheck(operator.adjoint, values, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: operator.adjoint(operator(x.square()).conj()), image, fast_mode=True)


def test_an_operator_used_in_inference_still_trains_and_stores_nothing():
    operator, image = ss.operator(SMALL), torch.ones(SMALL.shape, requires_grad=True)
    with torch.inference_mode():
        operator.adjoint(operator(image))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        total = operator.adjoint(operator(image)).sum()
    total.backward()
    assert not saved
    torch.testing.assert_close(image.grad, operator.adjoint(operator(image.detach())))


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.int16),
        lambda x: x.astype(np.float64),
        lambda x: np.asfortranarray(x),
        lambda x: x[::-1].copy()[::-1],
        lambda x: torch.from_numpy(x.T.copy()).T,
        lambda x: x.tolist(),
    ],
)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_any_layout_of_an_image_gives_the_same_values(transform, convert):
    image = np.random.default_rng(0).integers(0, 99, SMALL.shape).astype(np.float32)
    operator = ss.operator(SMALL, transform=transform)
    assert error(operator(convert(image)), operator(image)) < 5e-6


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_changing_the_module_type_keeps_the_result(transform):
    operator, image = ss.operator(SMALL, transform=transform), torch.rand(SMALL.shape)
    before = operator(image)
    assert operator.double()(image).dtype == torch.complex128
    assert torch.equal(operator.to(torch.float32).to("cpu")(image), before)


@pytest.mark.parametrize("leading", [(), (0,), (1,), (2, 3), (70,)])
def test_any_leading_axes_equal_a_loop(leading):
    operator = ss.operator(ss.Spider(spokes=5, lenslets=6, bins=2, shape=(128, 128)))
    images = torch.rand(*leading, 128, 128)
    values = operator(images)
    back = operator.adjoint(values)
    assert (values.shape, back.shape) == ((*leading, 30), images.shape)
    for index in np.ndindex(leading):
        assert error(values[index], operator(images[index])) < 1e-6
        assert error(back[index], operator.adjoint(values[index])) < 1e-6


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("seed", range(6))
def test_cuda_equals_the_cpu(seed, transform):
    instrument, images, values = random_case(seed)
    here, there = ss.operator(instrument, transform=transform), ss.operator(instrument, transform=transform).cuda()
    assert error(there(images).cpu(), here(images)) < 1e-5
    assert error(there.adjoint(values).cpu(), here.adjoint(values)) < 1e-5


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ss.operator(SMALL)(np.ones((9, 12))), r"shape \(12, 9\)"),
        (lambda: ss.operator(SMALL)(np.ones((12, 9), complex)), "real images"),
        (lambda: ss.operator(SMALL).adjoint(np.ones(7)), "30 values"),
        (lambda: ss.operator(SMALL, width=3), "kernel_width"),
        (lambda: ss.operator("spider"), "give the object"),
        (lambda: ss.operator(ss.Interferometer([[3, 3]]), scale=1), "no sample"),
        (lambda: ss.operator(SMALL, scale=-1), "scale"),
    ],
)
def test_misuse_is_refused_with_the_cause(call, cause):
    with pytest.raises(ss.InputError, match=cause):
        call()


@pytest.mark.parametrize("shape", [(128, 128), (128, 192), (125, 131)])
@pytest.mark.parametrize("scale", [1, 2, 3])
def test_a_smooth_image_and_its_coarse_copy_agree_on_shared_samples(scale, shape, direct_sum):
    uv = np.random.default_rng(0).uniform(-1, 1, (300, 2)) * np.geomspace(0.02, np.pi, 300)[:, None]

    def blob(size, step):
        rows, columns = ((np.arange(side) - side // 2) * step for side in size)
        return np.exp(-((rows[:, None] - 7) ** 2 + (columns + 5) ** 2) / (2 * 12**2))

    coarse = ss.operator(ss.Interferometer(uv, shape), scale=scale)
    np.testing.assert_array_equal(coarse.kept, np.flatnonzero(np.abs(uv).max(axis=1) <= np.pi / 2**scale))
    expected = direct_sum(uv[coarse.kept], shape) @ blob(shape, 1).ravel()
    image = blob(coarse.shape, 2**scale)
    assert error(coarse(image), expected) < 1e-4
    assert (image * coarse.adjoint(expected).numpy()).sum() == pytest.approx(
        np.vdot(coarse(image).numpy(), expected).real
    )
