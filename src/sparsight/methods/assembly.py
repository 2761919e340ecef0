"""From a method's name, its settings and any stored weights to a `Method` for one instrument."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import torch

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.instruments.identity import differences
from sparsight.methods.base import Method
from sparsight.methods.models import Model
from sparsight.methods.table import MethodSpec, find_method


def assemble(
    instrument: Instrument, name: str, given: Mapping[str, Any], stored: Model | None, transfer: bool = False
) -> Method:
    """The `given` settings override the `stored` model's. For `transfer`, tied weights may start on any instrument."""
    spec = find_method(name)
    require_instrument(instrument)
    spec.require(instrument)
    if stored is not None:
        _require_suitable(stored, spec, instrument, transfer)
    settings = spec.settings(**{**(stored.settings if stored else {}), **given})
    physics = instrument.physics(settings) if instrument.has_physics else None
    # Random starting weights must not disturb the caller's own random numbers.
    with torch.random.fork_rng(devices=[]):
        method: Method = resolve_name(spec.builder)(instrument, physics, settings)
    if stored is not None:
        try:
            method.load_state_dict({key: torch.tensor(array) for key, array in stored.weights.items()})
        except RuntimeError:
            remedy = _remedy(stored, given, instrument, transfer)
            raise InputError(f"the model's weights do not fit a {name} with these settings: {remedy}") from None
    return method


def _require_suitable(stored: Model, spec: MethodSpec, instrument: Instrument, transfer: bool) -> None:
    if spec.tied:
        if not transfer and (found := differences(stored.instrument, instrument)):
            raise InputError(
                f"these {spec.name} weights serve only the instrument they were trained for ({'; '.join(found)}): "
                "train a model for this one, or use wiener-net"
            )
    elif stored.weights and _takes_diagonal_steps(stored.instrument) != _takes_diagonal_steps(instrument):
        raise InputError(
            f"these {spec.name} weights are for another kind of instrument ({stored.instrument.kind} against "
            f"{instrument.kind}): train a model for this one, or use the shipped weights"
        )


def _takes_diagonal_steps(instrument: Instrument) -> bool:
    """Weights that were trained between diagonal steps mean something else than those between Wiener steps."""
    return instrument.weights_family == "interferometer"


def _remedy(stored: Model, given: Mapping[str, Any], instrument: Instrument, transfer: bool) -> str:
    """What to do about stored weights of other sizes than the method's."""
    if changed := [key for key, value in given.items() if value != stored.settings.get(key)]:
        return f"leave out {', '.join(changed)}"
    if transfer and (found := differences(stored.instrument, instrument)):
        return f"its dense layer has other sizes ({'; '.join(found)}), so train without a starting model"
    return "copy the file again, or train again"
