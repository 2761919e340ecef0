"""sparsight's own observation file: a plain .npz archive that holds its instrument.

Format 1 has `format` (an integer), `instrument` (JSON text), `instrument.<name>` for the instrument's arrays, `values`,
and `sigma`, `flags` and `sky` (JSON text) where there are some. Every later release must go on reading it.
"""

import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sparsight.data.observation import Observation
from sparsight.data.sky import Sky
from sparsight.errors import InputError
from sparsight.files.atomic import atomic_output
from sparsight.files.npy import StoredArray, archive_members, write_header
from sparsight.files.reading import PICKLE_REFUSAL
from sparsight.files.recording import Recording
from sparsight.instruments.identity import instrument_fields
from sparsight.instruments.kinds import build_instrument

FORMAT = 1
_INSTRUMENT = "instrument."


def open_npz(path: Path) -> Recording:
    members = archive_members(path)
    if members.keys() >= {"measurements", "images"}:
        raise InputError("it holds pairs, not an observation: give it to `sparsight train --pairs`")
    if any(name.endswith(".pkl") for name in members):
        raise InputError(f"it is a PyTorch pickle; {PICKLE_REFUSAL}")

    def stored(name: str) -> StoredArray:
        if name not in members:
            raise InputError(
                f"it is not a sparsight observation, as it has no {name!r} among {list(members)[:8]}: write it with "
                "sparsight.write, or save the values alone as .npy and name their instrument"
            )
        return StoredArray.from_archive(path, members[name])

    if (version := stored("format").read().item()) != FORMAT:
        if isinstance(version, int) and version > FORMAT:
            raise InputError(f"its format, {version}, is newer than this release reads ({FORMAT}): upgrade sparsight")
        raise ValueError(f"there is no format {version!r}")
    # Opening every member catches a damaged name in the index, which would pass for a file without sigmas or flags.
    found = {name: stored(name) for name in members}
    fields = json.loads(stored("instrument").read().item())
    arrays = {name.removeprefix(_INSTRUMENT): found[name].read() for name in found if name.startswith(_INSTRUMENT)}
    own, sky = (
        build_instrument(fields | arrays),
        Sky(**json.loads(found["sky"].read().item())) if "sky" in found else None,
    )
    return Recording(path, own, stored("values"), found.get("sigma"), found.get("flags"), sky=sky)


def write_npz(path: Path, shape: tuple[int, ...], parts: Iterable[Observation]) -> None:
    """Write values of `shape` as they arrive. With several parts, sigmas and flags have a row per frame."""
    rest: dict[str, list[np.ndarray]] = {}
    with atomic_output(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        with archive.open("values.npy", "w", force_zip64=True) as file:
            for index, part in enumerate(parts):
                if index == 0:
                    write_header(file, shape, part.values.dtype.str)
                    fields, arrays = instrument_fields(part.instrument)
                file.write(np.ascontiguousarray(part.values).data.cast("B"))
                for name, rows in (("sigma", part.sigma), ("flags", part.flags)):
                    if rows is not None:
                        rest.setdefault(name, []).append(rows)
        members = {"format": np.array(FORMAT), "instrument": np.array(json.dumps(fields))}
        members |= {} if part.sky is None else {"sky": np.array(part.sky.model_dump_json())}
        members |= {_INSTRUMENT + name: array for name, array in arrays.items()}
        members |= {name: rows[0] if len(rows) == 1 else np.concatenate(rows) for name, rows in rest.items()}
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
