"""A run keeps a log, a plot and a checkpoint beside its model. Nothing here imports torch."""

import csv
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from sparsight.files.atomic import atomic_output, check_output, exclusive


@dataclass(frozen=True)
class RunFiles:
    """These are the paths of a run's outputs, which all follow from that of its `model`."""

    model: Path

    @property
    def table(self) -> Path:
        return self.model.with_suffix(".log.csv")

    @property
    def plot(self) -> Path:
        return self.model.with_suffix(".log.png")

    @property
    def checkpoint(self) -> Path:
        return self.model.with_suffix(".checkpoint")

    @property
    def rescued(self) -> Path:
        """Where a run that diverged leaves its best weights, without replacing an earlier model."""
        return self.model.with_suffix(".best.safetensors") if self.model.exists() else self.model

    def check(self, data: Sequence[Path], other_inputs: Sequence[Path]) -> None:
        """Refuse outputs that cannot be written, or that would replace an input."""
        check_output(self.model, [*data, *other_inputs], [".safetensors"])
        for path in (self.table, self.plot, self.checkpoint):
            check_output(path, data)

    def claim(self) -> AbstractContextManager[None]:
        """Keep other runs from these files for as long as this one lasts."""
        check_output(self.model)
        return exclusive(self.model, self.model.with_name(f".{self.model.stem}.lock"))

    def write_log(self, rows: Sequence[Mapping[str, float]]) -> None:
        from sparsight.plots.learning_curve import learning_curve

        with atomic_output(self.table) as temporary, temporary.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows({key: round(value, 5) for key, value in row.items()} for row in rows)
        with atomic_output(self.plot) as temporary:
            learning_curve(rows).savefig(temporary, dpi=110)
