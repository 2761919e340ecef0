"""Folders and arrays as sets of true images, and the rule that brings them to 0..1."""

import numpy as np
import pytest
import tifffile
import torch
from astropy.io import fits
from PIL import Image

import sparsight as ss
from sparsight.files.image_set import ImageSet

COLOUR = np.random.default_rng(0).integers(10, 200, (2, 9, 12, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "source",
    [
        COLOUR,
        COLOUR / 255,
        list(COLOUR),
        COLOUR[0],
        COLOUR @ [0.299, 0.587, 0.114] / 255,
        COLOUR[0] @ [0.299, 0.587, 0.114] / 255,
        torch.tensor(COLOUR / 255, requires_grad=True).movedim(-1, 1),
    ],
    ids=["bytes", "floats", "list", "one in colour", "grey", "one grey", "tensor"],
)
def test_an_array_gives_the_same_truth_as_its_8_bit_file(tmp_path, source):
    (folder := tmp_path / "set" / "photos").mkdir(parents=True)
    Image.fromarray(COLOUR[0]).save(folder / "a.png")
    files, arrays = ImageSet.of(folder), ImageSet.of(source)
    assert (files.names, files.files, files.label) == (["a.png"], [folder / "a.png"], "set/photos")
    assert (arrays.names[0], arrays.files, arrays.label) == ("image 0", [], "arrays")
    assert arrays.read(0).dtype == np.float32
    np.testing.assert_allclose(arrays.truth(0, (8, 8)), files.truth(0, (8, 8)), atol=1e-6)


@pytest.mark.parametrize("save", [np.save, tifffile.imwrite, fits.writeto], ids=["npy", "tiff", "fits"])
@pytest.mark.parametrize(("dtype", "peak"), [("f4", 0.5), ("f8", 3e7), ("i2", 900), ("u1", 100), ("u2", 900)])
def test_a_file_in_its_own_units_is_divided_by_its_peak(tmp_path, save, dtype, peak):
    pixels = np.linspace(0, peak, 64).reshape(8, 8).astype(dtype)
    save(tmp_path / "truth.npy", pixels)
    expected = pixels / (np.iinfo(dtype).max if dtype.startswith("u") else peak)
    np.testing.assert_allclose(ImageSet.of(tmp_path).truth(0), expected, rtol=1e-6)


def test_only_an_array_outside_0_to_1_is_divided_by_its_peak():
    given = [np.full((8, side), peak) for side, peak in enumerate((0.0, 1e-6, 0.5, 300.0, 7), 8)]
    images = ImageSet.of(given)
    assert [images.truth(index).max() for index in range(len(images))] == [0, 1, 0.5, 1, 1]
    assert images.read(3).max() == 300


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([np.ones((8, 8)), np.full((8, 8), np.nan)], "image 1 has NaN"),
        (np.ones((8, 8), complex), "give real numbers"),
        (np.ones((0, 8, 8)), "no images"),
        (np.ones((2, 0, 8)), "no pixels"),
        (np.ones(8), r"shape \(8,\)"),
        (np.ones((2, 8, 8, 8)), r"shape \(8, 8, 8\)"),
        ([[[1, 2], [3]]], "not a regular array"),
        (["a.png"], "give its folder"),
        (None, "NoneType"),
    ],
)
def test_bad_arrays_are_refused(source, message):
    with pytest.raises(ss.InputError, match=message):
        ImageSet.of(source)
