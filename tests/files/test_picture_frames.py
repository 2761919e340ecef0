"""Pictures as frames, point spread functions from files, and the files of convolutions and of users' instruments."""

from pathlib import Path
from typing import Literal

import numpy as np
import pytest
import scipy.io
import scipy.ndimage
import tifffile
from astropy.io import fits
from numpy.typing import NDArray
from PIL import Image
from skimage.measure import block_reduce

import sparsight as ss
from sparsight.files.instrument_spec import instrument_files
from sparsight.files.observations import open_recording, write_parts
from sparsight.instruments.kinds import KINDS
from sparsight.instruments.learned import Learned

RANDOM = np.random.default_rng(0)
RAW = RANDOM.integers(100, 3000, (5, 25, 35), dtype=np.uint16)
FRAMES = block_reduce(RAW[:, :24, :33].astype(float), (1, 3, 3), np.mean) - 34
KERNEL = np.outer([1, 2, 1], [1, 3, 0]) / 16
LENS = ss.Convolution(KERNEL, (8, 11), dark=34, binning=3)
PLAIN = ss.Convolution(KERNEL, (25, 35))


def stored_custom(frame, is_complex=False):
    """A custom instrument as a file holds it, without code."""
    return ss.Custom(shape=(4, 4), frame=frame, complex_frames=is_complex, digest=(1.0, 2.0))


def pillow_pages(path, stack):
    first, *rest = map(Image.fromarray, stack)
    first.save(path, save_all=True, append_images=rest)


def appended_pages(path, stack):
    for page in stack:
        tifffile.imwrite(path, page, append=True)


def folder(path, stack):
    path.mkdir()
    for number, page in enumerate(stack, 8):
        Image.fromarray(page).save(path / f"shot{number}.png")


ONE = {
    "a.png": lambda path, picture: Image.fromarray(picture).save(path),
    "a.TIF": tifffile.imwrite,
    "a.fits": fits.writeto,
    "a.npy": np.save,
    "a.npz": lambda path, picture: np.savez(path, frame=picture, exposure=[1, 2]),
    "a.mat": lambda path, picture: scipy.io.savemat(path, {"frame": picture}),
    "a.csv": lambda path, picture: np.savetxt(path, picture, "%d", ","),
}
MANY = {name: ONE[name] for name in ("a.TIF", "a.fits", "a.npy", "a.npz", "a.mat")}
MANY |= {"pillow.tif": pillow_pages, "appended.tif": appended_pages, "folder": folder}


@pytest.mark.parametrize("name", ONE)
def test_a_picture_loses_its_dark_level_and_is_binned(tmp_path, name):
    ONE[name](tmp_path / name, RAW[0])
    np.testing.assert_allclose(ss.read(tmp_path / name, LENS).as_recorded, FRAMES[0], rtol=1e-6)
    np.testing.assert_allclose(ss.read(tmp_path / name, LENS, dark=0).as_recorded, FRAMES[0] + 34, rtol=1e-6)


@pytest.mark.parametrize("name", MANY)
def test_stacks_and_folders_are_frames(tmp_path, name):
    MANY[name](tmp_path / name, RAW)
    recording = open_recording(tmp_path / name, default=LENS)
    np.testing.assert_allclose(np.concatenate([part.as_recorded for part in recording.parts(2)]), FRAMES, rtol=1e-6)


@pytest.mark.parametrize(
    "instrument", [PLAIN, stored_custom((25, 35)), stored_custom((1, 25, 35)), Learned(shape=(4, 4), frame=(25, 35))]
)
def test_any_instrument_with_real_two_dimensional_frames_takes_pictures_in_their_own_counts(tmp_path, instrument):
    tifffile.imwrite(tmp_path / "a.tif", RAW)
    np.save(tmp_path / "a.npy", RAW.reshape(5, *instrument.frame_shape))
    for name in ("a.tif", "a.npy"):
        np.testing.assert_array_equal(ss.read(tmp_path / name, instrument).values, RAW.reshape(5, -1))


def test_rows_are_finished_values_unless_they_have_the_sensor_s_size(tmp_path):
    lens = ss.Convolution(KERNEL, (2, 2), dark=1, binning=2)
    for rows, expected in ((3, [[5] * 4] * 3), (4, [4] * 4)):
        np.save(tmp_path / "a.npy", np.full((rows, 4), 5))
        assert ss.read(tmp_path / "a.npy", lens).values.tolist() == expected


def test_colour_becomes_luma_with_a_note(tmp_path):
    colour = RANDOM.integers(0, 256, (25, 35, 3), dtype=np.uint8)
    Image.fromarray(colour).save(tmp_path / "a.bmp")
    recording = open_recording(tmp_path / "a.bmp", PLAIN)
    np.testing.assert_allclose(recording.read().as_recorded, colour @ [0.299, 0.587, 0.114], atol=1e-4)
    assert "colour" in recording.notes[0]


@pytest.mark.parametrize(("limit", "options"), [(65535, {}), (4095, {}), (3500, {}), (3000, {"saturation": 3000})])
def test_saturated_pixels_are_flagged(tmp_path, limit, options):
    picture = RAW[0].copy()
    picture[4:7, 6:9] = limit
    tifffile.imwrite(tmp_path / "a.tif", picture)
    with pytest.warns(UserWarning, match="2 of 88 pixels are saturated"):
        found = ss.read(tmp_path / "a.tif", LENS, **options)
    assert np.argwhere(found.flags.reshape(8, 11)).tolist() == [[1, 2], [2, 2]]


@pytest.mark.parametrize("name", ["a.png", "a.npy"])
def test_a_white_area_of_a_photograph_is_not_saturated(tmp_path, photograph, name):
    scene = photograph((25, 35))
    scene[5:20, 5:25] = 1
    blurred = scipy.ndimage.uniform_filter(255 * scene, 3)
    ONE[name](tmp_path / name, blurred.round().astype(np.uint8) if name == "a.png" else 4 * blurred)
    assert ss.read(tmp_path / name, PLAIN).flags is None


@pytest.mark.parametrize(
    ("instrument", "options", "cause"),
    [
        (ss.Convolution(KERNEL, (8, 11)), {}, "25×35, but this instrument takes 8×11.*binning = 3"),
        (ss.Convolution(KERNEL, (25, 35), binning=2), {}, "12×17 after binning.*binning = 1"),
        (ss.Convolution(KERNEL), {}, r"shape = \[25, 35\]"),
        (stored_custom((35, 25)), {}, "transpose"),
        (stored_custom((25, 35), True), {}, "it is an image"),
        (ss.SinglePixel(), {}, "it is an image"),
        (LENS, {"blanks": 2}, "--blanks does not apply"),
    ],
)
def test_a_picture_that_does_not_fit_is_refused(tmp_path, instrument, options, cause):
    tifffile.imwrite(path := tmp_path / "a.tif", RAW[0])
    with pytest.raises(ss.InputError, match=cause) as caught:
        ss.read(path, instrument, **options)
    assert str(caught.value).count(str(path)) == 1


@pytest.mark.parametrize("frame", [(6,), (2, 3)])
def test_complex_frames_of_a_custom_instrument_are_not_visibilities(tmp_path, frame):
    parts, mine = RANDOM.normal(size=(4, *frame, 2)), stored_custom(frame, True)
    values = parts[..., 0] + 1j * parts[..., 1]
    for array in (values, parts):
        np.save(tmp_path / "a.npy", array)
        np.testing.assert_array_equal(ss.read(tmp_path / "a.npy", mine).as_recorded, values)
    np.savetxt(tmp_path / "a.txt", parts[0].reshape(6, 2))
    np.testing.assert_allclose(ss.read(tmp_path / "a.txt", mine).as_recorded, values[0])


def described(tmp_path, keys):
    (path := tmp_path / "lens.toml").write_text(f'kind = "convolution"\n{keys}')
    return path


def point_picture():
    picture = np.random.default_rng(1).normal(34, 0.4, (48, 64)).round().astype(np.uint16)
    picture[20:26, 30:38] += RANDOM.integers(100, 900, (6, 8), dtype=np.uint16)
    return picture


def test_a_picture_of_a_point_is_prepared_like_a_frame_and_sums_to_one(tmp_path):
    tifffile.imwrite(tmp_path / "psf.tif", picture := point_picture())
    lens = ss.read_instrument(path := described(tmp_path, 'psf = "psf.tif"\ndark = 34\nbinning = 2'))
    expected = block_reduce(picture - 34.0, 2, np.mean)
    np.testing.assert_allclose(lens.psf, expected / expected.sum(), atol=1e-7)
    assert lens.shape == (24, 32) and instrument_files(path) == [path, tmp_path / "psf.tif"]


@pytest.mark.parametrize("psf", ['"psf.npy"', '"psf.csv"', str((3 * KERNEL).tolist())])
def test_a_psf_of_numbers_is_taken_as_it_is(tmp_path, psf):
    np.save(tmp_path / "psf.npy", 3 * KERNEL)
    np.savetxt(tmp_path / "psf.csv", 3 * KERNEL, delimiter=",")
    lens = ss.read_instrument(described(tmp_path, f"psf = {psf}\nshape = [8, 11]\ndark = 34\nbinning = 3"))
    assert lens == ss.Convolution(3 * KERNEL, (8, 11), dark=34, binning=3)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('psf = "psf.tif"', "floor of about 34 .*`dark = 34`.*`dark = 0`"),
        ('psf = "psf.tif"\ndark = 500', "lower dark"),
        ('psf = "psf.tif"\ndark = 34\nbinning = 0', "binning = 0"),
        ('psf = "psf.tif"\ndark = 34\nbinning = 50', "less than binning"),
        ('psf = "absent.tif"', "absent.tif: no such file"),
        ("psf = [[1, 2], [3]]", "differ in length"),
    ],
)
def test_a_doubtful_psf_is_refused(tmp_path, keys, cause):
    tifffile.imwrite(tmp_path / "psf.tif", point_picture())
    with pytest.raises(ss.InputError, match=cause):
        ss.read_instrument(described(tmp_path, keys))


@pytest.mark.parametrize("width", [0.5, 1, 1.5, 3, 100])
@pytest.mark.parametrize("side", [3, 5, 31])
def test_a_drawn_kernel_needs_no_dark_level(tmp_path, side, width):
    profile = np.exp(-0.5 * np.square((np.arange(side) - side // 2) / width))
    Image.fromarray(np.rint(255 * np.outer(profile, profile)).astype(np.uint8)).save(tmp_path / "psf.png")
    assert ss.read_instrument(described(tmp_path, 'psf = "psf.png"')).psf.sum() == pytest.approx(1)


@pytest.fixture
def masked_class():
    @ss.register
    class Masked(ss.Instrument):
        kind: Literal["masked"] = "masked"
        mask: np.ndarray
        gains: NDArray[np.float64] | None = None
        label: str = ""

        @property
        def count(self):
            return int(self.mask.sum())

    yield Masked
    del KINDS["masked"]


def test_a_registered_instrument_takes_its_arrays_from_files(tmp_path, masked_class):
    np.save(tmp_path / "mask.npy", np.eye(3))
    path = tmp_path / "a.toml"
    path.write_text('kind = "masked"\nshape = [3, 3]\nmask = "mask.npy"\ngains = [1.5, 2, 3]\nlabel = "a.npy"')
    mine = ss.read_instrument(path)
    assert mine == masked_class(shape=(3, 3), mask=np.eye(3), gains=np.array([1.5, 2, 3]), label="a.npy")
    assert instrument_files(path) == [path, tmp_path / "mask.npy"]
    ss.write(tmp_path / "a.npz", ss.Observation([1.0, 2, 3], mine))
    assert ss.read(tmp_path / "a.npz").instrument == mine


def test_an_observation_file_is_never_prepared_again(tmp_path):
    ss.write(tmp_path / "a.npz", ss.Observation(FRAMES, LENS))
    for found in (ss.read(tmp_path / "a.npz"), ss.read(tmp_path / "a.npz", LENS)):
        assert found.instrument == LENS
        np.testing.assert_array_equal(found.as_recorded, FRAMES)


def test_parts_may_share_their_flags(tmp_path):
    flags, values = np.arange(88) == 5, FRAMES.reshape(5, 88)
    parts = [ss.Observation(values[:3], LENS, 0.5, flags), ss.Observation(values[3:], LENS, 0.25)]
    write_parts(tmp_path / "a.npz", values.shape, parts)
    found = ss.read(tmp_path / "a.npz")
    assert found.sigma.ravel().tolist() == [0.5] * 3 + [0.25] * 2
    assert np.argwhere(found.flags).tolist() == [[0, 5], [1, 5], [2, 5]]


def test_a_stored_convolution_opens_whole():
    found = ss.read(Path(__file__).with_name("stored") / "convolution-1.npz")
    assert found.instrument == ss.Convolution([[0.25, 0.75]], (2, 3), dark=34, binning=4)
    assert found.as_recorded.tolist() == [[0, 1, 2], [3, 4, 5]] and found.sigma == 0.5


def every_other_row(images):
    return images[:, ::2]


def test_a_stored_custom_observation_takes_the_operator_that_it_describes(tmp_path):
    mine, stored = ss.Custom(every_other_row, (4, 3)), Path(__file__).with_name("stored") / "custom-1.npz"
    ss.write(tmp_path / "a.npz", ss.read(stored, mine))
    for path in (stored, tmp_path / "a.npz"):
        assert not ss.read(path).instrument.has_physics
        found = ss.read(path, mine)
        assert found.instrument is mine and found.as_recorded.tolist() == [[0, 1, 2], [3, 4, 5]]
        with pytest.raises(ss.InputError, match="another operator"):
            ss.read(path, ss.Custom(lambda images: images[:, 1::2], (4, 3)))
