import numpy as np
import pytest
import pywt
import torch

from sparsight.linalg.wavelets import WAVELETS, Sara

# The last is large enough for the wavelets to be taken in groups.
SHAPES = [(2, 2), (3, 2), (2, 37), (5, 7), (33, 47), (24, 20), (257, 301)]


def random(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.parametrize(
    ("shape", "levels"), [((64, 96), 4), ((32, 32), 1), ((8, 24), 3), ((4, 4), 2), ((272, 256), 2)]
)
def test_coefficients_equal_pywavelets_periodization(shape, levels, frames):
    images, sara = random(frames, *shape), Sara(shape, levels)
    expected = {}
    for name in WAVELETS:
        coarse = images.numpy()
        for level in range(1, levels + 1):
            coarse, (down, across, both) = pywt.dwt2(coarse, name, mode="periodization")
            details = np.stack([across, down, both] if level % 2 else [down, across, both], axis=1)
            expected["details", level, name] = details
        expected["coarse", levels, name] = coarse

    pixels, *bands = sara.analyse(images)
    np.testing.assert_array_equal(pixels.T, images.flatten(1))
    for band, flat in zip(sara.bands[1:], bands, strict=True):
        found = flat.T.reshape(frames, *band.shape)
        for name, plane in zip(band.wavelets, (found.mT if band.level % 2 else found).unbind(-3), strict=True):
            np.testing.assert_allclose(plane, expected.pop((band.kind, band.level, name)), atol=1e-12)
    assert not expected


@pytest.mark.parametrize(("levels", "frames"), [(1, 2), (4, 1)])
@pytest.mark.parametrize("shape", SHAPES)
def test_synthesis_is_the_adjoint_and_nine_times_the_inverse(shape, levels, frames):
    sara, images = Sara(shape, levels), random(frames, *shape)
    coefficients = [random(np.prod(band.shape), frames, seed=1 + index) for index, band in enumerate(sara.bands)]
    analysed, synthesised = list(sara.analyse(images)), sara.synthesise(coefficients)
    product = sum((found * given).sum() for found, given in zip(analysed, coefficients, strict=True))
    torch.testing.assert_close(product, (images * synthesised).sum())
    torch.testing.assert_close(sara.synthesise(analysed), 9 * images)


def test_bands_may_be_changed_in_place_as_they_are_made():
    sara, images = Sara((12, 10), 2), random(1, 12, 10)
    doubled = [band.mul_(2) for band in sara.analyse(images)]
    torch.testing.assert_close(sara.synthesise(doubled), 18 * random(1, 12, 10))


def test_float32_strided_and_single_frames_agree_with_a_float64_batch():
    sara, images = Sara((33, 47), 3), random(3, 47, 33).mT
    bands = list(sara.analyse(images.contiguous()))
    expected = torch.cat(bands)
    torch.testing.assert_close(torch.cat([*sara.analyse(images.float())]), expected.float(), atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(torch.cat([*sara.analyse(images[1:2])]), expected[:, 1:2])
    torch.testing.assert_close(sara.synthesise([band.T.contiguous().T for band in bands]), 9 * images)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("frames", [1, 3])
def test_cuda_agrees_with_the_cpu(frames):
    sara, images = Sara((33, 47), 4), random(frames, 33, 47).float()
    bands = list(sara.analyse(images.cuda()))
    torch.testing.assert_close(torch.cat(bands).cpu(), torch.cat([*sara.analyse(images)]), atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(sara.synthesise(bands).cpu(), 9 * images, atol=1e-4, rtol=1e-5)
