"""The plot of a training run."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure


def learning_curve(rows: Sequence[Mapping[str, float]]) -> Figure:
    """The training loss and the validation PSNR against images seen, from the rows of a run's log."""
    figure = Figure(figsize=(9, 3.4))
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.16, top=0.9, wspace=0.25)
    images = [row["images"] for row in rows]
    titles = {"loss": "training loss", "validation_psnr": "validation PSNR (dB)"}
    for axes, (key, title) in zip(figure.subplots(1, 2, sharex=True), titles.items(), strict=True):
        axes.plot(images, [row[key] for row in rows], marker=".", label="held out")
        axes.set(title=title, xlabel="images seen")
        axes.grid(alpha=0.3)
    if not math.isnan(rows[0]["training_psnr"]):
        axes.plot(images, [row["training_psnr"] for row in rows], "--", label="training pairs")
        axes.set_title("PSNR (dB)")
        axes.legend()
    return figure
