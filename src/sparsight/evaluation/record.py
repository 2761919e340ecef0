"""The output folder of `evaluate` holds a record, from which an interrupted run carries on.

The record is JSON lines: a plan, then a line for each finished row. The CSV file is never read back, so nothing that a
spreadsheet does to it can change a result.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from sparsight.errors import InputError
from sparsight.evaluation.output.csv_file import write_csv, write_row
from sparsight.evaluation.output.wording import level_name
from sparsight.evaluation.score_table import COLUMNS, Row
from sparsight.files.atomic import atomic_output, check_output, exclusive, output_folder, writing
from sparsight.files.reading import reading

# A row's image, noise level and method.
RowKey = tuple[str, float, str]

_REMEDY = "choose another folder, or replace them with --overwrite"


def row_key(row: Row) -> RowKey:
    return row["image"], row["snr"], row["method"]


@dataclass(frozen=True)
class Plan:
    """A plan lists the rows of a run and what they depend on.

    `images` maps names to digests of pixels. `methods` maps labels to digests of weights and settings, or to None for
    a user's function, whose rows are never kept.
    """

    conditions: dict[str, Any]
    images: dict[str, str]
    levels: list[float]
    methods: dict[str, str | None]

    def rows(self) -> list[RowKey]:
        return list(product(self.images, self.levels, self.methods))

    def method_key(self, label: str) -> str:
        """What the record calls a method, so that a new label loses no rows."""
        return self.methods[label] or f"the function {label}"

    def as_recorded(self) -> dict[str, Any]:
        return vars(self) | {"methods": {self.method_key(label): label for label in self.methods}}

    def lacks(self, earlier: Mapping[str, Any]) -> list[str]:
        """Say what a recorded plan had and this one has not. If that is nothing, its rows all belong in this one."""
        found = []
        for name, value in earlier["conditions"].items():
            if self.conditions.get(name) != value:
                found.append(f"another {name}" if isinstance(value, dict) else f"{name} {value}")
        if gone := [name for name, digest in earlier["images"].items() if self.images.get(name) != digest]:
            found.append(f"images that are changed or left out now ({len(gone):,}, the first {gone[0]})")
        for snr in earlier["levels"]:
            if snr not in self.levels:
                found.append(f"a noise level that is left out now ({level_name(snr)})")
        for key, label in earlier["methods"].items():
            if key not in map(self.method_key, self.methods):
                cause = " with other weights or settings" if label in self.methods else ", which is left out now"
                found.append(label + cause)
        return found


class OutputFolder:
    """The output folder holds three files: the scores, the report and the record."""

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        self.path, self._overwrite = path, overwrite
        self.csv, self.report, self.record = (path / name for name in ("scores.csv", "report.html", "record.jsonl"))
        self.lock = path / ".evaluate.lock"

    @contextmanager
    def claim(self, inputs: Sequence[Path]) -> Iterator[None]:
        """Make the folder, check that its files may be written, and keep other runs out of it."""
        with output_folder(self.path):
            for path in (self.csv, self.report, self.record):
                check_output(path, inputs)
            with exclusive(self.path, self.lock):
                yield

    def finished_rows(self, plan: Plan) -> dict[RowKey, Row]:
        """Read the rows of `plan` that an earlier run finished. Refuse results that it would mix with or destroy."""
        if self._overwrite:
            return {}
        if not self.record.exists():
            if found := [path.name for path in (self.csv, self.report) if path.exists()]:
                raise InputError(f"{self.path}: it holds results without a record ({', '.join(found)}): {_REMEDY}")
            return {}
        try:
            with reading(self.record, "record"):
                first, *lines = self.record.read_bytes().splitlines()
                lacking = plan.lacks(json.loads(first))
        except InputError:
            raise InputError(f"{self.path}: the record of its results cannot be read: {_REMEDY}") from None
        if lacking:
            raise InputError(f"{self.path}: it holds results for {'; '.join(lacking)}: {_REMEDY}")

        recorded = {}
        for line in lines:
            try:
                row = json.loads(line)
                recorded[row["image"], row["snr"], row["key"]] = {column: row[column] for column in COLUMNS}
            except (ValueError, KeyError, TypeError):
                # A kill or a full disk cut this line short, so its row is done again.
                continue
        return {
            (image, snr, label): recorded[image, snr, plan.methods[label]] | {"method": label}
            for image, snr, label in plan.rows()
            if (image, snr, plan.methods[label]) in recorded
        }

    @contextmanager
    def appending(self, plan: Plan, finished: Sequence[Row]) -> Iterator[Callable[[Row], None]]:
        """Start the record and the CSV file with the `finished` rows. Call what this yields on each new row."""

        def line(row: Row) -> str:
            return json.dumps(row | {"key": plan.method_key(row["method"])}) + "\n"

        def append(row: Row) -> None:
            record.write(line(row))
            write_row(table, row)

        # An earlier report must not stand beside newer rows.
        if len(finished) < len(plan.rows()):
            with writing(self.report):
                self.report.resolve().unlink(missing_ok=True)
        with atomic_output(self.record) as temporary, temporary.open("w") as file:
            file.write(json.dumps(plan.as_recorded()) + "\n")
            file.writelines(map(line, finished))
        self.write_scores(plan, finished)
        with (
            writing(self.path),
            self.csv.open("a", buffering=1, encoding="utf-8", newline="") as table,
            self.record.open("a", buffering=1) as record,
        ):
            yield append

    def write_scores(self, plan: Plan, rows: Sequence[Row]) -> None:
        write_csv(self.csv, COLUMNS, rows, names=[*plan.images, *plan.methods])
