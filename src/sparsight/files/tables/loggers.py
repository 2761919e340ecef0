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
    r"(?i)(?<![^\s,;|\"+-])(∞|inf|infinity|1[.,]#inf0*|o\.?l|ovld|over(load|flo?w|range)?)"
    r"(?= *([\t,;|\"\n]|$)| +[-+\d])"
)
_NUMBER_CELL = re.compile(r"(?<![^\s,;|\"])[-+]?\d")
_LAST_ROWS = 5


def with_numbers_for_overloads(text: str) -> str:
    """Write each mark for a reading beyond the range as `OVERLOAD`, in a form that has no decimal mark."""
    lower_case = text.lower()
    if not any(part in lower_case for part in ("∞", "inf", "ov", "ol", "o.l")):
        return text

    def number(mark: re.Match[str]) -> str:
        start, end = text.rfind("\n", 0, mark.start()) + 1, text.find("\n", mark.end())
        others = text[start : mark.start()] + text[mark.end() : None if end < 0 else end]
        is_heading = re.search(r"\w", others) and not _NUMBER_CELL.search(others)
        return mark[0] if is_heading else "99E36"

    return _OVERLOAD_CELL.sub(number, text)


def without_labview_headers(lines: list[str]) -> tuple[list[str], Mark | None]:
    """Keep the first row of names and every segment's numbers, without comments. Return any stated decimal mark."""
    separator = "," if lines[0].removeprefix(LABVIEW_START).startswith(",") else "\t"
    kept: list[str] = []
    names: list[str] = []
    decimal: Mark | None = None
    in_header = True
    for number, line in enumerate(lines, 1):
        cells = line.rstrip(f"{separator} ").split(separator)
        if cells[0] == "Decimal_Separator":
            decimal = "comma" if cells[1:] == [","] else "point"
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


def find_side_notes(rows: list[str], dialect: Dialect) -> set[int]:
    """Find the columns of settings that stand beside the first rows of numbers, as Tektronix writes them.

    Such a block is empty in the last rows, and its first column holds only words.
    """
    last = [dialect.cells(row) for row in rows[-_LAST_ROWS:]]
    empty = [column for column in range(dialect.width) if not any(any(cells[column : column + 1]) for cells in last)]
    if not empty or dialect.separator is None:
        return set()
    table = [split(row, dialect.separator) for row in rows]
    numeric = [cells for cells in table if len(cells) >= dialect.width and is_number(cells[dialect.width - 1])]
    notes: set[int] = set()
    for column in empty:
        filled = [cells[column] for cells in numeric if cells[column]]
        if column - 1 in notes or (filled and all(map(is_label, filled))):
            notes.add(column)
    return notes


def with_empty_columns(rows: list[str], dialect: Dialect, columns: set[int]) -> list[str]:
    table = (enumerate(split(row, dialect.separator)) for row in rows)
    join = (dialect.separator or " ").join
    return [join('""' if column in columns else f'"{cell}"' for column, cell in cells) for cells in table]
