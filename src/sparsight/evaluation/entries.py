"""What is compared: methods, with their weights and settings, under labels that tell them apart. Needs no torch."""

import hashlib
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsight.errors import InputError
from sparsight.instruments.base import Instrument
from sparsight.methods.models import DEFAULT_MODEL, Model, find_model, is_name, read_model, shipped_models
from sparsight.methods.table import METHODS, find_method
from sparsight.settings import setting_value, suggest

if TYPE_CHECKING:
    from sparsight.methods.reconstructor import Reconstructor

    Choice = str | os.PathLike[str] | Mapping[str, Any] | Reconstructor

_BASELINES = ("pseudo-inverse", "primal-dual", "wiener")


@dataclass(frozen=True, eq=False)
class Entry:
    """`file` is the user's model file, if any. An `optional` entry is left out if it refuses the instrument."""

    label: str
    method: str
    model: Model | None = None
    given: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None
    shipped: bool = False
    optional: bool = False

    @cached_property
    def settings(self) -> dict[str, Any]:
        try:
            chosen = find_method(self.method).settings(**(self.model.settings if self.model else {}) | self.given)
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from None
        return chosen.model_dump(mode="json")

    @cached_property
    def key(self) -> str:
        """The same for entries that compute the same thing, whatever their labels and files are called."""
        digest = hashlib.sha256(json.dumps([self.method, self.settings], sort_keys=True).encode())
        for name, array in sorted(self.model.weights.items()) if self.model else ():
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()[:16]


def choose_entries(
    methods: Sequence["Choice"],
    models: Sequence["Choice"],
    shared: Mapping[str, Any],
    instrument: Instrument | None = None,
) -> list[Entry]:
    """A shipped name in `models` goes to each learned method that names no model; a file is an entry of its own.

    `shared` settings go to every method that has them, unless an entry sets its own. The `instrument`, if one is
    named, says which kind of shipped weights a name stands for.
    """
    asked, weights = [_fields(each, "method") for each in methods], [_fields(each, "model") for each in models]
    names = [each for each in weights if is_name(each.get("model", ""))]
    optional = not asked and not weights
    if optional:
        learned = [
            name
            for name, method in METHODS.items()
            if method.learned and DEFAULT_MODEL in shipped_models(name, instrument)
        ]
        asked = [{"method": name} for name in (*_BASELINES, *learned)]
    if names and not any(_takes_weights(each) for each in asked):
        asked.append({"method": "wiener-net"})
    expanded = [each | name for each in asked for name in (names if names and _takes_weights(each) else [{}])]
    entries = [
        _entry(each, shared, optional, instrument)
        for each in expanded + [each for each in weights if each not in names]
    ]
    known = list(dict.fromkeys(key for entry in entries for key in entry.settings))
    for key in shared:
        if key not in known:
            raise InputError(f"none of these methods has a setting {key!r}: {suggest(key, known)}")
    return _told_apart(entries)


def _fields(choice: "Choice", kind: str) -> dict[str, Any]:
    """`NAME,KEY=VALUE,...` as a mapping, in which NAME is the `kind`: the method or the model."""
    if isinstance(choice, Mapping):
        return dict(choice)
    # A file may have a comma and an equals sign in its name.
    if not isinstance(choice, str) or (choice.endswith(".safetensors") and "model=" not in choice):
        return {"model": choice}
    name, *pairs = re.split(r",\s*(?=[\w-]+=)", choice)
    fields: dict[str, Any] = {kind: name}
    for key, _, text in (pair.partition("=") for pair in pairs):
        fields[key.replace("-", "_")] = text if key in ("label", "method", "model") else setting_value(text)
    return fields


def _takes_weights(fields: dict[str, Any]) -> bool:
    return "model" not in fields and find_method(fields.get("method", "")).learned


def _entry(fields: dict[str, Any], shared: Mapping[str, Any], optional: bool, instrument: Instrument | None) -> Entry:
    own = dict(fields)
    name, source, label = (own.pop(key, None) for key in ("method", "model", "label"))
    model, file, detail = None, None, []
    if shipped := source is None or is_name(source):
        method = find_method("wiener-net" if name is None else name)
        if method.learned:
            detail = [DEFAULT_MODEL if source is None else source]
            model = read_model(find_model(detail[0], method.name, instrument))
        elif source is not None:
            raise InputError(f"{method.name} has no weights, so it cannot use model {source!r}: leave the model out")
    else:
        file = Path(source) if isinstance(source, str | os.PathLike) else None
        model = _model_of(source) if file is None else read_model(file)
        method, detail = find_method(model.method), [] if file is None else [file.name]
        if name not in (None, method.name):
            raise InputError(f"{source}: it is a model for {method.name}, not {name}: leave the method out")
    detail += [f"{key}={value}" for key, value in own.items()]
    default = f"{method.name} ({', '.join(detail)})" if detail else method.name
    common = {key: value for key, value in shared.items() if key in method.settings.model_fields}
    return Entry(str(label or default), method.name, model, common | own, file, shipped, optional)


def _model_of(imager: "Reconstructor") -> Model:
    if not hasattr(imager, "save"):
        raise InputError(f"{imager!r} is not a method: give a name, a model file, a mapping or a Reconstructor")
    with tempfile.TemporaryDirectory() as folder:
        imager.save(path := Path(folder) / "model.safetensors")
        return read_model(path)


def _told_apart(entries: list[Entry]) -> list[Entry]:
    """An exact repeat is dropped. Files of one name are labelled with their paths, and other namesakes numbered."""
    entries = list({(entry.label, entry.key, entry.file): entry for entry in entries}.values())
    labels = Counter(entry.label for entry in entries)
    entries = [
        replace(entry, label=entry.label.replace(entry.file.name, str(entry.file), 1))
        if entry.file and labels[entry.label] > 1
        else entry
        for entry in entries
    ]
    taken: dict[str, Entry] = {}
    for entry in entries:
        label, number = entry.label, 1
        while label in taken:
            label = f"{entry.label} #{(number := number + 1)}"
        taken[label] = replace(entry, label=label)
    return list(taken.values())
