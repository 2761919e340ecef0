"""Tables of numbers in text files, as people, spreadsheets and loggers save them."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from sparsight.errors import InputError
from sparsight.files.reading import first_bytes
from sparsight.files.table_dialect import Dialect, Mark, find_dialect, is_number, is_time, split
from sparsight.memory import require_memory

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")

_COMMENTS = ("#", "%")
_MISSING = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|null|none|#.+[!?]|#n/a", re.IGNORECASE)
# Such as (1.5), 12- and 0.5 V: meant as a number, and no name.
_SPOILT = re.compile(r"\W*\d[\d\W]*|\W*\d+[.,]\d+ ?\S{,3}")
_WORD = re.compile(r"[^\W\d]|[+-]$|\d+\.[a-z]{3,4}$")
_SUMMARY = re.compile(r"(totals?|sum|mean|average)\b", re.IGNORECASE)
_UNIT = re.compile(r"[\[(].*[\])]|[pnuµmkMG]?(s|V|A|W|Jy|m|Hz|λ|lambda)|counts?|deg|rad|a\.u\.")


@dataclass(frozen=True, eq=False)
class Table:
    """Finite float64 `values` (rows, columns), the header's `names` if any, and each row's line number from 1."""

    names: tuple[str, ...] | None
    values: np.ndarray
    lines: np.ndarray
    # A row of units below the header; the line above the numbers, header or not; and the blank lines among the numbers.
    units: tuple[str, ...] | None = None
    above: str = ""
    gaps: tuple[int, ...] = ()


def read_table(
    path: Path, *, decimal: Mark | None = None, labels: bool = False, ragged: bool = False, flags: bool = False
) -> Table:
    """The numbers below any title and header. Call it within `reading`, which puts the file's name in its refusals.

    With `labels`, columns that hold only clock times or only words are left out. With `ragged`, the last row may stop
    early, and is filled with NaN. With `flags`, true and false are 1 and 0, and missing cells are NaN.
    """
    text = _text(path)
    for word, number in (
        (("true", "1"), ("false", "0")) if flags and re.search("true|false", text, re.IGNORECASE) else ()
    ):
        text = re.sub(rf"\b{word}\b", number, text, flags=re.IGNORECASE)
    every = text.split("\n")
    kept = [place for place, row in enumerate(every) if row.strip(' \t,;|"') and not _is_comment(row)]
    if not kept:
        raise InputError("it holds only comments and empty lines: give a table of numbers")
    rows = [row.partition(" #")[0] if " # " in (row := every[place]) else row for place in kept]
    dialect = find_dialect(rows, decimal)
    skipped = _label_columns(rows, dialect) if labels else set()
    first = _first_row(rows, dialect, skipped)
    headings = _names(every[: kept[first]], rows[first], dialect)
    names, units = headings[-1] if headings else None, headings[0] if headings[1:] else None
    above = next((row for row in reversed(every[: kept[first]]) if row.strip(' \t,;|"#%-=')), "")
    rows, lines = rows[first:], np.array(kept[first:]) + 1

    if any(_SUMMARY.match(_cell(rows[-1], column, dialect)) for column in skipped):
        raise InputError(f"line {lines[-1]} sums up the rows above it: remove that row")
    # A margin of empty columns, as a spreadsheet leaves.
    starts = [dialect.cells(row) for row in (rows[0], rows[-1])]
    skipped |= {
        column
        for column in range(min(map(len, starts)))
        if not any(cells[column] for cells in starts) and not any(_cell(row, column, dialect) for row in rows)
    }
    columns = [column for column in range(dialect.width) if column not in skipped]
    values = _read_plain(rows, dialect, columns)
    if values is None:
        values = _read_cells(rows, lines, dialect, columns, names, ragged, flags)
    names, unit_row = (row and tuple(row[column] for column in columns) for row in (names, units))
    skips = np.flatnonzero(np.diff(lines) > 1)
    gaps = tuple(int(line) + 1 for line in lines[skips] if not _is_comment(every[line]))
    return Table(names, values, lines, unit_row, above, gaps)


def _text(path: Path) -> str:
    if first_bytes(path).startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise InputError("it is a spreadsheet or an archive, not text: save the sheet as CSV")
    require_memory(12 * path.stat().st_size, "reading this table", "split the file, or save it as .npy")
    data = path.read_bytes()
    # Numbers are ASCII, so an unknown code page can only spoil a name.
    text = data.decode(json.detect_encoding(data), errors="replace").rstrip("\0\x1a")
    if "\0" in text:
        raise InputError("it is not text: give a table of numbers, such as a CSV file")
    for old, new in (("\r\n", "\n"), ("\r", "\n"), ("−", "-"), ("\xa0", " "), ("\u202f", " "), ("\ufeff", "")):
        text = text.replace(old, new)
    return text


def _is_comment(row: str) -> bool:
    """A spreadsheet's #N/A is a missing value, which must not vanish with its row."""
    return row.lstrip().startswith(_COMMENTS) and not re.match(r"\s*#(N/A|[A-Z/0]+[!?]|#+\s*[,;\t]\s*[-\d])", row)


def _cell(row: str, column: int, dialect: Dialect) -> str:
    return "".join(dialect.cells(row)[column : column + 1])


def _label_columns(rows: list[str], dialect: Dialect) -> set[int]:
    """Columns with mostly clock times or words in some late rows. A number with a unit is neither."""

    def is_label(cell: str) -> bool:
        return is_time(cell) or bool(_WORD.match(cell) and not _MISSING.fullmatch(cell))

    late = [cells for row in rows[len(rows) // 2 :][-20:] if len(cells := dialect.cells(row)) == dialect.width]
    late = [cells for cells in late if any(map(is_number, cells))]
    return {
        column
        for column, cells in enumerate(zip(*late, strict=True))
        if sum(map(is_label, cells)) > len(cells) / 2 and not any(map(is_number, cells))
    }


def _first_row(rows: list[str], dialect: Dialect, skipped: set[int]) -> int:
    """Where the numbers start. A damaged first row counts, so that it is refused and not taken for a title."""
    first, late = None, [dialect.cells(row) for row in rows[len(rows) // 2 :][-20:]] if skipped else []
    labels = {cells[column] for cells in late for column in skipped if column < len(cells)}
    for place, row in enumerate(rows):
        every = dialect.cells(row)
        cells = [cell for column, cell in enumerate(every) if column not in skipped]
        labelled = len(every) > 1 and any(
            is_time(every[column]) or every[column] in labels for column in skipped if column < len(every)
        )
        numbers = [cell for cell in cells if is_number(cell)]
        whole = len(cells) + len(skipped) == dialect.width
        if whole and numbers and all(is_number(cell) or not cell for cell in cells) and not _numbered(cells):
            return place if first is None else first
        spoilt = any(_MISSING.fullmatch(cell) or (_SPOILT.fullmatch(cell) and not is_time(cell)) for cell in cells)
        if _numbered(cells) or not (numbers or spoilt or labelled):
            first = None
        elif first is None and (whole or labelled or is_number(cells[0])):
            first = place
    if first is None:
        raise InputError("it has a header and no rows of numbers below it: save it again")
    return first


def _numbered(cells: list[str]) -> bool:
    """Whether it is a header such as `time, 1, 2, 3`, or the `, 0, 1, 2` that pandas writes."""
    rest = cells[1:]
    if not rest or rest[0] not in ("0", "1") or is_number(cells[0]) or is_time(cells[0]):
        return False
    return all(cell.isdecimal() for cell in rest) and all(int(b) - int(a) == 1 for a, b in pairwise(rest))


def _names(above: list[str], first: str, dialect: Dialect) -> list[tuple[str, ...]]:
    """Any rows of units and then the header, going up, if they have a cell for each column. They may be comments."""
    found: list[list[str]] = []
    # The last columns may have a name and no values.
    most = len(split(first, dialect.separator))
    for row in (row for row in reversed(above) if row.strip(' \t,;|"#%-=')):
        text = re.sub(r"(?i)^(columns|cols|fields)\s*[:=]\s*", "", row.strip(" ").lstrip("#% "))
        readings = [dialect.cells(text)]
        if dialect.separator is None or _is_comment(row):
            readings.insert(0, re.split(r"\s*,\s*", text) if "," in text and dialect.separator is None else [])
            readings += [re.findall(r"\S+(?: [\[(].*?[\])])?", text), re.split(r"\s{2,}|\t", text), [text]]
        fitting = [cells[: dialect.width] for cells in readings if dialect.width <= len(cells) <= most]
        if not fitting and _is_comment(row) and not found:
            continue
        found += fitting[:1]
        if not fitting or not all(_UNIT.fullmatch(cell) for cell in fitting[0] if cell):
            break
    return [tuple(cells) for cells in found]


def _read_plain(rows: list[str], dialect: Dialect, columns: list[int]) -> np.ndarray | None:
    """The quick way, for rows of plain, finite numbers; None for any others."""
    separator = dialect.separator
    if separator is not None:
        rows = [row.rstrip(separator + " ") for row in rows]
    if dialect.decimal == ",":
        if separator == "," or any("." in row for row in rows):
            return None
        rows = [row.replace(",", ".") for row in rows]
    unread: dict[int | str, Callable[[str], int]] = dict.fromkeys(set(range(dialect.width)) - set(columns), len)
    try:
        values = np.loadtxt(rows, delimiter=separator, comments=None, quotechar='"', ndmin=2, converters=unread)
    except ValueError:
        return None
    return values[:, columns] if values.shape == (len(rows), dialect.width) and np.isfinite(values).all() else None


def _read_cells(
    rows: list[str],
    lines: np.ndarray,
    dialect: Dialect,
    columns: list[int],
    names: tuple[str, ...] | None,
    ragged: bool,
    missing: bool,
) -> np.ndarray:
    """Cell by cell, which finds the first fault."""
    values = np.full((len(rows), len(columns)), np.nan)
    for place, (row, line) in enumerate(zip(rows, lines, strict=True)):
        cells = dialect.cells(row)
        for index, column in enumerate(each for each in columns if each < len(cells)):
            try:
                values[place, index] = number = dialect.number(cells[column])
            except ValueError:
                number = np.nan
            if not np.isfinite(number) and not (missing and (not cells[column] or _MISSING.fullmatch(cells[column]))):
                name = f" ({names[column]})" if names and names[column] else ""
                fault = f"holds {cells[column][:40]!r}, which is no finite number" if cells[column] else "is empty"
                raise InputError(f"line {line}, column {column + 1}{name} {fault}: correct that row, or remove it")
        if len(cells) != dialect.width and not (ragged and place == len(rows) - 1 and len(cells) < dialect.width):
            raise InputError(
                f"line {line} has {len(cells):,} of the {dialect.width:,} cells that other rows have: "
                "correct that row, or remove it"
            )
    return values
