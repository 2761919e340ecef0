"""UVH5 files and MIRIAD data sets are read here, through pyuvdata."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.constants import speed_of_light

from sparsight.errors import InputError
from sparsight.files.reading import decoding, import_extra
from sparsight.files.telescope.visibilities import (
    Hand,
    Visibilities,
    check_size,
    choose_source,
    from_correlations,
    parallel_hands,
)
from sparsight.memory import require_memory

_FRAMES = ("ICRS", "FK5", "FK4")


def read_uvdata(path: Path, source: str | None) -> Visibilities:
    """Read one phase centre's cross-correlations as Stokes I. A folder is MIRIAD's, and a file is UVH5."""
    name, stored = ("MIRIAD", path / "visdata") if path.is_dir() else ("UVH5", path)
    require_memory(4 * stored.stat().st_size, "reading these visibilities", "average in time or frequency")
    # Its warnings concern the antennas' positions and times, which imaging does not use.
    with warnings.catch_warnings(action="ignore"), _offline():
        pyuvdata = import_extra("pyuvdata", "uvdata", f"{name} files")
        with decoding(OSError):
            data = pyuvdata.UVData.from_file(str(path), file_type=name.lower(), run_check=False)
    check_size(data.Nblts * data.Nfreqs)
    catalogue = data.phase_center_catalog
    present = {number: catalogue[number] for number in np.unique(data.phase_center_id_array)}
    if any(each["cat_type"] in ("unprojected", "driftscan") for each in present.values()):
        raise InputError("it is not phased to a fixed place on the sky: phase it first, as UVData.phase does")
    places = {number: (each["cat_name"], str((each["cat_lon"], each["cat_lat"]))) for number, each in present.items()}
    numbers = choose_source(places, source)
    centre, is_auto = catalogue[numbers[0]], data.ant_1_array == data.ant_2_array
    sky, frame = {"source": centre["cat_name"], "telescope": data.telescope.name}, centre["cat_frame"].upper()
    if centre["cat_type"] == "sidereal" and frame in _FRAMES:
        sky["centre"] = (np.degrees(centre["cat_lon"]) % 360, np.degrees(centre["cat_lat"]))
        sky |= {"frame": frame, "equinox": None if frame == "ICRS" else centre.get("cat_epoch")}
    rows, codes = np.isin(data.phase_center_id_array, numbers) & ~is_auto, data.polarization_array.tolist()
    weights = np.where(data.flag_array, 0, data.nsample_array)
    return from_correlations(
        data.uvw_array[rows] / speed_of_light,
        data.freq_array,
        [Hand(codes[n], data.data_array[rows, :, n], weights[rows, :, n]) for n in parallel_hands(codes)],
        sky=sky,
        facts={"format": name, "autocorrelations": int(is_auto.sum())},
        unit=data.vis_units,
        convention=data.pol_convention,
    )


@contextmanager
def _offline() -> Iterator[None]:
    """Keep astropy from the network. The Earth's orientation comes from its own tables, and it knows no sites."""
    from unittest.mock import patch

    from astropy.coordinates import EarthLocation
    from astropy.utils import data, iers

    with (
        data.conf.set_temp("allow_internet", False),
        iers.conf.set_temp("auto_download", False),
        iers.conf.set_temp("auto_max_age", None),
        iers.conf.set_temp("iers_degraded_accuracy", "ignore"),
        # pyuvdata asks for this list even where the file gives the telescope's place, and no setting stops it.
        patch.object(EarthLocation, "get_site_names", list),
    ):
        yield
