"""Measurement Sets are read here, through pyuvdata."""

import warnings
from pathlib import Path

import numpy as np
from scipy.constants import speed_of_light

from sparsight.errors import InputError
from sparsight.files.telescope.visibilities import (
    Hand,
    Visibilities,
    check_size,
    choose_source,
    from_correlations,
    parallel_hands,
)


def read_measurement_set(path: Path, source: str | None) -> Visibilities:
    """Read CORRECTED_DATA where there is some, and else DATA."""
    try:
        from casacore.tables import table
        from pyuvdata import UVData
    except ImportError:
        raise InputError("Measurement Sets need pyuvdata: run pip install 'sparsight[ms]'") from None

    with table(str(path), ack=False) as main:
        column = "CORRECTED_DATA" if "CORRECTED_DATA" in main.colnames() else "DATA"
        check_size(main.nrows() * len(main.getcell(column, 0)))
        # pyuvdata reads FLAG alone.
        times = np.unique(main.getcol("TIME"), return_inverse=True)[1]
        with main.query("FLAG_ROW AND NOT ALL(FLAG)") as flagged:
            spoilt = _samples(times, main.getcol("ANTENNA1"), main.getcol("ANTENNA2"))[list(flagged.rownumbers(main))]
    with warnings.catch_warnings():
        # They concern the antennas' positions and times, which imaging does not use.
        warnings.simplefilter("ignore")
        data = UVData.from_file(
            str(path), file_type="ms", data_column=column, ignore_single_chan=False, run_check=False
        )
    times = np.unique(data.time_array, return_inverse=True)[1]
    data.flag_array[np.isin(_samples(times, data.ant_1_array, data.ant_2_array), spoilt)] = True
    catalogue = data.phase_center_catalog
    present = {n: catalogue[n] for n in np.unique(data.phase_center_id_array)}
    numbers = choose_source(
        {n: (each["cat_name"], (each["cat_lon"], each["cat_lat"])) for n, each in present.items()}, source
    )
    centre, auto = catalogue[numbers[0]], data.ant_1_array == data.ant_2_array
    if centre["cat_type"] != "sidereal":
        raise InputError("it is not phased to a fixed place on the sky: phase it first")
    rows, codes = np.isin(data.phase_center_id_array, numbers) & ~auto, data.polarization_array.tolist()
    weights, frame = np.where(data.flag_array, 0, data.nsample_array), centre["cat_frame"].upper()
    return from_correlations(
        data.uvw_array[rows] / speed_of_light,
        data.freq_array,
        [
            Hand(codes[place], data.data_array[rows, :, place], weights[rows, :, place])
            for place in parallel_hands(codes)
        ],
        sky={
            "centre": (np.degrees(centre["cat_lon"]) % 360, np.degrees(centre["cat_lat"])),
            "frame": frame,
            "equinox": None if frame == "ICRS" else centre.get("cat_epoch"),
            "source": centre["cat_name"],
            "telescope": data.telescope.name,
        },
        facts={"format": "Measurement Set", "column": column, "autocorrelations": int(auto.sum())},
        unit=data.vis_units,
        convention=data.pol_convention,
    )


def _samples(times: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give each time and baseline one number."""
    return (
        (times.astype(np.int64) << 32) + (np.minimum(first, second).astype(np.int64) << 16) + np.maximum(first, second)
    )
