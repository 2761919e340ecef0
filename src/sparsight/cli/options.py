"""Options that several commands share."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from sparsight.errors import InputError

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


def parse_settings(
    pairs: Iterable[str] | None, target: Callable[..., object], reserved: Iterable[str] = ()
) -> dict[str, Any]:
    """Read KEY=VALUE texts as keywords for `target`. Its own parameters and the `reserved` names are refused."""
    from sparsight.settings import setting_value

    named = [name for name, entry in signature(target).parameters.items() if entry.kind != entry.VAR_KEYWORD]
    own = {"self", *named, *reserved}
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
    """These options choose a `Reconstructor`, apart from its device."""

    instrument: OptionalSpec = None
    method: Annotated[
        str | None, Parameter(help="One of `sparsight inspect methods`. The default suits the instrument.")
    ] = None
    model: Annotated[str | None, Parameter(help="The name of shipped weights, or a .safetensors file.")] = None
    settings: SettingPairs = None

    def keywords(self, target: Callable[..., object], reserved: Iterable[str] = ()) -> dict[str, Any]:
        """These options as keywords of `target`, with each --set as one more."""
        keywords = asdict(self)
        settings = parse_settings(keywords.pop("settings"), target, reserved)
        return keywords | settings


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ImagerOptions(MethodOptions):
    """A command takes them with `imager: ImagerOptions = DEFAULT_IMAGER`."""

    device: Device = None


DEFAULT_METHOD, DEFAULT_IMAGER = MethodOptions(), ImagerOptions()
