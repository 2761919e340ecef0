"""The run itself: every method on the same measurements of every image."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sparsight import __version__
from sparsight.errors import InputError
from sparsight.evaluation.entries import Entry
from sparsight.evaluation.gallery import Example, choose_examples, usual_level
from sparsight.evaluation.result import Setup
from sparsight.evaluation.scoring import Bench, Runner
from sparsight.evaluation.table import Place, Table
from sparsight.evaluation.truths import read_truth
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import instrument_fields
from sparsight.processes import from_all, process_count, process_index

# A method takes this many frames in a row, so that it is timed warm, before the next takes the same ones.
_IMAGES_PER_TURN = 8


class Comparison:
    """Methods that are set up for one instrument, and the measurements that they all get."""

    def __init__(
        self, paths: Sequence[Path], instrument: Instrument, levels: Sequence[float], seed: int, give_sigma: bool
    ) -> None:
        self._paths, self._instrument, self._levels = paths, instrument, levels
        self._seed, self._give_sigma = seed, give_sigma
        self._bench = Bench(instrument, seed)
        self.runners: dict[Entry, Runner] = {}
        self.notes: list[str] = []

    def add(self, entry: Entry, device: str | torch.device | None) -> None:
        first = self._bench.measure(self._paths[0], self._truth(0), self._levels[0])
        try:
            self.runners[entry] = Runner(entry, self._instrument, device, self._give_sigma, first)
        except InputError as error:
            # The first of the default methods serves any instrument, so a refusal from it has another cause.
            if not (entry.optional and self.runners):
                raise InputError(f"{entry.label}: {error}") from None
            self.notes.append(f"{entry.label} is left out: {error}")

    @property
    def device(self) -> str:
        return next(iter(self.runners.values())).imager.device.type

    def conditions(self) -> dict[str, Any]:
        """What every row depends on, besides its image, level and method."""
        fields, arrays = instrument_fields(self._instrument)
        digests = {name: hashlib.sha256(array.tobytes()).hexdigest()[:16] for name, array in arrays.items()}
        return {
            "instrument": fields | digests,
            "seed": self._seed,
            "sigma": "given" if self._give_sigma else "not given",
            "device": self.device,
            "sparsight": __version__,
        }

    def setups(self) -> list[Setup]:
        return [
            Setup(entry.label, entry.method, entry.settings, runner.setup_seconds, runner.imager.training)
            for entry, runner in self.runners.items()
        ]

    def fill(self, table: Table, on_row: Callable[[Place], None]) -> None:
        """Do the rows that `table` lacks. Several processes share the images, and pool their rows after each turn."""
        waiting, count = np.flatnonzero(~table.done.all(axis=(1, 2))).tolist(), process_count()
        for first in range(0, len(waiting), turn := _IMAGES_PER_TURN * count):
            rows = self._rows(table, waiting[first + process_index() : first + turn : count])
            for place, row in rows if count == 1 else chain(*from_all(list(rows))):
                table.put(place, row)
                on_row(place)

    def _rows(self, table: Table, images: Sequence[int]) -> Iterator[tuple[Place, dict[str, Any]]]:
        truths = {image: self._truth(image) for image in images}
        for level, snr in enumerate(self._levels):
            frames = {image: self._bench.measure(self._paths[image], truth, snr) for image, truth in truths.items()}
            for (method, runner), (image, frame) in product(enumerate(self.runners.values()), frames.items()):
                if not table.done[place := (image, level, method)]:
                    yield place, self._bench.score(frame, runner(frame)) | runner.calls

    def examples(self, table: Table) -> list[Example]:
        """The gallery's images are made again, because which they are is known only at the end."""
        level, found = usual_level(self._levels), []
        for image, reason in choose_examples(table.scores["psnr"][:, level]).items():
            frame = self._bench.measure(self._paths[image], self._truth(image), self._levels[level])
            results = [runner(frame) for runner in self.runners.values()]
            images = np.nan_to_num([each.image for each in results], posinf=0, neginf=0)
            found.append(Example(image, level, reason, frame.truth, images, [each.std for each in results]))
        return found

    def _truth(self, image: int) -> np.ndarray:
        return read_truth(self._paths[image], self._instrument.shape)
