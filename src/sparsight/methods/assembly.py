"""A method's settings, operator and torch module, put together for one instrument."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument, require_instrument
from sparsight.instruments.identity import differences
from sparsight.instruments.transform import TransformSettings
from sparsight.linalg.operator import Operator
from sparsight.methods.models import Model
from sparsight.methods.table import find_method
from sparsight.physics.fourier.physics import build_operator


def assemble(
    instrument: Instrument, name: str, given: Mapping[str, Any], stored: Model | None, transfer: bool = False
) -> tuple[TransformSettings, Operator | None, nn.Module]:
    """`given` settings override the `stored` model's. For `transfer`, tied weights may start on any instrument."""
    method = find_method(name)
    require_instrument(instrument)
    method.require(instrument)
    if (
        stored is not None
        and stored.weights
        and stored.instrument.is_complex != instrument.is_complex
        and not method.tied
    ):
        raise InputError(
            f"these {name} weights are for another kind of instrument ({stored.instrument.kind} against "
            f"{instrument.kind}): train a model for this one, or use the shipped weights"
        )
    if stored is not None and method.tied and not transfer and (found := differences(stored.instrument, instrument)):
        raise InputError(
            f"these {name} weights serve only the instrument they were trained for ({'; '.join(found)}): "
            "train a model for this one, or use wiener-net"
        )
    settings = method.settings(**{**(stored.settings if stored else {}), **given})
    operator = build_operator(instrument, settings) if instrument.has_physics else None
    # Random starting weights must not disturb the caller's own random numbers.
    with torch.random.fork_rng(devices=[]):
        module: nn.Module = method.build(instrument, operator, settings)
    if stored is not None:
        try:
            module.load_state_dict({key: torch.tensor(array) for key, array in stored.weights.items()})
        except RuntimeError:
            changed = [
                key for key, value in settings.model_dump(mode="json").items() if value != stored.settings.get(key)
            ]
            remedy = f"leave out {', '.join(changed)}" if changed else "copy the file again, or train again"
            if transfer and (found := differences(stored.instrument, instrument)) and not changed:
                remedy = f"its dense layer has other sizes ({'; '.join(found)}), so train without a starting model"
            raise InputError(f"the model's weights do not fit a {name} with these settings: {remedy}") from None
    return settings, operator, module
