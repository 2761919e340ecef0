"""What a user can say about a detector log when its file and its instrument leave a doubt."""

from typing import Literal

from sparsight.errors import InputError
from sparsight.files.table_dialect import Mark
from sparsight.instruments.base import Instrument
from sparsight.instruments.kinds import build_instrument
from sparsight.instruments.scan import Scan


class LogOptions(Scan):
    """The keys of `Scan` replace the instrument's own.

    `variable` picks an array of a .mat or .npz file, and `column` picks columns by name or by number from 1, or `all`.
    `frames` says whether scans are `rows` or `columns`. `partial` accepts a last scan that stopped early, and `average`
    makes one frame of all the scans.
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

    def allow_only(self, *names: str) -> None:
        """Refuse any other option, for a file that is not a detector's log."""
        for name in self.stated:
            if name not in names:
                raise InputError(f"it is not a detector's log, so --{name} does not apply: leave that out")

    def applied(self, instrument: Instrument | None) -> Instrument | None:
        if not (isinstance(instrument, Scan) and self.scan_fields):
            return instrument
        return build_instrument(dict(instrument) | self.scan_fields)


NO_OPTIONS = LogOptions()
