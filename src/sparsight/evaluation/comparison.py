"""A comparison is the work of `evaluate`: it sets the methods up, and takes the images through the runner in turns."""

import hashlib
import time
from collections.abc import Container, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch

from sparsight import __version__
from sparsight.errors import InputError
from sparsight.evaluation.entries import Entry
from sparsight.evaluation.methods import BuiltInMethod, Method
from sparsight.evaluation.output.wording import level_name
from sparsight.evaluation.record import RowKey
from sparsight.evaluation.result import Setup
from sparsight.evaluation.runner import Case, run_rows
from sparsight.evaluation.score_table import COLUMNS, Row
from sparsight.files.image_set import ImageSet, as_array
from sparsight.instruments.base import Instrument
from sparsight.instruments.identity import instrument_fields
from sparsight.processes import from_all, process_count, process_index

# A method takes this many frames in a row, so that it is timed warm, before the next takes the same ones.
_IMAGES_PER_TURN = 8


class Comparison:
    """A comparison holds methods that are set up for one instrument, and a case for each noise level."""

    def __init__(
        self, images: ImageSet, instrument: Instrument, levels: Sequence[float], seed: int, give_sigma: bool
    ) -> None:
        self._images, self._instrument, self._seed, self._give_sigma = images, instrument, seed, give_sigma
        # These physics are the comparison's own, so no method's settings can change the measurements.
        self._physics = instrument.physics()
        self._cases = [Case(level_name(snr), self._physics, snr, seed, noise_by_name=True) for snr in levels]
        self._methods: dict[str, Method] = {}
        self.setups: list[Setup] = []
        self.notes: list[str] = []
        self.device = "cpu"

    def add(self, entry: Entry, device: str | torch.device | None) -> None:
        """Set a method up, and run it on one frame, on which some methods finish setting up."""
        try:
            start = time.perf_counter()
            method = entry.set_up(self._instrument, device)
            seconds = time.perf_counter() - start
            (first,) = self._run(self._cases[:1], {entry.label: method}, [0])
        except InputError as error:
            # The first of the default methods serves any instrument, so a refusal from it has another cause.
            if not (entry.optional and self._methods):
                raise
            cause = str(error).partition(": ")[2]
            self.notes.append(f"{entry.label} is left out: {cause}")
            return
        settings, training = {}, None
        if isinstance(method, BuiltInMethod):
            settings, training = method.imager.settings.model_dump(mode="json"), method.imager.training
            self.device = method.imager.device.type
        self._methods[entry.label] = method
        self.setups.append(Setup(entry.label, entry.method, settings, seconds + first["seconds"], training))

    def digests(self) -> dict[str, str | None]:
        """Each method's digest by its label. A function has none, because nothing can show that it is unchanged."""
        return {
            label: method.digest() if isinstance(method, BuiltInMethod) else None
            for label, method in self._methods.items()
        }

    def conditions(self) -> dict[str, Any]:
        """What every row depends on, besides its image, level and method."""
        fields, arrays = instrument_fields(self._instrument)
        digests = {name: hashlib.sha256(array.tobytes()).hexdigest()[:16] for name, array in arrays.items()}
        # The code of a user's instrument can change while its fields stay the same.
        generator = np.random.default_rng(0)
        response = as_array(self._physics.operator(generator.standard_normal(self._instrument.shape))).ravel()
        return {
            "instrument": fields | digests,
            "operator": {"response": f"{response @ generator.standard_normal(len(response)):.4g}"},
            "seed": self._seed,
            "sigma": "given" if self._give_sigma else "not given",
            "device": self.device,
            "sparsight": __version__,
        }

    def missing_rows(self, done: Container[RowKey]) -> Iterator[Row]:
        """Yield the rows that are not `done`. Several processes share the images, and pool their rows in each turn."""

        def is_done(image: str, case: Case, method: str) -> bool:
            return (image, case.snr, method) in done

        waiting = [
            index
            for index, name in enumerate(self._images.names)
            if not all(is_done(name, case, label) for case in self._cases for label in self._methods)
        ]
        count = process_count()
        turn = _IMAGES_PER_TURN * count
        for first in range(0, len(waiting), turn):
            own = waiting[first + process_index() : first + turn : count]
            rows = self._run(self._cases, self._methods, own, is_done=is_done)
            for row in rows if count == 1 else chain(*from_all(list(rows))):
                yield {column: row[column] for column in COLUMNS}

    def examples(self, image: int, level: int) -> tuple[np.ndarray, list[Row]]:
        """An image's truth, and its row and `example` for each method. Which to show is known only at the end."""
        rows = self._run([self._cases[level]], self._methods, [image], examples=1)
        return self._images.truth(image, self._instrument.shape), list(rows)

    def _run(
        self, cases: Sequence[Case], methods: dict[str, Method], indices: Sequence[int], **options: Any
    ) -> Iterator[Row]:
        truths = {self._images.names[index]: self._images.truth(index, self._instrument.shape) for index in indices}
        return run_rows(cases, methods, truths, one_by_one=True, give_sigma=self._give_sigma, **options)
