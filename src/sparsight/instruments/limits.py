"""Size limits, set well above real use so that a damaged file or a typing slip is refused at once."""

from typing import Annotated

from pydantic import Field

MAX_SIDE = 16_384
MAX_SAMPLES = 100_000_000
# The factor between an image's values and its samples'. Float32 must hold its square, with room for sums.
GAIN_RANGE = (1e-10, 1e12)

Side = Annotated[int, Field(ge=2, le=MAX_SIDE)]
Shape = tuple[Side, Side]
