"""Detector logs, made from SciPy's Hadamard matrix and saved by pandas, NumPy, SciPy and h5py."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.linalg

import sparsight as ss
from sparsight.files.observations import open_recording

M = 256
SIGNS = scipy.linalg.hadamard(M)
SCENES = np.random.default_rng(0).uniform(0.2, 0.8, (3, M))
VALUES = SCENES @ SIGNS.T
PLUS, MINUS = SCENES @ (SIGNS > 0).T, SCENES @ (SIGNS < 0).T
PAIRS = {"interleaved": np.stack([PLUS, MINUS], axis=2).reshape(3, -1), "blocks": np.hstack([PLUS, MINUS])}
ONE = PAIRS["interleaved"][0]
TIME = np.arange(M) * 0.05


def camera(**scan):
    return ss.SinglePixel(shape=(16, 16), patterns="natural", **scan)


def saved(tmp_path, array):
    np.savetxt(path := tmp_path / "log.txt", array)
    return path


def noise(size, sigma=0.05):
    return np.random.default_rng(1).normal(0, sigma, size)


def matlab_73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def csv(columns, **style):
    return lambda path: pd.DataFrame(columns).to_csv(path, **{"index": False} | style)


CLOCK = pd.date_range("2026-03-01 23:59:55", periods=M, freq="50ms")
ONE_SCAN = {
    "column.txt": lambda path: np.savetxt(path, VALUES[0]),
    "row.CSV": lambda path: np.savetxt(path, VALUES[:1], delimiter=","),
    "timed.dat": lambda path: np.savetxt(path, np.c_[TIME, VALUES[0]]),
    "timed-rows.txt": lambda path: np.savetxt(path, [TIME, VALUES[0]]),
    "german.csv": csv({"Zeit (s)": TIME, "U (µV)": VALUES[0]}, sep=";", decimal=",", encoding="cp1252"),
    "comma.txt": csv({"U": VALUES[0]}, sep=";", decimal=",", header=False),
    "wide.tsv": csv({"y": VALUES[0], "t": TIME}, sep="\t", encoding="utf-16", lineterminator="\r\n"),
    "clock.csv": csv({"when": CLOCK, "file": [f"p{k}.png" for k in range(M)], "gain": 10, "y": VALUES[0]}, index=True),
    "pandas.csv": csv(VALUES[0], index=True),
    "column.npy": lambda path: np.save(path, VALUES[0, :, None]),
    "a.npz": lambda path: np.savez(path, t=TIME, y=VALUES[0], rate=20, other=np.ones(7)),
    "a.mat": lambda path: scipy.io.savemat(path, {"t": TIME, "run": {"y": VALUES[0], "who": "me"}}),
    "a73.mat": lambda path: matlab_73(path, t=TIME, y=VALUES[0]),
}
THREE_SCANS = {
    "rows.txt": lambda path: np.savetxt(path, VALUES),
    "columns.txt": lambda path: np.savetxt(path, VALUES.T),
    "timed-rows.csv": lambda path: np.savetxt(path, np.c_[[0, 2.5, 5], VALUES], delimiter=","),
    "pandas.csv": csv(VALUES, index=True),
    "pandas-rows.csv": csv(VALUES),
    "pandas-columns.csv": csv(VALUES.T),
    "named.csv": csv({"time": TIME} | {f"Frame {k + 9}": row for k, row in enumerate(VALUES)}),
    "columns.npy": lambda path: np.save(path, VALUES.T),
    "columns.mat": lambda path: scipy.io.savemat(path, {"y": VALUES.T}),
    "rows73.mat": lambda path: matlab_73(path, y=VALUES),
}


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [pytest.param(*each, VALUES[0], id=f"one-{each[0]}") for each in ONE_SCAN.items()]
    + [pytest.param(*each, VALUES, id=f"three-{each[0]}") for each in THREE_SCANS.items()],
)
def test_every_layout_gives_the_same_values(tmp_path, name, write, expected):
    write(tmp_path / name)
    found = ss.read(tmp_path / name, camera()).values
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("scan", "log"),
    [
        ({"readings": "interleaved"}, PAIRS["interleaved"] + 7),
        ({"readings": "interleaved"}, PAIRS["interleaved"].ravel()),
        ({"readings": "blocks", "blanks": 4}, np.hstack([np.zeros((3, 4)), PAIRS["blocks"]]).T - 3),
        ({"readings": "interleaved", "dark": 5}, 5 - PAIRS["interleaved"]),
        ({"readings": "interleaved"}, np.c_[PLUS.ravel(), MINUS.ravel()]),
        ({"readings": "positive"}, PLUS),
        ({"readings": "positive", "dark": 40}, PLUS + 40),
        ({"readings": "single"}, VALUES.ravel()),
        ({"readings": "single", "repeats": 2}, VALUES.repeat(2, axis=1) + np.tile([0.5, -0.5], M)),
    ],
    ids=lambda each: str(each) if isinstance(each, dict) else "",
)
def test_every_kind_of_reading_gives_the_differences(tmp_path, scan, log):
    np.savetxt(path := tmp_path / "log.txt", log, header="pos neg" if log.shape[-1] == 2 else "")
    np.testing.assert_allclose(ss.read(path, camera(**scan)).values, VALUES, atol=1e-8)
    np.testing.assert_allclose(ss.read(path, camera(), **scan).values, VALUES, atol=1e-8)


def test_positive_halves_need_no_dark_level(tmp_path):
    found = ss.read(saved(tmp_path, PLUS[0] + 40), camera(readings="positive")).values
    assert np.abs(found - VALUES[0]).max() < 0.15 * VALUES[0, 1:].std()


@pytest.mark.parametrize(
    ("mode", "gain"),
    [
        ("interleaved", lambda t: 1 + 0.1 * t),
        ("interleaved", lambda t: 1 + 0.05 * np.sin(17 * t)),
        ("interleaved", lambda t: 0.9 + 0.1 * np.exp(-8 * t)),
        ("blocks", lambda t: 1 - 0.1 * t),
    ],
)
def test_drift_is_removed_and_the_sums_give_the_noise(tmp_path, mode, gain):
    error = noise(2 * M + 16)
    log = np.r_[np.zeros(16), PAIRS[mode][0] * gain(np.linspace(0, 1, 2 * M))] + 30 + error
    with pytest.warns(UserWarning, match=r"log.txt: corrected a gain drift of (9\.\d|10) %"):
        found = ss.read(saved(tmp_path, log), camera(readings=mode, blanks=16))
    assert np.sqrt(np.mean((found.values - VALUES[0]) ** 2)) < 1.15 * 0.05 * 2**0.5
    assert found.sigma == pytest.approx(0.05 * 2**0.5, rel=0.15)


def test_a_steady_detector_is_left_alone(tmp_path):
    log = ONE + noise(2 * M)
    np.testing.assert_array_equal(
        ss.read(saved(tmp_path, log), camera(readings="interleaved")).values, log[::2] - log[1::2]
    )


def test_halves_that_do_not_fill_the_field_measure_no_drift(tmp_path):
    patterns = np.random.default_rng(2).normal(size=(64, M)) * np.linspace(2, 1, 64)[:, None]
    log = np.c_[np.maximum(patterns, 0) @ SCENES[0], np.maximum(-patterns, 0) @ SCENES[0]].ravel()
    found = ss.read(saved(tmp_path, log), ss.SinglePixel(patterns=patterns.reshape(-1, 16, 16), readings="interleaved"))
    np.testing.assert_allclose(found.values, patterns @ SCENES[0])
    assert found.sigma is None


def test_repeats_give_the_noise(tmp_path):
    logs = VALUES[0] + noise((4, M))
    in_a_row = ss.read(saved(tmp_path, logs.T.ravel()), camera(repeats=4))
    for found in (in_a_row, ss.read(saved(tmp_path, logs), camera(), average=True)):
        np.testing.assert_allclose(found.values, logs.mean(axis=0))
        assert found.sigma == pytest.approx(0.025, rel=0.1)


@pytest.mark.parametrize("rest", [[], [np.nan] * 211, [0] * 211], ids=["absent", "nan", "zeros"])
def test_a_stopped_scan_is_read_on_request(tmp_path, rest):
    np.save(path := tmp_path / "log.npy", np.r_[PAIRS["interleaved"].ravel()[: 2 * M + 301], rest])
    with pytest.warns(UserWarning, match="stopped early, after 150 of 256"):
        found = ss.read(path, camera(readings="interleaved"), partial=True)
    np.testing.assert_array_equal(found.flags, np.arange(2 * M).reshape(2, M) >= M + 150)
    np.testing.assert_allclose(found.values[~found.flags], VALUES.ravel()[: M + 150], atol=1e-8)


def test_a_short_last_row_is_a_stopped_scan(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in (*VALUES[:2], VALUES[2, :99]))
    )
    with pytest.raises(ss.InputError, match="line 3 has 99 of the 256"):
        ss.read(path, camera())
    with pytest.warns(UserWarning, match="after 99 of 256"):
        assert list(ss.read(path, camera(), partial=True).flags.sum(axis=1)) == [0, 0, M - 99]


@pytest.mark.parametrize("saturation", [None, 100])
def test_a_clipped_half_is_restored_from_its_pair(tmp_path, saturation):
    log = np.minimum(ONE + noise(2 * M), 100)
    with pytest.warns(UserWarning, match=r"1 of 512 readings is clipped \(restored"):
        found = ss.read(saved(tmp_path, log), camera(readings="interleaved", saturation=saturation))
    assert found.flags is None and np.abs(found.values - VALUES[0]).max() < 0.4


def test_clipped_readings_are_reported_and_flagged(tmp_path):
    with pytest.warns(UserWarning, match=f"{(abs(VALUES[0]) >= 4).sum()} of 256 readings are clipped"):
        found = ss.read(saved(tmp_path, VALUES[0].clip(-4, 4)), camera())
    np.testing.assert_array_equal(found.flags[1:], abs(VALUES[0, 1:]) >= 4)


def test_photon_counts_are_not_taken_for_clipped(tmp_path):
    for seed in range(30):
        np.save(path := tmp_path / "log.npy", np.random.default_rng(seed).poisson(PLUS[0, 1:] / 8))
        assert open_recording(path, camera(count=M - 1, readings="single")).warnings == ()


@pytest.mark.parametrize(
    ("scan", "log", "cause"),
    [
        ({}, ONE, "512 readings, but 256 were expected.*look like positive and negative pairs.*interleaved"),
        ({}, PAIRS["blocks"][0], "give --readings blocks"),
        ({}, np.r_[np.zeros(8), ONE], "--readings interleaved --blanks 8"),
        ({}, VALUES[:2].ravel(), "if they are positive and negative pairs.*if they are scans end to end"),
        ({}, VALUES.ravel(), "do not look like pairs; if they are 3 scans"),
        ({}, VALUES[0, :200], "200 readings, but 256 were expected.*--partial"),
        ({}, VALUES.ravel()[:259], "259 readings.*do not look like pairs"),
        ({}, PLUS[0], "one sign.*--readings positive"),
        ({}, np.c_[PLUS[0], MINUS[0]], "one sign"),
        ({}, np.random.default_rng(0).normal(size=(M, M)), "--frames rows or --frames columns"),
        ({}, TIME, "only times or counters"),
        ({}, np.where(np.arange(M) == 41, np.nan, VALUES[0]), "line 42, column 1 holds 'nan'"),
        ({"readings": "blocks"}, ONE, "steady when read as interleaved"),
        ({"readings": "interleaved"}, PAIRS["blocks"][0], "steady when read as blocks"),
        ({"readings": "interleaved"}, VALUES[0], "one for each pair"),
        ({"readings": "interleaved", "blanks": 8}, ONE, r"520 were expected for a scan \(8 blank frames and 256 pairs"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_could_be_misread_is_refused(tmp_path, scan, log, cause):
    with pytest.raises(ss.InputError, match=f"log.txt: .*{cause}"):
        ss.read(saved(tmp_path, log), camera(**scan))


def test_columns_named_as_halves_are_not_two_scans(tmp_path):
    pd.DataFrame({"t": TIME, "I+": PLUS[0], "I-": MINUS[0]}).to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(ss.InputError, match="named as positive and negative halves"):
        ss.read(path, camera())
    np.testing.assert_allclose(ss.read(path, camera(), readings="interleaved").values, VALUES[0], atol=1e-8)


def test_swapped_halves_are_reported(tmp_path):
    with pytest.warns(UserWarning, match="the image is a negative"):
        ss.read(saved(tmp_path, np.c_[MINUS[0], PLUS[0]].ravel()), camera(readings="interleaved"))


def test_differences_of_patterns_without_a_sign_must_be_stated(tmp_path):
    masks, path = ss.SinglePixel(patterns=(SIGNS > 0).reshape(M, 16, 16)), saved(tmp_path, VALUES[0])
    with pytest.raises(ss.InputError, match="--readings differences"):
        ss.read(path, masks)
    np.testing.assert_array_equal(ss.read(path, masks, readings="differences").instrument.matrix.reshape(M, M), SIGNS)


def test_several_columns_or_variables_are_named(tmp_path):
    arrays = {"time": TIME, "signal": VALUES[0], "monitor": VALUES[1]}
    pd.DataFrame(arrays).rename(columns={"monitor": "Monitor (V)"}).to_csv(table := tmp_path / "a.csv", index=False)
    scipy.io.savemat(matlab := tmp_path / "a.mat", arrays)
    for path, options, cause in (
        (table, {}, r"'signal', 'Monitor \(V\)'.*--column"),
        (table, {"column": "signl"}, "did you mean 'signal'"),
        (table, {"variable": "signal"}, "--column in place of"),
        (matlab, {}, r"\(monitor 256, signal 256\).*--variable"),
        (matlab, {"variable": "signl"}, "did you mean 'signal'"),
        (matlab, {"readings": "blocks"}, "none of its arrays fits.*512 were expected"),
    ):
        with pytest.raises(ss.InputError, match=cause):
            ss.read(path, camera(), **options)
    for path, options in ((table, {"column": "monitor"}), (table, {"column": 3}), (matlab, {"variable": "Monitor"})):
        np.testing.assert_allclose(ss.read(path, camera(), **options).values, VALUES[1])
    np.testing.assert_allclose(ss.read(table, camera(), column="all").values, VALUES[:2])


def test_visibilities_come_from_a_matlab_file_too(tmp_path):
    array, values = ss.Interferometer([[0.5, 1], [-1, 2], [1, 1]]), np.arange(6).reshape(2, 3) * (1 + 2j)
    scipy.io.savemat(path := tmp_path / "a.mat", {"uv": np.ones((4, 2)), "vis": values.T})
    np.testing.assert_array_equal(ss.read(path, array).values, values)
    with pytest.raises(ss.InputError, match="--dark does not apply"):
        ss.read(path, array, dark=1)


MASKS = np.random.default_rng(3).integers(0, 2, (20, 4, 6)).astype(float)
BY_COLUMNS = np.stack([mask.ravel(order="F") for mask in MASKS])
SHAPE = "shape = [4, 6]\n"
PATTERN_FILES = {
    "rows.npy": (lambda path: np.save(path, MASKS.reshape(20, -1)), SHAPE + 'flatten = "rows"'),
    "columns.csv": (lambda path: np.savetxt(path, BY_COLUMNS, "%d", ","), SHAPE + 'flatten = "columns"'),
    "tall.mat": (lambda path: scipy.io.savemat(path, {"A": BY_COLUMNS.T, "y": TIME}), SHAPE + 'flatten = "columns"'),
    "sparse.mat": (
        lambda path: scipy.io.savemat(path, {"A": scipy.sparse.csc_array(BY_COLUMNS)}),
        SHAPE + 'flatten = "columns"',
    ),
    "stack73.mat": (lambda path: matlab_73(path, P=np.moveaxis(MASKS, 0, 2)), SHAPE),
    "two.npz": (lambda path: np.savez(path, old=1 - MASKS, new=MASKS), 'variable = "new"'),
}


def described(tmp_path, name, keys):
    (tmp_path / "camera.toml").write_text(f'kind = "single-pixel"\npatterns = "{name}"\n{keys}')
    return ss.read(saved(tmp_path, PLUS[0, :20]), tmp_path / "camera.toml").instrument


@pytest.mark.parametrize("name", PATTERN_FILES)
def test_patterns_come_from_any_array_file(tmp_path, name):
    write, keys = PATTERN_FILES[name]
    write(tmp_path / name)
    np.testing.assert_array_equal(described(tmp_path, name, keys).matrix, MASKS)


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        ("rows.npy", SHAPE, 'flatten = "columns"'),
        ("rows.npy", 'shape = [5, 5]\nflatten = "rows"', "patterns of 5×5 pixels"),
        ("stack73.mat", "", "add shape"),
        ("two.npz", "", r"\(old 20×4×6, new 20×4×6\).*variable ="),
    ],
)
def test_doubtful_patterns_are_refused(tmp_path, name, keys, cause):
    PATTERN_FILES[name][0](tmp_path / name)
    with pytest.raises(ss.InputError, match=cause):
        described(tmp_path, name, keys)


@pytest.mark.parametrize("spike", [0, 1e30])
def test_a_pair_with_a_wild_sum_is_left_out(tmp_path, spike):
    readings = ONE + noise(2 * M)
    readings[100] = spike
    with pytest.warns(UserWarning, match="1 of 256 pairs is left out .* pattern 51 "):
        found = ss.read(saved(tmp_path, readings), camera(readings="interleaved"))
    assert np.flatnonzero(found.flags).tolist() == [50]
    assert np.delete(found.values - VALUES[0], 50) == pytest.approx(0, abs=0.4)


def test_an_empty_line_is_not_taken_for_an_early_stop(tmp_path):
    (tmp_path / "log.txt").write_text("\n".join("" if n == 50 else str(value) for n, value in enumerate(VALUES[0])))
    with pytest.raises(ss.InputError, match="line 51 is empty"):
        ss.read(tmp_path / "log.txt", camera(), partial=True)


def test_dots_for_thousands_are_not_taken_for_decimals(tmp_path):
    counts = np.round(300 * VALUES[0]).astype(int)
    (tmp_path / "log.txt").write_text("\n".join(f"{count:,}".replace(",", ".") for count in counts))
    with pytest.raises(ss.InputError, match="set thousands apart"):
        ss.read(tmp_path / "log.txt", camera())
    assert ss.read(tmp_path / "log.txt", camera(), decimal="comma").values.tolist() == counts.tolist()


@pytest.mark.parametrize("kind", [float, int])
def test_a_spoilt_first_reading_is_not_taken_for_a_header(tmp_path, kind):
    (tmp_path / "log.txt").write_text("about " + "\n".join(map(str, VALUES[0].astype(kind))))
    with pytest.raises(ss.InputError, match="spoilt first reading"):
        ss.read(tmp_path / "log.txt", camera(), partial=True)
