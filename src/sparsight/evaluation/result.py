"""What a comparison returns."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from sparsight.evaluation.names import level_name
from sparsight.evaluation.statistics import Difference, Summary, compare, summarise
from sparsight.evaluation.table import Table
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import instrument_fields
from sparsight.methods.table import find_method


@dataclass(frozen=True)
class Setup:
    """A compared method. `setup_seconds` includes its first frame, and `training` is its model's record, or None."""

    label: str
    method: str
    settings: dict[str, Any]
    setup_seconds: float
    training: dict[str, Any] | None

    @property
    def learned(self) -> bool:
        return find_method(self.method).learned


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`kept` counts the rows that an earlier run had finished, and `notes` are warnings about the run as a whole."""

    table: Table
    methods: list[Setup]
    instrument: Instrument
    seed: int
    sigma_given: bool
    device: str
    command: str
    kept: int
    notes: list[str]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One for each image, level and method, with the CSV file's columns."""
        return list(self.table.rows())

    @property
    def threads(self) -> list[int]:
        """The CPU threads that rows were timed with: several counts only if a resumed run had another."""
        return sorted(set(self.table.scores["threads"].ravel().tolist()))

    @cached_property
    def summary(self) -> list[Summary]:
        return summarise(self.table)

    @cached_property
    def differences(self) -> list[Difference]:
        return compare(self.table)

    @cached_property
    def warnings(self) -> list[str]:
        """The notes, then each distinct warning of a method at a level."""
        found, table = list(self.notes), self.table
        for level, snr in enumerate(table.levels):
            for label, texts in zip(table.labels, table.scores["warnings"][:, level].T.tolist(), strict=True):
                for text, count in Counter(filter(None, texts)).most_common(3):
                    images = f"{count:,} of {len(texts):,} images, the first {table.images[texts.index(text)]}"
                    found.append(f"{label}, {level_name(snr)}, on {images}: {text}")
        return found

    def fields(self) -> dict[str, Any]:
        """Everything but the rows, as plain data."""
        return {
            "command": self.command,
            "images": len(self.table.images),
            "instrument": instrument_fields(self.instrument)[0],
            "snr": self.table.levels,
            **{name: getattr(self, name) for name in ("seed", "sigma_given", "device", "threads", "kept", "warnings")},
            **{name: [asdict(each) for each in getattr(self, name)] for name in ("methods", "summary", "differences")},
        }
