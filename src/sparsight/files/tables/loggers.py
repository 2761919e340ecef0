"""What oscilloscopes, meters and LabVIEW write around their numbers is taken out of a table's lines here.

Lines are emptied and never removed, so that they keep their numbers.
"""

import re

from sparsight.errors import InputError
from sparsight.files.tables.dialect import Dialect, Mark, is_number, split
from sparsight.files.tables.layout import is_label

# This is what a meter reports for a reading beyond its range, by the SCPI standard.
OVERLOAD = 9.9e37

LABVIEW_START = "LabVIEW Measurement"
_OVERLOAD_CELL = re.compile(
    r"(?<![^\s,;|\"+-])(∞|(?i:inf|infinity)|OVLD|OL|OVERLOAD|OVERFLOW)(?= *([\t,;|\"\n]|$)| +[-+\d])"
)
_LAST_ROWS = 5


def with_numbers_for_overloads(text: str) -> str:
    """Write each mark for a reading beyond the range as `OVERLOAD`, in a form that has no decimal mark."""
    if any(mark in text for mark in ("∞", "nf", "NF", "OV", "OL")):
        return _OVERLOAD_CELL.sub("99E36", text)
    return text


def without_labview_headers(lines: list[str]) -> tuple[list[str], Mark]:
    """Keep the first row of names and every segment's numbers, without comments. Return the decimal mark too."""
    separator = "," if lines[0].removeprefix(LABVIEW_START).startswith(",") else "\t"
    kept: list[str] = []
    names: list[str] = []
    decimal: Mark = "point"
    in_header = True
    for number, line in enumerate(lines, 1):
        cells = line.rstrip(separator).split(separator)
        if cells == ["Decimal_Separator", ","]:
            decimal = "comma"
        if cells[0] == "X_Value":
            own = [cell for cell in cells if cell != "Comment"]
            if names and own != names:
                raise InputError(f"the segment at line {number} has other channels than the first: save them apart")
            kept.append("" if names else separator.join(own))
            names, in_header = own, False
            continue
        in_header = in_header or cells[0] in ("Channels", "Notes", "Test_Name", "***Start_Special***", LABVIEW_START)
        kept.append("" if in_header else separator.join(cells[: len(names)]))
        if names and cells[0] == "***End_Special***":
            in_header = False
    if not names:
        raise InputError("it is a LabVIEW file with no row of names that starts with X_Value: save it with headers")
    return kept, decimal


def without_side_notes(rows: list[str], dialect: Dialect) -> list[str]:
    """Empty the columns of settings that stand beside the first rows of numbers, as Tektronix writes them.

    Such a block is empty in the last rows, and its first column holds only words.
    """
    last = [dialect.cells(row) for row in rows[-_LAST_ROWS:]]
    empty = [column for column in range(dialect.width) if not any(any(cells[column : column + 1]) for cells in last)]
    if not empty or dialect.separator is None:
        return rows
    table = [split(row, dialect.separator) for row in rows]
    numeric = [cells for cells in table if len(cells) >= dialect.width and is_number(cells[dialect.width - 1])]
    notes: set[int] = set()
    for column in empty:
        filled = [cells[column] for cells in numeric if cells[column]]
        if column - 1 in notes or (filled and all(map(is_label, filled))):
            notes.add(column)
    if not notes:
        return rows
    return [
        dialect.separator.join('""' if column in notes else f'"{cell}"' for column, cell in enumerate(cells))
        for cells in table
    ]
