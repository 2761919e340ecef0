"""How a detector's log relates to the patterns that were shown."""

from typing import Any, Literal

from pydantic import Field

from sparsight.instruments.limits import MAX_SAMPLES
from sparsight.settings import Settings

Readings = Literal["single", "differences", "positive", "interleaved", "blocks"]


class Scan(Settings):
    """One scan is `blanks` dark frames and then the patterns, each frame read `repeats` times in a row.

    `readings` says what is logged for a pattern: its own response (`single`), its positive half less its negative one
    (`differences`), the positive half alone (`positive`), or both halves, in turn (`interleaved`) or all the positive
    ones first (`blocks`). `dark` is the reading without light, and `saturation` the reading at which the detector
    clips. `drift` says whether a pair's halves add up to the whole field, so that their sums measure gain and noise.
    """

    readings: Readings | None = None
    blanks: int | None = Field(default=None, ge=0, le=MAX_SAMPLES)
    repeats: int | None = Field(default=None, ge=1, le=MAX_SAMPLES)
    dark: float | None = None
    saturation: float | None = None
    drift: bool | None = None

    @property
    def scan_fields(self) -> dict[str, Any]:
        """Those that are stated."""
        return {key: value for key in Scan.model_fields if (value := getattr(self, key)) is not None}

    @property
    def paired(self) -> bool:
        return self.readings in ("interleaved", "blocks")

    def scan_length(self, count: int) -> int:
        """The readings in one scan of `count` patterns."""
        return ((self.blanks or 0) + count * (1 + self.paired)) * (self.repeats or 1)

    def halves(self, count: int) -> tuple[slice, slice]:
        """Where the positive and the negative halves lie among the frames that follow the blanks."""
        if self.readings == "blocks":
            return slice(0, count), slice(count, 2 * count)
        return slice(0, 2 * count, 2), slice(1, 2 * count, 2)
