"""Properties that hold for any table and any image: what was saved is read back, or refused, and never misread."""

import csv
import io

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

import sparsight as ss
from sparsight.files.images.output import image_output
from sparsight.files.tables.dialect import AmbiguousNumbers
from sparsight.files.tables.reader import read_table

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)

NUMBERS = st.floats(-1e9, 1e9) | st.integers(-(10**6), 10**6).map(lambda whole: whole / 1000)
TABLES = arrays(float, st.tuples(st.integers(3, 12), st.integers(1, 4)), elements=NUMBERS, fill=st.nothing())
STYLES = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t| "),
        "decimal": st.sampled_from(".,"),
        "number": st.sampled_from(["{!r}", "{:.17e}", "{:+}", "{:,}"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "title": st.sampled_from(["", "Run 7, bench 2\n\n", "# µ = 3; gain 1.5\n"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    }
)
PLANES = array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=9)
FLOATS = st.floats(-(2.0**100), 2.0**100, width=32)
WRITERS = {
    ".png": lambda path, image: Image.fromarray(image).save(path),
    ".tif": lambda path, image: tifffile.imwrite(path, image, photometric="minisblack"),
    ".fits": lambda path, image: fits.writeto(path, image, overwrite=True),
    ".npy": np.save,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


def saved(folder, values, style, spoilt=None):
    marks = str.maketrans(".,", ",.") if style["decimal"] == "," else {}
    rows = [[style["number"].format(value).translate(marks) for value in row] for row in values.tolist()]
    if spoilt is not None:
        row, column, word = spoilt
        rows[row % len(rows)][column % len(rows[0])] = word
    text = io.StringIO()
    writer = csv.writer(text, delimiter=style["separator"], quoting=style["quoting"], lineterminator="\n")
    writer.writerows([list("abcd"[: values.shape[1]]), *rows])
    path = folder / "table.csv"
    path.write_text(style["title"] + text.getvalue(), style["encoding"], newline=style["newline"])
    return path


@settings(seeded, max_examples=200)
@given(TABLES, STYLES)
def test_a_table_gives_its_numbers_or_asks_for_the_decimal_mark(folder, values, style):
    path = saved(folder, values, style)
    try:
        table = read_table(path)
    except AmbiguousNumbers:
        table = read_table(path, decimal="point" if style["decimal"] == "." else "comma")
    np.testing.assert_array_equal(table.values, values)
    assert table.names == tuple("abcd"[: values.shape[1]])


@seeded
@given(TABLES, STYLES, st.tuples(st.integers(0, 11), st.integers(0, 3), st.sampled_from(["NaN", "#N/A", "-inf"])))
def test_a_missing_number_is_always_refused(folder, values, style, spoilt):
    with pytest.raises(ss.InputError):
        read_table(saved(folder, values, style, spoilt))


@settings(seeded, max_examples=300)
@given(st.text('0123456789.,;"\t\n -e#%aN', min_size=1, max_size=30), st.booleans(), st.booleans(), st.booleans())
def test_any_text_is_read_or_refused_with_a_reason(folder, text, labels, ragged, flags):
    (folder / "any.csv").write_text(text)
    try:
        table = read_table(folder / "any.csv", labels=labels, ragged=ragged, flags=flags)
    except ss.InputError:
        return
    assert table.values.ndim == 2 and len(table.values) == len(table.lines)


@seeded
@given(arrays(np.float32, PLANES, elements=FLOATS), st.sampled_from([".npy", ".tif", ".fits"]))
def test_a_float_image_comes_back_as_written(folder, image, suffix):
    with image_output(folder / f"out{suffix}", image.shape) as output:
        output.add(image[None])
    np.testing.assert_array_equal(ss.read_image(folder / f"out{suffix}"), image, strict=True)


@seeded
@given(arrays(st.sampled_from([np.uint8, np.uint16]), PLANES), st.sampled_from(list(WRITERS)))
def test_counts_are_scaled_in_an_image_and_kept_in_a_frame(folder, counts, suffix):
    WRITERS[suffix](path := folder / f"counts{suffix}", counts)
    np.testing.assert_allclose(ss.read_image(path), counts / np.iinfo(counts.dtype).max, rtol=1e-6)
    frame = ss.read(path, ss.Convolution([[1.0]], counts.shape), saturation=2**16)
    np.testing.assert_array_equal(frame.as_recorded, counts)
