"""A dialect is how a text table separates its cells and writes its numbers. What could be read in two ways is refused.

General-purpose sniffers know nothing of decimal marks, and take the comma in `1,5;2,5` for a separator.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from sparsight.errors import InputError

Mark = Literal["point", "comma"]

# These match a cell that is meant as a number, or as a date or a clock time, whatever its decimal mark.
_NUMBER = re.compile(r"[+-]?((\d{1,3}([.,' ]\d{3})+|\d+)([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?(Z| UTC| ?[+-]\d\d:?\d\d)?"
_DATE = (
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4})"
)
_TIME = re.compile(rf"{_DATE}([Tt ]{_CLOCK})?|{_CLOCK}")
# A row such as 12,5 may be one number or two, and the mark in 1.234 may be decimal or set thousands apart.
_ONE_COMMA = re.compile(r"(?P<before>[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+(?=,)))(,(?P<after>\d+([eE][+-]?\d+)?))?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_LETTER = re.compile(r"[^\W\deE]")
# They are listed in the order that settles a tie. None stands for runs of blanks.
_SEPARATORS = (";", "\t", "|", ",", None)
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 400, 100_000


class AmbiguousNumbers(InputError):
    """This refusal would be settled by stating the decimal mark."""


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_time(cell: str) -> bool:
    return _TIME.fullmatch(cell) is not None


def split(row: str, separator: str | None) -> list[str]:
    """Split a row into its cells, without their quotes and padding."""
    if separator is None:
        row, separator = " ".join(row.split()), " "
    return [cell.strip() for cell in next(csv.reader([row], delimiter=separator, skipinitialspace=True), [])]


def _filled_cells(row: str, separator: str | None) -> list[str]:
    cells = split(row, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


@dataclass(frozen=True)
class Dialect:
    """A dialect is a `separator`, a `decimal` mark, and the usual `width` of a row, up to its last filled cell."""

    separator: str | None
    decimal: str
    width: int

    def cells(self, row: str) -> list[str]:
        """Split a row into its cells, up to the last one that is filled."""
        return _filled_cells(row, self.separator)

    def plain_numbers(self, text: str) -> str:
        """Rewrite a text's numbers with decimal points and no thousands marks. A stray mark leaves no number."""
        marks = ".,'".replace(self.decimal, "") + ("" if self.separator is None else " ")
        # A search for one mark is far faster than the full pattern, and most tables have none.
        if any(re.search(rf"[{mark}](?<=\d.)\d{{3}}", text) for mark in marks):
            grouped = rf"(?<![\d.,'])[1-9]\d{{0,2}}([{marks}]\d{{3}})+(?!\d)"
            text = re.sub(grouped, lambda number: re.sub(r"\D", "", number[0]), text)
        return text if self.decimal == "." else text.replace(".", "?").replace(",", ".")


def find_dialect(rows: list[str], decimal: Mark | None) -> Dialect:
    """Find the dialect of a table's rows. The separator is the one that leaves the most digits in whole numbers."""
    sample_size = max(2, min(_SAMPLE_ROWS, _SAMPLE_CHARACTERS // len(rows[-1])))
    sample = rows[:: -max(1, len(rows) // sample_size)]
    present = [each for each in _SEPARATORS if each is None or any(each in row for row in sample)]
    tables = {each: _usual_rows(sample, each) for each in present}
    separator = max(tables, key=lambda each: _digits_in_numbers(tables[each]))
    if not tables[separator]:
        raise InputError(f"it holds no rows of numbers (its last line is {rows[-1][:40]!r}): give a table of numbers")
    wordless = [row.strip() for row in sample if not _LETTER.search(row)]
    if any("," in row for row in wordless) and all(_ONE_COMMA.fullmatch(row) for row in wordless):
        separator = "," if _commas_separate(rows, decimal) else None
    table = tables[separator]
    if decimal is None:
        _refuse_dots_for_thousands(table)
        mark = _decimal_mark([cell for cells in table for cell in cells if is_number(cell)], separator)
    else:
        mark = "." if decimal == "point" else ","
    return Dialect(separator, mark, len(table[0]))


def _usual_rows(rows: list[str], separator: str | None) -> list[list[str]]:
    """Split the rows, and keep those that hold numbers and have the width that most numbers belong to."""
    table = [_filled_cells(row, separator) for row in rows]
    table = [cells for cells in table if any(map(is_number, cells))]
    widths = Counter(len(cells) for cells in table for cell in cells if is_number(cell) or is_time(cell))
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    return [cells for cells in table if len(cells) == usual]


def _digits_in_numbers(table: list[list[str]]) -> int:
    numbers = "".join(cell for cells in table for cell in cells if is_number(cell) or is_time(cell))
    return sum(map(numbers.count, "0123456789"))


def _commas_separate(rows: list[str], decimal: Mark | None) -> bool:
    """Decide whether rows such as 12,5 are two whole numbers, and not one number."""
    if decimal == "comma":
        return False
    matches = [_ONE_COMMA.fullmatch(row.strip()) for row in rows]
    numbers = [match for match in matches if match]
    steps = {second - first for first, second in pairwise(int(each["before"].replace(".", "")) for each in numbers)}
    starts_with_counter = len(numbers) > 2 and len(steps) == 1 and steps != {0}
    if starts_with_counter:
        return True
    # Nobody writes a whole number as -0, 05 or 5e3.
    if any(number["before"] == "-0" or re.match(r"0\d|\d+[eE]", number["after"] or "") for number in numbers):
        return False
    first = matches.index(numbers[0])
    has_two_names = first > 0 and len(split(rows[first - 1], ",")) == 2
    if decimal == "point" or has_two_names:
        return True
    example = next(number[0] for number in numbers if number["after"])
    raise AmbiguousNumbers(
        f"{example!r} could be one number with a decimal comma, or two columns: name both columns in a header, or save "
        "it with decimal points"
    )


def _refuse_dots_for_thousands(table: list[list[str]]) -> None:
    """A column such as 512, 6.543 and 12.001 most likely holds whole numbers, with a dot for the thousands."""
    for column in zip(*table, strict=True):
        numbers = [cell for cell in column if is_number(cell)]
        dotted = [cell for cell in numbers if "." in cell and _MAYBE_THOUSANDS.fullmatch(cell)]
        if not dotted:
            continue
        small = [abs(int(cell)) for cell in numbers if re.fullmatch(r"[+-]?\d{1,3}", cell)]
        if max(small, default=0) >= 10 and len(dotted) + len(small) == len(numbers):
            raise AmbiguousNumbers(
                f"the '.' in {dotted[0]!r} could be a decimal mark, or set thousands apart: save it with no thousands "
                "marks"
            )


def _decimal_mark(numbers: list[str], separator: str | None) -> str:
    """Let the numbers vote. A mark before exactly three digits may also set thousands apart, and so has no vote."""
    votes: Counter[str] = Counter()
    doubtful: dict[str, str] = {}
    for number in numbers:
        marks = re.findall("[.,]", number)
        if not marks:
            continue
        if marks.count(marks[-1]) > 1:
            votes["," if marks[-1] == "." else "."] += 1
        elif _MAYBE_THOUSANDS.fullmatch(number):
            doubtful.setdefault(marks[0], number)
        else:
            votes[marks[-1]] += 1
    if votes:
        return votes.most_common(1)[0][0]
    # Semicolons come with decimal commas, and every other separator with decimal points.
    usual, unusual = (",", ".") if separator == ";" else (".", ",")
    if unusual in doubtful:
        raise AmbiguousNumbers(
            f"the {unusual!r} in {doubtful[unusual]!r} could be a decimal mark, or set thousands apart: save it with "
            "commas between the cells, decimal points and no thousands marks"
        )
    return usual if doubtful else "."
