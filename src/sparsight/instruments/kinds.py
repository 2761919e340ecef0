"""The kinds of instrument that files may name. A new one is registered by a row in `KINDS`."""

from collections.abc import Mapping
from typing import Any, TypeVar

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.instruments.convolution import Convolution
from sparsight.instruments.custom import Custom
from sparsight.instruments.interferometer import Interferometer
from sparsight.instruments.learned import Learned
from sparsight.instruments.single_pixel import SinglePixel
from sparsight.instruments.spider import Spider
from sparsight.settings import suggest

KINDS: dict[str, type[Instrument]] = {
    "spider": Spider,
    "interferometer": Interferometer,
    "single-pixel": SinglePixel,
    "convolution": Convolution,
    "custom": Custom,
    "unknown": Learned,
}
# Only Python and training make these, so messages do not suggest them.
_NOT_WRITTEN_BY_HAND = ("custom", "unknown")

Kind = TypeVar("Kind", bound=Instrument)


def register(instrument_class: type[Kind]) -> type[Kind]:
    """Let files name a subclass of `Instrument` by the default of its `kind`. This serves as a class decorator."""
    kind = instrument_class.model_fields["kind"].default
    if not isinstance(kind, str):
        raise InputError(f'{instrument_class.__name__} has no kind: add a field such as kind: str = "my-instrument"')
    # A notebook's cell may define the same class again.
    if kind in KINDS and KINDS[kind].__module__ != instrument_class.__module__:
        raise InputError(f"the kind {kind!r} belongs to {KINDS[kind].__name__}: choose another")
    KINDS[kind] = instrument_class
    return instrument_class


def build_instrument(fields: Mapping[str, Any]) -> Instrument:
    """The instrument that `kind` and the constructor's keywords describe."""
    offered = [kind for kind in KINDS if kind not in _NOT_WRITTEN_BY_HAND]
    if "kind" not in fields:
        raise InputError(f"the instrument has no 'kind': {suggest('', offered)}")
    if (kind := str(fields["kind"])) not in KINDS:
        raise InputError(f"unknown instrument kind {kind!r}: {suggest(kind, offered)}, or `register` its class first")
    return KINDS[kind](**fields)


def default_instrument() -> Instrument:
    """The instrument of a command that names none: the published SPIDER."""
    return Spider()
