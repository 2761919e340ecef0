"""The report of a design is one HTML page and two CSV files."""

import io
from pathlib import Path

import numpy as np
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure

from sparsight.evaluation.design.api import output_names
from sparsight.evaluation.design.layouts import as_toml
from sparsight.evaluation.design.result import METRICS, Design, Layout
from sparsight.evaluation.output import plots
from sparsight.evaluation.output.csv_file import write_table
from sparsight.evaluation.output.page import write_page
from sparsight.evaluation.output.pictures import data_uri
from sparsight.files.atomic import atomic_output
from sparsight.methods.classical.adjoint import psf
from sparsight.plots.coverage import draw_coverage, draw_psf


def write_design(folder: Path, design: Design, optimised: bool) -> None:
    page, summary, scores, best = (folder / name for name in output_names(optimise=True))
    layouts, first = design.layouts, design.layouts[0]
    if optimised:
        with atomic_output(best) as temporary:
            temporary.write_text(as_toml(layouts[-1].spider))
    elif best.exists():
        design.warnings.append(f"{best} is from an earlier search, and is no part of this report")
    write_table(summary, design.summary)
    write_table(scores, design.scores)
    names = [layout.name for layout in layouts]
    write_page(
        page,
        "design.html",
        design=design,
        trends={
            plots.TITLES[metric]: plots.trend(metric, names, [[layout.mean(metric, first) for layout in layouts]])
            for metric in METRICS
        },
        figures=[_figure(layout, design) for layout in layouts],
        descriptions=[as_toml(layout.spider) for layout in layouts],
    )


def _figure(layout: Layout, design: Design) -> str:
    """Draw lenslets, coverage, the point spread function and the first image. All layouts share the scales."""
    spider, figure = layout.spider, Figure(figsize=(14, 3.7), layout="constrained")
    hardware, coverage, spread, example = figure.subplots(1, 4)
    colours = np.full((spider.spokes, spider.lenslets), "#1a5276")
    for place in spider.dead_lenslets:
        colours[place] = "#e00000"
    size, places = spider.lenslet_diameter, spider.lenslet_positions.reshape(-1, 2)
    circles = EllipseCollection(size, size, 0, units="xy", offsets=places, offset_transform=hardware.transData)
    circles.set_facecolor(colours.ravel().tolist())
    hardware.add_collection(circles)
    radius = 1.05 * max(each.spider.lenslet_radii[-1] for each in design.layouts)
    hardware.set(xlim=(-radius, radius), ylim=(-radius, radius), aspect="equal", title="lenslets (m)")
    live = spider.uv if spider.dead is None else spider.uv[~spider.dead]
    draw_coverage(coverage, live, 1.1 * max(np.abs(each.spider.uv).max() for each in design.layouts))
    coverage.set_title("uv coverage (radians per pixel)")
    figure.colorbar(draw_psf(spread, psf(spider, weighting="uniform")), ticks=[-1, -0.1, 0, 0.1, 1], format="%g")
    spread.set_title("PSF, uniform weights (pixels)")
    example.imshow(layout.example, "gray", vmin=0, vmax=1)
    example.set(title="wiener-net", xticks=[], yticks=[])
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return data_uri("png", buffer.getvalue())
