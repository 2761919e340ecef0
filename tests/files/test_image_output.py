"""Images written a few frames at a time, read back by other libraries."""

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageSequence

from sparsight.errors import InputError
from sparsight.files.images.output import OUTPUT_SUFFIXES, allocate_tiff, image_output

RAMP = np.linspace(0, 1, 35, dtype=np.float32).reshape(5, 7)


def pages(path):
    with Image.open(path) as picture:
        return np.stack([np.asarray(page) for page in ImageSequence.Iterator(picture)])


@pytest.mark.parametrize("shape", [(5, 7), (1, 5, 7), (3, 5, 7), (4, 5, 3), (2, 3, 33, 47)])
@pytest.mark.parametrize(
    ("suffix", "load"), [(".npy", np.load), (".FITS", fits.getdata), (".tif", tifffile.imread), (".tiff", pages)]
)
def test_frames_come_back_in_order(tmp_path, shape, suffix, load):
    frames = np.random.default_rng(0).normal(0, 1e6, shape).astype(np.float32).reshape(-1, *shape[-2:])
    with image_output(path := tmp_path / f"a{suffix}", shape) as output:
        for first in range(0, len(frames), 2):
            output.add(frames[first : first + 2])
    found = load(path)
    assert found.dtype.str[1:] == "f4" and (load is pages or found.shape == shape)
    np.testing.assert_array_equal(found.reshape(frames.shape), frames)


def test_fits_takes_the_error_map_as_an_extension(tmp_path):
    frames = np.stack([RAMP, 2 * RAMP, 3 * RAMP])
    with image_output(tmp_path / "a.fits", frames.shape) as output:
        for frame in frames:
            output.add(frame[None], 1 + frame[None])
    with fits.open(tmp_path / "a.fits", memmap=False) as units:
        units.verify("exception")
        np.testing.assert_equal((units[0].data, units["STD"].data), (frames, 1 + frames))


def test_tiff_becomes_bigtiff_past_four_gigabytes(tmp_path):
    allocate_tiff(path := tmp_path / "a.tif", (5, 2**14, 2**14))
    with tifffile.TiffFile(path) as file:
        assert file.is_bigtiff and len(file.pages) == 5
    path.unlink()


@pytest.mark.parametrize(
    ("image", "expected", "words"),
    [
        (RAMP / 2, RAMP / 2, "black is 0 and white is 1"),
        (1.1 * RAMP - 0.05, np.clip(1.1 * RAMP - 0.05, 0, 1), "black is 0 and white is 1"),
        (RAMP * 600, RAMP, "stretched, so black is 0 and white is 600"),
        (RAMP * 1e-6, RAMP, "stretched"),
        (RAMP - 0.5, RAMP, "stretched"),
        (RAMP * 0, RAMP * 0, "stretched"),
    ],
)
def test_png_says_how_it_is_scaled(tmp_path, image, expected, words):
    with image_output(tmp_path / "a.png", image.shape) as output:
        output.add(image[None])
    assert words in output.describe()
    np.testing.assert_allclose(pages(tmp_path / "a.png")[0], 255 * expected, atol=0.51)


def test_png_takes_a_numbered_file_for_each_frame(tmp_path):
    with image_output(tmp_path / "a.png", (2, 5, 7)) as output:
        output.add(np.stack([RAMP, 9 * RAMP[::-1]]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-0000.png", "a-0001.png"]
    assert "1 stretched" in output.describe()
    np.testing.assert_allclose(pages(tmp_path / "a-0001.png")[0], 255 * RAMP[::-1], atol=0.51)


@pytest.mark.parametrize("suffix", OUTPUT_SUFFIXES)
def test_an_interruption_leaves_the_old_file_and_nothing_else(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_text("old")
    with pytest.raises(KeyboardInterrupt), image_output(path, (3, 5, 7)) as output:
        output.add(RAMP[None])
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_values_beyond_float32_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.npy: .*float32"), image_output(tmp_path / "a.npy", (5, 7)) as output:
        output.add(1e60 * RAMP[None].astype(float))


def test_an_output_larger_than_its_disk_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match=r"needs .* GB"), image_output(tmp_path / "a.npy", (10**12, 256, 256)):
        pytest.fail("the work started")
