"""Files as observatories and other programs write them. Each holds 1 Jy at 5 arcseconds east and 3 north."""

import bz2
import gzip
import json
import lzma
import shutil

import numpy as np
import pytest
import scipy.io
from astropy.io import fits

import sparsight as ss
from sparsight.cli import main

GRID = {"cell": "1arcsec", "size": 32}
ARCSECOND, LIGHT = np.pi / 648_000, 299_792_458.0
RANDOM = np.random.default_rng(0)
U, V = RANDOM.normal(0, 12_000, (2, 150))
SIGMA = np.where(np.arange(150) % 2, 0.05, 5.0)
NOISY = np.exp(2j * np.pi * ARCSECOND * (5 * U + 3 * V)) + SIGMA * (RANDOM.normal(size=(150, 2)) @ [1, 1j])
WEIGHTED = np.c_[U, V, NOISY.real, NOISY.imag, SIGMA**-2]
METRES = WEIGHTED * [0.06, 0.06, 1, 1, 1]
POLAR = np.c_[U, V, np.abs(NOISY), np.angle(NOISY, deg=True), SIGMA]


def point(u, v):
    return np.exp(2j * np.pi * ARCSECOND * (5 * u + 3 * v))


def flux(found):
    """The weighted mean of the visibilities, turned to the source's place."""
    u, v = (found.instrument.uv / [1, -1]).T / (2 * np.pi * ARCSECOND)
    return np.average(32 * found.values / point(u, v), weights=found.sigma**-2.0)


TABLES = {
    "frank.txt": ("# u [lambda]\tv [lambda]\tRe(V)  [Jy]\tIm(V) [Jy]\tWeight [Jy^-2]", WEIGHTED, {}),
    "prose.txt": ("# A star, averaged. u [m]\tv [m]\tRe(V) [Jy]\tIm(V) [Jy]\twt", METRES, {"frequency": "4.99654GHz"}),
    "sentence.txt": ("# The columns are: u, v, Re, Im and weights.\n# Made by me", WEIGHTED, {}),
    "json.txt": ("# " + json.dumps({"columns": ["u", "v", "Re", "Im", "weights"], "by": "me"}), WEIGHTED, {}),
    "uvplot.txt": ("# wavelength[m] = 0.06\n# Columns:\tu[m]\tv[m]\tRe(V)[Jy]\tIm(V)[Jy]\tweight", METRES, {}),
    "band.txt": ("# FREQ: 4.99654GHz\nu(m) v(m) re im weight", METRES, {}),
    "eht.txt": ("#U(lambda) V(lambda) Iamp(Jy) Iphase(d) Isigma(Jy)", POLAR, {}),
    "stokes.txt": ("# U V Iamp Iphase(d) Isigma Vamp Vphase(d) Vsigma", np.c_[POLAR, POLAR[:, 2:] / 9], {}),
    "errors.txt": ("u v amp phase_deg amp_err phase_err", np.c_[POLAR, 60 * SIGMA], {}),
    "brackets.txt": ("# u (in klambda), v (in klambda), Re, Im, Weight (1/Jy^2)", WEIGHTED / [1e3, 1e3, 1, 1, 1], {}),
    "variance.txt": ("# Columns u v re im variance", np.c_[WEIGHTED[:, :4], SIGMA**2], {}),
    "listed.txt": ("# Column 1: v\n# Column 2: u\n# 3 Re\n# 4 Im\n# 5 weight", WEIGHTED[:, [1, 0, 2, 3, 4]], {}),
    "weights.txt": ("", WEIGHTED, {}),
    "sigmas.txt": ("", np.c_[WEIGHTED[:, :4], SIGMA], {}),
    "purify.vis": ("", np.c_[U, V, 0 * U, NOISY.real, NOISY.imag, SIGMA], {}),
    "stated.txt": ("a b c d e f", np.c_[U, POLAR], {"columns": "skip,u,v,amplitude,phase_deg,sigma"}),
    "units.txt": ("x[km] y[km] a b c", METRES / [1e3, 1e3, 1, 1, 1], {"columns": "u,v,re,im,wt", "frequency": "5GHz"}),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_other_programs_write_them(tmp_path, name):
    header, rows, options = TABLES[name]
    np.savetxt(tmp_path / name, rows, header=header, comments="")
    assert flux(ss.read(tmp_path / name, **GRID, **options)) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_table_is_read_unless_it_is_cut_short(tmp_path, suffix, library):
    with library.open(path := tmp_path / f"t.txt.{suffix}", "wt") as file:
        np.savetxt(file, WEIGHTED, header="u v re im weight")
    assert flux(ss.read(path, **GRID)) == pytest.approx(1, abs=0.02)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ss.InputError, match="not a whole, valid"):
        ss.read(path)


def test_arrays_are_tables_too(tmp_path):
    np.savez(tmp_path / "t.npz", u=U, v=V, V=NOISY, weights=SIGMA**-2, units={"u": "lambda"}, channels=[0, 1])
    scipy.io.savemat(
        tmp_path / "t.mat", {"u": U * 0.06, "v": V * 0.06, "y": NOISY, "sigma": SIGMA, "freq": LIGHT / 0.06}
    )
    assert flux(ss.read(tmp_path / "t.mat", **GRID, uv_unit="m")) == pytest.approx(1, abs=0.02)
    np.save(tmp_path / "t.npy", WEIGHTED)
    assert flux(ss.read(tmp_path / "t.npz", **GRID)) == pytest.approx(1, abs=0.02)
    assert flux(ss.read(tmp_path / "t.npy", **GRID, columns="u,v,re,im,weight")) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("header", "rows", "option"),
    [
        ("", np.c_[WEIGHTED[:, :4], RANDOM.uniform(300, 400, 150)], "--columns u,v,real,imaginary,weight or"),
        ("", POLAR, "--columns u,v,amplitude,phase_deg,sigma"),
        ("", POLAR * [1, 1, 1, np.pi / 180, 1], "phase_rad"),
        ("wavelength = 6 cm\nu v re im weight", METRES, "--uv-unit m or"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_option(tmp_path, header, rows, option):
    np.savetxt(tmp_path / "t.txt", rows, header=header)
    with pytest.raises(ss.InputError, match=option):
        ss.read(tmp_path / "t.txt")


def test_data_without_noise_get_a_sigma_that_a_solve_can_meet(tmp_path):
    np.savetxt(tmp_path / "t.txt", np.c_[U, V, point(U, V).real, point(U, V).imag])
    assert 32 * ss.read(tmp_path / "t.txt", **GRID).sigma == pytest.approx(1e-3)


def test_several_files_make_one_frame(uvfits, tmp_path, capsys):
    halves = [uvfits("a.uvfits", rows=slice(300)), uvfits("b.uvfits", rows=slice(300, None))]
    options = {"cell": "0.5arcsec", "size": 48, "errors": "absolute"}
    np.testing.assert_array_equal(ss.read(halves, **options).values, ss.read(uvfits(), **options).values)
    assert main(["reconstruct", *map(str, halves), "--method", "dirty", "-o", str(tmp_path / "o.npy")]) == 0
    assert "2,800 visibilities" in capsys.readouterr().out
    assert ss.inspect(halves)["visibilities"] == 2800
    np.save(tmp_path / "bare.npy", U)
    elsewhere = uvfits("c.uvfits", cards={"CRVAL7": 60.01})
    for other, cause in ((halves[0], "twice"), (elsewhere, "36 arcsec apart"), (tmp_path / "bare.npy", "only those")):
        with pytest.raises(ss.InputError, match=cause):
            ss.read([halves[0], other])


def test_each_file_has_its_own_scale_of_weights(uvfits):
    def edit(data):
        data[..., 2] *= 1e6

    found = ss.read([uvfits(), uvfits("b.uvfits", edit=edit)], cell="0.5arcsec", size=48)
    assert found.sigma == pytest.approx(0.05 / 48, rel=0.12)


@pytest.mark.parametrize(
    ("flag", "left"),
    [
        ({}, 2800 - 7 * 25 * 4),
        ({"ANTS": [3, 1]}, 2800 - 25 * 4),
        ({"ANTS": [0, 0], "TIME RANGE": [0.095, 0.125]}, 2800 - 3 * 28 * 4),
        ({"IFS": [2, 2], "CHANS": [1, 1]}, 2800 - 7 * 25),
        ({"PFLAGS": [1, 0, 0, 0]}, 2800),
        ({"SOURCE": 2}, 2800),
        ({"SUBARRAY": 2}, 2800),
    ],
    ids=str,
)
def test_the_newest_flag_table_is_applied(uvfits, flag, left):
    everything = {"SOURCE": 0, "SUBARRAY": 0, "FREQ ID": -1, "ANTS": [0, 0], "TIME RANGE": [0, 9999], "IFS": [1, 0]}
    everything |= {"CHANS": [1, 0], "PFLAGS": [1, 1, 1, 1]}
    forms = ["J", "J", "J", "2J", "2E", "2J", "2J", "4X"]
    tables = []
    for version, row in enumerate([everything, everything | {"ANTS": [1, 0]} | flag], 1):
        columns = [(name, form, np.array([row[name]])) for name, form in zip(row, forms, strict=True)]
        tables.append(uvfits.table("AIPS FG", columns, EXTVER=version))
    times = {"DATE": np.full(700, 2458849.5), "_DATE": np.arange(700) // 28 / 100}
    path = uvfits(parameters=times, cards={"DATE-OBS": "2020-01-01"}, extra=tables)
    assert ss.read(path, errors="absolute", size=32).instrument.count == left


@pytest.mark.parametrize("compressed", [False, True])
def test_a_binary_table_of_visibilities(tmp_path, compressed):
    parts = np.c_[point(U, V).real, point(U, V).imag]
    columns = [fits.Column(name, "E", array=each / 5e9) for name, each in (("UU---SIN", U), ("VV---SIN", V))]
    if compressed:
        counts = np.round(parts * 30_000)
        counts[:10] = -32767
        columns.append(fits.Column("VISIBILITIES", "2I", array=counts, dim="(2,1,1)"))
        columns += [fits.Column(name, "E", array=0 * U + each) for name, each in (("WEIGHT", 4), ("SCALE", 1 / 3e4))]
    else:
        columns.append(fits.Column("VISIBILITIES", "3E", array=np.c_[parts, U * 0 + 4], dim="(3,1,1)"))
    unit = fits.BinTableHDU.from_columns(columns, name="AIPS UV")
    for axis, (name, value) in enumerate([("COMPLEX", 1), ("STOKES", 1), ("FREQ", 5e9)], 1):
        unit.header.update({f"{axis}CTYP3": name, f"{axis}CRVL3": value})
    unit.writeto(tmp_path / "t.uvfits")
    found = ss.read(tmp_path / "t.uvfits", **GRID, errors="absolute")
    assert (found.instrument.count, flux(found)) == (150 - 10 * compressed, pytest.approx(1, abs=1e-4))


def test_fits_idi_is_named_with_its_converter(uvfits, tmp_path):
    uvfits.table("UV_DATA", [("UU", "E", U)]).writeto(tmp_path / "idi.fits")
    with pytest.raises(ss.InputError, match=r"FITS-IDI.*importfitsidi"):
        ss.inspect(tmp_path / "idi.fits")


@pytest.mark.parametrize(("place", "card"), [(0, "NAXIS"), (2880, "NAXIS"), (2880, "TFIELDS")])
def test_an_impossible_count_in_a_header_is_refused_at_once(uvfits, tmp_path, place, card):
    uvfits.table("T", [("A", "E", U)]).writeto(path := tmp_path / "n.fits")
    content = bytearray(path.read_bytes())
    start = content.index(f"{card:8}=".encode(), place) + 10
    content[start : start + 20] = b"999999999".rjust(20)
    path.write_bytes(content)
    for use in (ss.inspect, ss.read, ss.read_image):
        with pytest.raises(ss.InputError, match=f"not a whole, valid.*{card} is 999999999"):
            use(path)


def test_a_fault_of_ours_is_not_called_damage(uvfits, monkeypatch):
    monkeypatch.setattr("sparsight.files.telescope.uvfits.from_correlations", None)
    with pytest.raises(ss.InputError, match=r"sparsight could not read this \.uvfits file \(TypeError"):
        ss.read(uvfits())


def test_oifits_columns_may_have_a_dimension_of_one(oifits, tmp_path):
    with fits.open(oifits()) as units:
        for unit in units[1:]:
            for number, column in enumerate(unit.columns, 1):
                if column.format in ("I", "D"):
                    unit.header[f"TDIM{number}"] = "(1)"
        content = b"".join(unit.header.tostring().encode() + raw(oifits(), unit) for unit in units)
    (tmp_path / "dim.oifits").write_bytes(content)
    np.testing.assert_array_equal(ss.read(tmp_path / "dim.oifits", size=32).values, ss.read(oifits(), size=32).values)


def test_differential_phases_are_refused_though_no_header_says_so(oifits, uvfits, array):
    """The baselines from antenna 1 to 2 and from 2 to 3 are two sides of a triangle."""
    first, second = array.metres[::28, :2], array.metres[7::28, :2]
    sides = np.stack([first, second, -first - second])[..., None] * array.hertz[0] / LIGHT
    closure = -np.angle(array.sky_values(sides[:, :, 0], sides[:, :, 1]).prod(axis=0), deg=True)
    columns = [("TARGET_ID", "I", np.ones(25)), ("FLAG", "2L", closure > 999)]
    columns += [("T3PHI", "2D", closure), ("T3PHIERR", "2D", 0 * closure + 1)]
    columns += [
        (f"{name}COORD", "D", each) for name, each in zip(["U1", "V1", "U2", "V2"], [*first.T, *second.T], strict=True)
    ]
    with fits.open(path := oifits(), mode="append") as units:
        units.append(uvfits.table("OI_T3", columns, INSNAME="I0"))
    assert ss.read(path, size=32).instrument.count == 2801
    for remove, cause in (
        (lambda phases: phases[:, :1], "miss its closure"),
        (lambda phases: phases.mean(1, keepdims=True), "mean is 0"),
    ):
        with fits.open(path, mode="update") as units:
            phases = units["OI_VIS"].data["VISPHI"]
            phases -= remove(phases)
        with pytest.raises(ss.InputError, match=f"differential.*{cause}"):
            ss.read(path)


def raw(path, unit):
    return path.read_bytes()[unit.fileinfo()["datLoc"] :][: unit.fileinfo()["datSpan"]]


def test_inspect_gives_facts_where_there_can_be_no_image(tmp_path):
    np.savetxt(tmp_path / "short.txt", WEIGHTED / [1500, 1500, 1, 1, 1], header="u v re im weight")
    assert "obstacles" not in ss.inspect(tmp_path / "short.txt")
    (tmp_path / "few.txt").write_text("0.1 0.2 3 4\n0.3 0.1 3 4")
    facts = ss.inspect(tmp_path / "few.txt")
    assert (facts["visibilities"], len(facts["obstacles"])) == (2, 2)


@pytest.mark.parametrize(
    ("cards", "place"),
    [
        ({"CDELT1": -1, "CDELT2": 1}, (19, 11)),
        ({"CDELT1": 1, "CDELT2": 1}, (19, 21)),
        ({"CD1_1": -1, "CD2_2": -1}, (13, 11)),
        ({"CDELT1": -1, "CDELT2": 1, "CROTA2": 180}, (13, 21)),
        ({"CDELT1": 1, "CDELT2": -1, "CTYPE1": "DEC--SIN", "CTYPE2": "RA---SIN"}, (11, 19)),
    ],
    ids=str,
)
def test_a_model_is_observed_the_way_round_that_its_header_says(tmp_path, cards, place):
    image = np.zeros((32, 32))
    image[place] = 1
    cards = {key: value / 3600 if key.startswith("CD") else value for key, value in cards.items()}
    header = fits.Header({"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN", "CRPIX1": 17, "CRPIX2": 17} | cards)
    fits.writeto(tmp_path / "model.fits", image, header)
    array = ss.Interferometer(np.c_[U, V] / 3e4, (32, 32))
    ss.simulate_files(tmp_path / "model.fits", tmp_path / "w.uvfits", array, cell="1arcsec", snr=60)
    assert fits.getheader(tmp_path / "w.uvfits")["BITPIX"] == -32
    assert flux(ss.read(tmp_path / "w.uvfits")) == pytest.approx(1, abs=0.01)


@pytest.fixture
def measurement_set(tmp_path):
    """Has windows of 2, 3 and 1 channels, the second unused; two subarrays; and no antennas, feeds or telescope."""
    tables = pytest.importorskip("casacore.tables")
    path, bands = tmp_path / "my data.ms", [np.array([5e9, 5.1e9]), np.array([1e9, 2e9, 3e9]), np.array([6e9])]
    column = tables.makearrcoldesc("DATA", 0j, ndim=2, valuetype="complex")
    tables.default_ms(str(path), tables.maketabdesc([column])).close()
    rows = []
    for number, (u, v) in enumerate(zip(U[:40] * 0.06, V[:40] * 0.06, strict=True)):
        window = 2 * (number % 2)
        values = np.outer(point(u * bands[window] / LIGHT, v * bands[window] / LIGHT), [1, 1])
        row = {"UVW": np.array([u, v, 0]), "DATA": values, "FLAG": values == 0, "WEIGHT": np.ones(2), "ANTENNA2": 1}
        rows.append(row | {"DATA_DESC_ID": window, "EXPOSURE": 1.0 + window, "ARRAY_ID": number // 20})
    contents = {
        "": rows,
        "SPECTRAL_WINDOW": [{"CHAN_FREQ": band} for band in bands],
        "DATA_DESCRIPTION": [{"SPECTRAL_WINDOW_ID": window} for window in range(3)],
        "POLARIZATION": [{"CORR_TYPE": np.array([5, 8])}],
        "FIELD": [{"NAME": "A", "SOURCE_ID": 0, "PHASE_DIR": np.radians([[ra, 30]])} for ra in (150, -1)],
    }
    for name, rows in contents.items():
        with tables.table(str(path / name), readonly=False, ack=False) as table:
            table.addrows(len(rows))
            for number, row in enumerate(rows):
                for key, value in row.items():
                    table.putcell(key, number, value)

    def edited(**columns):
        with tables.table(str(path), readonly=False, ack=False) as table:
            for name, values in columns.items():
                table.putcol(name, values)
        return path

    return edited


@pytest.mark.parametrize(
    ("columns", "source", "count", "centre"),
    [
        ({}, None, 60, 150),
        ({"FLAG_ROW": np.arange(40) % 2 == 0}, None, 20, 150),
        ({"FIELD_ID": np.arange(40, dtype=np.int32) // 30}, "A#2", 15, 359),
    ],
)
def test_a_measurement_set_needs_only_what_imaging_uses(measurement_set, no_network, columns, source, count, centre):
    found = ss.read(measurement_set(**columns), **GRID, source=source, errors="absolute")
    assert (found.instrument.count, flux(found)) == (count, pytest.approx(1, abs=1e-5))
    assert found.sky.centre == pytest.approx((centre, 30))


def test_a_measurement_set_is_read_from_its_archive(measurement_set, tmp_path):
    packed = shutil.make_archive(tmp_path / "a.ms", "gztar", tmp_path, measurement_set().name)
    assert ss.read(packed, **GRID, errors="absolute").instrument.count == 60
