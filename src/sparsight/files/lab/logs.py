"""Detector logs in any format: the one table or array of a file that holds the scans."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.lab.log_layout import Scans, Sheet, is_counter
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.table_dialect import AmbiguousNumbers
from sparsight.files.tables import TABLE_SUFFIXES, read_table
from sparsight.files.variables import ARRAY_SUFFIXES, Misfit, choose_variable, read_variables

LOG_SUFFIXES = (*ARRAY_SUFFIXES, *TABLE_SUFFIXES)


def read_log(path: Path, options: LogOptions, find: Callable[[Sheet], Scans]) -> Scans:
    """What `find` makes of the file's table, or of the one array that it does not refuse as a `Misfit`."""
    if path.suffix.lower() not in LOG_SUFFIXES:
        raise InputError(f"its suffix names no format of measurements: give one of {', '.join(LOG_SUFFIXES)}")
    if path.suffix.lower() in TABLE_SUFFIXES:
        if options.variable is not None:
            raise InputError("a text table has columns, not variables: give --column in place of --variable")
        try:
            table = read_table(path, decimal=options.decimal, labels=True, ragged=options.partial)
        except AmbiguousNumbers as error:
            raise InputError(f"{error}; or give --decimal comma or --decimal point") from None
        # Otherwise the count of the readings shows whether an empty line stands for a missing one.
        if options.partial and table.values.shape[1] == 1 and 0 < len(table.gaps) < len(table.values) / 2:
            raise InputError(f"line {table.gaps[0]:,} is empty, and may be a lost reading: fill it in, or remove it")
        if options.partial and table.values.shape[1] == 1 and re.search(r"\d[.,]\d", table.above.partition("#")[0]):
            raise InputError(f"{table.above.strip()[:40]!r} may be a spoilt first reading: correct it, or remove it")
        return find(Sheet(table.values, table.names))

    def fit(array: np.ndarray) -> Scans:
        if len(variables) > 1 and options.variable is None and array.ndim == 1 and is_counter(array.real):
            raise Misfit("there are only times or counters: give the detector's readings")
        return find(Sheet(array))

    variables = read_variables(path)
    name, scans = choose_variable(variables, options.variable, fit, "with --variable NAME")
    return replace(scans, notes=(f"read the variable {name!r}", *scans.notes)) if len(variables) > 1 else scans
