"""The arguments that several workflows share: instruments, models, the readers' options and progress."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sparsight.files.instrument_spec import instrument_files, read_instrument
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.reading import PathLike, reading
from sparsight.files.telescope.settings import VisibilitySettings
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.methods.models import is_name

# An instrument itself, its name, or its TOML file.
InstrumentSource = Instrument | PathLike
# It is called with how much is done, out of how much, and a few words on the present step.
Progress = Callable[[int, int, str], None]


def no_progress(done: int, total: int, status: str) -> None:
    """This is the default callback, which does nothing."""


def as_instrument(source: InstrumentSource) -> Instrument:
    if isinstance(source, str | os.PathLike):
        return read_instrument(source)
    require_instrument(source)
    return source


def model_file(model: object) -> Path | None:
    """The file that a `model` argument names, if it is not the name of shipped weights."""
    return Path(model) if isinstance(model, str | os.PathLike) and not is_name(model) else None


def input_files(instrument: InstrumentSource | None, model: PathLike | None = None) -> list[Path]:
    """The files that an instrument and a model are read from, which no output may overwrite."""
    files = instrument_files(instrument) if isinstance(instrument, str | os.PathLike) else []
    weights = model_file(model)
    return files if weights is None else [*files, weights]


def data_files(path: Path) -> list[Path]:
    """The file of measurements, or the files of a folder of them, which no output may overwrite."""
    with reading(path, "file"):
        return list(path.iterdir()) if path.is_dir() else [path]


def split_options(options: dict[str, Any]) -> tuple[LogOptions, VisibilitySettings, dict[str, Any]]:
    """Sort keywords into those for a detector's log, those for a telescope's file, and the rest."""
    rest = dict(options)
    log = {key: rest.pop(key) for key in LogOptions.model_fields if key in rest}
    sky = {key: rest.pop(key) for key in VisibilitySettings.model_fields if key in rest}
    return LogOptions(**log), VisibilitySettings(**sky), rest
