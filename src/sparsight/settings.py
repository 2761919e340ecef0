"""The base of every settings model: frozen, strict about keys, and with errors fit for users."""

import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from sparsight.errors import InputError


def suggest(name: str, known: list[str]) -> str:
    """The remedy for an unknown name: the nearest known one, and the whole list."""
    nearest = get_close_matches(name, known, n=1)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    return f"{hint}choose from {', '.join(known)}" if known else "there are none to choose from"


def refuse_unknown(keys: Iterable[str], *models: type[BaseModel]) -> None:
    """For keywords that are shared out among several models, each of which would suggest only its own."""
    known = [name for model in models for name in model.model_fields]
    for key in keys:
        if key not in known:
            raise InputError(_unknown(key, known))


def _unknown(key: str, known: list[str]) -> str:
    return f"unknown setting {key!r}: {suggest(key, known)}"


def setting_value(text: str) -> Any:
    """A value as typed on a command line: TOML (3, 1e-3, true, [1, 2]), or else text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _truth_became_number(given: object, stored: object) -> bool:
    """Whether pydantic has read true or false as 1 or 0, in a value or in a list of them."""
    if isinstance(given, list | tuple) and isinstance(stored, list | tuple):
        return any(map(_truth_became_number, given, stored))
    return isinstance(given, bool) and type(stored) in (int, float)


class Settings(BaseModel):
    """One model serves keywords, TOML files, command-line flags and file headers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            # A file of another kind has many unknown keys, and each would list all the known ones.
            faults = [fault for fault in error.errors() if fault["type"] == "extra_forbidden"][:1] or error.errors()
            raise InputError("; ".join(self._explain(fault) for fault in faults)) from None
        for key, given in fields.items():
            if _truth_became_number(given, self.__dict__.get(key)):
                raise InputError(f"setting {key} takes numbers, not true or false: give a number")

    @classmethod
    def _explain(cls, fault: Any) -> str:
        key = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            return _unknown(key, [name for name in cls.model_fields if name != "kind"])
        if fault["type"] == "value_error":
            return str(fault["ctx"]["error"])
        if fault["type"] == "missing":
            return f"setting {key!r} is missing: add it"
        return f"setting {key} = {fault['input']!r}: {fault['msg'][0].lower()}{fault['msg'][1:]}"
