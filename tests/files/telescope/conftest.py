"""A small array that sees two sources, and its files as other libraries write them."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from astropy.io import fits

ARCSECOND = np.pi / 648_000
LIGHT = 299_792_458.0
# Flux in Jy, and arcseconds east and north.
SOURCES = [(2.0, 3.0, 5.0), (0.8, -4.0, 1.0)]


def sky_values(u, v, sources=SOURCES):
    return sum(flux * np.exp(2j * np.pi * ARCSECOND * (u * east + v * north)) for flux, east, north in sources)


@pytest.fixture(scope="session")
def array():
    """Tracks in metres, at two IFs of two channels, with a noise of 0.05 Jy in each part of each hand."""
    generator = np.random.default_rng(0)
    places = generator.normal(0, 9000, (8, 2)) @ [1, 1j]
    first, second = np.triu_indices(8, 1)
    tracks = np.outer(np.exp(1j * np.linspace(0, 1.5, 25)), places[first] - places[second]).ravel()
    hertz = np.array([[1.0e9, 1.05e9], [1.4e9, 1.45e9]])
    u, v = (part[:, None, None] * hertz / LIGHT for part in (tracks.real, tracks.imag))
    noise = 0.05 * (generator.normal(size=(*u.shape, 2, 2)) @ [1, 1j])
    return SimpleNamespace(
        metres=np.stack([tracks.real, tracks.imag, 0 * tracks.real], axis=1),
        baselines=np.tile(256 * (first + 1) + second + 1, 25),
        hertz=hertz,
        u=u,
        v=v,
        values=sky_values(u, v)[..., None] + noise,
        sky_values=sky_values,
    )


@pytest.fixture
def uvfits(array, tmp_path):
    """Writes the array's data with astropy. `edit` changes (rows, IFs, channels, hands, 3) in place."""

    def write(name="source.uvfits", edit=None, parameters=None, cards=None, rows=slice(None), extra=(), scale=1.0):
        data = np.stack([array.values.real, array.values.imag, np.full(array.values.shape, 400.0)], axis=-1)
        if edit is not None:
            edit(data)
        columns = dict(zip(("UU---SIN", "VV---SIN", "WW---SIN"), array.metres.T / LIGHT / scale, strict=True))
        columns |= {"BASELINE": array.baselines} | (parameters or {})
        columns = {key: value[rows] for key, value in columns.items() if value is not None}
        unit = fits.GroupsHDU(fits.GroupData(data[rows, None, None], -32, list(columns.values()), list(columns)))
        axes = [("COMPLEX", 1, 1), ("STOKES", -1, -1), ("FREQ", 1e9, 5e7), ("IF", 1, 1), ("RA", 150, 1), ("DEC", 60, 1)]
        for n, (kind, value, step) in enumerate(axes, 2):
            unit.header.update({f"CTYPE{n}": kind, f"CRVAL{n}": value, f"CDELT{n}": step, f"CRPIX{n}": 1})
        unit.header.update({"OBJECT": "pair", "EQUINOX": 2000.0, "HOLD1": scale, "HOLD2": scale} | (cards or {}))
        bands = [("FRQSEL", "1J", [1]), ("IF FREQ", "2D", [[0, 4e8]]), ("CH WIDTH", "2E", [[5e7, 5e7]])]
        fits.HDUList([unit, table("AIPS FQ", bands), *extra]).writeto(tmp_path / name, overwrite=True)
        # astropy would apply the scales itself.
        content = (tmp_path / name).read_bytes().replace(b"HOLD1 ", b"PSCAL1").replace(b"HOLD2 ", b"PSCAL2")
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    write.table = table
    return write


def table(name, columns, **cards):
    unit = fits.BinTableHDU.from_columns([fits.Column(key, form, array=rows) for key, form, rows in columns], name=name)
    unit.header.update(cards)
    return unit


@pytest.fixture
def oifits(array, tmp_path):
    """The same sky, normalised, in a table for each IF."""

    def write(name="OI_VIS", flagged=False, targets=(1, 1), **cards):
        units = [fits.PrimaryHDU()]
        about = [("TARGET_ID", "I", [1, 2]), ("TARGET", "8A", ["pair", "other"])]
        units.append(table("OI_TARGET", [*about, ("RAEP0", "D", [150, 10]), ("DECEP0", "D", [60, 5])]))
        for band, target in enumerate(targets):
            values, ones = array.values[:, band, :, 0].conj() / 2.8, np.ones((len(array.metres), 2))
            columns = [("TARGET_ID", "I", target * ones[:, 0]), ("FLAG", "2L", flagged & (ones > 0))]
            columns += [("VISAMP", "2D", abs(values)), ("VISAMPERR", "2D", ones * 0.05 / 2.8)]
            columns += [("VISPHI", "2D", np.angle(values, True)), ("VISPHIERR", "2D", np.degrees(0.018 / abs(values)))]
            columns += [("UCOORD", "D", array.metres[:, 0]), ("VCOORD", "D", array.metres[:, 1])]
            units.insert(2, table("OI_WAVELENGTH", [("EFF_WAVE", "D", LIGHT / array.hertz[band])], INSNAME=f"I{band}"))
            units.append(table(name, columns, INSNAME=f"I{band}", **cards))
        fits.HDUList(units).writeto(tmp_path / "star.oifits", overwrite=True)
        return tmp_path / "star.oifits"

    return write


@pytest.fixture
def pyuvdata():
    """Offline, and without its warnings about made-up antennas."""
    from astropy.utils import iers

    with warnings.catch_warnings(), iers.conf.set_temp("auto_download", False):
        warnings.simplefilter("ignore")
        import pyuvdata

        yield pyuvdata


@pytest.fixture
def no_network(monkeypatch):
    """Fails the test if anything looks up a host."""
    asked = []

    def refuse(host, *_, **__):
        asked.append(host)
        raise OSError("no network")

    monkeypatch.setattr("socket.getaddrinfo", refuse)
    yield
    assert not asked
