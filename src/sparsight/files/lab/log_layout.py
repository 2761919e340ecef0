"""Where a log's scans lie: in rows, in columns or end to end, beside whatever times and counters."""

import re
from dataclasses import dataclass, replace

import numpy as np

from sparsight.errors import InputError
from sparsight.files.lab.log_options import LogOptions
from sparsight.files.variables import Misfit
from sparsight.instruments.scan import Scan
from sparsight.settings import suggest

_COUNTER = re.compile(r"(t|n|i|#|no\.?|nr\.?|id|idx|index|frame|scan|.*(time|zeit|temps|elapsed).*|)( ?[\[(].*)?", re.I)
_HALVES = re.compile(r"(pos(itive)?(?![a-z])|plus|\+).*\n.*(neg(ative)?(?![a-z])|minus|-(?!\w))", re.I)
# Fewer readings than this may rise steadily by chance.
_TELLING = 8
# At most this many times and counters come before a scan's readings.
_MARGIN = 3
_LISTED = 12


@dataclass(frozen=True, eq=False)
class Sheet:
    """Numbers as a file holds them, with the names of the columns if it has some."""

    values: np.ndarray
    names: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Scans:
    """`readings` (..., L) in the order of their taking. Those that the last scan did not reach are NaN."""

    readings: np.ndarray
    notes: tuple[str, ...] = ()


def find_scans(sheet: Sheet, scan: Scan, count: int, options: LogOptions) -> Scans:
    """The scans of `count` patterns each. One scan has no leading axis, unless its array gave it one."""
    length, values = scan.scan_length(count), sheet.values
    if values.dtype.kind not in "iuf" or not values.size or not values.ndim:
        raise Misfit(f"the values are {values.dtype} of shape {values.shape}: give real numbers, {length:,} a scan")
    if values.ndim > 2 and (values.shape[-1] == length or (values := values.squeeze()).ndim > 2):
        if values.shape[-1] == length:
            return Scans(values)
        if not (
            scan.paired and values.shape[-2:] == ((2, length / 2) if scan.readings == "blocks" else (length / 2, 2))
        ):
            raise Misfit(f"the values have shape {values.shape}: give {length:,} readings a scan along the last axis")
        return Scans(values.reshape(len(values), length))
    sheet = _chosen(replace(sheet, values=values.reshape(len(values), -1)), options)
    columns, notes = _reading_columns(sheet, _across(sheet, length, options), length, options)

    halves = _names_halves(sheet) or (2 * len(columns) == length and not options.frames)
    if columns.shape[1] == 2 and _names_halves(sheet) and not (scan.paired or options.column):
        raise InputError("its columns are named as positive and negative halves: give --readings interleaved")
    if scan.paired and columns.shape[1] == 2 and halves:
        columns = columns.reshape(-1, 1, order="F" if scan.readings == "blocks" else "C")
    rows, several = len(columns), columns.shape[1] > 1
    whole = rows == length or (rows % length == 0 and scan.readings is not None and not several)
    if not whole and not (options.partial and (rows < length or (not several and scan.readings is not None))):
        raise _wrong_count(columns, scan, count)
    readings = np.pad(columns.T.astype(float), ((0, 0), (0, -rows % length)), constant_values=np.nan).reshape(
        -1, length
    )
    return Scans(readings[0] if len(readings) == 1 else readings, notes)


def find_frames(sheet: Sheet, frames: int, options: LogOptions) -> Scans:
    """`frames` scans of a length that is not known, (frames, L)."""
    values = sheet.values
    if values.ndim > 2 or values.dtype.kind not in "iuf" or not values.ndim:
        if values.ndim and frames in (values.shape[0], values.shape[-1]):
            return Scans(values if len(values) == frames else np.moveaxis(values, -1, 0))
    else:
        sheet = _chosen(replace(sheet, values=values.reshape(len(values), -1)), options)
        rows, width = sheet.values.shape
        as_rows = rows == frames or (rows == frames + 1 and _counts(sheet.values[0]))
        if options.frames == "rows" or (as_rows and not options.frames):
            body = sheet.values[-frames:] if as_rows else sheet.values
            margin = _margin(body, sheet.names, min(_MARGIN, width - 1)) if options.column is None else 0
            if len(body) == frames:
                return Scans(body[:, margin:], _left_out(sheet.names, list(range(margin)), "column"))
        else:
            columns, notes = _reading_columns(sheet, rows == 1, rows, options)
            if columns.shape[1] == frames or (columns.shape[1] == 1 and len(columns) % frames == 0):
                return Scans(columns.T.reshape(frames, -1), notes)
    raise Misfit(
        f"the measurements have shape {values.shape}, and there are {frames:,} images: give one frame for each image"
    )


def steadiness(readings: np.ndarray) -> dict[str, float]:
    """For each way to pair one scan's readings, the scatter of the sums over that of the differences."""
    found = {}
    for mode in ("interleaved", "blocks"):
        plus, minus = (readings[half] for half in Scan(readings=mode).halves(len(readings) // 2))
        if len(plus) >= _TELLING and (spread := np.abs(np.diff(plus - minus)).mean()) > 0:
            found[mode] = float(np.abs(np.diff(plus + minus)).mean() / spread)
    return found


def is_counter(series: np.ndarray) -> bool:
    """Whether it is a time, an index or a sign, and so no detector's readings."""
    series = series[~np.isnan(series)].astype(float)
    if len(series) < _TELLING or series[0] == series[-1] == series[1]:
        return False
    return bool((np.diff(series) >= 0).all() or (series[2:] == series[:-2]).all())


def _counts(series: np.ndarray) -> bool:
    return len(series) > 1 and series[0] in (0, 1) and bool((np.diff(series) == 1).all())


def _chosen(sheet: Sheet, options: LogOptions) -> Sheet:
    asked = options.column if isinstance(options.column, tuple) else (options.column,)
    if options.column is None or asked == ("all",):
        return sheet
    names, places = [name.casefold() for name in sheet.names or ()], []
    for each in map(str, asked):
        bare = [place for place, name in enumerate(names) if each.casefold() in (name, re.split(r" ?[\[(]", name)[0])]
        if len(bare) == 1:
            places += bare
        elif each.isdecimal() and 1 <= int(each) <= sheet.values.shape[1]:
            places.append(int(each) - 1)
        else:
            known = f"{suggest(each, list(sheet.names[:_LISTED]))}, or " if sheet.names else ""
            raise Misfit(
                f"it has {'several columns' if bare else 'no column'} {each!r}: "
                f"{known}give a number from 1 to {sheet.values.shape[1]:,}"
            )
    return Sheet(sheet.values[:, places], sheet.names and tuple(sheet.names[place] for place in places))


def _across(sheet: Sheet, length: int, options: LogOptions) -> bool:
    """Whether scans run along the rows."""
    if options.frames:
        return options.frames == "rows"
    rows, width = sheet.values.shape
    down = rows == length or (rows == length + 1 and _counts(sheet.values[0]))
    along = 0 <= width - length <= _MARGIN and _margin(sheet.values, sheet.names, width - length) == width - length
    if down and along:
        raise InputError(
            f"its {rows:,} rows and {width:,} columns could each be scans: say which are, with --frames rows or "
            "--frames columns"
        )
    return along or (not down and (width > rows or 2 * width == length != 2 * rows))


def _margin(values: np.ndarray, names: tuple[str, ...] | None, most: int) -> int:
    """How many of the first columns, up to `most`, time or number the scans that the rows hold."""
    for place, column in enumerate(values.T[:most].astype(float)):
        named = names is not None and _COUNTER.fullmatch(names[place])
        if not (named or (len(column) > 1 and (np.diff(column) > 0).all())):
            return place
    return most


def _reading_columns(
    sheet: Sheet, across: bool, length: int, options: LogOptions
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The readings, with scans running down the columns, and a note of what was left out."""
    values, names = sheet.values, sheet.names
    notes: tuple[str, ...] = ()
    extra = values.shape[across] - length
    if across:
        if 0 < extra <= _MARGIN and _margin(values, names, extra) == extra:
            values, notes = values[:, extra:], _left_out(names, list(range(extra)), "column")
        values, names = values.T, None
    elif extra == 1 and _counts(values[0]):
        values = values[1:]
    if options.column not in (None, "all", ("all",)) and not across:
        return values, notes

    stems = [re.sub(r"\d+", "", name).casefold() for name in names or ()]
    # A constant beside the readings is a setting, but among numbered columns it is a dark frame.
    settings = [place for place, stem in enumerate(stems) if stems.count(stem) == 1 and np.ptp(values[:, place]) == 0]
    first = values[: max(length, _TELLING)].T
    idle = [place for place, series in enumerate(first) if place in settings or is_counter(series)]
    idle += [
        place
        for place, name in enumerate(names or ())
        if place not in idle and _COUNTER.fullmatch(name) and (np.diff(values[:, place]) >= 0).all()
    ]
    if not (kept := [place for place in range(values.shape[1]) if place not in idle]):
        if not values.any():
            return values, notes
        raise Misfit("it holds only times or counters: give the detector's readings, or name them with --column")
    alike = not names or len({stems[place] for place in kept}) == 1
    if not (alike or options.column or options.frames or (len(kept) == 2 and _names_halves(sheet))):
        listed = ", ".join(repr(names[place]) for place in kept[:_LISTED] if names)
        raise InputError(
            f"several columns could be the readings ({listed}): choose with --column NAME, or give --column all if "
            "each is a scan"
        )
    return values[:, kept], notes + _left_out(names, sorted(idle), "row" if across else "column")


def _names_halves(sheet: Sheet) -> bool:
    """Whether the header names a positive half and then a negative one."""
    return _HALVES.search("\n".join(sheet.names or ())) is not None


def _left_out(names: tuple[str, ...] | None, places: list[int], noun: str) -> tuple[str, ...]:
    labels = [repr(names[place]) if names and names[place] else str(place + 1) for place in places[:_LISTED]]
    return (f"left out {noun} {', '.join(labels)}, as times, counters or settings",) if places else ()


def _wrong_count(columns: np.ndarray, scan: Scan, count: int) -> Misfit:
    found, length = len(columns), scan.scan_length(count)
    parts = [f"{count:,} {'pairs' if scan.paired else 'patterns'}"]
    parts = [f"{scan.blanks:,} blank frames", *parts] if scan.blanks else parts
    repeats = f", each read {scan.repeats} times" if (scan.repeats or 1) > 1 else ""
    if not scan.paired and found % (2 * count) == 0:
        steady = [mode for mode, ratio in steadiness(columns[: 2 * count, 0].astype(float)).items() if ratio < 0.5]
        remedy = (
            f"they look like positive and negative pairs, so give --readings {steady[0]}"
            if steady
            else "if they are positive and negative pairs, give --readings interleaved or --readings blocks; if they "
            "are scans end to end, --readings single"
        )
    elif not scan.paired and found % length == 0 and columns.shape[1] == 1:
        remedy = f"they do not look like pairs; if they are {found // length} scans end to end, give --readings single"
    elif scan.blanks and found == length - scan.blanks * (scan.repeats or 1):
        remedy = "the blank frames seem to be missing, so give --blanks 0"
    elif scan.paired and found == count:
        remedy = "that is one for each pair, so give --readings differences or --readings positive"
    elif found < length:
        remedy = "if the scan stopped early, `reconstruct --partial` gives an image from what there is"
    elif not scan.paired and found > 2 * count and steadiness(columns[-2 * count :, 0]).get("interleaved", 1) < 0.5:
        remedy = f"they look like pairs after blank frames, so give --readings interleaved --blanks {found - 2 * count}"
    else:
        remedy = (
            f"{'' if scan.paired else 'they do not look like pairs; '}check the instrument, state any --blanks or "
            "--repeats, or give `reconstruct` --readings and --partial if the last of several scans stopped early"
        )
    where = f" in each of {columns.shape[1]:,} series" if columns.shape[1] > 1 else ""
    return Misfit(
        f"there are {found:,} readings{where}, but {length:,} were expected for a scan "
        f"({' and '.join(parts)}{repeats}): {remedy}"
    )
