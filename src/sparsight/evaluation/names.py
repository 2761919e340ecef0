"""Names as text: for people to read, and for a spreadsheet not to run."""

import unicodedata

from sparsight.errors import visible

_FORMULA_STARTS = ("=", "+", "-", "@", "'", " ")


def cell(name: str) -> str:
    """An apostrophe goes before what a spreadsheet would take for a formula or a number, or would trim."""
    text = visible(name)
    plain = unicodedata.normalize("NFKC", text)
    numeric = not any(char.isalpha() and char not in "eE" for char in plain)
    return f"'{text}" if plain.startswith(_FORMULA_STARTS) or numeric else text


def level_name(snr: float) -> str:
    return "no noise" if snr == float("inf") else f"{snr:g} dB"
