"""A run tells its caller how far it has come. Nothing here imports torch."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """This is what a callback is told. `stage` is "reading", "fitting" or "training", and `done` is 0 to 1 in each.

    A `note` is a finding for the user, and `log` has a row for each validation so far.
    """

    stage: str
    done: float
    step: int = 0
    seconds: float = 0.0
    psnr: float = math.nan
    note: str = ""
    log: Sequence[Mapping[str, float]] = ()


ProgressCallback = Callable[[Progress], None]
