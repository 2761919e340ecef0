"""The report of `evaluate` is one HTML page, with tables, plots and a gallery."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsight.evaluation.comparison import Comparison
from sparsight.evaluation.output import plots
from sparsight.evaluation.output.page import write_page
from sparsight.evaluation.output.pictures import error_picture
from sparsight.evaluation.result import Evaluation
from sparsight.evaluation.score_table import COVERAGE_FACTOR, METRICS, Row
from sparsight.instruments.identity import instrument_fields

# A report opens on the level that is nearest to this, in dB.
_USUAL_SNR = 30.0


@dataclass(frozen=True, eq=False)
class GalleryImage:
    """This is an image of the gallery, with the `reason` for showing it, and each method's row and `example`."""

    name: str
    reason: str
    truth: np.ndarray
    rows: list[Row]


def write_report(path: Path, evaluation: Evaluation, comparison: Comparison) -> None:
    levels, labels = evaluation.levels, evaluation.labels
    # Each is (images, levels, methods).
    scores = {metric: evaluation.scores[metric].to_numpy().reshape(-1, len(levels), len(labels)) for metric in METRICS}
    usual_level = int(np.abs(np.subtract(levels, _USUAL_SNR)).argmin())

    gallery = []
    for image, reason in choose_examples(scores["psnr"][:, usual_level]).items():
        truth, rows = comparison.examples(image, usual_level)
        gallery.append(GalleryImage(evaluation.images[image], reason, truth, rows))

    curves = {}
    if len(levels) > 1:
        by_method = [[each for each in evaluation.summary if each.method == label] for label in labels]
        for metric in METRICS:
            means = [[getattr(each, metric) for each in summaries] for summaries in by_method]
            curves[metric] = plots.noise_curve(metric, levels, means)
    distributions = [
        {
            metric: plots.distribution(metric, values[:, level], labels)
            for metric, values in scores.items()
            if np.isfinite(values[:, level]).any()
        }
        for level in range(len(levels))
    ]
    write_page(
        path,
        "evaluation.html",
        evaluation=evaluation,
        instrument=instrument_fields(evaluation.instrument)[0],
        metrics={metric: plots.TITLES[metric] for metric in METRICS},
        symbols={label: plots.symbol(method) for method, label in enumerate(labels)},
        usual_level=usual_level,
        curves=curves,
        distributions=distributions,
        gallery=gallery,
        error_limit=_error_limit(gallery),
        error_scale=error_picture(np.linspace(-1, 1, 256)[None], 1),
        coverage_factor=COVERAGE_FACTOR,
    )


def choose_examples(psnr: np.ndarray) -> dict[int, str]:
    """Pick a typical, the hardest and the easiest image, by the median over methods of `psnr` (images, methods)."""
    order = np.median(np.nan_to_num(psnr, posinf=1e3), axis=1).argsort().tolist()
    if len(order) == 1:
        return {0: "the only image"}
    typical = {order[len(order) // 2]: "a typical image"} if len(order) > 2 else {}
    return typical | {order[0]: "the hardest image", order[-1]: "the easiest image"}


def _error_limit(gallery: Sequence[GalleryImage]) -> float:
    """The shared error scale ends at the middle method's 99th percentile, so that no one method sets it."""
    errors = np.abs([[row["example"].image - each.truth for row in each.rows] for each in gallery])
    percentiles = np.percentile(errors, 99, axis=(0, 2, 3))
    return float(f"{np.quantile(percentiles, 0.5, method='lower'):.1g}") or 0.1
