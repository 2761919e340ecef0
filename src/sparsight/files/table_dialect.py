"""How a text table separates its cells and writes its numbers. What could be read in two ways is refused."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from sparsight.errors import InputError

Mark = Literal["point", "comma"]

# A cell that is meant as a number or a clock time, whatever its decimal mark.
_NUMBER = re.compile(r"[+-]?((\d{1,3}([.,' ]\d{3})+|\d+)([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?(Z| UTC| ?[+-]\d\d:?\d\d)?"
_DATE = (
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4})"
)
_TIME = re.compile(rf"{_DATE}([Tt ]{_CLOCK})?|{_CLOCK}")
_ONE_COMMA = re.compile(r"([+-]?\d+)(?:,(\d+(?:[eE][+-]?\d+)?))?")
# In the order that settles a tie. None stands for runs of blanks.
_SEPARATORS = (";", "\t", "|", ",", None)
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 400, 100_000


class AmbiguousNumbers(InputError):
    """Stating the decimal mark would settle it."""


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_time(cell: str) -> bool:
    return _TIME.fullmatch(cell) is not None


def split(row: str, separator: str | None) -> list[str]:
    """A row's cells, without their quotes and padding."""
    if separator is None:
        row, separator = " ".join(row.split()), " "
    return [cell.strip() for cell in next(csv.reader([row], delimiter=separator, skipinitialspace=True), [])]


@dataclass(frozen=True)
class Dialect:
    """`width` is the usual number of cells in a row, up to its last one that is filled."""

    separator: str | None
    decimal: str
    width: int

    def cells(self, row: str) -> list[str]:
        return _filled(split(row, self.separator))

    def number(self, cell: str) -> float:
        """Raises `ValueError` for what is not a number in this dialect."""
        whole, mark, fraction = cell.partition(self.decimal)
        if re.fullmatch(r"[+-]?[1-9]\d{0,2}([.,' ]\d{3})+", whole):
            whole = re.sub("[.,' ]", "", whole)
        if "." in whole or not is_number(plain := whole + "." * len(mark) + fraction):
            raise ValueError(cell)
        return float(plain)


def find_dialect(rows: list[str], decimal: Mark | None) -> Dialect:
    """The separator is the one that leaves the most digits in cells that are numbers."""
    count = max(2, min(_SAMPLE_ROWS, _SAMPLE_CHARACTERS // len(rows[-1])))
    sample = rows[:: -max(1, len(rows) // count)]
    present = [each for each in _SEPARATORS if each is None or any(each in row for row in sample)]
    tables = {each: _numeric_rows(sample, each) for each in present}
    separator = max(tables, key=lambda each: sum(sum(map(str.isdigit, "".join(row))) for row in _numbers(tables[each])))
    if not tables[separator]:
        raise InputError(f"it holds no rows of numbers (its last line is {rows[-1][:40]!r}): give a table of numbers")
    plain = [row for row in sample if not re.search("[^\\W\\deE]", row)]
    if any("," in row for row in plain) and all(_ONE_COMMA.fullmatch(row.strip()) for row in plain):
        separator = "," if _commas_separate(rows, decimal) else None
        tables[separator] = _numeric_rows(sample, separator)
    cells = [cell for row in _numbers(tables[separator]) for cell in row if is_number(cell)]
    if decimal is None:
        _refuse_thousands(tables[separator])
    mark = {"point": ".", "comma": ","}[decimal] if decimal else _decimal_mark(cells, separator)
    return Dialect(separator, mark, len(tables[separator][0]))


def _refuse_thousands(table: list[list[str]]) -> None:
    """A column such as 512, 6.543 and 12.001 most likely holds whole numbers, with a dot for the thousands."""
    for column in zip(*table, strict=True):
        cells = [cell for cell in column if is_number(cell)]
        marked = [cell for cell in cells if re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", cell)]
        whole = [abs(int(cell)) for cell in cells if re.fullmatch(r"[+-]?\d{1,3}", cell)]
        if marked and max(whole, default=0) >= 10 and len(marked) + len(whole) == len(cells):
            raise AmbiguousNumbers(
                f"the '.' in {marked[0]!r} could be a decimal mark, or set thousands apart: save it with no thousands "
                "marks"
            )


def _filled(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _numbers(table: list[list[str]]) -> list[list[str]]:
    return [[cell for cell in row if is_number(cell) or is_time(cell)] for row in table]


def _numeric_rows(rows: list[str], separator: str | None) -> list[list[str]]:
    """The rows that hold numbers and have the usual width."""
    table = [cells for row in rows if any(map(is_number, cells := _filled(split(row, separator))))]
    widths = Counter(map(len, table))
    usual = max(widths, key=lambda width: (widths[width] * width, width), default=0)
    return [cells for cells in table if len(cells) == usual]


def _commas_separate(rows: list[str], decimal: Mark | None) -> bool:
    """Whether rows such as 12,5 are two whole numbers, and not one number."""
    found = [(place, match) for place, row in enumerate(rows) if (match := _ONE_COMMA.fullmatch(row.strip()))]
    before = [int(match[1]) for _, match in found]
    steps = {after - this for this, after in pairwise(before)}
    if decimal == "comma":
        return False
    if len(before) > 2 and len(steps) == 1 and steps != {0}:
        return True
    if any(match[1] == "-0" or re.match(r"0\d|\d+[eE]", match[2] or "") for _, match in found):
        return False
    if decimal == "point" or (found[0][0] > 0 and len(split(rows[found[0][0] - 1], ",")) == 2):
        return True
    example = next(match[0] for _, match in found if match[2])
    raise AmbiguousNumbers(
        f"{example!r} could be one number with a decimal comma, or two columns: name both columns in a header, or save "
        "it with decimal points"
    )


def _decimal_mark(cells: list[str], separator: str | None) -> str:
    """A mark before exactly three digits may also set thousands apart, so other cells have to settle it."""
    votes: Counter[str] = Counter()
    doubtful: dict[str, str] = {}
    for cell in cells:
        if not (marks := re.findall("[.,]", cell)):
            continue
        if marks.count(marks[-1]) > 1:
            votes["," if marks[-1] == "." else "."] += 1
        elif re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell):
            doubtful.setdefault(marks[0], cell)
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
