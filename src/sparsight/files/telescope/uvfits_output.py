"""An observation is written here as UVFITS."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from astropy.io import fits

from sparsight.data.observation import Observation
from sparsight.data.sky import ARCSECOND, Sky
from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output
from sparsight.files.telescope.uvfits import GRID_CARDS
from sparsight.instruments.interferometer import Interferometric
from sparsight.instruments.spider import Spider

# The format needs antennas and times, which an instrument does not have. These stand in for them.
_ANTENNAS, _DATE, _JULIAN_DAY = 64, "2000-01-01", 2451544.5
_EQUATOR = 6_378_137.0
_SINGLE = np.finfo(np.float32)


def write_uvfits(path: Path, shape: tuple[int, ...], parts: Iterable[Observation]) -> None:
    """Write one frame as Stokes I in one channel. Without a `sky`, pixels are a `Spider`'s own, or an arcsecond."""
    if math.prod(shape[:-1]) != 1:
        raise InputError(f"{path}: UVFITS holds one frame, not {math.prod(shape[:-1]):,}: write .npz, or one file each")
    (observation,) = parts
    instrument, sky = observation.instrument, observation.sky or Sky()
    if not isinstance(instrument, Interferometric):
        raise InputError(f"{path}: UVFITS holds visibilities, which this instrument does not take: write .npz")
    cell = sky.cell or (instrument.pixel_size if isinstance(instrument, Spider) else ARCSECOND)
    frequency, centre = float(np.mean(sky.frequencies or 1e9)), sky.centre or (0.0, 0.0)
    u, v = (instrument.uv / (2 * np.pi * cell * np.array([1, -1]))).T / frequency

    first, second = np.triu_indices(_ANTENNAS, 1)
    second_of_day, pair = np.divmod(np.arange(instrument.count), len(first))
    zeros = np.zeros(instrument.count)
    # CASA takes only single precision, in which a date needs two parts.
    names = ["UU", "VV", "WW", "DATE", "DATE", "BASELINE", "INTTIM"]
    baselines = 256 * (first[pair] + 1) + second[pair] + 1
    parameters = [u, v, zeros, zeros + _JULIAN_DAY, second_of_day / 86400, baselines, zeros + 1]
    data = _samples(observation).reshape(-1, 1, 1, 1, 1, 1, 3)
    weights = data[..., 2][data[..., 2] > 0]
    if not _SINGLE.tiny < weights.min() <= weights.max() < _SINGLE.max:
        raise InputError(f"{path}: the weights lie outside the range of float32: use other units, or write .npz")
    groups = fits.GroupsHDU(fits.GroupData(data.astype(np.float32), -32, parameters, names))
    axes = [("COMPLEX", 1), ("STOKES", 1), ("FREQ", frequency), ("IF", 1), ("RA", centre[0]), ("DEC", centre[1])]
    for n, (name, value) in enumerate(axes, 2):
        groups.header.update({f"CTYPE{n}": name, f"CRVAL{n}": float(value), f"CDELT{n}": 1.0, f"CRPIX{n}": 1.0})
    telescope = sky.telescope or instrument.kind.upper()
    groups.header.update(OBJECT=sky.source or "SIMULATED", TELESCOP=telescope, INSTRUME=telescope, BUNIT="JY")
    groups.header.update({"DATE-OBS": _DATE, "RADESYS": sky.frame.lower(), "EPOCH": sky.equinox or 2000.0})
    if observation.sigma is not None:
        groups.header.update(zip(GRID_CARDS, (cell, *instrument.shape), strict=True))
    with atomic_output(path) as temporary:
        fits.HDUList([groups, _antenna_table(telescope, frequency)]).writeto(temporary, overwrite=True)


def _samples(observation: Observation) -> np.ndarray:
    """Return real part, imaginary part and weight, (M, 3). Noise-free data are weighted by their rounding errors."""
    flux = math.sqrt(math.prod(observation.instrument.shape))
    good = np.broadcast_to(True if observation.flags is None else ~observation.flags, observation.values.shape).ravel()
    values = np.where(good, observation.values.ravel(), 0).astype(np.complex128) * flux
    sigma = np.broadcast_to(1.0 if observation.sigma is None else observation.sigma * flux, observation.values.shape)
    # Rounding u and v turns a phase in proportion to the distance from the centre.
    least = _SINGLE.resolution / 10 * max(observation.instrument.shape) * np.abs(values).mean() or 1
    weights = np.where(good, 2 / np.maximum(sigma.ravel(), least) ** 2, 0)
    return np.stack([values.real, values.imag, weights], axis=1)


def _antenna_table(telescope: str, frequency: float) -> fits.BinTableHDU:
    numbers, zeros = np.arange(1, _ANTENNAS + 1), np.zeros(_ANTENNAS)
    columns = [
        ("ANNAME", "8A", [f"A{number}" for number in numbers]),
        ("STABXYZ", "3D", np.outer(numbers, [0, 1, 0])),
        ("NOSTA", "1J", numbers),
        ("MNTSTA", "1J", zeros),
        ("STAXOF", "1E", zeros),
        ("POLTYA", "1A", ["R"] * _ANTENNAS),
        ("POLAA", "1E", zeros),
        ("POLTYB", "1A", ["L"] * _ANTENNAS),
        ("POLAB", "1E", zeros),
    ]
    table = fits.BinTableHDU.from_columns([fits.Column(name, form, array=array) for name, form, array in columns])
    table.header.update(EXTNAME="AIPS AN", EXTVER=1, ARRAYX=_EQUATOR, ARRAYY=0.0, ARRAYZ=0.0, FRAME="ITRF")
    table.header.update(ARRNAM=telescope, FREQ=frequency, RDATE=_DATE, TIMESYS="UTC", XYZHAND="RIGHT", FREQID=1)
    table.header.update(GSTIA0=99.96779, DEGPDY=360.9856, POLARX=0.0, POLARY=0.0, UT1UTC=0.0, DATUTC=0.0)
    table.header.update(NUMORB=0, NO_IF=1, NOPCAL=0, POLTYPE="APPROX")
    return table
