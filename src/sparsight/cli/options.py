"""Options that several commands share."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from sparsight.errors import InputError

if TYPE_CHECKING:
    from sparsight.instruments.base import Instrument
    from sparsight.methods.reconstructor import Reconstructor

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Flag = Annotated[bool, Parameter(show_default=False)]
_SPEC = Parameter(name="--instrument", help="spider, single-pixel, or a TOML file that describes an instrument.")
Spec = Annotated[str, _SPEC]
OptionalSpec = Annotated[str | None, _SPEC]
Snr = Annotated[
    float | None,
    Parameter(
        help="Signal-to-noise ratio in dB; inf adds no noise. The default is 30, or for a SPIDER with photons, only "
        "their noise.",
        allow_leading_hyphen=True,
    ),
]
Json = Annotated[Flag, Parameter(name="--json", help="Print one JSON object instead of text.")]
Device = Annotated[str | None, Parameter(help="cpu, cuda, cuda:1 and so on. The default is CUDA if there is one.")]
SettingPairs = Annotated[
    list[str] | None,
    Parameter(name="--set", help="A setting, as KEY=VALUE; repeat for more. `sparsight inspect methods` lists them."),
]


def check_sigma(sigma: float | None) -> None:
    if sigma is not None and not 0 <= sigma < math.inf:
        raise InputError(f"--sigma is {sigma}: give 0 or more, or leave it out")


def parse_settings(pairs: Iterable[str] | None, target: Callable[..., object]) -> dict[str, Any]:
    """Keywords for `target` from KEY=VALUE texts."""
    from sparsight.settings import setting_value

    own = {"self"} | {name for name, entry in signature(target).parameters.items() if entry.kind != entry.VAR_KEYWORD}
    settings: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = (piece.strip() for piece in pair.partition("="))
        if not (key and equals and text):
            raise InputError(f"--set {pair}: this is not a key and a value: write --set KEY=VALUE")
        key = key.replace("-", "_")
        if key in own:
            raise InputError(f"--set {pair}: {key!r} is not a setting: see --help for the command's own options")
        settings[key] = setting_value(text)
    return settings


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """What chooses a `Reconstructor`, apart from its device."""

    instrument: OptionalSpec = None
    method: Annotated[
        str | None, Parameter(help="One of `sparsight inspect methods`. The default suits the instrument.")
    ] = None
    model: Annotated[str | None, Parameter(help="The name of shipped weights, or a .safetensors file.")] = None
    settings: SettingPairs = None

    def inputs(self) -> list[Path]:
        """The files that these options name, which no output may overwrite."""
        from sparsight.files.instrument_spec import instrument_files

        files = [] if self.instrument is None else instrument_files(self.instrument)
        return files if (model := self._model_file()) is None else [*files, model]

    def named_instrument(self) -> "Instrument | None":
        from sparsight.files.instrument_spec import read_instrument

        return None if self.instrument is None else read_instrument(self.instrument)

    def model_instrument(self) -> "Instrument | None":
        from sparsight.methods.models import read_model

        return None if (model := self._model_file()) is None else read_model(model).instrument

    def build(self, instrument: "Instrument | None", device: str | None) -> "Reconstructor":
        """Loads torch, so call it after the quick checks."""
        from sparsight.methods.reconstructor import Reconstructor

        settings = parse_settings(self.settings, Reconstructor)
        return Reconstructor(instrument, self.method, self.model, device=device, **settings)

    def _model_file(self) -> Path | None:
        from sparsight.methods.models import is_name

        return None if self.model is None or is_name(self.model) else Path(self.model)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ImagerOptions(MethodOptions):
    """A command takes them with `imager: ImagerOptions = DEFAULT_IMAGER`."""

    device: Device = None


DEFAULT_METHOD, DEFAULT_IMAGER = MethodOptions(), ImagerOptions()
