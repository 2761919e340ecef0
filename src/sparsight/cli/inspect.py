"""`sparsight inspect`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from sparsight.cli.console import say, say_json
from sparsight.cli.log_flags import DEFAULT_SCAN, DEFAULT_SKY, ScanFlags, SkyFlags
from sparsight.cli.options import Json, OptionalSpec


def inspect(
    targets: Annotated[list[str], Parameter(name="FILE")],
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    instrument: OptionalSpec = None,
    as_json: Json = False,
    sky: SkyFlags = DEFAULT_SKY,
    log: ScanFlags = DEFAULT_SCAN,
) -> None:
    """Describe measurements, an instrument, a model or an image.

    Args:
        targets: A file, or several of visibilities; or spider, single-pixel, the name of shipped weights, or the
            word methods.
        output: Plot the uv coverage, the point spread function or the first patterns to this file (.png, .pdf or .svg).
    """
    from sparsight.workflows.inspection import inspect

    facts = inspect(targets if len(targets) > 1 else targets[0], instrument, output=output, **dict(sky), **dict(log))
    if as_json:
        say_json(facts)
        return
    for line in _lines(facts):
        say(line)
    if output is not None:
        say(f"Wrote {output}")


def _lines(facts: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    width = max((len(key) for key, value in facts.items() if not isinstance(value, Mapping)), default=0)
    for key, value in facts.items():
        if isinstance(value, Mapping) and value:
            yield f"{indent}{key}"
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}{key:<{width}}  {_text(value)}"


def _text(value: Any) -> str:
    if isinstance(value, list | tuple) and value:
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.5g}"
    return "none" if value in (None, [], (), {}) else str(value)
