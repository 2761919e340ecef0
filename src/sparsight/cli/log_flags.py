"""The settings for detector logs and telescopes' files, as flags. They restate only what a shell gives differently."""

from typing import Annotated, Any

from cyclopts import Parameter

from sparsight.files.lab.log_options import LogOptions
from sparsight.files.telescope.settings import VisibilitySettings


@Parameter(name="*", group="Detector logs", show_default=False)
class ScanFlags(LogOptions):
    drift: Annotated[bool | None, Parameter(negative="--no-drift")] = None
    column: tuple[str, ...] | None = None


class LogFlags(ScanFlags):
    """These are the flags of `train`, whose pairs are whole scans and are never averaged."""

    partial: Annotated[bool, Parameter(parse=False)] = False
    average: Annotated[bool, Parameter(parse=False)] = False

    def options(self) -> LogOptions:
        return LogOptions(**dict(self))


@Parameter(name="*", group="Visibilities")
class SkyFlags(VisibilitySettings):
    size: Any = None
    columns: Any = None


DEFAULT_LOG, DEFAULT_SCAN, DEFAULT_SKY = LogFlags(), ScanFlags(), SkyFlags()
