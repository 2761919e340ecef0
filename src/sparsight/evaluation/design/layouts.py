"""These functions choose the layouts that `design` compares. Nothing here imports torch."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sparsight.errors import InputError
from sparsight.files.instrument_spec import read_instrument
from sparsight.instruments.base import Instrument
from sparsight.instruments.spider import Spider

Spec = Spider | str | os.PathLike[str]
MAX_LAYOUTS = 50


def choose_layouts(
    specs: Sequence[Spec] | Mapping[str, Spec], sweep: tuple[str, Sequence[Any]] | None
) -> tuple[dict[str, Spider], list[str]]:
    """Give the layouts by name, all on the first one's pixels so that they see the same scene, and any warnings."""
    if isinstance(specs, str | os.PathLike | Instrument):
        raise InputError("give the layouts as a list, even if there is one")
    named = specs.items() if isinstance(specs, Mapping) else [(_name(spec, n), spec) for n, spec in enumerate(specs, 1)]
    layouts: dict[str, Spider] = {}
    for name, spec in named or [("spider", "spider")]:
        spider = spec if isinstance(spec, Instrument) else read_instrument(spec)
        if not isinstance(spider, Spider):
            raise InputError(f"{spec}: it is of kind {spider.kind}, and design compares SPIDER layouts: give those")
        layouts[f"{name} ({len(layouts) + 1})" if name in layouts else name] = spider
    if sweep is not None:
        key, values = sweep
        if len(layouts) > 1 or not len(values):
            raise InputError("a sweep varies one layout over one or more values: give those")
        if key in ("pixel_size", "shape"):
            raise InputError(f"all layouts see the scene on the same pixels, so {key} cannot vary: sweep another key")
        (base,) = layouts.values()
        layouts = {f"{key} = {value}": changed(base, f"{key} = {value}", **{key: value}) for value in values}
    if len(layouts) > MAX_LAYOUTS:
        raise InputError(f"there are {len(layouts):,} layouts and the limit is {MAX_LAYOUTS}: compare fewer at a time")

    first, notes = next(iter(layouts.values())), []
    for name, spider in layouts.items():
        if (spider.pixel_size, spider.shape) != (first.pixel_size, first.shape):
            notes.append(f"{name} is given the first layout's pixel size and shape, so that it sees the same scene")
            layouts[name] = changed(
                spider, f"{name}, on the first layout's pixels", pixel_size=first.pixel_size, shape=first.shape
            )
        if spider.directions < spider.spokes:
            notes.append(
                f"{name}: opposite spokes measure the same thing, so its {spider.spokes} spokes give only "
                f"{spider.directions} directions; an odd number gives one each"
            )
    return layouts, notes


def changed(spider: Spider, name: str, **changes: Any) -> Spider:
    fields = spider.model_dump()
    if "baselines" in changes:
        del fields["lenslets"], fields["longest_baseline"]
    try:
        return Spider(**fields | changes)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def as_toml(spider: Spider) -> str:
    fields = {"kind": "spider"} | spider.model_dump(mode="json", exclude_defaults=True)
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


def _name(spec: Spec, number: int) -> str:
    return f"layout {number}" if isinstance(spec, Instrument) else Path(spec).stem
