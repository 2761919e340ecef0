"""An `Evaluation` is what `evaluate` returns."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from sparsight.evaluation.output.wording import level_name
from sparsight.evaluation.score_table import Row
from sparsight.evaluation.statistics import Difference, Summary, compare, summarise
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import instrument_fields
from sparsight.methods.table import find_method


@dataclass(frozen=True)
class Setup:
    """A set-up describes a compared method. `method` is None for a user's own function.

    `setup_seconds` includes the first frame, and `training` is the record of the method's model, if it has one.
    """

    label: str
    method: str | None
    settings: dict[str, Any]
    setup_seconds: float
    training: dict[str, Any] | None

    @property
    def needs_no_training(self) -> bool:
        return self.method is not None and not find_method(self.method).learned


@dataclass(frozen=True, eq=False)
class Evaluation:
    """An evaluation holds the `scores`, in order of image, level and method, and their statistics.

    `kept` counts the rows that an earlier run had finished, and `notes` are warnings about the run as a whole.
    """

    scores: pd.DataFrame
    images: list[str]
    levels: list[float]
    methods: list[Setup]
    instrument: Instrument
    seed: int
    sigma_given: bool
    device: str
    command: str
    kept: int
    notes: list[str]

    @property
    def rows(self) -> list[Row]:
        """The scores as dictionaries, with the CSV file's columns."""
        return self.scores.to_dict("records")

    @property
    def labels(self) -> list[str]:
        return [method.label for method in self.methods]

    @property
    def threads(self) -> list[int]:
        """The CPU threads that rows were timed with. There are several counts only if a resumed run had another."""
        return sorted(self.scores["threads"].unique().tolist())

    @cached_property
    def summary(self) -> list[Summary]:
        return summarise(self.scores)

    @cached_property
    def differences(self) -> list[Difference]:
        return compare(self.scores)

    @cached_property
    def warnings(self) -> list[str]:
        """The notes, then the commonest warnings of each method at each level."""
        found = list(self.notes)
        for (snr, label), rows in self.scores.groupby(["snr", "method"], sort=False):
            texts = rows["warnings"].tolist()
            for text, count in Counter(filter(None, texts)).most_common(3):
                images = f"{count:,} of {len(texts):,} images, the first {self.images[texts.index(text)]}"
                found.append(f"{label}, {level_name(snr)}, on {images}: {text}")
        return found

    def fields(self) -> dict[str, Any]:
        """Everything but the rows, as plain data."""
        return {
            "command": self.command,
            "images": len(self.images),
            "instrument": instrument_fields(self.instrument)[0],
            "snr": self.levels,
            **{name: getattr(self, name) for name in ("seed", "sigma_given", "device", "threads", "kept", "warnings")},
            **{name: [asdict(each) for each in getattr(self, name)] for name in ("methods", "summary", "differences")},
        }
