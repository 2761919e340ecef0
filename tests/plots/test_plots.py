"""What the figures show."""

import io

import numpy as np

import sparsight as ss
from sparsight.plots.blur import BlurPlot
from sparsight.plots.comparison import Column, comparison_figure
from sparsight.plots.coverage import CoveragePlot
from sparsight.plots.patterns import PatternPlot

UV = np.array([[0.5, -1.0], [2.0, 0.25]])
PSF = np.eye(9, 12)
NOT_MATHS = r"$\broken{$ a_b"


def test_coverage_shows_the_samples_and_centres_the_psf():
    figure = CoveragePlot(UV, PSF).figure(NOT_MATHS)
    figure.savefig(io.BytesIO(), dpi=30)
    shown = {dots.get_label(): dots.get_offsets() for dots in figure.axes[0].collections}
    np.testing.assert_equal(shown, {"measured": UV, "mirrored": -UV})
    assert list(figure.axes[1].images[0].get_extent()) == [-6.5, 5.5, -4.5, 4.5]


def test_a_comparison_gives_each_images_own_score_and_the_time():
    truths = np.full((3, 9, 12), 0.5)
    columns = [Column(NOT_MATHS, truths + 0.1, 0.002), Column("meanless", truths - 0.5, 0.03)]
    figure = comparison_figure(truths, columns, CoveragePlot(UV, PSF), NOT_MATHS)
    figure.savefig(io.BytesIO(), dpi=30)
    texts = [text.get_text() for axes in figure.axes for text in (axes.title, *axes.texts)]
    assert texts.count("20.0 dB") == texts.count("6.0 dB, shown with the true mean") == 3
    assert "meanless, 30.0 ms" in texts


def test_a_blur_shows_its_psf_and_its_transfer_function():
    figure = BlurPlot(np.array([[2.0, 2.0]]), (4, 8)).figure(NOT_MATHS)
    figure.savefig(io.BytesIO(), dpi=30)
    psf, transfer = (axes.images[0].get_array() for axes in figure.axes[:2])
    np.testing.assert_array_equal(psf, [[1, 1]])
    np.testing.assert_allclose(transfer, np.tile(np.cos(np.pi * np.arange(-4, 4) / 8), (4, 1)), atol=2e-4)


def test_patterns_are_drawn_in_reading_order():
    camera = ss.SinglePixel(shape=(4, 8), count=10)
    figure = PatternPlot(camera.matrix, camera.count).figure(NOT_MATHS)
    figure.savefig(io.BytesIO(), dpi=30)
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array()[5:9, 9:17], camera.matrix[9])
