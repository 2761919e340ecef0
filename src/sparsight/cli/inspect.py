"""`sparsight inspect`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from sparsight.cli.console import say, say_json
from sparsight.cli.log_flags import DEFAULT_SCAN, ScanFlags
from sparsight.cli.options import Json, OptionalSpec
from sparsight.cli.sky_flags import DEFAULT_SKY, SkyFlags
from sparsight.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sparsight.cli.facts import Findings


def inspect(
    target: Annotated[str, Parameter(name="FILE")],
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
        target: A file; or spider, single-pixel, the name of shipped weights, or the word methods.
        output: Plot the coverage, the PSF and any amplitudes, or the patterns, to this file (.png, .pdf or .svg).
    """
    from sparsight.cli.facts import examine
    from sparsight.files.atomic import check_output
    from sparsight.files.figures import FIGURE_SUFFIXES, write_figure
    from sparsight.files.instrument_spec import instrument_files

    if output is not None:
        specs = [spec for spec in (instrument, target if target.lower().endswith(".toml") else None) if spec]
        check_output(
            output, [Path(target), *(path for spec in specs for path in instrument_files(spec))], FIGURE_SUFFIXES
        )
    found = examine(target, instrument, log.options(), sky.options())
    if output is not None:
        if found.instrument is None or not found.instrument.has_physics:
            raise InputError(f"{target}: it has no instrument whose coverage could be plotted: leave out -o")
        write_figure(output, _figure(found, Path(target).name.encode(errors="replace").decode()))
    if as_json:
        say_json(found.facts)
        return
    for line in _lines(found.facts):
        say(line)
    if output is not None:
        say(f"Wrote {output}")


def _figure(found: "Findings", title: str) -> "Figure":
    from sparsight.instruments.interferometer import Interferometric
    from sparsight.methods.classical.adjoint import psf
    from sparsight.plots.coverage import coverage_figure
    from sparsight.plots.patterns import pattern_figure

    instrument = found.instrument
    assert instrument is not None
    if not isinstance(instrument, Interferometric):
        return pattern_figure(instrument, title)
    uv = instrument.uv if found.flags is None else instrument.uv[~found.flags]
    amplitudes = (
        None if found.values is None else abs(found.values if found.flags is None else found.values[~found.flags])
    )
    return coverage_figure(uv, psf(instrument, found.sigma, found.flags), title, amplitudes, found.sky)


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
