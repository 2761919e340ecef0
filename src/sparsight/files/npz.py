"""sparsight's own observation file is a plain .npz archive that holds its instrument.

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
from sparsight.files.bare_values import open_bare_values
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.npy import StoredArray, archive_members, write_header
from sparsight.files.reading import PICKLE_REFUSAL, Damaged, decoding
from sparsight.files.recording import Recording
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import instrument_fields
from sparsight.instruments.kinds import build_instrument

FORMAT = 1
_INSTRUMENT = "instrument."


def open_npz(path: Path, instrument: Instrument | None, options: LogOptions) -> Recording:
    """Open an observation file. Any other archive is bare values, like a MATLAB file, if there is an instrument."""
    members = archive_members(path)
    is_pickle = any(name.endswith(".pkl") for name in members)
    is_observation = "values" in members and ("format" in members or "instrument" in members)
    if instrument is not None and not (is_observation or is_pickle):
        return open_bare_values(path, instrument, options)
    options.allow_only()
    if members.keys() >= {"measurements", "images"}:
        raise InputError("it holds pairs, not an observation: give it to `sparsight train --pairs`")
    if is_pickle:
        raise InputError(f"it is a PyTorch pickle; {PICKLE_REFUSAL}")

    def stored(name: str) -> StoredArray:
        if name not in members:
            raise InputError(
                f"it is not a sparsight observation, as it has no {name!r} among {list(members)[:8]}: write it with "
                "sparsight.write, or save the values alone as .npy and name their instrument"
            )
        return StoredArray.from_archive(path, members[name])

    version = stored("format").read().item()
    if version != FORMAT:
        if isinstance(version, int) and version > FORMAT:
            raise InputError(f"its format, {version}, is newer than this release reads ({FORMAT}): upgrade sparsight")
        raise Damaged(f"there is no format {version!r}")
    # Opening every member catches a damaged name in the index, which would pass for a file without sigmas or flags.
    found = {name: stored(name) for name in members}
    with decoding():
        fields = json.loads(stored("instrument").read().item())
        place = json.loads(found["sky"].read().item()) if "sky" in found else None
    arrays = {name.removeprefix(_INSTRUMENT): found[name].read() for name in found if name.startswith(_INSTRUMENT)}
    own = build_instrument(fields | arrays)
    sky = None if place is None else Sky(**place)
    return Recording(path, own, stored("values"), found.get("sigma"), found.get("flags"), sky=sky)


def write_npz(path: Path, shape: tuple[int, ...], parts: Iterable[Observation]) -> None:
    """Write values of `shape` as they arrive, and then the instrument, the sigmas and the flags."""
    sigmas, flags = [], []
    part_shapes: list[tuple[int, ...]] = []
    with atomic_output(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        with archive.open("values.npy", "w", force_zip64=True) as file:
            for part in parts:
                if not part_shapes:
                    write_header(file, shape, part.values.dtype.str)
                file.write(np.ascontiguousarray(part.values).data.cast("B"))
                sigmas.append(part.sigma)
                flags.append(part.flags)
                part_shapes.append(part.values.shape)
        fields, arrays = instrument_fields(part.instrument)
        members = {
            "format": FORMAT,
            "instrument": json.dumps(fields),
            "sky": None if part.sky is None else part.sky.model_dump_json(),
            **{_INSTRUMENT + name: array for name, array in arrays.items()},
            "sigma": _joined(sigmas, part_shapes),
            "flags": _joined(flags, part_shapes),
        }
        for name, member in members.items():
            if member is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.lib.format.write_array(file, np.asarray(member), allow_pickle=False)


def _joined(arrays: list[np.ndarray | None], part_shapes: list[tuple[int, ...]]) -> np.ndarray | None:
    """Join the parts' sigmas or flags, with a row for each frame. A part without flags has none set."""
    given = [array for array in arrays if array is not None]
    if len(arrays) == 1 or not given:
        return arrays[0]
    width = max(np.atleast_1d(array).shape[-1] for array in given)
    rows = [
        np.broadcast_to(False if array is None else array, (*shape[:-1], width))
        for array, shape in zip(arrays, part_shapes, strict=True)
    ]
    return np.concatenate(rows)
