"""Metrics against scikit-image, one image at a time."""

import numpy as np
import pytest
import torch
from skimage import metrics

from sparsight.errors import InputError
from sparsight.metrics import psnr, rmse, ssim

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.uniform(0.2, 0.6, (2, 3, 17, 23))
IMAGE = TRUTH + RANDOM.normal(size=TRUTH.shape) * RANDOM.uniform(0.01, 0.5, (2, 3, 1, 1))
ORACLES = {
    psnr: lambda image, truth: metrics.peak_signal_noise_ratio(truth, image, data_range=1),
    ssim: lambda image, truth: metrics.structural_similarity(truth, image, data_range=1),
    rmse: lambda image, truth: metrics.mean_squared_error(truth, image) ** 0.5,
}


@pytest.mark.parametrize("metric", ORACLES)
def test_a_batch_scores_as_its_images_do_on_a_range_of_one(metric):
    expected = [[ORACLES[metric](IMAGE[i, j], TRUTH[i, j]) for j in range(3)] for i in range(2)]
    np.testing.assert_allclose(metric(IMAGE, TRUTH), expected)
    assert isinstance(metric(IMAGE[0, 0], TRUTH[0, 0]), float)


@pytest.mark.parametrize(("metric", "best"), [(psnr, np.inf), (ssim, 1), (rmse, 0)])
def test_eight_bit_truths_are_read_as_zero_to_one(metric, best):
    levels = (255 * TRUTH[0, 0]).astype(np.uint8)
    assert metric(levels / 255, levels) == pytest.approx(best)


@pytest.mark.parametrize("metric", ORACLES)
def test_shapes_are_never_broadcast(metric):
    with pytest.raises(InputError, match="shape"):
        metric(IMAGE, TRUTH[0])


def test_a_tensor_that_needs_a_gradient_is_scored_as_its_values():
    assert rmse(torch.full((8, 8), 0.5, requires_grad=True), np.zeros((8, 8))) == 0.5
