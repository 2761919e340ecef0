"""Observation files and bare values, whole and in parts."""

import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sparsight as ss
from sparsight.files.observations import open_recording, write_parts

SPIDER = ss.Spider(spokes=3, lenslets=4, bins=2, shape=(8, 9))
ARRAY = ss.Interferometer(np.random.default_rng(0).uniform(-3, 3, (12, 2)), (7, 10))
M = 12


def visibilities(*leading, seed=0):
    return np.random.default_rng(seed).normal(size=(*leading, M, 2)).view(complex)[..., 0]


def save(path, values, writer=np.savez, **members):
    """Format 1 as the docs describe it, written by NumPy."""
    writer(path, **{"format": 1, "instrument": SPIDER.model_dump_json(), "values": values} | members)
    return path


def joined(parts, name):
    return np.concatenate([np.broadcast_to(getattr(part, name), part.values.shape) for part in parts])


@pytest.mark.parametrize("instrument", [SPIDER, ARRAY])
@pytest.mark.parametrize("leading", [(), (1,), (2, 3)])
@pytest.mark.parametrize(("sigma", "flags"), [(None, None), (0.5, None), (np.arange(1.0, 13), np.arange(M) == 3)])
def test_an_observation_comes_back_as_written(tmp_path, instrument, leading, sigma, flags):
    values = visibilities(*leading).astype(np.complex64)
    ss.write(str(tmp_path / "a.NPZ"), ss.Observation(values, instrument, sigma, flags))
    found = ss.read(str(tmp_path / "a.NPZ"))
    assert found.instrument == instrument
    np.testing.assert_array_equal(found.values, values, strict=True)
    np.testing.assert_equal((found.sigma, found.flags), (sigma, flags))
    with np.load(tmp_path / "a.NPZ", allow_pickle=False) as plain:
        assert plain["format"] == 1 and json.loads(plain["instrument"].item())["kind"] == instrument.kind
        np.testing.assert_array_equal(plain["values"], values)


def test_stored_format_1_files_open_whole():
    spider, array = (ss.read(Path(__file__).with_name("stored") / f"{kind}-1.npz") for kind in ("spider", "array"))
    assert spider.instrument == ss.Spider(spokes=3, lenslets=4, bins=1, pixel_size=2e-7, shape=(8, 9))
    np.testing.assert_array_equal(spider.values, np.arange(12).reshape(2, 6) * (1 - 2j))
    assert spider.sigma.tolist() == [[0.5], [0.25]] and spider.flags.tolist() == [False] * 5 + [True]
    assert array.instrument == ss.Interferometer([[0.5, -1], [2, 0.25]], (4, 6))
    assert array.values.tolist() == [1 + 2j, 3 - 4j] and array.sigma is None and array.flags is None


@pytest.mark.parametrize("seed", range(60))
def test_parts_add_up_to_the_file_however_it_is_stored(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape = (*random.integers(1, 6, random.integers(4)).tolist(), M)

    def broadcastable():
        return [length if random.random() < 0.7 else 1 for length in shape][random.integers(len(shape) + 1) :]

    def stored(array, types):
        return np.array(array, random.choice(types), order=random.choice(["C", "F"]))

    flags = np.zeros(broadcastable(), bool)
    if flags.shape[-1:] == (M,):
        flags[..., 1:] = random.random(flags[..., 1:].shape) < 0.3
    arrays = {
        "values": stored(visibilities(*shape[:-1], seed=seed), ["<c8", ">c8", "<c16", ">c16"]),
        "sigma": stored(random.uniform(1, 9, broadcastable()), ["<f4", ">f8", ">i2"]),
        "flags": stored(flags, ["?", "u1"]),
    }
    path = save(tmp_path / "a.npz", writer=random.choice([np.savez, np.savez_compressed]), **arrays)
    count = int(random.integers(1, 8))
    parts = list(open_recording(path).parts(count))
    assert max(part.frames for part in parts) <= count
    for name, array in arrays.items():
        np.testing.assert_array_equal(joined(parts, name), np.broadcast_to(array, shape).reshape(-1, M))
        np.testing.assert_array_equal(getattr(ss.read(path), name), array)


@pytest.mark.parametrize("leading", [(), (5,), (2, 3)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<c8", ">c16", "<f4", ">f8", "<i2"])
def test_bare_values_may_be_complex_or_pairs(tmp_path, leading, order, dtype):
    values = np.round(100 * visibilities(*leading))
    given = values if "c" in dtype else np.stack([values.real, values.imag], axis=-1)
    np.save(path := tmp_path / "a.npy", np.array(given, dtype, order=order))
    np.testing.assert_array_equal(ss.read(path, SPIDER).values, values)
    np.testing.assert_array_equal(joined(open_recording(path, SPIDER).parts(2), "values"), values.reshape(-1, M))


def test_parts_written_in_turn_make_one_file(tmp_path):
    values, sigma = visibilities(5), np.arange(1.0, 6)[:, None]
    parts = (ss.Observation(values[rows], SPIDER, sigma[rows]) for rows in (slice(3), slice(3, 5)))
    write_parts(tmp_path / "a.npz", values.shape, parts)
    with np.load(tmp_path / "a.npz") as plain:
        np.testing.assert_equal((plain["values"], plain["sigma"]), (values, sigma))


@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_long_file_is_never_held_in_memory(tmp_path, writer, order):
    values = np.ones((100_000, M), complex, order=order)
    recording = open_recording(save(tmp_path / "a.npz", values, writer))
    tracemalloc.start()
    try:
        frames = sum(part.frames for part in recording.parts(1000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert frames == len(values) and peak < values.nbytes / 2


def test_nan_is_refused_by_frame_unless_it_is_flagged(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsight.files.recording._SAMPLES_PER_PART", 2 * M)
    values = visibilities(9)
    values[7, 4] = np.nan
    with pytest.raises(ss.InputError, match=r"a\.npz: sample 4 of frame 7 is NaN"):
        open_recording(save(tmp_path / "a.npz", values)).check()
    assert ss.read(save(tmp_path / "b.npz", values, flags=np.isnan(values))).flags.sum() == 1


def checkpoint(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))


def appended(path):
    with path.open("wb") as file:
        for frame in visibilities(2):
            np.save(file, frame)


def misnamed(path):
    head, _, tail = save(path, visibilities(), sigma=1.0).read_bytes().rpartition(b"sigma.npy")
    path.write_bytes(head + b"sigmb.npy" + tail)


BAD = {
    "appended.npy": (appended, "more data follows"),
    "misnamed.npz": (misnamed, "not a whole"),
    "missing.npz": (lambda path: None, "no such file"),
    "empty.npz": (Path.touch, "empty"),
    "table.xlsx": (lambda path: path.write_text("1,2"), ".npz, .npy, .mat"),
    "text.npz": (lambda path: path.write_text("hello"), "not a whole"),
    "pickle.npz": (lambda path: path.write_bytes(pickle.dumps([1])), "pickle"),
    "checkpoint.npz": (checkpoint, "pickle"),
    "objects.npz": (lambda path: save(path, np.array([{}] * M)), "pickle"),
    "objects.npy": (lambda path: np.save(path, np.array([{}] * M)), "pickle"),
    "foreign.npz": (lambda path: np.savez(path, data=visibilities()[1:]), "takes 12 per frame"),
    "newer.npz": (lambda path: save(path, visibilities(), format=2), "format, 2, is newer"),
    "header.npz": (lambda path: save(path, visibilities(), instrument="{"), "not a whole"),
    "kind.npz": (lambda path: save(path, visibilities(), instrument='{"kind": "radar"}'), "radar"),
    "other.npz": (lambda path: ss.write(path, ss.Observation(visibilities(), ARRAY)), "differs"),
    "sigma.npz": (lambda path: save(path, visibilities(3), sigma=np.ones(3)), "sigma has shape"),
    "flagged.npz": (lambda path: save(path, visibilities(), flags=np.ones(M, bool)), "every sample"),
    "count.npy": (lambda path: np.save(path, visibilities()[1:]), "takes 12 per frame"),
    "columns.npy": (lambda path: np.save(path, visibilities(3).T), "transpose"),
    "real.npy": (lambda path: np.save(path, np.ones(M)), "complex"),
    "no-frames.npy": (lambda path: np.save(path, visibilities(0)), "no values"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_by_name(tmp_path, name):
    write, cause = BAD[name]
    write(path := tmp_path / name)
    with pytest.raises(ss.InputError) as caught:
        ss.read(path, SPIDER)
    prefix, _, message = str(caught.value).partition(": ")
    assert prefix == str(path) and cause in message


def test_bare_values_need_an_instrument(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(4440, complex))
    with pytest.raises(ss.InputError, match="no instrument"):
        ss.read(tmp_path / "a.npy")
    assert ss.read(tmp_path / "a.npy", "spider").instrument == ss.Spider()


@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_damaged_file_is_never_misread(tmp_path, writer, order):
    values, random = np.array(visibilities(40), order=order), np.random.default_rng(0)
    data = save(path := tmp_path / "a.npz", values, writer).read_bytes()
    for place in random.integers(len(data), size=60):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :]):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(joined(open_recording(path).parts(7), "values"), values)
            except ss.InputError as error:
                assert str(error).startswith(str(path))
