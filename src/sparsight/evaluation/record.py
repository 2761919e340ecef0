"""The output folder of a comparison, and the record in it from which a run carries on.

The record is JSON lines: a plan, then a line for each finished row. The CSV file is never read back, so nothing that a
spreadsheet does to it can change a result.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sparsight.errors import InputError
from sparsight.evaluation.names import level_name
from sparsight.evaluation.table import Place, Table, write_row
from sparsight.files.atomic import atomic_output, check_output, output_folder, writing
from sparsight.files.reading import reading

_REMEDY = "choose another folder, or replace them with --overwrite"


@dataclass(frozen=True)
class Plan:
    """What a row depends on. `images` maps names to digests of pixels, and `methods` the entries' keys to labels."""

    conditions: dict[str, Any]
    images: dict[str, str]
    levels: list[float]
    methods: dict[str, str]

    def lacks(self, earlier: "Plan") -> list[str]:
        """What an earlier plan had and this one has not, in words. With nothing, its rows all belong in this one."""
        found = [
            f"another {name}" if isinstance(value, dict) else f"{name} {value}"
            for name, value in earlier.conditions.items()
            if self.conditions.get(name) != value
        ]
        if gone := [name for name, digest in earlier.images.items() if self.images.get(name) != digest]:
            found.append(f"images that are changed or left out now ({len(gone):,}, the first {gone[0]})")
        found += [
            f"a noise level that is left out now ({level_name(snr)})"
            for snr in earlier.levels
            if snr not in self.levels
        ]
        for key, label in earlier.methods.items():
            if key not in self.methods:
                found.append(
                    f"{label} with other weights or settings"
                    if label in self.methods.values()
                    else f"{label}, which is left out now"
                )
        return found


class Folder:
    """The three files of a comparison."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self.csv, self.report, self.record = (path / name for name in ("scores.csv", "report.html", "record.jsonl"))

    @contextmanager
    def claim(self, inputs: Sequence[Path]) -> Iterator[None]:
        """Make the folder, check that its files may be written, and keep other runs out of it."""
        with output_folder(self.path):
            for path in (self.csv, self.report, self.record):
                check_output(path, inputs)
            lock = FileLock(self.path / ".evaluate.lock", blocking=False)
            with writing(self.path):
                try:
                    lock.acquire()
                except Timeout:
                    raise InputError(
                        f"{self.path}: another run is writing there: wait, or choose another folder"
                    ) from None
            try:
                yield
            finally:
                lock.release()
                if not self.record.exists():
                    Path(lock.lock_file).unlink(missing_ok=True)

    def check(self, plan: Plan) -> None:
        """Refuse a folder whose results `plan` would mix with or destroy."""
        if self._overwrite:
            return
        if not self.record.exists():
            if found := [path.name for path in (self.csv, self.report) if path.exists()]:
                raise InputError(f"{self.path}: it holds results without a record ({', '.join(found)}): {_REMEDY}")
            return
        try:
            with reading(self.record, "record"), self.record.open("rb") as file:
                lacking = plan.lacks(Plan(**json.loads(file.readline())))
        except InputError:
            raise InputError(f"{self.path}: the record of its results cannot be read: {_REMEDY}") from None
        if lacking:
            raise InputError(f"{self.path}: it holds results for {'; '.join(lacking)}: {_REMEDY}")

    @contextmanager
    def keeping(self, plan: Plan, table: Table, keys: Sequence[str]) -> Iterator[Callable[[Place], None]]:
        """Fill `table`, whose methods have these `keys`, from the record. Call what this yields on each new row."""
        self.check(plan)
        if self.record.exists() and not self._overwrite:
            with self.record.open("rb") as lines:
                _restore(lines, table, keys)

        def line(row: dict[str, Any]) -> str:
            return json.dumps(row | {"key": keys[table.labels.index(row["method"])]}) + "\n"

        with writing(self.report):
            # An earlier report must not stand beside newer rows.
            if self._overwrite or not table.done.all():
                self.report.resolve().unlink(missing_ok=True)
        with atomic_output(self.record) as temporary, temporary.open("w") as file:
            file.write(json.dumps(asdict(plan)) + "\n")
            file.writelines(line(row) for row in table.rows())
        with table.appending(self.csv) as csv, writing(self.record), self.record.open("a", buffering=1) as record:

            def keep(place: Place) -> None:
                record.write(line(row := table.row(place)))
                write_row(csv, row)

            yield keep


def _restore(lines: Iterable[bytes], table: Table, keys: Sequence[str]) -> None:
    """A line that a kill or a full disk cut short is passed over, so its row is done again."""
    images = {name: index for index, name in enumerate(table.images)}
    for line in lines:
        try:
            row = json.loads(line)
            for method in (index for index, key in enumerate(keys) if key == row["key"]):
                table.put((images[row["image"]], table.levels.index(row["snr"]), method), row)
        except (ValueError, KeyError, TypeError):
            continue
