"""Logs as oscilloscopes, meters and LabVIEW export them, and other files of an ordinary lab."""

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import tifffile
from nptdms import ChannelObject, TdmsWriter

import sparsight as ss

SIGNS = scipy.linalg.hadamard(64)
SCENE = np.random.default_rng(0).uniform(0.2, 0.8, 64)
VALUES = SIGNS @ SCENE
PAIRS = np.c_[(SIGNS > 0) @ SCENE, (SIGNS < 0) @ SCENE].ravel()
TRIGGER = np.random.default_rng(1).normal(3.3, 0.01, 64)
SETTINGS = ["Record Length,6.4e+01", "Sample Interval,1.0e-03", ",", "Source,CH1", "Vertical Units,V"] + [","] * 59
LABVIEW = "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t.\n***End_of_Header***\t\n\n"
SEGMENT = "Channels\t1\t\nSamples\t32\t\nDelta_X\t0.001000\t\n***End_of_Header***\t\t\nX_Value\tVoltage\tComment\n"


def camera(readings="differences", **scan):
    return ss.SinglePixel(shape=(8, 8), patterns="natural", readings=readings, **scan)


def rows(form, part=slice(None)):
    cells = list(zip(range(64), VALUES, TRIGGER, SETTINGS, strict=True))[part]
    return "".join(form.format(n=n, t=n / 1e3 - 0.02, y=y, z=z, note=note) + "\n" for n, y, z, note in cells)


def segment(part):
    return SEGMENT + rows("{t:.6f}\t{y:.6f}", part).replace("\n", "\tlamp on, 5 mA\n", 1)


CHANNELS = {
    "keysight.csv": ("x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t:E},{y:+E},{z:+E}"), "1"),
    "second-and-fourth.csv": ("x-axis,2,4\nsecond,Volt,Volt\n" + rows("{t:E},{z:+E},{y:+E}"), 4),
    "rigol.csv": ("X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-2.0e-02,1.0e-03,\n" + rows("{n},{y},{z},"), "CH1"),
    "unnamed-time.csv": (",CH1,CH2\nSecond,Volt,Volt\n" + rows("{t:e},{y:e},{z:e}, "), "ch1"),
    "no-units.csv": ("TIME,CH1,CH2\n" + rows("{t},{y},{z}"), "CH1"),
    "tektronix.csv": (rows("{note},,{t:.9f},{y:.6f},,{note},,{t:.9f},{z:.6f},"), 2),
    "two.lvm": (LABVIEW + SEGMENT.replace("Voltage", "V_0\tV_1") + rows("\t{z:f}\t{y:f}\tOK"), "V_1"),
}
ONE_CHANNEL = {
    "tektronix.csv": rows("{note},,{t:.9f},{y:.6f},"),
    "status.csv": "t,CH1,overload\n" + rows("{t},{y},0"),
    "one.lvm": LABVIEW + segment(slice(None)),
    "segments.txt": LABVIEW + segment(slice(32)) + "\n" + segment(slice(32, None)),
    "german.lvm": (LABVIEW + segment(slice(None))).replace(".", ",").replace("\n", " \r\n"),
}


@pytest.mark.parametrize("name", CHANNELS)
def test_one_of_several_channels_is_asked_for_and_found_by_name(tmp_path, name):
    text, column = CHANNELS[name]
    (tmp_path / name).write_text(text)
    np.testing.assert_allclose(ss.read(tmp_path / name, camera(), column=column).values, VALUES, atol=1e-4)
    with pytest.raises(ss.InputError, match="choose with --column"):
        ss.read(tmp_path / name, camera())


@pytest.mark.parametrize("name", ONE_CHANNEL)
def test_settings_and_comments_around_one_channel_are_passed_over(tmp_path, name):
    (tmp_path / name).write_bytes(ONE_CHANNEL[name].encode())
    np.testing.assert_allclose(ss.read(tmp_path / name, camera()).values, VALUES, atol=1e-6)


def test_columns_that_are_named_alike_stay_scans_above_a_row_of_units(tmp_path):
    (tmp_path / "log.csv").write_text("time,scan1,scan2\ns,V,V\n" + rows("{t},{y},{y}"))
    np.testing.assert_allclose(ss.read(tmp_path / "log.csv", camera()).values, [VALUES, VALUES])


def test_a_number_that_picks_the_time_axis_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text(CHANNELS["no-units.csv"][0])
    with pytest.raises(ss.InputError, match="rises in even steps"):
        ss.read(tmp_path / "log.csv", camera(), column=1)


def test_tdms_channels_are_columns(tmp_path):
    with TdmsWriter(tmp_path / "scan.tdms") as file:
        file.write_segment([ChannelObject("scan", "detector", VALUES)])
    np.testing.assert_allclose(ss.read(tmp_path / "scan.tdms", camera()).values, VALUES)
    with TdmsWriter(tmp_path / "scan.tdms", "a") as file:
        file.write_segment([ChannelObject("room", "temperature", TRIGGER[:5])])
    np.testing.assert_allclose(ss.read(tmp_path / "scan.tdms", camera(), column="detector").values, VALUES)
    with pytest.raises(ss.InputError, match=r"differ in length.*--column"):
        ss.read(tmp_path / "scan.tdms", camera())


@pytest.mark.parametrize("mark", ["9.9E+37", "-9.90000000E+37", "9.91e37", "∞", "-∞", "Infinity", "Overload", "1.#INF"])
@pytest.mark.parametrize("place", [0, 40])
def test_a_reading_beyond_the_range_is_left_out_or_restored(tmp_path, mark, place):
    def read(readings, kind):
        cells = [mark if number == place else str(reading) for number, reading in enumerate(readings)]
        (tmp_path / "log.csv").write_text("\n".join(["reading", *cells]), encoding="utf-8")
        with pytest.warns(UserWarning, match=f"1 of {len(readings)} readings is clipped"):
            return ss.read(tmp_path / "log.csv", camera(kind))

    found = read(VALUES, "differences")
    assert np.flatnonzero(found.flags).tolist() == [place]
    np.testing.assert_allclose(found.values[~found.flags], np.delete(VALUES, place))
    np.testing.assert_allclose(read(PAIRS, "interleaved").values, VALUES, atol=1e-6)


@pytest.mark.parametrize(("scan", "most"), [({"dark": 0.5}, 0.2), ({"blanks": 32}, 0.4)])
def test_pair_sums_give_the_mean_brightness_of_a_faint_scan(tmp_path, scan, most):
    light = np.r_[np.zeros(scan.get("blanks", 0)), PAIRS / 8]
    counts = np.random.default_rng(0).poisson(light + 0.5, (200, len(light)))
    np.save(tmp_path / "log.npy", counts)
    found = ss.read(tmp_path / "log.npy", camera("interleaved", saturation=100, **scan)).values
    errors = np.sqrt(np.square(found - VALUES / 8).mean(axis=0))
    assert errors[0] < most * errors[1:].mean()


def test_a_photon_counter_without_dark_counts_needs_no_dark_level(tmp_path):
    np.save(tmp_path / "log.npy", np.random.default_rng(0).poisson(PAIRS / 8, (200, 128)))
    found = ss.read(tmp_path / "log.npy", camera("interleaved")).values
    errors = np.sqrt(np.square(found - VALUES / 8).mean(axis=0))
    assert errors[0] < 0.2 * errors[1:].mean()


def test_stray_light_in_the_pair_sums_stays_out_of_the_mean_brightness(tmp_path):
    np.save(tmp_path / "log.npy", PAIRS + 3 + np.random.default_rng(0).normal(0, 0.05, 128))
    assert ss.read(tmp_path / "log.npy", camera("interleaved", dark=0)).values[0] == pytest.approx(VALUES[0], abs=0.3)


def test_patterns_may_be_the_pages_of_a_tiff_file(tmp_path):
    patterns = np.random.default_rng(0).integers(0, 2, (20, 8, 8), np.uint8)
    tifffile.imwrite(tmp_path / "masks.tif", 255 * patterns)
    (tmp_path / "camera.toml").write_text('kind = "single-pixel"\npatterns = "masks.tif"')
    np.testing.assert_array_equal(ss.read_instrument(tmp_path / "camera.toml").patterns, patterns)


def test_a_scene_may_be_a_matlab_variable(tmp_path):
    scene = SCENE.reshape(8, 8)
    scipy.io.savemat(tmp_path / "scene.mat", {"scene": scene, "mask": scene > 0.5, "x": np.arange(8)})
    with pytest.raises(ss.InputError, match="choose one with --variable NAME"):
        ss.simulate_files(tmp_path / "scene.mat", tmp_path / "o.npz", camera())
    ss.simulate_files(tmp_path / "scene.mat", tmp_path / "o.npz", camera(), snr=None, variable="scene")
    np.testing.assert_allclose(ss.read(tmp_path / "o.npz").values, VALUES, atol=1e-4)
