"""Tables of numbers are read here from text files, as people, spreadsheets and loggers save them."""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.reading import decoding, first_bytes, open_unpacked
from sparsight.files.tables import layout, loggers
from sparsight.files.tables.dialect import Dialect, Mark, find_dialect, is_number
from sparsight.memory import require_memory

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".lvm")

_PLAIN_CHARACTERS = {"\r\n": "\n", "\r": "\n", "−": "-", "\xa0": " ", "\u202f": " ", "\ufeff": ""}
_SPREADSHEET_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
# This takes the place of any separator for parsing, since no cell holds it.
_DELIMITER = "\x01"
_PART = 2**24
_TRAILING = _DELIMITER + " \t"


@dataclass(frozen=True, eq=False)
class Table:
    """A table is float64 `values` (rows, columns), the header's `names` if any, and each row's line number from 1.

    `units` is a row of units below the header. `preamble` is the lines of text above the numbers, header or not, and
    `gaps` are the numbers of the empty lines among them. `has_channels` says that an instrument wrote it, whose columns
    are its inputs.
    """

    names: tuple[str, ...] | None
    values: np.ndarray
    lines: np.ndarray
    units: tuple[str, ...] | None = None
    preamble: tuple[str, ...] = ()
    gaps: tuple[int, ...] = ()
    has_channels: bool = False


def read_table(
    path: Path,
    *,
    decimal: Mark | None = None,
    labels: bool = False,
    ragged: bool = False,
    flags: bool = False,
    overloads: bool = False,
) -> Table:
    """Read the numbers below any title and header. Call it within `reading`, which names the file in refusals.

    With `labels`, columns that hold only clock times or only words are left out. With `ragged`, the last row may stop
    early, and is filled with NaN. With `flags`, true and false are 1 and 0, and missing cells are NaN. With
    `overloads`, marks such as ∞ are `loggers.OVERLOAD`.
    """
    text = _decode(path)
    if overloads:
        text = loggers.with_numbers_for_overloads(text)
    lines = (_with_numbers_for_truth(text) if flags else text).split("\n")
    is_labview = text.startswith(loggers.LABVIEW_START)
    if is_labview:
        lines, stated = loggers.without_labview_headers(lines)
        decimal = stated or decimal
    places = [place for place, line in enumerate(lines) if line.strip(' \t,;|"') and not layout.is_comment(line)]
    if not places:
        raise InputError("it holds only comments and empty lines: give a table of numbers")
    rows = [lines[place] for place in places]
    if " # " in text:
        rows = [row.partition(" # ")[0] for row in rows]

    dialect = find_dialect(rows, decimal)
    side_notes = loggers.find_side_notes(rows, dialect)
    if side_notes:
        rows = loggers.with_empty_columns(rows, dialect, side_notes)
    label_columns = layout.find_labels(rows, dialect) if labels else {}
    first = layout.find_first_row(rows, dialect, label_columns)
    above, rows, line_numbers = lines[: places[first]], rows[first:], np.array(places[first:]) + 1
    names, units = layout.find_header(above, rows[0], dialect)
    if layout.is_summary(rows[-1], dialect, label_columns):
        raise InputError(f"line {line_numbers[-1]} sums up the rows above it: remove that row")
    columns = sorted(set(range(dialect.width)) - set(label_columns) - layout.find_margins(rows, dialect))

    body = _Body(rows, dialect, columns, ragged, flags)
    try:
        values = body.parse()
    except ValueError as error:
        raise next(body.faults(line_numbers, names), error) from None
    before_skips = line_numbers[np.flatnonzero(np.diff(line_numbers) > 1)].tolist()
    # An oscilloscope may name its channels by bare numbers, above their units.
    is_numbered = units is not None and any(name.isdecimal() for name in names or ())
    return Table(
        names=None if names is None else tuple(names[column] for column in columns),
        values=values,
        lines=line_numbers,
        units=None if units is None else tuple(units[column] for column in columns),
        preamble=tuple(filter(layout.has_text, above)),
        gaps=tuple(number + 1 for number in before_skips if not layout.is_comment(lines[number])),
        has_channels=is_labview or is_numbered or bool(side_notes),
    )


def _decode(path: Path) -> str:
    if first_bytes(path).startswith(_SPREADSHEET_STARTS):
        raise InputError("it is a spreadsheet or an archive, not text: save the sheet as CSV")
    data = bytearray()
    # A compressed file's size shows only as it is unpacked.
    with open_unpacked(path) as file, decoding():
        while part := file.read(_PART):
            data += part
            require_memory(
                12 * max(len(data), path.stat().st_size), "reading this table", "split the file, or save it as .npy"
            )
    # This tells UTF-8, 16 and 32 apart. Numbers are ASCII, so an unknown code page can only spoil a name.
    text = data.decode(json.detect_encoding(data), errors="replace").rstrip("\0\x1a")
    if "\0" in text:
        raise InputError("it is not text: give a table of numbers, such as a CSV file")
    for special, plain in _PLAIN_CHARACTERS.items():
        text = text.replace(special, plain)
    return text


def _with_numbers_for_truth(text: str) -> str:
    lower_case = text.lower()
    for word, number in (("true", "1"), ("false", "0")):
        if word in lower_case:
            text = re.sub(rf"\b{word}\b", number, text, flags=re.IGNORECASE)
    return text


@dataclass(frozen=True)
class _Body:
    """The body is a table's rows of numbers, of which `columns` are wanted."""

    rows: list[str]
    dialect: Dialect
    columns: list[int]
    may_stop_early: bool
    may_miss_cells: bool

    def parse(self) -> np.ndarray:
        """Parse all the rows at once. A `ValueError` says that they have `faults`."""
        width = self.dialect.width
        delimiter = None if self.dialect.separator is None else _DELIMITER
        reached = len(self.dialect.cells(self.rows[-1])) if self.may_stop_early else width
        text = self._plain_text() + f"{delimiter or ' '}nan" * (width - reached)
        # Unwanted columns are given a converter that takes any text, so that the rows' widths are still checked.
        unwanted: dict[int | str, Callable[[str], int]] = dict.fromkeys(set(range(width)) - set(self.columns), len)
        values = np.loadtxt(
            text.split("\n"), delimiter=delimiter, comments=None, quotechar='"', ndmin=2, converters=unwanted
        )
        if values.shape != (len(self.rows), width):
            raise ValueError("its rows differ in length")
        is_complete = np.isfinite(values[:-1]).all() and np.isfinite(values[-1, :reached]).all()
        if not (is_complete or self.may_miss_cells):
            raise ValueError("some of its numbers are not finite")
        return values[:, self.columns]

    def _plain_text(self) -> str:
        """Rewrite the rows in the one dialect that NumPy reads."""
        separator = self.dialect.separator
        text = "\n".join(self.rows)
        if separator is not None:
            # Every other piece lies outside quotes, where a comma separates and is no decimal mark.
            pieces = text.split('"')
            pieces[::2] = [piece.replace(separator, _DELIMITER) for piece in pieces[::2]]
            text = "".join(pieces)
            if any(end + "\n" in text or text.endswith(end) for end in _TRAILING):
                text = "\n".join(row.rstrip(_TRAILING) for row in text.split("\n"))
        text = self.dialect.plain_numbers(text)
        return _with_nan_for_missing(text) if self.may_miss_cells else text

    def faults(self, line_numbers: np.ndarray, names: list[str] | None) -> Iterator[InputError]:
        """Describe each cell that is no number, and each row that has too few or too many."""
        width, remedy = self.dialect.width, "correct that row, or remove it"
        for row, line in zip(self.rows, line_numbers, strict=True):
            cells = self.dialect.cells(row)
            for column in self.columns:
                if column < len(cells) and not self._is_valid(cells[column]):
                    name = f" ({names[column]})" if names and names[column] else ""
                    fault = f"holds {cells[column][:40]!r}, which is no finite number" if cells[column] else "is empty"
                    yield InputError(f"line {line}, column {column + 1}{name} {fault}: {remedy}")
            stops_early = self.may_stop_early and line == line_numbers[-1] and len(cells) < width
            if len(cells) != width and not stops_early:
                yield InputError(
                    f"line {line} has {len(cells):,} of the {width:,} cells that other rows have: {remedy}"
                )

    def _is_valid(self, cell: str) -> bool:
        if self.may_miss_cells and (not cell or layout.MISSING.fullmatch(cell)):
            return True
        plain = self.dialect.plain_numbers(cell)
        try:
            return is_number(plain) and math.isfinite(float(plain))
        except ValueError:
            return False


def _with_nan_for_missing(text: str) -> str:
    text = text.lower()
    if "n" in text or "#" in text:
        text = re.sub(rf"#[^\s{_DELIMITER}]+|\b(n/?a|null|none)\b", "nan", text)
    if _DELIMITER in text:
        text = re.sub(rf"{_DELIMITER} *(?={_DELIMITER})", f"{_DELIMITER}nan", text)
        text = re.sub(rf"\n *(?={_DELIMITER})", "\nnan", f"\n{text}")[1:]
    return text
