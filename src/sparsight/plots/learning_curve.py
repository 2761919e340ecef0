"""The plot of a training run."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure


def learning_curve(rows: Sequence[Mapping[str, float]]) -> Figure:
    """Draw the training loss and the validation PSNR against images seen, from the rows of a run's log."""
    figure = Figure(figsize=(9, 3.4))
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.16, top=0.9, wspace=0.25)
    images = [row["images"] for row in rows]
    loss, score = figure.subplots(1, 2, sharex=True)
    loss.plot(images, [row["loss"] for row in rows], marker=".")
    loss.set_title("training loss")
    score.plot(images, [row["validation_psnr"] for row in rows], marker=".", label="held out")
    score.set_title("validation PSNR (dB)")
    if not math.isnan(rows[0]["training_psnr"]):
        score.plot(images, [row["training_psnr"] for row in rows], "--", label="training pairs")
        score.set_title("PSNR (dB)")
        score.legend()
    for axes in (loss, score):
        axes.set_xlabel("images seen")
        axes.grid(alpha=0.3)
    return figure
