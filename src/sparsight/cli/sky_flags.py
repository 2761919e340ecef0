"""The options for telescopes' files, which `reconstruct` and `inspect` share."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from sparsight.errors import InputError

if TYPE_CHECKING:
    from sparsight.files.telescope.settings import VisibilitySettings


@Parameter(name="*", group="Visibilities")
@dataclass(frozen=True, kw_only=True)
class SkyFlags:
    """The keywords of `VisibilitySettings`.

    Args:
        cell: The pixel size with its unit, such as 0.05mas, 2uas or 1.5arcsec. The default suits the longest baseline.
        size: The image's side in pixels, or HEIGHTxWIDTH. The default suits the shortest baseline.
        source: The source to image, where the file has several.
        errors: Trust the file's weights or sigmas, or scale them to the scatter (the default for UVFITS and MS).
        uv_unit: For a table: the unit of u and v. pixel is radians per pixel. The default is the header's, or lambda.
        frequency: For a table in m, km or s: the observing frequency, such as 1.4GHz.
        sign: For a table: the sign of the exponent. The default is plus, as in UVFITS.
    """

    cell: str | None = None
    size: str | None = None
    source: str | None = None
    errors: Literal["absolute", "relative"] | None = None
    uv_unit: Literal["lambda", "klambda", "Mlambda", "Glambda", "m", "km", "s", "pixel"] | None = None
    frequency: str | None = None
    sign: Literal["plus", "minus"] | None = None

    def options(self) -> "VisibilitySettings":
        from sparsight.files.telescope.settings import VisibilitySettings

        sides = (self.size or "").lower().replace("×", "x").split("x")
        if self.size is not None and not (len(sides) <= 2 and all(side.strip().isdecimal() for side in sides)):
            raise InputError(f"--size {self.size}: give a number of pixels, such as 256 or 256x512")
        fields = asdict(self)
        fields["size"] = self.size and (int(sides[0]), int(sides[-1]))
        return VisibilitySettings(**fields)


DEFAULT_SKY = SkyFlags()
