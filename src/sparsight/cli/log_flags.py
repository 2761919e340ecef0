"""The options for detector logs, which `reconstruct`, `inspect` and `train` share."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from sparsight.files.lab.log_options import LogOptions


@Parameter(name="*", group="Detector logs")
@dataclass(frozen=True, kw_only=True)
class LogFlags:
    """The keywords of `LogOptions`.

    Args:
        readings: What the log holds for each pattern. This and the next five replace the instrument file's keys.
        blanks: Black frames at the start of each scan.
        repeats: Readings in a row of each frame.
        dark: The reading without light. The default is the mean of the blank frames.
        saturation: The reading at which the detector clips. By default a limit is looked for.
        drift: Whether pair sums measure the gain and the noise. By default they do, except for signed greys.
        variable: The array to read from a .mat or .npz file.
        column: The column to read, by name or by number from 1; repeat for more, or give all.
        frames: Whether scans are rows or columns, where both would fit.
        decimal: A text file's decimal mark, where it is in doubt.
    """

    readings: Literal["single", "differences", "positive", "interleaved", "blocks"] | None = None
    blanks: int | None = None
    repeats: int | None = None
    dark: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None
    saturation: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None
    drift: Annotated[bool | None, Parameter(negative="--no-drift")] = None
    variable: str | None = None
    column: list[str] | None = None
    frames: Literal["rows", "columns"] | None = None
    decimal: Literal["point", "comma"] | None = None

    def options(self) -> "LogOptions":
        from sparsight.files.lab.log_options import LogOptions

        return LogOptions(**asdict(self))


@Parameter(name="*", group="Detector logs")
@dataclass(frozen=True, kw_only=True)
class ScanFlags(LogFlags):
    """With those that make no sense for pairs."""

    partial: Annotated[bool, Parameter(help="Accept a last scan that stopped early.", show_default=False)] = False
    average: Annotated[bool, Parameter(help="Make one image of all the scans.", show_default=False)] = False


DEFAULT_LOG, DEFAULT_SCAN = LogFlags(), ScanFlags()
