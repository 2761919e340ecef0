"""Observations are read from files and written to them here. A new format is one module and one row in a table here."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from sparsight.data.observation import Observation
from sparsight.errors import InputError
from sparsight.files.arrays import ARRAY_SUFFIXES, read_arrays
from sparsight.files.atomic import check_output
from sparsight.files.bare_values import open_bare_values
from sparsight.files.images.input import PICTURE_SUFFIXES
from sparsight.files.instrument_spec import read_instrument
from sparsight.files.lab.log_options import NO_OPTIONS, LogOptions
from sparsight.files.npy import archive_members
from sparsight.files.npz import open_npz
from sparsight.files.picture_frames import open_pictures, picture_shape
from sparsight.files.reading import PathLike, as_paths, first_bytes, format_suffix, joint_name, reading
from sparsight.files.recording import Recording
from sparsight.files.tables.reader import TABLE_SUFFIXES
from sparsight.files.telescope.settings import NO_SETTINGS, VisibilitySettings
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.instruments.identity import differences
from sparsight.instruments.interferometer import Interferometric
from sparsight.settings import refuse_unknown

Reader = Callable[[Path, Instrument | None, LogOptions], Recording]

READERS: dict[str, Reader] = {".npz": open_npz}
READERS |= dict.fromkeys((".npy", ".mat", ".tdms", *TABLE_SUFFIXES), open_bare_values)
TELESCOPE_SUFFIXES = (".uvfits", ".uvf", ".uvp", ".oifits", ".fits", ".fit", ".uvh5", ".vis", ".ms")
# A writer takes (path, shape, parts). It is imported on use, since UVFITS needs astropy.
WRITERS = {".npz": "npz:write_npz", ".uvfits": "telescope.uvfits_output:write_uvfits"}


def read(
    path: PathLike | Sequence[PathLike], instrument: Instrument | PathLike | None = None, **options: Any
) -> Observation:
    """Read the observation in a file. Bare values need an `instrument`: an object, "spider" or a TOML file.

    A list of telescopes' files of one pointing makes one observation. Other keywords are those of
    `VisibilitySettings`, for a telescope's file, or of `LogOptions`, for a detector's log.
    """
    if isinstance(instrument, str | os.PathLike):
        instrument = read_instrument(instrument)
    refuse_unknown(options, VisibilitySettings, LogOptions)
    sky = VisibilitySettings(**{key: options.pop(key) for key in VisibilitySettings.model_fields if key in options})
    recording = open_recording(path, instrument, log=LogOptions(**options), sky=sky)
    recording.warn()
    return recording.read()


def open_recording(
    path: PathLike | Sequence[PathLike],
    instrument: Instrument | None = None,
    default: Instrument | None = None,
    log: LogOptions = NO_OPTIONS,
    sky: VisibilitySettings = NO_SETTINGS,
    *,
    facts_only: bool = False,
) -> Recording:
    """Open a file's frames. An `instrument` must agree with the file's own, and `default` serves if it has none.

    Several telescopes' files make one frame. `facts_only` accepts visibilities that could not be imaged as they are.
    """
    paths = as_paths(path)
    name = joint_name(paths)
    with reading(name, "file"):
        if instrument is not None:
            require_instrument(instrument)
        instrument, default = log.applied(instrument), log.applied(default)
    if _are_visibilities(paths, instrument or default, sky):
        from sparsight.files.telescope.opening import open_visibilities

        stated = [key for key in log.stated if key != "decimal"]
        if stated:
            hint = "name its columns with --columns, or" if stated[0] == "column" else "leave it out, or"
            raise InputError(
                f"{name}: it is read as visibilities, so --{stated[0]} does not apply: {hint} name the camera"
            )
        recording = open_visibilities(paths, instrument or default, sky, log.decimal, facts_only=facts_only)
    else:
        with reading(name, f"{format_suffix(name)} file"):
            reader = _reader(name, instrument or default)
            if sky.given:
                raise InputError(
                    f"it is not a telescope's file, so --{sky.given[0].replace('_', '-')} does not apply: leave it out"
                )
            recording = reader(name, instrument or default, log)
    if instrument is None:
        return recording
    with reading(name, "file"):
        if instrument.stands_for(recording.instrument):
            return replace(recording, instrument=instrument)
        found = differences(recording.instrument, instrument)
        if found:
            raise InputError(
                f"its own instrument differs from the one given ({'; '.join(found)}): leave the instrument out"
            )
    return recording


def _are_visibilities(paths: list[Path], instrument: Instrument | None, sky: VisibilitySettings) -> bool:
    """Tell whether the files are a telescope's. Several must be, and must differ."""
    for number, path in enumerate(paths):
        with reading(path, f"{format_suffix(path)} file"):
            if not path.is_dir():
                first_bytes(path)
            if not holds_visibilities(path, instrument, sky):
                if len(paths) == 1:
                    return False
                raise InputError("it is not a telescope's file, and only those are imaged together: give one file")
            if any(map(path.samefile, paths[:number])):
                raise InputError("it is given twice: give each file once")
    return True


def _reader(path: Path, instrument: Instrument | None) -> Callable[..., Recording]:
    takes_pictures = picture_shape(instrument) is not None
    if takes_pictures and path.is_dir():
        return open_pictures
    first_bytes(path)
    suffix = format_suffix(path) if format_suffix(path) in TABLE_SUFFIXES else path.suffix.lower()
    if suffix in READERS:
        return READERS[suffix]
    if suffix not in PICTURE_SUFFIXES:
        known = ", ".join([*READERS, *(PICTURE_SUFFIXES if takes_pictures else TELESCOPE_SUFFIXES)])
        raise InputError(f"its suffix names no format of measurements: give one of {known}")
    if not takes_pictures:
        raise InputError(
            "it is an image, not measurements: make those from it with `sparsight simulate`, or, if it is a blurred or "
            "lensless camera's frame, name that camera with --instrument"
        )
    return open_pictures


def holds_visibilities(path: Path, instrument: Instrument | None, sky: VisibilitySettings = NO_SETTINGS) -> bool:
    """Tell by its name or its first bytes whether a file is a telescope's.

    A text table is, unless an instrument is named that is no interferometer. So is a file of arrays whose columns are
    stated, or one with arrays u and v. A FITS file is, unless the instrument's frames are pictures.
    """
    if path.is_dir():
        return (path / "table.dat").exists() or (path / "visdata").exists()
    suffix = format_suffix(path)
    may_be_table = instrument is None or isinstance(instrument, Interferometric)
    if suffix in TABLE_SUFFIXES:
        return may_be_table and suffix != ".lvm"
    if suffix in ARRAY_SUFFIXES and sky.columns is not None:
        return may_be_table
    if path.suffix.lower() in (".npz", ".mat") and instrument is None:
        first_bytes(path)
        names = {name.lower() for name in (archive_members(path) if suffix == ".npz" else read_arrays(path))}
        return names >= {"u", "v"} or names >= {"uu", "vv"}
    if suffix in READERS or (suffix in PICTURE_SUFFIXES and picture_shape(instrument) is not None):
        return False
    return suffix in (*TELESCOPE_SUFFIXES, ".tar", ".tgz") or (
        path.is_file() and first_bytes(path).startswith(b"SIMPLE")
    )


def write(path: str | os.PathLike[str], observation: Observation) -> None:
    """Write values, sigmas, flags and the instrument to one .npz or .uvfits file, which appears whole or not at all."""
    if not isinstance(observation, Observation):
        raise InputError(f"{path}: this is a {type(observation).__name__}: give an Observation(values, instrument)")
    write_parts(Path(path), observation.values.shape, [observation])


def write_parts(path: Path, shape: tuple[int, ...], parts: Iterable[Observation]) -> None:
    """Write an observation that is made a few frames at a time, and whose values come to `shape`."""
    check_output(path, suffixes=WRITERS)
    resolve_name(f"sparsight.files.{WRITERS[path.suffix.lower()]}")(path, shape, parts)
