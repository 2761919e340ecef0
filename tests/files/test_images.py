"""Image files, written by other code than reads them wherever there is any."""

import pickle
import struct
import zlib

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageOps

from sparsight.errors import InputError
from sparsight.files.images.input import fit_image, list_images, read_image

RANDOM = np.random.default_rng(0)
RGBA16 = RANDOM.integers(0, 2**16, (13, 18, 4), dtype=np.uint16)
RGBA8 = (RGBA16 >> 8).astype(np.uint8)
RGB16, RGB8, GREY16, GREY8 = RGBA16[..., :3], RGBA8[..., :3], RGBA16[..., 0], RGBA8[..., 0]
BITS = GREY8 > 127
FLOATS = RANDOM.normal(0, 1e4, (13, 18)).astype(np.float32)
KEY = int(GREY8[0, 0])
PALETTE = RANDOM.integers(0, 256, (256, 3), dtype=np.uint8)


def luma(rgb):
    return rgb @ np.array([0.299, 0.587, 0.114])


def pillow(array, mode=None, **options):
    def write(path):
        picture = Image.fromarray(array)
        if mode == "P":
            picture.putpalette(PALETTE.tobytes())
        elif mode:
            picture = picture.convert(mode)
        picture.save(path, **options)

    return write


def raw_png(samples, colour_type, size=None):
    """Pillow cannot write 16-bit colour, so this follows the PNG standard directly."""

    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = struct.pack(">IIBBBBB", *(size or samples.shape[1::-1]), 16, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    data = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    return lambda path: path.write_bytes(data)


def tiff(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def fits_file(*units):
    return lambda path: fits.HDUList([unit.copy() for unit in units]).writeto(path)


def scaled_fits(path):
    unit = fits.PrimaryHDU(GREY8 * 0.5 - 7)
    unit.scale("int16", bscale=0.5, bzero=-7)
    unit.writeto(path)


def npy(array):
    return lambda path: np.save(path, array)


def tiff_with_thumbnail(path):
    with tifffile.TiffWriter(path) as file:
        file.write(GREY8)
        file.write(GREY8[::2, ::2], subfiletype=1)


TABLE = fits.BinTableHDU.from_columns([fits.Column("a", "E", array=[1.0])])
GOOD = {
    "grey.png": (pillow(GREY8), GREY8 / 255),
    "one-bit.png": (pillow(BITS), BITS),
    "grey16.png": (pillow(GREY16), GREY16 / 65535),
    "colour.png": (pillow(RGB8), luma(RGB8) / 255),
    "alpha.png": (pillow(RGBA8), luma(RGB8) / 255 * RGBA8[..., 3] / 255),
    "grey-alpha.png": (pillow(RGBA8[..., :2]), GREY8 / 255 * RGBA8[..., 1] / 255),
    "palette.png": (pillow(GREY8, "P"), luma(PALETTE[GREY8]) / 255),
    "keyed.png": (pillow(GREY8, "P", transparency=KEY), luma(PALETTE[GREY8]) / 255 * (GREY8 != KEY)),
    "colour16.png": (raw_png(RGB16, 2), luma(RGB16) / 65535),
    "alpha16.png": (raw_png(RGBA16, 6), luma(RGB16) / 65535 * RGBA16[..., 3] / 65535),
    "grey-alpha16.png": (raw_png(RGBA16[..., :2], 4), GREY16 / 65535 * RGBA16[..., 1] / 65535),
    "misnamed.jpg": (pillow(GREY8, format="PNG"), GREY8 / 255),
    "grey.tif": (pillow(GREY8), GREY8 / 255),
    "one-bit.tif": (pillow(BITS), BITS),
    "fax.tif": (pillow(BITS, compression="group4"), BITS),
    "lzw.tif": (pillow(RGB8, compression="tiff_lzw"), luma(RGB8) / 255),
    "palette.tif": (
        lambda path: tifffile.imwrite(path, GREY8, colormap=PALETTE.T.astype(np.uint16) * 257),
        luma(PALETTE[GREY8]) / 255,
    ),
    "alpha.tif": (pillow(RGBA8), luma(RGB8) / 255 * RGBA8[..., 3] / 255),
    "grey-alpha.tif": (pillow(RGBA8[..., :2]), GREY8 / 255 * RGBA8[..., 1] / 255),
    "cmyk.tif": (pillow(RGB8, "CMYK"), luma(RGB8) / 255),
    "float.tif": (pillow(FLOATS), FLOATS),
    "big-endian.tiff": (tiff(RGB16, byteorder=">"), luma(RGB16) / 65535),
    "planar.tif": (tiff(np.moveaxis(RGB16, 2, 0), photometric="rgb", planarconfig="separate"), luma(RGB16) / 65535),
    "white.tif": (tiff(GREY16, photometric="miniswhite"), 1 - GREY16 / 65535),
    "twelve-bit.tif": (tiff(GREY16 >> 4, bitspersample=12), (GREY16 >> 4) / 4095),
    "tiled.tif": (tiff(FLOATS, tile=(16, 16), bigtiff=True, compression="zlib"), FLOATS),
    "thumbnail.tif": (tiff_with_thumbnail, GREY8 / 255),
    "float.fits": (fits_file(fits.PrimaryHDU(FLOATS)), FLOATS),
    "unsigned.fits": (fits_file(fits.PrimaryHDU(GREY16)), GREY16 / 65535),
    "degenerate.fits": (fits_file(fits.PrimaryHDU(FLOATS[None, None].astype(float))), FLOATS),
    "extension.fits": (fits_file(fits.PrimaryHDU(), TABLE, fits.ImageHDU(FLOATS)), FLOATS),
    "compressed.fits": (fits_file(fits.PrimaryHDU(), fits.CompImageHDU(GREY8)), GREY8 / 255),
    "scaled.fits": (scaled_fits, GREY8 * 0.5 - 7),
    "float.npy": (npy(np.asfortranarray(FLOATS.astype(">f8"))), FLOATS),
    "colour.npy": (npy(RGB8), luma(RGB8) / 255),
    "one-frame.npy": (npy(GREY16[None]), GREY16 / 65535),
    "counts.npy": (npy(GREY16.astype(np.int32)), GREY16),
}


@pytest.mark.parametrize("name", GOOD)
def test_a_file_gives_its_grey_values(tmp_path, name):
    write, expected = GOOD[name]
    write(tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.dtype == np.float32 and image.flags.c_contiguous and image.flags.writeable
    np.testing.assert_allclose(image, expected, atol=5e-7)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [("a.jpg", "L", {}), ("a.jpg", "RGB", {}), ("a.jpg", "CMYK", {}), ("a.tif", "YCbCr", {"compression": "jpeg"})],
)
def test_jpeg_is_close_to_what_was_saved(tmp_path, name, mode, options):
    smooth = np.asarray(Image.fromarray(RGB8[:2, :2]).resize((64, 48), Image.Resampling.BILINEAR))
    pillow(smooth, mode, quality=98, **options)(tmp_path / name)
    np.testing.assert_allclose(read_image(tmp_path / name), luma(smooth) / 255, atol=0.03)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("suffix", "samples"), [("jpg", GREY8), ("png", GREY8), ("png", GREY16), ("tif", GREY8)])
def test_orientation_is_that_of_a_viewer(tmp_path, suffix, samples, orientation):
    path, exif = tmp_path / f"turned.{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(samples).save(path, exif=exif)
    with path.open("rb") as file:
        shown = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    np.testing.assert_allclose(read_image(path), shown / np.iinfo(samples.dtype).max, atol=1e-7)


def huge_npy(path):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": (20_000, 20_000)})
        file.truncate(file.tell() + 20_000**2)


def huge_fits(path):
    cards = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 2, "NAXIS1": 10**5, "NAXIS2": 10**5}
    path.write_text(fits.Header(cards).tostring())


def blank_fits(path):
    fits.PrimaryHDU(np.eye(3, dtype=np.int16), fits.Header({"BLANK": 1})).writeto(path)


BAD = {
    "missing.png": (lambda path: None, "no such file"),
    "folder.png": (lambda path: path.mkdir(), "folder"),
    "empty.png": (lambda path: path.touch(), "empty"),
    "text.png": (lambda path: path.write_text("hello"), "not a PNG, JPEG"),
    "pickle.npy": (lambda path: path.write_bytes(pickle.dumps(FLOATS)), "pickle"),
    "objects.npy": (npy(np.array([[{}, {}], [{}, {}]])), "pickle"),
    "complex.npy": (npy(FLOATS * 1j), "real numbers"),
    "vector.npy": (npy(np.ones(5)), "no image"),
    "no-pixels.npy": (npy(np.ones((0, 5))), "no pixels"),
    "vast.npy": (npy(np.full((4, 4), 1e60)), "float32"),
    "nan.npy": (npy(np.where(np.arange(20).reshape(4, 5) == 7, np.nan, 1)), "row 1, column 2"),
    "infinite.tif": (tiff(np.full((4, 5), np.inf)), "NaN or infinite"),
    "blank.fits": (blank_fits, "NaN"),
    "table.fits": (fits_file(fits.PrimaryHDU(), TABLE), "no image"),
    "lab.tif": (tiff(RGB8, photometric="cielab"), "CIELAB"),
    "stack.npy": (npy(np.ones((5, 8, 8))), "stack of 5"),
    "cube.fits": (fits_file(fits.PrimaryHDU(np.ones((1, 3, 8, 8)))), "stack of 3"),
    "stack.tif": (pillow(GREY8, save_all=True, append_images=[Image.fromarray(GREY8)]), "stack of 2"),
    "bands.tif": (tiff(np.ones((8, 8, 5)), photometric="minisblack", planarconfig="contig"), "stack of 5"),
    "animated.png": (pillow(GREY8, save_all=True, append_images=[Image.fromarray(~GREY8)]), "stack of 2"),
    "huge.png": (raw_png(GREY16, 0, size=(10**5, 10**5)), "limit"),
    "huge.npy": (huge_npy, "limit"),
    "huge.fits": (huge_fits, "limit"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_by_name(tmp_path, name):
    write, cause = BAD[name]
    write(path := tmp_path / name)
    with pytest.raises(InputError) as caught:
        read_image(path)
    prefix, _, message = str(caught.value).partition(": ")
    assert prefix == str(path) and cause in message


@pytest.mark.parametrize("name", GOOD)
def test_a_truncated_file_is_refused_or_still_whole(tmp_path, name):
    write, expected = GOOD[name]
    write(path := tmp_path / name)
    data, refused = path.read_bytes(), 0
    for length in np.random.default_rng(1).integers(1, len(data), 12):
        path.write_bytes(data[:length])
        try:
            np.testing.assert_allclose(read_image(path), expected, atol=5e-7)
        except InputError:
            refused += 1
    assert refused


def test_an_image_of_the_right_size_is_left_alone():
    image, note = fit_image(FLOATS, FLOATS.shape)
    assert note is None and np.array_equal(image, FLOATS)


def test_a_crop_alone_keeps_the_middle_pixels():
    image, note = fit_image(FLOATS, (13, 10))
    assert note == "13×18, centre-cropped to 13×10" and np.array_equal(image, FLOATS[:, 4:14])


def test_fitting_matches_pillows_own_crop_and_resize():
    picture = Image.fromarray(GREY8).resize((90, 60), Image.Resampling.BICUBIC)
    expected = np.asarray(picture.crop((15, 0, 75, 60)).resize((32, 32), Image.Resampling.BICUBIC))
    image, note = fit_image(np.asarray(picture, np.float32), (32, 32))
    assert note == "60×90, centre-cropped to 60×60, then resized to 32×32 (bicubic)"
    assert np.abs(image - expected).mean() < 0.5


def test_any_size_fits_any_field_within_its_own_range():
    random = np.random.default_rng(2)
    for size, field in random.integers(1, 70, (60, 2, 2)).tolist():
        image, _ = fit_image(random.integers(2, 4, size).astype(np.float32), tuple(field))
        assert image.shape == tuple(field) and image.dtype == np.float32 and 2 <= image.min() <= image.max() <= 3


def test_a_folder_is_listed_in_natural_order(tmp_path):
    names = ["1.fits", "a2.PNG", "A10.jpeg", "a10b.Tif", "b.npy"]
    for name in [*names, ".hidden.png", "._a2.PNG", "notes.txt"]:
        (tmp_path / name).touch()
    (tmp_path / "inner.png").mkdir()
    assert [path.name for path in list_images(tmp_path)] == names


@pytest.mark.parametrize(("name", "cause"), [("", "holds no"), ("absent", "no such folder"), ("a.txt", "is a file")])
def test_a_folder_without_images_is_refused(tmp_path, name, cause):
    (tmp_path / "a.txt").touch()
    with pytest.raises(InputError, match=cause):
        list_images(tmp_path / name)
