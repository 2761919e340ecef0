"""A log's scans are found here: in rows, in columns or end to end, beside whatever times and counters it has."""

import re
from dataclasses import dataclass, replace

import numpy as np

from sparsight.errors import InputError
from sparsight.files.arrays import Misfit
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.lab.pair_sums import unsteadiness
from sparsight.instruments.scan import Scan
from sparsight.settings import suggest

_COUNTER_NAME = re.compile(
    r"(t|n|i|#|no\.?|nr\.?|id|idx|index|frame|scan|.*(time|zeit|temps|elapsed).*|)( ?[\[(].*)?", re.IGNORECASE
)
# These are the names of an instrument's inputs, without their numbers.
_CHANNEL_STEM = re.compile(r"(c|ch|chan(nel)?|kanal|(.*/)?ai|in(put)?|adc)[ _]?v?( ?[\[(].*)?")
_HALVES_NAMES = re.compile(r"(pos(itive)?(?![a-z])|plus|\+).*\n.*(neg(ative)?(?![a-z])|minus|-(?!\w))", re.IGNORECASE)
# Fewer readings than this may rise steadily by chance.
_SHORTEST_COUNTER = 8
# At most this many times and counters come before the readings of a scan that is a row.
_MOST_COUNTERS = 3
_MOST_LISTED = 12


@dataclass(frozen=True, eq=False)
class Sheet:
    """A sheet is numbers as a file holds them, with the names of the columns if it has some.

    `has_channels` says that an instrument wrote it, whose columns are its inputs and so are seldom all scans.
    """

    values: np.ndarray
    names: tuple[str, ...] | None = None
    has_channels: bool = False


@dataclass(frozen=True, eq=False)
class Scans:
    """Scans are `readings` (..., L) in the order of their taking. Those that the last one did not reach are NaN."""

    readings: np.ndarray
    notes: tuple[str, ...] = ()


def find_scans(sheet: Sheet, scan: Scan, count: int, options: LogOptions) -> Scans:
    """Find the scans of `count` patterns each. One scan has no leading axis, unless its array gave it one."""
    length, values = scan.scan_length(count), sheet.values
    if values.dtype.kind not in "iuf" or not values.size or not values.ndim:
        raise Misfit(f"the values are {values.dtype} of shape {values.shape}: give real numbers, {length:,} a scan")
    if values.ndim > 2 and values.shape[-1] != length:
        values = values.squeeze()
    if values.ndim > 2:
        return _stacked_scans(values, scan, length)

    sheet = _chosen_columns(replace(sheet, values=values.reshape(len(values), -1)), options)
    series, notes = _series_of_readings(sheet, _scans_are_rows(sheet, length, options), length, options)
    if series.shape[1] == 2:
        if _names_halves(sheet) and not (scan.paired or options.column):
            raise InputError("its columns are named as positive and negative halves: give --readings interleaved")
        has_row_per_pair = 2 * len(series) == length and not options.frames
        if scan.paired and (_names_halves(sheet) or has_row_per_pair):
            series = series.reshape(-1, 1, order="F" if scan.readings == "blocks" else "C")

    # Unless the kind of reading is stated, a series of twice a scan's length could just as well be pairs.
    may_be_end_to_end = series.shape[1] == 1 and scan.readings is not None
    shortfall = -len(series) % length
    if (len(series) > length and not may_be_end_to_end) or (shortfall and not options.partial):
        raise _wrong_count(series, scan, count)
    readings = np.pad(series.T.astype(float), ((0, 0), (0, shortfall)), constant_values=np.nan).reshape(-1, length)
    return Scans(readings[0] if len(readings) == 1 else readings, notes)


def _stacked_scans(values: np.ndarray, scan: Scan, length: int) -> Scans:
    """An array of three axes or more has its scans along the last one, or else an axis for the two halves."""
    if values.shape[-1] == length:
        return Scans(values)
    halves_apart = (2, length / 2) if scan.readings == "blocks" else (length / 2, 2)
    if scan.paired and values.shape[-2:] == halves_apart:
        return Scans(values.reshape(*values.shape[:-2], length))
    raise Misfit(f"the values have shape {values.shape}: give {length:,} readings a scan along the last axis")


def find_frames(sheet: Sheet, frames: int, options: LogOptions) -> Scans:
    """Find `frames` scans of a length that is not known, as (frames, L)."""
    values = sheet.values
    misfit = Misfit(
        f"the measurements have shape {values.shape}, and there are {frames:,} images: give one frame for each image"
    )
    if not values.ndim:
        raise misfit
    if values.ndim > 2 or values.dtype.kind not in "iuf":
        if frames not in (values.shape[0], values.shape[-1]):
            raise misfit
        return Scans(values if len(values) == frames else np.moveaxis(values, -1, 0))

    sheet = _chosen_columns(replace(sheet, values=values.reshape(len(values), -1)), options)
    rows = _below_numbered_header(sheet.values, frames)
    if len(rows) == frames and options.frames != "columns":
        most = min(_MOST_COUNTERS, rows.shape[1] - 1) if options.column is None else 0
        counters = _leading_counters(Sheet(rows, sheet.names), most)
        return Scans(rows[:, counters:], _left_out(sheet.names, list(range(counters)), "column"))
    if options.frames != "rows":
        height = len(sheet.values)
        series, notes = _series_of_readings(sheet, height == 1, height, options)
        if series.shape[1] == frames or (series.shape[1] == 1 and len(series) % frames == 0):
            return Scans(series.T.reshape(frames, -1), notes)
    raise misfit


def is_counter(series: np.ndarray) -> bool:
    """Tell whether a series only rises or alternates, as a time, an index or a sign does and no detector's readings."""
    series = series[~np.isnan(series)].astype(float)
    if len(series) < _SHORTEST_COUNTER or series[0] == series[-1] == series[1]:
        return False
    return bool((np.diff(series) >= 0).all() or (series[2:] == series[:-2]).all())


def _below_numbered_header(values: np.ndarray, rows: int) -> np.ndarray:
    """Drop a first row such as 0, 1, 2, if there is one row more than is expected."""
    top = values[0]
    is_header = len(values) == rows + 1 and len(top) > 1 and top[0] in (0, 1) and (np.diff(top) == 1).all()
    return values[1:] if is_header else values


def _chosen_columns(sheet: Sheet, options: LogOptions) -> Sheet:
    if not options.named_columns:
        return sheet
    places = [_column_place(sheet, wanted) for wanted in options.named_columns]
    return Sheet(sheet.values[:, places], sheet.names and tuple(sheet.names[place] for place in places))


def _column_place(sheet: Sheet, wanted: str) -> int:
    """Find a column by its name, with or without its unit, or else by its number from 1."""
    names = [name.casefold() for name in sheet.names or ()]
    places = [place for place, name in enumerate(names) if wanted.casefold() in (name, re.split(r" ?[\[(]", name)[0])]
    if len(places) == 1:
        return places[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= sheet.values.shape[1]:
        return int(wanted) - 1
    known = f"{suggest(wanted, list(sheet.names[:_MOST_LISTED]))}, or " if sheet.names else ""
    raise Misfit(
        f"it has {'several columns' if places else 'no column'} {wanted!r}: "
        f"{known}give a number from 1 to {sheet.values.shape[1]:,}"
    )


def _scans_are_rows(sheet: Sheet, length: int, options: LogOptions) -> bool:
    if options.frames:
        return options.frames == "rows"
    height, width = sheet.values.shape
    columns_fit = len(_below_numbered_header(sheet.values, length)) == length
    rows_fit = _rows_fit(sheet, length)
    if columns_fit and rows_fit:
        raise InputError(
            f"its {height:,} rows and {width:,} columns could each be scans: say which are, with --frames rows or "
            "--frames columns"
        )
    if columns_fit or rows_fit:
        return rows_fit
    # Scans that stop early or follow one another run along the longer side, and two halves may be a row each.
    return width > height or 2 * width == length != 2 * height


def _rows_fit(sheet: Sheet, length: int) -> bool:
    """Tell whether each row is one scan, perhaps after a few times and counters."""
    extra = sheet.values.shape[1] - length
    return 0 <= extra <= _MOST_COUNTERS and _leading_counters(sheet, extra) == extra


def _leading_counters(sheet: Sheet, most: int) -> int:
    """Count the first columns, up to `most`, that time or number the scans that the rows hold."""
    for place, column in enumerate(sheet.values.T[:most].astype(float)):
        is_named_so = sheet.names is not None and _COUNTER_NAME.fullmatch(sheet.names[place])
        rises = len(column) > 1 and (np.diff(column) > 0).all()
        if not (is_named_so or rises):
            return place
    return most


def _series_of_readings(
    sheet: Sheet, in_rows: bool, length: int, options: LogOptions
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the readings with a column for each series, and notes of what was left out."""
    notes: tuple[str, ...] = ()
    if in_rows:
        counters = sheet.values.shape[1] - length if _rows_fit(sheet, length) else 0
        notes = _left_out(sheet.names, list(range(counters)), "column")
        values, names = sheet.values[:, counters:].T, None
    else:
        values, names = _below_numbered_header(sheet.values, length), sheet.names
        if options.named_columns:
            _refuse_time_axis(values, options)
            return values, notes

    idle = _idle_columns(Sheet(values, names), length)
    kept = [place for place in range(values.shape[1]) if place not in idle]
    if not kept:
        if not values.any():
            return values, notes
        raise Misfit("it holds only times or counters: give the detector's readings, or name them with --column")
    stems = {_stem(names[place]) for place in kept} if names else set()
    are_channels = sheet.has_channels or any(map(_CHANNEL_STEM.fullmatch, stems))
    if not in_rows and len(kept) > 1 and (len(stems) > 1 or are_channels):
        are_halves = len(kept) == 2 and _names_halves(sheet)
        if not (are_halves or options.column or options.frames):
            raise InputError(
                f"several columns could be the readings ({_labels(names, kept)}): choose with --column "
                f"{'NAME' if names else 'NUMBER'}, or give --column all if each is a scan"
            )
    return values[:, kept], notes + _left_out(names, sorted(idle), "row" if in_rows else "column")


def _refuse_time_axis(values: np.ndarray, options: LogOptions) -> None:
    """A column that was picked by its number is the wrong one if it rises in even steps."""
    for wanted, column in zip(options.named_columns, values.T, strict=True):
        steps = np.diff(column.astype(float))
        if wanted.isdecimal() and len(steps) >= _SHORTEST_COUNTER and np.ptp(steps) < 0.01 * steps.min():
            raise InputError(f"column {wanted} rises in even steps, as a time does: give --column the detector's")


def _idle_columns(sheet: Sheet, length: int) -> set[int]:
    """Find the columns that are times, counters or settings."""
    first_scan = sheet.values[: max(length, _SHORTEST_COUNTER)]
    idle = {place for place, series in enumerate(first_scan.T) if is_counter(series)}
    stems = [_stem(name) for name in sheet.names or ()]
    for place, name in enumerate(sheet.names or ()):
        column = sheet.values[:, place]
        # A constant beside the readings is a setting, but among numbered columns it is a dark frame.
        is_setting = np.ptp(column) == 0 and stems.count(stems[place]) == 1
        if is_setting or name == "X_Value" or (_COUNTER_NAME.fullmatch(name) and (np.diff(column) >= 0).all()):
            idle.add(place)
    return idle


def _stem(name: str) -> str:
    """Drop a name's digits, so that scan1 and scan2 are alike."""
    return re.sub(r"\d+", "", name).casefold()


def _names_halves(sheet: Sheet) -> bool:
    """Tell whether the header names a positive half and then a negative one."""
    return _HALVES_NAMES.search("\n".join(sheet.names or ())) is not None


def _labels(names: tuple[str, ...] | None, places: list[int]) -> str:
    """List columns by their names, or else by their numbers from 1."""
    return ", ".join(
        repr(names[place]) if names and names[place] else str(place + 1) for place in places[:_MOST_LISTED]
    )


def _left_out(names: tuple[str, ...] | None, places: list[int], noun: str) -> tuple[str, ...]:
    return (f"left out {noun} {_labels(names, places)}, as times, counters or settings",) if places else ()


def _wrong_count(series: np.ndarray, scan: Scan, count: int) -> Misfit:
    where = f" in each of {series.shape[1]:,} series" if series.shape[1] > 1 else ""
    blanks = f"{scan.blanks:,} blank frames and " if scan.blanks else ""
    repeats = f", each read {scan.repeats} times" if (scan.repeats or 1) > 1 else ""
    return Misfit(
        f"there are {len(series):,} readings{where}, but {scan.scan_length(count):,} were expected for a scan "
        f"({blanks}{count:,} {'pairs' if scan.paired else 'patterns'}{repeats}): {_remedy(series, scan, count)}"
    )


def _remedy(series: np.ndarray, scan: Scan, count: int) -> str:
    """Suggest the option that would explain a wrong number of readings."""
    found, length, readings = len(series), scan.scan_length(count), series[:, 0].astype(float)
    if not scan.paired and found % (2 * count) == 0:
        for pairing, ratio in unsteadiness(readings[: 2 * count]).items():
            if ratio < 0.5:
                return f"they look like positive and negative pairs, so give --readings {pairing}"
        return (
            "if they are positive and negative pairs, give --readings interleaved or --readings blocks; if they are "
            "scans end to end, --readings single"
        )
    if not scan.paired and found % length == 0 and series.shape[1] == 1:
        return f"they do not look like pairs; if they are {found // length} scans end to end, give --readings single"
    if scan.blanks and found == length - scan.blanks * (scan.repeats or 1):
        return "the blank frames seem to be missing, so give --blanks 0"
    if scan.paired and found == count:
        return "that is one for each pair, so give --readings differences or --readings positive"
    if found < length:
        return "if the scan stopped early, `reconstruct --partial` gives an image from what there is"
    if not scan.paired and found > 2 * count and unsteadiness(readings[-2 * count :]).get("interleaved", 1) < 0.5:
        return f"they look like pairs after blank frames, so give --readings interleaved --blanks {found - 2 * count}"
    return (
        f"{'' if scan.paired else 'they do not look like pairs; '}check the instrument, state any --blanks or "
        "--repeats, or give `reconstruct` --readings and --partial if the last of several scans stopped early"
    )
