import gzip

import numpy as np
import pandas
import pytest
from astropy import units
from astropy.coordinates import EarthLocation

import sparsight as ss
from sparsight.files.telescope.scatter import noise_factor

GRID = {"cell": "0.5arcsec", "size": 48}


def truth(flux=1.0):
    image = np.zeros((48, 48))
    image[24 + 10, 24 - 6], image[24 + 2, 24 + 8] = 2 * flux, 0.8 * flux
    return image


def chi2(observation, direct_sum, image):
    expected = direct_sum(observation.instrument.uv, (48, 48)) @ image.ravel()
    return np.mean(np.abs((observation.values - expected) / observation.sigma) ** 2)


def same(first, second):
    assert first.instrument.shape == second.instrument.shape
    assert first.instrument.uv == pytest.approx(second.instrument.uv, abs=1e-5)
    assert first.values == pytest.approx(second.values, abs=1e-6)
    assert first.sigma == pytest.approx(second.sigma, rel=0.05)


def test_uvfits_has_every_channel_at_its_own_frequency_and_the_sky_the_right_way_round(uvfits, direct_sum):
    found = ss.read(uvfits(), **GRID, errors="absolute")
    assert found.instrument.count == 2800
    assert chi2(found, direct_sum, truth()) == pytest.approx(1, abs=0.06)
    assert (found.sky.centre, found.sky.frame, found.sky.frequencies) == ((150, 60), "FK5", (1e9, 1.45e9))


@pytest.mark.parametrize("factor", [1e-6, 1, 1e4])
def test_relative_weights_are_scaled_to_the_scatter(uvfits, factor):
    def edit(data):
        data[..., 2] *= factor

    assert ss.read(uvfits(edit=edit), **GRID).sigma == pytest.approx(0.05 / 48, rel=0.12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0.02, 1.0])
def test_the_scatter_of_one_hand_gives_its_noise(array, seed, noise):
    generator = np.random.default_rng(seed)
    u, v = array.u.ravel(), array.v.ravel()
    sigma = generator.uniform(0.5, 2, len(u))
    values = array.sky_values(u, v) + noise * sigma * (generator.normal(size=(len(u), 2)) @ [1, 1j]) / 2**0.5
    uv = np.stack([u, v], axis=1)
    assert noise_factor(uv, values, sigma) == pytest.approx(noise, rel=0.2)
    twice = noise_factor(np.vstack([-uv, uv]), np.append(values.conj(), values), np.tile(sigma, 2))
    assert twice == noise_factor(uv, values, sigma)


def test_scaled_parameters_and_gzip_change_nothing(uvfits, tmp_path):
    clean = ss.read(uvfits(), **GRID)
    same(ss.read(uvfits("scaled.FITS", scale=1e-9), **GRID), clean)
    (tmp_path / "a.uvf.gz").write_bytes(gzip.compress(uvfits().read_bytes()))
    same(ss.read(tmp_path / "a.uvf.gz", cell=0.5 * units.arcsec, size=48), clean)


def test_flags_and_autocorrelations_equal_deleted_rows(uvfits, array):
    def edit(data):
        data[:30, ..., :2], data[:15, ..., 2], data[15:30, ..., 2] = np.nan, 0, -400

    baselines = np.where(np.arange(700) // 10 == 3, 257, array.baselines)
    flagged = ss.read(uvfits(edit=edit, parameters={"BASELINE": baselines}), **GRID)
    same(flagged, ss.read(uvfits(rows=slice(40, None)), **GRID))


@pytest.mark.parametrize(("code", "count"), [(-1, 2800), (-5, 2400)])
def test_a_lone_hand_serves_only_if_it_is_circular(uvfits, direct_sum, code, count):
    def edit(data):
        data[:100, ..., 1, :] = 0

    found = ss.read(uvfits(edit=edit, cards={"CRVAL3": code}), **GRID, errors="absolute")
    assert found.instrument.count == count
    assert chi2(found, direct_sum, truth()) == pytest.approx(1, abs=0.06)


def test_one_of_several_sources_is_chosen_by_name(uvfits):
    columns = [
        ("ID. NO.", "J", [4, 7]),
        ("SOURCE", "8A", ["3C 1", "Vega"]),
        ("RAEPO", "D", [1, -2]),
        ("DECEPO", "D", [3, 4]),
    ]
    path = uvfits(parameters={"SOURCE": np.repeat([4, 7], [200, 500])}, extra=[uvfits.table("AIPS SU", columns)])
    with pytest.raises(ss.InputError, match=r"several sources \(3C 1, Vega\)"):
        ss.read(path)
    found = ss.read(path, source="vega", **GRID)
    assert (found.instrument.count, found.sky.centre, found.sky.source) == (2000, (358, 4), "Vega")


def flag_all(data):
    data[..., 2] = 0


def spoil(data):
    data[6, 1, 0, 0, 0] = np.nan


@pytest.mark.parametrize(
    ("file", "options", "cause"),
    [
        ({"edit": flag_all}, {}, "every visibility is flagged"),
        ({"edit": spoil}, {}, "row 7 has NaN"),
        ({"cards": {"CRVAL3": -3}}, {}, "only RL, LR"),
        ({"parameters": {"UU---SIN": None, "UU---NCP": np.ones(700)}}, {}, "NCP"),
        ({}, {"cell": "5arcsec"}, "too coarse for the longest baseline.*try --cell"),
        ({}, {"cell": 0.5}, "not an angle"),
        ({"parameters": {"WW---SIN": np.full(700, 1e-4)}}, {"cell": "0.5arcsec", "size": 4000}, "too wide for a flat"),
        ({}, {"sign": "minus"}, "fixes units and signs"),
        ({}, {"source": "M87"}, "no source 'M87'"),
        ({}, {"sell": "1mas"}, "did you mean 'cell'"),
        ({}, {"instrument": "single-pixel"}, "holds visibilities"),
    ],
)
def test_bad_uvfits_is_refused_by_name(uvfits, file, options, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.read(uvfits(**file), **options)


@pytest.mark.parametrize("share", [0.01, 0.05, 0.5, 0.97])
def test_a_truncated_file_is_refused(uvfits, share):
    path = uvfits()
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ss.InputError, match=r"source\.uvfits"):
        ss.read(path)


def test_the_field_grows_to_hold_a_distant_source(tmp_path, array):
    uv = np.random.default_rng(0).uniform(2e4, 1e5, (3000, 1)) * np.exp(1j * np.arange(3000.0))[:, None]
    values = array.sky_values(uv.real, uv.imag, [(1, 45, -10)])
    np.savetxt(tmp_path / "far.txt", np.hstack([uv.real, uv.imag, values.real, values.imag, 0.01 + 0 * uv.real]))
    found = ss.read(tmp_path / "far.txt")
    cell = np.degrees(found.sky.cell) * 3600
    image = ss.reconstruct(found, "dirty").image
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert (len(image) // 2 - column, row - len(image) // 2) == (round(45 / cell), round(-10 / cell))


def test_oifits_joins_its_tables_and_holds_the_flux_at_one(oifits, direct_sum):
    found = ss.read(oifits(), **GRID)
    assert found.instrument.count == 2801
    assert chi2(found, direct_sum, truth(1 / 2.8)) == pytest.approx(1, abs=0.06)
    assert ss.read(oifits(targets=(1, 2), AMPTYP="correlated flux"), source="other", **GRID).instrument.count == 1400


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ({"name": "OI_VIS2"}, "only OI_VIS2, and so no visibility phases"),
        ({"flagged": True}, "every visibility is flagged"),
        ({"targets": (1, 2)}, r"several sources \(pair, other\)"),
        ({"PHITYP": "differential"}, "phases are differential"),
        ({"AMPTYP": "Differential"}, "amplitudes are differential"),
    ],
)
def test_bad_oifits_is_refused_by_name(oifits, file, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.read(oifits(**file))


@pytest.mark.parametrize(
    ("header", "columns", "options"),
    [
        ("", lambda u, v, y, s: (u, v, y.real, y.imag, s), {}),
        ("", lambda u, v, y, s: (u, v, y.real, -y.imag, s), {"sign": "minus"}),
        ("", lambda u, v, y, s: (u / 2, v / 2, y.real, y.imag, s), {"uv_unit": "m", "frequency": "599.584916MHz"}),
        (
            "Im,Re,V (kλ),U (kλ),Weight",
            lambda u, v, y, s: (y.imag, y.real, v / 1e3, u / 1e3, s**-2),
            {"errors": "absolute"},
        ),
        (
            "u,v,w,real [mJy],imag [mJy],sigma",
            lambda u, v, y, s: (u, v, 0 * u, 1e3 * y.real, 1e3 * y.imag, 1e3 * s),
            {},
        ),
        ("u_m,v_m,freq/GHz,re,im,err", lambda u, v, y, s: (u, v, 0.299792458 + 0 * u, y.real, y.imag, s), {}),
    ],
)
def test_tables_in_any_units_and_order_give_the_same_sky(tmp_path, array, direct_sum, header, columns, options):
    rows = columns(array.u.ravel(), array.v.ravel(), array.values[..., 0].ravel(), np.full(2800, 0.05))
    np.savetxt(tmp_path / "t.csv", np.column_stack(rows), delimiter=",", header=header, comments="", encoding="utf-8")
    assert chi2(ss.read(tmp_path / "t.csv", **GRID, **options), direct_sum, truth()) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("1 2 3\n4 5 6", {}, "3 columns and no header"),
        ("u v amp phase\n1 2 3 4", {}, "degrees or in radians: give --columns u,v,amplitude,phase_deg"),
        ("u v a b\n1 2 3 4", {}, "no column for real.*--columns u,v,real,imaginary;"),
        ("1 2 3 4 5 6", {}, "--columns u,v,w,real,imaginary,sigma"),
        ("1 2 3 4 5", {"columns": "u,v,re,im"}, "4 names, and it has 5 columns"),
        ("1 2 3 4 5", {"columns": "u,v,re,im,wieght"}, "unknown name 'wieght'"),
        ("# data: u v re im\n# on top\n1 2 3 4 5", {}, "--columns"),
        ("1 2 3 4 1\n5 6 7 8 0", {}, "line 2 has a sigma of 0"),
        ("1 2 3 4 1\n5 6 nan 8 1\n1 2 3 4 1", {}, "line 2 has no finite real"),
        ("# u v amp and phase and so on\n1e4 2 3 4 2", {}, "one name for each"),
        ("u,v,re (Jy),im (mJy)\n1e4,2,3,4", {}, "different units"),
        ("u,v,re (Jy),im (Jy),sigma (%)\n1e4,2,3,4,5", {}, "sigma column is in '%'"),
        ("u,v,re,im,sigma (Jy),sigma im (mJy)\n1e4,2,3,4,5,6", {}, "different units"),
        ("1e4 2 3 4 2", {"frequency": "1GHz"}, "say which with --uv-unit"),
        ("1e4 2 3 4 2", {"uv_unit": "m"}, "need the observing frequency"),
        ("0.1 0.2 3 4 2\n0.3 0.1 3 4 2", {}, "check --uv-unit"),
        ("1e4 2 3 4\n2e4 5 1 1", {}, "too few"),
    ],
)
def test_bad_tables_are_refused_by_name(tmp_path, text, options, cause):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(ss.InputError, match=cause):
        ss.read(tmp_path / "t.txt", **options)


@pytest.mark.parametrize("suffix", ["uvfits", "ms", "uvh5", "miriad"])
def test_files_that_pyuvdata_wrote_put_a_source_where_it_phased_it(pyuvdata, tmp_path, suffix, no_network):
    if suffix == "ms":
        casacore = pytest.importorskip("casacore.tables")
    places = np.random.default_rng(0).normal(0, 4000, (7, 3))
    telescope = pyuvdata.Telescope.new(
        "test",
        EarthLocation.from_geodetic(-107, 34, 2000),
        dict(enumerate(places)),
        instrument="test",
        x_orientation="east",
        feeds=["r", "l"],
        mount_type="alt-az",
        update_from_known=False,
    )
    data = pyuvdata.UVData.new(
        freq_array=np.array([1.4e9, 1.5e9]),
        polarization_array=np.array([-1, -2]),
        times=2455000.5 + np.arange(12) / 60,
        telescope=telescope,
        antpairs=list(zip(*np.triu_indices(7, 1), strict=True)),
        do_blt_outer=True,
        empty=True,
    )
    ra, dec, arcsecond = 3.3, 0.7, np.pi / 648_000
    data.phase(ra=ra + 6 * arcsecond / np.cos(dec), dec=dec - 4 * arcsecond, cat_name="source")
    data.data_array[:] = 1
    data.phase(ra=ra, dec=dec, cat_name="centre")
    getattr(data, f"write_{suffix}")(str(tmp_path / f"a.{suffix}"))
    if suffix == "ms":
        with casacore.table(str(tmp_path / "a.ms"), readonly=False, ack=False) as table:
            table.putcell("FLAG_ROW", 30, True)
            table.putcell("DATA", 30, np.full((2, 2), 1e4 + 0j))

    found = ss.read(tmp_path / f"a.{suffix}", cell="1arcsec", size=32, errors="absolute")
    image = ss.reconstruct(found, "dirty").image
    assert np.unravel_index(image.argmax(), image.shape) == (16 - 4, 16 - 6)
    assert found.sky.centre == pytest.approx(np.degrees([ra, dec]))


def test_pyuvdata_reads_what_we_write(pyuvdata, tmp_path, array):
    instrument = ss.Interferometer(np.random.default_rng(0).uniform(-2, 2, (2500, 2)), (48, 48))
    observation = ss.simulate(instrument, truth(), snr=60, seed=0)
    observation.sky = ss.Sky(cell=np.pi / 1_296_000, centre=(150, 60))
    ss.write(tmp_path / "a.uvfits", observation)
    data = pyuvdata.UVData.from_file(tmp_path / "a.uvfits")
    u, v, _ = data.uvw_array.T * data.freq_array / 299_792_458
    assert data.data_array[:, 0, 0] == pytest.approx(array.sky_values(u, v), abs=0.02)
    again = ss.read(tmp_path / "a.uvfits")
    observation.sigma = np.full(2500, observation.sigma)
    same(again, observation)
    ss.write(tmp_path / "a.npz", again)
    assert ss.read(tmp_path / "a.npz").sky == again.sky


@pytest.mark.parametrize(
    ("header", "separator"),
    [
        ("# Columns: u(klambda) v(klambda) imag real sig", " "),
        ("# Columns:\tu[klambda]\tv[klambda]\tIm(V)[Jy]\tRe(V)[Jy]\terrors", "\t"),
        ("# u (klambda), v (klambda), imag (Jy), real (Jy), Isigma (Jy)", " "),
        ("u,v,imag,real,e_Re\nklambda,klambda,Jy,Jy,Jy", ","),
    ],
)
def test_headers_as_programs_write_them(tmp_path, array, direct_sum, header, separator):
    values = array.values[..., 0].ravel()
    rows = np.column_stack(
        [array.u.ravel() / 1e3, array.v.ravel() / 1e3, values.imag, values.real, 0.05 + 0 * values.real]
    )
    np.savetxt(tmp_path / "t.txt", rows, delimiter=separator, header=header, comments="")
    assert chi2(ss.read(tmp_path / "t.txt", **GRID), direct_sum, truth()) == pytest.approx(1, abs=0.06)


def test_rows_that_pandas_flagged_are_dropped_whatever_they_hold(tmp_path, array):
    values, flags = array.values[..., 0].ravel(), np.arange(2800) % 7 == 0
    columns = {
        "u": array.u.ravel(),
        "v": array.v.ravel(),
        "re": np.where(flags, np.nan, values.real),
        "im": values.imag,
    }
    frame = pandas.DataFrame(columns | {"sigma": 0.05, "flag": flags})
    frame.to_csv(tmp_path / "flagged.csv")
    frame[~flags].drop(columns="flag").to_csv(tmp_path / "deleted.csv", index=False)
    same(ss.read(tmp_path / "flagged.csv", **GRID), ss.read(tmp_path / "deleted.csv", **GRID))


@pytest.mark.parametrize(("places", "source", "count"), [([1, 1], None, 2800), ([1, 2], "a#2", 2000)])
def test_sources_of_one_name_are_one_only_in_one_place(uvfits, places, source, count):
    columns = [("ID. NO.", "J", [1, 2]), ("SOURCE", "8A", ["A", "A"]), ("RAEPO", "D", places), ("DECEPO", "D", [3, 3])]
    path = uvfits(parameters={"SOURCE": np.repeat([1, 2], [200, 500])}, extra=[uvfits.table("AIPS SU", columns)])
    assert ss.read(path, source=source, **GRID).instrument.count == count


@pytest.mark.parametrize(
    ("cards", "flux", "unit"), [({"POLCONV": "sum"}, 2, "Jy"), ({"BUNIT": "mJy"}, 1e-3, "Jy"), ({"BUNIT": "K"}, 1, "")]
)
def test_the_flux_follows_the_header(uvfits, direct_sum, cards, flux, unit):
    found = ss.read(uvfits("x.UVDATA", cards=cards), **GRID, errors="absolute")
    assert (chi2(found, direct_sum, truth(flux)), found.sky.unit) == (pytest.approx(1, abs=0.06), unit)
