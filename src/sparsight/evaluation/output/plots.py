"""The plots of a report are SVG data URIs. Each is small enough for a narrow screen."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from sparsight.errors import visible
from sparsight.evaluation.output.pictures import data_uri
from sparsight.evaluation.statistics import Mean

TITLES = {"psnr": "PSNR (dB)", "ssim": "SSIM", "rmse": "RMSE", "chi2": "reduced χ²"}

# Okabe and Ito's colours, which stay distinct for colour-blind readers. With the markers they make 56 pairs.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#333333")
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★", "<": "◀", ">": "▶"}
_MAX_POINTS = 200
# Text stays text, for the browser to draw in any script, and is never read as mathematics.
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9, "axes.spines.top": False}


def symbol(method: int) -> tuple[str, str]:
    """Give a method's colour, and its marker as a character."""
    return _COLOURS[method % len(_COLOURS)], _MARKERS[_marker(method)]


def distribution(metric: str, scores: np.ndarray, labels: Sequence[str]) -> str:
    """Draw a box and a strip of points for each column of `scores` (images, methods). Only finite scores are drawn."""
    with _axes(height=0.7 + 0.42 * len(labels)) as axes:
        axes.use_sticky_edges = False
        for method, column in enumerate(scores.T):
            values = np.sort(column[np.isfinite(column)])
            if len(values) > 4:
                least, lower, median, upper, most = np.quantile(values, np.arange(5) / 4)
                axes.hlines([method, method], [least, upper], [lower, most], "0.35", linewidth=0.8)
                axes.barh(method, upper - lower, 0.62, lower, fill=False, edgecolor="0.35", linewidth=0.8)
                axes.vlines(median, method - 0.31, method + 0.31, "black", linewidth=1.6)
            shown = values[np.linspace(0, len(values) - 1, min(len(values), _MAX_POINTS)).round().astype(int)]
            heights = method + np.random.default_rng(method).uniform(-0.22, 0.22, len(shown))
            axes.plot(
                shown, heights, _marker(method), color=symbol(method)[0], markersize=3.5, alpha=0.6, mew=0, zorder=0.9
            )
        if _wants_logarithm(metric, scores):
            axes.set_xscale("log")
            _plain_logarithm(axes, "x")
        axes.set_yticks(range(len(labels)), [_short(label) for label in labels], fontsize=8)
        axes.set(xlabel=TITLES[metric], ylim=(len(labels) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
        return _encoded(axes)


def noise_curve(metric: str, levels: Sequence[float], means: Sequence[Sequence[Mean]]) -> str:
    """Draw `means[method][level]` and their intervals against rising `levels`. No noise stands apart, on the right."""
    places = np.array(levels)
    noisy = np.isfinite(places)
    places[~noisy] = places[noisy].max() + (np.ptp(places[noisy]) / 4 or 10)
    centres = np.array([[each.mean for each in row] for row in means])
    centres[~np.isfinite(centres)] = math.nan
    logarithmic = _wants_logarithm(metric, centres)
    with _axes(height=2.9) as axes:
        for method, (row, centre) in enumerate(zip(means, centres, strict=True)):
            colour, reach = symbol(method)[0], np.array([each.high - each.mean for each in row])
            # Shifted a little, so that the methods' intervals do not hide each other.
            x = places + np.ptp(places) * 0.05 * (method / len(means) - 0.5 + 0.5 / len(means))
            below = np.minimum(reach, 0.9 * centre) if logarithmic else reach
            axes.errorbar(x, centre, (below, reach), fmt=_marker(method), color=colour, markersize=4.5, elinewidth=0.8)
            axes.plot(x[noisy], centre[noisy], color=colour, linewidth=1.3)
            if not noisy.all():
                axes.plot(x[-2:], centre[-2:], ":", color=colour, linewidth=1.1)
        if logarithmic:
            axes.set_yscale("log")
            _plain_logarithm(axes, "y")
        ticks = slice(None, None, -math.ceil(len(levels) / 9))
        axes.set_xticks(places[ticks], [f"{snr:g}".replace("inf", "∞") for snr in levels[ticks]])
        axes.set(xlabel="signal-to-noise ratio (dB)", ylabel=TITLES[metric])
        axes.grid(alpha=0.3)
        return _encoded(axes)


def trend(metric: str, cases: Sequence[str], means: Sequence[Sequence[Mean]]) -> str:
    """Draw `means[method][case]` and their intervals, in a row for each case."""
    with _axes(height=0.8 + (0.16 + 0.05 * len(means)) * len(cases)) as axes:
        for method, row in enumerate(means):
            heights = np.arange(len(cases)) + 0.7 * ((method + 0.5) / len(means) - 0.5)
            centre, reach = [each.mean for each in row], [each.high - each.mean for each in row]
            axes.errorbar(centre, heights, xerr=reach, fmt=_marker(method), color=symbol(method)[0], markersize=4)
        axes.set_yticks(range(len(cases)), [_short(case) for case in cases], fontsize=8)
        axes.set_yticks(np.arange(len(cases)) - 0.5, minor=True)
        axes.tick_params(axis="y", which="minor", length=0)
        axes.set(xlabel=TITLES[metric], ylim=(len(cases) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
        axes.grid(axis="y", which="minor", alpha=0.3)
        return _encoded(axes)


def learning_curves(curves: Mapping[int, np.ndarray]) -> str:
    """Draw each method's curve, whose rows are images seen, held-out PSNR (solid) and training PSNR (dashed)."""
    with _axes(height=2.9) as axes:
        for method, rows in curves.items():
            images, held_out, training = rows[1:].T
            axes.plot(images, held_out, marker=_marker(method), markersize=3, color=symbol(method)[0])
            axes.plot(images, training, "--", color=symbol(method)[0], linewidth=1)
        axes.set(xlabel="images seen", ylabel=TITLES["psnr"])
        axes.grid(alpha=0.3)
        return _encoded(axes)


def _marker(method: int) -> str:
    return list(_MARKERS)[method % len(_MARKERS)]


def _short(label: str) -> str:
    """Fit a label on three short lines. Labels tend to differ at their ends, so the middle goes."""
    text = visible(label)
    return textwrap.fill(text if len(text) <= 44 else f"{text[:16]}…{text[-27:]}", 20, break_on_hyphens=False)


def _wants_logarithm(metric: str, values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return metric in ("rmse", "chi2") and len(finite) > 0 and 0 < 10 * finite.min() < finite.max()


def _plain_logarithm(axes: Axes, name: str) -> None:
    """Label a logarithmic axis with plain numbers, because the default labels need mathematical text."""
    axis = axes.xaxis if name == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=6))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


@contextmanager
def _axes(height: float) -> Iterator[Axes]:
    with style.context(["default", _STYLE | {"axes.spines.right": False}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure(figsize=(4.2, height), layout="constrained").subplots()


def _encoded(axes: Axes) -> str:
    figure = axes.get_figure()
    assert isinstance(figure, Figure)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return data_uri("svg+xml", buffer.getvalue())
