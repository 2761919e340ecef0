"""A table's layout is where its numbers lie among comments, titles, a header, margins and columns of labels."""

import re

from sparsight.errors import InputError
from sparsight.files.tables.dialect import Dialect, is_number, is_time, split

MISSING = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|null|none|#.+[!?]|#n/a", re.IGNORECASE)
# A spreadsheet's #N/A, #DIV/0! or ##### is a missing value, which must not vanish with its row as a comment.
_SPREADSHEET_ERROR = re.compile(r"\s*#(N/A|[A-Z/0]+[!?]|#+\s*[,;\t]\s*[-\d])")
# Cells such as (1.5), 12- and 0.5 V are meant as numbers, and are no names.
_SPOILT_NUMBER = re.compile(r"\W*\d[\d\W]*|\W*\d+[.,]\d+ ?\S{,3}")
# A word starts with a letter, or is a lone sign, or is a numbered file's name.
_WORD = re.compile(r"[^\W\d]|[+-]$|\d+\.[a-z]{3,4}$")
_SUMMARY = re.compile(r"(totals?|sum|mean|average)\b", re.IGNORECASE)
_UNIT = re.compile(
    r"[\[(].*[\])]|[pnuµmkMG]?(s|V|A|W|Jy|m|Hz|λ|lambda)|counts?|deg|rad|a\.u\."
    r"|(?i:(milli|micro)?(sec(ond)?|volt|amp(ere)?|watt)s?|sequence)"
)
# An oscilloscope's header may go on past the last column, with its time base.
_TIME_BASE = re.compile(r"(?i)start|increment|.*=.*|[-+]?\d\.\d+e[-+]\d+")
# A word such as "columns =" or "data:" may stand before the names.
_INTRODUCTION = re.compile(r"(?i)^((columns|cols|fields)(\s*[:=]\s*|\s+)|\w+: +)")
_LATE_ROWS = 20


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "%")) and not _SPREADSHEET_ERROR.match(line)


def has_text(line: str) -> bool:
    """Tell whether a line holds more than separators, comment marks and rules."""
    return bool(line.strip(' \t,;|"#%-='))


def find_labels(rows: list[str], dialect: Dialect) -> dict[int, set[str]]:
    """Find the columns that hold mostly clock times or words, and no numbers. Each comes with some of its cells.

    Only late rows are looked at, since those are no titles.
    """
    late = [dialect.cells(row) for row in rows[len(rows) // 2 :][-_LATE_ROWS:]]
    late = [cells for cells in late if len(cells) == dialect.width and any(map(is_number, cells))]
    return {
        column: set(cells)
        for column, cells in enumerate(zip(*late, strict=True))
        if not any(map(is_number, cells)) and sum(map(is_label, cells)) > len(cells) / 2
    }


def is_label(cell: str) -> bool:
    """Tell whether a cell is a clock time or a word, and no mark for a missing number."""
    return is_time(cell) or bool(_WORD.match(cell) and not MISSING.fullmatch(cell))


def is_summary(row: str, dialect: Dialect, labels: dict[int, set[str]]) -> bool:
    """Tell whether a row is labelled as a total or a mean."""
    return any(_SUMMARY.match(cell) for column, cell in enumerate(dialect.cells(row)) if column in labels)


def find_margins(rows: list[str], dialect: Dialect) -> set[int]:
    """Find the columns that are empty throughout, as a spreadsheet leaves them."""
    empty = set(range(dialect.width))
    for row in rows:
        empty -= {column for column, cell in enumerate(dialect.cells(row)) if cell}
        if not empty:
            break
    return empty


def find_first_row(rows: list[str], dialect: Dialect, labels: dict[int, set[str]]) -> int:
    """Find where the numbers start. Damaged rows just above count, so as to be refused and not taken for titles."""
    first_damaged = None
    for place, row in enumerate(rows):
        every = dialect.cells(row)
        cells = [cell for column, cell in enumerate(every) if column not in labels]
        has_numbers = any(map(is_number, cells))
        has_label = len(every) > 1 and any(
            is_time(cell) or cell in labels[column] for column, cell in enumerate(every) if column in labels
        )
        is_whole = len(cells) + len(labels) == dialect.width
        if _is_numbered_header(cells) or not (has_numbers or has_label or any(map(_is_spoilt, cells))):
            first_damaged = None
        elif is_whole and has_numbers and all(is_number(cell) for cell in cells if cell):
            return place if first_damaged is None else first_damaged
        elif first_damaged is None and (is_whole or has_label or is_number(cells[0])):
            first_damaged = place
    if first_damaged is None:
        raise InputError("it has a header and no rows of numbers below it: save it again")
    return first_damaged


def _is_spoilt(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell) or (_SPOILT_NUMBER.fullmatch(cell) and not is_time(cell)))


def _is_numbered_header(cells: list[str]) -> bool:
    """Recognise a header such as `time, 1, 2, 3`, or the `, 0, 1, 2` that pandas writes."""
    if len(cells) < 2 or is_number(cells[0]) or is_time(cells[0]):
        return False
    # An oscilloscope lists the channels that are switched on.
    if cells[0].lower() == "x-axis":
        return True
    if cells[1] not in ("0", "1"):
        return False
    return all(cell == str(number) for number, cell in enumerate(cells[1:], int(cells[1])))


def find_header(above: list[str], first_row: str, dialect: Dialect) -> tuple[list[str] | None, list[str] | None]:
    """Find the columns' names, and a row of units below those, in the lines or comments `above` the numbers."""
    found: list[list[str]] = []
    # The last columns may have a name and no values.
    most_cells = len(split(first_row, dialect.separator))
    for line in filter(has_text, reversed(above)):
        fitting = [
            cells
            for cells in _ways_to_split(line, dialect)
            if len(cells) >= dialect.width and all(map(_TIME_BASE.fullmatch, cells[most_cells:]))
        ]
        if fitting:
            found.append(fitting[0][: dialect.width])
            # Units repeat, where names do not.
            filled = [cell for cell in found[-1] if cell]
            if not (all(map(_UNIT.fullmatch, filled)) or (len(found) == 1 and len(set(filled)) < len(filled))):
                break
        elif found or not is_comment(line):
            break
    names = found[-1] if found else None
    units = found[0] if len(found) > 1 else None
    return names, units


def _ways_to_split(line: str, dialect: Dialect) -> list[list[str]]:
    """A header that was typed by hand may separate its names otherwise than the rows do their numbers."""
    text = _INTRODUCTION.sub("", line.strip(" ").lstrip("#% "))
    ways = [dialect.cells(text)]
    if dialect.separator is None and "," in text:
        ways.insert(0, re.split(r"\s*,\s*", text))
    if dialect.separator is None or is_comment(line):
        words_with_units = re.findall(r"\S+(?: [\[(].*?[\])])?", text)
        ways += [words_with_units, re.split(r"\s{2,}|\t", text), [text]]
    return ways
