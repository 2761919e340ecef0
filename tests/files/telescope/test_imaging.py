import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS

import sparsight as ss
from sparsight.cli.app import main

GUIDE = (Path(__file__).parents[3] / "docs" / "astronomy.md").read_text()


@pytest.mark.parametrize("grid", [[], ["--cell", "500mas", "--size", "45x52"]])
def test_the_fits_file_puts_each_source_at_its_place_with_its_flux(uvfits, tmp_path, grid):
    assert main(["reconstruct", str(uvfits()), *grid, "-o", str(tmp_path / "sky.fits")]) == 0
    with fits.open(tmp_path / "sky.fits") as found:
        assert [(each.name, each.header.get("BUNIT")) for each in found] == [
            ("PRIMARY", "Jy/pixel"),
            ("RESTORED", "Jy/beam"),
            ("RESIDUAL", "Jy/beam"),
            ("PSF", None),
        ]
        model, restored, residual, psf = (each.data for each in found)
        wcs, centre = WCS(found[0].header), SkyCoord(150, 60, unit="deg", frame="fk5")
        assert WCS(found[1].header).to_header() == wcs.to_header()
        everywhere = wcs.pixel_to_world(*np.indices(model.shape)[::-1])
        for flux, east, north in [(2.0, 3, 5), (0.8, -4, 1)]:
            place = centre.spherical_offsets_by(east * units.arcsec, north * units.arcsec)
            near = everywhere.separation(place) < 2 * units.arcsec
            assert model[near].sum() == pytest.approx(flux, rel=0.03)
            assert restored[near].max() == pytest.approx(flux, rel=0.12)
            middle = (np.indices(model.shape)[::-1] * model * near).sum(axis=(1, 2)) / model[near].sum()
            assert middle == pytest.approx(np.array(wcs.world_to_pixel(place)), abs=0.05)
        assert model.sum() == pytest.approx(2.8, rel=0.05)
        assert psf[len(psf) // 2, psf.shape[1] // 2] == pytest.approx(1, abs=1e-4)
        assert np.abs(residual).max() < 0.03


@pytest.mark.parametrize("angle", [-60, 0, 25, 80])
def test_the_beam_of_gaussian_coverage_is_its_transform(angle):
    turn = np.radians(angle)
    # The beam's major axis, as (column, row): east is to the left.
    along, across = np.array([-np.sin(turn), np.cos(turn)]), np.array([np.cos(turn), np.sin(turn)])
    uv = np.random.default_rng(0).normal(size=(8000, 2)) @ np.stack([along / 6, across / 2])
    point = ss.Observation(np.full(8000, 1 / 48, complex), ss.Interferometer(uv, (48, 48)))
    model = np.zeros((48, 48))
    model[24, 24] = 1
    image = ss.restore(point, model, robust=5)
    assert image.beam[:2] == pytest.approx((6 * 2.355, 2 * 2.355), rel=0.03)
    assert image.beam.angle == pytest.approx(angle, abs=1.5)
    assert image.restored == pytest.approx(image.psf, abs=0.04)


def test_a_dirty_image_is_in_flux_per_beam(uvfits, tmp_path):
    options = ["--cell", "0.5arcsec", "--size", "32", "--method", "dirty", "-o", str(tmp_path / "d.fits")]
    assert main(["reconstruct", str(uvfits()), *options]) == 0
    image, header = fits.getdata(tmp_path / "d.fits", header=True)
    assert (header["BUNIT"], image[16 + 10, 16 - 6]) == ("Jy/beam", pytest.approx(2, rel=0.1))
    assert main(["reconstruct", str(uvfits()), *options[:-1], str(tmp_path / "d.npy")]) == 0
    assert np.load(tmp_path / "d.npy") == pytest.approx(image)


def test_uncalibrated_phases_are_not_presented_as_converged(uvfits, array, tmp_path, capsys):
    def edit(data):
        turns = np.exp(1j * np.random.default_rng(0).uniform(0, 7, 3000))[array.baselines]
        turned = (data[..., 0] + 1j * data[..., 1]) * turns[:, None, None, None]
        data[..., 0], data[..., 1] = turned.real, turned.imag

    arguments = ["reconstruct", str(uvfits(edit=edit)), "--size", "48", "--json", "-o", str(tmp_path / "x.npy")]
    assert main(arguments) == 3
    out, error = capsys.readouterr()
    assert json.loads(out)["converged"] is False
    assert "no image that fits" in error


def test_inspect_counts_flags_and_suggests_a_pixel(uvfits, array, capsys):
    def edit(data):
        data[:5, ..., 2] = 0

    assert main(["inspect", str(uvfits("a.fits", edit=edit)), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["visibilities"], facts["flagged"], facts["channels"], facts["ifs"]) == (2780, 20, 4, 2)
    fringe = 648_000_000 / np.pi / np.hypot(array.u, array.v).max()
    assert fringe / 6 < float(facts["suggested_cell"].removesuffix(" mas")) <= fringe / 4


def test_the_guide_runs(uvfits, array, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uvfits()
    values = array.values[:, 1, 0, 0]
    np.savetxt("table.txt", np.column_stack([array.metres[:, :2], values.real, -values.imag, np.ones(700)]))
    fits.writeto("model.fits", np.pad(np.ones((3, 3)), ((5, 24), (20, 9))))
    np.save("uv.npy", np.random.default_rng(0).normal(0, 0.6, (500, 2)))
    Path("array.toml").write_text('kind = "interferometer"\nuv = "uv.npy"\nshape = [32, 32]')
    for line in "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)).splitlines():
        assert main(shlex.split(line)[1:]) == 0, line
    assert fits.getdata("again.fits") == pytest.approx(fits.getdata("model.fits"), abs=0.5)
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], names := {})
    assert names["image"].model.sum() == pytest.approx(2.8, rel=0.05)


@pytest.mark.parametrize(("flux", "noise"), [(1, 0.1), (1, 0.5), (0, 0.1)])
def test_noise_does_not_become_flux(flux, noise):
    generator = np.random.default_rng(0)
    array = ss.Interferometer(generator.normal(0, 0.5, (600, 2)), (128, 128))
    values = flux + noise * generator.normal(size=(600, 2)) @ [1, 1j]
    result = ss.reconstruct(ss.Observation(values / 128, array, noise * 2**0.5 / 128))
    assert result.image.sum() == pytest.approx(flux, abs=0.5 * noise)


def test_scrambled_phases_in_one_hand_are_not_taken_for_noise(uvfits, tmp_path):
    def edit(data):
        turned = (data[..., 0] + 1j * data[..., 1]) * np.exp(
            1j * np.random.default_rng(0).uniform(0, 7, (700, 2, 2, 1))
        )
        data[..., 0], data[..., 1], data[..., 1, 2] = turned.real, turned.imag, 0

    assert main(["reconstruct", str(uvfits(edit=edit)), "--size", "48", "-o", str(tmp_path / "x.npy")]) == 3
