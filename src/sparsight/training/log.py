"""The files that a run keeps beside its model. Nothing here imports torch."""

import csv
from dataclasses import dataclass
from pathlib import Path

from sparsight.files.atomic import atomic_output


@dataclass(frozen=True)
class RunFiles:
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

    def write_log(self, rows: list[dict[str, float]]) -> None:
        from sparsight.plots.learning_curve import learning_curve

        with atomic_output(self.table) as temporary, temporary.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows({key: round(value, 5) for key, value in row.items()} for row in rows)
        with atomic_output(self.plot) as temporary:
            learning_curve(rows).savefig(temporary, dpi=110)
