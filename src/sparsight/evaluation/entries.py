"""Entries are the things that are compared: methods with their weights and settings, under distinct labels.

Nothing here imports torch, so a mistake in what was asked for is reported at once.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsight.errors import InputError, visible
from sparsight.evaluation.methods import BuiltInMethod, Method, UserMethod
from sparsight.instruments.base import Instrument
from sparsight.methods.models import DEFAULT_MODEL, Model, find_model, is_name, read_model, shipped_models
from sparsight.methods.table import METHODS, find_method
from sparsight.settings import setting_value, suggest

if TYPE_CHECKING:
    import torch

# A name with any settings, a model file, a mapping of those, a `Reconstructor`, or a user's function.
Choice = str | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any]

_BASELINES = ("pseudo-inverse", "primal-dual", "wiener")


@dataclass(frozen=True, eq=False)
class Entry:
    """An entry is a built-in `method`, or else a user's `function`, with the `settings` that were given for it.

    Its weights are those `shipped` under a name, or the user's own `model`, which may have come from a `file`. An
    `optional` entry is left out if it refuses the instrument.
    """

    label: str
    method: str | None = None
    function: Callable[..., Any] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    shipped: str | None = None
    model: Model | None = None
    file: Path | None = None
    optional: bool = False

    def check(self, instrument: Instrument) -> None:
        """Refuse weights that are not shipped for this instrument, before any slow set-up."""
        if self.method and self.shipped:
            find_model(self.shipped, self.method, instrument)

    def set_up(self, instrument: Instrument, device: "str | torch.device | None") -> Method:
        from sparsight.methods.reconstructor import Reconstructor

        if self.function is not None:
            return UserMethod(partial(self.function, **self.settings))
        # A model for the camera as designed meets the real one's data, as it would in a lab.
        if self.model is not None and self.model.instrument == instrument.nominal:
            instrument = instrument.nominal
        try:
            imager = Reconstructor(instrument, self.method, self.model or self.shipped, device=device, **self.settings)
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from None
        return BuiltInMethod(imager)


def default_entries(instrument: Instrument, shared: Mapping[str, Any]) -> list[Entry]:
    """The baselines, and every method that has the default weights for the instrument's `weights_family`."""
    learned = [name for name in METHODS if DEFAULT_MODEL in shipped_models(name, instrument)]
    return [replace(entry, optional=True) for entry in choose_entries([*_BASELINES, *learned], [], shared)]


def choose_entries(methods: Sequence[Choice], models: Sequence[Choice], shared: Mapping[str, Any]) -> list[Entry]:
    """Make the entries that were asked for. `shared` settings go to every method that has them and sets none.

    A shipped name in `models` goes to each learned method that names no model; a file is an entry of its own.
    """
    asked = [_fields(choice, "method") for choice in methods]
    weights = [_fields(choice, "model") for choice in models]
    names = [fields for fields in weights if is_name(fields.get("model", ""))]
    files = [fields for fields in weights if not is_name(fields.get("model", ""))]
    if names and not any(map(_takes_weights, asked)):
        asked.append({"method": "wiener-net"})
    expanded = []
    for fields in asked:
        expanded += [fields | name for name in names] if names and _takes_weights(fields) else [fields]

    entries = [_entry(fields, shared) for fields in _without_repeats(expanded + files)]
    known = [key for entry in entries if entry.method for key in METHODS[entry.method].settings.model_fields]
    for key in shared:
        if key not in known:
            remedy = suggest(key, list(dict.fromkeys(known))) if known else "leave it out"
            raise InputError(f"none of these methods has a setting {key!r}: {remedy}")
    return _with_distinct_labels(entries)


def function_name(function: Callable[..., Any]) -> str:
    """The name of a function, of what a partial wraps, or of a callable object's class."""
    if isinstance(function, partial):
        return function_name(function.func)
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def _fields(choice: Choice, kind: str) -> dict[str, Any]:
    """Turn any choice into a mapping. In the text `NAME,KEY=VALUE,...`, NAME is the `kind`: the method or the model."""
    if isinstance(choice, Mapping):
        if not choice.keys() & {"method", "model"} and any(map(callable, choice.values())):
            raise InputError('a mapping describes one method: give a list of {"method": function, "label": name}')
        return dict(choice)
    # A file may have a comma and an equals sign in its name.
    is_file = isinstance(choice, str) and choice.endswith(".safetensors") and "model=" not in choice
    if is_file or isinstance(choice, os.PathLike):
        return {"model": choice}
    if not isinstance(choice, str):
        return {"method": choice}
    name, *pairs = re.split(r",\s*(?=[\w-]+=)", choice)
    fields: dict[str, Any] = {kind: name}
    for key, _, text in (pair.partition("=") for pair in pairs):
        fields[key.replace("-", "_")] = text if key in ("label", "method", "model") else setting_value(text)
    return fields


def _takes_weights(fields: Mapping[str, Any]) -> bool:
    name = fields.get("method", "")
    return "model" not in fields and isinstance(name, str) and find_method(name).learned


def _without_repeats(choices: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drop exact repeats. Plain values are compared by their text, and functions and arrays by identity."""
    distinct = {}
    for fields in choices:
        identity = frozenset((key, str(value) if _is_plain(value) else id(value)) for key, value in fields.items())
        distinct[identity] = fields
    return list(distinct.values())


def _is_plain(value: object) -> bool:
    return isinstance(value, str | int | float | os.PathLike | None)


def _entry(fields: Mapping[str, Any], shared: Mapping[str, Any]) -> Entry:
    own = dict(fields)
    method, source, label = (own.pop(key, None) for key in ("method", "model", "label"))
    if hasattr(method, "as_model") and source is None:
        method, source = None, method
    if callable(method):
        if source is not None:
            raise InputError(f"{function_name(method)} is a function, so it cannot use a model: leave the model out")
        shown = (method.keywords if isinstance(method, partial) else {}) | own
        details = [f"{key}={value}" for key, value in shown.items() if _is_plain(value)]
        return Entry(_label(label, function_name(method), details), function=method, settings=own)

    model, file = _own_model(method, source)
    spec = find_method(model.method if model else "wiener-net" if method is None else method)
    shipped, details = None, [file.name] if file else []
    if model is None and spec.learned:
        shipped = DEFAULT_MODEL if source is None else source
        details = [shipped]
    elif model is None and source is not None:
        raise InputError(f"{spec.name} has no weights, so it cannot use model {source!r}: leave the model out")
    label = _label(label, spec.name, details + [f"{key}={value}" for key, value in own.items()])
    settings = {key: value for key, value in shared.items() if key in spec.settings.model_fields} | own
    try:
        spec.settings(**(model.settings if model else {}) | settings)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    return Entry(label, spec.name, settings=settings, shipped=shipped, model=model, file=file)


def _own_model(method: object, source: Any) -> tuple[Model | None, Path | None]:
    """The user's own model and its file, if any. It is read now, because it may supply the instrument."""
    remedy = "give a name, a model file, a mapping, a Reconstructor, or a function of an Observation"
    if not isinstance(method, str | None):
        raise InputError(f"{method!r} is not a method: {remedy}")
    if source is None or is_name(source):
        return None, None
    if isinstance(source, str | os.PathLike):
        model, file = read_model(Path(source)), Path(source)
    elif hasattr(source, "as_model"):
        model, file = source.as_model(), None
    else:
        raise InputError(f"{source!r} is not a model: {remedy}")
    if method not in (None, model.method):
        raise InputError(f"{source}: it is a model for {model.method}, not {method}: leave the method out")
    return model, file


def _label(given: object, name: str, details: Sequence[str]) -> str:
    return visible(str(given or (f"{name} ({', '.join(details)})" if details else name)))


def _with_distinct_labels(entries: Sequence[Entry]) -> list[Entry]:
    """Files of one name are labelled with their paths, and other entries that share a label are numbered."""
    counts = Counter(entry.label for entry in entries)
    labelled: dict[str, Entry] = {}
    for entry in entries:
        stem = entry.label
        if entry.file and counts[stem] > 1:
            stem = stem.replace(entry.file.name, visible(str(entry.file)), 1)
        label, number = stem, 1
        while label in labelled:
            number += 1
            label = f"{stem} #{number}"
        labelled[label] = replace(entry, label=label)
    return list(labelled.values())
