"""Reading Measurement Sets, through pyuvdata."""

import warnings
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.telescope.visibilities import (
    LIGHT_SPEED,
    Visibilities,
    check_size,
    choose_source,
    from_correlations,
    parallel_hands,
)


def read_measurement_set(path: Path, source: str | None) -> Visibilities:
    """CORRECTED_DATA where there is some, and else DATA."""
    try:
        from casacore.tables import table
        from pyuvdata import UVData
    except ImportError:
        raise InputError("Measurement Sets need pyuvdata: run pip install 'sparsight[ms]'") from None

    with table(str(path), ack=False) as main:
        column = "CORRECTED_DATA" if "CORRECTED_DATA" in main.colnames() else "DATA"
        check_size(main.nrows() * len(main.getcell(column, 0)))
    with warnings.catch_warnings():
        # They concern the antennas' positions and times, which imaging does not use.
        warnings.simplefilter("ignore")
        data = UVData.from_file(
            str(path), file_type="ms", data_column=column, ignore_single_chan=False, run_check=False
        )
    catalogue = data.phase_center_catalog
    number = choose_source({n: catalogue[n]["cat_name"] for n in np.unique(data.phase_center_id_array)}, source)
    centre, auto = catalogue[number], data.ant_1_array == data.ant_2_array
    if centre["cat_type"] != "sidereal":
        raise InputError("it is not phased to a fixed place on the sky: phase it first")
    rows, codes = (data.phase_center_id_array == number) & ~auto, data.polarization_array.tolist()
    places, frame = parallel_hands(codes), centre["cat_frame"].upper()
    return from_correlations(
        data.uvw_array[rows] / LIGHT_SPEED,
        data.freq_array,
        [codes[place] for place in places],
        [data.data_array[rows, :, place] for place in places],
        [np.where(data.flag_array[rows, :, place], 0, data.nsample_array[rows, :, place]) for place in places],
        {
            "centre": (np.degrees(centre["cat_lon"]) % 360, np.degrees(centre["cat_lat"])),
            "frame": frame,
            "equinox": None if frame == "ICRS" else centre.get("cat_epoch"),
            "unit": "Jy",
            "source": centre["cat_name"],
            "telescope": data.telescope.name,
        },
        {"format": "Measurement Set", "column": column, "autocorrelations": int(auto.sum())},
    )
