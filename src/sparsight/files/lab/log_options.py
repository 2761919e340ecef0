"""These options are what a user can say about a detector's log when its file and its instrument leave a doubt."""

from typing import TYPE_CHECKING, Literal

from sparsight.errors import InputError
from sparsight.files.tables.dialect import Mark
from sparsight.instruments.scan import Scan

if TYPE_CHECKING:
    from sparsight.instruments.base import Instrument


class LogOptions(Scan):
    """These options say how a detector's log is read. They are keywords in Python, and flags on the command line.

    Args:
        readings: What the log holds for each pattern. This and the next five replace the instrument file's keys.
        blanks: Black frames at the start of each scan.
        repeats: Readings in a row of each frame.
        dark: The reading without light, of a log or of pictures. The default is the mean of the blank frames.
        saturation: The reading at which the detector clips. By default a limit is looked for.
        drift: Whether pair sums measure the gain and the noise. By default they do, except for signed greys.
        variable: The array to read from a .mat or .npz file.
        column: The column to read, by name or by number from 1; repeat for more, or give all.
        frames: Whether scans are rows or columns, where both would fit.
        decimal: A text file's decimal mark, where it is in doubt.
        partial: Accept a last scan that stopped early.
        average: Make one image of all the scans.
    """

    variable: str | None = None
    column: str | int | tuple[str | int, ...] | None = None
    frames: Literal["rows", "columns"] | None = None
    decimal: Mark | None = None
    partial: bool = False
    average: bool = False

    @property
    def stated(self) -> list[str]:
        return list(self.model_dump(exclude_defaults=True))

    @property
    def named_columns(self) -> list[str]:
        """These are the names or numbers that `column` picks. There are none for `all`."""
        if self.column in (None, "all", ("all",)):
            return []
        return [str(each) for each in self.column] if isinstance(self.column, tuple) else [str(self.column)]

    def allow_only(self, *names: str) -> None:
        """Refuse any other option, for a file that is not a detector's log."""
        for name in self.stated:
            if name not in names:
                raise InputError(f"it is not a detector's log, so --{name} does not apply: leave that out")

    def applied(self, instrument: "Instrument | None") -> "Instrument | None":
        """Return the instrument with the stated keys of `Scan` in place of its own."""
        # This module serves `--help`, which should not wait for the instruments.
        from sparsight.instruments.kinds import build_instrument

        if not (isinstance(instrument, Scan) and self.scan_fields):
            return instrument
        return build_instrument(dict(instrument) | self.scan_fields)


NO_OPTIONS = LogOptions()
