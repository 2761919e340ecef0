"""These functions put scores and training records into words, the same in a report and on the command line."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sparsight.errors import visible

if TYPE_CHECKING:
    from sparsight.evaluation.statistics import Mean

_DECIMALS = {"psnr": 2, "ssim": 3, "rmse": 4}


def level_name(snr: float) -> str:
    return "no noise" if snr == math.inf else f"{snr:g} dB"


def number(value: float, metric: str = "", sign: str = "") -> str:
    """Write a value with the metric's decimals, or else about three digits. `sign` is "+" for a difference."""
    if math.isnan(value):
        return "n/a"
    if metric == "coverage":
        return f"{100 * value:{sign}.1f}"
    if metric in _DECIMALS and abs(value) < 1e4:
        return f"{value:{sign}.{_DECIMALS[metric]}f}"
    return f"{value:{sign},.0f}" if 100 <= abs(value) < 1e6 else f"{value:{sign}.3g}"


def interval(mean: "Mean", metric: str, sign: str = "") -> str:
    """Write a mean, ± half its interval if it has one."""
    text = number(mean.mean, metric, sign)
    reach = mean.high - mean.mean
    if math.isnan(reach):
        return text
    shown = number(float(f"{reach:.2g}") if metric == "chi2" else reach, metric)
    # An interval too narrow for the metric's decimals must not read as zero.
    return f"{text} ± {shown if shown.strip('0.') else f'{reach:.1g}'}"


def duration(seconds: float) -> str:
    return f"{number(1000 * seconds)} ms" if seconds < 1 else f"{number(seconds)} s"


def budget(training: Mapping[str, Any] | None) -> str:
    """Describe a model's training, then that of each model that it started from."""
    if not training:
        return ""
    parts = {
        "minutes": "{} minutes",
        "device": "on {}",
        "threads": "threads: {}",
        "processes": "processes: {}",
        "steps": "{} steps",
        "images_seen": "{} images seen",
        "training_images": "{} distinct",
        "data": "from {}",
    }
    text = ", ".join(form.format(training[key]) for key, form in parts.items() if training.get(key) is not None)
    earlier = budget(training.get("parent"))
    return f"{text}; after {earlier}" if earlier else text


def table_lines(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay a table out as plain lines, with names on the left and numbers on the right. Nothing is wrapped."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(Text(visible(heading)), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(table)
    return [line.rstrip() for line in text.getvalue().splitlines()]
