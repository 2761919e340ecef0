"""Instruments from names and TOML files."""

import numpy as np
import pytest

import sparsight as ss
from sparsight.files.instrument_spec import instrument_files, read_instrument


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_keys_are_the_constructors_keywords(tmp_path, encoding):
    (path := tmp_path / "a.toml").write_bytes('kind = "spider"\r\nspokes = 9 # µ\r\nshape = [33, 47]'.encode(encoding))
    assert read_instrument(path) == ss.Spider(spokes=9, shape=(33, 47))


@pytest.mark.parametrize("uv", ['"data/uv.npy"', "[[0.5, 1], [-1, 2]]"])
def test_uv_is_listed_or_in_a_file_beside_the_toml(tmp_path, uv):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/uv.npy", np.array([[0.5, 1], [-1, 2]], ">f4"))
    (path := tmp_path / "a.toml").write_text(f'kind = "interferometer"\nuv = {uv}')
    assert read_instrument(path) == ss.Interferometer([[0.5, 1], [-1, 2]])
    assert instrument_files(path) == [path, tmp_path / "data/uv.npy"][: 1 + ("npy" in uv)]


def test_a_misspelt_name_gets_a_suggestion():
    assert read_instrument("spider") == ss.Spider()
    with pytest.raises(ss.InputError, match="did you mean 'spider'"):
        read_instrument("SPIDR")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"spokes = 3", "no 'kind'"),
        (b"kind = spider", "line 1"),
        ('kind = "spider"'.encode("utf-16"), "UTF-8"),
        (b'kind = "spider"\nspoke = 3', "did you mean 'spokes'"),
        (b'kind = "spider"\nspokes = -3', "spokes = -3"),
        (b'kind = "interferometer"', "'uv' is missing"),
        (b'kind = "interferometer"\nuv = "absent.npy"', "absent.npy: no such file"),
        (b'kind = "interferometer"\nuv = [[9, 0]]', "band edge"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    (path := tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(ss.InputError) as caught:
        read_instrument(path)
    prefix, _, message = str(caught.value).partition(": ")
    assert prefix == str(path) and cause in message
