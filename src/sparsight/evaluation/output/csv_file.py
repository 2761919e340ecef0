"""These CSV files keep text as text in a spreadsheet, and leave what is unknown empty."""

import csv
import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from sparsight.errors import visible
from sparsight.files.atomic import atomic_output

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "'", " ")


def write_table(path: Path, table: "pd.DataFrame") -> None:
    rows = table.to_dict("records")
    names = {value for row in rows for value in row.values() if isinstance(value, str)}
    write_csv(path, list(table), rows, names)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], names: Iterable[str]) -> None:
    """Write a header and rows. `names` are the user's texts that the file holds, or that `write_row` will add."""
    # A spreadsheet needs the byte order mark to read UTF-8; ASCII is easier on other readers without it.
    encoding = "utf-8" if all(cell(name).isascii() for name in names) else "utf-8-sig"
    with atomic_output(path) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerow(columns)
        for row in rows:
            write_row(file, row)


def write_row(file: TextIO, row: Mapping[str, Any]) -> None:
    """Text is always quoted, so that a spreadsheet which splits at semicolons keeps a name whole."""
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_field, row.values()))


def cell(name: str) -> str:
    """An apostrophe goes before what a spreadsheet would take for a formula or a number, or would trim."""
    text = visible(name)
    plain = unicodedata.normalize("NFKC", text)
    numeric = not any(char.isalpha() and char not in "eE" for char in plain)
    return f"'{text}" if plain.startswith(_FORMULA_STARTS) or numeric else text


def _field(value: Any) -> Any:
    if isinstance(value, str):
        return cell(value) if value else ""
    if value is None or math.isnan(value):
        return ""
    return int(value) if isinstance(value, bool) else value
