"""Scores and training records as text, the same in the report and on the command line."""

import math
from collections.abc import Mapping
from typing import Any

from sparsight.evaluation.statistics import Mean

_DECIMALS = {"psnr": 2, "ssim": 3, "rmse": 4}


def number(value: float, metric: str = "", sign: str = "") -> str:
    """With the metric's decimals, or else about three digits. `sign` is "+" for a difference."""
    if math.isnan(value):
        return "n/a"
    if metric == "coverage":
        return f"{100 * value:{sign}.1f}"
    if metric in _DECIMALS and abs(value) < 1e4:
        return f"{value:{sign}.{_DECIMALS[metric]}f}"
    return f"{value:{sign},.0f}" if 100 <= abs(value) < 1e6 else f"{value:{sign}.3g}"


def interval(mean: Mean, metric: str, sign: str = "") -> str:
    """The mean, ± half its interval if it has one."""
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
    """A model's training, then that of each model that it started from."""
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
    return f"{text}; after {earlier}" if (earlier := budget(training.get("parent"))) else text
