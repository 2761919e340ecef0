"""National Instruments' TDMS files are read here, through npTDMS."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.lab.scans import Sheet
from sparsight.files.reading import Damaged, first_bytes, import_extra
from sparsight.memory import require_memory


def read_tdms(path: Path, options: LogOptions) -> Sheet:
    """Read the scaled channels of numbers as columns. A name that several groups have becomes GROUP/NAME."""
    nptdms = import_extra("nptdms", "tdms", "TDMS files")
    # It would print its own warnings beside ours.
    nptdms.log.log_manager.set_level(logging.ERROR)
    if not first_bytes(path).startswith(b"TDSm"):
        raise Damaged("it does not start as TDMS files do")
    require_memory(12 * path.stat().st_size, "reading this TDMS file", "split the file")
    file = nptdms.TdmsFile.read(path)
    if file.file_status.incomplete_final_segment and not options.partial:
        raise InputError("it ends in the middle of a segment: copy it again, or give --partial if the scan stopped")
    found = [each for group in file.groups() for each in group.channels() if len(each) and each.dtype.kind in "iuf"]
    if not found:
        raise InputError("it has no channel of numbers: save the detector's readings")
    uses = Counter(each.name for each in found)
    channels = {each.name if uses[each.name] == 1 else f"{each.group_name}/{each.name}": each for each in found}

    if len({len(each) for each in found}) > 1:
        wanted = [name.casefold() for name in options.named_columns]
        listed = ", ".join(f"{name!r} {len(each):,}" for name, each in channels.items())
        channels = {name: each for name, each in channels.items() if name.casefold() in wanted}
        if len({len(each) for each in channels.values()}) != 1:
            raise InputError(f"its channels differ in length ({listed}): choose with --column NAME")
    return Sheet(np.column_stack([each[:] for each in channels.values()]), tuple(channels), has_channels=True)
